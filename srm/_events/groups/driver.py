"""The compiled half of a group: what every neuron model does, and what each must supply.

A part's arrivals disturb some of its neurons. Each of those gets a forecast: when it will fire, or
when to look again. A spike is sent once its instant is over, so that all arrivals that belong to
that instant count first. The model supplies the `generic` functions, whose `group` is its tables.
"""

from typing import Any

import numpy as np

from srm._events.ports import (
    acts_at_once,
    disturb,
    emit,
    first_effect,
    is_listed,
    just_before,
    next_arrival,
    queue_of,
    tape_is_next,
)
from srm._events.tables import OUTBOX_FULL, RUNAWAY, RUNNING, Traffic
from srm._events.tournament import enter
from srm.support.jit import Array, Row, helper, kernel, record, signed, subroutine
from srm.support.pinned import generic
from srm.support.rounding import (
    AFTER_END,
    AT_EVENT,
    BETWEEN_EVENTS,
    add_delay,
    after_ends,
    earliest,
    instant_before,
    latest,
)

RECHECK, FIRE, RELEASE = range(3)  # what is due for a neuron; it is refractory until a RELEASE
BURST = 256  # spikes over which a neuron's rate is checked: the range of a cell's `burst`
NEURON_WORK = 64  # of one forecast, in arrivals

_PATIENCE = 1 << 20  # work, after which a part goes back to the scheduler


def cell_record(**fields: Any) -> np.dtype:
    """Return the record of one neuron, with a model's own fields."""
    return record(
        due=float,  # the time of its task
        task=np.uint8,
        disturbed=bool,
        decimal=bool,  # whether the refractory period is added as a decimal
        burst=np.uint8,  # its spikes since `burst_start`
        least_interval=np.float32,  # a shorter mean interval between spikes cannot be meant
        burst_start=float,
        refractory=float,
        free_at=float,  # the end of its last refractory period
        **fields,
    )


def least_interval(time_scale: float) -> float:
    """Return the mean interval between spikes below which a neuron has run away."""
    return 2.0**-32 * min(time_scale, 2.0**32) if time_scale < np.inf else 2.0**-60


@generic
def receive(group: Any, neuron: int, shape: int, weight: float, time: float) -> None:
    """Let one spike act on a neuron. `shape` counts the group's routes."""
    raise NotImplementedError


@generic
def forecast(group: Any, port: Row, neuron: int, time: float, occasion: int) -> tuple[float, bool]:
    """Return (when the neuron fires, True), or (when to look again, False); inf is never.

    It assumes that nothing more arrives. The occasion is one of those in `srm.support.rounding`.
    """
    raise NotImplementedError


@generic
def potential(group: Any, neuron: int, time: float) -> float:
    """Return a neuron's potential at a time before its next event."""
    return np.nan


@generic
def fire(group: Any, port: Row, neuron: int, time: float) -> None:
    """Change a neuron's state at its spike."""


@generic
def release(group: Any, port: Row, neuron: int, time: float) -> None:
    """Change a neuron's state at the end of its refractory period."""


@generic
def deliver(group: Any, traffic: Traffic, port: Row, limit: float) -> None:
    """Let the next listed arrival act. A faster version may go on up to `limit`."""
    deliver_next(group, traffic, port)


@generic
def make_pass(group: Any, traffic: Traffic, port: Row, time: float) -> float:
    """Look at all of a part's neurons, and return when to do so again."""
    for neuron in range(port.low, port.high):
        disturb(traffic, port, group.cells, neuron, time)
    return np.inf


@generic
def review(group: Any, traffic: Traffic, index: int, time: float) -> float:
    """Look at all parts of population `index` while no worker runs. Return when to do so again."""
    return np.inf


