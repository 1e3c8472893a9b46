"""CUDA kernels for first spikes and their gradients. A thread computes one neuron in one sample.

Spike times are (neurons, samples), so that neighbouring threads read neighbouring values.
"""

import math
import types
from typing import Any

import numpy as np
from numba import cuda

from srm._engine import crossing, dynamics, gradients
from srm._engine.crossing import BEND, FLAT, LATE_JUMP, RAMP
from srm._engine.dynamics import FOREVER
from srm._engine.jit import Array

MAX_WIDTH = 16  # of a state with decaying responses
_STEPS = 1 << 16
_jit: Any = cuda.jit
_threads: Any = cuda


def _shared(function: Any) -> Any:
    """Compile a part of the CPU's kernels for the GPU, with the parts that it calls."""
    scope = function.__globals__
    called = {
        n: scope[n]
        for n in function.__code__.co_names
        if isinstance(scope.get(n), types.FunctionType)
    }
    scope = scope | {name: _shared(part) for name, part in called.items()}
    return _jit(device=True)(types.FunctionType(function.__code__, scope))


_reach, _add_exactly, _share_of = map(
    _shared, (crossing.reach, crossing.add_exactly, gradients.share_of)
)
_seek, _propagate, _receive = map(
    _shared, (dynamics.seek, dynamics.propagate, dynamics.receive_one)
)


@_jit(device=True)
def _place(columns: int) -> tuple[int, int]:
    index = _threads.blockIdx.x * np.int64(_threads.blockDim.x) + _threads.threadIdx.x
    return index // columns, index % columns


@_jit
def encode(values: Array, coding: Array, times: Array, faults: Array) -> None:
    """`coding` is each neuron's origin, gain, and least and greatest value."""
    neuron, sample = _place(times.shape[1])
    if neuron < len(times):
        value = values[sample, neuron]
        times[neuron, sample] = value * coding[1, neuron] + coding[0, neuron]
        if not coding[2, neuron] <= value <= coding[3, neuron]:
            times[neuron, sample], faults[sample] = math.inf, 1


@_jit
def decode(times: Array, coding: Array, values: Array) -> None:
    """The reverse of `encode`."""
    sample, neuron = _place(len(times))
    if sample < len(values):
        values[sample, neuron] = (times[neuron, sample] - coding[0, neuron]) / coding[1, neuron]


@_jit
def gather(times: Array, sources: Array, delays: Array, arrivals: Array) -> None:
    """Give each cell its source's time plus a delay, or with source -1 just the delay."""
    cell, sample = _place(arrivals.shape[1])
    if cell < len(arrivals):
        source = sources[cell]
        arrivals[cell, sample] = delays[cell] + (times[source, sample] if source >= 0 else 0.0)


@_jit
def finish(times: Array, deadlines: Array, start: float, end: float, faults: Array) -> None:
    """Apply the deadlines, and mark the samples with a spike outside its window."""
    neuron, sample = _place(times.shape[1])
    if neuron < len(times):
        times[neuron, sample] = min(times[neuron, sample], deadlines[neuron])
        if not start <= times[neuron, sample] <= end:
            faults[sample] = 1


@_jit
def rank(arrivals: Array, order: Array) -> None:
    """Sort each sample's cells into `order` (samples, cells), by counting the earlier ones."""
    cell, sample = _place(arrivals.shape[1])
    if cell < len(arrivals):
        own, earlier = arrivals[cell, sample], 0
        for other in range(len(arrivals)):
            time = arrivals[other, sample]
            earlier += 1 if time < own or (time == own and other < cell) else 0
        order[sample, earlier] = cell


