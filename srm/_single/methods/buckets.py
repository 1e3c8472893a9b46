"""One neuron at a time, for any wiring, delays and piecewise-linear responses.

A potential is a sum of ramps and jumps. They are totalled in buckets of time, and only a bucket in
which the potential might reach the threshold is sorted and walked through.
"""

import math
from typing import NamedTuple

import numpy as np

from srm._single.arrivals import Arrivals
from srm._single.events import Counts, Events, collect, new_events, pick_all
from srm._single.layer import Method, Traits
from srm._single.ramps import DOUBTFUL, add_exactly, crossing_time, firing_at_instant
from srm._single.wiring import Wiring
from srm.support.jit import Array, helper, kernel, signed, subroutine, unsigned
from srm.support.rounding import NEAR, SAME_TIME, allowance, instant_before, is_flat, latest
from srm.support.simd import LANES, add_pair, trailing_zeros
from srm.support.sorting import SHORT, rank_in_order, sort_by_time

_MAX_BUCKETS = 256
_SAMPLES = 16  # taken through each neuron's weights while those are in the cache
_PHASE = 1 / math.pi  # of a bucket: keeps its edges away from the round times at which ties occur
_LAST_TIME = 1e300  # later events fall outside the buckets, whose arithmetic would overflow


class Buckets(Method):
    """The general method for responses that do not decay."""

    @staticmethod
    def applies(traits: Traits) -> bool:
        return not traits.decays

    def fire(self, arrivals: Arrivals, out: Array, may_decline: bool) -> int:
        out.fill(np.nan)
        self.finish(arrivals, out)
        return 0

    def finish(self, arrivals: Arrivals, out: Array) -> None:
        """Replace each NaN in `out` by that neuron's firing time."""
        layer = self.layer
        _fill_crossings(layer.wiring, layer.thresholds, arrivals.joined, *arrivals.span, out)


class _Grid(NamedTuple):
    """One sample's buckets. Bucket k begins at (first_edge + k)·width."""

    first_edge: float
    width: float
    buckets: int
    reference: float  # the time from which moments count: near 0, where times have most digits


class _Totals(NamedTuple):
    """Room to total one neuron's events. An event adds slope·t − moment to the potential."""

    slots: Array  # (events,) twice the bucket, plus one for inhibition
    moments: Array  # (events,)
    sums: Array  # (slots, 2) slope and moment
    ranks: Array  # for sorting


class _Line(NamedTuple):
    """A potential from some time on."""

    time: float
    excess: float
    slope: float


@subroutine
def _walk(
    events: Events, counts: Counts, picked: int, start: _Line, threshold: float, ranks: Array
) -> tuple[float, _Line]:
    """Walk through the picked events. Return the spike's time or inf, and the last line."""
    times = events.picked_times
    if picked <= SHORT:
        rank_in_order(times, events.picked, picked, ranks)
    else:
        sort_by_time(times, events.picked, picked)
    now, excess, slope = start
    steepest = abs(slope)
    instant_begins = True
    for k in range(picked):
        event = events.picked[k]
        late = event >= counts.jumps
        time = instant_before(times[k]) if late else times[k]
        ahead = excess + slope * (time - now)
        if ahead > 0 and instant_begins and time > now:
            # A jump at the very time of the crossing counts before the threshold is tested.
            tie = counts.events > counts.bends and ahead <= allowance(threshold, steepest, time)
            if not tie:
                return min(crossing_time(now, excess, slope), time), _Line(now, excess, slope)
        now, excess = time, ahead
        if event < counts.bends:
            slope += events.sizes[event]
            steepest = max(steepest, abs(slope))
        else:
            excess += events.sizes[event]
        instant_begins = k + 1 == picked or times[k + 1] > latest(times[k])
        if instant_begins:
            flat = is_flat(slope, steepest)
            slope = 0.0 if flat else slope
            spike = firing_at_instant(now, excess, slope, steepest, threshold, late)
            if spike < np.inf:
                return spike, _Line(now, excess, slope)
            steepest = 0.0 if flat else steepest
    return np.inf, _Line(now, excess, slope)


@helper
def _final_slope(events: Events, ramps: int) -> float:
    """Sum the ramps that have begun, without rounding errors."""
    total = error = largest = 0.0
    for k in range(ramps):
        size = events.sizes[k] if events.times[k] < np.inf else 0.0
        total, error = add_exactly(total, error, size)
        largest = max(largest, abs(size))
    return 0.0 if is_flat(total + error, largest) else total + error


@helper
def _cross_sorted(events: Events, counts: Counts, threshold: float, ranks: Array) -> float:
    """Sort all the events, and walk through them."""
    picked = pick_all(events, counts.events)
    start = _Line(events.picked_times[0], -threshold, 0.0)
    spike, line = _walk(events, counts, picked, start, threshold, ranks)
    if spike < np.inf:
        return spike
    return crossing_time(line.time, min(line.excess, 0.0), _final_slope(events, counts.ramps))


@helper
def _make_grid(first: float, last: float, events: int) -> _Grid:
    """Cover a span with buckets, each far wider than an instant."""
    first, last = max(first, -_LAST_TIME), min(last, _LAST_TIME)
    if not first <= last:
        return _Grid(0.0, 1.0, 0, 0.0)
    wanted = min(2.5 * math.sqrt(events), _MAX_BUCKETS - 3)
    span = max(last - first, 2.0**-24 * max(abs(first), abs(last)), 1e-290)
    width = math.ldexp(1.0, math.frexp(span / wanted)[1])
    first_edge = np.floor(first / width - _PHASE - 2.0**-10) + _PHASE
    buckets = int(last / width - first_edge + 2.0**-10) + 1
    return _Grid(first_edge, width, buckets, min(max(first, 0.0), last))


