"""What the constructions share: how an affine layer is wired, and how it is read back.

A value x is one spike at origin + gain·x. A neuron that fires after all of its inputs has a spike
time that is affine in theirs, and so a value that is affine in their values.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from srm._model.model import Model, Window
from srm._network.projection import Projection
from srm._network.weights import Weights, positive_part, row_sums, transform
from srm.errors import InputError
from srm.populations import Clock, Input, Population
from srm.relu.graph import Maximum, Unit
from srm.responses import Linear
from srm.support.checks import Array, Values

PADDING = 1 / 16  # time left for rounding at each end of a window
_INPUT_PADDING = 2.0**-10  # an input may miss its range by the rounding of float32


class Range(NamedTuple):
    """Bounds on a node's values before its activation."""

    low: float
    high: float
    scale: float  # their usual magnitude, which one unit of time will stand for
    proven: bool  # for all inputs in range, rather than calibrated on samples


class Signal(NamedTuple):
    """A population that carries values, each as a spike at origin + gain·value."""

    population: str
    origin: float
    gain: float
    early: float  # the earliest spike, measured from the origin
    late: float  # the latest spike, measured from the origin
    proven: bool  # whether `early` and `late` hold for all inputs in range


class AffineLayer(NamedTuple):
    """The timing of neurons that compute a weighted sum."""

    start: float  # by which all of their inputs have arrived
    origin: float  # when they fire for a sum of 0
    thresholds: Values


class Reading(NamedTuple):
    """A model, and what has been read back from it so far."""

    model: Model
    nodes: dict[str, Unit | Maximum]
    codes: dict[str, tuple[float, float]]  # each population's origin and gain

    def split(self, incoming: Sequence[Projection]) -> tuple[list[Projection], list[Projection]]:
        """Return the projections that carry values, and those that come from clocks."""
        populations = self.model.network.populations
        feeds = [p for p in incoming if not isinstance(populations[p.source], Clock)]
        clocks = [p for p in incoming if isinstance(populations[p.source], Clock)]
        return feeds, clocks

    def clock_time(self, projection: Projection) -> float:
        """Return when the clock at the source of a projection fires."""
        clock: Any = self.model.network.populations[projection.source]
        return float(np.min(clock.times))

    def input_sign(self, name: str) -> float:
        """Return the sign of an input's gain, or 0 for a population that is no input."""
        gains = (e.gain for e in self.model.encoders if e.population == name)
        return float(np.sign(np.min(next(gains, 0))))


class Construction(ABC):
    """Collects the populations, projections and windows of a graph, node by node."""

    sign: int  # of every gain: -1 if larger values fire earlier
    native: bool  # whether one neuron can compute a leaky ReLU or a maximum

    def __init__(self, reserved: Iterable[str]) -> None:
        """`reserved` has the graph's names, which clocks and other extra populations avoid."""
        self.populations: dict[str, Population] = {}
        self.projections: list[Projection] = []
        self.windows: dict[str, Window] = {}
        self._reserved = set(reserved)
        self._clocks: dict[float, str] = {}

    def add_input(self, name: str, size: int, bounds: Range) -> Signal:
        """Add an input, whose spikes come no earlier than time 0."""
        self.populations[name] = Input(size)
        early, late = sorted((self.sign * bounds.low, self.sign * bounds.high))
        early -= _INPUT_PADDING
        late += _INPUT_PADDING
        origin = round_up(max(-early, 0))
        return Signal(name, origin=origin, gain=self.sign, early=early, late=late, proven=True)

    @abstractmethod
    def add_node(
        self, name: str, node: Unit | Maximum, signals: Mapping[str, Signal], bounds: Range
    ) -> Signal:
        """Add the neurons of a node, given the signals of its sources."""

    @staticmethod
    @abstractmethod
    def read_node(reading: Reading, name: str, incoming: Sequence[Projection]) -> Unit | Maximum:
        """Return the node that `add_node` wired as this population, or raise `foreign(name)`."""

    def _wire_affine(
        self, name: str, terms: Sequence[tuple[Signal, Weights]], bias: Array, gain: float
    ) -> AffineLayer:
        """Add projections that make neurons fire at origin + gain·(Σ weights @ values + bias)."""
        # Delays make a value of 0 arrive from every source at one time.
        zero_arrival = max((source.origin for source, _ in terms), default=0.0)
        late = max([0.0, *(source.late for source, _ in terms)])
        total_weight = np.zeros(len(bias))
        peak = np.zeros(len(bias))  # a bound on the potential until the last input arrives
        for source, weights in terms:
            weights = _scaled(weights, gain / source.gain)
            delay = zero_arrival - source.origin
            self.projections.append(Projection(source.population, name, weights, delay))
            total_weight += row_sums(weights)
            peak += row_sums(positive_part(weights)) * (late - source.early)
        clock_weight = 1 - total_weight  # so that the potential ends up rising with slope 1
        self._wire_clock(zero_arrival, name, clock_weight)
        peak += np.maximum(clock_weight, 0) * late
        # The wait lifts every threshold above that peak, so that no neuron fires early.
        least_wait = (peak * (1 + 2.0**-10) - gain * bias).max()
        wait = round_up(max(least_wait, late) + PADDING)
        return AffineLayer(
            start=zero_arrival + late,
            origin=zero_arrival + wait,
            thresholds=simplified(wait + gain * bias),
        )

    def _wire_clock(self, time: float, target: str, weights: Array) -> None:
        """Send a spike at a fixed time. All layers share one clock for each time."""
        if time not in self._clocks:
            self._clocks[time] = self._unused_name(f"clock{len(self._clocks)}")
            self.populations[self._clocks[time]] = Clock([time])
        self.projections.append(Projection(self._clocks[time], target, weights[:, None]))

    def _unused_name(self, name: str) -> str:
        while name in self._reserved:
            name += "'"
        return name

    def _add_window(
        self, signal: Signal, start: float, proven: bool, bias: Array | None = None
    ) -> None:
        self.windows[signal.population] = Window(
            start=start,
            end=signal.origin + signal.late,
            origin=signal.origin,
            gain=signal.gain,
            proven=proven,
            bias=bias,
        )


