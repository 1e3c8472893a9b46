"""Programs: networks of Loihi's integer neurons, with the coding of their inputs and outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

import srm
from srm._model.coding import as_batches, encode_checked, refusal
from srm._network.weights import stored
from srm.support import checks
from srm.support.checks import Array, batch_size
from srm.support.parallel import Progress, run_in_chunks
from srm.support.rounding import SAME_TIME
from srm_hardware.programs import emulator, graded
from srm_hardware.programs.fields import WEIGHT_UNIT, check_fields
from srm_hardware.programs.kernel import TALLY

_CHUNK_UPDATES = 1 << 26
_OUTSIDE = "input {!r} spikes outside the program's steps; quantize with calibration like this"


@dataclass(frozen=True, eq=False)
class Layer:
    """Neurons with a current u and a voltage v. docs/loihi.md gives their integer rules."""

    size: int
    threshold: int  # in units of a weight
    current_decay: int = 1  # u loses this many 4096ths per step; Lava's du + 1
    voltage_decay: int = 0  # the same for v
    bias: Any = 0  # in units of 2^bias_exponent, where a weight of 1 is 64
    bias_exponent: int = 6
    initial: Any = 0  # v at the start of a sample
    first: int = 0  # a spike before this step of a sample counts as early
    slope: Any = 0  # of a ramp: v's final rise per step, in units of a weight
    latches: bool = False  # whether a spike inhibits the neuron for good
    readout: bool = False  # whether it never fires, and the host reads its sum after each sample
    busy: tuple[int, int] | None = None  # in the rate code, the first and last step of its work


class Timing(NamedTuple):
    """How a population's times become steps: step = origin + gain·time."""

    origin: float
    gain: float


