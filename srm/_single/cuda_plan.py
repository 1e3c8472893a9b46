"""A feed-forward network on a CUDA device. Tensors that are there stay there."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from srm._network.convolution import Convolution
from srm._network.network import Network
from srm._single.cuda.device import cuda, is_tensor, kernels, launch, on_device_of, upload
from srm._single.layer import Layer
from srm._single.methods import methods_for
from srm._single.plan import Plan, Readout, TimeCode, plan_for
from srm._single.wiring import Wiring
from srm.errors import LimitError
from srm.support.checks import Array, batch_size, for_kernels
from srm.support.parallel import Progress

_CHUNK_VALUES = 1 << 26
_NO_SOURCE = -1


class _DeviceLayer:
    """A layer's tables on the device, and the method that fires it."""

    def __init__(self, name: str, layer: Layer, rows: Mapping[str, slice]) -> None:
        if layer.layout.width > kernels.MAX_WIDTH:
            raise LimitError(f"{name!r} has too many different time constants for CUDA")
        self._layer = layer
        self.thresholds = upload(layer.thresholds)
        deadline = np.inf if layer.deadline is None else layer.deadline
        self.deadlines = upload(np.full(len(layer.thresholds), deadline))
        lines = _input_lines(layer, rows)
        self.inputs = len(lines[0])
        self._lines = tuple(map(upload, lines))
        self._method = methods_for(layer.traits, "cuda")[0](self)

    @cached_property
    def weights(self) -> Any:
        return upload(self._layer.dense_weights().T)

    @cached_property
    def wiring(self) -> Any:
        return Wiring(*map(upload, self._layer.wiring))

    @cached_property
    def channels(self) -> Any:
        return upload(self._layer.layout.channels)

    def fire(self, times: Any, out: Any) -> None:
        """Fill `out`, which is this layer's rows of the (all neurons, samples) `times`."""
        if self.inputs:
            arrivals = cuda.device_array((self.inputs, times.shape[1]))
            launch(kernels.gather, arrivals.size, times, *self._lines, arrivals)
            self._method.fire(arrivals, out, may_decline=False)
        else:
            launch(kernels.fill, out.size, self.deadlines, out)


def _input_lines(layer: Layer, rows: Mapping[str, slice]) -> tuple[Array, Array, Array]:
    """For each joined arrival: its source's row, its delay, and whether that is a decimal."""
    sources, delays, decimal = [np.zeros(0, int)], [np.zeros(0)], [np.zeros(0, bool)]
    for projection, shared in zip(layer.incoming, layer.shared_delays, strict=True):
        weights = projection.weights
        own = weights.layout.cells if isinstance(weights, Convolution) else range(weights.shape[1])
        neurons = np.asarray(own)
        sources.append(np.where(neurons < 0, _NO_SOURCE, neurons + rows[projection.source].start))
        delays.append(shared.delays[neurons])
        decimal.append(np.full(len(neurons), shared.decimal))
    return np.concatenate(sources), np.concatenate(delays), np.concatenate(decimal)


class _DevicePlan:
    """A whole network on one device. Its spike times are one (neurons, samples) array."""

    def __init__(self, network: Network, plan: Plan) -> None:
        self.rows: dict[str, slice] = {}
        self.neurons = 0
        for name, population in network.populations.items():
            self.rows[name] = slice(self.neurons, self.neurons + population.n)
            self.neurons += population.n
        self.clocks = {name: upload(times[0]) for name, times in plan.clocks.items()}
        self.layers = {
            name: _DeviceLayer(name, firing.layer, self.rows)
            for name, firing in plan.layers.items()
        }
        widest = max([self.neurons, *(layer.inputs for layer in self.layers.values())])
        self.chunk = max(_CHUNK_VALUES // widest, 1)

    def fire(self, times: Any, windows: Mapping[str, Any], faults: Any) -> None:
        """Fill in all rows but the inputs', and mark the samples that leave a window."""
        for name, ticks in self.clocks.items():
            own = times[self.rows[name]]
            launch(kernels.fill, own.size, ticks, own)
        for name, layer in self.layers.items():
            own, window = times[self.rows[name]], windows.get(name)
            layer.fire(times, own)
            span = (window.start, window.end) if window else (-np.inf, np.inf)
            launch(kernels.finish, own.size, own, layer.deadlines, *span, faults)


_plans: WeakKeyDictionary[Plan, dict[Any, _DevicePlan]] = WeakKeyDictionary()


def _plan_on(network: Network, device: Any) -> _DevicePlan:
    plan = plan_for(network)
    known = _plans.setdefault(plan, {})
    if device not in known:
        known[device] = _DevicePlan(network, plan)
    return known[device]


def _table(size: int, values: Sequence[Any]) -> Any:
    """Upload a row for each value, with one entry per neuron."""
    return upload(np.array([np.full(size, value, np.float64) for value in values]))


def _decode(times: Any, coding: Any, result: Any) -> None:
    """Write the values of (neurons, samples) times into a tensor there, or an array here."""
    out = result if is_tensor(result) else cuda.device_array(result.shape)
    launch(kernels.decode, times.size, times, coding, out)
    if out is not result:
        result[:] = out.copy_to_host()


def run(
    network: Network,
    batches: Mapping[str, Any],
    codes: Mapping[str, TimeCode],
    readouts: Sequence[Readout],
    windows: Mapping[str, Any],
    progress: Progress | None,
) -> tuple[list[Any], int | None]:
    """Return flat outputs, and the first sample that is out of range or of a window, if any."""
    tensor = next(filter(is_tensor, batches.values()), None)
    count = batch_size(batches)
    sizes = {name: population.n for name, population in network.populations.items()}
    with on_device_of(tensor):
        plan = _plan_on(network, getattr(tensor, "device", None))
        empty = np.empty if tensor is None else tensor[:0].double().new_empty
        results = [empty((count, sizes[readout.population])) for readout in readouts]
        encodings = {name: _table(sizes[name], code) for name, code in codes.items()}
        decodings = [_table(sizes[name], coding) for name, *coding in readouts]
        for start in range(0, count, plan.chunk):
            rows = slice(start, min(start + plan.chunk, count))
            times = cuda.device_array((plan.neurons, rows.stop - start))
            faults = upload(np.zeros(rows.stop - start, np.int8))
            for name, batch in batches.items():
                part, own = batch[rows], times[plan.rows[name]]
                part = part.double().contiguous() if is_tensor(part) else upload(for_kernels(part))
                launch(kernels.encode, own.size, part, encodings[name], own, faults)
            plan.fire(times, windows, faults)
            if len(faulty := np.flatnonzero(faults.copy_to_host())):
                return results, start + int(faulty[0])
            for result, coding, readout in zip(results, decodings, readouts, strict=True):
                _decode(times[plan.rows[readout.population]], coding, result[rows])
            if progress:
                progress(rows.stop / count)
    return results, None
