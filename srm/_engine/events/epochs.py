"""Epochs, which let most arrivals skip the exact treatment of their neuron.

In a framed group, every state is stored as of the epoch's origin, so an arrival adds one shared
vector to each target. A state's slack is how far its potential is sure to stay below the bar in
this epoch. Only a neuron without slack is predicted. The bound is the higher end of the potential's
chord plus its bend: `frames` holds each slot's weight in the start, the end and the bend.
"""

import numpy as np

from srm._engine.dynamics import MEMBRANE, SLACK, propagate
from srm._engine.events.neurons import catch_up, channels_of, mark_dirty
from srm._engine.events.tables import LEVELS, UNFRAMED, Neurons, Row, Worker
from srm._engine.jit import fused, helper, signed, subroutine, unsigned

EPOCHS_PER_REVIEW = 16
_PREDICTION_PRICE = 48  # in passes over one neuron
_MARGIN = 2.0**-40  # of the bar: room for rounding in the slack


@fused
def _move_and_bound(neurons: Neurons, worker: Worker, desk: Row, index: int, width: int) -> None:
    group, part = neurons.groups[index], neurons.parts[worker.number, index]
    states, bars = neurons.states[group.first_state :], neurons.bars[group.first_cell :]
    moved, frame = worker.scratch[1:], neurons.frames[group.frames, group.level]
    for neuron in range(unsigned(part.low), unsigned(part.high)):
        at = signed(neuron) * width
        start = end = bend = 0.0
        for slot in range(MEMBRANE, width):
            value = 0.0
            for source in range(slot, width):  # a slot feeds only those before it
                value += moved[source, slot] * states[unsigned(at + source)]
            states[unsigned(at + slot)] = value
            start += frame[slot, 0] * value
            end += frame[slot, 1] * value
            bend += frame[slot, 2] * abs(value)
        slack = bars[neuron] * (1 - _MARGIN if bars[neuron] > 0 else 1 + _MARGIN)
        slack -= max(start, end) + bend
        was_due = states[unsigned(at + SLACK)] == -np.inf
        states[unsigned(at + SLACK)] = slack
        if slack <= 0 or was_due:
            mark_dirty(neurons, worker, desk, index, signed(neuron))


@subroutine
def begin_epoch(neurons: Neurons, worker: Worker, desk: Row, index: int, time: float) -> None:
    """Bring a part's states to `time`, and mark the neurons that need a prediction."""
    group, part = neurons.groups[index], neurons.parts[worker.number, index]
    if UNFRAMED in (part.level, group.level):
        for neuron in range(part.low, part.high):
            if part.level != UNFRAMED:
                neurons.cells[group.first_cell + neuron].anchor = part.origin
            catch_up(neurons, group, neuron, time)
            if group.level == UNFRAMED:
                mark_dirty(neurons, worker, desk, index, neuron)
        part.origin = time
    if group.level != UNFRAMED:
        leak = neurons.cells[group.first_cell].leak
        for slot in range(MEMBRANE, group.width):
            unit = worker.scratch[1 + slot]
            for k in range(group.width):
                unit[k] = k == slot
            propagate(channels_of(neurons, group), leak, unit, time - part.origin)
        if group.width == 2:  # constant widths unroll
            _move_and_bound(neurons, worker, desk, index, 2)
        elif group.width == 4:
            _move_and_bound(neurons, worker, desk, index, 4)
        else:
            _move_and_bound(neurons, worker, desk, index, group.width)
    part.origin, part.level = time, group.level
    part.end = np.inf if group.level == UNFRAMED else time + _length(group)
    part.passes += part.high - part.low
    desk.work += part.high - part.low + 1


@helper
def _length(group: Row) -> float:
    return group.longest / (1 << max(group.level, 0))


@helper
def review(neurons: Neurons, index: int, time: float) -> None:
    """Balance passes against wasted predictions. The counts do not depend on the threads."""
    group = neurons.groups[index]
    passes = wasted = arrivals = size = 0
    for number in range(len(neurons.parts)):
        part = neurons.parts[number, index]
        passes, arrivals, size = passes + part.passes, arrivals + part.arrivals, part.high
        wasted += part.predictions - part.spikes
        part.passes = part.predictions = part.spikes = part.arrivals = 0
    framing_pays = arrivals * _PREDICTION_PRICE / (EPOCHS_PER_REVIEW * size)
    if group.level == UNFRAMED and framing_pays > 2:
        group.level = LEVELS // 2
        for number in range(len(neurons.parts)):
            neurons.parts[number, index].end = time
    elif group.level != UNFRAMED and wasted * _PREDICTION_PRICE > 2 * passes:
        group.level = min(group.level + 1, LEVELS - 1)
    elif group.level != UNFRAMED and 2 * wasted * _PREDICTION_PRICE < passes:
        group.level -= group.level > 0 or framing_pays < 0.5
    idle = abs(time) / 1024 if group.level == UNFRAMED and not arrivals else 0.0
    wait = max(EPOCHS_PER_REVIEW * _length(group), idle)
    group.review = max(time + wait, np.nextafter(time, np.inf))
