"""Models: a network, with the coding that turns values into spike times and back."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy as np

from srm import checks
from srm.checks import Array, Values
from srm.cluster import map_batches
from srm.errors import InputError, WindowError
from srm.feedforward import batch_size, plan_for
from srm.network import Network
from srm.parallel import Progress, run_in_chunks, wants_cuda
from srm.populations import LIF, Input, Neurons

HEADS = ("softmax", "log_softmax", "sigmoid", "tanh")
# A range such as (0, 0.1) must admit float32(0.1), which is a little more.
_RANGE_SLACK = 2.0**-22


@dataclass(frozen=True, eq=False)
class Coding:
    """A value x is one spike at `origin + gain·x`. A sample of `shape` fills the population."""

    population: str
    shape: tuple[int, ...]
    origin: Values = 0.0
    gain: Values = 1.0

    def _check(self, **rules: str) -> None:
        shape = tuple(checks.integer(n, "each size in a coding's shape") for n in self.shape)
        checks.set_fields(self, shape=shape)
        for name, rule in ({"origin": "finite", "gain": "finite"} | rules).items():
            label = f"the {name} of the coding of {self.population!r}"
            value = checks.one_or_each(getattr(self, name), math.prod(shape), label, rule)
            checks.set_fields(self, **{name: value})
        if not np.all(self.gain):
            raise InputError(f"the gain of the coding of {self.population!r} must not be 0")


@dataclass(frozen=True, eq=False)
class Encoder(Coding):
    """The coding of an input, which accepts values from `low` to `high`."""

    low: Values = -math.inf
    high: Values = math.inf

    def __post_init__(self) -> None:
        self._check(low="a number", high="a number")

    def accepted(self) -> tuple[Values, Values]:
        """Return the range, widened by float32 rounding."""
        top = np.finfo(np.float64).max
        return (
            np.maximum(self.low - _RANGE_SLACK * np.abs(self.low), -top),
            np.minimum(self.high + _RANGE_SLACK * np.abs(self.high), top),
        )

    def encode(self, values: Array) -> Array:
        """Return (batch, n) spike times for (batch, n) values."""
        times = np.multiply(values, self.gain, dtype=np.float64, order="C")
        times += self.origin
        return times


@dataclass(frozen=True, eq=False)
class Decoder(Coding):
    """The coding of an output. `head` is one of `HEADS`, applied last, over `axes` of a sample."""

    head: str | None = None
    axes: tuple[int, ...] = (-1,)

    def __post_init__(self) -> None:
        self._check()
        if self.head not in (None, *HEADS):
            raise InputError(f"a decoder's head must be one of {HEADS}, not {self.head!r}")
        rank = max(len(self.shape), 1)
        axes = checks.indices(self.axes, "a decoder's axes", -rank, rank) % rank
        checks.set_fields(self, axes=tuple(sorted(set(axes.tolist()))))

    def decode(self, times: Array) -> Array:
        """Return (batch, *shape) values for (batch, n) spike times."""
        return self.apply_head((times - self.origin) / self.gain)

    def apply_head(self, values: Array) -> Array:
        """Shape (batch, n) values as samples, and apply the head."""
        values = values.reshape(len(values), *(self.shape or (1,)))
        axes = tuple(axis + 1 for axis in self.axes)
        if self.head and hasattr(values, "detach"):
            values = _torch_head(values, self.head, axes)
        elif self.head == "tanh":
            values = np.tanh(values)
        elif self.head:
            from scipy import special  # slow to import, and seldom needed

            sigmoid = self.head == "sigmoid"
            values = special.expit(values) if sigmoid else getattr(special, self.head)(values, axes)
        return values.reshape(len(values), *self.shape)


def _torch_head(values: Any, head: str, axes: tuple[int, ...]) -> Any:
    if "softmax" not in head:
        return getattr(values, head)()
    values = values - values.logsumexp(axes, keepdim=True)
    return values.exp() if head == "softmax" else values


@dataclass(frozen=True)
class Window:
    """A population computes exactly if all its spikes fall from `start` to `end`.

    A spike at `origin + gain·x` then stands for the value x. `proven` says that no input in the
    model's range can leave the window; otherwise the window was calibrated on samples. `bias` is
    that of the values, which the thresholds hold only up to rounding. After fine-tuning, `levels`
    has rows for each neuron's lowest and highest value, and the value of a step and of a weight.
    """

    start: float
    end: float
    origin: float
    gain: float
    proven: bool
    bias: Array | None = field(default=None, compare=False, repr=False)
    levels: Array | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        for name in ("start", "end", "origin", "gain"):
            value = checks.number(getattr(self, name), f"a window's {name}", "a number")
            checks.set_fields(self, **{name: value})
        checks.set_fields(self, proven=bool(self.proven))
        for name in ("bias", "levels"):
            if (values := getattr(self, name)) is not None:
                checks.set_fields(self, **{name: checks.constant(values, f"a window's {name}")})


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A feed-forward network that computes a function: `model(x)` encodes, simulates, decodes.

    With several inputs, `x` is a list or a dict by population; several outputs come as a tuple.
    """

    network: Network
    encoders: Sequence[Encoder]
    decoders: Sequence[Decoder]
    windows: Mapping[str, Window] = field(default_factory=dict)

    def __post_init__(self) -> None:
        checks.set_fields(
            self,
            encoders=tuple(self.encoders),
            decoders=tuple(self.decoders),
            windows=MappingProxyType(dict(self.windows)),
        )
        parts = [(self.network,), self.encoders, self.decoders, self.windows.values()]
        for group, kind in zip(parts, (Network, Encoder, Decoder, Window), strict=True):
            if not all(isinstance(part, kind) for part in group):
                raise InputError(f"a Model needs srm.{kind.__name__} objects in that place")
        encoded = sorted(encoder.population for encoder in self.encoders)
        if not encoded or encoded != sorted(self.network.names(Input)) or not self.decoders:
            raise InputError("a Model needs one encoder for each Input, and at least one decoder")
        for coding in (*self.encoders, *self.decoders):
            if math.prod(coding.shape) != self.network.population(coding.population).n:
                raise InputError(f"shape {coding.shape} does not fill {coding.population!r}")
        for name in self.windows:
            self.network.population(name)

    def __call__(self, x: Any, threads: int | None = None, **options: Any) -> Any:
        """Return the float64 outputs for a batch. The `options` are those of `outputs`."""
        outputs = self.outputs(x, threads, **options)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def outputs(
        self,
        x: Any,
        threads: int | None = None,
        *,
        device: str | None = None,
        executor: Any = None,
        progress: Progress | None = None,
    ) -> list[Array]:
        """Return a list of the outputs. Every spike is checked against its window.

        `device="cuda"` or CUDA tensors use a GPU; `executor` spreads the samples over machines.
        """
        if wants_cuda(device, x, executor):
            return self._on_gpu(as_batches(x, self.encoders, on_gpu=True), progress)
        batches = self.batches(x)
        if executor is None:
            return self._on_threads((0, batches), threads, progress)
        return map_batches(self._on_threads, batches, batch_size(batches), executor, progress)

    def _on_gpu(self, batches: Mapping[str, Any], progress: Progress | None) -> list[Any]:
        from srm._gpu import run

        flat = {
            name: batch.reshape(len(batch), self.network.populations[name].n)
            for name, batch in batches.items()
        }
        inputs = {
            e.population: (flat[e.population], (e.origin, e.gain, *e.accepted()))
            for e in self.encoders
        }
        wanted = [(d.population, d.origin, d.gain) for d in self.decoders]
        values, faulty = run(self.network, inputs, wanted, self.windows, progress)
        if faulty is not None:  # the CPU names the cause
            self._on_threads(
                (faulty, self.batches({n: own[faulty][None] for n, own in batches.items()}))
            )
            raise WindowError(f"sample {faulty}: a spike is at the edge of its window", (faulty,))
        return [decoder.apply_head(own) for decoder, own in zip(self.decoders, values, strict=True)]

    def _on_threads(
        self,
        task: tuple[int, Mapping[str, Array]],
        threads: int | None = 1,
        progress: Progress | None = None,
    ) -> list[Array]:
        first, batches = task
        count = batch_size(batches)
        outputs = [np.empty((count, *decoder.shape)) for decoder in self.decoders]

        def decode(rows: slice, times: Mapping[str, Array]) -> None:
            for output, decoder in zip(outputs, self.decoders, strict=True):
                output[rows] = decoder.decode(times[decoder.population])

        self.stream(batches, decode, threads, progress, first)
        return outputs

    def spikes(self, x: Any, threads: int | None = None) -> dict[str, Array]:
        """Return every population's (batch, n) spike times."""
        batches = self.batches(x)
        count = batch_size(batches)
        checks.memory(8 * count * self.network.neuron_count, "every spike of these samples")
        out = {name: np.empty((count, group.n)) for name, group in self.network.populations.items()}

        def keep(rows: slice, times: Mapping[str, Array]) -> None:
            for name, array in out.items():
                array[rows] = times[name]

        self.stream(batches, keep, threads)
        return out

    def encode(self, x: Any) -> dict[str, Array]:
        """Return the input spike times of a batch, as `first_spikes` takes them."""
        batches = self.batches(x)
        return self._encode(batches, slice(0, batch_size(batches)))

    def batches(self, x: Any) -> dict[str, Array]:
        """Return a batch as one array per input population, with checked shapes."""
        return as_batches(x, self.encoders)

    def stream(
        self,
        batches: Mapping[str, Array],
        receive: Callable[[slice, Mapping[str, Array]], None],
        threads: int | None = None,
        progress: Progress | None = None,
        first: int = 0,
    ) -> None:
        """Simulate chunk by chunk, on threads. `receive` gets each chunk's rows and spike times.

        Errors count the samples from `first`.
        """
        plan = plan_for(self.network)

        def work(rows: slice) -> None:
            times = plan.fire(self._encode(batches, rows, first), rows.stop - rows.start, {})
            for name, window in self.windows.items():
                if times[name].min() < window.start or times[name].max() > window.end:
                    outside = (times[name] < window.start) | (times[name] > window.end)
                    raise _refusal(
                        outside,
                        first + rows.start,
                        f"population {name!r} fired outside its time window, so the result would "
                        "be wrong; convert again with calibration samples like these",
                    )
            receive(rows, times)

        run_in_chunks(work, batch_size(batches), plan.chunk, threads, progress)

    def _encode(
        self, batches: Mapping[str, Array], rows: slice, first: int = 0
    ) -> dict[str, Array]:
        return {
            e.population: encode_checked(e, batches[e.population][rows], first + rows.start)
            for e in self.encoders
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.network, self.encoders, self.decoders, dict(self.windows))

    def __repr__(self) -> str:
        inputs = ", ".join(str(encoder.shape) for encoder in self.encoders)
        outputs = ", ".join(str(decoder.shape) for decoder in self.decoders)
        network = self.network
        return (
            f"Model({inputs} -> {outputs}, {network.neuron_count:,} neurons, depth {network.depth})"
        )


