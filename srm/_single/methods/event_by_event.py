"""One neuron at a time, from each event to the next: for any response, those that decay too."""

import numpy as np

from srm._linear.state import (
    Moment,
    add_to_slot,
    firing_before,
    has_steady_ramp,
    propagate,
    settle_slope,
)
from srm._single.arrivals import Arrivals
from srm._single.events import Counts, Events, collect, new_events, pick_all
from srm._single.layer import Method, Traits
from srm._single.wiring import Wiring
from srm.support.jit import Array, helper, kernel, signed
from srm.support.rounding import AFTER_END, AT_EVENT, instant_before, latest
from srm.support.sorting import sort_by_time


class EventByEvent(Method):
    """A sort for each neuron, and a search between its events."""

    @staticmethod
    def applies(traits: Traits) -> bool:
        return True

    def fire(self, arrivals: Arrivals, out: Array, may_decline: bool) -> int:
        layer = self.layer
        _fill_crossings(layer.wiring, layer.layout.channels, layer.thresholds, arrivals.joined, out)
        return 0


@helper
def _note_slots(wiring: Wiring, neuron: int, slots: Array) -> None:
    """Note the slot of the state that each collected event adds to."""
    event = 0
    for term, projection in enumerate(wiring.term_projections):
        row = wiring.rows[projection, neuron]
        for _ in range(signed(wiring.starts[row + 1] - wiring.starts[row])):
            slots[event] = wiring.term_slots[term]
            event += 1


@helper
def _walk(
    events: Events, counts: Counts, slots: Array, channels: Array, threshold: float, states: Array
) -> float:
    state, trial = states[0], states[1]
    for slot in range(len(state)):
        state[slot] = 0.0
    times = events.picked_times
    picked = pick_all(events, counts.events)
    sort_by_time(times, events.picked, picked)
    now = times[0]
    steepest = 0.0
    for k in range(picked):
        event = events.picked[k]
        late = event >= counts.jumps
        time = instant_before(times[k]) if late else times[k]
        if time != now:
            propagate(channels, 0.0, state, time - now)
            now = time
        add_to_slot(state, slots[event], events.sizes[event])
        following = times[k + 1] if k + 1 < picked else np.inf
        if following > latest(times[k]):
            moment = Moment(now, AFTER_END if late else AT_EVENT, steepest)
            if has_steady_ramp(channels):
                steepest = settle_slope(state, steepest)
            spike = firing_before(channels, state, trial, threshold, moment, following)
            if spike < np.inf:
                return spike
    return np.inf


@kernel
def _fill_crossings(
    wiring: Wiring, channels: Array, thresholds: Array, arrivals: Array, out: Array
) -> None:
    events = new_events(wiring.fan_in)
    slots = np.empty(wiring.fan_in, np.uint32)
    states = np.empty((2, 2 * len(channels) + 2))
    for neuron, threshold in enumerate(thresholds):
        _note_slots(wiring, neuron, slots)
        for sample in range(len(out)):
            counts = collect(wiring, neuron, arrivals[sample], events)
            out[sample, neuron] = _walk(events, counts, slots, channels, threshold, states)
