"""Delivering arrivals within an epoch, where each adds a vector and takes from a slack."""

from typing import NamedTuple

from srm._events.groups import driver
from srm._events.groups.linear.tables import LEVELS, NO_EPOCHS, SEGMENTS, LinearTables
from srm._events.ports import disturb, just_before, next_direct, next_on_tape, tape_is_next, tape_of
from srm._events.tables import Traffic
from srm._linear.state import SLACK
from srm.support.jit import Array, Row, helper, signed, subroutine, unsigned
from srm.support.pinned import implements
from srm.support.simd import ORDERS, add_pair, pair_polynomial, prefetch, value_at

_LINE = 16  # targets in a cache line
_MOST_AT_ONCE = 1 << 20  # arrivals, after which the loop looks up


class _Kick(NamedTuple):
    """An arrival of weight 1, as of the epoch's origin. Slots past these are in a scratch row."""

    least_effect: float  # on the potential, within the epoch
    greatest_effect: float
    slot1: float
    slot2: float
    slot3: float


@helper
def _kick_at(
    group: LinearTables, shape: int, level: int, position: float, width: int, rest: Array
) -> _Kick:
    """Evaluate a kick at a `position` in the epoch, counted in segments."""
    segment = min(max(int(position), 0), SEGMENTS - 1)
    x, series = position - segment - 0.5, group.kick_series
    at = (shape * SEGMENTS + segment) * width * ORDERS
    slot2, slot3 = pair_polynomial(series, at + 2 * ORDERS, x) if width > 2 else (0.0, 0.0)
    for slot in range(4, width, 2):
        rest[slot], rest[slot + 1] = pair_polynomial(series, at + slot * ORDERS, x)
    gain = 2 * (shape * LEVELS + level)
    least, greatest = value_at(group.gains, gain), value_at(group.gains, gain + 1)
    return _Kick(least, greatest, pair_polynomial(series, at, x)[1], slot2, slot3)


@helper
def _add_kick(
    states: Array, neuron: int, width: int, weight: float, kick: _Kick, rest: Array
) -> bool:
    """Return whether the neuron is left without slack."""
    at = neuron * width
    lost_slack = min(weight * -kick.least_effect, weight * -kick.greatest_effect)
    add_pair(states, at, lost_slack, weight * kick.slot1)
    if width > 2:
        add_pair(states, at + 2, weight * kick.slot2, weight * kick.slot3)
    for slot in range(4, width, 2):
        add_pair(states, at + slot, weight * rest[slot], weight * rest[slot + 1])
    return states[unsigned(at + SLACK)] <= 0


@helper
def _play_tape(group: LinearTables, traffic: Traffic, port: Row, limit: float, width: int) -> None:
    part, tape = group.parts[port.worker], tape_of(traffic, port)
    states, cells, rest = group.states, group.cells, group.scratch[port.worker, 0]
    targets, weights = traffic.targets, traffic.weights
    origin, level, per_segment = part.origin, part.level, SEGMENTS / group.longest_epoch
    read, written, first_route = port.tape_read, port.tape_written, port.first_route
    arrivals = 0
    while read < written and tape[unsigned(read)].time <= limit:
        entry = tape[unsigned(read)]
        time, begin, count = entry.time, entry.begin, signed(entry.count)
        route = traffic.routes[entry.route]
        position = (time - origin) * per_segment
        kick = _kick_at(group, entry.route - first_route, level, position, width, rest)
        weight, shift = route.weight, route.weight_shift
        read += 1
        arrivals += count
        if count == 1:
            neuron = signed(targets[unsigned(begin)])
            weight = weights[unsigned(begin + shift)] if route.weighted else weight
            if _add_kick(states, neuron, width, weight, kick, rest):
                disturb(traffic, port, cells, neuron, time)
                limit = time
            continue
        if route.weighted:
            for k in range(begin, begin + count):
                neuron = signed(targets[unsigned(k)])
                if _add_kick(states, neuron, width, weights[unsigned(k + shift)], kick, rest):
                    disturb(traffic, port, cells, neuron, time)
                    limit = time
        else:
            ahead = tape[unsigned(min(read, written - 1))].begin - begin
            for line in range(begin, begin + count, _LINE):
                prefetch(targets, line + ahead)
                for k in range(line, min(line + _LINE, begin + count)):
                    neuron = signed(targets[unsigned(k)])
                    if _add_kick(states, neuron, width, weight, kick, rest):
                        disturb(traffic, port, cells, neuron, time)
                        limit = time
        if arrivals > _MOST_AT_ONCE:
            break
    last = tape[unsigned(read - 1)]
    port.tape_read = read
    part.arrivals += arrivals
    late = traffic.routes[last.route].late and port.disturbed > 0
    driver.note_delivery(port, last.time, late, arrivals)


@helper
def _play_direct(
    group: LinearTables, traffic: Traffic, port: Row, limit: float, width: int
) -> None:
    part, entries = group.parts[port.worker], traffic.direct[port.direct_start :]
    states, rest = group.states, group.scratch[port.worker, 0]
    origin, level, per_segment = part.origin, part.level, SEGMENTS / group.longest_epoch
    shape, weight = port.direct_route - port.first_route, traffic.routes[port.direct_route].weight
    read, written = port.direct_read, port.direct_written
    while read < written and entries[unsigned(read)].time <= limit:
        time, neuron = entries[unsigned(read)].time, entries[unsigned(read)].item
        kick = _kick_at(group, shape, level, (time - origin) * per_segment, width, rest)
        if _add_kick(states, neuron, width, weight, kick, rest):
            disturb(traffic, port, group.cells, neuron, time)
            limit = time
        read += 1
    arrivals = read - port.direct_read
    port.direct_read = read
    part.arrivals += arrivals
    driver.note_delivery(port, entries[unsigned(read - 1)].time, False, 4 * arrivals)


@helper
def _play(group: LinearTables, traffic: Traffic, port: Row, limit: float, width: int) -> None:
    """Play one list until the other's turn, or to the end of a time that disturbs a neuron."""
    if tape_is_next(traffic, port):
        _play_tape(group, traffic, port, min(limit, next_direct(traffic, port)), width)
    else:
        limit = min(limit, just_before(next_on_tape(traffic, port)))
        _play_direct(group, traffic, port, limit, width)


@subroutine
def _play_in_epoch(group: LinearTables, traffic: Traffic, port: Row, limit: float) -> None:
    if group.width == 2:  # constant widths unroll
        _play(group, traffic, port, limit, 2)
    elif group.width == 4:
        _play(group, traffic, port, limit, 4)
    else:
        _play(group, traffic, port, limit, group.width)


@implements(driver.deliver, LinearTables)
def _deliver(group: LinearTables, traffic: Traffic, port: Row, limit: float) -> None:
    part = group.parts[port.worker]
    if part.level == NO_EPOCHS:
        part.arrivals += driver.deliver_next(group, traffic, port)
    else:
        _play_in_epoch(group, traffic, port, limit)