class Port(NamedTuple):
    """An input. Its encoder's results are rounded, and lie from `first` to `last`.

    They are a spike's step in the latency code, a number of spikes in the rate code, and a payload
    in the graded code. A converted model's are clipped to the range; spike times outside it are
    refused.
    """

    encoder: srm.Encoder
    first: int
    last: int


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    """`program(x)` encodes, emulates Lava's fixed-point simulation bit for bit, and decodes.

    A sample takes the steps 1 to `period`, after which all neurons are reset. The source named
    `clock_name` has a line for each of the `clock` steps. Weights and delays are whole numbers.

    Example:
        >>> import srm_hardware as hw
        >>> wire = srm.Projection("in", "out", [[1.0]])
        >>> net = srm.Network({"in": srm.Input(1), "out": srm.Neurons(1, 1.0)}, [wire])
        >>> program = hw.quantize(net, [[0.0], [1.0]], steps=64)
        >>> program([[1.0]]).round().tolist()
        [[2.0]]
    """

    ports: Sequence[Port]
    layers: Mapping[str, Layer]
    projections: Sequence[srm.Projection]  # with whole weights, and delays in steps
    decoders: Sequence[srm.Decoder]  # from the steps of first spikes, or readouts' sums, to outputs
    period: int  # a sample takes the steps from 1 to this
    clock: Sequence[int] = ()  # the step at which each line of the clock spikes
    clock_name: str = "clock"
    zero_steps: Mapping[str, int] = field(default_factory=dict)  # if converted: each level 0
    timing: Mapping[str, Timing] = field(default_factory=dict)  # if not converted
    resets: bool = True  # whether the target resets all neurons after each period
    takes_times: bool = False  # whether samples are spike times, and not values
    code: str = "latency"  # or "rate" or "graded"
    interval: int | None = None  # between samples, if the next can begin before the period ends
    floors: Mapping[str, Array] = field(default_factory=dict)  # to which some readouts are raised

    def __post_init__(self) -> None:
        check_fields(self)

    @cached_property
    def lines(self) -> dict[str, int]:
        """The sizes of the sources that the host drives, in order: the inputs, then the clock."""
        sizes = {p.encoder.population: int(np.prod(p.encoder.shape)) for p in self.ports}
        return sizes | ({self.clock_name: len(self.clock)} if len(self.clock) else {})

    @cached_property
    def _machine(self) -> emulator.Machine:
        return emulator.Machine(self.lines, self.layers, self.projections)

    @cached_property
    def _graded(self) -> graded.GradedMachine:
        return graded.GradedMachine(self.layers, self.projections)

    def __call__(
        self, x: Any, threads: int | None = None, *, progress: Progress | None = None
    ) -> Any:
        outputs = self.emulate(x, threads, progress=progress).outputs
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def encode(self, x: Any, rows: slice | None = None) -> Array:
        """Return a number for each of the (samples, lines): see `Port`. The clock's is its step.

        0 is no spike. The rate code's spikes come in the last steps up to its port's `last`, and
        the graded code's in step 1.
        """
        batches = as_batches(x, [port.encoder for port in self.ports])
        rows = rows or slice(0, batch_size(batches))
        parts = []
        for encoder, first, last in self.ports:
            values = batches[encoder.population][rows]
            if self.takes_times:
                values = checks.times(values, f"input {encoder.population!r}")
            silent = values.reshape(len(values), -1) == np.inf if self.timing else False
            if np.any(silent):  # any accepted value stands in for them
                stand_in = np.clip(0, encoder.low, encoder.high)
                values = np.where(silent, stand_in, values.reshape(len(values), -1))
            exact = np.rint(encode_checked(encoder, values, rows.start))
            steps = np.clip(exact, first, last)
            if self.timing and (moved := (steps != exact) & np.logical_not(silent)).any():
                raise refusal(moved, rows.start, _OUTSIDE.format(encoder.population))
            parts.append(np.where(silent, 0, steps))
        return np.hstack([*parts, np.tile(self.clock, (len(parts[0]), 1))]).astype(np.int32)

    def emulate(
        self,
        x: Any,
        threads: int | None = None,
        *,
        jitter: float = 0.0,
        progress: Progress | None = None,
    ) -> emulator.Emulation:
        """Return a batch's outputs, with counts of its work, overflows and early spikes.

        `jitter` is the standard deviation, in steps, of seeded noise on each spike's time.
        """
        batches = as_batches(x, [port.encoder for port in self.ports])
        count = batch_size(batches)
        jitter = checks.number(jitter, "jitter", "finite and ≥ 0")
        outputs = [np.empty((count, *decoder.shape)) for decoder in self.decoders]
        tallies = [np.zeros(len(self.layers), TALLY)]

        def work(rows: slice) -> None:
            results, tally = self._run(self.encode(batches, rows), jitter, seed=rows.start)
            tallies.append(tally)
            for output, decoder in zip(outputs, self.decoders, strict=True):
                output[rows] = self.decode(decoder, results[decoder.population])

        size = sum(self.lines.values()) + sum(layer.size for layer in self.layers.values())
        chunk = int(np.clip(_CHUNK_UPDATES // (size * max(self.period, 64)), 8, 256))
        run_in_chunks(work, count, chunk, threads, progress)
        return emulator.Emulation.of(outputs, list(self.layers), tallies)

    def decode(self, decoder: srm.Decoder, results: Array) -> Array:
        """Return an output from its layer's first steps, with 0 for none, or a readout's sums."""
        name = decoder.population
        if self.layers[name].readout:
            return decoder.decode(np.maximum(results, self.floors.get(name, -np.inf)))
        return decoder.decode(np.where(results > 0, results, np.inf))

    def _run(self, encoded: Array, jitter: float, seed: int) -> tuple[dict[str, Array], Array]:
        """Return, by layer, the results that `decode` takes, and the tallies."""
        initial = self._jitter(encoded, jitter, np.random.default_rng(seed)) if jitter else None
        if self.code == "graded":
            return self._graded.run(self._payloads(encoded))
        steps, lines = self.input_spikes(encoded)
        outcome = self._machine.run(steps, self.period, lines=lines, initial=initial)
        spans = self._machine.spans
        return {name: outcome.first_steps[:, spans[name]] for name in self.layers}, outcome.tally

    def _by_source(self, encoded: Array) -> dict[str, Array]:
        ends = np.cumsum(list(self.lines.values()))
        return dict(zip(self.lines, np.split(encoded, ends, axis=1), strict=False))

    def _payloads(self, encoded: Array) -> dict[str, Array]:
        payloads = self._by_source(encoded)
        if len(self.clock):
            payloads[self.clock_name] = np.full_like(
                payloads[self.clock_name], graded.CLOCK_PAYLOAD
            )
        return payloads

    def input_spikes(self, encoded: Array) -> tuple[Array, Array]:
        """Return the host's binary spikes: (samples, k) steps, 0 for none, and their k lines."""
        lines = np.arange(encoded.shape[1])
        if self.code != "rate":
            return encoded, lines
        inputs, window = len(lines) - len(self.clock), self.ports[0].last
        counts = encoded[:, :inputs]
        steps = [np.where(counts > window - step, step, 0) for step in range(1, window + 1)]
        repeated = np.concatenate([np.tile(lines[:inputs], window), lines[inputs:]])
        return np.hstack([*steps, encoded[:, inputs:]]), repeated

    def _jitter(self, steps: Array, spread: float, rng: np.random.Generator) -> Array:
        """Move the input spikes. Return initial voltages that move the neurons' spikes."""
        if not self.zero_steps:
            raise srm.InputError("jitter needs a converted model's program in the latency code")
        for encoder, first, last in self.ports:
            inputs = steps[:, self._machine.spans[encoder.population]]
            inputs[:] = np.clip(inputs + np.rint(rng.normal(0, spread, inputs.shape)), first, last)
        slopes = np.concatenate(
            [np.full(layer.size, layer.slope) for layer in self.layers.values()]
        )
        return np.rint(WEIGHT_UNIT * slopes * rng.normal(0, spread, (len(steps), len(slopes))))

    def spikes(self, x: Any) -> dict[str, srm.Spikes]:
        """Return every spike's step, with the samples one after another, a `period` each."""
        if self.code == "graded":
            return {name: self._graded_spikes(name, own) for name, own in self.payloads(x).items()}
        steps, lines = self.input_spikes(self.encode(x))
        return self._machine.run(steps, self.period, lines=lines, every_spike=True).spikes

    def payloads(self, x: Any) -> dict[str, Array]:
        """Return the (samples, neurons) payloads of a graded program, with 0 for no spike."""
        if self.code != "graded":
            raise srm.InputError(f"spikes in the {self.code} code have no payloads")
        sent = self._graded.run(self._payloads(self.encode(x)))[0]
        return {n: sent[n].astype(int) * (not layer.readout) for n, layer in self.layers.items()}

    def _graded_spikes(self, name: str, payloads: Array) -> srm.Spikes:
        samples, neurons = np.nonzero(payloads)
        return srm.Spikes(samples * self.period + self.layers[name].first, neurons)

    def simulate(self, inputs: Mapping[str, Any], duration: float) -> dict[str, srm.Spikes]:
        """Emulate a hand-built network on spike trains, in its train unit of time."""
        if not self.timing:
            raise srm.InputError("a converted model's program takes samples: call program(x)")
        machine = self._machine
        origin, gain = min(self.timing.values())  # that of the inputs
        duration = checks.number(duration, "duration", "finite and ≥ 0")
        count = int(max(self.timing.values()).origin + gain * duration)
        sizes = {name: size for name, size in self.lines.items() if name != self.clock_name}
        clock_lines = np.arange(machine.inputs - len(self.clock), machine.inputs)
        events = [np.c_[self.clock, clock_lines]]  # a row per spike: its step and its line
        for name, train in named_spikes(inputs).items():
            steps = np.rint(origin + gain * train.times)
            if name not in sizes or (train.neurons >= sizes[name]).any():
                raise srm.InputError(f"{name!r} is not an input of that size: {sizes}")
            if len(train) and train.times[0] > duration:
                raise srm.InputError(
                    f"all spikes of {name!r} come after the run: the first at {train.times[0]:g}, "
                    f"but duration is {duration:g}; check their unit of time"
                )
            events.append(np.c_[steps, train.neurons + machine.spans[name].start][steps <= count])
            if len(np.unique(events[-1], axis=0)) < len(events[-1]) or (steps < 1).any():
                raise srm.InputError(
                    f"{name!r} has a spike before the start, or two of one neuron within a step"
                )
        steps, lines = np.vstack(events).astype(np.int32).T
        result = machine.run(steps[None], count, lines=lines, every_spike=True)
        emulator.Emulation.of([], list(self.layers), [result.tally])  # warns of overflows
        spikes = {}
        for name, train in result.spikes.items():
            times = (train.times - self.timing[name].origin) / gain
            kept = times < duration * (1 - SAME_TIME)
            spikes[name] = srm.Spikes(times[kept], train.neurons[kept])
        return spikes

    def pulses(self, target: str) -> dict[int, Array]:
        """Return the weights from the clock onto a layer, by step."""
        for projection in self.projections:
            if projection.source == self.clock_name and projection.target == target:
                columns = zip(self.clock, stored(projection.weights).T, strict=True)
                return {int(step): weights for step, weights in columns if weights.any()}
        return {}

    def feeds(self, target: str) -> list[srm.Projection]:
        """Return the projections onto a layer, except the clock's."""
        return [p for p in self.projections if p.target == target and p.source != self.clock_name]

    def __repr__(self) -> str:
        layers, neurons = len(self.layers), sum(layer.size for layer in self.layers.values())
        return (
            f"Program({self.code} code, {layers} layers, {neurons:,} neurons, {self.period} steps)"
        )


def as_program(given: Any) -> Program:
    """Refuse anything but a program."""
    if not isinstance(given, Program):
        raise srm.InputError(f"expected a Program, not {type(given).__name__}; call quantize first")
    return given


def named_spikes(inputs: Mapping[str, Any] | None) -> dict[str, srm.Spikes]:
    """Return a caller's inputs as `Spikes`, by population."""
    if not isinstance(inputs, Mapping | None):
        raise srm.InputError(f"inputs must be a dict by population, not {type(inputs).__name__}")
    return {name: srm.Spikes.of(given) for name, given in (inputs or {}).items()}