@_jit
def sweep(arrivals: Array, order: Array, weights: Array, thresholds: Array, out: Array) -> None:
    """Fire dense neurons with linear responses. `weights` is (cells, neurons)."""
    sample, neuron = _place(len(thresholds))
    if sample < len(order):
        excess, slope, error, now = -float(thresholds[neuron]), 0.0, 0.0, 0.0
        for k in range(order.shape[1]):
            time = float(arrivals[order[sample, k], sample])
            if time == math.inf or excess + (slope + error) * (time - now) >= 0:
                break
            excess, now = excess + (slope + error) * (time - now), time
            slope, error = _add_exactly(slope, error, float(weights[order[sample, k], neuron]))
        out[neuron, sample] = _reach(now, excess, slope + error)


@_jit(device=True)
def _synapses(wiring: Any, term: int, neuron: int) -> tuple[int, int]:
    row = np.int64(wiring.rows[wiring.term_projections[term], neuron])
    return np.int64(wiring.starts[row]), np.int64(wiring.starts[row + 1])  # type: ignore[return-value]


@_jit(device=True)
def _event(
    wiring: Any, arrivals: Array, term: int, k: int, neuron: int, sample: int
) -> tuple[float, float]:
    """Return the time and size of one term of one synapse."""
    cell = wiring.shifts[wiring.term_projections[term], neuron] + wiring.columns[k]
    time = float(arrivals[cell, sample]) + wiring.delays[k] + wiring.term_onsets[term]
    late = wiring.term_kinds[term] == LATE_JUMP
    return math.nextafter(time, math.inf) if late else time, wiring.weights[k] * wiring.term_sizes[
        term
    ]


@_jit(device=True)
def _survey(
    wiring: Any, arrivals: Array, neuron: int, sample: int, after: float, end: float
) -> tuple[float, float, float, float, float]:
    """For the events in (after, end]: the first, the last, and what they add by `end`.

    That is to the potential, to its slope, and to the potential without inhibition.
    """
    first, last, value, slope, rise = math.inf, -math.inf, 0.0, 0.0, 0.0
    for term in range(len(wiring.term_kinds)):
        ramp = wiring.term_kinds[term] <= BEND
        begin, stop = _synapses(wiring, term, neuron)
        for k in range(begin, stop):
            time, size = _event(wiring, arrivals, term, k, neuron, sample)
            if after < time <= end:
                first, last, added = (
                    min(first, time),
                    max(last, time),
                    size * (end - time) if ramp else size,
                )
                value, slope, rise = (
                    value + added,
                    slope + (size if ramp else 0.0),
                    rise + max(added, 0.0),
                )
    return first, last, value, slope, rise


@_jit(device=True)
def _final_slope(wiring: Any, arrivals: Array, neuron: int, sample: int) -> float:
    total = error = 0.0
    for term in range(len(wiring.term_kinds)):
        begin, stop = _synapses(wiring, term, neuron)
        for k in range(begin, stop if wiring.term_kinds[term] == RAMP else begin):
            time, size = _event(wiring, arrivals, term, k, neuron, sample)
            total, error = _add_exactly(total, error, size if time < math.inf else 0.0)
    return total + error


@_jit
def search(wiring: Any, arrivals: Array, thresholds: Array, out: Array) -> None:
    """Fire neurons with any wiring, without sorting: leap where safe, and else halve the leap."""
    neuron, sample = _place(out.shape[1])
    if neuron >= len(out):
        return
    now, last, _, _, _ = _survey(wiring, arrivals, neuron, sample, -math.inf, FOREVER)
    done, end, excess, slope, steepest = -math.inf, last, -float(thresholds[neuron]), 0.0, 0.0
    while done < last:
        first, latest, value, added, rise = _survey(wiring, arrivals, neuron, sample, done, end)
        safe = excess + max(slope, 0.0) * (end - now) + rise < 0
        if not safe and _reach(now, excess, slope) < min(first, math.nextafter(end, math.inf)):
            break
        if safe or first >= end:
            excess, slope = excess + slope * (end - now) + value, slope + added
            done, now, end = end, end, min(end + 2 * (end - now), last) if end > now else last
            steepest = max(steepest, abs(slope), abs(added))
            if excess >= 0:
                out[neuron, sample] = now
                return
        else:
            middle = first + (latest - first) / 2
            end = middle if middle < latest else first
    if done >= last and abs(slope) <= FLAT * max(steepest, 1.0):
        slope = _final_slope(wiring, arrivals, neuron, sample)
    out[neuron, sample] = _reach(now, excess, slope)