@helper
def deliver_next(group: Any, traffic: Traffic, port: Row) -> int:
    """Have each target of the next listed arrival `receive` it, disturb them, and count them."""
    if not tape_is_next(traffic, port):
        spike = traffic.direct[port.direct_start + port.direct_read]
        weight = traffic.routes[port.direct_route].weight
        receive(group, spike.item, port.direct_route - port.first_route, weight, spike.time)
        disturb(traffic, port, group.cells, spike.item, spike.time)
        port.direct_read += 1
        note_delivery(port, spike.time, False, NEURON_WORK // 4)
        return 1
    entry = traffic.tapes[port.tape_start + port.tape_read]
    route = traffic.routes[entry.route]
    time = instant_before(entry.time) if route.late else entry.time
    for k in range(entry.begin, entry.begin + entry.count):
        neuron = signed(traffic.targets[k])
        weight = traffic.weights[k + route.weight_shift] if route.weighted else route.weight
        receive(group, neuron, entry.route - port.first_route, weight, time)
        disturb(traffic, port, group.cells, neuron, entry.time)
    port.tape_read += 1
    note_delivery(port, entry.time, route.late, entry.count * NEURON_WORK // 4)
    return signed(entry.count)


@helper
def note_delivery(port: Row, time: float, late: bool, work: int) -> None:
    """Record that the arrivals up to `time` have acted, the last of them perhaps `late`."""
    port.delivered = max(port.delivered, time)
    port.after_end = late
    port.work += work


@helper
def _enqueue(traffic: Traffic, port: Row, cell: Row, neuron: int) -> None:
    """A spike waits for the end of its instant. A release comes first, so that arrivals count."""
    time = cell.due
    if cell.task == FIRE:
        time = latest(time)
    elif cell.task == RELEASE:
        time = min(earliest(time), just_before(time))
    enter(queue_of(traffic, port), neuron - port.low, time, neuron)


@subroutine
def _look_ahead(
    group: Any, traffic: Traffic, port: Row, neuron: int, time: float, occasion: int
) -> None:
    cell = group.cells[neuron]
    due, fires = forecast(group, port, neuron, time, occasion)
    if not fires and occasion == BETWEEN_EVENTS and due <= time:
        due = np.nextafter(time, np.inf)
    cell.due = due
    cell.task = FIRE if fires else RECHECK
    if fires and occasion == AFTER_END:  # another end of this instant may yet prevent the spike
        sent = max(latest(due), after_ends(time))
        enter(queue_of(traffic, port), neuron - port.low, sent, neuron)
    else:
        _enqueue(traffic, port, cell, neuron)
    port.work += NEURON_WORK


@helper
def _look_at_disturbed(group: Any, traffic: Traffic, port: Row) -> None:
    time = instant_before(port.disturbed_at) if port.after_end else port.disturbed_at
    occasion = AFTER_END if port.after_end else AT_EVENT
    for k in range(port.disturbed):
        neuron = traffic.disturbed[port.first_neuron + k]
        group.cells[neuron].disturbed = False
        if group.cells[neuron].task != RELEASE:
            _look_ahead(group, traffic, port, neuron, time, occasion)
    port.disturbed = 0
    port.after_end = False


@helper
def _check_rate(port: Row, cell: Row, neuron: int, time: float) -> None:
    cell.burst = (cell.burst + 1) % BURST
    if not cell.burst:
        shortest = max(cell.least_interval, 2.0**-40 * abs(time))
        if time - cell.burst_start <= BURST * shortest:
            port.status, port.culprit = RUNAWAY, neuron
        cell.burst_start = time


@helper
def _send_spike(group: Any, traffic: Traffic, port: Row, neuron: int) -> None:
    cell = group.cells[neuron]
    time = cell.due
    emit(traffic, port, time, neuron)
    _check_rate(port, cell, neuron, time)
    fire(group, port, neuron, time)
    cell.task = RELEASE
    cell.free_at = cell.due = add_delay(time, cell.refractory, cell.decimal)
    _enqueue(traffic, port, cell, neuron)
    port.work += NEURON_WORK


@helper
def _handle_due(group: Any, traffic: Traffic, port: Row, neuron: int, round_end: float) -> None:
    cell = group.cells[neuron]
    if cell.task == FIRE:
        _send_spike(group, traffic, port, neuron)
        return
    time, occasion = cell.due, BETWEEN_EVENTS
    if cell.task == RELEASE:
        release(group, port, neuron, time)
        occasion = AT_EVENT
        if cell.refractory <= 8 * (round_end - earliest(round_end)):
            # It has fired in this very round, and may again only once that round's spikes arrive.
            cell.task, cell.due = RECHECK, np.inf
            _enqueue(traffic, port, cell, neuron)
            disturb(traffic, port, group.cells, neuron, time)
            return
    _look_ahead(group, traffic, port, neuron, time, occasion)


@helper
def _run_round(group: Any, traffic: Traffic, port: Row, time: float) -> None:
    """Handle the neurons that are due. If spikes act at once, all of the instant fire together."""
    queue = queue_of(traffic, port)
    fires = group.cells[queue[1].item].task == FIRE
    together = fires and acts_at_once(time, traffic.control[0].lookahead)
    round_end = latest(time) if together else time
    if port.fired + port.high - port.low > port.outbox_room:
        port.status = OUTBOX_FULL
    while queue[1].time <= round_end and port.status == RUNNING:
        _handle_due(group, traffic, port, queue[1].item, round_end)


def advance_part(group: Any, traffic: Traffic, worker: int, index: int, limit: float) -> float:
    """Handle one part's events up to and at `limit`, and return the work done: at least 1.

    At equal times a pass comes first, then arrivals, then the neurons' own tasks.
    """
    port = traffic.ports[worker, index]
    queue, lookahead = queue_of(traffic, port), traffic.control[0].lookahead
    port.work = 1
    while True:
        arrival = next_arrival(traffic, port)
        if port.disturbed and min(arrival, port.next_pass) > port.disturbed_at:
            _look_at_disturbed(group, traffic, port)
        time = min(port.next_pass, arrival, queue[1].time)
        if time > limit or port.status != RUNNING or port.work > _PATIENCE:
            break
        if time == port.next_pass:
            port.next_pass = make_pass(group, traffic, port, time)
            port.work += port.high - port.low
        elif time < arrival:
            fired = port.fired
            _run_round(group, traffic, port, time)
            if port.fired > fired:
                first_spike = traffic.outboxes[port.outbox_start].time
                limit = min(limit, just_before(first_effect(first_spike, lookahead)))
        elif is_listed(traffic, port):
            last = min(limit, queue[1].time, just_before(port.next_pass))
            deliver(group, traffic, port, time if port.disturbed else last)
        else:
            break
        port.furthest = max(port.furthest, time, port.delivered)
    port.due = min(port.next_pass, queue[1].time, port.disturbed_at if port.disturbed else np.inf)
    return port.work


def review_group(group: Any, traffic: Traffic, index: int, time: float) -> float:
    """Call `review`, for the scheduler."""
    return review(group, traffic, index, time)


def sample_potential(group: Any, neuron: int, time: float) -> float:
    """Call `potential`, for the scheduler."""
    return potential(group, neuron, time)


@kernel
def enqueue_all(traffic: Traffic, index: int, cells: Array) -> None:
    """Fill the queues of a restored group from its cells."""
    for worker in range(len(traffic.workers)):
        port = traffic.ports[worker, index]
        for neuron in range(port.low, port.high):
            _enqueue(traffic, port, cells[neuron], neuron)
        port.due = min(port.next_pass, queue_of(traffic, port)[1].time)
