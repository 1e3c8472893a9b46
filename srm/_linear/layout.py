"""From responses to a neuron's state: which channels it needs, and what an arrival adds."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from srm._linear.state import CHANNEL, MEMBRANE, SLACK, propagate_each
from srm.responses import IMPULSE, Term
from srm.support.jit import Array


class StateLayout(NamedTuple):
    """The slots of a state, as `srm._linear.state` describes them."""

    channels: Array  # by ascending rate of decay
    width: int  # the number of slots, made even so that they can be added in pairs

    @classmethod
    def of(cls, terms: Iterable[Term]) -> "StateLayout":
        """Return the smallest layout that can follow all these terms."""
        ramps: dict[float, bool] = {}
        for term in terms:
            if term.power != IMPULSE:
                ramps[term.rate] = ramps.get(term.rate, False) or term.power == 1
        channels = []
        slot = MEMBRANE + 1
        for rate, ramp in sorted(ramps.items()):
            channels.append((rate, slot, ramp))
            slot += 1 + ramp
        return cls(np.array(channels, CHANNEL), slot + slot % 2)

    def slot(self, term: Term) -> int:
        """Return the slot that a term adds to."""
        if term.power == IMPULSE:
            return MEMBRANE
        return int(self.channels["slot"][self.channels["rate"] == term.rate][0]) + term.power

    def kick(self, terms: Iterable[Term]) -> Array:
        """Return what these terms add to the state when they begin, for a weight of 1."""
        kick = np.zeros(self.width)
        for term in terms:
            kick[self.slot(term)] += term.size
        return kick

    def system(self, leak: float) -> tuple[Array, Array]:
        """Return A and c, for which state' = A @ state and the potential is c @ state."""
        matrix = np.zeros((self.width, self.width))
        current = np.zeros(self.width)
        for rate, slot, ramp in self.channels.tolist():
            matrix[slot, slot] = -rate
            current[slot] = 1
            if ramp:
                matrix[slot, slot + 1] = 1
                matrix[slot + 1, slot + 1] = -rate
        membrane = np.eye(self.width)[MEMBRANE]
        matrix[MEMBRANE] = leak * (current - membrane)
        return matrix, membrane if leak else current

    def moves(self, leak: float, times: Array) -> Array:
        """Return, for each of the times, the matrix that moves a state on by it."""
        units = np.tile(np.eye(self.width), (times.size, 1))
        units[:, SLACK] = 0
        elapsed = np.repeat(times.ravel(), self.width)
        propagate_each(self.channels, np.full(len(units), leak), units, elapsed)
        return units.reshape(*times.shape, self.width, self.width).swapaxes(-1, -2)

    def by_channel(self, states: Array) -> dict[str, Array]:
        """Return the channels' `rates`, and each neuron's `levels` a and `slopes` b in them."""
        slots, ramps = self.channels["slot"].astype(int), self.channels["ramp"]
        return {
            "rates": self.channels["rate"].copy(),
            "levels": states[:, slots],
            "slopes": np.where(ramps, states[:, slots + ramps], 0.0),
        }
