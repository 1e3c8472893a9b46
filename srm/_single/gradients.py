"""Exact gradients of first spike times, in float32 or float64.

A neuron fires at t = (θ + Σ w·a) / W, where the sums run over the arrivals a < t and W = Σ w. So
∂t/∂θ = 1 / W, ∂t/∂w = (a − t) / W and ∂t/∂a = w / W.
"""

from typing import Any, NamedTuple

import numpy as np

from srm.support.jit import Array, helper, kernel, summing

_BLOCK_VALUES = 1 << 15  # input times that stay in the cache while the neurons pass over them


class Forward(NamedTuple):
    """A layer's forward pass, and the gradient that comes back to it."""

    times: Any  # (samples, inputs)
    weights: Any  # (neurons, inputs)
    delays: Any  # like the weights, or empty
    spikes: Any  # (samples, neurons)
    upstream: Any  # the loss's gradient with respect to the spikes


class Gradients(NamedTuple):
    """Sums to add to. `times` and `delays` are empty where they are not wanted."""

    times: Array
    weights: Array
    thresholds: Array
    delays: Array


class _Scratch(NamedTuple):
    """Numbers of the arrays' own type. A Python float would turn float32 loops into float64."""

    zero: Any
    share: Array  # (1,)
    arrivals: Array  # (inputs,)


@helper
def share_of(upstream: float, slope: float, least_slope: float) -> float:
    """Return upstream / slope, faded out below `least_slope` so that no gradient is unbounded."""
    return upstream * max(slope, 0.0) / max(slope, least_slope) ** 2


@summing
def _slope(arrivals: Array, weights: Array, spike: Any, zero: Any) -> Any:
    total = zero
    for k in range(len(arrivals)):
        weight = weights[k]
        total += weight if arrivals[k] < spike else zero
    return total


@summing
def _add_lags(arrivals: Array, spike: Any, scratch: _Scratch, out: Array) -> None:
    share, zero = scratch.share[0], scratch.zero
    for k in range(len(arrivals)):
        lag = arrivals[k] - spike
        out[k] += share * (lag if lag < zero else zero)


@summing
def _add_weights(
    arrivals: Array, weights: Array, spike: Any, scratch: _Scratch, out: Array
) -> None:
    share, zero = scratch.share[0], scratch.zero
    for k in range(len(arrivals)):
        pull = share * weights[k]
        out[k] += pull if arrivals[k] < spike else zero


@helper
def _add_block(
    layer: Forward, samples: range, least_slope: float, sums: Gradients, scratch: _Scratch
) -> None:
    delayed = len(layer.delays) > 0
    for neuron in range(len(layer.weights)):
        weights = layer.weights[neuron]
        for sample in samples:
            spike, upstream = layer.spikes[sample, neuron], layer.upstream[sample, neuron]
            if not spike < np.inf or upstream == 0:
                continue
            for k in range(len(weights) if delayed else 0):
                scratch.arrivals[k] = layer.times[sample, k] + layer.delays[neuron, k]
            arrivals = scratch.arrivals if delayed else layer.times[sample]
            slope = _slope(arrivals, weights, spike, scratch.zero)
            scratch.share[0] = share_of(upstream, slope, least_slope)
            sums.thresholds[neuron] += scratch.share[0]
            _add_lags(arrivals, spike, scratch, sums.weights[neuron])
            if len(sums.times):
                _add_weights(arrivals, weights, spike, scratch, sums.times[sample])
            if len(sums.delays):
                _add_weights(arrivals, weights, spike, scratch, sums.delays[neuron])


@kernel
def add_gradients(layer: tuple[Array, ...], least_slope: float, sums: Gradients) -> None:
    """Add a layer's gradients to `sums`. `layer` has the fields of `Forward`."""
    forward = Forward(layer[0], layer[1], layer[2], layer[3], layer[4])
    count, width = forward.times.shape
    share = np.zeros(1, forward.times.dtype)
    scratch = _Scratch(share[0], share, np.empty(width, forward.times.dtype))
    block = _BLOCK_VALUES // width + 1
    for first in range(0, count, block):
        _add_block(forward, range(first, min(first + block, count)), least_slope, sums, scratch)
