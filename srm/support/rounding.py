"""The one rule by which both engines tell a tie from a difference. docs/model.md states it.

People type decimals, which float64 cannot hold. So times and potentials that differ only by
rounding are equal, and a decimal delay is added as a decimal, so that errors do not pile up.
"""

import math
from typing import Any

import numpy as np

from srm.support.jit import Array, helper, kernel

SAME_TIME = 2.0**-46  # times that differ by less than this share are one instant
SAME_POTENTIAL = 2.0**-40  # a potential within this share of its threshold has reached it
NEAR = 2.0**-20  # no allowance for rounding is wider than this share of the threshold
MAX_MAGNITUDE = 1e100  # of a time, a delay or a weight, so that no product overflows

# Why a neuron is looked at: at an event, just after a response has ended, or between events.
AT_EVENT, AFTER_END, BETWEEN_EVENTS = range(3)

_FLAT_SLOPE = 2.0**-44  # a slope below this share of its parts is zero
_AFTER = 1.5 * SAME_TIME
_MOMENT = 2.0**-36  # a crossing less than this share of the time ahead is located exactly

# For each binary exponent, the power of ten that moves 15 digits before the point, and the
# value from which a tenth of that power does.
_LEAST_EXPONENT = -100
_DECADES = np.floor(np.arange(_LEAST_EXPONENT, 50) * math.log10(2)).astype(int).tolist()
_SCALES = np.array([float(f"1e{14 - decade}") for decade in _DECADES])
_NEXT_DECADES = np.array([float(f"1e{decade + 1}") for decade in _DECADES])


@helper
def latest(time: float) -> float:
    """Return the last time that belongs to the same instant."""
    return time * (1 + math.copysign(SAME_TIME, time))


@helper
def earliest(time: float) -> float:
    """Return the first time that belongs to the same instant."""
    return time * (1 - math.copysign(SAME_TIME, time))


@helper
def just_after(time: float) -> float:
    """Return a time that sorts after an instant. A response ends then: its last point counts."""
    return time * (1 + math.copysign(_AFTER, time)) if time else 5e-324


@helper
def after_ends(time: float) -> float:
    """Return a time that sorts after all the ends of responses that belong to an instant."""
    return time * (1 + math.copysign(_AFTER + SAME_TIME / 4, time)) if time else 5e-324


@helper
def instant_before(time: float) -> float:
    """Undo `just_after`."""
    return time / (1 + math.copysign(_AFTER, time)) if time != 5e-324 else 0.0


@helper
def allowance(threshold: float, slope: float, time: float) -> float:
    """Return how far from the threshold a potential may be by rounding alone.

    Its weights are rounded, and so are its times, which matters more where it is steep.
    """
    of_weights = SAME_POTENTIAL * abs(threshold)
    of_times = SAME_TIME * abs(slope * time)
    return min(of_weights + of_times, NEAR * abs(threshold))


@helper
def remaining_wait(gap: float, slope: float, time: float) -> float:
    """Return when a potential fires that is only `gap` short of its threshold: mostly at once.

    One that rises through the threshold a moment later keeps its exact time.
    """
    return gap / slope if 0 < gap < slope * _MOMENT * abs(time) else 0.0


@helper
def is_flat(slope: float, parts: float) -> bool:
    """Whether a slope is just what rounding left of parts of that size, as in 0.1 + 0.2 − 0.3."""
    return abs(slope) <= _FLAT_SLOPE * parts


@helper
def _digit_scale(size: float) -> float:
    """Return the power of ten that moves 15 digits before the point, or 0 if out of range."""
    if not 1e-30 < size < 1e15:
        return 0.0
    row = (np.float64(size).view(np.int64) >> 52) - 1023 - _LEAST_EXPONENT
    return _SCALES[row] if size < _NEXT_DECADES[row] else _SCALES[row] / 10


@helper
def add_decimal(time: float, delay: float) -> float:
    """Add, and round to 15 digits. For two such decimals, that is their exact sum."""
    total = time + delay
    scale = _digit_scale(max(abs(total), delay))
    return round(total * scale) / scale if scale else total


@helper
def add_delay(time: float, delay: float, decimal: bool) -> float:
    """Add a delay, as a decimal if `has_decimal` says so of its projection."""
    return add_decimal(time, delay) if decimal else time + delay


@helper
def is_decimal(value: float) -> bool:
    """Whether a number has at most seven digits, and float64 cannot hold it, as with 0.1."""
    digits = value * _digit_scale(value) / 1e8
    short = digits > 0 and abs(digits - round(digits)) <= 2.0**-50 * digits
    return short and value * 1024 != round(value * 1024)


@helper
def is_usable(time: float) -> bool:
    """Whether a spike time is within `MAX_MAGNITUDE`, or inf for no spike."""
    return (abs(time) <= MAX_MAGNITUDE) | (time == np.inf)


@kernel
def first_unusable(times: Array) -> int:
    """Return the index of the first time that is not `is_usable`, or -1."""
    usable = 0
    for k in range(len(times)):  # a loop without an exit vectorises
        usable += is_usable(times[k])
    for k in range(len(times) if usable < len(times) else 0):
        if not is_usable(times[k]):
            return k
    return -1


@kernel
def _any_decimal(values: Array) -> bool:
    for value in values:  # noqa: SIM110  (Numba compiles no generators here)
        if is_decimal(value):
            return True
    return False


def has_decimal(delays: Any) -> bool:
    """Whether a delay, or any of an array, `is_decimal`."""
    return bool(_any_decimal(delays.ravel()) if np.ndim(delays) else is_decimal(float(delays)))
