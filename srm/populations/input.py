"""Spikes from the caller."""

from dataclasses import dataclass

from srm.populations.base import Population


@dataclass(frozen=True, eq=False, repr=False)
class Input(Population):
    """`n` neurons whose spikes the caller supplies."""

    def __post_init__(self) -> None:
        self._check()
