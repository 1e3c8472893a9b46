"""Listing the events that reach one neuron: an event is one term of one synapse's response."""

from typing import NamedTuple

import numpy as np

from srm._single.wiring import BEND, JUMP, LATE_JUMP, RAMP, Wiring
from srm.support.jit import Array, helper, kernel, signed, unsigned
from srm.support.rounding import add_decimal, just_after
from srm.support.simd import LANES
from srm.support.sorting import SHORT


class Counts(NamedTuple):
    """Where each kind of event ends in a neuron's list."""

    ramps: int
    bends: int
    jumps: int
    events: int  # the late jumps come last


class Events(NamedTuple):
    """Room for one neuron's events, and for some of them in time order."""

    times: Array  # inf for a silent input; a late jump's is `just_after` its instant
    sizes: Array  # the weight times the term's size
    picked: Array  # places in the two above
    picked_times: Array


@kernel
def new_events(fan_in: int) -> Events:
    """Return room for the events of one neuron."""
    size = fan_in + 1
    return Events(
        times=np.empty(size),
        sizes=np.empty(size),
        picked=np.empty(size, np.uint32),
        picked_times=np.zeros(size + LANES),
    )


@helper
def _collect_term(
    wiring: Wiring, term: int, neuron: int, arrivals: Array, events: Events, count: int
) -> int:
    """List one term's events after the first `count`, and return how many it has."""
    projection = wiring.term_projections[term]
    row = wiring.rows[projection, neuron]
    shift = wiring.shifts[projection, neuron]
    begin = wiring.starts[row]
    length = signed(wiring.starts[row + 1] - begin)
    onset, size = wiring.term_onsets[term], wiring.term_sizes[term]
    columns, delays, times = wiring.columns, wiring.delays, events.times
    at = unsigned(count)
    if wiring.decimal[projection]:
        for k in range(unsigned(length)):
            sent = arrivals[unsigned(shift + columns[begin + k])]
            times[at + k] = add_decimal(sent, delays[begin + k]) + onset
    elif length > SHORT and columns[begin] + length - 1 == columns[wiring.starts[row + 1] - 1]:
        first = unsigned(shift + columns[begin])  # consecutive columns vectorise
        for k in range(unsigned(length)):
            times[at + k] = arrivals[first + k] + delays[begin + k] + onset
    else:
        for k in range(unsigned(length)):
            sent = arrivals[unsigned(shift + columns[begin + k])]
            times[at + k] = sent + delays[begin + k] + onset
    for k in range(unsigned(length)):
        events.sizes[at + k] = wiring.weights[begin + k] * size
    if wiring.term_kinds[term] == LATE_JUMP:
        for k in range(count, count + length):
            times[k] = just_after(times[k])
    return length


@helper
def collect(wiring: Wiring, neuron: int, arrivals: Array, events: Events) -> Counts:
    """List one neuron's events, given one sample's joined arrivals."""
    ramps = bends = jumps = count = 0
    for term, kind in enumerate(wiring.term_kinds):
        count += _collect_term(wiring, term, neuron, arrivals, events, count)
        if kind == RAMP:
            ramps = count
        if kind <= BEND:
            bends = count
        if kind <= JUMP:
            jumps = count
    return Counts(ramps, bends, jumps, count)


@helper
def pick_all(events: Events, count: int) -> int:
    """Pick those of the first `count` events that happen, and return their number."""
    picked = 0
    for k in range(count):
        events.picked[picked] = k
        events.picked_times[picked] = events.times[k]
        picked += events.times[k] < np.inf
    return picked
