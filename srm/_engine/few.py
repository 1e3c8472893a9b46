"""Neurons with very few linear inputs, a vector of them at a time and without sorting.

The potential at every arrival shows the first one that comes too late. The earlier ones are causal.
"""

import numpy as np

from srm._engine.crossing import FLAT, Wiring
from srm._engine.jit import Array, helper, kernel, unsigned
from srm._engine.simd import LANES, fma, load, splat, store, where_less

MAX_FAN_IN = 8
_BLOCK = 256  # neurons in a sample, and samples, whose arrivals are laid side by side
_SILENT = 1e150  # the time of no spike; inf would turn a zero weight into NaN


def as_table(wiring: Wiring) -> tuple[Array, Array, Array]:
    """Return the (fan-in, neurons) cells, weights and delays. Missing synapses never deliver."""
    shape = wiring.fan_in, wiring.rows.shape[1]
    cells, weights, delays = np.zeros(shape, np.uint32), np.zeros(shape), np.full(shape, np.inf)
    starts, place = wiring.starts.astype(np.int64), 0
    for rows, shifts in zip(wiring.rows, wiring.shifts, strict=True):
        lengths = starts[rows + 1] - starts[rows]
        for k in range(lengths.max()):
            own = lengths > k
            at = starts[rows[own]] + k
            cells[place, own] = wiring.columns[at] + shifts[own]
            weights[place, own], delays[place, own] = wiring.weights[at], wiring.delays[at]
            place += 1
    return cells[:place], weights[:place], delays[:place]


@helper
def _cross(times: Array, weights: Array, thresholds: Array, at: int, fired: Array) -> None:
    zero, silent, threshold = splat(0.0), splat(_SILENT), load(thresholds, at)
    end, start, slope, size, value = silent, zero - silent, zero, zero, zero
    for k in range(len(times)):
        time, potential = load(times, k * _BLOCK + at), zero
        for other in range(len(times)):
            lag = time - load(times, other * _BLOCK + at)
            potential = fma(
                where_less(lag, zero, zero, lag), load(weights, other * _BLOCK + at), potential
            )
        end = where_less(potential, threshold, end, where_less(time, end, time, end))
    for k in range(len(times)):
        time = load(times, k * _BLOCK + at)
        start = where_less(time, end, where_less(start, time, time, start), start)
    for k in range(len(times)):
        time = load(times, k * _BLOCK + at)
        weight = where_less(time, end, load(weights, k * _BLOCK + at), zero)
        slope, size, value = (
            slope + weight,
            fma(weight, weight, size),
            fma(start - time, weight, value),
        )
    crossing = where_less(zero, slope, start + (threshold - value) / slope, splat(np.inf))
    store(fired, at, where_less(slope * slope, size * splat(FLAT**2), splat(np.nan), crossing))


@kernel
def fill_crossings(
    table: tuple[Array, Array, Array], thresholds: Array, arrivals: Array, out: Array
) -> int:
    """Write firing times to `out`. Return how many are NaN, which marks a doubtful slope."""
    cells, weights, delays = table
    width, flat, open_count = min(len(thresholds), _BLOCK), out.reshape(-1), 0
    times, own, bars, fired = (
        np.zeros((len(cells), _BLOCK)),
        np.zeros((len(cells), _BLOCK)),
        np.ones(_BLOCK),
        np.empty(_BLOCK),
    )
    for first in range(0, len(thresholds), width):
        count = min(width, len(thresholds) - first)
        samples = _BLOCK // width
        for k in range(count * samples):
            own[:, k], bars[k] = weights[:, first + k % count], thresholds[first + k % count]
        for start in range(0, len(out), samples):
            rows = min(samples, len(out) - start)
            for k in range(len(cells)):
                for row in range(rows):
                    for j in range(unsigned(count)):
                        neuron = unsigned(first) + j
                        time = arrivals[unsigned(start + row), cells[k, neuron]] + delays[k, neuron]
                        times[k, unsigned(row * count) + j] = min(time, _SILENT)
            for at in range(0, rows * count, LANES):
                _cross(times, own, bars, at, fired)
            for row in range(rows):
                for j in range(unsigned(count)):
                    time = flat[unsigned((start + row) * len(thresholds) + first) + j] = fired[
                        unsigned(row * count) + j
                    ]
                    open_count += time != time
    return open_count