@_jit
def hop(wiring: Any, channels: Array, arrivals: Array, thresholds: Array, out: Array) -> None:
    """Fire neurons with decaying responses, from each event to the next."""
    neuron, sample = _place(out.shape[1])
    if neuron >= len(out):
        return
    state, trial = (
        _threads.local.array(MAX_WIDTH, np.float64),
        _threads.local.array(MAX_WIDTH, np.float64),
    )
    for slot in range(MAX_WIDTH):
        state[slot] = 0.0
    now = _survey(wiring, arrivals, neuron, sample, -math.inf, FOREVER)[0]
    while now < math.inf:
        for term in range(len(wiring.term_kinds)):
            begin, stop = _synapses(wiring, term, neuron)
            for k in range(begin, stop):
                time, size = _event(wiring, arrivals, term, k, neuron, sample)
                if time == now:
                    _receive(state, wiring.term_slots[term], size)
        following = _survey(wiring, arrivals, neuron, sample, now, FOREVER)[0]
        for slot in range(MAX_WIDTH):
            trial[slot] = state[slot]
        gap = min(following - now, FOREVER)
        wait = _seek(channels, 0.0, trial, thresholds[neuron], gap, _STEPS)[0]
        if wait < gap:
            now += wait
            break
        _propagate(channels, 0.0, state, gap)
        now = following
    out[neuron, sample] = now


@_jit(device=True)
def _lag(times: Array, delays: Array, spikes: Array, sample: int, neuron: int, k: int) -> float:
    """Return an arrival minus the spike: negative if it is causal, and else 0."""
    arrival = times[sample, k] + delays[neuron, k] if len(delays) else times[sample, k]
    return arrival - spikes[sample, neuron] if arrival < spikes[sample, neuron] < math.inf else 0.0


@_jit
def find_shares(layer: tuple[Array, ...], least_slope: float, shares: Array) -> None:
    """Divide each spike's gradient by its slope. `layer` is as for `gradients.add_gradients`."""
    times, weights, delays, spikes, upstream = layer
    sample, neuron = _place(len(weights))
    if sample < len(times):
        slope = 0.0
        for k in range(times.shape[1]):
            slope += (
                weights[neuron, k] if _lag(times, delays, spikes, sample, neuron, k) < 0 else 0.0
            )
        shares[sample, neuron] = (
            _share_of(upstream[sample, neuron], slope, least_slope) if slope else 0.0
        )


@_jit
def to_synapses(
    layer: tuple[Array, ...], shares: Array, of_weights: Array, of_delays: Array
) -> None:
    """Sum each synapse's gradients over the samples."""
    times, weights, delays, spikes, _ = layer
    neuron, k = _place(weights.shape[1])
    if neuron < len(weights):
        lags = pulls = 0.0
        for sample in range(len(times)):
            lag = _lag(times, delays, spikes, sample, neuron, k)
            lags, pulls = (
                lags + shares[sample, neuron] * lag,
                pulls + (shares[sample, neuron] if lag < 0 else 0.0),
            )
        of_weights[neuron, k] = lags
        if len(delays):
            of_delays[neuron, k] = pulls * weights[neuron, k]


@_jit
def to_times(layer: tuple[Array, ...], shares: Array, of_times: Array) -> None:
    """Sum each input time's gradient over the neurons."""
    times, weights, delays, spikes, _ = layer
    sample, k = _place(times.shape[1])
    if sample < len(times):
        total = 0.0
        for neuron in range(len(weights)):
            if _lag(times, delays, spikes, sample, neuron, k) < 0:
                total += shares[sample, neuron] * weights[neuron, k]
        of_times[sample, k] = total
