"""The leaky integrate-and-fire neuron."""

from dataclasses import dataclass

import numpy as np

from srm.errors import InputError
from srm.populations.base import Population
from srm.support import checks
from srm.support.checks import Values


@dataclass(frozen=True, eq=False, repr=False)
class LIF(Population):
    """Leaky integrate-and-fire neurons: τ·dv/dt = rest − v + I, where I sums the responses.

    When v reaches `threshold`, it is held at `reset` for `refractory`, while I keeps evolving.
    `reset` and `initial` default to `rest`.
    """

    tau: Values
    rest: Values = 0.0
    threshold: Values = 1.0
    reset: Values = None  # type: ignore[assignment]  # filled in below
    refractory: Values = 0.0
    initial: Values = None  # type: ignore[assignment]

    receives_spikes = takes_jumps = True
    silent_until_driven = False

    def __post_init__(self) -> None:
        for name in ("reset", "initial"):
            if getattr(self, name) is None:
                checks.set_fields(self, **{name: self.rest})
        voltages = dict.fromkeys(("rest", "threshold", "reset", "initial"), "finite")
        self._check(tau="finite and > 0", refractory="≥ 0", **voltages)
        if np.any(self.reset >= self.threshold):
            raise InputError("LIF reset, which defaults to rest, must be below the threshold")
