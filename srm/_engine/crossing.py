"""The first crossing of one neuron at a time: any wiring, delays and piecewise-linear responses.

A potential is a sum of ramps and jumps. They are totalled in time buckets, and only a bucket in
which the potential might reach the threshold is sorted and walked through.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from srm._engine.jit import Array, helper, kernel, signed, unsigned
from srm._engine.order import SHORT, rank_in_order, sort_by_time
from srm._engine.simd import LANES, add_pair

# A bend is a ramp that its response cancels again. A late jump acts just after its time.
RAMP, BEND, JUMP, LATE_JUMP = range(4)
FLAT = 2.0**-20  # a slope below this share of Σ|w| has lost too many digits
_MAX_BUCKETS = 256
_SAMPLES = 16  # taken through each neuron's weights while those are in the cache


class Wiring(NamedTuple):
    """Synapses as CSR rows that neurons may share, and the terms of their responses."""

    rows: Array  # (projections, neurons) each neuron's row
    shifts: Array  # (projections, neurons) added to that row's columns
    starts: Array  # (rows + 1,)
    columns: Array  # ascending within a row
    weights: Array
    delays: Array
    term_projections: Array  # (terms,) ordered by kind
    term_kinds: Array
    term_onsets: Array
    term_sizes: Array
    term_slots: Array  # in a state of `dynamics`
    lags: tuple[float, float]  # least and greatest delay plus onset
    fan_in: int  # the most events that reach one neuron


class _Counts(NamedTuple):
    """Where each kind of event ends in a neuron's list."""

    ramps: int
    bends: int
    jumps: int
    events: int


class Scratch(NamedTuple):
    """Room for one neuron."""

    times: Array  # (fan_in,) of the events
    sizes: Array
    slots: Array  # twice the bucket, plus one for inhibition
    moments: Array  # an event adds slope·t − moment to the potential
    picked: Array  # events of one bucket
    picked_times: Array
    ranks: Array
    totals: Array  # (slots, 2) slope and moment


@kernel
def new_scratch(fan_in: int) -> Scratch:
    """Return room for the events of one neuron."""
    size = fan_in + 1
    return Scratch(
        np.empty(size),
        np.empty(size),
        np.empty(size, np.uint32),
        np.empty(size),
        np.empty(size, np.uint32),
        np.zeros(size + LANES),
        np.empty((4, SHORT + LANES)),
        np.empty((2 * _MAX_BUCKETS + 2, 2)),
    )


@helper
def collect(wiring: Wiring, neuron: int, arrivals: Array, sample: int, scratch: Scratch) -> _Counts:
    """List one neuron's events in the scratch arrays."""
    columns, weights, delays = wiring.columns, wiring.weights, wiring.delays
    times, sizes = scratch.times, scratch.sizes
    ramps = bends = jumps = count = 0
    for term, projection in enumerate(wiring.term_projections):
        row, shift = wiring.rows[projection, neuron], wiring.shifts[projection, neuron]
        length = signed(wiring.starts[row + 1] - wiring.starts[row])
        begin, at = wiring.starts[row], unsigned(count)
        onset, size = wiring.term_onsets[term], wiring.term_sizes[term]
        if length > SHORT and columns[begin] + length - 1 == columns[wiring.starts[row + 1] - 1]:
            cell = unsigned(shift + columns[begin])  # consecutive columns vectorise
            for k in range(unsigned(length)):
                times[at + k] = arrivals[sample, cell + k] + delays[begin + k] + onset
                sizes[at + k] = weights[begin + k] * size
        else:
            for k in range(unsigned(length)):
                cell = unsigned(shift + columns[begin + k])
                times[at + k] = arrivals[sample, cell] + delays[begin + k] + onset
                sizes[at + k] = weights[begin + k] * size
        if wiring.term_kinds[term] == LATE_JUMP:  # moved only for sorting; the walk moves it back
            for k in range(count, count + length):
                times[k] = np.nextafter(times[k], np.inf)
        count += int(length)
        if wiring.term_kinds[term] == RAMP:
            ramps = count
        if wiring.term_kinds[term] <= BEND:
            bends = count
        if wiring.term_kinds[term] <= JUMP:
            jumps = count
    return _Counts(ramps, bends, jumps, count)