def time_codings(network: Network) -> tuple[list[Encoder], list[Decoder]]:
    """Return codings that take as they are the times of the inputs and of the last populations."""
    shapes = {name: (population.n,) for name, population in network.populations.items()}
    cells = network.names(LIF, Neurons)
    senders = {p.source for p in network.projections if p.source != p.target}
    ends = [name for name in cells if name not in senders] or cells
    return [Encoder(n, shapes[n]) for n in network.names(Input)], [
        Decoder(n, shapes[n]) for n in ends
    ]


def as_batches(x: Any, encoders: Sequence[Encoder], on_gpu: bool = False) -> dict[str, Array]:
    """Return an array, a list or a dict of batches as a dict by input, with checked shapes."""
    names = [encoder.population for encoder in encoders]
    if not isinstance(x, Mapping):
        several = len(names) > 1 and isinstance(x, list | tuple) and len(x) == len(names)
        x = dict(zip(names, x, strict=True)) if several else {names[0]: x}
    if len(x) == len(names) == 1:
        x = {names[0]: next(iter(x.values()))}
    if set(x) != set(names):
        raise InputError(f"the model takes the inputs {names}; pass a list or a dict of them")
    return {
        e.population: checks.batch(x[e.population], e.shape, f"input {e.population!r}", on_gpu)
        for e in encoders
    }


