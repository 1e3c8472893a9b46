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

    I is in the units of v: it is a current times the membrane's resistance.

    Args:
        n: The number of neurons.
        tau: The membrane's time constant τ.
        rest: The potential that v relaxes to.
        threshold: A neuron fires when v reaches this.
        reset: The potential after a spike; by default, `rest`.
        refractory: How long v is held at `reset`. I keeps evolving meanwhile.
        initial: The potential at the start; by default, `rest`.

    Example:
        >>> cell = srm.LIF(1, tau=20, rest=-65, threshold=-50, refractory=2)
        >>> run = srm.simulate(srm.Network({"cell": cell}), duration=60, currents={"cell": 20})
        >>> run.spikes["cell"].times.round(2)
        array([27.73, 57.45])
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
