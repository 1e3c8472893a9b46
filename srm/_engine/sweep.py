"""The shared sweep: neurons that see their spikes in one order advance together, in registers.

Each lane carries `excess`, its potential minus its threshold, and that potential's slope. Once
the excess is ≥ 0 the lane ignores further spikes, so its crossing can be read off afterwards.
"""

from typing import NamedTuple

import numpy as np

from srm._engine.jit import Array, helper, kernel, unsigned
from srm._engine.order import SHORT, insert_in_order, sort_by_time
from srm._engine.simd import (
    LANES,
    Vector,
    bits_less,
    fma,
    load,
    splat,
    splat_at,
    store,
    where_less,
    where_negative,
)
from srm._engine.stencil import Stencil

_TILE = 3  # panels swept together
_BLOCK_SPIKES = 1 << 14  # spikes sorted at a time, so that they stay in the L2 cache
_BLOCK_ROWS = 128  # but enough sites to share each pass over the weights
_FOREVER = 1e300  # the wait after the last spike; inf would turn a zero slope into NaN
# Reading a crossing off at a time this many times larger would lose too many digits.
_STRETCH = 1024.0


class Sweep(NamedTuple):
    """A population whose weights are one ungrouped stencil."""

    stencil: Stencil
    thresholds: Array  # (sites, padded channels)
    flat: Array  # (padded channels,) a slope below this may be rounding error


def prepare(stencil: Stencil, thresholds: Array, flatness: float) -> Sweep:
    """Arrange per-neuron thresholds by site and channel."""
    padded = np.ones((len(stencil.sites), len(stencil.panels) * LANES))
    padded[:, : stencil.targets.shape[1]] = thresholds[stencil.targets]
    return Sweep(stencil, padded, flatness * np.abs(stencil.panels).sum(axis=1).ravel())


