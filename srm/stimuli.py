"""Stimuli: what can be injected into neurons, beside spikes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from srm.errors import InputError
from srm.support import checks


@dataclass(frozen=True, eq=False)
class Current:
    """A stepwise drive: 0 at first, and `values[k]` from `times[k]` on.

    `values` is (steps,) or (steps, neurons). `LIF` adds it to I, and `Neurons` to the potential.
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
