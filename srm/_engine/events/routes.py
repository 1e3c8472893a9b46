"""Delivering spikes along routes, in time order."""

import numpy as np

from srm._engine.dynamics import MEMBRANE, SLACK, receive
from srm._engine.events.neurons import catch_up, mark_dirty, state_of
from srm._engine.events.tables import (
    BLOCKED,
    ORDERS,
    SEGMENTS,
    UNFRAMED,
    Mail,
    Neurons,
    Row,
    Synapses,
    Worker,
)
from srm._engine.events.tournament import enter
from srm._engine.jit import Array, fused, helper, signed, unsigned
from srm._engine.simd import LANES, add_pair, fma, load, splat, store

_RUN = 1 << 20  # arrivals on one route before the loop looks up


@helper
def _arrival(route: Row, sent: float, delay: float) -> float:
    time = sent + delay + route.onset
    return np.nextafter(time, np.inf) if route.late else time


@helper
def _next_spike(mail: Mail, source: Row, route: Row, cursor: int) -> float:
    """Return the earliest that the spike at `cursor` can arrive, or inf if there is none yet."""
    if cursor == source.log_count:
        return np.inf
    return _arrival(route, mail.log_times[unsigned(cursor + source.log_shift)], route.delay)


@helper
def next_event(
    neurons: Neurons, synapses: Synapses, mail: Mail, worker: Worker, index: int
) -> float:
    """Return when a route next needs attention."""
    route, lane = synapses.routes[index], worker.lanes[index]
    time = _next_spike(mail, neurons.groups[route.source], route, lane.cursor)
    if route.staggered:
        return min(time, worker.flight_trees[2 * lane.first_flight + 1].time)
    return time


@helper
def _row(synapses: Synapses, mail: Mail, worker: Worker, route: Row, entry: int) -> tuple[int, int]:
    """Return this worker's synapses from the neuron of a log entry."""
    source = signed(mail.log_neurons[unsigned(entry)])
    row = route.first_row + source * len(mail.desks) + worker.number
    return synapses.starts[unsigned(row)], synapses.starts[unsigned(row + 1)]


@fused
def _frame_kick(tables: Array, table: int, position: float, kick: Array) -> None:
    """Evaluate a route's kick at a `position` in the epoch, counted in segments."""
    segment = min(max(int(position), 0), SEGMENTS - 1)
    x, width = splat(position - segment - 0.5), tables.shape[3]
    for block in range(0, width, LANES):
        at = (table * SEGMENTS + segment) * ORDERS * width + block
        total = load(tables, at)
        for order in range(1, ORDERS):
            total = fma(total, x, load(tables, at + order * width))
        store(kick, block, total)


@helper
def _deliver(
    neurons: Neurons,
    synapses: Synapses,
    worker: Worker,
    desk: Row,
    index: int,
    span: tuple[int, int],
    time: float,
    width: int,
) -> None:
    """Let a span of synapses act. `width` is the states', or 0 if they are unframed."""
    route = synapses.routes[index]
    target, weighted, shift, weight = route.target, route.weighted, route.weight_shift, route.weight
    group, part = neurons.groups[target], neurons.parts[worker.number, target]
    if not width:
        for k in range(*span):
            neuron = signed(synapses.targets[k])
            weight = synapses.weights[k + shift] if weighted else weight
            catch_up(neurons, group, neuron, time)
            receive(state_of(neurons, group, neuron), synapses.kicks[index], weight)
            mark_dirty(neurons, worker, desk, target, neuron)
        return
    states, kick = neurons.states[group.first_state :], worker.scratch[0]
    position = (time - part.origin) * (SEGMENTS / group.longest)
    _frame_kick(synapses.framed_kicks, route.table, position, kick)
    gains = synapses.gains[route.table, part.level]
    least, most, jump = gains[0], gains[1], kick[MEMBRANE]
    spent, added = -max(weight * least, weight * most), weight * jump
    for k in range(unsigned(span[0]), unsigned(span[1])):
        neuron = signed(synapses.targets[k])
        if weighted:
            weight = synapses.weights[unsigned(signed(k) + shift)]
            spent, added = -max(weight * least, weight * most), weight * jump
        at = neuron * width
        add_pair(states, at, spent, added)
        for slot in range(2, width, 2):
            add_pair(states, at + slot, weight * kick[slot], weight * kick[slot + 1])
        if states[unsigned(at + SLACK)] <= 0:
            mark_dirty(neurons, worker, desk, target, neuron)


