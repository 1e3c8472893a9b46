"""Programs: networks of Loihi's integer neurons, with the coding of their inputs and outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

import srm
from srm._model.coding import as_batches, encode_checked, refusal
from srm._network.weights import stored, transform
from srm.support import checks
from srm.support.checks import Array, batch_size
from srm.support.parallel import Progress, run_in_chunks
from srm_hardware.errors import ExportError
from srm_hardware.programs import emulator

UNITY = 4096  # of the decays
MAX_THRESHOLD = 2**17 - 1
MAX_WEIGHT = 127
MAX_WIDE_WEIGHT = 127 * 256 + 127  # as two synapses
MAX_BIAS = 2**12 - 1
MAX_DELAY = 62
_CHUNK_UPDATES = 1 << 26
_OUTSIDE = "input {!r} spikes outside the program's steps; quantize with calibration like this"


@dataclass(frozen=True, eq=False)
class Layer:
    """Neurons with a current u and a voltage v. docs/hardware.md gives their integer rules.

    In a sample, a spike before step `first` is early. `slope` is v's final rise per step.
    """

    size: int
    threshold: int
    current_decay: int = 0  # Lava's du + 1
    voltage_decay: int = 0
    bias: Any = 0  # in units of 2^bias_exponent, where a weight of 1 is 64
    bias_exponent: int = 6
    initial: Any = 0
    first: int = 0
    slope: Any = 0
    latches: bool = False  # whether a spike inhibits the neuron for good


class Port(NamedTuple):
    """An input. Its encoder gives steps, which are rounded and lie from `first` to `last`.

    A converted model's values are clipped to that range. Spike times outside it are refused.
    """

    encoder: srm.Encoder
    first: int
    last: int


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    """`program(x)` encodes, emulates Lava's fixed-point simulation bit for bit, and decodes.

    A sample takes the steps 1 to `period`, after which all neurons are reset. The source named
    `clock_name` has a line for each of the `clock` steps. Weights and delays are whole numbers.
    """

    ports: Sequence[Port]
    layers: Mapping[str, Layer]
    projections: Sequence[srm.Projection]
    decoders: Sequence[srm.Decoder]
    period: int
    clock: Sequence[int] = ()
    clock_name: str = "clock"
    zero_steps: Mapping[str, int] = field(default_factory=dict)  # of sources that always spike
    timing: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # step = a + b·time
    resets: bool = True
    takes_times: bool = False  # whether samples are spike times, and not values

    def __post_init__(self) -> None:
        for name, layer in self.layers.items():
            _check(layer.threshold, 0, MAX_THRESHOLD, f"the threshold of {name!r}")
            _check(layer.bias, -MAX_BIAS, MAX_BIAS, f"the bias of {name!r}")
            _check(layer.initial, 1 - 2**23, 2**23 - 1, f"the initial voltage of {name!r}")
            _check(layer.current_decay, 0, UNITY, f"the current decay of {name!r}")
            _check(layer.voltage_decay, 0, UNITY - 1, f"the voltage decay of {name!r}")
        for p in self.projections:
            _check(stored(p.weights), -MAX_WIDE_WEIGHT, MAX_WIDE_WEIGHT, f"a weight of {p.label}")
            _check(p.stored_delays(), 0, MAX_DELAY, f"the step is too short: a delay of {p.label}")

    @cached_property
    def lines(self) -> dict[str, int]:
        """The sizes of the sources that the host drives, in order: the inputs, then the clock."""
        sizes = {p.encoder.population: int(np.prod(p.encoder.shape)) for p in self.ports}
        return sizes | ({self.clock_name: len(self.clock)} if len(self.clock) else {})

    @cached_property
    def _machine(self) -> emulator.Machine:
        return emulator.Machine(self.lines, self.layers, self.projections)

    def __call__(
        self, x: Any, threads: int | None = None, *, progress: Progress | None = None
    ) -> Any:
        outputs = self.emulate(x, threads, progress=progress).outputs
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def encode(self, x: Any, rows: slice | None = None) -> Array:
        """Return the (samples, lines) step at which each line spikes, or 0 for none."""
        batches = as_batches(x, [port.encoder for port in self.ports])
        rows, parts = rows or slice(0, batch_size(batches)), []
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
        batches, machine = as_batches(x, [port.encoder for port in self.ports]), self._machine
        count, jitter = batch_size(batches), checks.number(jitter, "jitter", "finite and ≥ 0")
        outputs = [np.empty((count, *decoder.shape)) for decoder in self.decoders]
        tallies = [np.zeros(len(self.layers), emulator.TALLY)]

        def work(rows: slice) -> None:
            steps, initial = self.encode(batches, rows), None
            if jitter:
                initial = self._jitter(steps, jitter, np.random.default_rng(rows.start))
            firsts, tally, _ = machine.run(steps, self.period, initial=initial)
            tallies.append(tally)
            for output, decoder in zip(outputs, self.decoders, strict=True):
                own = firsts[:, machine.spans[decoder.population]]
                output[rows] = decoder.decode(np.where(own > 0, own, np.inf))

        chunk = int(np.clip(_CHUNK_UPDATES // (machine.size * self.period), 8, 256))
        run_in_chunks(work, count, chunk, threads, progress)
        return emulator.Emulation.of(outputs, list(self.layers), tallies)

    def _jitter(self, steps: Array, spread: float, rng: np.random.Generator) -> Array:
        """Move the input spikes. Return initial voltages that move the neurons' spikes."""
        if not self.zero_steps:
            raise srm.InputError("jitter needs the program of a converted model")
        for encoder, first, last in self.ports:
            own = steps[:, self._machine.spans[encoder.population]]
            own[:] = np.clip(own + np.rint(rng.normal(0, spread, own.shape)), first, last)
        slopes = np.concatenate([np.full(own.size, own.slope) for own in self.layers.values()])
        return np.rint(64 * slopes * rng.normal(0, spread, (len(steps), len(slopes))))

    def spikes(self, x: Any) -> dict[str, srm.Spikes]:
        """Return every spike's step, with the samples one after another, as Lava runs them."""
        return self._machine.run(self.encode(x), self.period, keep=True)[2]

    def simulate(self, inputs: Mapping[str, Any], duration: float) -> dict[str, srm.Spikes]:
        """Emulate a hand-built network on spike trains, in its own unit of time."""
        if not self.timing:
            raise srm.InputError("a converted model's program takes samples: call program(x)")
        machine, (origin, gain) = self._machine, min(self.timing.values())
        duration = checks.number(duration, "duration", "finite and ≥ 0")
        count = int(origin + gain * duration)
        sizes = {name: size for name, size in self.lines.items() if name != self.clock_name}
        events = [np.c_[self.clock, np.arange(len(self.clock)) - len(self.clock) + machine.inputs]]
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
        _, tally, spikes = machine.run(steps[None], count, lines, keep=True)
        emulator.Emulation.of([], list(self.layers), [tally])
        return {
            name: srm.Spikes((own.times - self.timing[name][0]) / gain, own.neurons)
            for name, own in spikes.items()
        }

    def pulses(self, target: str) -> dict[int, Array]:
        """Return the weights from the clock onto a layer, by step."""
        own = [p for p in self.projections if (p.source, p.target) == (self.clock_name, target)]
        columns = zip(self.clock, own[0].weights.T, strict=True) if own else ()  # type: ignore[union-attr]
        return {int(step): weights for step, weights in columns if weights.any()}

    def feeds(self, target: str) -> list[srm.Projection]:
        """Return the projections onto a layer, but for the clock's."""
        return [p for p in self.projections if p.target == target and p.source != self.clock_name]

    def __repr__(self) -> str:
        neurons = sum(layer.size for layer in self.layers.values())
        return f"Program({len(self.layers)} layers, {neurons:,} neurons, {self.period} steps)"


