"""One neuron between events, in closed form: its state later on, and its next crossing.

A state is a few numbers. Each channel holds a at its slot, and b in the next if it has a ramp,
and stands for (a + b·s)·exp(−rate·s). With `leak` = 0, the potential is the channels' sum. Else
that sum is the current I, and the potential is the `MEMBRANE` slot u, with u' = leak·(I − u).
"""

import math

import numpy as np

from srm._engine.jit import Array, fused, kernel

CHANNEL = np.dtype([("rate", "f8"), ("slot", "u8"), ("ramp", "?")], align=True)
SLACK, MEMBRANE = 0, 1  # the first slots of a state; the slack belongs to the event loop
FOREVER = 1e150  # a horizon; inf would turn a zero into NaN
_TIE = 2.0**-47  # a potential this close to the threshold has reached it
_SERIES = tuple(1 / math.factorial(k + 2) for k in reversed(range(12)))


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
def propagate(channels: Array, leak: float, state: Array, s: float) -> None:
    """Move a state on by the time `s`, which may be negative."""
    decay = math.exp(-leak * s) if leak else 1.0
    charge = 0.0
    for k in range(len(channels)):
        rate, slot, ramp = channels[k].rate, channels[k].slot, channels[k].ramp
        a, b = state[slot], state[slot + ramp] if ramp else 0.0
        if leak:
            fade, flat, rising = _filtered(leak, rate, s, decay)
            charge += a * flat + b * rising
        else:
            fade = math.exp(-rate * s) if rate else 1.0
        state[slot + ramp] = b * fade
        state[slot] = (a + b * s) * fade
    state[MEMBRANE] = state[MEMBRANE] * decay + leak * charge


@fused
def _peak(a: float, b: float, rate: float, horizon: float) -> float:
    """Bound (a + b·s)·exp(−rate·s) from above, up to the horizon."""
    top = max(a, a * max(1 - rate * horizon, 0.0))
    return top + b * min(horizon, 1 / (math.e * rate)) if b > 0 else top


@fused
def outlook(
    channels: Array, leak: float, state: Array, horizon: float
) -> tuple[float, float, float, float]:
    """Return the potential and its slope, and upper bounds on it and its curvature from now on."""
    value = slope = top = bend = 0.0
    for k in range(len(channels)):
        rate, slot, ramp = channels[k].rate, channels[k].slot, channels[k].ramp
        a, b = state[slot], state[slot + ramp] if ramp else 0.0
        value += a
        slope += b - rate * a
        top += _peak(a, b, rate, horizon)
        bend += _peak(rate * (rate * a - 2 * b), rate * rate * b, rate, horizon)
    if not leak:
        return value, slope, top, bend
    # The membrane relaxes towards the current, and so does each of its derivatives.
    u, share = state[MEMBRANE], min(leak * horizon, 1.0)
    du = leak * (value - u)
    ddu = leak * (slope - du)
    return u, du, u + max(top - u, 0.0) * share, ddu + max(bend - ddu, 0.0) * share


@fused
def seek(
    channels: Array, leak: float, state: Array, bar: float, horizon: float, steps: int
) -> tuple[float, bool, float]:
    """Approach the first time when the potential reaches `bar`. This overwrites `state`.

    Each step goes to where a parabola above the potential meets the bar, so it cannot pass a
    crossing, and converges like Newton's method. Returns (wait, crossed, slack): nothing happens
    before `wait`, which is inf if nothing does before the horizon. The potential stays at least
    `slack` below the bar until the horizon.
    """
    wait = slack = 0.0
    for step in range(steps):
        left = horizon - wait
        value, slope, top, bend = outlook(channels, leak, state, left)
        gap, bend = bar - value, max(bend, 0.0)
        if gap <= _TIE * abs(bar):
            return wait, True, slack
        room = min(bar - top, gap) if step == 0 else 0.0
        if step == 0:
            room = max(room, min(gap, gap - (slope + bend * left / 2) * left))
            slack = room - 2 * _TIE * abs(bar)
        if room > 0 or top < bar:
            return np.inf, False, slack
        root = math.sqrt(slope * slope + 2 * bend * gap)
        stride = 2 * gap / (slope + root) if slope > 0 else (root - slope) / bend
        if not stride < left:
            return np.inf, False, slack
        if wait + stride == wait or (slope > 0 and not leak and _is_straight(channels)):
            return wait + stride, True, slack
        wait += stride
        if step + 1 < steps:
            propagate(channels, leak, state, stride)
    return wait, False, slack


@fused
def _is_straight(channels: Array) -> bool:
    return len(channels) == 1 and channels[0].rate == 0


@fused
def receive_one(state: Array, slot: int, added: float) -> None:
    """Add to one slot. A sum that cancels to rounding error is 0, so that a kernel can end."""
    total = state[slot] + added
    state[slot] = total if abs(total) > _TIE * abs(added) else 0.0


@fused
def receive(state: Array, kick: Array, weight: float) -> None:
    """Add an arrival."""
    for slot in range(MEMBRANE, len(state)):
        receive_one(state, slot, weight * kick[slot])


@kernel
def unit_responses(channels: Array, leak: float, width: int, times: Array) -> Array:
    """Return, for each time, the matrix that moves a state on by it."""
    moved = np.zeros((len(times), width, width))
    for k, time in enumerate(times):
        for slot in range(MEMBRANE, width):
            moved[k, slot, slot] = 1.0
            propagate(channels, leak, moved[k, slot], time)
    return moved.transpose(0, 2, 1)
