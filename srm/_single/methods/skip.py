"""Skipping ahead: jump to a sample's last arrival wherever no neuron can have fired before it.

Up to that moment a potential is at most Σ w⁺ · (the longest time since an arrival). Where this
bound is below the threshold, the potential there is one weighted sum. The spikes of small clocks
are handled one by one, since they may come later.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from srm._network import stencil
from srm._network import weights as ops
from srm._network.convolution import Convolution
from srm._single.arrivals import Arrivals, widen_span
from srm._single.layer import Layer, Method, Traits
from srm._single.ramps import DOUBTFUL
from srm.support.jit import Array, helper, kernel
from srm.support.rounding import NEAR, latest

_SAFE = 1 - 2.0**-30  # of the threshold: room for rounding in the bound
_MOST_UNSAFE = 1 / 16  # with a larger share of unsafe neurons, the sweep is cheaper


class _Bounds(NamedTuple):
    """What skipping ahead knows of a layer."""

    thresholds: Array  # (neurons,)
    gains: Array  # (projections + clock spikes, neurons) Σ w⁺ / threshold
    top_gains: Array  # the largest in each row of `gains`
    clock_times: Array  # (clock spikes,) ascending
    clock_weights: Array  # (clock spikes, neurons)
    doubtful_slopes: Array  # (neurons,) a smaller slope may be rounding error


class SkipAhead(Method):
    """One matrix product or convolution, for the neurons that cannot fire early."""

    def __init__(self, layer: Layer) -> None:
        super().__init__(layer)
        self.drives = [p for p in layer.incoming if p not in layer.clock_arrivals]

    @staticmethod
    def applies(traits: Traits) -> bool:
        return traits.ramps and traits.driven and not traits.synapse_delays

    def fire(self, arrivals: Arrivals, out: Array, may_decline: bool) -> int | None:
        drives = [arrivals.by_projection[drive] for drive in self.drives]
        first = np.full((len(drives), len(out)), np.inf)
        now = np.full(len(out), -np.inf)
        silent = [widen_span(times, first[k], now) for k, times in enumerate(drives)]
        if len(self.layer.incoming) == 1:
            arrivals.span = first[0], now.copy()
        enough = out.size * _MOST_UNSAFE if may_decline else np.inf
        unsafe = _mark_unsafe(self._bounds, first, now, out, enough)
        if unsafe > enough:
            return None
        if unsafe == out.size:
            return unsafe
        for times, product in zip(drives, self._products, strict=True):
            product.add(_elapsed_since(times, now), out)
        slopes = self._full_slopes
        if any(silent):
            slopes = np.zeros(out.shape)
            for times, product in zip(drives, self._products, strict=True):
                product.add(np.isfinite(times).astype(np.float64), slopes)
        return _finish(self._bounds, now, slopes, out)

    @cached_property
    def _products(self) -> list["_Product"]:
        return [_Product(drive.weights) for drive in self.drives]

    @cached_property
    def _full_slopes(self) -> Array:
        return np.sum([ops.row_sums(drive.weights) for drive in self.drives], axis=0)[None]

    @cached_property
    def _bounds(self) -> _Bounds:
        clocks, thresholds = self.layer.clock_arrivals, self.layer.thresholds
        times = np.concatenate([[], *clocks.values()])
        order = np.argsort(times, kind="stable")
        columns = [ops.to_dense(projection.weights).T for projection in clocks]
        clock_weights = np.vstack([np.empty((0, len(thresholds))), *columns])[order]
        rising = [ops.row_sums(ops.positive_part(drive.weights)) for drive in self.drives]
        excitation = np.vstack([*rising, np.maximum(clock_weights, 0)])
        gains = excitation / thresholds
        return _Bounds(
            thresholds=thresholds,
            gains=gains,
            top_gains=gains.max(axis=1),
            clock_times=times[order],
            clock_weights=clock_weights,
            doubtful_slopes=DOUBTFUL * excitation.sum(axis=0),
        )


class _Product:
    """Weights of any kind, packed to be multiplied with many batches."""

    def __init__(self, weights: ops.Weights) -> None:
        self.padded = weights.layout.cells if isinstance(weights, Convolution) else None
        self.packed: stencil.Stencil | tuple[Array, Array, Array]
        if isinstance(weights, Convolution):
            self.packed = weights.packed()
        elif isinstance(weights, sparse.csr_array):
            starts, columns = weights.indptr.astype(np.uint64), weights.indices.astype(np.uint32)
            self.packed = starts, columns, weights.data
        else:
            self.packed = stencil.pack_dense(weights)

    def add(self, values: Array, out: Array) -> None:
        """Add the weighted sums of each row of `values` to `out`."""
        if self.padded is not None:
            values = stencil.gather(values, self.padded, 0.0)
        if isinstance(self.packed, stencil.Stencil):
            stencil.add_product(self.packed, values, out)
        else:
            _add_sparse_product(*self.packed, values, out)


@kernel
def _elapsed_since(arrivals: Array, now: Array) -> Array:
    """Return the time from each arrival to its sample's `now`, and 0 for silent inputs."""
    elapsed = np.empty(arrivals.shape)
    for sample in range(len(arrivals)):
        moment = now[sample]
        for k in range(arrivals.shape[1]):
            elapsed[sample, k] = max(moment - arrivals[sample, k], 0.0)
    return elapsed


