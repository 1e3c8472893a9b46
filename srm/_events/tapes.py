"""Tapes: the next arrivals at one port, from all its routes, in time order.

A tape is written from the spike logs alone, so it can be cut short whenever a new spike falls
within it. Ties are in the order of route, spike and synapse, whatever the tape's length.
"""

from typing import NamedTuple

import numpy as np

from srm._events.ports import tape_of
from srm._events.tables import HINTS, NONE, Traffic
from srm.support.jit import Array, Row, helper, kernel, signed, subroutine, unsigned
from srm.support.rounding import add_delay, just_after
from srm.support.simd import prefetch

DIRECT_ROOM = 1024  # entries of a direct list

_LEAST_LENGTH = 512  # that a tape aims at
_PER_VISIT = 12  # entries that it aims to get from each spike in flight
_AHEAD = 8  # synapses to prefetch
_HINTS = np.uint64(HINTS)
_FEW = 4  # entries out of order, for which buckets do not pay


class _Listing(NamedTuple):
    """A tape that is being written."""

    entries: int
    end: float  # the first arrival that was left out
    visits: int  # spikes in flight on staggered routes
    longest_run: int  # of entries that are in order


@helper
def _arrival(route: Row, sent: float, delay: float) -> float:
    time = add_delay(sent, delay, route.decimal) + route.onset
    return just_after(time) if route.late else time


@helper
def _first_spike_from(
    route: Row, times: Array, begin: int, stop: int, delay: float, time: float
) -> int:
    """Bisect a log for the first spike that, with `delay`, arrives from `time` on."""
    length = stop - begin
    while length > 0:
        half = length >> 1
        begin += (length - half) * (_arrival(route, times[unsigned(begin + half)], delay) < time)
        length = half
    return begin


@helper
def _first_synapse_from(
    route: Row, delays: Array, row: tuple[int, int], hint: int, sent: float, time: float
) -> int:
    """Return a row's first synapse at which a spike arrives from `time` on: often the `hint`."""
    begin, stop = row
    if begin < hint <= stop and _arrival(route, sent, delays[unsigned(hint - 1)]) < time:
        while hint < stop and _arrival(route, sent, delays[unsigned(hint)]) < time:
            hint += 1
        return hint
    while begin < stop:
        middle = (begin + stop) >> 1
        early = _arrival(route, sent, delays[unsigned(middle)]) < time
        begin, stop = (middle + 1, stop) if early else (begin, middle)
    return begin


@helper
def _row(traffic: Traffic, port: Row, route: Row, spike: int) -> tuple[int, int]:
    """Return the port's synapses from the neuron of a logged spike."""
    neuron = signed(traffic.log_neurons[unsigned(spike)])
    row = route.first_row + neuron * len(traffic.workers) + port.worker
    return traffic.starts[unsigned(row)], traffic.starts[unsigned(row + 1)]


@helper
def _first_new_arrival(traffic: Traffic, port: Row, index: int) -> float:
    """Return the first arrival of the spikes that the tape has not seen, or the tape's end."""
    route = traffic.routes[index]
    log = traffic.logs[route.source]
    first = port.tape_end
    seen = max(traffic.seen[port.worker, index], log.first)
    for spike in range(seen + log.shift, log.count + log.shift):
        sent = traffic.log_times[spike]
        if _arrival(route, sent, route.least_delay) >= first:
            break
        begin, stop = _row(traffic, port, route, spike)
        if begin < stop and route.staggered:
            first = min(first, _arrival(route, sent, traffic.delays[begin + route.delay_shift]))
        elif begin < stop:
            first = _arrival(route, sent, route.least_delay)
    return first


@helper
def notice_spikes(traffic: Traffic, port: Row, index: int) -> None:
    """Cut a port's tape where a newly logged spike of one route arrives."""
    if index == port.direct_route:
        _note_direct_end(traffic, port)
        return
    port.tape_end = _first_new_arrival(traffic, port, index)
    tape, length = tape_of(traffic, port), port.tape_written
    while port.tape_written > port.tape_read:
        last = tape[port.tape_written - 1].time
        if last < port.tape_end or last <= port.delivered:  # the latter could not be listed again
            break
        port.tape_written -= 1
    if 4 * port.tape_written < length:
        port.tape_span /= 4


@helper
def _note_direct_end(traffic: Traffic, port: Row) -> None:
    route = traffic.routes[port.direct_route]
    log = traffic.logs[route.source]
    port.direct_end = np.inf
    port.direct_spike = max(port.direct_spike, log.first)
    if port.direct_spike < log.count:
        sent = traffic.log_times[port.direct_spike + log.shift]
        port.direct_end = _arrival(route, sent, route.least_delay)


@kernel
def skip_direct(traffic: Traffic) -> None:
    """Point each direct list, which must be empty, at the first spike that has not arrived."""
    for worker in range(len(traffic.ports)):
        for port in traffic.ports[worker]:
            if port.direct_route != NONE:
                route = traffic.routes[port.direct_route]
                log = traffic.logs[route.source]
                oldest, logged = log.first + log.shift, log.count + log.shift
                since, times = np.nextafter(port.delivered, np.inf), traffic.log_times
                first = _first_spike_from(route, times, oldest, logged, route.least_delay, since)
                port.direct_spike = first - log.shift


@subroutine
def write_direct(traffic: Traffic, port: Row) -> None:
    """Replace a port's finished direct list by the next arrivals at its own neurons."""
    route = traffic.routes[port.direct_route]
    log, entries = traffic.logs[route.source], traffic.direct[port.direct_start :]
    times, neurons = traffic.log_times, traffic.log_neurons
    low, high, delay, decimal = port.low, port.high, route.least_delay, route.decimal
    first = port.direct_spike + log.shift
    stop = min(first + DIRECT_ROOM, log.count + log.shift)
    count = 0
    for spike in range(first, stop):
        neuron = signed(neurons[unsigned(spike)])
        entries[unsigned(count)].time = add_delay(times[unsigned(spike)], delay, decimal)
        entries[unsigned(count)].item = neuron
        count += (low <= neuron) & (neuron < high)
    port.direct_read, port.direct_written = 0, count
    port.direct_spike = stop - log.shift
    _note_direct_end(traffic, port)


