"""Wiring a graph as spiking neurons, in the "compact" or the "sfk" construction.

In both, a value x is one spike at origin + gain·x. The gain is negative in "compact", where
larger is earlier, and positive in "sfk". docs/constructions.md derives the formulas.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

import srm
from srm._network.weights import Weights, positive_part, row_sums, transform
from srm.support.checks import Array, Values
from srm_converters.graph import Maximum, Unit

_PADDING = 1 / 16  # room for rounding at the ends of a window, in time


class Range(NamedTuple):
    """Bounds on a node's values, and the usual magnitude that one unit of time stands for."""

    low: float
    high: float
    scale: float
    proven: bool


class Signal(NamedTuple):
    """A population that carries values, each at origin + gain·value."""

    population: str
    origin: float
    gain: float
    early: float  # the earliest and latest spikes, from the origin
    late: float
    proven: bool


class Construction(ABC):
    """Collects populations, projections and windows, node by node."""

    sign: int
    native: bool  # whether single neurons leak and take maxima

    def __init__(self, reserved: Sequence[str]) -> None:
        self.populations: dict[str, srm.Population] = {}
        self.projections: list[srm.Projection] = []
        self.windows: dict[str, srm.Window] = {}
        self._reserved = set(reserved)
        self._clocks: dict[float, str] = {}

    def input(self, name: str, size: int, bounds: Range) -> Signal:
        """Add an input, whose spikes come no earlier than time 0."""
        self.populations[name] = srm.Input(size)
        early, late = sorted((self.sign * bounds.low, self.sign * bounds.high))
        # Even an input at the origin may be off by the float32 rounding of its range.
        early, late = early - 2.0**-10, late + 2.0**-10
        return Signal(name, _round_up(max(-early, 0)), self.sign, early, late, True)

    @abstractmethod
    def unit(self, name: str, node: Unit, sources: Sequence[Signal], bounds: Range) -> Signal:
        """Add the neurons for max(z, slope·z), where `bounds` holds for z."""

    def maximum(self, name: str, node: Maximum, source: Signal) -> Signal:
        """Add neurons that fire with the first of their spikes, which is the largest value."""
        rows, width = node.table.shape
        starts = np.arange(rows + 1) * width
        shape = (rows, node.parent.size)
        counts = sparse.csr_array((np.ones(rows * width), node.table.flatten(), starts), shape)
        counts.sum_duplicates()
        self.populations[name] = srm.Neurons(rows, 1.0)
        self.projections.append(
            srm.Projection(source.population, name, counts.sign(), response=srm.Step())
        )
        signal = source._replace(population=name)
        known = self.windows.get(source.population)
        self._add_window(signal, known.start if known else source.origin + source.early, True)
        return signal

    def _affine(
        self, name: str, terms: Sequence[tuple[Signal, Weights]], bias: Array, gain: float
    ) -> tuple[float, float, Array]:
        """Wire neurons that fire at origin + gain·(Σ weights·values + bias), once all has arrived.

        Returns the time by which all has arrived, the origin, and the thresholds.
        """
        base = max((source.origin for source, _ in terms), default=0.0)
        late = max([0.0, *(source.late for source, _ in terms)])
        total, peak = np.zeros(len(bias)), np.zeros(len(bias))
        for source, weights in terms:
            weights = transform(weights, lambda w, ratio=gain / source.gain: w * ratio)  # type: ignore[misc]
            self.projections.append(
                srm.Projection(source.population, name, weights, base - source.origin)
            )
            total += row_sums(weights)
            peak += row_sums(positive_part(weights)) * (late - source.early)
        self._from_clock(base, name, 1 - total)  # so that the final slope is 1
        peak += np.maximum(1 - total, 0) * late
        wait = _round_up(max((peak * (1 + 2.0**-10) - gain * bias).max(), late) + _PADDING)
        return base + late, base + wait, wait + gain * bias

    def _from_clock(self, time: float, target: str, weights: Array) -> None:
        if time not in self._clocks:
            self._clocks[time] = self._fresh(f"clock{len(self._clocks)}")
            self.populations[self._clocks[time]] = srm.Clock([time])
        self.projections.append(srm.Projection(self._clocks[time], target, weights[:, None]))

    def _fresh(self, name: str) -> str:
        while name in self._reserved:
            name += "'"
        return name

    def _add_window(
        self, signal: Signal, start: float, sources_proven: bool, bias: Array | None = None
    ) -> None:
        end, proven = signal.origin + signal.late, signal.proven and sources_proven
        self.windows[signal.population] = srm.Window(
            start, end, signal.origin, signal.gain, proven, bias
        )


