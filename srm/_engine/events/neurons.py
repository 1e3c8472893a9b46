"""What happens to one neuron: predicting its spike, firing, and leaving its refractory period."""

import math

import numpy as np

from srm._engine.dynamics import FOREVER, MEMBRANE, SLACK, outlook, propagate, seek
from srm._engine.events.tables import (
    FIRE,
    RECHECK,
    RELEASE,
    RUNAWAY,
    UNFRAMED,
    Mail,
    Neurons,
    Row,
    Worker,
)
from srm._engine.events.tournament import enter
from srm._engine.jit import Array, helper, kernel, subroutine, view

BURST = 256  # spikes over which a neuron's rate is checked, the range of `CELL.burst`
_STEPS = 64  # towards a crossing, before other events get their turn


@helper
def unpack(item: int) -> tuple[int, int]:
    """Return an item's group and neuron."""
    return item >> 32, item & 0xFFFFFFFF


@view
def channels_of(neurons: Neurons, group: Row) -> Array:
    """Return a view of a group's channels."""
    return neurons.channels[group.first_channel : group.stop_channel]


@view
def state_of(neurons: Neurons, group: Row, neuron: int) -> Array:
    """Return a view of a neuron's stored state."""
    at = group.first_state + neuron * group.width
    return neurons.states[at : at + group.width]


@helper
def catch_up(neurons: Neurons, group: Row, neuron: int, time: float) -> None:
    """Move an unframed neuron's stored state to `time`."""
    cell = neurons.cells[group.first_cell + neuron]
    if cell.anchor != time:
        state = state_of(neurons, group, neuron)
        propagate(channels_of(neurons, group), cell.leak, state, time - cell.anchor)
        cell.anchor = time


@helper
def _copy_state(
    neurons: Neurons, group: Row, part: Row, neuron: int, time: float, out: Array
) -> None:
    cell, state = neurons.cells[group.first_cell + neuron], state_of(neurons, group, neuron)
    for k in range(len(state)):
        out[k] = state[k]
    elapsed = time - (cell.anchor if part.level == UNFRAMED else part.origin)
    if elapsed:
        propagate(channels_of(neurons, group), cell.leak, out, elapsed)


@helper
def potential(neurons: Neurons, item: int, time: float, scratch: Array) -> float:
    """Return a neuron's potential at a time before its next event."""
    index, neuron = unpack(item)
    group = neurons.groups[index]
    cell = neurons.cells[group.first_cell + neuron]
    if cell.leak and time < cell.free_at:
        return cell.reset
    _copy_state(neurons, group, neurons.parts[0, index], neuron, time, scratch)
    return outlook(channels_of(neurons, group), cell.leak, scratch, 0.0)[0] + cell.rest + cell.drive


@helper
def _bar(cell: Row) -> float:
    """A potential that decays to exactly its threshold must never reach it."""
    bar = cell.threshold - (cell.rest + cell.drive)
    return bar if bar or not cell.leak else 1e-300


@helper
def mark_dirty(neurons: Neurons, worker: Worker, desk: Row, index: int, neuron: int) -> None:
    """Ask for a new prediction, once all that arrives at this instant has."""
    cell = neurons.cells[neurons.groups[index].first_cell + neuron]
    if not cell.dirty:
        cell.dirty = True
        worker.dirty[desk.dirty] = index << 32 | neuron
        desk.dirty += 1