@helper
def _walk(
    scratch: Scratch, counts: _Counts, count: int, now: float, excess: float, slope: float
) -> tuple[float, float, float, float]:
    """Walk through the picked events. Return (crossing or inf, now, excess, slope)."""
    times, picked = scratch.picked_times, scratch.picked
    if count <= SHORT:
        rank_in_order(times, picked, count, scratch.ranks)
    else:
        sort_by_time(times, picked, count)
    for k in range(count):
        time, event = times[k], picked[k]
        late = event >= counts.jumps
        if late:
            time = np.nextafter(time, -np.inf)
        ahead = excess + slope * (time - now)
        if ahead > 0 and time > now:
            return min(reach(now, excess, slope), time), now, excess, slope
        now, excess = time, ahead
        if event < counts.bends:
            slope += scratch.sizes[event]
        else:
            excess += scratch.sizes[event]
        # After a late jump the potential only approaches `excess`, so it must not be falling.
        reached = excess >= 0 and not (late and excess == 0 and slope < 0)
        if reached and (k + 1 == count or times[k + 1] > times[k]):
            return now, now, excess, slope
    return np.inf, now, excess, slope


@helper
def reach(now: float, excess: float, slope: float) -> float:
    """Return when the potential reaches the threshold if no more spikes come."""
    if excess > 0:
        return now
    return now - excess / slope if slope > 0 else np.inf


@helper
def add_exactly(total: float, error: float, size: float) -> tuple[float, float]:
    """Add to a total, and add that addition's rounding error to `error`."""
    rounded = total + size
    share = rounded - total
    return rounded, error + ((total - (rounded - share)) + (size - share))


@helper
def _exact_slope(scratch: Scratch, ramps: int) -> float:
    """Sum the ramps that have begun, without rounding errors."""
    total = error = 0.0
    for k in range(ramps):
        size = scratch.sizes[k] if scratch.times[k] < np.inf else 0.0
        total, error = add_exactly(total, error, size)
    return total + error


@helper
def _cross_few(scratch: Scratch, counts: _Counts, threshold: float) -> float:
    picked = 0
    now = np.inf
    for k in range(counts.events):
        scratch.picked[picked], scratch.picked_times[picked] = k, scratch.times[k]
        picked += scratch.times[k] < np.inf
        now = min(now, scratch.times[k])
    crossing, now, excess, _ = _walk(scratch, counts, picked, now, -threshold, 0.0)
    if crossing < np.inf:
        return crossing
    return reach(now, excess, _exact_slope(scratch, counts.ramps))


@helper
def _make_buckets(first: float, last: float, events: int) -> tuple[float, float, int]:
    """Return (origin, width, count). Widths are powers of two, so that edges are exact."""
    wanted = min(2.5 * math.sqrt(events), _MAX_BUCKETS - 3)
    span = max(last - first, 2.0**-40 * max(abs(first), abs(last)), 1e-290)
    width = math.ldexp(1.0, math.frexp(span / wanted)[1])
    origin = np.floor(first / width) * width
    return origin, width, int((last + 2.0**-50 * abs(last) - origin) / width) + 1


@helper
def _fill_buckets(
    scratch: Scratch, bends: int, count: int, origin: float, width: float, buckets: int
) -> None:
    times, sizes, slots, moments = scratch.times, scratch.sizes, scratch.slots, scratch.moments
    totals, per_time = scratch.totals, 1 / width
    offset = origin * per_time
    for k in range(count):
        bucket = min(max(np.floor(times[k] * per_time) - offset, 0.0), buckets)
        slots[k] = np.int32(2 * bucket + (1.0 if sizes[k] < 0 else 0.0))
        moments[k] = sizes[k] * (times[k] - origin)
    for slot in range(2 * buckets + 2):  # the bucket after the last takes silent inputs
        totals[slot, 0] = totals[slot, 1] = 0.0
    for k in range(bends):
        add_pair(totals, 2 * slots[k], sizes[k], moments[k])
    for k in range(bends, count):
        totals[slots[unsigned(k)], 1] -= sizes[unsigned(k)]


