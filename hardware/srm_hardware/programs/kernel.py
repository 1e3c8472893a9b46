"""Lava's fixed-point LIF and synapses, bit for bit, with event-driven delivery."""

from typing import Any, NamedTuple

import numpy as np

from srm.support.checks import Array
from srm.support.jit import helper, kernel, unsigned

LAYER = np.dtype(
    [
        ("start", "i8"),  # the number of its first neuron
        ("stop", "i8"),  # one past its last
        ("threshold", "i8"),  # in units of v
        ("keep_u", "i8"),  # the 4096ths of u that are left after a step
        ("keep_v", "i8"),
        ("first", "i8"),  # a spike before this step is early
        ("driven", "i8"),  # whether it has a bias
        ("latches", "i8"),  # whether v is meant to sink to its floor, which is then no overflow
        ("readout", "i8"),  # whether its result is its last v, and not its first spike
    ]
)
# A bundle holds synapses from one source onto one layer that have one delay.
BUNDLE = np.dtype(
    [
        ("begin", "i4"),  # its first entry in `targets` and `weights`
        ("count", "i4"),
        ("shift", "i4"),  # added to each of its targets
        ("consecutive", "i4"),  # whether its targets count up
        ("layer", "i4"),
        ("delay", "i4"),
    ]
)
# A layer's counts. `Emulation` explains them.
TALLY = np.dtype([(name, "i8") for name in ("spikes", "arrivals", "updates", "early", "overflows")])
_TOP = np.int32(2**23)  # u wraps, and v saturates, at this size
_BLOCK = 128  # neurons that are updated before their spikes are looked for


class Tables(NamedTuple):
    """A program as arrays. Sources are numbered with the host's lines first, then the neurons."""

    layers: Array  # of LAYER
    biases: Array  # by source
    starts: Array  # where each source's bundles begin
    bundles: Array  # of BUNDLE
    targets: Array  # by synapse
    weights: Array  # by synapse
    slots: int  # the length of the ring of coming steps: the longest delay, plus two


class _State(NamedTuple):
    u: Array  # currents
    v: Array  # voltages
    inbox: Array  # (slots, sources) the input of the coming steps
    pending: Array  # (slots, layers) whether any input waits there
    tally: Array  # of TALLY, by layer


@helper
def _send(tables: Tables, state: _State, source: int, now: int) -> None:
    """Put a spike's weights into the inbox. `now` is the present step's slot."""
    for index in range(tables.starts[source], tables.starts[source + 1]):
        bundle = tables.bundles[index]
        slot = now + 1 + bundle.delay
        slot = unsigned(slot - tables.slots if slot >= tables.slots else slot)
        begin = unsigned(bundle.begin)
        inbox = state.inbox
        state.pending[slot, bundle.layer] = True
        state.tally[bundle.layer].arrivals += bundle.count
        if bundle.consecutive:
            first = unsigned(bundle.shift + tables.targets[begin])
            for k in range(unsigned(bundle.count)):
                inbox[slot, first + k] += tables.weights[begin + k]
        else:
            for k in range(begin, begin + unsigned(bundle.count)):
                inbox[slot, unsigned(bundle.shift + tables.targets[k])] += tables.weights[k]


@helper
def _decayed(value: int, keep: int, whole: bool) -> np.int32:
    """Multiply by keep / 4096, rounding towards zero. A `whole` keep is 0 or 4096."""
    if whole:
        return np.int32(value if keep else 0)
    product = value * keep
    return np.int32((product + (4095 if product < 0 else 0)) >> 12)


@helper
def _update(
    tables: Tables, state: _State, layer: Any, span: tuple[int, int], slot: int, whole: bool
) -> tuple[Any, Any, Any]:
    """Step some neurons. Return their highest v, whether any will still change, and overflows."""
    keep_u, keep_v = layer.keep_u, layer.keep_v
    floor = np.int32(-2 * _TOP * layer.latches - _TOP)
    # The casts keep all arithmetic in 32 bits, so that the loop is vectorised.
    highest = np.int32(-_TOP)
    changing = np.int32(0)
    u_mask, v_mask = np.int32(-(keep_u > 0)), np.int32(-(keep_v < 4096))
    overflows = np.int32(0)
    for k in range(unsigned(span[0]), unsigned(span[1])):
        arrived = state.inbox[slot, k]
        exact_u = np.int32(_decayed(state.u[k], keep_u, whole) + np.int32(arrived << 6))
        u = np.int32(exact_u - 2 * _TOP) if exact_u > _TOP else exact_u
        u = np.int32(exact_u + 2 * _TOP) if u <= np.int32(-_TOP) else u
        exact_v = np.int32(_decayed(state.v[k], keep_v, whole) + u + tables.biases[k])
        v = min(max(exact_v, np.int32(1 - _TOP)), np.int32(_TOP - 1))
        state.inbox[slot, k] = 0
        state.u[k] = u
        state.v[k] = v
        fault = (np.int16(arrived) != arrived) | (u != exact_u) | (exact_v <= floor)
        overflows = np.int32(overflows + np.int32(fault))
        highest = max(highest, v)
        changing = np.int32(changing | (u & u_mask) | (v & v_mask))
    return highest, changing, overflows


