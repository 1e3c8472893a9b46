"""Epochs, which let most arrivals skip the exact treatment of their neuron.

In an epoch, every state is stored as of the epoch's origin, so an arrival adds one shared vector
to each target. A state's *slack* is how far its potential is sure to stay below the threshold in
this epoch. Only a neuron without slack needs a forecast. The bound on a potential is the higher end
of its chord, plus the most that it can bend away from the chord.
"""

import math

import numpy as np

from srm._events.groups import driver
from srm._events.groups.linear.neuron import catch_up, leak_of
from srm._events.groups.linear.tables import LEVELS, NO_EPOCHS, SEGMENTS, LinearTables
from srm._events.ports import disturb
from srm._events.tables import Traffic
from srm._linear.layout import StateLayout
from srm._linear.state import MEMBRANE, SLACK, propagate
from srm.support.jit import Array, Row, fused, helper, signed, subroutine, unsigned
from srm.support.pinned import implements
from srm.support.rounding import SAME_POTENTIAL
from srm.support.simd import ORDERS

_EPOCHS_PER_REVIEW = 16
_FORECAST_PRICE = 48  # in passes over one neuron
_MARGIN = 4 * SAME_POTENTIAL  # of the threshold: room for rounding in the slack
_POINTS = 17  # on which a smooth curvature is measured


def slot_bounds(layout: StateLayout, leak: float, longest: float) -> Array:
    """Return (LEVELS, width, 3): each slot's share in an epoch's start, end and bend."""
    matrix, readout = layout.system(leak)
    lengths = longest / 2.0 ** np.arange(LEVELS)
    moves = layout.moves(leak, lengths[:, None] * np.linspace(0, 1, _POINTS))
    curvature = np.abs(readout @ matrix @ matrix @ moves).max(axis=1)
    bends = curvature * lengths[:, None] ** 2 / 8 * 1.02 + SAME_POTENTIAL * readout
    return np.stack([readout @ moves[:, 0], readout @ moves[:, -1], bends], axis=-1)


def kick_gains(kicks: Array, bounds: Array) -> Array:
    """Return (shapes, LEVELS, 2): each kick's least and greatest effect within an epoch."""
    start, end, bend = bounds.transpose(2, 1, 0)
    ends = kicks @ start, kicks @ end
    bends = np.abs(kicks) @ bend
    return np.stack([np.minimum(*ends) - bends, np.maximum(*ends) + bends], axis=-1)


def kick_series(kicks: Array, layout: StateLayout, leak: float, longest: float) -> Array:
    """Return each kick as of the epoch's origin, as a Taylor series in each segment's time.

    Slots come in pairs, whose coefficients alternate, with the highest order first.
    """
    segment = longest / SEGMENTS
    step = -segment * layout.system(leak)[0]
    powers = [np.linalg.matrix_power(step, k) / math.factorial(k) for k in range(ORDERS)]
    backward = layout.moves(leak, -segment * (np.arange(SEGMENTS)[:, None] + 0.5)) @ powers[::-1]
    by_pair = backward.reshape(SEGMENTS, ORDERS, -1, 2, layout.width)
    series = np.einsum("sopij,rj->rspoi", by_pair, kicks)
    return np.ascontiguousarray(series).reshape(len(kicks), SEGMENTS, layout.width * ORDERS)


@fused
def _move_and_bound(
    group: LinearTables, traffic: Traffic, port: Row, time: float, width: int
) -> None:
    """Apply the matrix in the scratch rows to every state, and work out each one's slack."""
    states, thresholds = group.states, group.thresholds
    move, bounds = group.scratch[port.worker, 1:], group.bounds[group.next_level[0]]
    for neuron in range(unsigned(port.low), unsigned(port.high)):
        at = signed(neuron) * width
        start = end = bend = 0.0
        for slot in range(MEMBRANE, width):
            value = 0.0
            for source in range(slot, width):  # a slot feeds only those before it
                value += move[source, slot] * states[unsigned(at + source)]
            states[unsigned(at + slot)] = value
            start += bounds[slot, 0] * value
            end += bounds[slot, 1] * value
            bend += bounds[slot, 2] * abs(value)
        slack = thresholds[neuron] * (1 - _MARGIN if thresholds[neuron] > 0 else 1 + _MARGIN)
        slack -= max(start, end) + bend
        was_due = states[unsigned(at + SLACK)] == -np.inf
        states[unsigned(at + SLACK)] = slack
        if slack <= 0 or was_due:
            disturb(traffic, port, group.cells, signed(neuron), time)


