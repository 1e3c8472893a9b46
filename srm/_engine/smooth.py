"""The first crossing of one neuron at a time, for responses that decay."""

import numpy as np

from srm._engine.crossing import Scratch, Wiring, collect, new_scratch
from srm._engine.dynamics import FOREVER, propagate, receive_one, seek
from srm._engine.jit import Array, helper, kernel, signed
from srm._engine.order import sort_by_time

_STEPS = 1 << 16  # towards one crossing; only a graze takes more than a few


@helper
def _list_events(wiring: Wiring, neuron: int, scratch: Scratch) -> int:
    """Note each collected event's slot, and sort those that happen."""
    event = count = 0
    for term, projection in enumerate(wiring.term_projections):
        row = wiring.rows[projection, neuron]
        for _ in range(signed(wiring.starts[row + 1] - wiring.starts[row])):
            scratch.slots[event] = wiring.term_slots[term]
            scratch.picked[count], scratch.picked_times[count] = event, scratch.times[event]
            count += scratch.times[event] < np.inf
            event += 1
    sort_by_time(scratch.picked_times, scratch.picked, count)
    return count


@helper
def _walk(scratch: Scratch, count: int, channels: Array, threshold: float, states: Array) -> float:
    state, trial, times = states[0], states[1], scratch.picked_times
    for slot in range(len(state)):
        state[slot] = 0.0
    for k in range(count):
        receive_one(state, scratch.slots[scratch.picked[k]], scratch.sizes[scratch.picked[k]])
        gap = times[k + 1] - times[k] if k + 1 < count else FOREVER
        if gap:
            for slot in range(len(state)):
                trial[slot] = state[slot]
            wait = seek(channels, 0.0, trial, threshold, gap, _STEPS)[0]
            if wait < gap:
                return times[k] + wait
            propagate(channels, 0.0, state, gap)
    return np.inf


@kernel
def fill_crossings(
    wiring: Wiring, channels: Array, thresholds: Array, arrivals: Array, out: Array
) -> None:
    """Write firing times to `out` (samples, neurons). `arrivals` is (samples, cells)."""
    scratch, states = new_scratch(wiring.fan_in), np.empty((2, 2 * len(channels) + 2))
    for neuron, threshold in enumerate(thresholds):
        for sample in range(len(out)):
            collect(wiring, neuron, arrivals, sample, scratch)
            count = _list_events(wiring, neuron, scratch)
            out[sample, neuron] = _walk(scratch, count, channels, threshold, states)
