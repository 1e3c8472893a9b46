"""One step of a block of neurons, and many steps at once for a block that slept."""

import math

import numpy as np

from srm._events.groups.stepped.tables import (
    BLOCK,
    SUBTRACT,
    SUBTRACT_NEXT,
    ZERO,
    ZERO_NEXT,
    Tables,
)
from srm.support.jit import Row, helper, subroutine, unsigned
from srm.support.rounding import latest


@helper
def first_step_from(time: float, dt: float) -> int:
    """Return the first step whose instant is not over at `time`."""
    step = math.ceil(time / dt)
    if latest((step - 1) * dt) >= time:
        return step - 1
    return step + (latest(step * dt) < time)


@helper
def parameters_of(group: Tables, block: int) -> Row:
    """Return a block's record."""
    return group.parameters[unsigned(min(block, len(group.parameters) - 1))]


@subroutine
def after_silence(parameters: Row, state: Row, k: int, steps: int) -> tuple[float, float]:
    """Return v and i of a block's neuron k after some steps without input or spikes.

    A step is an affine map, and so is any number of them. Its powers come from squaring.
    """
    v, i = state.v[k], state.i[k]
    v_from_v = parameters.decay[k]
    v_from_i = i_from_i = parameters.synaptic_decay[k]
    i_added = parameters.bias[k]
    v_added = i_added + parameters.drift[k]
    while steps > 0:
        if steps & 1:
            v = v_from_v * v + v_from_i * i + v_added
            i = i_from_i * i + i_added
        v_added += v_from_v * v_added + v_from_i * i_added
        i_added += i_from_i * i_added
        v_from_i *= v_from_v + i_from_i
        v_from_v *= v_from_v
        i_from_i *= i_from_i
        steps >>= 1
    return max(v, parameters.floor[k]), i


@helper
def catch_up(group: Tables, block: int, step: int) -> None:
    """Take a block that slept through the steps before `step`."""
    state = group.blocks[unsigned(block)]
    if state.step < step and not group.still:
        parameters = parameters_of(group, block)
        for k in range(BLOCK):
            state.v[k], state.i[k] = after_silence(parameters, state, k, step - state.step)
    state.step = step + 1


@helper
def update(group: Tables, block: int) -> tuple[bool, bool]:
    """Do one step. Return whether any neuron fired, and whether any could without more input."""
    parameters, state = parameters_of(group, block), group.blocks[unsigned(block)]
    reset, first = group.reset, unsigned(block * BLOCK)
    resets_next = (reset == ZERO_NEXT) | (reset == SUBTRACT_NEXT)
    fired = restless = 0
    for k in range(unsigned(BLOCK)):
        threshold, reset_to = parameters.threshold[k], parameters.reset_to[k]
        arrived = group.inbox[first + k] + state.injected[k]
        i = parameters.synaptic_decay[k] * state.i[k] + arrived + parameters.bias[k]
        v = parameters.decay[k] * state.v[k] + i + parameters.drift[k]
        before = state.spikes[k]
        v = v - before * threshold if (before > 0) & (reset == SUBTRACT_NEXT) else v
        v = reset_to if (before > 0) & (reset == ZERO_NEXT) else v
        spikes = max(np.floor(v / threshold), 0.0) if group.bursts else 1.0 * (v > threshold)
        v = v - spikes * threshold if (spikes > 0) & (reset == SUBTRACT) else v
        v = reset_to if (spikes > 0) & (reset == ZERO) else v
        v = max(v, parameters.floor[k])
        group.inbox[first + k] = 0.0
        state.v[k] = v
        state.i[k] = i
        state.spikes[k] = spikes
        rise = parameters.tail[k] * max(i - parameters.steady[k], 0.0)
        fired |= spikes > 0
        restless |= max(v, parameters.ceiling[k]) + rise >= threshold
    return fired != 0, (restless != 0) | ((fired != 0) & resets_next)
