"""Random spikes."""

from dataclasses import dataclass

from srm.populations.base import Population
from srm.support.checks import Values


@dataclass(frozen=True, eq=False, repr=False)
class Poisson(Population):
    """`n` independent Poisson processes. `rate` is per unit of time: 0.02 is 20 Hz in ms."""

    rate: Values

    silent_until_driven = False

    def __post_init__(self) -> None:
        self._check(rate="finite and ≥ 0")
