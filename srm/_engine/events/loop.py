"""The loop itself. Workers run apart for a window, in which no new spike can arrive, then meet."""

import numpy as np

from srm._engine.events.barrier import meet
from srm._engine.events.epochs import begin_epoch, review
from srm._engine.events.neurons import fire, mark_dirty, potential, predict, release, unpack
from srm._engine.events.routes import follow, next_event
from srm._engine.events.tables import (
    BLOCKED,
    DONE,
    FIRE,
    RECHECK,
    RESUMED,
    Mail,
    Neurons,
    Probes,
    Synapses,
    Worker,
)
from srm._engine.events.tournament import enter
from srm._engine.jit import Array, helper, kernel, subroutine

OUTBOX_ROOM = 4096  # beyond one spike for each of a worker's neurons
NO_ROUTE = -1  # the culprit of a worker whose outbox is full
_BUDGET = 1 << 25  # of work per call: some tens of milliseconds
_NEURON_WORK = 64


@helper
def _run_round(neurons: Neurons, mail: Mail, worker: Worker, time: float) -> None:
    """Handle every neuron that is due at this instant."""
    desk = mail.desks[worker.number]
    while worker.dues[1].time == time:
        item = worker.dues[1].item
        index, neuron = unpack(item)
        task = neurons.cells[neurons.groups[index].first_cell + neuron].task
        desk.work += _NEURON_WORK
        if task == FIRE and not fire(neurons, mail, worker, item, time):
            continue
        since = time if task == RECHECK else release(neurons, worker, item)
        if task == FIRE:  # it may fire again, but only after this round's spikes have arrived
            mark_dirty(neurons, worker, desk, index, neuron)
        else:
            predict(neurons, worker, item, since, False)
    desk.last = time


@subroutine
def _run_window(neurons: Neurons, synapses: Synapses, mail: Mail, worker: Worker) -> None:
    """Handle this worker's events in order: at one instant epochs, then arrivals, then spikes."""
    control, desk, agenda = mail.control[0], mail.desks[worker.number], worker.agenda
    outbox, groups, alone = mail.outboxes[worker.number], len(neurons.groups), len(mail.desks) == 1
    for index in range(groups):
        enter(agenda, index, neurons.parts[worker.number, index].end, index)
    for index in range(len(synapses.routes)):
        time = next_event(neurons, synapses, mail, worker, index)
        enter(agenda, groups + index, time, groups + index)
    desk.status, end = DONE, control.end
    while desk.status == DONE:
        time, item = agenda[1].time, agenda[1].item
        if desk.dirty and time > desk.last:
            for k in range(desk.dirty):
                predict(neurons, worker, worker.dirty[k], desk.last, True)
            desk.work += desk.dirty * _NEURON_WORK
            desk.dirty = 0
        due = worker.dues[1].time
        desk.next = min(time, due)
        if desk.fired:
            end = min(end, outbox[0].time + control.lookahead)
        if alone and not desk.dirty and (desk.work > _BUDGET or desk.fired > OUTBOX_ROOM):
            end = min(end, desk.next)
        if desk.next >= end:
            desk.reached = end
            break
        if due < time and desk.fired + len(worker.dirty) > len(outbox):
            desk.status, desk.culprit = BLOCKED, NO_ROUTE
        elif due < time:
            _run_round(neurons, mail, worker, due)
        elif item < groups:
            begin_epoch(neurons, worker, desk, item, time)
            desk.last = time
            enter(agenda, item, neurons.parts[worker.number, item].end, item)
        else:
            enter(agenda, item, np.inf, item)
            limit = min(end, due, agenda[1].time)
            enter(agenda, item, follow(neurons, synapses, mail, worker, item - groups, limit), item)


@helper
def _publish(neurons: Neurons, mail: Mail, taken: Array) -> None:
    """Merge the outboxes into the logs, by time and then by neuron."""
    for number in range(len(mail.desks)):
        taken[number] = 0
    while True:
        winner, best = -1, (np.inf, 0)
        for number in range(len(mail.desks)):
            if taken[number] < mail.desks[number].fired:
                spike = mail.outboxes[number, taken[number]]
                if (spike.time, spike.item) < best:
                    winner, best = number, (spike.time, spike.item)
        if winner < 0:
            break
        taken[winner] += 1
        index, neuron = unpack(best[1])
        group = neurons.groups[index]
        mail.log_times[group.log_count + group.log_shift] = best[0]
        mail.log_neurons[group.log_count + group.log_shift] = neuron
        group.log_count += 1
    for number in range(len(mail.desks)):
        mail.desks[number].fired = 0


@subroutine
def _sample(neurons: Neurons, control: Array, probes: Probes, before: float, state: Array) -> None:
    while control[0].sample < len(probes.times) and probes.times[control[0].sample] < before:
        row = control[0].sample
        for k in range(len(probes.items)):
            probes.values[row, k] = potential(neurons, probes.items[k], probes.times[row], state)
        control[0].sample += 1


@subroutine
def _plan_window(
    neurons: Neurons, mail: Mail, probes: Probes, stop: float, state: Array, taken: Array
) -> bool:
    """Close the last window and choose the next one's end. Return whether to go on."""
    control = mail.control[0]
    fired = work = 0
    reached = earliest = np.inf
    for number in range(len(mail.desks)):
        desk = mail.desks[number]
        if desk.status != DONE:
            return desk.status == RESUMED
        fired, work = fired + desk.fired, max(work, desk.work)
        reached, earliest = min(reached, desk.reached), min(earliest, desk.next)
    for index in range(len(neurons.groups)):
        if neurons.groups[index].log_count + fired > neurons.groups[index].log_limit:
            return False
    _publish(neurons, mail, taken)
    now = control.now = max(control.now, reached)
    earliest = now if fired or not work else earliest
    if control.sample < len(probes.times):
        _sample(neurons, mail.control, probes, now, state)
    end = stop
    for index in range(len(neurons.groups)):
        if neurons.groups[index].review <= now:
            review(neurons, index, now)
            earliest = now
            mail.desks[0].work += _NEURON_WORK
        end = min(end, neurons.groups[index].review)
    if control.sample < len(probes.times):
        end = min(end, np.nextafter(probes.times[control.sample], np.inf))
    # A lone worker ends its window itself, once it has fired.
    control.end = end if len(mail.desks) == 1 else min(end, earliest + control.lookahead)
    return now < stop and work <= _BUDGET


@kernel
def advance(
    neurons: Neurons, synapses: Synapses, mail: Mail, worker: Worker, probes: Probes, stop: float
) -> None:
    """Simulate towards `stop`, until the budget is spent or a buffer is full.

    Every worker must make this call at the same time.
    """
    threads = len(mail.desks)
    taken = np.zeros(threads, np.int64)
    while True:
        if worker.number == 0:
            going = _plan_window(neurons, mail, probes, stop, worker.scratch[0], taken)
            mail.control[0].running = going
        meet(mail.barrier, threads)
        if not mail.control[0].running:
            return
        _run_window(neurons, synapses, mail, worker)
        meet(mail.barrier, threads)


@kernel
def sample_now(neurons: Neurons, mail: Mail, worker: Worker, probes: Probes) -> None:
    """Take the samples at the present time, before its events."""
    before = np.nextafter(mail.control[0].now, np.inf)
    _sample(neurons, mail.control, probes, before, worker.scratch[0])
