"""The "compact" construction: one neuron for each value, and larger values fire earlier.

- A ReLU has a deadline at its origin, so a negative value fires at the time that stands for 0.
- A leaky ReLU gets a clock spike at its origin, after which its potential rises faster.
- A maximum fires with the first spike of its pool.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from srm._network.projection import Projection
from srm._network.weights import row_sums
from srm.populations import Neurons
from srm.relu.constructions.base import (
    Construction,
    Range,
    Reading,
    Signal,
    foreign,
    padded_signal,
    read_affine,
    require_linear,
)
from srm.relu.graph import Maximum, Unit
from srm.responses import Step

_POOL_RESPONSE = Step()  # with weight 1 and threshold 1, any one spike fires the neuron


class Compact(Construction):
    """Wires each node as one population."""

    sign = -1
    native = True

    def add_node(
        self, name: str, node: Unit | Maximum, signals: Mapping[str, Signal], bounds: Range
    ) -> Signal:
        if isinstance(node, Maximum):
            return self._add_maximum(name, node, signals[node.source])
        return self._add_unit(name, node, signals, bounds)

    @staticmethod
    def read_node(reading: Reading, name: str, incoming: Sequence[Projection]) -> Unit | Maximum:
        if [p.response for p in incoming] == [_POOL_RESPONSE]:
            return _read_maximum(reading, name, incoming[0])
        return _read_unit(reading, name, incoming)

    def _add_maximum(self, name: str, node: Maximum, source: Signal) -> Signal:
        self.populations[name] = Neurons(node.size, threshold=1.0)
        self.projections.append(
            Projection(source.population, name, node.members, response=_POOL_RESPONSE)
        )
        signal = source._replace(population=name)
        source_window = self.windows.get(source.population)  # an input has none
        start = source_window.start if source_window else source.origin + source.early
        self._add_window(signal, start, signal.proven)
        return signal

    def _add_unit(
        self, name: str, node: Unit, signals: Mapping[str, Signal], bounds: Range
    ) -> Signal:
        gain = self.sign / bounds.scale
        terms = [(signals[source], weights) for source, weights in node.terms]
        layer = self._wire_affine(name, terms, node.bias, gain)
        activated = bounds._replace(
            low=np.min(node.activate(np.array(bounds.low))),
            high=np.max(node.activate(np.array(bounds.high))),
        )
        signal = padded_signal(name, layer.origin, gain, activated)
        deadline = math.inf
        if node.kind == "relu":
            deadline = layer.origin
            signal = signal._replace(late=0.0)
        elif node.kind == "leaky":
            self._wire_clock(layer.origin, name, np.full(node.size, 1 / node.slope - 1))
        self.populations[name] = Neurons(node.size, layer.thresholds, deadline=deadline)
        start_is_proven = all(source.proven for source, _ in terms)
        end_is_proven = signal.proven or node.kind == "relu"  # a deadline holds for any value
        self._add_window(signal, layer.start, start_is_proven and end_is_proven, node.bias)
        return signal


def _read_maximum(reading: Reading, name: str, feed: Projection) -> Maximum:
    if np.any(feed.delays):
        raise foreign(name)
    reading.codes.setdefault(feed.source, reading.codes[name])
    return Maximum(feed.source, sparse.csr_array(feed.weights))


def _read_unit(reading: Reading, name: str, incoming: Sequence[Projection]) -> Unit:
    require_linear(name, incoming)
    origin, _ = reading.codes[name]
    _, clocks = reading.split(incoming)
    leak = next((clock for clock in clocks if reading.clock_time(clock) == origin), None)
    affine = [projection for projection in incoming if projection is not leak]
    deadlines = reading.model.network.populations[name].each("deadline")
    if (deadlines == origin).all():
        return read_affine(reading, name, affine, slope=0.0)
    if (deadlines != math.inf).any():
        raise foreign(name)
    slope = 1.0 if leak is None else 1 / (1 + row_sums(leak.weights))
    return read_affine(reading, name, affine, slope)
