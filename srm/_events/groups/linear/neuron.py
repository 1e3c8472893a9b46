"""One linear neuron: receiving a spike, and forecasting its own."""

from typing import Any

import numpy as np

from srm._events.groups import driver
from srm._events.groups.linear.tables import NO_EPOCHS, LinearTables
from srm._linear.state import (
    FOREVER,
    MEMBRANE,
    SLACK,
    STEADY_LEVEL,
    STEADY_SLOPE,
    Moment,
    add_to_slot,
    has_steady_ramp,
    outlook,
    propagate,
    seek,
    settle_slope,
)
from srm.support.jit import Array, Row, helper, view
from srm.support.pinned import generic, implements
from srm.support.rounding import BETWEEN_EVENTS, SAME_TIME

_STEPS = 64  # towards a crossing, before other events get their turn


@generic
def leak_of(group: Any, neuron: int) -> float:
    """Return the rate at which a neuron's membrane relaxes, or 0 if it has none."""
    return 0.0


@helper
def threshold_above(threshold: float, rest: float, current: float) -> float:
    """Count a threshold from where the potential rests. A difference by rounding is none."""
    above = threshold - (rest + current)
    return above if abs(above) > SAME_TIME * max(abs(rest), abs(current)) else 0.0


@view
def state_of(group: LinearTables, neuron: int) -> Array:
    """Return a view of a neuron's stored state."""
    return group.states[neuron * group.width : (neuron + 1) * group.width]


@helper
def catch_up(group: LinearTables, neuron: int, time: float) -> None:
    """Move the stored state of a neuron that keeps its own time to `time`."""
    cell = group.cells[neuron]
    if cell.anchor != time:
        elapsed = time - cell.anchor
        propagate(group.channels, leak_of(group, neuron), state_of(group, neuron), elapsed)
        cell.anchor = time


@helper
def copy_state(group: LinearTables, part: Row, neuron: int, time: float, out: Array) -> None:
    """Write a neuron's state as of `time` to `out`."""
    state = state_of(group, neuron)
    for slot in range(len(state)):
        out[slot] = state[slot]
    elapsed = time - (group.cells[neuron].anchor if part.level == NO_EPOCHS else part.origin)
    if elapsed:
        propagate(group.channels, leak_of(group, neuron), out, elapsed)


@helper
def above_rest(group: LinearTables, neuron: int, time: float) -> float:
    """Return a neuron's potential, counted from where it rests. No worker may be running."""
    state = group.scratch[0, 0]
    copy_state(group, group.parts[0], neuron, time, state)
    return outlook(group.channels, leak_of(group, neuron), state, 0.0).value


@implements(driver.receive, LinearTables)
def _receive(group: LinearTables, neuron: int, shape: int, weight: float, time: float) -> None:
    catch_up(group, neuron, time)
    state, kick = state_of(group, neuron), group.kicks[shape]
    for slot in range(MEMBRANE, len(state)):
        add_to_slot(state, slot, weight * kick[slot])
    if has_steady_ramp(group.channels):
        cell, onset = group.cells[neuron], group.onsets[shape]
        cell.steepest = max(cell.steepest, abs(state[STEADY_SLOPE]))
        # A bend's time is rounded. Unless that is made up for, ended responses leave a growing sum.
        lateness = time - (time - onset) - onset
        add_to_slot(state, STEADY_LEVEL, weight * kick[STEADY_SLOPE] * lateness)


@helper
def next_crossing(
    group: LinearTables, port: Row, neuron: int, time: float, occasion: int
) -> tuple[float, bool]:
    """Forecast a neuron's crossing of its threshold, as `driver.forecast` asks."""
    cell, part, stored = group.cells[neuron], group.parts[port.worker], state_of(group, neuron)
    moment = Moment(time, occasion, cell.steepest)
    if has_steady_ramp(group.channels):
        cell.steepest = settle_slope(stored, cell.steepest)
    state = group.scratch[port.worker, 0]
    copy_state(group, part, neuron, time, state)
    if part.level == NO_EPOCHS:
        # Another arrival will probably come first, so the search begins with one step.
        horizon, steps = FOREVER, _STEPS if occasion == BETWEEN_EVENTS else 1
    else:
        horizon, steps = max(port.next_pass - time, 0.0), _STEPS
    leak, threshold = leak_of(group, neuron), group.thresholds[neuron]
    found = seek(group.channels, leak, state, threshold, moment, horizon, steps)
    stored[SLACK] = found.slack if found.wait == np.inf else -np.inf
    part.forecasts += 1
    return time + found.wait, found.fires


@helper
def begin_refractory(group: LinearTables, port: Row, neuron: int) -> None:
    """Stop arrivals from disturbing a neuron that has fired."""
    group.thresholds[neuron] = state_of(group, neuron)[SLACK] = np.inf
    group.parts[port.worker].forecasts -= 1  # the one that found the spike


@helper
def end_refractory(group: LinearTables, port: Row, neuron: int, threshold: float) -> None:
    """Give a neuron its threshold back, counted from where its potential rests."""
    group.thresholds[neuron] = threshold
    group.parts[port.worker].forecasts -= 1  # the one that follows
