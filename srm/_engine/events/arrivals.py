"""Letting the arrivals on a tape act on their neurons."""

import numpy as np

from srm._engine.dynamics import MEMBRANE, SLACK, receive, receive_one
from srm._engine.events.neurons import catch_up, mark_dirty, state_of
from srm._engine.events.tables import SEGMENTS, UNFRAMED, Mail, Neurons, Row, Synapses, Worker
from srm._engine.events.tapes import next_on_tape, tape_of
from srm._engine.jit import Array, helper, signed, subroutine, unsigned
from srm._engine.simd import ORDERS, add_pair, pair_polynomial, prefetch

_LINE = 16  # targets in a cache line
_STEADY = MEMBRANE + 1  # the slot of the channel that does not decay, which comes first
_RUN = 1 << 20  # arrivals before the loop looks up


@helper
def _deliver_unframed(
    neurons: Neurons, synapses: Synapses, worker: Worker, desk: Row, target: int, entry: Row
) -> None:
    route, group = synapses.routes[entry.route], neurons.groups[target]
    # A bend's time is rounded. Unless that is made up for, ended responses leave a growing sum.
    lateness = entry.time - (entry.time - route.onset) - route.onset
    for k in range(entry.begin, entry.begin + entry.count):
        neuron = signed(synapses.targets[k])
        weight = synapses.weights[k + route.weight_shift] if route.weighted else route.weight
        catch_up(neurons, group, neuron, entry.time)
        state, kick = state_of(neurons, group, neuron), synapses.kicks[entry.route]
        receive(state, kick, weight)
        if lateness and neurons.channels[group.first_channel].ramp:
            receive_one(state, _STEADY, weight * kick[_STEADY + 1] * lateness)
        mark_dirty(neurons, worker, desk, target, neuron)


@helper
def _add_kick(
    states: Array, neuron: int, width: int, weight: float, head: tuple[float, ...], rest: Array
) -> bool:
    """Return whether the neuron is left without slack.

    `head` holds the least and greatest effect on the potential, then the kick's first slots.
    """
    at = neuron * width
    add_pair(states, at, min(weight * -head[0], weight * -head[1]), weight * head[2])
    if width > 2:
        add_pair(states, at + 2, weight * head[3], weight * head[4])
    for slot in range(4, width, 2):
        add_pair(states, at + slot, weight * rest[slot], weight * rest[slot + 1])
    return states[unsigned(at + SLACK)] <= 0


@helper
def _framed_kick(
    synapses: Synapses, route: Row, level: int, position: float, width: int, rest: Array
) -> tuple[float, ...]:
    """Evaluate a route's kick at a `position` in the epoch, counted in segments."""
    segment = min(max(int(position), 0), SEGMENTS - 1)
    x, series = position - segment - 0.5, synapses.framed_kicks
    at = route.first_series + segment * width * ORDERS
    third, fourth = pair_polynomial(series, at + 2 * ORDERS, x) if width > 2 else (0.0, 0.0)
    for slot in range(4, width, 2):
        rest[slot], rest[slot + 1] = pair_polynomial(series, at + slot * ORDERS, x)
    gain = unsigned(route.first_gain + 2 * level)
    least, most = synapses.gains[gain], synapses.gains[gain + unsigned(1)]
    return least, most, pair_polynomial(series, at, x)[1], third, fourth


