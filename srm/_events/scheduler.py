"""The scheduler's loop: plan a window, have each worker's share done, and log the new spikes.

The calling thread leads. It offers each share to a helper thread, does its own, and then does
every share that no helper has taken. So it never waits for a thread that the system is not running,
unless that thread was stopped in the middle of a share.
"""

import numpy as np

from srm._events.ports import first_effect
from srm._events.tables import Probes, Traffic
from srm._events.windows import BUDGET, open_window, run_window, schedule
from srm.support import atomics
from srm.support.jit import Array, helper, kernel, subroutine
from srm.support.pinned import call
from srm.support.rounding import latest

# The state of a worker's share, in the first entry of its row of the board.
IDLE, OFFERED, TAKEN, CLOSED = range(4)

_IDLE_SPINS = 2000  # before a helper without work offers its core to other threads
_STALL = 2_000_000  # spins, or about a millisecond: the system must have stopped the helper
_SPINS_PER_WORK = 8  # more, for a helper whose share may be larger than the leader's
_WINDOW_WORK = 64


@helper
def _logs_have_room(traffic: Traffic) -> bool:
    for number, worker in enumerate(traffic.workers):
        for k in range(worker.fired_groups):
            group = traffic.fired_groups[number, k]
            count = traffic.logs[group].count
            for other in range(len(traffic.workers)):
                count += traffic.ports[other, group].fired
            if count > traffic.logs[group].limit:
                return False
    return True


@helper
def _log_outboxes(traffic: Traffic, group: int) -> None:
    """Merge a group's outboxes into its log, by time and then by neuron."""
    log, times = traffic.logs[group], traffic.log_times
    while True:
        winner, best = -1, (np.inf, 0)
        for number in range(len(traffic.workers)):
            port = traffic.ports[number, group]
            if port.published < port.fired:
                spike = traffic.outboxes[port.outbox_start + port.published]
                if (spike.time, spike.item) < best:
                    winner, best = number, (spike.time, spike.item)
        if winner < 0:
            break
        traffic.ports[winner, group].published += 1
        place = log.count + log.shift
        # Within an instant, a later round's spike can be a rounding error earlier.
        times[place] = max(best[0], times[place - 1]) if log.count > log.first else best[0]
        traffic.log_neurons[place] = best[1]
        log.count += 1
    for number in range(len(traffic.workers)):
        traffic.ports[number, group].fired = traffic.ports[number, group].published = 0


@helper
def _publish(traffic: Traffic) -> None:
    """Log the last window's spikes, and list the groups that fired as the news."""
    control = traffic.control[0]
    control.news = 0
    for number, worker in enumerate(traffic.workers):
        for k in range(worker.fired_groups):
            group = traffic.fired_groups[number, k]
            if traffic.ports[number, group].fired:  # and not logged along with another worker's
                _log_outboxes(traffic, group)
                traffic.news[control.news] = group
                control.news += 1
        worker.fired = worker.fired_groups = 0


@helper
def _sample_due(traffic: Traffic, probes: Probes) -> float:
    """Return when to take the next sample: once all spikes of its instant are sent."""
    row = traffic.control[0].next_sample
    if row == len(probes.times):
        return np.inf
    return np.nextafter(latest(latest(probes.times[row])), np.inf)


@subroutine
def _take_sample(traffic: Traffic, probes: Probes) -> None:
    row = traffic.control[0].next_sample
    for k, neuron in enumerate(probes.neurons):
        group = traffic.groups[probes.groups[k]]
        probes.values[row, k] = call(group.potential, group.tables, neuron, probes.times[row])
    traffic.control[0].next_sample += 1


@helper
def _review(traffic: Traffic) -> None:
    """Let the groups that asked for it look at all their parts, while no worker runs."""
    control = traffic.control[0]
    control.next_review = np.inf
    for index, group in enumerate(traffic.groups):
        if group.next_review <= control.now:
            wanted = call(group.review, group.tables, traffic, index, control.now)
            group.next_review = max(wanted, np.nextafter(control.now, np.inf))
            for number in range(len(traffic.workers)):
                schedule(traffic, traffic.ports[number, index])
        control.next_review = min(control.next_review, group.next_review)


