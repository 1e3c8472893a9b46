"""The arithmetic of a potential that is straight between events, for the CPU and the GPU.

The excess is the potential minus the threshold.
"""

import numpy as np

from srm.support.jit import helper
from srm.support.rounding import NEAR, allowance, remaining_wait

DOUBTFUL = 2.0**-20  # a slope below this share of Σ|w| has lost too many digits to be trusted


@helper
def crossing_time(now: float, excess: float, slope: float) -> float:
    """Return when the potential reaches the threshold if no more spikes come."""
    if excess > 0:
        return now
    return now - excess / slope if slope > 0 else np.inf


@helper
def firing_at_instant(
    now: float, excess: float, slope: float, steepest: float, threshold: float, late: bool
) -> float:
    """Test the threshold once an instant's events are summed. Return the spike's time, or inf.

    After a `late` jump the potential only approaches its value, so a tie must not be falling.
    """
    if excess < -NEAR * threshold:
        return np.inf
    allowed = allowance(threshold, steepest, now)
    if excess < (allowed if late and slope < 0 else -allowed):
        return np.inf
    return now + remaining_wait(-excess, slope, now)


@helper
def add_exactly(total: float, error: float, size: float) -> tuple[float, float]:
    """Add to a total, and add that addition's rounding error to `error`."""
    rounded = total + size
    share = rounded - total
    return rounded, error + ((total - (rounded - share)) + (size - share))