@helper
def _pick_bucket(scratch: Scratch, count: int, bucket: int) -> int:
    """List a bucket's events. Each 64 are tested at once, giving a word of bits."""
    picked = 0
    for start in range(0, count, 64):
        bits = unsigned(0)
        for k in range(min(count - start, 64)):
            inside = signed(scratch.slots[unsigned(start + k)]) >> 1 == bucket
            bits |= unsigned(inside) << unsigned(k)
        while bits:
            event = unsigned(start) + trailing_zeros(bits)  # type: ignore[call-arg]
            scratch.picked[picked], scratch.picked_times[picked] = event, scratch.times[event]
            picked += 1
            bits &= bits - unsigned(1)
    return picked


@helper
def _cross_many(
    scratch: Scratch, counts: _Counts, threshold: float, grid: tuple[float, float, int]
) -> float:
    origin, width, buckets = grid
    ramps, bends, _, count = counts
    _fill_buckets(scratch, bends, count, origin, width, buckets)
    totals = scratch.totals
    slope = moment = excitation = right = 0.0
    nearly = threshold * (1 - 2.0**-40)
    for bucket in range(buckets):
        left, right = right, right + width
        rising_slope, rising_moment = totals[2 * bucket, 0], totals[2 * bucket, 1]
        # Without the bucket's inhibition, ramps are convex there and peak at its end.
        peak = (slope + rising_slope) * right - (moment + rising_moment)
        if count > bends:
            peak += max(-slope * width, 0.0)  # a jump can come before the decline
        if peak >= nearly:
            picked = _pick_bucket(scratch, count, bucket)
            crossing, now, excess, rate = _walk(
                scratch, counts, picked, origin + left, slope * left - moment - threshold, slope
            )
            crossing = min(crossing, reach(now, excess, rate))
            if crossing < origin + right:
                return crossing
        slope += rising_slope + totals[2 * bucket + 1, 0]
        moment += rising_moment + totals[2 * bucket + 1, 1]
        excitation += rising_slope
    end = buckets * width
    excess = slope * end - moment - threshold
    if bends > ramps or abs(slope) < FLAT * excitation:
        slope = _exact_slope(scratch, ramps)
    return reach(origin + end, excess, slope)


@kernel
def fill_crossings(
    wiring: Wiring, thresholds: Array, arrivals: Array, first: Array, last: Array, out: Array
) -> None:
    """Replace each NaN in `out` (samples, neurons) by that neuron's firing time.

    `arrivals` is (samples, cells); `first` and `last` bound each sample's spikes.
    """
    scratch, size = new_scratch(wiring.fan_in), wiring.fan_in + 1
    grids = np.empty((_SAMPLES, 3))
    for start in range(0, len(out), _SAMPLES):
        samples = range(start, min(start + _SAMPLES, len(out)))
        for sample in samples:
            low, high = first[sample] + wiring.lags[0], last[sample] + wiring.lags[1]
            grid = _make_buckets(low, high, size) if low <= high else (0.0, 1.0, 0)
            grids[sample - start, 0], grids[sample - start, 1], grids[sample - start, 2] = grid
        for neuron, threshold in enumerate(thresholds):
            for sample in samples:
                if not np.isnan(out[sample, neuron]):
                    continue
                counts = collect(wiring, neuron, arrivals, sample, scratch)
                if counts.events <= SHORT:
                    out[sample, neuron] = _cross_few(scratch, counts, threshold)
                else:
                    at = sample - start
                    grid = grids[at, 0], grids[at, 1], int(grids[at, 2])
                    out[sample, neuron] = _cross_many(scratch, counts, threshold, grid)


@kernel
def fill_earliest(wiring: Wiring, arrivals: Array, out: Array) -> None:
    """Fire each neuron at its first arrival: right where any one step reaches the threshold."""
    starts, columns, delays = wiring.starts, wiring.columns, wiring.delays
    for sample in range(len(out)):
        for neuron in range(out.shape[1]):
            earliest = np.inf
            for projection in range(len(wiring.rows)):
                row, shift = wiring.rows[projection, neuron], wiring.shifts[projection, neuron]
                for k in range(starts[row], starts[row + 1]):
                    time = arrivals[sample, unsigned(shift + columns[k])] + delays[k]
                    earliest = min(earliest, time)
            out[sample, neuron] = earliest
