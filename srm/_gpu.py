"""Feed-forward networks on a CUDA device. Tensors that are there stay there."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from srm import weights as ops
from srm._layer import Layer
from srm.checks import Array, for_kernels
from srm.convolution import Convolution
from srm.errors import InputError, LimitError, require
from srm.feedforward import Plan, batch_size, plan_for
from srm.network import Network
from srm.parallel import Progress

cuda: Any = require("numba.cuda", "cuda")
if not cuda.is_available():
    raise InputError(
        "CUDA was asked for, but no GPU can be used here; it needs an NVIDIA driver and srm-sim's "
        "'cuda' extra. Leave out device to use the CPU"
    )

from srm._engine import gpu  # noqa: E402

MAX_SORTED = 4096  # inputs of a neuron, beyond which sorting by rank does not pay
_CHUNK_VALUES = 1 << 26
_BLOCK = 128


def launch(kernel: Any, threads: int, *arguments: Any) -> None:
    """Run a kernel on arrays, tensors, and tuples of them."""
    if threads:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Grid size")
            kernel[-(-threads // _BLOCK), _BLOCK](*map(_as_array, arguments))


def _as_array(value: Any) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_as_array, value))
    if not hasattr(value, "detach"):
        return value
    return cuda.as_cuda_array(value.detach()) if value.is_cuda else value.detach().numpy()


@contextmanager
def beside(tensor: Any) -> Iterator[None]:
    """Work on a tensor's device, after PyTorch's earlier work and before its later work."""
    if not getattr(tensor, "is_cuda", False):
        yield
        return
    torch = require("torch", "torch")
    default = torch.cuda.default_stream(tensor.device)
    default.wait_stream(torch.cuda.current_stream(tensor.device))
    with cuda.gpus[tensor.device.index], torch.cuda.stream(default):
        yield
    torch.cuda.current_stream(tensor.device).wait_stream(default)


def _upload(values: Any) -> Any:
    return cuda.to_device(np.array(values, order="C")) if isinstance(values, np.ndarray) else values


class _DeviceLayer:
    """A population's tables on the device."""

    def __init__(
        self, name: str, layer: Layer, rows: Mapping[str, slice], clocks: Mapping[str, Array]
    ) -> None:
        if layer.dynamics.width > gpu.MAX_WIDTH:
            raise LimitError(f"{name!r} has too many different time constants for CUDA")
        sources, delays = [np.zeros(0, int)], [np.zeros(0)]
        for p in layer.incoming:
            cells = (
                p.weights.layout.cells
                if isinstance(p.weights, Convolution)
                else np.arange(p.weights.shape[1])
            )
            lags = (
                np.zeros(p.weights.shape[1])
                + (0.0 if p.has_synapse_delays else p.delays)
                + clocks.get(p.source, np.zeros(1)).ravel()
            )
            sources.append(
                np.where((cells < 0) | (p.source in clocks), -1, cells + rows[p.source].start)
            )
            delays.append(np.where(cells < 0, np.inf, lags[cells]))
        self.cells = sum(map(len, sources))
        self.sources, self.delays = (
            _upload(np.concatenate(sources)),
            _upload(np.concatenate(delays)),
        )
        self.thresholds = _upload(layer.thresholds)
        self.deadlines = _upload(
            np.full(len(layer.thresholds), np.inf if layer.deadline is None else layer.deadline)
        )
        dense = all(isinstance(p.weights, np.ndarray) for p in layer.incoming)
        self.weights = self.wiring = self.channels = None  # type: ignore[var-annotated]
        if layer.shares_ramps and dense and self.cells <= MAX_SORTED:
            self.weights = _upload(np.hstack([ops.to_dense(p.weights) for p in layer.incoming]).T)
        elif layer.incoming:
            self.wiring = layer.wiring._make(map(_upload, layer.wiring))  # type: ignore[arg-type, call-arg]
            self.channels = _upload(layer.dynamics.channels) if layer.decays else None

    def fire(self, times: Any, out: Any) -> None:
        samples = times.shape[1]
        if not self.cells:
            launch(gpu.gather, out.size, times, _upload(np.full(len(out), -1)), self.deadlines, out)
            return
        arrivals = cuda.device_array((self.cells, samples))
        launch(gpu.gather, arrivals.size, times, self.sources, self.delays, arrivals)
        if self.weights is not None:
            order = cuda.device_array((samples, self.cells), np.int32)
            launch(gpu.rank, order.size, arrivals, order)
            launch(gpu.sweep, out.size, arrivals, order, self.weights, self.thresholds, out)
        elif self.channels is not None:
            launch(gpu.hop, out.size, self.wiring, self.channels, arrivals, self.thresholds, out)
        else:
            launch(gpu.search, out.size, self.wiring, arrivals, self.thresholds, out)


