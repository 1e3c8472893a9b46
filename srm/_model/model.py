"""Models: a network, with the coding that turns values into spike times and back."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy as np

from srm._model.coding import Decoder, Encoder, as_batches, encode_checked, refusal
from srm._network.network import Network
from srm._single.plan import Readout, TimeCode, plan_for
from srm.errors import InputError, WindowError
from srm.populations import Input
from srm.support import checks
from srm.support.checks import Array, batch_size
from srm.support.parallel import Progress, map_batches, run_in_chunks, wants_cuda


@dataclass(frozen=True)
class Window:
    """The times within which a population's spikes must fall for its values to be exact.

    Args:
        start: The earliest time.
        end: The latest.
        origin: The time of a spike that stands for the value 0.
        gain: The time that one unit of value adds.
        proven: Whether no input in the model's range can leave the window. Otherwise it was
            calibrated on samples.
        bias: That of the values, which the thresholds hold only up to rounding.
        levels: After fine-tuning, rows for each neuron's lowest and highest value, and for the
            value of a step and of a weight.

    Example:
        >>> window = srm.Window(start=2, end=4, origin=4, gain=-1, proven=True)
        >>> (2.5 - window.origin) / window.gain  # the value of a spike at 2.5
        1.5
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
    """A feed-forward network that computes a function: `model(x)` encodes, simulates and decodes.

    `convert` and `srm.nn.to_model` make one. With several inputs, `x` is a list or a dict by
    population, and several outputs come back as a tuple.

    Args:
        network: The spiking network.
        encoders: For each `Input`, how values become spike times.
        decoders: For each output, how spike times become values.
        windows: By population, the times within which its spikes must fall.

    Example:
        >>> populations = {"in": srm.Input(2), "out": srm.Neurons(1, threshold=10)}
        >>> net = srm.Network(populations, [srm.Projection("in", "out", [[0.5, 0.5]])])
        >>> mean = srm.Model(net, [srm.Encoder("in", (2,))], [srm.Decoder("out", (1,), origin=10)])
        >>> mean([[1, 2]]).tolist()
        [[1.5]]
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
        """Compute a batch. A sample that leaves its range or a window raises `WindowError`.

        Args:
            x: A batch of samples.
            threads: How many to use; by default, every core.
            device: "cuda" runs on a GPU, as CUDA tensors do by themselves.
            executor: A Dask client or an `Executor`, to spread the samples over.
            progress: A function that is called with the share done.

        Returns:
            A float64 batch for each decoder.
        """
        if wants_cuda(device, x, executor, threads):
            return self._on_gpu(as_batches(x, self.encoders, on_gpu=True), progress)
        batches = self.batches(x)
        if executor is None:
            return self._on_threads((0, batches), threads, progress)
        return map_batches(self._on_threads, batches, batch_size(batches), executor, progress)

    def _on_gpu(self, batches: Mapping[str, Any], progress: Progress | None) -> list[Any]:
        from srm._single.cuda_plan import run

        flat = {
            name: batch.reshape(len(batch), self.network.populations[name].n)
            for name, batch in batches.items()
        }
        codes = {e.population: TimeCode(e.origin, e.gain, *e.accepted()) for e in self.encoders}
        readouts = [Readout(d.population, d.origin, d.gain) for d in self.decoders]
        values, faulty = run(self.network, flat, codes, readouts, self.windows, progress)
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
                    raise refusal(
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
