"""One neuron between events, in closed form: its state later on, and its next crossing.

A state is a few numbers. It has a channel for each time constant of the neuron's responses. A
channel holds a at its slot, and b in the next slot if it has a ramp, and stands for
(a + b·s)·exp(−rate·s). With `leak` = 0, the potential is the sum of the channels. Otherwise that
sum is the current I, and the potential is the `MEMBRANE` slot u, with u' = leak·(I − u).
"""

import math
from typing import NamedTuple

import numpy as np

from srm.support.jit import Array, fused, kernel
from srm.support.rounding import (
    AFTER_END,
    BETWEEN_EVENTS,
    SAME_POTENTIAL,
    allowance,
    is_flat,
    latest,
    remaining_wait,
)

CHANNEL = np.dtype([("rate", "f8"), ("slot", "u8"), ("ramp", "?")], align=True)

# The slots of a state. The event engine keeps a bound in the first. A channel that does not decay
# comes before the others, so its a and b, if it has them, are at fixed places.
SLACK, MEMBRANE, STEADY_LEVEL, STEADY_SLOPE = range(4)

FOREVER = 1e150  # a horizon; inf would turn a zero into NaN
_ALL_STEPS = 1 << 16  # towards one crossing; only a graze takes more than a few
_SERIES = tuple(1 / math.factorial(k + 2) for k in reversed(range(12)))


class Outlook(NamedTuple):
    """A potential now, and bounds on it up to a horizon."""

    value: float
    slope: float
    curvature: float
    top_value: float
    top_curvature: float


class Moment(NamedTuple):
    """When a search for the next crossing begins."""

    time: float
    occasion: int  # AT_EVENT, AFTER_END or BETWEEN_EVENTS
    steepest: float  # the largest slope of the ramps that led here


class Forecast(NamedTuple):
    """What a search found."""

    wait: float  # nothing happens before this has passed; inf if nothing does before the horizon
    fires: bool  # whether the neuron fires then, or needs another look
    slack: float  # if the wait is inf, the potential stays at least this far below the threshold


@fused
def _filtered(leak: float, rate: float, s: float, decay: float) -> tuple[float, float, float]:
    """Return exp(−rate·s), and its and s·exp(−rate·s)'s convolutions with exp(−leak·s)."""
    z = (leak - rate) * s
    if abs(z) > 0.25:
        fade = math.exp(-rate * s)
        flat = (fade - decay) / (leak - rate)
        return fade, flat, (s * fade - flat) / (leak - rate)
    second = 0.0  # (exp(z) − 1 − z) / z², which stays accurate for equal time constants
    for coefficient in _SERIES:
        second = second * z + coefficient
    first = 1 + z * second
    fade = decay * (1 + z * first) if rate else 1.0
    return fade, decay * s * first, decay * s * s * (first - second)


@fused
def _coefficients(channels: Array, k: int, state: Array) -> tuple[float, float]:
    """Return a channel's a and b."""
    slot, ramp = channels[k].slot, channels[k].ramp
    return state[slot], state[slot + ramp] if ramp else 0.0


@fused
def propagate(channels: Array, leak: float, state: Array, s: float) -> None:
    """Move a state on by the time `s`, which may be negative."""
    decay = math.exp(-leak * s) if leak else 1.0
    charge = 0.0
    for k in range(len(channels)):
        rate = channels[k].rate
        a, b = _coefficients(channels, k, state)
        if leak:
            fade, flat, rising = _filtered(leak, rate, s, decay)
            charge += a * flat + b * rising
        else:
            fade = math.exp(-rate * s) if rate else 1.0
        # Without a ramp both go to one slot, where the second stays.
        state[channels[k].slot + channels[k].ramp] = b * fade
        state[channels[k].slot] = (a + b * s) * fade
    state[MEMBRANE] = state[MEMBRANE] * decay + leak * charge


@fused
def _peak(a: float, b: float, rate: float, horizon: float) -> float:
    """Bound (a + b·s)·exp(−rate·s) from above, up to the horizon."""
    top = max(a, a * max(1 - rate * horizon, 0.0))
    if b <= 0:
        return top
    return top + b * (min(horizon, 1 / (math.e * rate)) if rate else horizon)


@fused
def outlook(channels: Array, leak: float, state: Array, horizon: float) -> Outlook:
    """Describe a state's potential."""
    value = slope = curvature = top_value = top_curvature = 0.0
    for k in range(len(channels)):
        rate = channels[k].rate
        a, b = _coefficients(channels, k, state)
        value += a
        slope += b - rate * a
        curvature += rate * (rate * a - 2 * b)
        top_value += _peak(a, b, rate, horizon)
        top_curvature += _peak(rate * (rate * a - 2 * b), rate * rate * b, rate, horizon)
    if not leak:
        return Outlook(value, slope, curvature, top_value, top_curvature)
    # The membrane relaxes towards the current, and so does each of its derivatives.
    share = min(leak * horizon, 1.0)
    u = state[MEMBRANE]
    du = leak * (value - u)
    ddu = leak * (slope - du)
    top_u = u + max(top_value - u, 0.0) * share
    top_ddu = ddu + max(top_curvature - ddu, 0.0) * share
    return Outlook(u, du, ddu, top_u, top_ddu)