@subroutine
def predict(neurons: Neurons, worker: Worker, item: int, time: float, lazy: bool) -> None:
    """Schedule a neuron's next spike, or a time to look again. A `lazy` look takes one step."""
    index, neuron = unpack(item)
    group, part = neurons.groups[index], neurons.parts[worker.number, index]
    cell, bar = neurons.cells[group.first_cell + neuron], neurons.bars[group.first_cell + neuron]
    cell.dirty = False
    if bar == np.inf:
        return
    part.predictions += 1
    state, framed = worker.scratch[0], part.level != UNFRAMED
    _copy_state(neurons, group, part, neuron, time, state)
    horizon, steps = part.end - time if framed else FOREVER, 1 if lazy and not framed else _STEPS
    wait, crossed, slack = seek(channels_of(neurons, group), cell.leak, state, bar, horizon, steps)
    due = time + wait
    if due == time and not crossed and not lazy:
        due = np.nextafter(time, np.inf)
    cell.task = FIRE if crossed or cell.deadline <= due else RECHECK
    due = min(due, cell.deadline)
    state_of(neurons, group, neuron)[SLACK] = slack if due == np.inf else -np.inf
    enter(worker.dues, part.first_leaf + neuron - part.low, due, item if due < np.inf else 0)


@helper
def release(neurons: Neurons, worker: Worker, item: int) -> float:
    """End a refractory period, and return its end. A membrane starts again from its reset."""
    index, neuron = unpack(item)
    group, part = neurons.groups[index], neurons.parts[worker.number, index]
    cell, state = neurons.cells[group.first_cell + neuron], state_of(neurons, group, neuron)
    neurons.bars[group.first_cell + neuron] = _bar(cell)
    reset = cell.reset - (cell.rest + cell.drive)
    if cell.leak and part.level == UNFRAMED:
        catch_up(neurons, group, neuron, cell.free_at)
        state[MEMBRANE] = reset
    elif cell.leak:
        state[MEMBRANE] = 0.0
        _copy_state(neurons, group, part, neuron, cell.free_at, worker.scratch[0])
        growth = math.exp(cell.leak * (cell.free_at - part.origin))
        state[MEMBRANE] = (reset - worker.scratch[0, MEMBRANE]) * growth
    part.predictions -= 1  # no length of epoch would save the next one
    return cell.free_at


@helper
def fire(neurons: Neurons, mail: Mail, worker: Worker, item: int, time: float) -> bool:
    """Send a spike and begin the refractory period. Return whether that is over at once."""
    index, neuron = unpack(item)
    group, part = neurons.groups[index], neurons.parts[worker.number, index]
    cell, desk = neurons.cells[group.first_cell + neuron], mail.desks[worker.number]
    spike = mail.outboxes[worker.number, desk.fired]
    spike.time, spike.item = time, item
    desk.fired += 1
    part.spikes += 1
    cell.burst = (cell.burst + 1) % BURST
    if not cell.burst:
        if time - cell.burst_start <= BURST * mail.control[0].least_interval:
            desk.status, desk.culprit = RUNAWAY, item
        cell.burst_start = time
    cell.deadline, cell.free_at, cell.task = np.inf, time + cell.refractory, RELEASE
    neurons.bars[group.first_cell + neuron] = state_of(neurons, group, neuron)[SLACK] = np.inf
    # The release comes just early, so that what arrives at the very end counts.
    waits = time < cell.free_at < np.inf
    due = np.nextafter(cell.free_at, -np.inf) if waits else np.inf
    enter(worker.dues, part.first_leaf + neuron - part.low, due, item if waits else 0)
    return cell.free_at == time


@kernel
def inject(neurons: Neurons, index: int, time: float, drives: Array) -> None:
    """Change each neuron's constant drive, and begin a new epoch."""
    group, part = neurons.groups[index], neurons.parts[0, index]
    framed = part.level != UNFRAMED
    growth = math.exp(neurons.cells[group.first_cell].leak * (time - part.origin)) if framed else 1
    for neuron, drive in enumerate(drives):
        cell = neurons.cells[group.first_cell + neuron]
        if not framed:
            catch_up(neurons, group, neuron, time)
        if cell.leak:  # the membrane is counted from where it would come to rest
            state_of(neurons, group, neuron)[MEMBRANE] -= (drive - cell.drive) * growth
        cell.drive = drive
        if neurons.bars[group.first_cell + neuron] < np.inf:
            neurons.bars[group.first_cell + neuron] = _bar(cell)
    for number in range(len(neurons.parts)):
        neurons.parts[number, index].end = time
