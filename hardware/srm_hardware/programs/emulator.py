"""Lava's fixed-point LIF and synapses, bit for bit, with event-driven delivery."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import srm
from srm._network.weights import synapse_count
from srm.support.checks import Array
from srm.support.jit import helper, kernel, unsigned
from srm_hardware.errors import OverflowWarning

MAX_SYNAPSES = 2**27
_LAYER = np.dtype(
    [
        (name, "i8")
        for name in ("low", "high", "bar", "keep_u", "keep_v", "first", "driven", "latches")
    ]
)
# The synapses of one source onto one layer with one delay. `first` is -1 unless targets count up.
_BUNDLE = np.dtype([(name, "i4") for name in ("begin", "count", "first", "layer", "delay")])
TALLY = np.dtype([(name, "i8") for name in ("spikes", "arrivals", "updates", "early", "overflows")])
_TOP = np.int32(2**23)
_BLOCK = 128  # neurons that are updated before their spikes are looked for


class Emulation(NamedTuple):
    """Decoded outputs, and totals by layer. `updates` leaves out steps in which a layer rests."""

    outputs: list[Array]
    spikes: dict[str, int]
    arrivals: dict[str, int]
    updates: dict[str, int]
    early: dict[str, int]  # spikes before their window: values clipped to the calibrated range
    overflows: dict[str, int]  # neuron updates in which the input, u or v left its field

    @classmethod
    def of(cls, outputs: list[Array], names: list[str], tallies: list[Array]) -> "Emulation":
        totals = (np.stack(tallies)[field].sum(axis=0).tolist() for field in cls._fields[1:])
        result = cls(outputs, *(dict(zip(names, own, strict=True)) for own in totals))
        if faulty := [name for name, count in result.overflows.items() if count]:
            message = f"values overflowed in {faulty}; calibrate on inputs like these"
            warnings.warn(message, OverflowWarning, stacklevel=4)
        return result


class _Tables(NamedTuple):
    layers: Array
    biases: Array
    starts: Array  # the bundles of each source: lines first, then neurons
    bundles: Array
    targets: Array
    weights: Array
    slots: int  # the longest delay, plus two


class _State(NamedTuple):
    u: Array
    v: Array
    inbox: Array  # (slots, sources) the input of the coming steps
    pending: Array  # (slots, layers)
    tally: Array


class Machine:
    """A program's tables. Lines and neurons share one numbering, in `spans`."""

    def __init__(
        self,
        lines: Mapping[str, int],
        layers: Mapping[str, Any],
        projections: Sequence[srm.Projection],
    ) -> None:
        sizes = {**lines, **{name: layer.size for name, layer in layers.items()}}
        ends = np.cumsum(list(sizes.values())).tolist()
        self.spans = {n: slice(e - sizes[n], e) for n, e in zip(sizes, ends, strict=True)}
        self.names, self.inputs, self.size = list(layers), sum(lines.values()), ends[-1]
        biases, self.initial = np.zeros((2, self.size), np.int32)
        rows = []
        for name, own in layers.items():
            span, keeps = self.spans[name], (4096 - own.current_decay, 4096 - own.voltage_decay)
            biases[span], self.initial[span] = own.bias * 2**own.bias_exponent, own.initial
            flags = np.any(own.bias) or own.voltage_decay > 0, own.latches
            rows.append((span.start, span.stop, 64 * own.threshold, *keeps, own.first, *flags))
        self.tables = _Tables(np.array(rows, _LAYER), biases, *self._bundles(projections))

    def _bundles(self, projections: Sequence[srm.Projection]) -> tuple[Any, ...]:
        owners, targets, weights = ([np.zeros(0)] for _ in range(3))
        bundles, used = [np.zeros(0, _BUNDLE)], 0
        for projection in projections:
            for delay, matrix in by_delay(projection).items():
                matrix, offset = _by_source(matrix), self.spans[projection.target].start
                counts = np.diff(matrix.indptr)
                senders = np.flatnonzero(counts)
                begins, own = matrix.indptr[senders], np.zeros(len(senders), _BUNDLE)
                first, last = matrix.indices[begins], matrix.indices[begins + counts[senders] - 1]
                own["begin"], own["count"], own["delay"] = begins + used, counts[senders], delay
                own["first"] = np.where(last - first + 1 == own["count"], first + offset, -1)
                own["layer"] = self.names.index(projection.target)
                owners.append(senders + self.spans[projection.source].start)
                bundles.append(own)
                targets.append(matrix.indices + offset)
                weights.append(matrix.data)
                used += matrix.nnz
        owner, table = np.concatenate(owners), np.concatenate(bundles)
        order = np.argsort(owner, kind="stable")
        return (
            np.searchsorted(owner[order], np.arange(self.size + 1)),
            table[order],
            np.concatenate(targets, dtype=np.uint32, casting="unsafe"),
            np.concatenate(weights, dtype=np.int16, casting="unsafe"),
            int(table["delay"].max(initial=0)) + 2,
        )

    def run(
        self,
        steps: Array,
        period: int,
        lines: Array | None = None,
        initial: Array | None = None,
        keep: bool = False,
    ) -> tuple[Array, Array, dict[str, srm.Spikes]]:
        """Return each neuron's first step or 0, the tallies, and with `keep` all spikes."""
        lines = np.arange(self.inputs) if lines is None else lines
        voltages = np.tile(self.initial, (1 if initial is None else len(initial), 1))
        if initial is not None:
            voltages[:, self.inputs :] = np.clip(initial, 1 - _TOP, _TOP - 1)
        steps, lines = (np.ascontiguousarray(own, np.int32) for own in (steps, lines))
        firsts, tally, events = _emulate(self.tables, steps, lines, voltages, period, keep)
        times, senders = np.divmod(events, self.size)
        spikes = {}
        for name in self.names if keep else ():
            own = (senders >= self.spans[name].start) & (senders < self.spans[name].stop)
            spikes[name] = srm.Spikes(times[own], senders[own] - self.spans[name].start)
        return firsts, tally, spikes


