"""The loop itself. Workers run apart for a window, in which no new spike can arrive, then meet."""

import numpy as np

from srm._engine.events.arrivals import play
from srm._engine.events.barrier import meet
from srm._engine.events.epochs import begin_epoch, review
from srm._engine.events.neurons import fire, mark_dirty, potential, predict, release, unpack
from srm._engine.events.tables import (
    BLOCKED,
    DONE,
    FIRE,
    RECHECK,
    RESUMED,
    Mail,
    Neurons,
    Probes,
    Row,
    Synapses,
    Worker,
)
from srm._engine.events.tapes import next_arrival, notice_spikes, write_tape
from srm._engine.events.tournament import enter, runner_up
from srm._engine.jit import Array, helper, kernel, subroutine
from srm._engine.references import by_reference

OUTBOX_ROOM = 4096  # beyond one spike for each of a worker's neurons
NO_PART = -1  # the culprit of a worker whose outbox is full
_BUDGET = 1 << 25  # of work per call: some tens of milliseconds
_NEURON_WORK = 64


@helper
def _predict_dirty(neurons: Neurons, worker: Worker, desk: Row, time: float) -> None:
    for k in range(desk.dirty):
        predict(neurons, worker, worker.dirty[k], time, True)
    desk.work += desk.dirty * _NEURON_WORK
    desk.dirty, desk.furthest = 0, max(desk.furthest, time)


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


@helper
def _serve(
    neurons: Neurons, synapses: Synapses, mail: Mail, worker: Worker, index: int, end: float
) -> float:
    """Take one step for the part that is next. Return the time of the neurons that it disturbed."""
    part, desk = neurons.parts[worker.number, index], mail.desks[worker.number]
    if part.end <= next_arrival(worker, part):
        begin_epoch(neurons, worker, desk, index, part.end)
        return part.origin
    if part.read < part.written or part.streams_at < part.beyond:
        # A part may run ahead of the others for as long as their spikes could not arrive.
        rival = runner_up(worker.agenda, index)
        limit = max(rival, np.nextafter(rival + mail.control[0].lookahead, -np.inf))
        limit = min(limit, worker.dues[1].time, np.nextafter(min(end, part.end), -np.inf))
        play(neurons, synapses, mail, worker, index, limit)
    else:
        horizon = end if desk.fired else worker.dues[1].time + mail.control[0].lookahead
        horizon = horizon if len(mail.desks) == 1 else end
        if not write_tape(neurons, synapses, mail, worker, index, horizon):
            desk.status, desk.culprit = BLOCKED, index
    return part.done


@helper
def _schedule(neurons: Neurons, worker: Worker, index: int) -> None:
    part = neurons.parts[worker.number, index]
    enter(worker.agenda, index, min(part.end, next_arrival(worker, part)), index)


@subroutine
def _run_window(neurons: Neurons, synapses: Synapses, mail: Mail, worker: Worker) -> None:
    """Handle this worker's events in order: at one instant epochs, then arrivals, then spikes."""
    control, desk = mail.control[0], mail.desks[worker.number]
    outbox, alone = mail.outboxes[worker.number], len(mail.desks) == 1
    notice_spikes(neurons, synapses, mail, worker)
    for index in range(len(neurons.groups)):
        _schedule(neurons, worker, index)
    desk.status, end = DONE, control.end
    while desk.status == DONE:
        time, index, due = worker.agenda[1].time, worker.agenda[1].item, worker.dues[1].time
        desk.next = min(time, due)
        if desk.fired:
            end = min(end, outbox[0].time + control.lookahead)
        if alone and (desk.work > _BUDGET or desk.fired > OUTBOX_ROOM):
            end = min(end, max(desk.next, desk.furthest))
        if desk.next >= end:
            desk.reached = end
            break
        if time <= due:
            time = _serve(neurons, synapses, mail, worker, index, end)
            _schedule(neurons, worker, index)
        elif desk.fired + len(worker.dirty) <= len(outbox):
            time = due
            _run_round(neurons, mail, worker, time)
        else:
            desk.status, desk.culprit = BLOCKED, NO_PART
            break
        _predict_dirty(neurons, worker, desk, time)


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
        _run_window(
            by_reference(neurons), by_reference(synapses), by_reference(mail), by_reference(worker)
        )
        meet(mail.barrier, threads)


@kernel
def sample_now(neurons: Neurons, mail: Mail, worker: Worker, probes: Probes) -> None:
    """Take the samples at the present time, before its events."""
    before = np.nextafter(mail.control[0].now, np.inf)
    _sample(neurons, mail.control, probes, before, worker.scratch[0])