def as_program(given: Any) -> Program:
    """Refuse anything but a program."""
    if not isinstance(given, Program):
        raise srm.InputError(f"expected a Program, not {type(given).__name__}; call quantize first")
    return given


def in_bytes(projection: srm.Projection) -> list[tuple[srm.Projection, int]]:
    """Return a projection as 8-bit weights with an exponent: one, or two if it is wide."""
    weights = projection.weights
    if np.abs(stored(weights)).max(initial=0) <= MAX_WEIGHT:
        return [(projection, 0)]
    low = transform(weights, lambda w: (w + 128) % 256 - 128)
    high = transform(weights, lambda w: (w + 128) // 256)
    return [(replace(projection, weights=low), 0), (replace(projection, weights=high), 8)]


def is_plain_image(weights: Any) -> bool:
    """Whether weights are a 2-D convolution that other tools have: evenly padded, in order."""
    if not isinstance(weights, srm.Convolution) or weights.kernel.ndim != 4:
        return False
    grids = zip((weights.target_grid(), weights.source_grid()), weights.shape, strict=True)
    ordered = all(np.array_equal(grid.ravel(), np.arange(size)) for grid, size in grids)
    return ordered and all(before == after for before, after in weights.padding)


def _check(values: Any, low: int, high: int, what: str) -> None:
    values = np.asarray(values)
    if (faults := (values < low) | (values > high) | (values != np.rint(values))).any():
        raise ExportError(
            f"{what} is {values[faults][0]:g}, but Loihi holds whole numbers from {low} to {high}"
        )


def named_spikes(inputs: Mapping[str, Any] | None) -> dict[str, srm.Spikes]:
    """Return a caller's inputs as `Spikes`, by population."""
    if not isinstance(inputs, Mapping | None):
        raise srm.InputError(f"inputs must be a dict by population, not {type(inputs).__name__}")
    return {name: srm.Spikes.of(given) for name, given in (inputs or {}).items()}
