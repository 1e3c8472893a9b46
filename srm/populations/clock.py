"""Spikes at fixed times."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from srm.errors import InputError
from srm.populations.base import Population
from srm.support import checks


@dataclass(frozen=True, eq=False, repr=False)
class Clock(Population):
    """Neurons that each fire once, at a fixed time. Their weights act as a bias.

    Args:
        times: One time for each neuron.

    Example:
        >>> srm.Clock([0.0, 2.5]).n
        2
    """

    n: int = field(init=False)
    times: Any

    def __post_init__(self) -> None:
        times = np.atleast_1d(
            checks.constant(checks.times(self.times, "Clock times"), "Clock times")
        )
        if times.ndim != 1:
            raise InputError(f"Clock times must be a flat list, not shape {times.shape}")
        checks.set_fields(self, n=len(times), times=times)
        self._check()
