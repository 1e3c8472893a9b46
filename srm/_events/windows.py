"""One worker's window: a stretch of time in which no spike that is not yet logged can arrive.

The worker serves whichever of its ports is next. It knows the groups only by their addresses.
"""

import numpy as np

from srm._events.ports import (
    acts_at_once,
    first_effect,
    is_listed,
    just_before,
    next_arrival,
    tape_is_next,
)
from srm._events.tables import CRASHED, NONE, RUNNING, TAPE_FULL, Traffic
from srm._events.tapes import notice_spikes, write_direct, write_tape
from srm._events.tournament import enter, first_leaf_by, runner_up
from srm.support.jit import Row, helper, subroutine
from srm.support.pinned import call
from srm.support.rounding import latest

BUDGET = 1 << 25  # of work for one call from Python: some tens of milliseconds
_MOST_UNLOGGED = 4096  # spikes, after which a lone worker closes its window


@helper
def _next_event(traffic: Traffic, port: Row) -> float:
    return min(port.due, next_arrival(traffic, port))


@helper
def schedule(traffic: Traffic, port: Row) -> None:
    """Enter a port's next event in its worker's agenda."""
    enter(traffic.agendas[port.worker], port.group, _next_event(traffic, port), port.group)


@helper
def _read_news(traffic: Traffic, number: int) -> None:
    """Bring a worker's tapes and agenda up to date with the logs."""
    control, ports = traffic.control[0], traffic.ports[number]
    for k in range(len(ports) if control.everything_new else control.news):
        source = k if control.everything_new else traffic.news[k]
        log = traffic.logs[source]
        for place in range(log.first_route, log.stop_route):
            route = traffic.outgoing[place]
            port = ports[traffic.routes[route].target]
            notice_spikes(traffic, port, route)
            schedule(traffic, port)
        if control.everything_new:
            schedule(traffic, ports[source])


@helper
def _peer_in_round(traffic: Traffic, number: int) -> int:
    """Return a group that must still fire together with the one that has, or NONE."""
    worker = traffic.workers[number]
    group = traffic.groups[worker.round_group]
    for peer in range(group.first_peer, group.stop_peer):
        port = traffic.ports[number, peer]
        if not port.fired and _next_event(traffic, port) <= worker.round_end:
            return peer
    return NONE


@helper
def _first_in_instant(traffic: Traffic, number: int) -> int:
    """Return the group that is next. Within an instant, sources go before their targets."""
    agenda, last = traffic.agendas[number], just_before(traffic.workers[number].end)
    group, time = agenda[1].item, agenda[1].time
    while acts_at_once(time, traffic.control[0].lookahead):
        first = first_leaf_by(agenda, min(latest(time), last))
        if first == group:
            break
        group, time = first, agenda[len(agenda) // 2 + first].time
    return group


@helper
def _choose(traffic: Traffic, number: int) -> tuple[int, float]:
    """Return the group to serve, or NONE if the window is over, and how far it may go."""
    worker, agenda = traffic.workers[number], traffic.agendas[number]
    if worker.round_group != NONE:
        return _peer_in_round(traffic, number), worker.round_end
    time = agenda[1].time
    tired = worker.work > BUDGET or worker.fired > _MOST_UNLOGGED
    if tired and len(traffic.workers) == 1:
        worker.end = min(worker.end, max(time, worker.furthest))
    if time >= worker.end:
        return NONE, time
    group = _first_in_instant(traffic, number)
    port = traffic.ports[number, group]
    # A part may run ahead of the others for as long as their spikes could not arrive.
    safe = min(first_effect(runner_up(agenda, group), traffic.control[0].leash), worker.end)
    return group, max(just_before(safe), _next_event(traffic, port), port.delivered)


@helper
def _list_more(traffic: Traffic, port: Row) -> None:
    worker = traffic.workers[port.worker]
    if not tape_is_next(traffic, port):
        write_direct(traffic, port)
        return
    horizon = worker.end
    if len(traffic.workers) == 1 and not worker.fired:
        horizon = port.due + traffic.control[0].lookahead
    if not write_tape(traffic, port, horizon):
        port.status = TAPE_FULL


@helper
def _note_spikes(traffic: Traffic, port: Row) -> None:
    """After a port's first spike in a window: end the window before that spike can arrive."""
    worker, lookahead = traffic.workers[port.worker], traffic.control[0].lookahead
    traffic.fired_groups[port.worker, worker.fired_groups] = port.group
    worker.fired_groups += 1
    if len(traffic.workers) > 1:
        return  # their window is that short already
    first = traffic.outboxes[port.outbox_start].time
    if worker.round_group == NONE and acts_at_once(first, lookahead):
        worker.round_group = port.group
        worker.round_end = min(latest(latest(first)), just_before(worker.end))
    worker.end = min(worker.end, first_effect(first, lookahead))


@helper
def _serve(traffic: Traffic, port: Row, limit: float) -> None:
    """Let a group handle one part's events up to and at `limit`, as far as they are listed."""
    worker, group = traffic.workers[port.worker], traffic.groups[port.group]
    if next_arrival(traffic, port) <= limit and not is_listed(traffic, port):
        _list_more(traffic, port)
    fired = port.fired
    work = call(group.advance, group.tables, traffic, port.worker, port.group, limit)
    if not work:
        port.status = CRASHED
    if port.fired and not fired:
        _note_spikes(traffic, port)
    worker.work += int(work)
    worker.fired += port.fired - fired
    worker.furthest = max(worker.furthest, port.furthest)
    worker.stopped = port.status != RUNNING
    schedule(traffic, port)


@subroutine
def run_window(traffic: Traffic, number: int) -> None:
    """Handle one worker's events before the end of its window, unless a port stops."""
    worker = traffic.workers[number]
    _read_news(traffic, number)
    worker.stopped = False
    while not worker.stopped:
        group, limit = _choose(traffic, number)
        if group == NONE:
            break
        _serve(traffic, traffic.ports[number, group], limit)
    worker.next_event = traffic.agendas[number, 1].time


@helper
def open_window(worker: Row, end: float) -> None:
    """Reset a worker for a new window."""
    worker.end = end
    worker.round_group = NONE
    worker.round_end = -np.inf
