"""Stimuli: what can be injected into neurons, beside spikes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from srm.errors import InputError
from srm.support import checks


@dataclass(frozen=True, eq=False)
class Current:
    """A current that is injected in steps. `LIF` adds it to I, and `Neurons` to the potential.

    Args:
        times: When each step begins, ascending. Until a population's first step, its current is 0.
        values: The current from each of those times on: (steps,), or (steps, neurons).

    Example:
        >>> pulse = srm.Current(times=[10, 20], values=[2, 0])
        >>> net = srm.Network({"cell": srm.LIF(1, tau=10)})
        >>> srm.simulate(net, duration=50, currents={"cell": pulse}).spikes["cell"].times.round(2)
        array([16.93])
    """

    times: Any
    values: Any

    def __post_init__(self) -> None:
        times = np.atleast_1d(checks.constant(self.times, "Current times"))
        values = np.atleast_1d(checks.constant(self.values, "Current values"))
        if times.ndim != 1 or not times.size or values.ndim > 2 or len(values) != len(times):
            raise InputError("Current needs a list of times, and a value or a row for each")
        if (np.diff(times) <= 0).any():
            raise InputError("Current times must increase")
        checks.set_fields(self, times=times, values=values)