def check_size(projections: Sequence[srm.Projection]) -> None:
    """Refuse a network that is too large to list synapse by synapse."""
    if (count := sum(synapse_count(p.weights) for p in projections)) > MAX_SYNAPSES:
        raise srm.LimitError(f"a program has at most {MAX_SYNAPSES:,} synapses, not {count:,}")


def by_delay(projection: srm.Projection) -> dict[Any, sparse.csr_array]:
    """Return a projection as one matrix for each of its delays."""
    targets, sources, weights, delays = projection.synapses()
    shape = projection.weights.shape
    return {
        delay: sparse.csr_array((weights[own], (targets[own], sources[own])), shape)
        for delay in np.unique(projection.stored_delays()).tolist()
        if (own := delays == delay).any()
    }


def _by_source(matrix: sparse.csr_array) -> sparse.csc_array:
    """Store the zeros of a full matrix too, so that its targets count up."""
    rows, columns = matrix.shape
    if 4 * matrix.nnz < rows * columns or columns < 16:
        return matrix.tocsc()
    layout = np.tile(np.arange(rows), columns), np.arange(columns + 1) * rows
    return sparse.csc_array((matrix.toarray().T.ravel(), *layout), matrix.shape)


@helper
def _send(tables: _Tables, state: _State, source: int, now: int) -> None:
    """`now` is the present step's slot."""
    for index in range(tables.starts[source], tables.starts[source + 1]):
        bundle = tables.bundles[index]
        slot = now + 1 + bundle.delay
        slot = unsigned(slot - tables.slots if slot >= tables.slots else slot)
        begin, first, inbox = unsigned(bundle.begin), unsigned(bundle.first), state.inbox
        state.pending[slot, bundle.layer] = True
        state.tally[bundle.layer].arrivals += bundle.count
        if bundle.first >= 0:
            for k in range(unsigned(bundle.count)):
                inbox[slot, first + k] += tables.weights[begin + k]
        else:
            for k in range(begin, begin + unsigned(bundle.count)):
                inbox[slot, tables.targets[k]] += tables.weights[k]


@helper
def _decayed(value: int, keep: int, whole: bool) -> np.int32:
    """Multiply by keep / 4096, rounding towards zero. A `whole` keep is 0 or 4096."""
    if whole:
        return np.int32(value if keep else 0)
    product = value * keep
    return np.int32((product + (4095 if product < 0 else 0)) >> 12)


