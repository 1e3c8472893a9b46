"""Spikes from the caller."""

from dataclasses import dataclass

from srm.populations.base import Population


@dataclass(frozen=True, eq=False, repr=False)
class Input(Population):
    """Neurons whose spikes the caller supplies.

    Args:
        n: The number of neurons.

    Example:
        >>> net = srm.Network({"in": srm.Input(2)})
        >>> srm.simulate(net, {"in": srm.Spikes([1.0, 4.0], [1, 1])}, duration=9).spikes["in"]
        Spikes(2 from 1 to 4)
    """

    def __post_init__(self) -> None:
        self._check()