@helper
def _launch(synapses: Synapses, mail: Mail, worker: Worker, source: Row, index: int) -> bool:
    """Put the next spike in flight. Return False if its leaf is still taken."""
    route, lane = synapses.routes[index], worker.lanes[index]
    tree = worker.flight_trees[2 * lane.first_flight : 2 * (lane.first_flight + lane.flights)]
    leaf, entry = lane.cursor & (lane.flights - 1), lane.cursor + source.log_shift
    if tree[lane.flights + leaf].time < np.inf:
        return False
    flight = worker.flights[lane.first_flight + leaf]
    flight.sent = mail.log_times[entry]
    flight.next, flight.stop = _row(synapses, mail, worker, route, entry)
    while flight.next < flight.stop:
        time = _arrival(route, flight.sent, synapses.delays[flight.next + route.delay_shift])
        if time >= mail.control[0].floor:  # earlier ones came before the checkpoint
            enter(tree, leaf, time, lane.cursor)
            break
        flight.next += 1
    lane.cursor += 1
    return True


@helper
def _land(synapses: Synapses, worker: Worker, index: int) -> tuple[int, int]:
    """Take the synapses with the next delay from the earliest spike in flight."""
    route, lane = synapses.routes[index], worker.lanes[index]
    tree = worker.flight_trees[2 * lane.first_flight : 2 * (lane.first_flight + lane.flights)]
    spike, delays, shift = tree[1].item, synapses.delays, route.delay_shift
    leaf = spike & (lane.flights - 1)
    flight = worker.flights[unsigned(lane.first_flight + leaf)]
    begin, time = flight.next, np.inf
    stop = begin + 1
    while stop < flight.stop:
        if delays[unsigned(stop + shift)] != delays[unsigned(begin + shift)]:
            time = _arrival(route, flight.sent, delays[unsigned(stop + shift)])
            break
        stop += 1
    flight.next = stop
    enter(tree, leaf, time, spike if time < np.inf else 0)
    return begin, stop


@helper
def _follow(
    neurons: Neurons,
    synapses: Synapses,
    mail: Mail,
    worker: Worker,
    index: int,
    limit: float,
    width: int,
) -> float:
    route, lane, desk = synapses.routes[index], worker.lanes[index], mail.desks[worker.number]
    source, arrivals = neurons.groups[route.source], 0
    time = next_event(neurons, synapses, mail, worker, index)
    while True:
        span = 0, 0
        if not route.staggered:
            span = _row(synapses, mail, worker, route, lane.cursor + source.log_shift)
            lane.cursor += 1
        elif _next_spike(mail, source, route, lane.cursor) > time:
            span = _land(synapses, worker, index)
        elif not _launch(synapses, mail, worker, source, index):
            desk.status, desk.culprit = BLOCKED, index
            break
        _deliver(neurons, synapses, worker, desk, index, span, time, width)
        arrivals += span[1] - span[0]
        desk.last, time = time, next_event(neurons, synapses, mail, worker, index)
        if time >= limit or desk.dirty or arrivals > _RUN:
            break
    neurons.parts[worker.number, route.target].arrivals += arrivals
    desk.work += (arrivals + 1) * (1 if width else 16)
    return time


@helper
def follow(
    neurons: Neurons, synapses: Synapses, mail: Mail, worker: Worker, index: int, limit: float
) -> float:
    """Handle a route's next event, and more while they come before `limit` and disturb no neuron.

    Returns the time of the event after those.
    """
    target = synapses.routes[index].target
    framed = neurons.parts[worker.number, target].level != UNFRAMED
    width = neurons.groups[target].width if framed else 0
    if width == 2:  # constant widths unroll
        return _follow(neurons, synapses, mail, worker, index, limit, 2)
    if width == 4:
        return _follow(neurons, synapses, mail, worker, index, limit, 4)
    return _follow(neurons, synapses, mail, worker, index, limit, width)
