"""The shared sweep: neurons that see their spikes in one order advance together, in registers.

Each lane carries `excess`, its potential minus its threshold, and that potential's slope. Once
the excess is ≥ 0 the lane ignores further spikes, so its crossing can be read off afterwards. The
threshold is lowered by a margin for rounding, so that a potential that only touches it fires; the
crossing is still read off at the true threshold.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from srm._network.convolution import Convolution
from srm._network.stencil import Stencil, pack_dense
from srm._single.arrivals import Arrivals
from srm._single.layer import Method, Traits
from srm._single.ramps import DOUBTFUL
from srm.support.jit import Array, helper, kernel, unsigned
from srm.support.rounding import NEAR, SAME_POTENTIAL
from srm.support.simd import (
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
from srm.support.sorting import SHORT, insert_in_order, sort_by_time

_TILE = 3  # panels swept together
_BLOCK_SPIKES = 1 << 14  # spikes sorted at a time, so that they stay in the L2 cache
_BLOCK_ROWS = 128  # but enough sites to share each pass over the weights
_FOREVER = 1e300  # the wait after the last spike; inf would turn a zero slope into NaN
_STRETCH = 1024.0  # reading a crossing off at a time this many times larger loses too many digits
_TIME_ERROR = 2.0**-50  # of Σ|w|·|t|: what the rounding of times can add to a potential
_EXPONENT = 0x7FF << 52  # the bits of a float64 that round it down to a power of two
_WIDE_MARGIN = 2.0**-32  # of the threshold: a wider margin could take a near miss for a tie


class _Weights(NamedTuple):
    """A layer whose weights are one stencil. Channels are padded to whole vectors."""

    stencil: Stencil
    thresholds: Array  # (sites, channels)
    scales: Array  # the thresholds, rounded down to powers of two so that a margin adds exactly
    doubtful_slopes: Array  # (channels,) a smaller slope may be rounding error
    steepness: float  # the largest Σ|w| / threshold


class _Spikes(NamedTuple):
    """A block of rows, each with the spikes of one site in one sample, in time order."""

    times: Array
    waits: Array  # since the spike before
    taps: Array
    counts: Array  # (rows,)
    sites: Array  # (rows,)
    margins: Array  # (rows,) as a share of the threshold


class Sweep(Method):
    """One sort for each sample, then about three matrix products."""

    @staticmethod
    def applies(traits: Traits) -> bool:
        return traits.ramps and traits.one_stencil and not traits.synapse_delays

    def fire(self, arrivals: Arrivals, out: Array, may_decline: bool) -> int:
        first, last = arrivals.span
        margins, widest = _margins(first, last, self._weights.steepness)
        left_open = self._sweep(arrivals.joined, first, last, margins, out)
        # Where late times make the margin wide, the neurons for which it mattered are left open.
        if widest > _WIDE_MARGIN:
            wide = np.flatnonzero(margins > _WIDE_MARGIN)
            strict = np.empty((len(wide), out.shape[1]))
            self._sweep(arrivals.joined[wide], first[wide], last[wide], np.zeros(len(wide)), strict)
            out[wide] = np.where(np.isclose(out[wide], strict, 2.0**-44, 0), strict, np.nan)
            return int(np.isnan(out).sum())
        return left_open

    def _sweep(self, arrivals: Array, first: Array, last: Array, margins: Array, out: Array) -> int:
        stencil = self._weights.stencil
        rows = len(arrivals) * len(stencil.sites)
        block = max(_BLOCK_SPIKES // len(stencil.taps), _BLOCK_ROWS)
        left_open = 0
        for start in range(0, rows, block):
            times = np.empty((min(block, rows - start), len(stencil.taps)))
            keys = np.empty(times.shape, np.uint32)
            _make_keys(stencil, arrivals, first, last, start, times, keys)
            keys.sort()  # NumPy's vector sort of 32-bit keys is several times faster than argsort
            left_open += _sweep_block(self._weights, start, times, keys, margins, out)
        return left_open

    @cached_property
    def _weights(self) -> _Weights:
        layer = self.layer
        only = layer.incoming[0].weights
        is_convolution = isinstance(only, Convolution)
        stencil = only.packed() if is_convolution else pack_dense(layer.dense_weights())
        thresholds = np.ones((len(stencil.sites), len(stencil.panels) * LANES))
        thresholds[:, : stencil.targets.shape[1]] = layer.thresholds[stencil.targets]
        total_weights = np.abs(stencil.panels).sum(axis=1).ravel()
        return _Weights(
            stencil=stencil,
            thresholds=thresholds,
            scales=np.ldexp(0.5, np.frexp(thresholds)[1]),
            doubtful_slopes=DOUBTFUL * total_weights,
            steepness=float((total_weights / thresholds.min(axis=0)).max()),
        )


@kernel
def _margins(first: Array, last: Array, steepness: float) -> tuple[Array, float]:
    """Return each sample's margin, a power of two, and the widest of them."""
    margins = np.empty(len(first))
    widest = 0.0
    for sample in range(len(first)):
        size = max(-first[sample], last[sample], 0.0)
        needed = min(max(SAME_POTENTIAL, _TIME_ERROR * steepness * size), NEAR)
        margins[sample] = 2 * np.int64(np.float64(needed).view(np.int64) & _EXPONENT).view(
            np.float64
        )
        widest = max(widest, margins[sample])
    return margins, widest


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
def _start(weights: _Weights, at: int, margin: Vector) -> Vector:
    """Return the excess before any spike."""
    return margin * load(weights.scales, at) - load(weights.thresholds, at)