def read_affine(reading: Reading, name: str, incoming: Sequence[Projection], slope: Values) -> Unit:
    """Undo `Construction._wire_affine`, given the projections that it added."""
    require_linear(name, incoming)
    feeds, clocks = reading.split(incoming)
    clock_times = {reading.clock_time(clock) for clock in clocks}
    total_weight = sum(row_sums(projection.weights) for projection in incoming)
    if len(clock_times) != 1 or not np.allclose(total_weight, 1, atol=1e-6):
        raise foreign(name)
    (zero_arrival,) = clock_times
    origin, gain = reading.codes[name]
    terms = []
    for feed in feeds:
        # An input has no window, so its first reader tells its origin.
        implied = (zero_arrival - float(feed.delays), reading.input_sign(feed.source))
        source_origin, source_gain = reading.codes.setdefault(feed.source, implied)
        if source_origin + feed.delays != zero_arrival:
            raise foreign(name)
        terms.append((feed.source, _scaled(feed.weights, source_gain / gain)))
    return Unit(terms, _read_bias(reading, name, wait=origin - zero_arrival), slope)


def _read_bias(reading: Reading, name: str, wait: float) -> Array:
    """Prefer the window's copy of the bias, which is not rounded, if the thresholds match it."""
    window = reading.model.windows[name]
    thresholds = reading.model.network.populations[name].each("threshold")
    bias = window.bias
    if bias is not None and np.array_equal(wait + window.gain * bias, thresholds):
        return bias
    return (thresholds - wait) / window.gain


def require_linear(name: str, incoming: Sequence[Projection]) -> None:
    """Refuse any projection but one with a linear response and a single delay."""
    if any(p.response != Linear() or np.ndim(p.delays) for p in incoming):
        raise foreign(name)


def foreign(name: str) -> InputError:
    """Return the error for a population that no construction wired."""
    return InputError(
        f"population {name!r} is not wired as convert wires it; pass model.network instead"
    )


def padded_signal(name: str, origin: float, gain: float, bounds: Range) -> Signal:
    """Return the signal of values within `bounds`, with room for rounding."""
    early, late = sorted((gain * bounds.low, gain * bounds.high))
    return Signal(
        name, origin, gain, early=early - PADDING, late=late + PADDING, proven=bounds.proven
    )


def round_up(time: float) -> float:
    """Round up to eight significant bits, so that sums of such times are exact."""
    fraction, exponent = math.frexp(time)
    return math.ldexp(math.ceil(fraction * 256), exponent - 8)


def simplified(values: Values) -> Values:
    """Return equal values as one number."""
    return float(np.min(values)) if np.min(values) == np.max(values) else values


def _scaled(weights: Weights, factor: float) -> Weights:
    return transform(weights, lambda values: values * factor)
