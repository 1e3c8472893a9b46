"""Lowering a converted model: each value is one spike in a window of steps.

A unit becomes two layers. The *ramp* sums its inputs, then rises at a known slope, so it fires
earlier for a larger sum. The *gate* passes that spike on within the window, or fires at its end.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

import srm
from srm._network import weights as ops
from srm.relu import levels
from srm.relu.graph import Maximum, Unit, sources_of
from srm.relu.halves import without_leaks
from srm.relu.units import Units, read_units
from srm.support.checks import Array
from srm_hardware.lowering.leak import charge, steps_to_charge
from srm_hardware.lowering.ramps import Settings, Signal, WeightedSum, add_ramp
from srm_hardware.lowering.wiring import Wiring
from srm_hardware.programs.fields import MAX_THRESHOLD, UNITY, power_of_two
from srm_hardware.programs.program import Layer, Port, Program

_GATE = 100  # a gate's least threshold: more than the stray spikes that can reach it
# Over longer windows, the current's leak costs more accuracy than the finer steps gain.
_MOST_STEPS = 128
_MOST_OUTPUT_STEPS = 256
_STRAIGHT_STEPS = 64  # up to which the leak bends the levels by at most an eighth of a step


def lower(
    model: srm.Model,
    times: Mapping[str, Array],
    *,
    steps: int,
    output_steps: int | None,
    top_weight: int,
) -> Program:
    """Return the program for a converted model, calibrated on input spike times."""
    units = without_leaks(read_units(model), [decoder.population for decoder in model.decoders])
    affine = [node for node in units.nodes.values() if isinstance(node, Unit)]
    fan_in = max([1, *(sum(ops.fan_in(weights) for _, weights in unit.terms) for unit in affine)])
    # Longer windows leave fewer of v's bits for the weights. Here the two errors balance.
    steps = min(steps, max(int(2 * MAX_THRESHOLD**0.5 / fan_in**0.25), 64), _MOST_STEPS)
    output_steps = min(output_steps or 4 * steps, _MOST_OUTPUT_STEPS)
    settings = Settings(steps=steps, output_steps=output_steps, top_weight=top_weight)
    return _Lowering(model, units, units.values(times), settings).program()


class _Lowering:
    """Adds the layers of a converted model's units, from the inputs on."""

    def __init__(
        self, model: srm.Model, units: Units, values: dict[str, Array], settings: Settings
    ) -> None:
        self.model = model
        self.units = units
        self.values = values  # of each unit so far, on the calibration samples
        self.settings = settings
        sizes = {name: own.shape[1] for name, own in values.items()}
        sizes |= {name: node.size for name, node in units.nodes.items()}
        self.groups = levels.sharing_groups(units, sizes)
        self.readers = Counter(name for node in units.nodes.values() for name in sources_of(node))
        self.wiring = Wiring(sizes)
        self.signals: dict[str, Signal] = {}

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
        period = power_of_two(max(signal.last for signal in self.signals.values()) + 1)
        return self.wiring.program(ports=ports, decoders=decoders, period=period, zero_steps=zeros)

    def _port(self, encoder: srm.Encoder) -> Port:
        name = encoder.population
        steps = self.settings.steps
        values = self.values[name]
        start, sign = self.units.codes[name]
        offset, scale, pivot = levels.input_grid(
            encoder, self.units, values, self.groups[name], steps
        )
        zero = steps + 1 - pivot
        self.signals[name] = Signal(
            layer=name,
            zero=zero,
            last=zero + pivot,
            steps=steps,
            offset=offset,
            scale=scale * steps / (charge(steps - pivot) - charge(-pivot)),
            levels=charge(np.rint((values - offset) / scale)),
        )
        origin = zero - ((encoder.origin - start) * sign - offset) / scale
        in_steps = replace(encoder, origin=origin, gain=-encoder.gain * sign / scale)
        return Port(in_steps, first=1, last=steps + 1)

    def _decoder(self, decoder: srm.Decoder) -> srm.Decoder:
        name = decoder.population
        origin, gain = self.units.codes[name]
        if name not in self.wiring.layers:
            # A decoder reads one layer, so an input is first copied into one.
            size = self.values[name].shape[1]
            copy = self.wiring.fresh(f"{name}.out")
            self.groups[copy] = np.arange(size)
            same = Unit([(name, sparse.eye_array(size, format="csr"))], np.zeros(size), 1.0)
            self.signals[copy] = self._unit(copy, same)
            name = copy
        signal = self.signals[name]
        level_at_zero, levels_per_step = _straightened(signal)
        offset = signal.offset + signal.scale * level_at_zero
        per_step = gain * signal.scale * levels_per_step / decoder.gain
        at_zero = (origin - decoder.origin + gain * offset) / decoder.gain
        return replace(
            decoder, population=name, origin=signal.zero + at_zero / per_step, gain=-1 / per_step
        )

    def _maximum(self, name: str, node: Maximum) -> Signal:
        source = self.signals[node.source]
        self._gate(name, source.layer, node.members, opens=source.last - source.steps, closes=None)
        leaders = node.members.indices[node.members.indptr[:-1]]
        return Signal(
            layer=name,
            zero=source.zero + 1,
            last=source.last + 1,
            steps=source.steps,
            offset=source.offset[leaders],
            scale=source.scale[leaders],
            levels=node.apply(source.levels),
        )

    def _gate(
        self, name: str, source: str, members: sparse.csr_array, *, opens: int, closes: int | None
    ) -> None:
        """Add neurons that fire once, a step after their first input from `opens` to `closes`."""
        threshold = max(_GATE, int(np.diff(members.indptr).max()))
        self.wiring.layers[name] = Layer(members.shape[0], threshold, current_decay=UNITY)
        self.wiring.projections.append(srm.Projection(source, name, members))
        self.wiring.pulse(name, opens, threshold)
        if closes:
            self.wiring.pulse(name, closes, 1)

    def _unit(self, name: str, unit: Unit) -> Signal:
        z = unit.before(self.values)
        groups = self.groups[name]
        self.values[name] = unit.activate(z)
        terms = [(self.signals[source], weights) for source, weights in unit.terms]
        linear = unit.kind == "sum"
        steps = self.settings.steps if self.readers[name] else self.settings.output_steps
        # Fine-tuning leaves four rows: each neuron's low, high, scale and value of a weight of 1.
        tuned: Any = getattr(self.model.windows.get(name), "levels", None)
        is_tuned = np.shape(tuned) == (4, len(groups))
        low, high = tuned[:2] if is_tuned else levels.unit_range(z, groups, steps, linear)
        scale = (high - low) / steps
        tuned_unit = tuned[3] if is_tuned and np.allclose(tuned[2], scale) else None
        bias = unit.bias - low
        bias += sum(ops.multiply(weights, signal.offset) for signal, weights in terms)
        wanted = WeightedSum(
            terms=terms,
            bias=bias,
            exact=z - low,
            scale=(high - low) / charge(steps),
            groups=groups,
            steps=steps,
            tuned_unit=tuned_unit,
        )
        ramp_name = self.wiring.fresh(f"{name}.ramp")
        ramp = add_ramp(self.wiring, ramp_name, wanted, self.settings)
        one_to_one = sparse.eye_array(len(groups), format="csr")
        closes = ramp.end + steps + 1
        self._gate(name, ramp_name, one_to_one, opens=ramp.end + 1, closes=closes)
        return Signal(
            layer=name,
            zero=closes + 1,
            last=closes + 1,
            steps=steps,
            offset=low,
            scale=ramp.scale,
            levels=ramp.levels,
        )


def _straightened(signal: Signal) -> tuple[float, float]:
    """Return the offset and slope of the line that best gives a level from a spike's earliness."""
    if signal.steps <= _STRAIGHT_STEPS:
        return 0.0, charge(signal.steps) / signal.steps
    seen = np.append(signal.levels, charge(np.arange(signal.steps + 1)))
    earliness = steps_to_charge(seen)
    if (signal.levels == 0).any():  # a ReLU's zero stays exact
        return 0.0, (earliness @ seen) / (earliness @ earliness)
    slope, offset = np.polyfit(earliness, seen, 1)
    return offset, slope
