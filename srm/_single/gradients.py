"""Exact gradients of first spike times, in float32 or float64.

A neuron fires at t = (θ + Σ w·a) / W, where the sums run over the arrivals a < t and W = Σ w. So
∂t/∂θ = 1 / W, ∂t/∂w = (a − t) / W and ∂t/∂a = w / W.
"""

from typing import Any, NamedTuple

import numpy as np

from srm.support.jit import Array, helper, kernel, summing

_BLOCK_VALUES = 1 << 15  # input times that stay in the cache while the neurons pass over them


class Gradients(NamedTuple):
    """Sums to add to. `times` and `delays` are empty where they are not wanted."""

    times: Array
    weights: Array
    thresholds: Array
    delays: Array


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
def _add_lags(arrivals: Array, spike: Any, share: Any, zero: Any, out: Array) -> None:
    for k in range(len(arrivals)):
        lag = arrivals[k] - spike
        out[k] += share * (lag if lag < zero else zero)


@summing
def _add_weights(
    arrivals: Array, weights: Array, spike: Any, share: Any, zero: Any, out: Array
) -> None:
    for k in range(len(arrivals)):
        pull = share * weights[k]
        out[k] += pull if arrivals[k] < spike else zero


@helper
def _add_spike(
    arrivals: Array,
    weights: Array,
    spike: Any,
    upstream: float,
    least_slope: float,
    sums: Gradients,
    at: tuple[int, int],
    cast: Array,
) -> None:
    """`cast` holds a zero, and a place to round to the type of the arrays."""
    (sample, neuron), zero = at, cast[0]
    cast[1] = share_of(upstream, _slope(arrivals, weights, spike, zero), least_slope)
    sums.thresholds[neuron] += cast[1]
    _add_lags(arrivals, spike, cast[1], zero, sums.weights[neuron])
    if len(sums.times):
        _add_weights(arrivals, weights, spike, cast[1], zero, sums.times[sample])
    if len(sums.delays):
        _add_weights(arrivals, weights, spike, cast[1], zero, sums.delays[neuron])


@helper
def _add_block(
    layer: tuple[Array, Array, Array, Array, Array],
    samples: range,
    least_slope: float,
    sums: Gradients,
    cast: Array,
    delayed: Array,
) -> None:
    times, weights, delays, spikes, upstream = layer
    for neuron in range(len(weights)):
        for sample in samples:
            spike, pull = spikes[sample, neuron], upstream[sample, neuron]
            if spike < np.inf and pull != 0:
                for k in range(len(delayed) if len(delays) else 0):
                    delayed[k] = times[sample, k] + delays[neuron, k]
                arrivals = delayed if len(delays) else times[sample]
                _add_spike(
                    arrivals,
                    weights[neuron],
                    spike,
                    pull,
                    least_slope,
                    sums,
                    (sample, neuron),
                    cast,
                )


@kernel
def add_gradients(
    layer: tuple[Array, Array, Array, Array, Array], least_slope: float, sums: Gradients
) -> None:
    """`layer` is the input times, weights, delays (per synapse or none), spikes and upstream."""
    count, width = layer[0].shape
    cast, delayed, block = (
        np.zeros(2, layer[0].dtype),
        np.empty(width, layer[0].dtype),
        _BLOCK_VALUES // width + 1,
    )
    for first in range(0, count, block):
        _add_block(layer, range(first, min(first + block, count)), least_slope, sums, cast, delayed)
