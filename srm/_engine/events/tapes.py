"""Tapes: the next arrivals at one part, from all its routes, in time order.

A tape is written from the spike logs alone, so it can be cut short whenever a new spike falls
within it. Ties are in the order of route, spike and synapse, whatever the tape's length.
"""

import numpy as np

from srm._engine.events.tables import HINTS, Mail, Neurons, Row, Synapses, Worker
from srm._engine.jit import Array, helper, signed, subroutine, unsigned, view
from srm._engine.simd import prefetch

Span = tuple[int, int]

_LEAST_LENGTH = 512  # that a tape aims at
_PER_VISIT = 12  # entries that it aims to get from each spike in flight
_AHEAD = 8  # synapses
_HINTS = np.uint64(HINTS)
_FEW = 4  # entries out of order, for which buckets do not pay


@helper
def _arrival(route: Row, sent: float, delay: float) -> float:
    time = sent + delay + route.onset
    return np.nextafter(time, np.inf) if route.late else time


@helper
def _count_before(route: Row, values: Array, span: Span, lag: float, time: float) -> int:
    """Bisect spike times or delays for the first that, with `lag`, arrives from `time` on."""
    begin, length = span[0], span[1] - span[0]
    while length > 0:
        half = length >> 1
        early = _arrival(route, values[unsigned(begin + half)], lag) < time
        begin += (length - half) * early
        length = half
    return begin


@view
def tape_of(worker: Worker, part: Row) -> Array:
    """Return a view of a part's tape."""
    return worker.tapes[part.first_entry : part.first_entry + part.room]


@helper
def next_on_tape(worker: Worker, part: Row) -> float:
    """Return the time of a tape's next arrival, or an earlier one at which to write a new tape."""
    return (
        worker.tapes[part.first_entry + part.read].time if part.read < part.written else part.beyond
    )


@helper
def next_arrival(worker: Worker, part: Row) -> float:
    """As `next_on_tape`, or the stream's next arrival if that is earlier."""
    return min(next_on_tape(worker, part), part.streams_at)


@helper
def _first_arrival(
    synapses: Synapses, mail: Mail, number: int, route: Row, entries: Span, first: float
) -> float:
    """Lower `first` to the earliest arrival of some log entries."""
    for entry in range(entries[0], entries[1]):
        sent = mail.log_times[entry]
        if _arrival(route, sent, route.delay) >= first:
            break
        begin, stop = _row(synapses, mail, number, route, entry)
        if begin < stop:
            delay = synapses.delays[begin + route.delay_shift] if route.staggered else route.delay
            first = min(first, _arrival(route, sent, delay))
    return first


@helper
def notice_spikes(neurons: Neurons, synapses: Synapses, mail: Mail, worker: Worker) -> None:
    """Cut each tape where a newly logged spike may arrive, and find each stream's place."""
    for index in range(len(synapses.routes)):
        route, seen = synapses.routes[index], worker.seen[index]
        source, part = neurons.groups[route.source], neurons.parts[worker.number, route.target]
        seen = max(seen, source.log_first)
        if index == neurons.groups[route.target].stream:
            logged = source.log_first + source.log_shift, source.log_count + source.log_shift
            since = np.nextafter(part.done, np.inf)
            at = part.streamed = _count_before(route, mail.log_times, logged, route.delay, since)
            part.streams_at = mail.log_times[at] + route.delay if at < logged[1] else np.inf
        elif seen < source.log_count:
            new = seen + source.log_shift, source.log_count + source.log_shift
            first = _first_arrival(synapses, mail, worker.number, route, new, part.beyond)
            part.beyond, tape, length = first, tape_of(worker, part), part.written
            while part.written > part.read and tape[part.written - 1].time >= first:
                part.written -= 1
            if 4 * part.written < length:
                part.span /= 4


@helper
def _row(synapses: Synapses, mail: Mail, number: int, route: Row, entry: int) -> tuple[int, int]:
    """Return one worker's synapses from the neuron of a log entry."""
    row = route.first_row + signed(mail.log_neurons[unsigned(entry)]) * len(mail.desks) + number
    return synapses.starts[unsigned(row)], synapses.starts[unsigned(row + 1)]


@helper
def _write(tape: Array, at: int, time: float, index: int, begin: int, stop: int) -> None:
    entry = tape[unsigned(at)]
    entry.time, entry.route, entry.begin, entry.count = time, index, begin, stop - begin


@helper
def _copy(tape: Array, at: int, entry: Row) -> None:
    """Numba would copy a record byte by byte."""
    _write(tape, at, entry.time, entry.route, entry.begin, entry.begin + entry.count)


@helper
def _resume(route: Row, delays: Array, row: Span, hint: int, sent: float, since: float) -> int:
    """Return a row's first synapse to deliver from `since` on. That is often the `hint`."""
    if not row[0] < hint <= row[1] or _arrival(route, sent, delays[unsigned(hint - 1)]) >= since:
        return _count_before(route, delays, row, sent, since)
    while hint < row[1] and _arrival(route, sent, delays[unsigned(hint)]) < since:
        hint += 1
    return hint