@helper
def _update(
    tables: _Tables, state: _State, layer: Any, span: tuple[int, int], slot: int, whole: bool
) -> tuple[Any, Any, Any]:
    """Step some neurons. Return their highest voltage, their currents ORed, and the overflows."""
    keep_u, keep_v, floor = layer.keep_u, layer.keep_v, np.int32(-2 * _TOP * layer.latches - _TOP)
    highest, currents, overflows = np.int32(-_TOP), np.int32(0), np.int32(0)
    for k in range(unsigned(span[0]), unsigned(span[1])):
        arrived = state.inbox[slot, k]
        exact_u = np.int32(_decayed(state.u[k], keep_u, whole) + np.int32(arrived << 6))
        u = np.int32(exact_u - 2 * _TOP) if exact_u > _TOP else exact_u
        u = np.int32(exact_u + 2 * _TOP) if u <= np.int32(-_TOP) else u
        exact_v = np.int32(_decayed(state.v[k], keep_v, whole) + u + tables.biases[k])
        v = min(max(exact_v, np.int32(1 - _TOP)), np.int32(_TOP - 1))
        state.inbox[slot, k], state.u[k], state.v[k] = 0, u, v
        fault = (np.int16(arrived) != arrived) | (u != exact_u) | (exact_v <= floor)
        overflows = np.int32(overflows + np.int32(fault))
        highest, currents = max(highest, v), np.int32(currents | u)
    return highest, currents, overflows


@kernel
def _emulate(
    tables: _Tables, steps: Array, lines: Array, initial: Array, period: int, keep: bool
) -> tuple[Array, Array, Array]:
    size, count = len(tables.biases), len(tables.layers)
    state = _State(
        np.zeros(size, np.int32),
        np.zeros(size, np.int32),
        np.zeros((tables.slots, size), np.int32),
        np.zeros((tables.slots, count), np.bool_),
        np.zeros(count, TALLY),
    )
    firsts, events = np.zeros((len(steps), size), np.int32), [0][:0]
    fired, moving = np.empty(size, np.int64), np.empty(count, np.bool_)
    heads, following = np.empty(period + 1, np.int64), np.empty(len(lines), np.int64)
    for sample in range(len(steps)):
        state.u[:], state.v[:], state.inbox[:] = 0, initial[sample % len(initial)], 0
        moving[:], heads[:] = True, -1
        for k, step in enumerate(steps[sample]):  # a linked list of lines for each step
            if step <= period:
                following[k], heads[step] = heads[step], k
        for step in range(1, period + 1):
            slot, spikes = step % tables.slots, 0
            for index in range(count):
                if moving[index] or state.pending[slot, index]:
                    spikes, moving[index] = _step(tables, state, index, step, fired, spikes)
            for neuron in fired[:spikes]:
                _send(tables, state, neuron, slot)
                firsts[sample, neuron] = firsts[sample, neuron] or step
                if keep:
                    events.append((sample * period + step) * size + neuron)
            k = heads[step]
            while k >= 0:
                _send(tables, state, lines[k], slot)
                k = following[k]
    return firsts, state.tally, np.array(events)


@helper
def _step(
    tables: _Tables, state: _State, index: int, step: int, fired: Array, spikes: int
) -> tuple[int, bool]:
    """Add a layer's spikes to `fired`. Return their new count, and whether the layer moves on."""
    layer, tally, slot = tables.layers[index], state.tally[index], step % tables.slots
    whole, before, flowing = layer.keep_u % 4096 == 0 and layer.keep_v == 4096, spikes, False
    for low in range(layer.low, layer.high, _BLOCK):
        span = low, min(low + _BLOCK, layer.high)
        if whole:  # a constant, so that the loop needs no multiplication
            highest, currents, overflows = _update(tables, state, layer, span, slot, True)
        else:
            highest, currents, overflows = _update(tables, state, layer, span, slot, False)
        flowing |= currents != 0
        tally.overflows += overflows
        for k in range(low, span[1] if highest > layer.bar else low):
            if state.v[unsigned(k)] > layer.bar:
                state.v[unsigned(k)], fired[spikes] = 0, k
                spikes += 1
    state.pending[slot, index] = False
    tally.updates += layer.high - layer.low
    tally.spikes += spikes - before
    tally.early += (spikes - before) * (step < layer.first)
    return spikes, layer.driven or (flowing and layer.keep_u > 0)
