"""The Spike Response Model."""

import math
from dataclasses import dataclass

import numpy as np

from srm.errors import InputError
from srm.populations.base import Population
from srm.responses import Response, check_response, has_impulse
from srm.support.checks import Values


@dataclass(frozen=True, eq=False, repr=False)
class Neurons(Population):
    """Spike Response Model neurons: P(t) = Σ w·ε(t − arrival) + Σ η(t − own spike).

    A neuron fires at the first time when P ≥ `threshold`, and then not again for `refractory`:
    by default, never. `after_spike` is the kernel η. A neuron that has not fired by `deadline`
    fires then.
    """

    threshold: Values
    refractory: Values = math.inf
    after_spike: Response | None = None
    deadline: Values = math.inf

    receives_spikes = True

    def __post_init__(self) -> None:
        self._check(threshold="finite and > 0", refractory="≥ 0", deadline="finite or inf")
        if self.after_spike is None:
            return
        check_response(self.after_spike, "after_spike")
        if has_impulse(self.after_spike):
            raise InputError("after_spike cannot be Delta, which only LIF takes")
        if np.isinf(self.refractory).all():
            raise InputError(
                "after_spike shapes a neuron's later spikes, but with refractory=inf, the default, "
                "it fires only once; give a refractory period, which may be 0"
            )
