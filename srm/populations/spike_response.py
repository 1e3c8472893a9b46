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

    Args:
        n: The number of neurons.
        threshold: A neuron fires at the first time when P reaches this.
        refractory: The time after a spike in which it cannot fire. By default, it fires only once.
        after_spike: The response η that each of its own spikes adds. It needs `refractory`.
        deadline: A neuron that has not fired by this time fires then.

    Example:
        >>> cell = srm.Neurons(1, threshold=1, refractory=2, after_spike=-srm.Exponential(10))
        >>> run = srm.simulate(srm.Network({"cell": cell}), duration=10, currents={"cell": 1.5})
        >>> run.spikes["cell"].times.round(2)
        array([0.  , 6.93])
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
