"""Neurons with very few linear inputs, a vector of them at a time and without sorting.

The potential at every arrival shows the first one that comes too late. The earlier ones are causal.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from srm._single.arrivals import Arrivals
from srm._single.layer import Method, Traits
from srm._single.ramps import DOUBTFUL
from srm.support.jit import Array, helper, kernel, unsigned
from srm.support.rounding import NEAR
from srm.support.simd import LANES, Vector, fma, load, splat, store, where_less

_MAX_FAN_IN = 8
_BLOCK = 256  # neurons, of one sample or of several, whose arrivals are laid side by side
_SILENT = 1e150  # the time of no spike; inf would turn a zero weight into NaN


class _Synapses(NamedTuple):
    """Tables of shape (fan-in, neurons). A missing synapse has the delay inf."""

    columns: Array
    weights: Array
    delays: Array


class FewInputs(Method):
    """The potential at each arrival, from all the others."""

    @staticmethod
    def applies(traits: Traits) -> bool:
        few = 0 < traits.fan_in <= _MAX_FAN_IN
        return few and traits.ramps and not traits.decimal_synapse_delays

    def fire(self, arrivals: Arrivals, out: Array, may_decline: bool) -> int:
        return _fill_crossings(self._synapses, self.layer.thresholds, arrivals.joined, out)

    @cached_property
    def _synapses(self) -> _Synapses:
        wiring = self.layer.wiring
        shape = wiring.fan_in, wiring.rows.shape[1]
        table = _Synapses(np.zeros(shape, np.uint32), np.zeros(shape), np.full(shape, np.inf))
        starts = wiring.starts.astype(np.int64)
        place = 0
        for rows, shifts in zip(wiring.rows, wiring.shifts, strict=True):
            lengths = starts[rows + 1] - starts[rows]
            for k in range(lengths.max()):
                neurons = lengths > k
                synapses = starts[rows[neurons]] + k
                table.columns[place, neurons] = wiring.columns[synapses] + shifts[neurons]
                table.weights[place, neurons] = wiring.weights[synapses]
                table.delays[place, neurons] = wiring.delays[synapses]
                place += 1
        return table


@helper
def _first_too_late(times: Array, weights: Array, at: int, level: Vector) -> Vector:
    """Return the first arrival by which the potential has come to `level`."""
    zero = splat(0.0)
    end = splat(_SILENT)
    for k in range(len(times)):
        time = load(times, k * _BLOCK + at)
        potential = zero
        for other in range(len(times)):
            lag = time - load(times, other * _BLOCK + at)
            elapsed = where_less(lag, zero, zero, lag)
            potential = fma(elapsed, load(weights, other * _BLOCK + at), potential)
        end = where_less(potential, level, end, where_less(time, end, time, end))
    return end


@helper
def _cross(times: Array, weights: Array, thresholds: Array, at: int) -> Vector:
    """Return the firing times of the neurons from `at` on, or NaN where they are in doubt."""
    zero, doubt = splat(0.0), splat(np.nan)
    threshold = load(thresholds, at)
    end = _first_too_late(times, weights, at, threshold * splat(1 - NEAR))
    start = splat(-_SILENT)  # becomes the last causal arrival
    for k in range(len(times)):
        time = load(times, k * _BLOCK + at)
        start = where_less(time, end, where_less(start, time, time, start), start)
    value = slope = squares = zero
    for k in range(len(times)):
        time = load(times, k * _BLOCK + at)
        weight = where_less(time, end, load(weights, k * _BLOCK + at), zero)
        value = fma(start - time, weight, value)
        slope = slope + weight
        squares = fma(weight, weight, squares)
    crossing = where_less(zero, slope, start + (threshold - value) / slope, splat(np.inf))
    # A potential that only came near the threshold may be a tie.
    near_tie = where_less(end, splat(_SILENT), where_less(end, crossing, doubt, crossing), crossing)
    return where_less(slope * slope, squares * splat(DOUBTFUL**2), doubt, near_tie)


@helper
def _lay_out(synapses: _Synapses, arrivals: Array, first: int, count: int, times: Array) -> None:
    """Put the arrivals at `count` neurons from `first` on side by side, sample after sample."""
    for k in range(len(times)):
        for sample in range(len(arrivals)):
            for j in range(unsigned(count)):
                neuron = unsigned(first) + j
                time = arrivals[sample, synapses.columns[k, neuron]] + synapses.delays[k, neuron]
                times[k, unsigned(sample * count) + j] = min(time, _SILENT)


@kernel
def _fill_crossings(synapses: _Synapses, thresholds: Array, arrivals: Array, out: Array) -> int:
    """Write firing times to `out`, and return how many are NaN."""
    times = np.zeros((len(synapses.weights), _BLOCK))
    weights = np.zeros((len(synapses.weights), _BLOCK))
    block_thresholds = np.ones(_BLOCK)
    fired = np.empty(_BLOCK)
    width = min(len(thresholds), _BLOCK)
    samples = _BLOCK // width
    left_open = 0
    for first in range(0, len(thresholds), width):
        count = min(width, len(thresholds) - first)
        for place in range(count * samples):
            block_thresholds[place] = thresholds[first + place % count]
            for k in range(len(weights)):
                weights[k, place] = synapses.weights[k, first + place % count]
        for start in range(0, len(out), samples):
            rows = min(samples, len(out) - start)
            _lay_out(synapses, arrivals[start : start + rows], first, count, times)
            for at in range(0, rows * count, LANES):
                store(fired, at, _cross(times, weights, block_thresholds, at))
            for row in range(rows):
                for j in range(unsigned(count)):
                    time = fired[unsigned(row * count) + j]
                    out[unsigned(start + row), unsigned(first) + j] = time
                    left_open += np.isnan(time)
    return left_open
