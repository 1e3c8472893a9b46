"""Random spikes."""

from dataclasses import dataclass

from srm.populations.base import Population
from srm.support.checks import Values


@dataclass(frozen=True, eq=False, repr=False)
class Poisson(Population):
    """Independent Poisson processes. The simulation's seed fixes their spikes.

    Args:
        n: The number of neurons.
        rate: Spikes per unit of time: with times in ms, 20 Hz is 0.02.

    Example:
        >>> run = srm.simulate(srm.Network({"noise": srm.Poisson(1000, 0.02)}), duration=1000)
        >>> round(run.rate("noise"), 3)
        0.02
    """

    rate: Values

    silent_until_driven = False

    def __post_init__(self) -> None:
        self._check(rate="finite and ≥ 0")
