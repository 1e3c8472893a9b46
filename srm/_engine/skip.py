"""Skipping ahead: jump to a sample's last arrival wherever no neuron can have fired before it.

Up to that moment a potential is at most Σ w⁺ · (the longest time since an arrival). Below the
threshold, the state there is one weighted sum. Clock spikes are handled one by one, since they
may come later. A result of NaN means that the neuron needs its own sweep.
"""

from typing import NamedTuple

import numpy as np

from srm._engine.jit import Array, helper, kernel
from srm._engine.simd import LANES, lane, load, splat, where_less

_SAFE = 1 - 2.0**-30  # of the threshold: room for rounding in the bound


class Ramps(NamedTuple):
    """What skipping ahead knows of a population with linear responses."""

    thresholds: Array  # (neurons,)
    gains: Array  # (projections + clock spikes, neurons) Σ w⁺ / threshold
    top_gains: Array  # the largest in each row of `gains`
    clock_times: Array  # (clock spikes,) ascending
    clock_weights: Array  # (clock spikes, neurons)
    flat: Array  # (neurons,) a slope below this may be rounding error


@kernel
def find_span(arrivals: Array, first: Array, last: Array) -> bool:
    """Lower `first` and raise `last` to cover each sample's spikes. Say if any input is silent."""
    width = arrivals.shape[1]
    whole = width - width % LANES
    never = splat(np.inf)
    top = -np.inf
    for sample in range(len(arrivals)):
        lows, highs, tops = never, splat(-np.inf), splat(-np.inf)
        for k in range(0, whole, LANES):
            times = load(arrivals, sample * width + k)
            lows = where_less(times, lows, times, lows)
            tops = where_less(tops, times, times, tops)
            times = where_less(times, never, times, splat(-np.inf))
            highs = where_less(highs, times, times, highs)
        low, high = first[sample], last[sample]
        for k in range(LANES):
            low, high = min(low, lane(lows, k)), max(high, lane(highs, k))
            top = max(top, lane(tops, k))
        for k in range(whole, width):
            time = arrivals[sample, k]
            low, high = min(low, time), max(high, time if time < np.inf else -np.inf)
            top = max(top, time)
        first[sample], last[sample] = low, high
    return top == np.inf


@kernel
def elapsed_since(arrivals: Array, now: Array) -> Array:
    """Return the time from each arrival to its sample's `now`, and 0 for silent inputs."""
    elapsed = np.empty(arrivals.shape)
    for sample in range(len(arrivals)):
        moment = now[sample]
        for k in range(arrivals.shape[1]):
            elapsed[sample, k] = max(moment - arrivals[sample, k], 0.0)
    return elapsed


@kernel
def gather(values: Array, cells: Array, fill: float) -> Array:
    """Return values[:, cells], with `fill` where a cell is -1."""
    out = np.empty((len(values), len(cells)))
    for sample in range(len(values)):
        for k in range(len(cells)):
            out[sample, k] = values[sample, cells[k]] if cells[k] >= 0 else fill
    return out


@kernel
def add_sparse_product(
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
def _start_of(ramps: Ramps, first: Array, source: int, sample: int) -> float:
    projections = len(first)
    if source < projections:
        return first[source, sample]
    return ramps.clock_times[source - projections]


@kernel
def mark_unsafe(ramps: Ramps, first: Array, now: Array, out: Array, enough: float) -> int:
    """Write NaN for neurons that may fire before `now`, and 0 for the rest. Count the former.

    Stops once the count exceeds `enough`. `first` holds the earliest arrival of each projection
    and sample. A sample without spikes has its `now` moved to the first clock spike.
    """
    gains = ramps.gains
    count = 0
    for sample in range(len(out)):
        if now[sample] == -np.inf:
            now[sample] = ramps.clock_times[0] if len(ramps.clock_times) else 0.0
        bounds = out[sample]
        bounds[:] = 0.0
        top = 0.0
        for source in range(len(gains)):
            reach = max(now[sample] - _start_of(ramps, first, source, sample), 0.0)
            top += reach * ramps.top_gains[source]
        if not top < _SAFE:
            for source in range(len(gains)):
                reach = max(now[sample] - _start_of(ramps, first, source, sample), 0.0)
                for j in range(len(bounds)):
                    bounds[j] += reach * gains[source, j]
            for j in range(len(bounds)):
                safe = bounds[j] < _SAFE
                bounds[j] = 0.0 if safe else np.nan
                count += not safe
        if count > enough:
            break
    return count


@kernel
def finish(ramps: Ramps, now: Array, slopes: Array, out: Array) -> int:
    """Turn the potentials at `now` in `out` into firing times. Return how many are NaN.

    `slopes` has one row for each sample, or one for all.
    """
    count = out.shape[1]
    excess, slope = np.empty(count), np.empty(count)
    thresholds, clock_weights, flat = ramps.thresholds, ramps.clock_weights, ramps.flat
    open_count = 0
    for sample in range(len(out)):
        fired, moment = out[sample], now[sample]
        given = slopes[sample % len(slopes)]
        for j in range(count):
            excess[j], slope[j], fired[j] = fired[j] - thresholds[j], given[j], np.inf
        for clock, time in enumerate(ramps.clock_times):
            if time > moment:
                for j in range(count):
                    ahead = excess[j] + slope[j] * (time - moment)
                    crossing = moment - excess[j] / slope[j]
                    fired[j] = crossing if (ahead >= 0) & (fired[j] == np.inf) else fired[j]
                    excess[j] = ahead
                moment = time
            for j in range(count):
                excess[j] += clock_weights[clock, j] * (moment - time)
                slope[j] += clock_weights[clock, j]
        for j in range(count):
            crossing = moment - excess[j] / slope[j] if slope[j] > 0 else np.inf
            doubtful = (abs(slope[j]) < flat[j]) | np.isnan(excess[j])
            crossing = np.nan if doubtful else crossing
            fired[j] = crossing if fired[j] == np.inf else fired[j]
            open_count += np.isnan(fired[j])
    return open_count