class _DevicePlan(NamedTuple):
    rows: dict[str, slice]
    layers: dict[str, _DeviceLayer]


_plans: WeakKeyDictionary[Plan, dict[Any, _DevicePlan]] = WeakKeyDictionary()


def _plan_on(network: Network, device: Any) -> _DevicePlan:
    plan = plan_for(network)
    if device not in (known := _plans.setdefault(plan, {})):
        ends = np.cumsum([population.n for population in network.populations.values()]).tolist()
        rows = {
            n: slice(e - p.n, e)
            for (n, p), e in zip(network.populations.items(), ends, strict=True)
        }
        layers = {
            name: _DeviceLayer(name, layer, rows, plan.clocks)
            for name, layer in plan.layers.items()
        }
        known[device] = _DevicePlan(rows, layers)
    return known[device]


def _coding(size: int, *values: Any) -> Any:
    return _upload(np.array([np.full(size, value, np.float64) for value in values]))


def run(
    network: Network,
    inputs: Mapping[str, tuple[Any, Sequence[Any]]],
    outputs: Sequence[tuple[str, Any, Any]],
    windows: Mapping[str, Any],
    progress: Progress | None,
) -> tuple[list[Any], int | None]:
    """Return flat outputs, and the first sample that is out of range or of a window, if any.

    `inputs` has flat batches with (origin, gain, low, high); `outputs` lists (name, origin, gain).
    """
    like = next((batch for batch, _ in inputs.values() if hasattr(batch, "detach")), None)
    count, sizes = (
        batch_size({n: own[0] for n, own in inputs.items()}),
        {n: p.n for n, p in network.populations.items()},
    )
    with beside(like):
        plan = _plan_on(network, getattr(like, "device", None))
        shapes = [(count, sizes[name]) for name, _, _ in outputs]
        results = [
            np.empty(shape) if like is None else like[:0].double().new_empty(shape)
            for shape in shapes
        ]
        encodings = {name: _coding(sizes[name], *coding) for name, (_, coding) in inputs.items()}
        decodings = [_coding(sizes[name], origin, gain) for name, origin, gain in outputs]
        widest = max([network.neuron_count, *(layer.cells for layer in plan.layers.values())])
        for start in range(0, count, chunk := max(_CHUNK_VALUES // widest, 1)):
            rows = slice(start, min(start + chunk, count))
            times, faults = (
                cuda.device_array((network.neuron_count, rows.stop - start)),
                _upload(np.zeros(rows.stop - start, np.int8)),
            )
            for name, (batch, _) in inputs.items():
                values = (
                    batch[rows].double().contiguous()
                    if hasattr(batch, "detach")
                    else _upload(for_kernels(batch[rows]))
                )
                launch(
                    gpu.encode,
                    len(faults) * sizes[name],
                    values,
                    encodings[name],
                    times[plan.rows[name]],
                    faults,
                )
            _fire(network, plan, times, windows, faults)
            if len(faulty := np.flatnonzero(faults.copy_to_host())):
                return results, start + int(faulty[0])
            for result, coding, (name, _, _) in zip(results, decodings, outputs, strict=True):
                out = cuda.device_array(result[rows].shape) if like is None else result[rows]
                launch(gpu.decode, len(faults) * sizes[name], times[plan.rows[name]], coding, out)
                if like is None:
                    result[rows] = out.copy_to_host()  # type: ignore[union-attr]
            if progress:
                progress(rows.stop / count)
    return results, None


def _fire(
    network: Network, plan: _DevicePlan, times: Any, windows: Mapping[str, Any], faults: Any
) -> None:
    for name, ticks in plan_for(network).clocks.items():
        own = times[plan.rows[name]]
        launch(gpu.gather, own.size, times, _upload(np.full(len(own), -1)), _upload(ticks[0]), own)
    for name, layer in plan.layers.items():
        own, window = times[plan.rows[name]], windows.get(name)
        layer.fire(times, own)
        span = (window.start, window.end) if window else (-np.inf, np.inf)
        launch(gpu.finish, own.size, own, layer.deadlines, *span, faults)
