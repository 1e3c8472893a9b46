"""The simulator and its compiled backward pass, as one autograd function."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.autograd.function import once_differentiable

from srm._network.projection import Projection
from srm._single.gradients import Gradients, add_gradients
from srm._single.layer import Layer
from srm._single.methods import Firing
from srm.populations import Input, Neurons
from srm.support.checks import for_kernels
from srm.support.parallel import map_in_order

_CHUNK_WORK = 1 << 22  # synapses times samples that make a thread worth starting
_MOST_CHUNKS = 32
_LEAST_FIRED = 16  # samples of a chunk, which fill the vector lanes
_LEAST_SUMMED = 64  # rows of a chunk, so that adding its sums to the total costs little


class FirstSpikes(torch.autograd.Function):
    """(samples, inputs) times to (samples, neurons) times. `delays` is per synapse, or None."""

    @staticmethod
    def forward(
        ctx: Any, times: Any, weights: Any, thresholds: Any, delays: Any, least_slope: float
    ) -> Any:
        if times.is_cuda:
            import srm.nn.on_gpu as on_gpu

            spikes = on_gpu.forward(times, weights, thresholds, delays)
        else:
            spikes = _forward(*map(_array, (times, weights, thresholds, delays)))
        ctx.least_slope = least_slope
        spikes = spikes.to(times.dtype)
        ctx.save_for_backward(times, weights, delays, spikes)
        return spikes

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Any) -> Any:
        times, weights, delays, spikes = ctx.saved_tensors
        given = times, weights, weights[:0] if delays is None else delays, spikes, upstream
        given = tuple(tensor.detach().contiguous() for tensor in given)
        if times.is_cuda:
            import srm.nn.on_gpu as on_gpu

            sums = on_gpu.backward(given, ctx.least_slope, ctx.needs_input_grad[0])
        else:
            sums = _backward(given, ctx.least_slope, ctx.needs_input_grad[0])
        return *(
            array if wanted else None
            for array, wanted in zip(sums, ctx.needs_input_grad, strict=False)
        ), None


def _array(tensor: Any) -> Any:
    return None if tensor is None else tensor.detach().numpy()


def _in_chunks(work: Callable[[slice], Any], rows: int, row_work: int, least: int) -> Iterator[Any]:
    """Yield the results of `work` for slices of at least `least` rows, in order.

    The slices depend only on the sizes, so rounding is the same for any number of threads.
    """
    most = max(min(rows * row_work // _CHUNK_WORK, rows // least, _MOST_CHUNKS), 1)
    count = 2 ** (most.bit_length() - 1)  # which the usual numbers of threads share evenly
    chunks = (slice(rows * k // count, rows * (k + 1) // count) for k in range(count))
    return map_in_order(work, chunks, min(torch.get_num_threads(), count))


def _forward(times: Any, weights: Any, thresholds: Any, delays: Any) -> Any:
    synapses = Projection("inputs", "layer", weights, 0.0 if delays is None else delays)
    layer = Layer(Neurons(len(weights), thresholds), [synapses], {"inputs": Input(times.shape[1])})
    firing = Firing(layer)
    spikes = np.empty((len(times), len(weights)))

    def fire(rows: slice) -> None:
        firing({"inputs": for_kernels(times[rows])}, spikes[rows])

    list(_in_chunks(fire, len(times), weights.size, _LEAST_FIRED))
    return torch.from_numpy(spikes)


def _backward(given: tuple[Any, ...], least_slope: float, to_times: bool) -> list[Any]:
    """Split the samples or the neurons, whichever are more, so that a chunk's sums are small."""
    times, weights, delays, spikes, upstream = map(_array, given)
    wanted_times = times if to_times else times[:0]
    total = Gradients(*map(np.zeros_like, (wanted_times, weights, weights[:, 0], delays)))

    def of_samples(rows: slice) -> list[Any]:
        shared = [np.zeros_like(array) if rows.start else array for array in total[1:]]
        layer = times[rows], weights, delays, spikes[rows], upstream[rows]
        add_gradients(layer, least_slope, Gradients(total.times[rows], *shared))
        return shared

    def of_neurons(rows: slice) -> list[Any]:
        shared = np.zeros_like(total.times) if rows.start else total.times
        columns = (np.ascontiguousarray(array[:, rows]) for array in (spikes, upstream))
        layer: Any = times, weights[rows], delays[rows], *columns
        add_gradients(layer, least_slope, Gradients(shared, *(array[rows] for array in total[1:])))
        return [shared]

    if len(times) >= len(weights):
        chunks = _in_chunks(of_samples, len(times), weights.size, _LEAST_SUMMED)
    else:
        chunks = _in_chunks(of_neurons, len(weights), times.size, _LEAST_SUMMED if to_times else 1)
    sums = next(chunks)  # the first chunk writes to the total itself
    for chunk in chunks:
        for array, part in zip(sums, chunk, strict=True):
            array += part
    return [torch.from_numpy(array) for array in total]