@helper
def _bring_each_to(group: LinearTables, traffic: Traffic, port: Row, time: float) -> None:
    """Before or after a time without epochs, move the states one by one."""
    part = group.parts[port.worker]
    for neuron in range(port.low, port.high):
        if part.level != NO_EPOCHS:
            group.cells[neuron].anchor = part.origin
        catch_up(group, neuron, time)
        if group.next_level[0] == NO_EPOCHS:
            disturb(traffic, port, group.cells, neuron, time)
    part.origin = time


@subroutine
def _begin_epoch(group: LinearTables, traffic: Traffic, port: Row, time: float) -> float:
    part, level = group.parts[port.worker], group.next_level[0]
    if NO_EPOCHS in (part.level, level):
        _bring_each_to(group, traffic, port, time)
    if level != NO_EPOCHS:
        for slot in range(MEMBRANE, group.width):
            unit = group.scratch[port.worker, 1 + slot]
            for k in range(group.width):
                unit[k] = k == slot
            propagate(group.channels, leak_of(group, 0), unit, time - part.origin)
        if group.width == 2:  # constant widths unroll
            _move_and_bound(group, traffic, port, time, 2)
        elif group.width == 4:
            _move_and_bound(group, traffic, port, time, 4)
        else:
            _move_and_bound(group, traffic, port, time, group.width)
    part.origin, part.level = time, level
    part.passes += port.high - port.low
    if level == NO_EPOCHS:
        return np.inf
    return max(time + _epoch_length(group), np.nextafter(time, np.inf))


@implements(driver.make_pass, LinearTables)
def _make_pass(group: LinearTables, traffic: Traffic, port: Row, time: float) -> float:
    return _begin_epoch(group, traffic, port, time)


@helper
def _epoch_length(group: LinearTables) -> float:
    return group.longest_epoch / (1 << max(group.next_level[0], 0))


@implements(driver.review, LinearTables)
def _review(group: LinearTables, traffic: Traffic, index: int, time: float) -> float:
    """Balance passes against needless forecasts. The counts do not depend on the threads."""
    passes = forecasts = arrivals = 0
    for part in group.parts:
        passes += part.passes
        forecasts += part.forecasts
        arrivals += part.arrivals
        part.passes = part.forecasts = part.arrivals = 0
    level = group.next_level[0]
    # What forecasts for all arrivals would cost, relative to the passes.
    benefit = arrivals * _FORECAST_PRICE / (_EPOCHS_PER_REVIEW * len(group.cells))
    if level == NO_EPOCHS and benefit > 2:
        level = LEVELS // 2
        for worker in range(len(group.parts)):
            port = traffic.ports[worker, index]
            port.due = port.next_pass = time
    elif forecasts > arrivals + 2 * len(group.cells):
        level = NO_EPOCHS  # potentials hover at their thresholds, where no bound can help
    elif level != NO_EPOCHS and forecasts * _FORECAST_PRICE > 2 * passes:
        level = min(level + 1, LEVELS - 1)
    elif level != NO_EPOCHS and 2 * forecasts * _FORECAST_PRICE < passes:
        level -= level > 0 or benefit < 0.5
    group.next_level[0] = level
    idle = abs(time) / 1024 if level == NO_EPOCHS and not arrivals else 0.0
    return time + max(_EPOCHS_PER_REVIEW * _epoch_length(group), idle)