@helper
def _step(
    tables: Tables, state: _State, index: int, step: int, fired: Array, spikes: int
) -> tuple[int, bool]:
    """Add a layer's spikes to `fired`. Return their new count, and whether it still changes."""
    layer = tables.layers[index]
    tally = state.tally[index]
    slot = step % tables.slots
    whole = layer.keep_u % 4096 == 0 and layer.keep_v == 4096
    before = spikes
    moving = layer.driven != 0
    for low in range(layer.start, layer.stop, _BLOCK):
        span = low, min(low + _BLOCK, layer.stop)
        if whole:  # a constant, so that the loop needs no multiplication
            highest, changing, overflows = _update(tables, state, layer, span, slot, True)
        else:
            highest, changing, overflows = _update(tables, state, layer, span, slot, False)
        moving |= changing != 0
        tally.overflows += overflows
        for k in range(low, span[1] if highest > layer.threshold else low):
            if state.v[unsigned(k)] > layer.threshold:
                state.v[unsigned(k)] = 0
                fired[spikes] = k
                spikes += 1
    state.pending[slot, index] = False
    tally.updates += layer.stop - layer.start
    tally.spikes += spikes - before
    tally.early += (spikes - before) * (step < layer.first)
    return spikes, moving


@kernel
def emulate(
    tables: Tables, steps: Array, lines: Array, initial: Array, period: int, every_spike: bool
) -> tuple[Array, Array, Array]:
    """Return each source's first step or 0, the tallies, and all spikes if asked.

    A readout has its final v, in units of a weight, in place of a first step. In each sample, line
    `lines[k]` spikes at `steps[sample, k]`. A returned spike is one number: its step, counted
    through all samples, times the number of sources, plus its source.
    """
    size = len(tables.biases)
    count = len(tables.layers)
    state = _State(
        u=np.zeros(size, np.int32),
        v=np.zeros(size, np.int32),
        inbox=np.zeros((tables.slots, size), np.int32),
        pending=np.zeros((tables.slots, count), np.bool_),
        tally=np.zeros(count, TALLY),
    )
    firsts = np.zeros((len(steps), size), np.int32)
    events = [0][:0]  # an empty list whose type Numba knows
    fired = np.empty(size, np.int64)
    moving = np.empty(count, np.bool_)  # whether a layer changes without further input
    # The lines that spike at one step form a linked list, which ends in -1.
    heads = np.empty(period + 1, np.int64)
    following = np.empty(len(lines), np.int64)
    for sample in range(len(steps)):
        state.u[:] = 0
        state.v[:] = initial[sample % len(initial)]
        state.inbox[:] = 0
        moving[:] = True
        heads[:] = -1
        for k, step in enumerate(steps[sample]):
            if step <= period:
                following[k] = heads[step]
                heads[step] = k
        for step in range(1, period + 1):
            slot = step % tables.slots
            spikes = 0
            for index in range(count):
                if moving[index] or state.pending[slot, index]:
                    spikes, moving[index] = _step(tables, state, index, step, fired, spikes)
            for neuron in fired[:spikes]:
                _send(tables, state, neuron, slot)
                firsts[sample, neuron] = firsts[sample, neuron] or step
                if every_spike:
                    events.append((sample * period + step) * size + neuron)
            k = heads[step]
            while k >= 0:
                _send(tables, state, lines[k], slot)
                k = following[k]
        for layer in tables.layers:
            for neuron in range(layer.start, layer.stop if layer.readout else 0):
                firsts[sample, neuron] = state.v[neuron] >> 6
    return firsts, state.tally, np.array(events)