@fused
def has_steady_ramp(channels: Array) -> bool:
    """Whether a state has a `STEADY_SLOPE`."""
    return len(channels) > 0 and channels[0]["rate"] == 0 and channels[0]["ramp"]


@fused
def _only_approaches(channels: Array, leak: float, state: Array, threshold: float) -> bool:
    """Whether the potential tends to the threshold itself, which must not count as reaching it."""
    if len(channels) == 0 or channels[0].rate != 0:
        return False
    level, slope = _coefficients(channels, 0, state)
    if slope != 0 or abs(level - threshold) > SAME_POTENTIAL * abs(threshold):
        return False
    decaying = 0.0
    for k in range(1, len(channels)):
        decaying += state[channels[k].slot]
    return leak > 0 or decaying < 0


@fused
def _last_stride(gap: float, now: Outlook, band: float) -> float:
    """From just below the threshold, return the wait to the crossing, or to a peak that touches."""
    if gap <= 0 or now.slope <= 0:
        return 0.0
    discriminant = now.slope * now.slope + 2 * now.curvature * gap
    if now.curvature < 0 and discriminant <= -2 * now.curvature * band:
        return -now.slope / now.curvature
    return 2 * gap / (now.slope + math.sqrt(discriminant))


@fused
def _safe_stride(gap: float, now: Outlook) -> float:
    """Return the wait until a parabola that lies above the potential has risen by `gap`."""
    bend = max(now.top_curvature, 0.0)
    root = math.sqrt(now.slope * now.slope + 2 * bend * gap)
    if now.slope > 0:
        return 2 * gap / (now.slope + root)
    return (root - now.slope) / bend if bend else np.inf


@fused
def _clearance(threshold: float, now: Outlook, horizon: float) -> float:
    """Return how far the potential is sure to stay below the threshold, by the better bound."""
    gap = threshold - now.value
    rise = (now.slope + max(now.top_curvature, 0.0) * horizon / 2) * horizon
    return min(gap, max(threshold - now.top_value, gap - rise))


@fused
def seek(
    channels: Array,
    leak: float,
    state: Array,
    threshold: float,
    moment: Moment,
    horizon: float,
    steps: int,
) -> Forecast:
    """Approach the first time when the potential reaches the threshold. This overwrites `state`.

    Each step goes to where a parabola above the potential meets the threshold, so it cannot pass a
    crossing, and converges like Newton's method.
    """
    now = outlook(channels, leak, state, horizon)
    allowed = allowance(threshold, max(abs(now.slope), moment.steepest), moment.time)
    falling_away = moment.occasion == AFTER_END and now.slope < 0
    if falling_away or _only_approaches(channels, leak, state, threshold):
        threshold += 2 * allowed
    if moment.occasion != BETWEEN_EVENTS and threshold - now.value <= allowed:
        return Forecast(remaining_wait(threshold - now.value, now.slope, moment.time), True, 0.0)
    band = SAME_POTENTIAL * abs(threshold)
    clearance = _clearance(threshold, now, horizon)
    never = Forecast(np.inf, False, clearance - 2 * allowed)
    if clearance > band:
        return never
    straight = leak == 0 and len(channels) == 1 and channels[0].rate == 0
    wait = 0.0
    for step in range(steps):
        if step:
            now = outlook(channels, leak, state, horizon - wait)
        gap = threshold - now.value
        stride = _last_stride(gap, now, band) if gap <= band else _safe_stride(gap, now)
        if now.top_value < threshold - band or not stride < horizon - wait:
            return never
        if gap <= band or straight or wait + stride == wait:
            return Forecast(wait + stride, True, 0.0)
        wait += stride
        if step + 1 < steps:
            propagate(channels, leak, state, stride)
    return Forecast(wait, False, 0.0)


@fused
def firing_before(
    channels: Array, state: Array, trial: Array, threshold: float, moment: Moment, following: float
) -> float:
    """Return the spike's time if it comes before the `following` instant, and else inf.

    `trial` is room for a copy of the state.
    """
    for slot in range(len(state)):
        trial[slot] = state[slot]
    horizon = min(following - moment.time, FOREVER)
    wait = seek(channels, 0.0, trial, threshold, moment, horizon, _ALL_STEPS).wait
    spike = moment.time + wait
    return spike if wait == 0 or latest(spike) < following else np.inf


@fused
def add_to_slot(state: Array, slot: int, added: float) -> None:
    """Add to one slot. A sum that cancels to rounding error is 0, so that a response can end."""
    total = state[slot] + added
    state[slot] = 0.0 if is_flat(total, abs(added)) else total


@fused
def settle_slope(state: Array, steepest: float) -> float:
    """After an instant, zero what rounding left of ended ramps. Return the new `steepest`."""
    if is_flat(state[STEADY_SLOPE], steepest):
        state[STEADY_SLOPE] = 0.0
        return 0.0
    return max(steepest, abs(state[STEADY_SLOPE]))


@kernel
def propagate_each(channels: Array, leaks: Array, states: Array, elapsed: Array) -> None:
    """Move each row of `states` on by its own time."""
    for k in range(len(states)):
        if elapsed[k]:
            propagate(channels, leaks[k], states[k], elapsed[k])
