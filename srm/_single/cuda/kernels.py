"""CUDA kernels for first spikes and their gradients. A thread computes one neuron in one sample.

Spike times are (neurons, samples), so that neighbouring threads read neighbouring values.
"""

import math
import types
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from srm._linear import state as linear
from srm._linear.state import FOREVER, Moment
from srm._single import gradients, ramps
from srm._single.wiring import BEND, LATE_JUMP, RAMP
from srm.support import rounding
from srm.support.jit import Array
from srm.support.rounding import AFTER_END, AT_EVENT, NEAR

MAX_WIDTH = 16  # of a state with decaying responses
_jit: Any = cuda.jit
_threads: Any = cuda


def _shared(function: Any) -> Any:
    """Compile a part of the CPU's kernels for the GPU, with the parts that it calls."""
    scope = function.__globals__
    called = {
        name: _shared(scope[name])
        for name in function.__code__.co_names
        if isinstance(scope.get(name), types.FunctionType)
    }
    return _jit(device=True)(types.FunctionType(function.__code__, scope | called))


_add_delay = _shared(rounding.add_delay)
_allowance = _shared(rounding.allowance)
_instant_before = _shared(rounding.instant_before)
_is_flat = _shared(rounding.is_flat)
_is_usable = _shared(rounding.is_usable)
_just_after = _shared(rounding.just_after)
_latest = _shared(rounding.latest)
_add_exactly = _shared(ramps.add_exactly)
_crossing_time = _shared(ramps.crossing_time)
_firing_at_instant = _shared(ramps.firing_at_instant)
_add_to_slot = _shared(linear.add_to_slot)
_firing_before = _shared(linear.firing_before)
_has_steady_ramp = _shared(linear.has_steady_ramp)
_propagate = _shared(linear.propagate)
_settle_slope = _shared(linear.settle_slope)
_share_of = _shared(gradients.share_of)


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
        if not (coding[2, neuron] <= value <= coding[3, neuron] and _is_usable(value)):
            times[neuron, sample], faults[sample] = math.inf, 1


@_jit
def decode(times: Array, coding: Array, values: Array) -> None:
    """The reverse of `encode`."""
    sample, neuron = _place(len(times))
    if sample < len(values):
        values[sample, neuron] = (times[neuron, sample] - coding[0, neuron]) / coding[1, neuron]


@_jit
def fill(values: Array, times: Array) -> None:
    """Give each neuron one time in all samples."""
    neuron, sample = _place(times.shape[1])
    if neuron < len(times):
        times[neuron, sample] = values[neuron]


@_jit
def gather(times: Array, sources: Array, delays: Array, decimal: Array, arrivals: Array) -> None:
    """Give each input its source's time plus a delay, or inf if its source is -1."""
    line, sample = _place(arrivals.shape[1])
    if line < len(arrivals):
        sent = times[sources[line], sample] if sources[line] >= 0 else math.inf
        arrivals[line, sample] = _add_delay(sent, delays[line], decimal[line])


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
    """Sort each sample's inputs into `order` (samples, inputs), by counting the earlier ones."""
    line, sample = _place(arrivals.shape[1])
    if line < len(arrivals):
        own = arrivals[line, sample]
        earlier = 0
        for other in range(len(arrivals)):
            time = arrivals[other, sample]
            earlier += 1 if time < own or (time == own and other < line) else 0
        order[sample, earlier] = line


@_jit
def sweep(arrivals: Array, order: Array, weights: Array, thresholds: Array, out: Array) -> None:
    """Fire dense neurons with linear responses. `weights` is (inputs, neurons)."""
    sample, neuron = _place(len(thresholds))
    if sample >= len(order):
        return
    threshold = float(thresholds[neuron])
    excess = -threshold
    now = slope = error = steepest = 0.0
    for k in range(order.shape[1]):
        time = float(arrivals[order[sample, k], sample])
        if time == math.inf or excess + (slope + error) * (time - now) >= 0:
            break
        excess += (slope + error) * (time - now)
        now = time
        slope, error = _add_exactly(slope, error, float(weights[order[sample, k], neuron]))
        steepest = max(steepest, abs(slope))
        spike = _firing_at_instant(now, excess, slope, steepest, threshold, False)
        if spike < math.inf:
            out[neuron, sample] = spike
            return
        if _is_flat(slope + error, steepest):
            slope = error = steepest = 0.0
    out[neuron, sample] = _crossing_time(now, excess, slope + error)