def sweep(plan: Sweep, arrivals: Array, first: Array, last: Array, out: Array) -> int:
    """Write firing times to `out`. Return how many are NaN, which marks a doubtful slope.

    `arrivals` is (samples, cells); `first` and `last` bound each sample's spikes.
    """
    taps = len(plan.stencil.taps)
    rows = len(arrivals) * len(plan.stencil.sites)
    block = max(_BLOCK_SPIKES // taps, _BLOCK_ROWS)
    open_count = 0
    for start in range(0, rows, block):
        times = np.empty((min(block, rows - start), taps))
        keys = np.empty(times.shape, np.uint32)
        _make_keys(plan.stencil, arrivals, first, last, start, times, keys)
        keys.sort()  # NumPy's vector sort of 32-bit keys is several times faster than argsort
        open_count += _sweep_block(plan, start, times, keys, out)
    return open_count


@helper
def _tap_bits(taps: int) -> int:
    bits = 1
    while 1 << bits < taps:
        bits += 1
    return bits


@kernel
def _make_keys(
    stencil: Stencil,
    arrivals: Array,
    first: Array,
    last: Array,
    start: int,
    times: Array,
    keys: Array,
) -> None:
    """Give each spike of each site a key: its rounded time, then its tap."""
    taps = stencil.taps
    bits = _tap_bits(len(taps))
    top = float((1 << (31 - bits)) - 1)
    for row in range(len(keys)):
        sample, site = divmod(start + row, len(stencil.sites))
        origin, cell = first[sample], stencil.sites[site]
        scale = (top - 1) / max(last[sample] - origin, 1e-290)
        if taps[-1] == len(taps) - 1:  # consecutive cells vectorise
            for k in range(len(taps)):
                times[row, k] = arrivals[sample, unsigned(cell + k)]
        else:
            for k in range(len(taps)):
                times[row, k] = arrivals[sample, unsigned(cell + taps[k])]
        for k in range(len(taps)):
            level = (times[row, k] - origin) * scale
            keys[row, k] = np.int32(level if level < top else top) << bits | k


@helper
def _settle_order(times: Array, taps: Array, scratch: Array) -> int:
    """Turn sorted keys into taps, put `times` in exact order, and count the spikes."""
    mask = (1 << _tap_bits(len(taps))) - 1
    for k in range(len(taps)):
        taps[k] &= mask
        scratch[k] = times[k]
    for k in range(len(taps)):
        times[k] = scratch[taps[k]]
    misplaced = 0
    for k in range(len(taps) - 1):
        misplaced += times[k] > times[k + 1]
    if misplaced > SHORT:
        sort_by_time(times, taps, len(taps))
    elif misplaced:
        insert_in_order(times, taps, len(taps), 1)
    count = len(taps)
    while count and times[count - 1] == np.inf:
        count -= 1
    return count


@helper
def _stretch_end(times: Array, row: int, begin: int, count: int) -> int:
    """Find the first spike too late to be swept together with spike `begin`."""
    limit = _STRETCH * (abs(times[row, 0]) + abs(times[row, begin]))
    if times[row, count - 1] <= limit:
        return count
    end = begin + 1
    while times[row, end] <= limit:
        end += 1
    return end


@helper
def _receive(excess: Vector, slope: Vector, wait: Vector, weights: Vector) -> tuple[Vector, Vector]:
    excess = fma(slope, wait, excess)
    return excess, where_negative(excess, slope + weights, slope)


@helper
def _read_off(
    fired: Array, at: int, excess: Vector, slope: Vector, now: float, wait: float, flat: Vector
) -> None:
    """Record first crossings up to `wait` after `now`."""
    never, earlier = splat(np.inf), load(fired, at)
    crossing = where_negative(fma(slope, splat(wait), excess), never, splat(now) - excess / slope)
    if wait == _FOREVER:
        crossing = where_less(slope * slope, flat * flat, splat(np.nan), crossing)
    store(fired, at, where_less(earlier, never, earlier, crossing))


@helper
def _sweep_tile(
    plan: Sweep,
    panel: int,
    site: int,
    spikes: tuple[Array, Array, Array],
    row: int,
    count: int,
    fired: Array,
) -> None:
    """Sweep one site's spikes through `_TILE` panels, of which the last ones may be repeats."""
    times, waits, taps = spikes
    panels, flat, width = plan.stencil.panels, plan.flat, times.shape[1]
    at0 = panel * LANES
    at1 = min(panel + 1, len(panels) - 1) * LANES
    at2 = min(panel + 2, len(panels) - 1) * LANES
    zero, site_at = splat(0.0), site * len(flat)
    excess0 = zero - load(plan.thresholds, site_at + at0)
    excess1 = zero - load(plan.thresholds, site_at + at1)
    excess2 = zero - load(plan.thresholds, site_at + at2)
    slope0 = slope1 = slope2 = zero
    begin = 0
    while begin < count:
        end = _stretch_end(times, row, begin, count)
        for k in range(begin, end):
            wait, tap = splat_at(waits, row * width + k), taps[row, unsigned(k)] * LANES
            excess0, slope0 = _receive(excess0, slope0, wait, load(panels, at0 * width + tap))
            excess1, slope1 = _receive(excess1, slope1, wait, load(panels, at1 * width + tap))
            excess2, slope2 = _receive(excess2, slope2, wait, load(panels, at2 * width + tap))
            if k % 32 == 31 and not (
                bits_less(excess0, zero) | bits_less(excess1, zero) | bits_less(excess2, zero)
            ):
                end = count = k + 1  # every lane has fired
                break
        now, pause = times[row, end - 1], waits[row, end] if end < count else _FOREVER
        row_at = row * len(flat)
        _read_off(fired, row_at + at0, excess0, slope0, now, pause, load(flat, at0))
        _read_off(fired, row_at + at1, excess1, slope1, now, pause, load(flat, at1))
        _read_off(fired, row_at + at2, excess2, slope2, now, pause, load(flat, at2))
        begin = end


@kernel
def _sweep_block(plan: Sweep, start: int, times: Array, keys: Array, out: Array) -> int:
    rows, width = times.shape
    targets = plan.stencil.targets
    waits, counts = np.empty((rows, width)), np.empty(rows, np.int64)
    site_of = np.empty(rows, np.int64)
    for row in range(rows):
        counts[row] = _settle_order(times[row], keys[row], waits[row])
        site_of[row] = (start + row) % len(targets)
        waits[row, 0] = 0.0
        for k in range(width - 1):
            waits[row, k + 1] = times[row, k + 1] - times[row, k]
    fired = np.full((rows, len(plan.flat)), np.inf)
    for panel in range(0, len(plan.stencil.panels), _TILE):
        for row in range(rows):
            _sweep_tile(plan, panel, site_of[row], (times, waits, keys), row, counts[row], fired)
    open_count = 0
    for row in range(rows):
        sample, site = divmod(start + row, len(targets))
        for channel in range(targets.shape[1]):
            if targets[site, channel] >= 0:
                out[sample, targets[site, channel]] = fired[row, channel]
        for channel in range(targets.shape[1]):
            open_count += np.isnan(fired[row, channel])
    return open_count
