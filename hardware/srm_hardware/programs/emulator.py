"""Laying a program out for the emulator's kernel, and reading the results."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import srm
from srm.support.checks import Array
from srm_hardware.errors import OverflowWarning
from srm_hardware.programs.bundles import bundles_of
from srm_hardware.programs.fields import MAX_VOLTAGE, UNITY, WEIGHT_UNIT
from srm_hardware.programs.kernel import BUNDLE, LAYER, Tables, emulate


class Emulation(NamedTuple):
    """Decoded outputs, and totals by layer."""

    outputs: list[Array]
    spikes: dict[str, int]
    arrivals: dict[str, int]  # synaptic operations
    updates: dict[str, int]  # neuron updates, without the steps in which a layer rests
    early: dict[str, int]  # spikes before their window: values clipped to the calibrated range
    overflows: dict[str, int]  # neuron updates in which the input, u or v left its field

    @classmethod
    def of(cls, outputs: list[Array], names: list[str], tallies: list[Array]) -> "Emulation":
        totals = (np.stack(tallies)[field].sum(axis=0).tolist() for field in cls._fields[1:])
        result = cls(outputs, *(dict(zip(names, counts, strict=True)) for counts in totals))
        if faulty := [name for name, count in result.overflows.items() if count]:
            message = f"values overflowed in {faulty}; calibrate on inputs like these"
            warnings.warn(message, OverflowWarning, stacklevel=4)
        return result


class Outcome(NamedTuple):
    """What one run of a `Machine` gives."""

    first_steps: Array  # (samples, sources) each neuron's first spike or 0, or a readout's sum
    tally: Array  # counts by layer
    spikes: dict[str, srm.Spikes]  # by layer, if they were asked for


class Machine:
    """A program's tables. Lines and neurons share one numbering, in `spans`."""

    def __init__(
        self,
        lines: Mapping[str, int],
        layers: Mapping[str, Any],
        projections: Sequence[srm.Projection],
    ) -> None:
        sizes = {**lines, **{name: layer.size for name, layer in layers.items()}}
        self.names = list(layers)
        self.inputs = sum(lines.values())
        self.size = 0
        self.spans = {}
        for name, size in sizes.items():
            self.spans[name] = slice(self.size, self.size + size)
            self.size += size
        self.initial = np.zeros(self.size, np.int32)
        biases = np.zeros(self.size, np.int32)
        records = np.zeros(len(layers), LAYER)
        for record, (name, layer) in zip(records, layers.items(), strict=True):
            span = self.spans[name]
            biases[span] = layer.bias * 2**layer.bias_exponent
            self.initial[span] = layer.initial
            record["start"], record["stop"] = span.start, span.stop
            record["threshold"] = WEIGHT_UNIT * layer.threshold
            record["keep_u"] = UNITY - layer.current_decay
            record["keep_v"] = UNITY - layer.voltage_decay
            record["first"] = layer.first
            record["driven"] = np.any(layer.bias)
            record["latches"] = layer.latches
            record["readout"] = layer.readout
        self.tables = self._tables(records, biases, projections)

    def _tables(
        self, layers: Array, biases: Array, projections: Sequence[srm.Projection]
    ) -> Tables:
        """Bundle the synapses, and sort the bundles by their source."""
        sources: list[Array] = [np.zeros(0)]
        targets: list[Array] = [np.zeros(0)]
        weights: list[Array] = [np.zeros(0)]
        bundles = [np.zeros(0, BUNDLE)]
        synapses = 0
        for projection in projections:
            for part in bundles_of(projection):
                part.bundles["begin"] += synapses
                part.bundles["shift"] += self.spans[projection.target].start
                part.bundles["layer"] = self.names.index(projection.target)
                bundles.append(part.bundles)
                sources.append(part.sources + self.spans[projection.source].start)
                targets.append(part.targets)
                weights.append(part.weights)
                synapses += len(part.weights)
        source_of = np.concatenate(sources)
        order = np.argsort(source_of, kind="stable")
        table = np.concatenate(bundles)[order]
        return Tables(
            layers=layers,
            biases=biases,
            starts=np.searchsorted(source_of[order], np.arange(self.size + 1)),
            bundles=table,
            targets=np.concatenate(targets, dtype=np.uint32, casting="unsafe"),
            weights=np.concatenate(weights, dtype=np.int16, casting="unsafe"),
            slots=int(table["delay"].max(initial=0)) + 2,
        )

    def run(
        self,
        steps: Array,
        period: int,
        *,
        lines: Array | None = None,
        initial: Array | None = None,
        every_spike: bool = False,
    ) -> Outcome:
        """Run each row of `steps` as a sample. Its columns belong to `lines`, by default to all.

        `initial` holds each sample's starting voltages, in place of the program's.
        """
        lines = np.arange(self.inputs) if lines is None else lines
        voltages = np.tile(self.initial, (1 if initial is None else len(initial), 1))
        if initial is not None:
            voltages[:, self.inputs :] = np.clip(initial, -MAX_VOLTAGE, MAX_VOLTAGE)
        steps = np.ascontiguousarray(steps, np.int32)
        lines = np.ascontiguousarray(lines, np.int32)
        firsts, tally, events = emulate(self.tables, steps, lines, voltages, period, every_spike)
        times, senders = np.divmod(events, self.size)
        spikes = {}
        for name in self.names if every_spike else ():
            span = self.spans[name]
            inside = (senders >= span.start) & (senders < span.stop)
            spikes[name] = srm.Spikes(times[inside], senders[inside] - span.start)
        return Outcome(first_steps=firsts, tally=tally, spikes=spikes)
