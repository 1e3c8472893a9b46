"""A port as its group sees it: the next arrivals, the outbox, and the list of disturbed neurons."""

import numpy as np

from srm._events.tables import Traffic
from srm.support.jit import Array, Row, helper, view
from srm.support.rounding import earliest, latest


@view
def tape_of(traffic: Traffic, port: Row) -> Array:
    """Return a view of a port's tape."""
    return traffic.tapes[port.tape_start : port.tape_start + port.tape_room]


@view
def queue_of(traffic: Traffic, port: Row) -> Array:
    """Return a view of the tournament of a port's neurons."""
    leaves = max(port.high - port.low, 1)
    return traffic.queues[2 * port.first_neuron : 2 * (port.first_neuron + leaves)]


@helper
def next_on_tape(traffic: Traffic, port: Row) -> float:
    """Return when the tape's next arrival is, or an earlier time at which to write a new tape."""
    if port.tape_read < port.tape_written:
        return traffic.tapes[port.tape_start + port.tape_read].time
    return port.tape_end


@helper
def next_direct(traffic: Traffic, port: Row) -> float:
    """As `next_on_tape`, for the direct list."""
    if port.direct_read < port.direct_written:
        return traffic.direct[port.direct_start + port.direct_read].time
    return port.direct_end


@helper
def next_arrival(traffic: Traffic, port: Row) -> float:
    """Return the earlier of `next_on_tape` and `next_direct`."""
    return min(next_on_tape(traffic, port), next_direct(traffic, port))


@helper
def tape_is_next(traffic: Traffic, port: Row) -> bool:
    """At equal times, the tape comes before the direct list."""
    return next_on_tape(traffic, port) <= next_direct(traffic, port)


@helper
def is_listed(traffic: Traffic, port: Row) -> bool:
    """Whether the next arrival is listed. If not, the scheduler must write more."""
    if tape_is_next(traffic, port):
        return port.tape_read < port.tape_written
    return port.direct_read < port.direct_written


@helper
def disturb(traffic: Traffic, port: Row, cells: Array, neuron: int, time: float) -> None:
    """Ask for a new forecast for a neuron, once all that arrives at this time has."""
    port.disturbed_at = time
    if not cells[neuron].disturbed:
        cells[neuron].disturbed = True
        traffic.disturbed[port.first_neuron + port.disturbed] = neuron
        port.disturbed += 1


@helper
def emit(traffic: Traffic, port: Row, time: float, neuron: int) -> None:
    """Put a spike into the outbox, which stays sorted."""
    outbox = traffic.outboxes[port.outbox_start :]
    place = port.fired
    while place and (outbox[place - 1].time, outbox[place - 1].item) > (time, neuron):
        outbox[place].time = outbox[place - 1].time
        outbox[place].item = outbox[place - 1].item
        place -= 1
    outbox[place].time = time
    outbox[place].item = neuron
    port.fired += 1


@helper
def first_effect(time: float, lookahead: float) -> float:
    """Return the first time at which an event at `time` can act on another neuron.

    The margin covers a spike that is sent a moment after its own time, and decimal rounding.
    """
    return earliest(earliest(time + lookahead))


@helper
def acts_at_once(time: float, lookahead: float) -> bool:
    """Whether a spike at `time` may arrive within its own instant."""
    return first_effect(time, lookahead) <= latest(time)


@helper
def just_before(time: float) -> float:
    """Return the largest number below `time`."""
    return np.nextafter(time, -np.inf)