@helper
def _play(
    neurons: Neurons,
    synapses: Synapses,
    worker: Worker,
    desk: Row,
    target: int,
    limit: float,
    width: int,
) -> None:
    """`width` is that of the states, or 0 if they are unframed."""
    group, part = neurons.groups[target], neurons.parts[worker.number, target]
    tape, states, rest = (
        tape_of(worker, part),
        neurons.states[group.first_state :],
        worker.scratch[0],
    )
    targets, weights = synapses.targets, synapses.weights
    origin, level, per_segment = part.origin, part.level, SEGMENTS / group.longest
    read, written, arrivals, time = part.read, part.written, 0, part.done
    while read < written and tape[unsigned(read)].time <= limit:
        entry = tape[unsigned(read)]
        time, begin, count = entry.time, entry.begin, signed(entry.count)
        read, arrivals = read + 1, arrivals + count
        if not width:
            _deliver_unframed(neurons, synapses, worker, desk, target, entry)
            limit = time
            continue
        route = synapses.routes[entry.route]
        head = _framed_kick(synapses, route, level, (time - origin) * per_segment, width, rest)
        weight, shift = route.weight, route.weight_shift
        if count == 1:
            neuron = signed(targets[unsigned(begin)])
            weight = weights[unsigned(begin + shift)] if route.weighted else weight
            if _add_kick(states, neuron, width, weight, head, rest):
                mark_dirty(neurons, worker, desk, target, neuron)
                limit = time
            continue
        if route.weighted:
            for k in range(begin, begin + count):
                neuron, weight = signed(targets[unsigned(k)]), weights[unsigned(k + shift)]
                if _add_kick(states, neuron, width, weight, head, rest):
                    mark_dirty(neurons, worker, desk, target, neuron)
                    limit = time
            continue
        ahead = tape[unsigned(min(read, written - 1))].begin - begin
        for line in range(begin, begin + count, _LINE):
            prefetch(targets, line + ahead)
            for k in range(line, min(line + _LINE, begin + count)):
                neuron = signed(targets[unsigned(k)])
                if _add_kick(states, neuron, width, weight, head, rest):
                    mark_dirty(neurons, worker, desk, target, neuron)
                    limit = time
        limit = time if arrivals > _RUN else limit
    part.read, part.done = read, time
    part.arrivals += arrivals
    desk.work += (arrivals + 1) * (1 if width else 16)


@helper
def _stream(
    neurons: Neurons,
    synapses: Synapses,
    mail: Mail,
    worker: Worker,
    target: int,
    limit: float,
    width: int,
) -> None:
    """As `_play`, straight from the source's log."""
    group, part, desk = (
        neurons.groups[target],
        neurons.parts[worker.number, target],
        mail.desks[worker.number],
    )
    route, states, rest = (
        synapses.routes[group.stream],
        neurons.states[group.first_state :],
        worker.scratch[0],
    )
    source, times, senders = neurons.groups[route.source], mail.log_times, mail.log_neurons
    origin, level, per_segment = part.origin, part.level, SEGMENTS / group.longest
    low, high, weight, delay = part.low, part.high, route.weight, route.delay
    at, stop, time, arrivals = part.streamed, source.log_count + source.log_shift, part.done, 0
    while at < stop and times[unsigned(at)] + delay <= limit:
        time, neuron, at = times[unsigned(at)] + delay, signed(senders[unsigned(at)]), at + 1
        own = (low <= neuron) & (neuron < high)
        arrivals += own
        if (
            width and low < high
        ):  # adding nothing for another worker's neuron costs less than a branch
            head = _framed_kick(synapses, route, level, (time - origin) * per_segment, width, rest)
            if not _add_kick(states, neuron if own else low, width, weight * own, head, rest) & own:
                continue
        elif not own:
            continue
        else:
            catch_up(neurons, group, neuron, time)
            receive(state_of(neurons, group, neuron), synapses.kicks[group.stream], weight)
        mark_dirty(neurons, worker, desk, target, neuron)
        limit = time
    part.streamed, part.streams_at, part.done = at, times[at] + delay if at < stop else np.inf, time
    part.arrivals += arrivals
    desk.work += arrivals + 1


@helper
def _play_both(
    neurons: Neurons,
    synapses: Synapses,
    mail: Mail,
    worker: Worker,
    target: int,
    limit: float,
    width: int,
) -> None:
    """At one instant, the tape comes before the stream."""
    part, desk = neurons.parts[worker.number, target], mail.desks[worker.number]
    if next_on_tape(worker, part) <= part.streams_at:
        _play(neurons, synapses, worker, desk, target, min(limit, part.streams_at), width)
        limit = part.done
    if part.streams_at <= limit:
        limit = min(limit, np.nextafter(next_on_tape(worker, part), -np.inf))
        _stream(neurons, synapses, mail, worker, target, limit, width)


@subroutine
def play(
    neurons: Neurons, synapses: Synapses, mail: Mail, worker: Worker, target: int, limit: float
) -> None:
    """Play arrivals up to and at `limit`, or to the end of an instant that disturbs a neuron."""
    framed = neurons.parts[worker.number, target].level != UNFRAMED
    width = neurons.groups[target].width if framed else 0
    if width == 2:  # constant widths unroll
        _play_both(neurons, synapses, mail, worker, target, limit, 2)
    elif width == 4:
        _play_both(neurons, synapses, mail, worker, target, limit, 4)
    else:
        _play_both(neurons, synapses, mail, worker, target, limit, width)