@helper
def _total_buckets(events: Events, counts: Counts, grid: _Grid, totals: _Totals) -> None:
    times, sizes = events.times, events.sizes
    slots, moments, sums = totals.slots, totals.moments, totals.sums
    per_time = 1 / grid.width
    for k in range(counts.events):
        bucket = np.floor(times[k] * per_time - grid.first_edge)
        bucket = max(bucket, 0.0) if bucket < grid.buckets else grid.buckets
        slots[k] = np.int32(2 * bucket + (1.0 if sizes[k] < 0 else 0.0))
        moments[k] = sizes[k] * (times[k] - grid.reference)
    for slot in range(2 * grid.buckets + 2):  # the bucket after the last takes silent inputs
        sums[slot, 0] = sums[slot, 1] = 0.0
    for k in range(counts.bends):
        add_pair(sums, 2 * slots[k], sizes[k], moments[k])
    for k in range(counts.bends, counts.events):
        sums[slots[unsigned(k)], 1] -= sizes[unsigned(k)]


@helper
def _pick_bucket(events: Events, count: int, slots: Array, bucket: int) -> int:
    """Pick a bucket's events. Each 64 are tested at once, giving a word of bits."""
    picked = 0
    for start in range(0, count, 64):
        bits = unsigned(0)
        for k in range(min(count - start, 64)):
            inside = signed(slots[unsigned(start + k)]) >> 1 == bucket
            bits |= unsigned(inside) << unsigned(k)
        while bits:
            event = unsigned(start) + trailing_zeros(bits)
            events.picked[picked] = event
            events.picked_times[picked] = events.times[event]
            picked += 1
            bits &= bits - unsigned(1)
    return picked


@helper
def _cross_in_buckets(
    events: Events, counts: Counts, threshold: float, grid: _Grid, totals: _Totals
) -> float:
    """Return the firing time, or NaN where the totals have too few digits to tell."""
    _total_buckets(events, counts, grid, totals)
    sums = totals.sums
    slope = moment = excitation = 0.0
    right = grid.first_edge * grid.width
    for bucket in range(grid.buckets):
        left, right = right, right + grid.width
        rising_slope, rising_moment = sums[2 * bucket, 0], sums[2 * bucket, 1]
        excitation += rising_slope
        # Without the bucket's inhibition, ramps are convex there and peak at its end.
        peak = (slope + rising_slope) * (right - grid.reference) - (moment + rising_moment)
        if counts.events > counts.bends:
            peak += max(-slope * grid.width, 0.0)  # a jump can come before the decline
        if peak >= threshold * (1 - 2 * NEAR):
            start = _Line(left, slope * (left - grid.reference) - moment - threshold, slope)
            picked = _pick_bucket(events, counts.events, totals.slots, bucket)
            spike, line = _walk(events, counts, picked, start, threshold, totals.ranks)
            spike = min(spike, crossing_time(line.time, min(line.excess, 0.0), line.slope))
            if spike < right:
                at_edge = min(spike - left, right - spike) <= 4 * SAME_TIME * abs(spike)
                too_flat = spike > line.time and line.slope < DOUBTFUL * excitation
                return np.nan if at_edge or too_flat else spike
        slope += rising_slope + sums[2 * bucket + 1, 0]
        moment += rising_moment + sums[2 * bucket + 1, 1]
    excess = slope * (right - grid.reference) - moment - threshold
    if counts.bends > counts.ramps or abs(slope) < DOUBTFUL * excitation:
        slope = _final_slope(events, counts.ramps)
    return np.nan if excess >= 0 else crossing_time(right, excess, slope)


@kernel
def _fill_crossings(
    wiring: Wiring, thresholds: Array, arrivals: Array, first: Array, last: Array, out: Array
) -> None:
    """`first` and `last` bound each sample's arrivals."""
    size = wiring.fan_in + 1
    events = new_events(wiring.fan_in)
    totals = _Totals(
        slots=np.empty(size, np.uint32),
        moments=np.empty(size),
        sums=np.empty((2 * _MAX_BUCKETS + 2, 2)),
        ranks=np.empty((4, SHORT + LANES)),
    )
    for start in range(0, len(out), _SAMPLES):
        samples = range(start, min(start + _SAMPLES, len(out)))
        grids = [
            _make_grid(first[sample] + wiring.least_lag, last[sample] + wiring.greatest_lag, size)
            for sample in samples
        ]
        for neuron, threshold in enumerate(thresholds):
            for sample in samples:
                if np.isnan(out[sample, neuron]):
                    grid = grids[sample - start]
                    counts = collect(wiring, neuron, arrivals[sample], events)
                    out[sample, neuron] = _cross(events, counts, threshold, grid, totals)


@helper
def _cross(events: Events, counts: Counts, threshold: float, grid: _Grid, totals: _Totals) -> float:
    if counts.events > SHORT:
        spike = _cross_in_buckets(events, counts, threshold, grid, totals)
        if not np.isnan(spike):
            return spike
    return _cross_sorted(events, counts, threshold, totals.ranks)