@helper
def _read_off(
    excess: Vector, slope: Vector, margin: Vector, doubtful: Vector, now: float, wait: float
) -> Vector:
    """Return the crossings up to `wait` after `now`: inf for none, and NaN where in doubt."""
    crossing = splat(now) - (excess - margin) / slope
    crossing = where_less(slope * slope, doubtful * doubtful, splat(np.nan), crossing)
    if wait == _FOREVER:  # a slope that seems to be 0 or less may be in doubt too
        return where_less(slope, splat(-0.5) * doubtful, splat(np.inf), crossing)
    return where_negative(fma(slope, splat(wait), excess), splat(np.inf), crossing)


@helper
def _sweep_tile(weights: _Weights, panel: int, spikes: _Spikes, row: int, fired: Array) -> None:
    """Sweep one row's spikes through `_TILE` panels, of which the last ones may be repeats."""
    panels, channels = weights.stencil.panels, len(weights.doubtful_slopes)
    times, waits, taps = spikes.times, spikes.waits, spikes.taps
    count, width = spikes.counts[row], times.shape[1]
    zero, margin = splat(0.0), splat(spikes.margins[row])
    site_at = spikes.sites[row] * channels
    at0 = panel * LANES
    at1 = min(panel + 1, len(panels) - 1) * LANES
    at2 = min(panel + 2, len(panels) - 1) * LANES
    excess0 = _start(weights, site_at + at0, margin)
    excess1 = _start(weights, site_at + at1, margin)
    excess2 = _start(weights, site_at + at2, margin)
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
        now = times[row, end - 1]
        pause = waits[row, end] if end < count else _FOREVER
        _record(weights, spikes, row, at0, (excess0, slope0), (now, pause), fired)
        _record(weights, spikes, row, at1, (excess1, slope1), (now, pause), fired)
        _record(weights, spikes, row, at2, (excess2, slope2), (now, pause), fired)
        begin = end


@helper
def _record(
    weights: _Weights,
    spikes: _Spikes,
    row: int,
    at: int,
    line: tuple[Vector, Vector],
    span: tuple[float, float],
    fired: Array,
) -> None:
    """Note a panel's crossings on its (excess, slope) line in a (now, wait) span, if the first."""
    channels = len(weights.doubtful_slopes)
    margin = splat(spikes.margins[row]) * load(weights.scales, spikes.sites[row] * channels + at)
    crossing = _read_off(line[0], line[1], margin, load(weights.doubtful_slopes, at), *span)
    earlier = load(fired, row * channels + at)
    store(fired, row * channels + at, where_less(splat(_FOREVER), earlier, crossing, earlier))


@kernel
def _sweep_block(
    weights: _Weights, start: int, times: Array, keys: Array, margins: Array, out: Array
) -> int:
    """Fire the rows from `start` on, whose keys are sorted. Return how many results are NaN."""
    rows, width = times.shape
    targets = weights.stencil.targets
    spikes = _Spikes(
        times=times,
        waits=np.empty((rows, width)),
        taps=keys,
        counts=np.empty(rows, np.int64),
        sites=np.empty(rows, np.int64),
        margins=np.empty(rows),
    )
    waits = spikes.waits
    for row in range(rows):
        sample, spikes.sites[row] = divmod(start + row, len(targets))
        spikes.margins[row] = margins[sample]
        spikes.counts[row] = _settle_order(times[row], keys[row], waits[row])
        waits[row, 0] = 0.0
        for k in range(width - 1):
            waits[row, k + 1] = times[row, k + 1] - times[row, k]
    fired = np.full((rows, len(weights.doubtful_slopes)), np.inf)
    for panel in range(0, len(weights.stencil.panels), _TILE):
        for row in range(rows):
            _sweep_tile(weights, panel, spikes, row, fired)
    left_open = 0
    for row in range(rows):
        sample, site = divmod(start + row, len(targets))
        for channel in range(targets.shape[1]):
            if targets[site, channel] >= 0:
                out[sample, targets[site, channel]] = fired[row, channel]
        for channel in range(targets.shape[1]):
            left_open += np.isnan(fired[row, channel])
    return left_open