@helper
def _write(tape: Array, at: int, time: float, route: int, begin: int, stop: int) -> None:
    entry = tape[unsigned(at)]
    entry.time = time
    entry.route = route
    entry.begin = begin
    entry.count = stop - begin


@helper
def _copy(tape: Array, at: int, entry: Row) -> None:
    """Numba would copy a record byte by byte."""
    _write(tape, at, entry.time, entry.route, entry.begin, entry.begin + entry.count)


@helper
def _list_staggered(
    traffic: Traffic, port: Row, index: int, spike: int, end: float, count: int
) -> tuple[int, float]:
    """List one spike's arrivals before `end`, an entry for each delay, after `count` entries.

    Returns the new number of entries, and the time of the spike's next arrival.
    """
    route, delays, tape = traffic.routes[index], traffic.delays, tape_of(traffic, port)
    begin, stop = _row(traffic, port, route, spike)
    if begin == stop:
        return count, np.inf
    shift, sent = route.delay_shift, traffic.log_times[unsigned(spike)]
    begin, stop = begin + shift, stop + shift
    number = spike - traffic.logs[route.source].shift
    hints, slot = (
        traffic.hints[port.worker],
        unsigned(number * len(traffic.routes) + index) % _HINTS,
    )
    if number < traffic.seen[port.worker, index]:
        since = np.nextafter(port.delivered, np.inf)
        begin = _first_synapse_from(route, delays, (begin, stop), hints[slot], sent, since)
    prefetch(traffic.targets, begin - shift + _AHEAD)
    prefetch(traffic.weights, begin - shift + route.weight_shift + _AHEAD)
    prefetch(delays, begin + 2 * _AHEAD)
    while begin < stop:
        delay = delays[unsigned(begin)]
        time = _arrival(route, sent, delay)
        if time >= end or count == len(tape):
            hints[slot] = begin
            return count, time
        after = begin + 1
        while after < stop and delays[unsigned(after)] == delay:
            after += 1
        _write(tape, count, time, index, begin - shift, after - shift)
        count += 1
        begin = after
    hints[slot] = stop
    return count, np.inf


@helper
def _list_arrivals(traffic: Traffic, port: Row, end: float) -> _Listing:
    """List a port's arrivals before `end`, route by route. A full tape may lack some."""
    tape, times = tape_of(traffic, port), traffic.log_times
    since = np.nextafter(port.delivered, np.inf)
    count = visits = longest_run = 0
    left_out = np.inf
    for index in range(port.first_route, port.stop_route):
        if index == port.direct_route:
            continue
        route = traffic.routes[index]
        log = traffic.logs[route.source]
        oldest, logged = log.first + log.shift, log.count + log.shift
        seen = max(traffic.seen[port.worker, index] + log.shift, oldest)
        begin = _first_spike_from(route, times, oldest, seen, route.longest_delay, since)
        stop = _first_spike_from(route, times, begin, logged, route.least_delay, end)
        if stop < logged:
            left_out = min(left_out, _arrival(route, times[stop], route.least_delay))
        if route.staggered:
            visits += stop - begin
            for spike in range(begin, stop):
                count, following = _list_staggered(traffic, port, index, spike, end, count)
                left_out = min(left_out, following)
        elif count + stop - begin >= len(tape):
            return _Listing(len(tape), left_out, visits, longest_run)
        else:
            before = count
            for spike in range(begin, stop):
                first, last = _row(traffic, port, route, spike)
                time = _arrival(route, times[unsigned(spike)], route.least_delay)
                _write(tape, count, time, index, first, last)
                count += first < last
            longest_run = max(longest_run, count - before)
    return _Listing(count, left_out, visits, longest_run)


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
        chosen = np.uint32((spare[k].time - first) * scale)
        _copy(tape, places[chosen], spare[k])
        places[chosen] += 1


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
def write_tape(traffic: Traffic, port: Row, horizon: float) -> bool:
    """Replace a port's finished tape. Return False if one instant's arrivals do not fit.

    From `horizon` on, a new spike would probably cut the tape.
    """
    tape, start = tape_of(traffic, port), port.tape_end
    # A spike without delay can arrive a rounding error before what has been delivered.
    least_end = np.nextafter(max(start, port.delivered), np.inf)
    horizon = np.inf if port.far_sighted else horizon
    while True:
        end = max(min(start + port.tape_span, horizon), least_end)
        listing = _list_arrivals(traffic, port, end)
        if listing.entries < len(tape):
            break
        if end == least_end:
            return False
        port.tape_span = (end - start) / 8
    for index in range(port.first_route, port.stop_route):
        traffic.seen[port.worker, index] = traffic.logs[traffic.routes[index].source].count
    count, spare = listing.entries, traffic.spare_tapes[port.worker]
    if count - listing.longest_run > _FEW:
        _sort_roughly(tape, count, spare, traffic.buckets[port.worker])
    if count > listing.longest_run:
        _sort_by_insertion(tape, count, spare)
    port.tape_read, port.tape_written, port.tape_end = 0, count, listing.end
    wanted = min(max(_LEAST_LENGTH, _PER_VISIT * listing.visits), len(tape) // 2)
    growth = min(wanted / (count + 1), 2.0)
    port.tape_span = min(max(port.tape_span, least_end - start) * growth, 1e100)
    return True
