"""The layers' forward and backward passes on a CUDA device."""

from functools import cached_property
from typing import Any

import torch

from srm._single.cuda.device import kernels, launch, on_device_of
from srm._single.layer import Traits
from srm._single.methods import methods_for
from srm._single.wiring import RAMP, Wiring


class _TensorLayer:
    """A dense layer's tables, made of tensors that stay on their device."""

    def __init__(self, weights: Any, thresholds: Any, delays: Any) -> None:
        self._weights, self._delays = weights, delays
        self.thresholds = thresholds.contiguous()

    @cached_property
    def weights(self) -> Any:
        return self._weights.T.contiguous()

    @cached_property
    def wiring(self) -> Wiring:
        weights = self._weights
        neurons, inputs = weights.shape
        counting: Any = torch.arange(max(neurons + 1, inputs), device=weights.device)
        zero = counting[:1]
        delays: Any = torch.zeros_like(weights) if self._delays is None else self._delays
        return Wiring(
            rows=counting[None, :neurons],
            shifts=0 * counting[None, :neurons],
            decimal=zero,
            starts=counting[: neurons + 1] * inputs,
            columns=counting[:inputs].repeat(neurons),
            weights=weights.flatten(),
            delays=delays.flatten(),
            term_projections=zero,
            term_kinds=zero + RAMP,
            term_onsets=zero.double(),
            term_sizes=zero.double() + 1,
            term_slots=zero,
            least_lag=0.0,
            greatest_lag=0.0,
            fan_in=inputs,
        )


def forward(times: Any, weights: Any, thresholds: Any, delays: Any) -> Any:
    """Return the (samples, neurons) spikes."""
    traits = Traits(fan_in=times.shape[1], synapse_delays=delays is not None)
    with on_device_of(times):
        method = methods_for(traits, "cuda")[0](_TensorLayer(weights, thresholds, delays))
        out = times.new_empty(len(weights), len(times))
        method.fire(times.T.contiguous(), out, may_decline=False)
        return out.T.contiguous()


def backward(layer: tuple[Any, ...], least_slope: float, to_times: bool) -> list[Any]:
    """Return the gradients of the times, weights, thresholds and delays."""
    with on_device_of(layer[0]):
        of_times, of_weights, of_delays, shares = map(torch.empty_like, layer[:4])
        launch(kernels.find_shares, shares.numel(), layer, least_slope, shares)
        launch(kernels.to_synapses, of_weights.numel(), layer, shares, of_weights, of_delays)
        launch(kernels.to_times, of_times.numel() * to_times, layer, shares, of_times)
        return [of_times, of_weights, shares.sum(0), of_delays]