class _Neuron(NamedTuple):
    """One thread's neuron in its sample."""

    wiring: Any
    arrivals: Array
    number: int
    sample: int


class _Survey(NamedTuple):
    """The events of a span, and what they add by some time."""

    first: float
    last: float
    value: float  # to the potential
    slope: float
    rise: float  # to the potential, without inhibition
    steepest: float  # the largest change of slope
    late: bool  # whether one of them is a late jump


@_jit(device=True)
def _synapses(neuron: _Neuron, term: int) -> tuple[Any, Any]:
    wiring = neuron.wiring
    row = np.int64(wiring.rows[wiring.term_projections[term], neuron.number])
    return np.int64(wiring.starts[row]), np.int64(wiring.starts[row + 1])


@_jit(device=True)
def _event(neuron: _Neuron, term: int, k: int) -> tuple[float, float]:
    """Return the time and size of one term of one synapse."""
    wiring = neuron.wiring
    projection = wiring.term_projections[term]
    line = wiring.shifts[projection, neuron.number] + wiring.columns[k]
    sent = float(neuron.arrivals[line, neuron.sample])
    time = _add_delay(sent, float(wiring.delays[k]), wiring.decimal[projection])
    time += wiring.term_onsets[term]
    if wiring.term_kinds[term] == LATE_JUMP:
        time = _just_after(time)
    return time, wiring.weights[k] * wiring.term_sizes[term]


@_jit(device=True)
def _survey(neuron: _Neuron, after: float, end: float, at: float) -> _Survey:
    """Survey the events after `after` and up to `end`, as of the time `at`."""
    kinds = neuron.wiring.term_kinds
    first, last = math.inf, -math.inf
    value = slope = rise = steepest = 0.0
    late = False
    for term in range(len(kinds)):
        begin, stop = _synapses(neuron, term)
        for k in range(begin, stop):
            time, size = _event(neuron, term, k)
            if after < time <= end:
                first, last = min(first, time), max(last, time)
                late = late or kinds[term] == LATE_JUMP
                added = size
                if kinds[term] <= BEND:
                    added = size * (at - time)
                    slope += size
                    steepest = max(steepest, abs(size))
                value += added
                rise += max(added, 0.0)
    return _Survey(first, last, value, slope, rise, steepest, late)


@_jit(device=True)
def _final_slope(neuron: _Neuron) -> float:
    total = error = largest = 0.0
    for term in range(len(neuron.wiring.term_kinds)):
        begin, stop = _synapses(neuron, term)
        for k in range(begin, stop if neuron.wiring.term_kinds[term] == RAMP else begin):
            time, size = _event(neuron, term, k)
            if time < math.inf:
                total, error = _add_exactly(total, error, size)
                largest = max(largest, abs(size))
    return 0.0 if _is_flat(total + error, largest) else total + error


@_jit(device=True)
def _leap(neuron: _Neuron, threshold: float) -> float:
    """Leap where a bound shows that it is safe, else halve the leap, down to a single instant."""
    everything = _survey(neuron, -math.inf, FOREVER, 0.0)
    done = -math.inf  # events up to this time are summed into the line that follows
    now, excess, slope = everything.first, -threshold, 0.0
    end = everything.last
    steepest = 0.0
    while done < everything.last:
        span = _survey(neuron, done, end, end)
        safe = excess + max(slope, 0.0) * (end - now) + span.rise < -NEAR * threshold
        if not safe and span.last > _latest(span.first):
            end = span.first + (span.last - span.first) / 2
            continue
        time = end
        if not safe:
            first = _survey(neuron, done, FOREVER, 0.0).first
            end = _latest(first)
            span = _survey(neuron, done, end, first)
            time = _instant_before(first) if span.late else first
            if excess + slope * (time - now) > _allowance(threshold, steepest, time):
                return _crossing_time(now, excess, slope)
        excess += slope * (time - now) + span.value
        slope += span.slope
        steepest = max(steepest, abs(slope), span.steepest)
        slope = 0.0 if _is_flat(slope, steepest) else slope
        spike = _firing_at_instant(time, excess, slope, steepest, threshold, span.late)
        if spike < math.inf:
            return spike
        stride = 2 * (time - now)
        done, now = end, time
        grows = end + stride > end and span.first < math.inf
        end = min(end + stride, everything.last) if grows else everything.last
    return _crossing_time(now, min(excess, 0.0), _final_slope(neuron))