@helper
def _gather_staggered(
    synapses: Synapses, index: int, sent: float, row: Span, end: float, tape: Array, count: int
) -> tuple[int, int, float]:
    """Add one spike's arrivals before `end`, an entry per delay. `row` counts delays.

    Returns the number of entries, and the next synapse and its time.
    """
    route, delays, (begin, stop) = synapses.routes[index], synapses.delays, row
    shift = route.delay_shift
    prefetch(synapses.targets, begin - shift + _AHEAD)
    prefetch(synapses.weights, begin - shift + route.weight_shift + _AHEAD)
    prefetch(delays, begin + 2 * _AHEAD)
    while begin < stop:
        delay, after = delays[unsigned(begin)], begin + 1
        time = _arrival(route, sent, delay)
        if time >= end or count == len(tape):
            return count, begin, time
        while after < stop and delays[unsigned(after)] == delay:
            after += 1
        _write(tape, count, time, index, begin - shift, after - shift)
        count, begin = count + 1, after
    return count, stop, np.inf


@helper
def _gather(
    neurons: Neurons, synapses: Synapses, mail: Mail, worker: Worker, target: int, end: float
) -> tuple[int, int, int]:
    """List a part's arrivals before `end`, unless that fills its tape.

    Returns the number of entries, of spikes in flight, and of entries in the longest sorted run.
    """
    group, part = neurons.groups[target], neurons.parts[worker.number, target]
    tape, times, number, hints = tape_of(worker, part), mail.log_times, worker.number, worker.hints
    count = visits = longest = 0
    beyond, since = np.inf, np.nextafter(part.done, np.inf)
    for index in range(group.first_route, group.stop_route):
        if index == group.stream:
            continue
        route = synapses.routes[index]
        source = neurons.groups[route.source]
        seen, logged = worker.seen[index] + source.log_shift, source.log_count + source.log_shift
        oldest = source.log_first + source.log_shift
        seen = max(seen, oldest)
        begin = _count_before(route, times, (oldest, seen), route.longest_delay, since)
        stop = _count_before(route, times, (begin, logged), route.delay, end)
        if stop < logged:
            beyond = min(beyond, _arrival(route, times[stop], route.delay))
        if route.staggered:
            visits += stop - begin
            for entry in range(begin, stop):
                first, last = _row(synapses, mail, number, route, entry)
                if first == last:
                    continue
                row, sent = (first + route.delay_shift, last + route.delay_shift), times[entry]
                at = unsigned((entry - source.log_shift) * len(synapses.routes) + index) % _HINTS
                if entry < seen:
                    row = _resume(route, synapses.delays, row, hints[at], sent, since), row[1]
                count, hints[at], time = _gather_staggered(
                    synapses, index, sent, row, end, tape, count
                )
                beyond = min(beyond, time)
        elif count + stop - begin >= len(tape):
            return len(tape), 0, 0
        else:
            before = count
            for entry in range(begin, stop):
                first, last = _row(synapses, mail, number, route, entry)
                time = _arrival(route, times[unsigned(entry)], route.delay)
                _write(tape, count, time, index, first, last)
                count += first < last
            longest = max(longest, count - before)
    if count < len(tape):
        part.beyond = beyond
    return count, visits, longest


@helper
def _sort_roughly(tape: Array, count: int, spare: Array, places: Array) -> None:
    """Sort by buckets of time, two for each entry."""
    first = last = tape[0].time
    for k in range(count):
        _copy(spare, k, tape[k])
        first, last = min(first, tape[k].time), max(last, tape[k].time)
    scale = (2 * count - 1) / max(last - first, 1e-290)
    for bucket in range(2 * count + 1):
        places[bucket] = 0
    for k in range(count):
        places[np.uint32((spare[k].time - first) * scale) + np.uint32(1)] += 1
    total = 0
    for bucket in range(2 * count):
        total += places[bucket]
        places[bucket] = total
    for k in range(count):
        own = np.uint32((spare[k].time - first) * scale)
        _copy(tape, places[own], spare[k])
        places[own] += 1


@helper
def _sort_by_insertion(tape: Array, count: int, spare: Array) -> None:
    for k in range(1, count):
        time = tape[unsigned(k)].time
        if time < tape[unsigned(k - 1)].time:
            place = k
            _copy(spare, 0, tape[unsigned(k)])
            while place and tape[unsigned(place - 1)].time > time:
                _copy(tape, place, tape[unsigned(place - 1)])
                place -= 1
            _copy(tape, place, spare[0])


@subroutine
def write_tape(
    neurons: Neurons, synapses: Synapses, mail: Mail, worker: Worker, target: int, horizon: float
) -> bool:
    """Replace a part's finished tape. Return False if one instant's arrivals do not fit.

    From `horizon` on, a new spike would probably cut the tape.
    """
    group, part = neurons.groups[target], neurons.parts[worker.number, target]
    tape, start = tape_of(worker, part), part.beyond
    instant, horizon = np.nextafter(start, np.inf), np.inf if group.far_sighted else horizon
    while True:
        end = max(min(start + part.span, horizon), instant)
        count, visits, longest = _gather(neurons, synapses, mail, worker, target, end)
        if count < len(tape):
            break
        if end == instant:
            return False
        part.span = (end - start) / 8
    for index in range(group.first_route, group.stop_route):
        worker.seen[index] = neurons.groups[synapses.routes[index].source].log_count
    if count - longest > _FEW:
        _sort_roughly(tape, count, worker.spare_tape, worker.buckets)
    if count > longest:
        _sort_by_insertion(tape, count, worker.spare_tape)
    part.read, part.written = 0, count
    wanted = min(max(_LEAST_LENGTH, _PER_VISIT * visits), len(tape) // 2)
    part.span = min(max(part.span, instant - start) * min(wanted / (count + 1), 2.0), 1e100)
    return True
