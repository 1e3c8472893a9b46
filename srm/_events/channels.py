"""From responses to a neuron's state: which channels it needs, and what an arrival adds."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from srm._engine.dynamics import CHANNEL, MEMBRANE, unit_responses
from srm._engine.events.tables import LEVELS, SEGMENTS
from srm._engine.simd import ORDERS
from srm.checks import Array
from srm.responses import IMPULSE, Response, Term

_POINTS = 17  # on which a smooth curvature is measured


class Dynamics(NamedTuple):
    """The layout of a state. See `srm._engine.dynamics`."""

    channels: Array
    width: int

    @classmethod
    def of(cls, responses: Iterable[Response]) -> "Dynamics":
        ramps: dict[float, bool] = {}
        for term in (term for response in responses for term in response.terms()):
            if term.power != IMPULSE:
                ramps[term.rate] = ramps.get(term.rate, False) or term.power == 1
        rows, slot = [], MEMBRANE + 1
        for rate, ramp in sorted(ramps.items()):
            rows.append((rate, slot, ramp))
            slot += 1 + ramp
        return cls(np.array(rows, CHANNEL), slot + slot % 2)

    def slot(self, term: Term) -> int:
        """Return the slot that a term adds to."""
        if term.power == IMPULSE:
            return MEMBRANE
        return int(self.channels["slot"][self.channels["rate"] == term.rate][0]) + term.power

    def kicks(self, response: Response) -> dict[tuple[float, bool], Array]:
        """Return what an arrival of weight 1 adds to the state, by onset and lateness."""
        kicks: dict[tuple[float, bool], Array] = {}
        for term in response.terms():
            kick = kicks.setdefault((term.onset, term.late), np.zeros(self.width))
            kick[self.slot(term)] += term.size
        return kicks

    def system(self, leak: float) -> tuple[Array, Array]:
        """Return A and c, for which state' = A @ state and the potential is c @ state."""
        matrix, current = np.zeros((self.width, self.width)), np.zeros(self.width)
        for rate, slot, ramp in self.channels.tolist():
            matrix[slot, slot], current[slot] = -rate, 1
            if ramp:
                matrix[slot, slot + 1], matrix[slot + 1, slot + 1] = 1, -rate
        membrane = np.eye(self.width)[MEMBRANE]
        matrix[MEMBRANE] = leak * (current - membrane)
        return matrix, membrane if leak else current

    def frames(self, leak: float, longest: float) -> Array:
        """Return (LEVELS, width, 3): each slot's share in an epoch's start, end and bend."""
        matrix, readout = self.system(leak)
        lengths = longest / 2.0 ** np.arange(LEVELS)
        moves = self._moves(leak, lengths[:, None] * np.linspace(0, 1, _POINTS))
        curvature = np.abs(readout @ matrix @ matrix @ moves).max(axis=1)
        bends = curvature * lengths[:, None] ** 2 / 8 * 1.02 + 2.0**-40 * readout
        return np.stack([readout @ moves[:, 0], readout @ moves[:, -1], bends], axis=-1)

    def backward_series(self, leak: float, longest: float) -> Array:
        """Return the matrices that move a state back to the epoch's origin, as Taylor series.

        The shape is (SEGMENTS, ORDERS, width, width), with the highest order first.
        """
        segment = longest / SEGMENTS
        step = -segment * self.system(leak)[0]
        powers = [np.linalg.matrix_power(step, k) / math.factorial(k) for k in range(ORDERS)]
        return self._moves(leak, -segment * (np.arange(SEGMENTS)[:, None] + 0.5)) @ powers[::-1]

    def _moves(self, leak: float, times: Array) -> Array:
        moves = unit_responses(self.channels, leak, self.width, times.ravel())
        return moves.reshape(*times.shape, self.width, self.width)