def _signal(name: str, origin: float, gain: float, low: float, high: float, proven: bool) -> Signal:
    early, late = sorted((gain * low, gain * high))
    return Signal(name, origin, gain, early - _PADDING, late + _PADDING, proven)


def _round_up(time: float) -> float:
    """Keep eight bits, so that sums of these times are exact."""
    fraction, exponent = math.frexp(time)
    return math.ldexp(math.ceil(fraction * 256), exponent - 8)


def simplified(values: Values) -> Values:
    """Return equal values as one number."""
    return float(np.min(values)) if np.min(values) == np.max(values) else values


class Compact(Construction):
    """One neuron per ReLU: a deadline at the origin cuts off negative values."""

    sign, native = -1, True

    def unit(self, name: str, node: Unit, sources: Sequence[Signal], bounds: Range) -> Signal:
        gain = -1 / bounds.scale
        terms = [(source, term.weights) for source, term in zip(sources, node.terms, strict=True)]
        start, origin, thresholds = self._affine(name, terms, node.bias, gain)
        low, high = (node.activate(np.array(end)) for end in (bounds.low, bounds.high))
        signal = _signal(name, origin, gain, np.min(low), np.max(high), bounds.proven)
        deadline = math.inf
        if node.kind == "relu":
            deadline, signal = origin, signal._replace(late=0.0)
        elif node.kind == "leaky":
            self._from_clock(origin, name, np.full(node.size, 1 / node.slope - 1))
        self.populations[name] = srm.Neurons(node.size, simplified(thresholds), deadline=deadline)
        # A deadline holds the window's end whatever the values are.
        own = signal._replace(proven=True) if node.kind == "relu" else signal
        self._add_window(own, start, all(source.proven for source in sources), node.bias)
        return signal


class Sfk(Construction):
    """Only weights, delays and thresholds: a ReLU is an affine layer, a negation and a gate."""

    sign, native = 1, False

    def unit(self, name: str, node: Unit, sources: Sequence[Signal], bounds: Range) -> Signal:
        terms = [(source, term.weights) for source, term in zip(sources, node.terms, strict=True)]
        if node.kind == "sum":
            return self._layer(name, terms, node.bias, bounds)
        identity = sparse.eye_array(node.size, format="csr")
        z = self._layer(self._fresh(f"{name}.sum"), terms, node.bias, bounds)
        mirrored = bounds._replace(low=-bounds.high, high=-bounds.low)
        negation = self._fresh(f"{name}.negation")
        u = self._layer(negation, [(z, -identity)], np.zeros(node.size), mirrored)
        delay = _round_up(max(-u.early, _PADDING))
        self.projections.append(srm.Projection(negation, name, identity * -0.5, delay))
        self._from_clock(u.origin, name, np.ones(node.size))
        self.populations[name] = srm.Neurons(node.size, delay)
        signal = _signal(name, u.origin + delay, u.gain, 0, max(bounds.high, 0), bounds.proven)
        self._add_window(signal, signal.origin + signal.early, True)
        return signal

    def _layer(
        self, name: str, terms: Sequence[tuple[Signal, Weights]], bias: Array, bounds: Range
    ) -> Signal:
        gain = 1 / bounds.scale
        start, origin, thresholds = self._affine(name, terms, bias, gain)
        self.populations[name] = srm.Neurons(len(bias), simplified(thresholds))
        signal = _signal(name, origin, gain, bounds.low, bounds.high, bounds.proven)
        self._add_window(signal, start, all(source.proven for source, _ in terms), bias)
        return signal


CONSTRUCTIONS: dict[str, type[Construction]] = {"compact": Compact, "sfk": Sfk}