@kernel
def _add_sparse_product(
    starts: Array, columns: Array, weights: Array, values: Array, out: Array
) -> None:
    """Add the product of a CSR matrix with each row of `values` to `out`."""
    for sample in range(len(values)):
        for neuron in range(out.shape[1]):
            total = 0.0
            for k in range(starts[neuron], starts[neuron + 1]):
                total += weights[k] * values[sample, columns[k]]
            out[sample, neuron] += total


@helper
def _time_to_act(bounds: _Bounds, first: Array, source: int, sample: int, now: float) -> float:
    """Return how long before `now` a projection's first spike, or a clock spike, arrived."""
    if source < len(first):
        return max(latest(now) - first[source, sample], 0.0)
    return max(latest(now) - bounds.clock_times[source - len(first)], 0.0)


@kernel
def _mark_unsafe(bounds: _Bounds, first: Array, now: Array, out: Array, enough: float) -> int:
    """Write NaN for neurons that may fire before `now`, and 0 for the rest. Count the former.

    Stops once the count exceeds `enough`. `first` holds the earliest arrival of each projection
    and sample. A sample without spikes has its `now` moved to the first clock spike.
    """
    gains = bounds.gains
    count = 0
    for sample in range(len(out)):
        if now[sample] == -np.inf:
            now[sample] = bounds.clock_times[0] if len(bounds.clock_times) else 0.0
        shares = out[sample]  # of the threshold, that each neuron might have reached
        shares[:] = 0.0
        top = 0.0
        for source in range(len(gains)):
            elapsed = _time_to_act(bounds, first, source, sample, now[sample])
            top += elapsed * bounds.top_gains[source]
        if not top < _SAFE:
            for source in range(len(gains)):
                elapsed = _time_to_act(bounds, first, source, sample, now[sample])
                for j in range(len(shares)):
                    shares[j] += elapsed * gains[source, j]
            for j in range(len(shares)):
                safe = shares[j] < _SAFE
                shares[j] = 0.0 if safe else np.nan
                count += not safe
        if count > enough:
            break
    return count


@helper
def _run_to_clock(
    bounds: _Bounds, clock: int, moment: float, excess: Array, slope: Array, fired: Array
) -> None:
    """Move on from `moment` to a later clock spike, and note the neurons that fire before it."""
    wait = bounds.clock_times[clock] - moment
    for j in range(len(excess)):
        ahead = excess[j] + slope[j] * wait
        inhibited = bounds.clock_weights[clock, j] < 0
        near_tie = inhibited & (ahead >= -NEAR * bounds.thresholds[j])
        too_flat = slope[j] < bounds.doubtful_slopes[j]
        crossing = np.nan if too_flat | (ahead < 0) else moment - excess[j] / slope[j]
        fired[j] = crossing if ((ahead >= 0) | near_tie) & (fired[j] == np.inf) else fired[j]
        excess[j] = ahead


@kernel
def _finish(bounds: _Bounds, now: Array, slopes: Array, out: Array) -> int:
    """Turn the potentials at `now` in `out` into firing times. Return how many are NaN.

    `slopes` has one row for each sample, or one for all.
    """
    count = out.shape[1]
    excess, slope = np.empty(count), np.empty(count)
    thresholds, clock_weights = bounds.thresholds, bounds.clock_weights
    doubtful_slopes = bounds.doubtful_slopes
    left_open = 0
    for sample in range(len(out)):
        fired, moment = out[sample], now[sample]
        own_slopes = slopes[sample % len(slopes)]
        for j in range(count):
            excess[j] = fired[j] - thresholds[j]
            slope[j] = own_slopes[j]
            fired[j] = np.inf
        for clock, time in enumerate(bounds.clock_times):
            if time > moment:
                _run_to_clock(bounds, clock, moment, excess, slope, fired)
                moment = time
            for j in range(count):
                excess[j] += clock_weights[clock, j] * (moment - time)
                slope[j] += clock_weights[clock, j]
        for j in range(count):
            crossing = moment - excess[j] / slope[j] if slope[j] > 0 else np.inf
            doubtful = (abs(slope[j]) < doubtful_slopes[j]) | np.isnan(excess[j])
            crossing = np.nan if doubtful else crossing
            fired[j] = crossing if fired[j] == np.inf else fired[j]
            left_open += np.isnan(fired[j])
    return left_open
