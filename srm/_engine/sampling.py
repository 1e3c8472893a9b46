"""Random draws that come out sorted: connections, and Poisson spikes."""

from typing import Any

import numpy as np

from srm._engine.jit import Array, fused, helper, kernel, unsigned
from srm._engine.order import insert_in_order

_GOLDEN, _MIX = (
    np.uint64(0x9E3779B97F4A7C15),
    np.array([0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64),
)
_ONE, _ROOT_HALF = np.array([1.0, 0.5**0.5]).view(np.int64)
_ATANH = tuple(1 / k for k in range(15, 0, -2))


@kernel
def choose_rows(starts: Array, choices: Array, size: int, rng: np.random.Generator) -> Array:
    """Fill each CSR row with different columns, ascending, by Floyd's algorithm.

    A row with fewer than `size` choices leaves out the column of its own number.
    """
    columns = np.empty(starts[-1], np.int32)
    taken = np.zeros(size, np.bool_)
    drawn, places = np.empty(size + 1, np.int32), np.empty(size + 2, np.int32)
    for row, total in enumerate(choices):
        own = columns[starts[row] : starts[row + 1]]
        count, per_column = len(own), len(own) / max(total, 1)
        places[: count + 2] = 0
        for k in range(count):
            top = total - count + k
            column = int(rng.random() * (top + 1))
            drawn[k] = top if taken[column] else column
            taken[drawn[k]] = True
            places[int(drawn[k] * per_column) + 1] += 1
        for k in range(count):
            places[k + 1] += places[k]
        for column in drawn[:count]:  # a bucket sort, with about one column per bucket
            bucket = int(column * per_column)
            own[places[bucket]] = column + (total < size and column >= row)
            places[bucket] += 1
            taken[column] = False
        insert_in_order(own, drawn, count, 1)
    return columns


@helper
def _random_bits(key: int, counter: int) -> int:
    """SplitMix64, which needs no state, so a loop over counters vectorises."""
    bits = key + unsigned(counter) * _GOLDEN
    bits = (bits ^ bits >> unsigned(30)) * _MIX[0]
    bits = (bits ^ bits >> unsigned(27)) * _MIX[1]
    return bits ^ bits >> unsigned(31)


@helper
def _uniform(bits: int) -> float:
    """Return a number in (0, 1]."""
    return 2 - np.int64(np.int64(bits >> unsigned(12)) | _ONE).view(np.float64)


@fused
def _log(x: float) -> float:
    """The logarithm to 13 digits, in operations that vectorise."""
    exponent = (np.float64(x).view(np.int64) - _ROOT_HALF) >> 52
    mantissa = np.int64(np.float64(x).view(np.int64) - (exponent << 52)).view(np.float64)
    z, series = (mantissa - 1) / (mantissa + 1), 0.0
    for coefficient in _ATANH:
        series = series * (z * z) + coefficient
    return 2 * z * series + np.int32(exponent) * np.log(2.0)


@kernel
def draw_spikes(key: Any, start: float, length: float, n: int, times: Array, picks: Array) -> None:
    """Fill `times` with sorted uniform times of a span, and `picks` with numbers below `n`."""
    count, total = len(times), 0.0
    for k in range(count):
        times[k] = -_log(_uniform(_random_bits(key, k)))
    for k in range(count):
        picks[k] = np.int32((1 - _uniform(_random_bits(key, count + k))) * n)
    for k in range(count):  # sums of exponential gaps, scaled, are sorted uniform numbers
        total += times[k]
        times[k] = total
    scale = length / (total - _log(_uniform(_random_bits(key, 2 * count))))
    last = np.nextafter(start + length, -np.inf)
    for k in range(count):
        times[k] = min(start + times[k] * scale, last)