@subroutine
def _plan_window(traffic: Traffic, probes: Probes, stop: float) -> bool:
    """Close the last window and open the next. Return whether to run it, or go back to Python."""
    control = traffic.control[0]
    reached = next_event = np.inf
    work = 0
    for worker in traffic.workers:
        reached = min(reached, worker.end)
        next_event = min(next_event, worker.next_event)
        work = max(work, worker.work)
    if not _logs_have_room(traffic):
        return False
    _publish(traffic)
    control.now = max(control.now, reached)
    if control.news or control.everything_new or control.next_review <= control.now:
        next_event = control.now
    while _sample_due(traffic, probes) <= control.now:
        _take_sample(traffic, probes)
    if control.next_review <= control.now:
        _review(traffic)
    if control.now >= stop or work > BUDGET:
        return False
    end = min(stop, control.next_review, _sample_due(traffic, probes))
    if len(traffic.workers) > 1:  # a lone worker ends its window itself, once it has fired
        safe = first_effect(next_event, control.leash)
        end = min(end, max(safe, np.nextafter(next_event, np.inf)))
    for worker in traffic.workers:
        open_window(worker, end)
        worker.work += _WINDOW_WORK
    return True


@helper
def _any_stopped(traffic: Traffic) -> bool:
    stopped = False
    for worker in traffic.workers:
        stopped |= worker.stopped
    return stopped


@helper
def _wait_while(share: Array, state: int, spins: int) -> bool:
    """Wait until a share has left a state. Return whether that took more than so many spins."""
    while atomics.read(share) == state:
        spins -= 1
        if spins < 0:
            atomics.give_way()
    return spins < 0


@helper
def _try_share(traffic: Traffic, board: Array, number: int) -> None:
    if atomics.change(board[number], OFFERED, TAKEN):
        run_window(traffic, number)
        atomics.change(board[number], TAKEN, IDLE)


@helper
def _share_window(traffic: Traffic, board: Array) -> bool:
    """Have every worker's share of a window done. Return whether a helper stalled or failed."""
    for number in range(1, len(board)):
        atomics.change(board[number], IDLE, OFFERED)
    work = traffic.workers[0].work
    run_window(traffic, 0)
    patience = _STALL + _SPINS_PER_WORK * (traffic.workers[0].work - work)
    for number in range(1, len(board)):
        _try_share(traffic, board, number)
    held_up = False
    for number in range(1, len(board)):
        held_up |= _wait_while(board[number], TAKEN, patience)
        held_up |= atomics.read(board[number]) == CLOSED
    return held_up


@kernel
def advance(traffic: Traffic, probes: Probes, stop: float, board: Array, thread: int) -> bool:
    """Simulate towards `stop`, until the budget is spent, a port stops, or a helper stalls.

    Thread 0 leads, and returns whether a helper stalled. Any other helps with its own share until
    the board is `CLOSED`.
    """
    if thread:
        while atomics.read(board[thread]) != CLOSED:
            _wait_while(board[thread], IDLE, _IDLE_SPINS)
            _try_share(traffic, board, thread)
        return False
    resumed = _any_stopped(traffic)
    while resumed or _plan_window(traffic, probes, stop):
        held_up = _share_window(traffic, board)
        if held_up or _any_stopped(traffic):
            return held_up
        traffic.control[0].everything_new = resumed = False
    return False


@kernel
def take_last_samples(traffic: Traffic, probes: Probes) -> None:
    """Take the samples at the present time, before its events."""
    control = traffic.control[0]
    while control.next_sample < len(probes.times):
        if probes.times[control.next_sample] > latest(control.now):
            break
        _take_sample(traffic, probes)
