"""The layers' forward and backward passes on a CUDA device."""

from typing import Any

import torch

from srm._engine.crossing import RAMP, Wiring
from srm._gpu import MAX_SORTED, beside, gpu, launch


def forward(times: Any, weights: Any, thresholds: Any, delays: Any) -> Any:
    """Return the (samples, neurons) spikes."""
    with beside(times):
        arrivals, out = times.T.contiguous(), times.new_empty(len(weights), len(times))
        if delays is None and times.shape[1] <= MAX_SORTED:
            order = times.new_empty(times.shape, dtype=torch.int32)
            launch(gpu.rank, order.numel(), arrivals, order)
            launch(
                gpu.sweep,
                out.numel(),
                arrivals,
                order,
                weights.T.contiguous(),
                thresholds.contiguous(),
                out,
            )
        else:
            launch(
                gpu.search,
                out.numel(),
                _dense_wiring(weights, delays),
                arrivals,
                thresholds.contiguous(),
                out,
            )
        return out.T.contiguous()


def _dense_wiring(weights: Any, delays: Any) -> Wiring:
    neurons, inputs = weights.shape
    counting: Any = torch.arange(max(neurons + 1, inputs), device=weights.device)
    zero, lags = counting[:1], torch.zeros_like(weights) if delays is None else delays
    rows, starts = counting[None, :neurons], counting[: neurons + 1] * inputs
    synapses = counting[:inputs].repeat(neurons), weights.flatten(), lags.flatten()
    terms = zero, zero + RAMP, zero.double(), zero.double() + 1, zero
    return Wiring._make([rows, 0 * rows, starts, *synapses, *terms, (0.0, 0.0), inputs])


def backward(layer: tuple[Any, ...], least_slope: float, to_times: bool) -> list[Any]:
    """Return the gradients of the times, weights, thresholds and delays."""
    with beside(layer[0]):
        of_times, of_weights, of_delays, shares = map(torch.empty_like, layer[:4])
        launch(gpu.find_shares, shares.numel(), layer, least_slope, shares)
        launch(gpu.to_synapses, of_weights.numel(), layer, shares, of_weights, of_delays)
        launch(gpu.to_times, of_times.numel() * to_times, layer, shares, of_times)
        return [of_times, of_weights, shares.sum(0), of_delays]
