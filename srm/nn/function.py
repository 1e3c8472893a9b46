"""The simulator and its compiled backward pass, as one autograd function."""

from typing import Any

import numpy as np
import torch
from torch.autograd.function import once_differentiable

from srm._engine.gradients import Gradients, add_gradients
from srm._layer import Layer
from srm.checks import for_kernels
from srm.network import Projection
from srm.parallel import map_in_order
from srm.populations import Input, Neurons

_THREAD_WORK = 1 << 22  # synapses times samples that make a thread worth starting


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
        ctx.least_slope, spikes = least_slope, spikes.to(times.dtype)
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
            own if wanted else None for own, wanted in zip(sums, ctx.needs_input_grad, strict=False)
        ), None


def _array(tensor: Any) -> Any:
    return None if tensor is None else tensor.detach().numpy()


def _in_parts(work: Any, samples: int, synapses: int) -> list[Any]:
    """Call `work` on a slice of the samples for each of PyTorch's threads."""
    count = max(min(torch.get_num_threads(), samples * synapses // _THREAD_WORK, samples), 1)
    parts = [slice(samples * k // count, samples * (k + 1) // count) for k in range(count)]
    return list(map_in_order(work, parts, count))


def _forward(times: Any, weights: Any, thresholds: Any, delays: Any) -> Any:
    synapses = Projection("inputs", "layer", weights, 0.0 if delays is None else delays)
    layer = Layer(Neurons(len(weights), thresholds), [synapses], {"inputs": Input(times.shape[1])})
    spikes = np.empty((len(times), len(weights)))
    _in_parts(
        lambda rows: layer.fire({"inputs": for_kernels(times[rows])}, spikes[rows]),
        len(times),
        weights.size,
    )
    return torch.from_numpy(spikes)


def _backward(given: tuple[Any, ...], least_slope: float, to_times: bool) -> list[Any]:
    times, weights, delays, spikes, upstream = map(_array, given)
    of_times = np.zeros_like(times[: len(times) * to_times])

    def work(rows: slice) -> Gradients:
        sums = Gradients(of_times[rows], *map(np.zeros_like, (weights, weights[:, 0], delays)))
        add_gradients(
            (times[rows], weights, delays, spikes[rows], upstream[rows]), least_slope, sums
        )
        return sums

    first, *others = _in_parts(work, len(times), weights.size)
    totals = [sum((other[k] for other in others), first[k]) for k in (1, 2, 3)]
    return [torch.from_numpy(own) for own in (of_times, *totals)]