@_jit
def leap(wiring: Any, arrivals: Array, thresholds: Array, out: Array) -> None:
    """Fire neurons with any wiring and piecewise-linear responses, without sorting."""
    index, sample = _place(out.shape[1])
    if index < len(out):
        neuron = _Neuron(wiring, arrivals, index, sample)
        out[index, sample] = _leap(neuron, float(thresholds[index]))


@_jit(device=True)
def _receive(neuron: _Neuron, after: float, end: float, state: Array) -> None:
    """Add the events after `after` and up to `end` to a state."""
    for term in range(len(neuron.wiring.term_kinds)):
        begin, stop = _synapses(neuron, term)
        for k in range(begin, stop):
            time, size = _event(neuron, term, k)
            if after < time <= end:
                _add_to_slot(state, neuron.wiring.term_slots[term], size)


@_jit
def hop(wiring: Any, channels: Array, arrivals: Array, thresholds: Array, out: Array) -> None:
    """Fire neurons with any responses, from each instant to the next."""
    index, sample = _place(out.shape[1])
    if index >= len(out):
        return
    neuron = _Neuron(wiring, arrivals, index, sample)
    state = _threads.local.array(MAX_WIDTH, np.float64)
    trial = _threads.local.array(MAX_WIDTH, np.float64)
    for slot in range(MAX_WIDTH):
        state[slot] = 0.0
    done, spike, steepest = -math.inf, math.inf, 0.0
    now = following = _survey(neuron, done, FOREVER, 0.0).first
    while following < math.inf and spike == math.inf:
        end = _latest(following)
        late = _survey(neuron, done, end, 0.0).late
        time = _instant_before(following) if late else following
        _propagate(channels, 0.0, state, time - now)
        _receive(neuron, done, end, state)
        done, now = end, time
        moment = Moment(now, AFTER_END if late else AT_EVENT, steepest)
        if _has_steady_ramp(channels):
            steepest = _settle_slope(state, steepest)
        following = _survey(neuron, done, FOREVER, 0.0).first
        spike = _firing_before(channels, state, trial, thresholds[index], moment, following)
    out[index, sample] = spike


@_jit(device=True)
def _lag(times: Array, delays: Array, spikes: Array, sample: int, neuron: int, k: int) -> float:
    """Return an arrival minus the spike: negative if it is causal, and else 0."""
    arrival = times[sample, k] + delays[neuron, k] if len(delays) else times[sample, k]
    return arrival - spikes[sample, neuron] if arrival < spikes[sample, neuron] < math.inf else 0.0


@_jit
def find_shares(layer: tuple[Array, ...], least_slope: float, shares: Array) -> None:
    """Divide each spike's gradient by its slope. `layer` has the fields of `gradients.Forward`."""
    times, weights, delays, spikes, upstream = layer
    sample, neuron = _place(len(weights))
    if sample < len(times):
        slope = 0.0
        for k in range(times.shape[1]):
            if _lag(times, delays, spikes, sample, neuron, k) < 0:
                slope += weights[neuron, k]
        share = _share_of(upstream[sample, neuron], slope, least_slope) if slope else 0.0
        shares[sample, neuron] = share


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
            if lag < 0:
                lags += shares[sample, neuron] * lag
                pulls += shares[sample, neuron]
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