def encode_checked(encoder: Encoder, values: Array, first: int) -> Array:
    """Return the spike times of the samples from `first` on, or refuse those out of range."""
    values = values.reshape(-1, math.prod(encoder.shape))
    _check_range(values, encoder, first)
    return encoder.encode(values)


def _check_range(values: Array, encoder: Encoder, first: int) -> None:
    low, high = encoder.accepted()
    axis = 0 if np.ndim(low) or np.ndim(high) else None
    if not len(values) or ((values.min(axis) >= low) & (values.max(axis) <= high)).all():
        return
    outside = ~((values >= low) & (values <= high))
    sample, feature = np.argwhere(outside)[0]
    value = values[sample, feature]
    start, end = (np.broadcast_to(b, values.shape[1])[feature] for b in (encoder.low, encoder.high))
    cause = f"input {encoder.population!r} holds {value} at position {feature}"
    if np.isfinite(value):
        cause += (
            f", outside the model's range [{start:g}, {end:g}]; scale the samples as in training, "
            "or convert with a wider input_range"
        )
    else:
        cause += "; samples must be finite, with no NaN"
    raise _refusal(outside, first, cause)


def _refusal(faults: Array, first: int, cause: str) -> WindowError:
    samples = tuple((first + np.flatnonzero(faults.any(axis=1))).tolist())
    listed = ", ".join(map(str, samples[:5])) + (" and more" if len(samples) > 5 else "")
    return WindowError(f"sample{'s' * (len(samples) > 1)} {listed}: {cause}", samples)
