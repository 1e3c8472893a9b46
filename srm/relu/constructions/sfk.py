"""The "sfk" construction: only weights, delays and thresholds, and larger values fire later.

A ReLU takes three populations: the sum z, its negation, and a gate. A clock alone would fire the
gate at the time that stands for 0. If z > 0, the negation's spike arrives before that time, and
its negative weight holds the gate back until the time that stands for z.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from srm._network.projection import Projection
from srm._network.weights import Weights
from srm.populations import Neurons
from srm.relu.constructions.base import (
    PADDING,
    Construction,
    Range,
    Reading,
    Signal,
    foreign,
    padded_signal,
    read_affine,
    require_linear,
    round_up,
)
from srm.relu.graph import Maximum, Unit, sources_of
from srm.support.checks import Array

# Halving the slope of the gate's potential delays its spike by as much as the negation was early.
_GATE_WEIGHT = -0.5


class Sfk(Construction):
    """Wires sums and ReLUs. The converter expresses leaks and maxima through those."""

    sign = 1
    native = False

    def add_node(
        self, name: str, node: Unit | Maximum, signals: Mapping[str, Signal], bounds: Range
    ) -> Signal:
        if isinstance(node, Maximum) or node.kind == "leaky":
            raise foreign(name)
        terms = [(signals[source], weights) for source, weights in node.terms]
        if node.kind == "sum":
            return self._add_sum(name, terms, node.bias, bounds)
        identity = sparse.eye_array(node.size, format="csr")
        z = self._add_sum(self._unused_name(f"{name}.sum"), terms, node.bias, bounds)
        negation = self._add_sum(
            self._unused_name(f"{name}.negation"),
            terms=[(z, -identity)],
            bias=np.zeros(node.size),
            bounds=bounds._replace(low=-bounds.high, high=-bounds.low),
        )
        return self._add_gate(name, negation, identity, bounds)

    @staticmethod
    def read_node(reading: Reading, name: str, incoming: Sequence[Projection]) -> Unit | Maximum:
        require_linear(name, incoming)
        neurons = reading.model.network.populations[name]
        feeds, _ = reading.split(incoming)
        if len(feeds) == 1 and _is_gate(feeds[0], neurons.each("threshold")):
            negation = reading.nodes[feeds[0].source]
            z = reading.nodes[sources_of(negation)[0]]
            if not isinstance(z, Unit):
                raise foreign(name)
            return z._replace(slope=0.0)
        if (neurons.each("deadline") != math.inf).any():
            raise foreign(name)
        return read_affine(reading, name, incoming, slope=1.0)

    def _add_sum(
        self, name: str, terms: Sequence[tuple[Signal, Weights]], bias: Array, bounds: Range
    ) -> Signal:
        gain = self.sign / bounds.scale
        layer = self._wire_affine(name, terms, bias, gain)
        self.populations[name] = Neurons(len(bias), layer.thresholds)
        signal = padded_signal(name, layer.origin, gain, bounds)
        proven = signal.proven and all(source.proven for source, _ in terms)
        self._add_window(signal, layer.start, proven, bias)
        return signal

    def _add_gate(
        self, name: str, negation: Signal, identity: sparse.csr_array, bounds: Range
    ) -> Signal:
        size = identity.shape[0]
        delay = round_up(max(-negation.early, PADDING))  # so that no spike precedes the clock's
        weights = identity * _GATE_WEIGHT
        self.projections.append(Projection(negation.population, name, weights, delay))
        self._wire_clock(negation.origin, name, np.ones(size))
        self.populations[name] = Neurons(size, threshold=delay)
        rectified = bounds._replace(low=0, high=max(bounds.high, 0))
        signal = padded_signal(name, negation.origin + delay, negation.gain, rectified)
        self._add_window(signal, signal.origin + signal.early, signal.proven)
        return signal


def _is_gate(feed: Projection, thresholds: Array) -> bool:
    """Whether `Sfk._add_gate` made this projection, and the thresholds of its target."""
    weights = feed.weights
    if not isinstance(weights, sparse.csr_array) or weights.nnz != weights.shape[0]:
        return False
    return bool((weights.diagonal() == _GATE_WEIGHT).all() and (thresholds == feed.delays).all())
