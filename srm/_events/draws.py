"""Random spike times that come out sorted, from a generator that vectorises."""

from typing import Any

import numpy as np

from srm.support.jit import Array, fused, helper, kernel, unsigned

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIX = np.array([0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)
_ONE, _ROOT_HALF = np.array([1.0, 0.5**0.5]).view(np.int64)
_ATANH = tuple(1 / k for k in range(15, 0, -2))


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
