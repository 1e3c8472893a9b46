"""Lowering a converted model: each value is one spike in a window of steps.

A unit becomes two layers. The *ramp* sums its inputs, then rises at a known slope, so it fires
earlier for a larger sum. The *gate* passes that spike on within the window, or fires at its end.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import srm
from srm._network import weights as ops
from srm.relu import levels
from srm.relu.graph import Maximum, Unit, sources_of
from srm.relu.units import Units, read_units
from srm.support.checks import Array
from srm_hardware.errors import ExportError
from srm_hardware.lowering.wiring import Wiring
from srm_hardware.programs.program import MAX_THRESHOLD, UNITY, Layer, Port, Program

_GATE = 100  # a gate's least threshold: more than the stray spikes that can reach it
_HEADROOM = 1.25  # of a ramp's threshold, for partial sums
_CANCELLING = 2  # the same, for the sum of one source among several
_PULSE_BUDGET = 10_000  # for each of the three parts of a clock's weight


class _Signal(NamedTuple):
    """A layer's spike at `zero` − level stands for offset + scale·level."""

    layer: str
    zero: int
    last: int  # the end of its window
    steps: int
    offset: Array
    scale: Array
    levels: Array  # (samples, neurons) on the calibration samples
    mix: sparse.csr_array | None = None  # from those values to the unit's, if they differ


def lower(
    model: srm.Model,
    times: Mapping[str, Array],
    steps: int,
    output_steps: int | None,
    top_weight: int,
) -> Program:
    """Return the program for a converted model, calibrated on input spike times."""
    units = read_units(model)
    affine = [node for node in units.nodes.values() if isinstance(node, Unit)]
    fan_in = max([1, *(sum(ops.fan_in(weights) for _, weights in own.terms) for own in affine)])
    # Longer windows leave fewer of v's bits for the weights. Here the two errors balance.
    steps = min(steps, max(int(2 * MAX_THRESHOLD**0.5 / fan_in**0.25), 64))
    settings = Settings(steps, output_steps or 4 * steps, top_weight)
    return _Lowering(model, units, units.values(times), settings).program()


class Settings(NamedTuple):
    """The steps of a window and of an output's window, and the largest weight."""

    steps: int
    output_steps: int
    top_weight: int


class _Lowering:
    def __init__(
        self, model: srm.Model, units: Units, values: dict[str, Array], settings: Settings
    ) -> None:
        self.model, self.units, self.values, self.settings = model, units, values, settings
        sizes = {name: model.network.populations[name].n for name in [*values, *units.nodes]}
        self.groups = levels.sharing_groups(units, sizes)
        self.readers = Counter(name for node in units.nodes.values() for name in sources_of(node))
        self.wiring = Wiring(sizes)
        self.signals: dict[str, _Signal] = {}

    def program(self) -> Program:
        ports = [self._port(encoder) for encoder in self.model.encoders]
        for name, node in self.units.nodes.items():
            if isinstance(node, Maximum):
                self.values[name] = node.apply(self.values[node.source])
                self.signals[name] = self._maximum(name, node)
            else:
                self.signals[name] = self._unit(name, node)
        decoders = [self._decoder(decoder) for decoder in self.model.decoders]
        zeros = {signal.layer: signal.zero for signal in self.signals.values()}
        period = max(signal.last for signal in self.signals.values()) + 1
        return self.wiring.program(ports=ports, decoders=decoders, period=period, zero_steps=zeros)

    def _port(self, encoder: srm.Encoder) -> Port:
        name, steps = encoder.population, self.settings.steps
        values, (start, sign) = self.values[name], self.units.codes[name]
        offset, scale, pivot = levels.input_grid(
            encoder, self.units, values, self.groups[name], steps
        )
        zero, rounded = steps + 1 - pivot, np.rint((values - offset) / scale)
        self.signals[name] = _Signal(name, zero, zero + pivot, steps, offset, scale, rounded)
        origin = zero - ((encoder.origin - start) * sign - offset) / scale
        return Port(
            replace(encoder, origin=origin, gain=-encoder.gain * sign / scale), 1, steps + 1
        )

    def _decoder(self, decoder: srm.Decoder) -> srm.Decoder:
        name = decoder.population
        origin, gain = self.units.codes[name]
        if self.signals[name].mix is not None or name not in self.wiring.layers:
            size, copy = self.values[name].shape[1], self.wiring.fresh(f"{name}.out")
            self.groups[copy] = np.arange(size)
            same = Unit([(name, sparse.eye_array(size, format="csr"))], np.zeros(size), 1.0)
            name, self.signals[copy] = copy, self._unit(copy, same)
        signal = self.signals[name]
        per_level = gain * signal.scale / decoder.gain
        at_zero = (origin - decoder.origin + gain * signal.offset) / decoder.gain
        return replace(
            decoder, population=name, origin=signal.zero + at_zero / per_level, gain=-1 / per_level
        )

    def _maximum(self, name: str, node: Maximum) -> _Signal:
        source = self.signals[node.source]
        if source.mix is not None:
            raise ExportError(f"{name!r} pools leaky ReLUs, which Loihi cannot; pool before them")
        self._gate(name, source.layer, node.members, source.last - source.steps, None)
        leaders = node.members.indices[node.members.indptr[:-1]]
        code = source.offset[leaders], source.scale[leaders], node.apply(source.levels)
        return _Signal(name, source.zero + 1, source.last + 1, source.steps, *code)

    def _gate(
        self, name: str, source: str, members: sparse.csr_array, opens: int, closes: int | None
    ) -> None:
        """Add neurons that fire once, a step after their first input from `opens` to `closes`."""
        threshold = max(_GATE, int(np.diff(members.indptr).max()))
        self.wiring.layers[name] = Layer(members.shape[0], threshold, current_decay=UNITY)
        self.wiring.projections.append(srm.Projection(source, name, members))
        self.wiring.pulse(name, opens, threshold)
        if closes:
            self.wiring.pulse(name, closes, 1)

    def _unit(self, name: str, unit: Unit) -> _Signal:
        z, groups, mix = unit.before(self.values), self.groups[name], None
        self.values[name] = unit.activate(z)
        terms = [self._term(source, weights) for source, weights in unit.terms]
        linear = bool(np.all(unit.slope == 1))
        if not linear and np.any(unit.slope):  # relu(z) − slope·relu(−z)
            same = sparse.eye_array(z.shape[1], format="csr")
            mix = sparse.hstack([same, -same * unit.slope], format="csr")
            both = sparse.vstack([same, -same], format="csr")
            terms = [(signal, _tidy(both @ ops.to_sparse(weights))) for signal, weights in terms]
            z, groups = np.hstack([z, -z]), np.append(groups, groups + groups.max() + 1)
        steps = self.settings.steps if self.readers[name] else self.settings.output_steps
        tuned: Any = getattr(self.model.windows.get(name), "levels", None)
        is_tuned = np.shape(tuned) == (4, len(groups))
        low, high = tuned[:2] if is_tuned else levels.unit_range(z, groups, steps, linear)
        ramp, scale = self.wiring.fresh(f"{name}.ramp"), (high - low) / steps
        fixed = tuned[3] if is_tuned and np.allclose(tuned[2], scale) else None
        bias = np.append(unit.bias, -unit.bias)[: len(groups)] - low
        bias += sum(ops.multiply(weights, signal.offset) for signal, weights in terms)
        end, scale, rounded = self._ramp(ramp, terms, bias, z - low, scale, groups, steps, fixed)
        self._gate(
            name, ramp, sparse.eye_array(len(groups), format="csr"), end + 1, end + steps + 1
        )
        return _Signal(name, end + steps + 2, end + steps + 2, steps, low, scale, rounded, mix)

    def _term(self, source: str, weights: ops.Weights) -> tuple[_Signal, ops.Weights]:
        signal = self.signals[source]
        return signal, weights if signal.mix is None else _tidy(ops.to_sparse(weights) @ signal.mix)

    def _ramp(
        self,
        name: str,
        terms: list[tuple[_Signal, ops.Weights]],
        bias: Array,
        wanted: Array,
        scale: Array,
        groups: Array,
        steps: int,
        fixed: Array | None,
    ) -> tuple[int, Array, Array]:
        """Add neurons that fire at end + 1 + steps − level. Return the end, scale and levels.

        `wanted` holds the exact values of the calibration samples, counted from level 0. `fixed`
        is the value of a weight of 1 that fine-tuning has rounded to.
        """
        end = max([signal.last for signal, _ in terms], default=self.settings.steps + 1)
        lead = self.settings.steps  # over which the clock adds the bias
        per_level = [ops.scale_columns(weights, signal.scale) for signal, weights in terms]
        ceiling = min(MAX_THRESHOLD, _PULSE_BUDGET * lead)
        loads = _loads(per_level, bias, wanted, lead, self.settings.top_weight)
        reach = _HEADROOM * (steps + 1) * scale
        if len(terms) > 1:  # an earlier source's sum stands alone until a later one cancels it
            parts = (ops.multiply(w, s.levels) for (s, _), w in zip(terms, per_level, strict=True))
            reach = np.maximum(
                reach,
                _CANCELLING * sum(np.maximum(own, 0) for own in parts).max(axis=0),  # type: ignore[union-attr]
            )
        load = levels.group_max(np.maximum(loads, reach / ceiling), groups)
        load = load if fixed is None else np.maximum(load * (1 - 2.0**-20), fixed)
        scale = np.maximum(scale, load)
        slope = np.floor(scale / load * (1 + 2.0**-20))
        sums = np.zeros_like(wanted)
        for (signal, _), weights in zip(terms, per_level, strict=True):
            whole = ops.transform(ops.scale_rows(weights, slope / scale), np.rint)
            self.wiring.projections.append(srm.Projection(signal.layer, name, whole))
            self.wiring.pulse(name, signal.zero, -ops.row_sums(whole))  # so that zeros add nothing
            sums += ops.multiply(whole, signal.levels)
        # Take out the mean error of all rounding so far, where it matters: above level 0.
        active, error = (wanted > 0) & (fixed is None), (wanted - bias) * (slope / scale) - sums
        counted = levels.group_mean(active.sum(axis=0) + 4.0, groups)
        shift = levels.group_mean((error * active).sum(axis=0), groups) / counted
        offsets = np.rint(bias * slope / scale + shift)
        threshold = int(np.clip((reach * slope / scale).max(), ceiling // 16, ceiling))
        threshold = max(threshold, int(slope.max() * (steps + 1)))
        lift = threshold + offsets - np.floor(slope * (steps + 0.5))
        for step, weights in lifting_pulses(lift, end, lead):
            self.wiring.pulse(name, step, weights)
        self.wiring.pulse(name, end, slope)
        self.wiring.pulse(name, end + steps, -slope)
        self.wiring.layers[name] = Layer(len(groups), threshold, first=end + 1, slope=slope)
        return end, scale, np.clip(steps - (threshold - lift - sums) // slope, 0, steps)


def lifting_pulses(lift: Array, end: int, lead: int) -> list[tuple[int, Array]]:
    """Return the clock weights that add exactly `lift` to v in the `lead` steps up to `end`."""
    rate = np.rint(lift / lead)
    rest = lift - rate * lead
    return [(end - lead, rate), (end - 1, rest), (end, -rate - rest)]


def _loads(
    weights: list[ops.Weights], bias: Array, wanted: Array, lead: int, top_weight: int
) -> Array:
    """Return for each neuron the least value that one unit of v may stand for."""
    loads = [np.abs(bias) / min(_PULSE_BUDGET * lead, MAX_THRESHOLD / 2)]
    loads.append(-wanted.min(axis=0) / (0.5 * MAX_THRESHOLD))
    for own in weights:
        spread = np.sqrt(ops.row_sums(ops.transform(own, np.square)))
        loads.append((np.abs(ops.row_sums(own)) * len(weights) + 2 * spread) / _PULSE_BUDGET)
        loads.append(ops.row_peaks(own) / top_weight)
    return np.max(loads, axis=0)


def _tidy(matrix: sparse.sparray) -> ops.Weights:
    return matrix.toarray() if 4 * matrix.nnz > np.prod(matrix.shape) else matrix.tocsr()
