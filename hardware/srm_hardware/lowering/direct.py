"""Lowering a hand-built network: each neuron becomes one integer neuron, on a grid of time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import srm
from srm._model.coding import time_codings
from srm._network import weights as ops
from srm.support import checks
from srm.support.checks import Array
from srm_hardware.errors import ExportError
from srm_hardware.lowering.neuron_models import StepRule, models_of
from srm_hardware.lowering.wiring import Wiring
from srm_hardware.programs.emulator import Machine
from srm_hardware.programs.fields import (
    MAX_BIAS,
    MAX_DELAY,
    MAX_THRESHOLD,
    MAX_WIDE_WEIGHT,
    UNITY,
    WEIGHT_UNIT,
    power_of_two,
)
from srm_hardware.programs.program import Layer, Port, Program, Timing

_NO_LEAK = 1e4  # a longer time constant stands for none
_LATCH = 1.5  # times all of a neuron's excitation: its self-inhibition, which must outlast the leak
_TIMED_SAMPLES = 64  # on which the lateness of spikes is measured
_SPARE = 1.25  # a sample lasts this many times as long as the calibration samples do


class _Incoming(NamedTuple):
    """A projection onto the layer that is being added."""

    projection: srm.Projection
    wait: float  # steps to add to its delays


def lower(
    thing: srm.Model | srm.Network,
    times: Mapping[str, Array] | None,
    *,
    steps: int,
    dt: float | None,
    top_weight: int,
) -> Program:
    """Return the program for a network, or for a model that is not from `convert`."""
    network = thing.network if isinstance(thing, srm.Model) else thing
    models = models_of(network)
    time_constants = [
        network.populations[name].each(model.time_constant).min()
        for name, model in models.items()
        if model.time_constant
    ]
    leaky = bool(time_constants)
    if leaky:
        start, span = 0.0, _last_input(times)
        dt = dt or _leaky_step(network, min(time_constants), steps)
    else:
        decoders = thing.decoders if isinstance(thing, srm.Model) else time_codings(network)[1]
        exact = _first_spikes(network, times)
        outputs = [decoder.population for decoder in decoders]
        start, span = _span(exact, network.names(srm.Input), outputs)
        dt = dt or span / steps
    on_time = Timing(origin=1 - start / dt, gain=1 / dt)
    timing = {name: on_time for name, model in models.items() if model.step_rule is None}
    wiring = Wiring(network.populations)
    onto = network.incoming()
    for name in network.populations if leaky else network.order():
        if (step_rule := models[name].step_rule) is None:
            continue
        rule = step_rule(name, network.populations[name], {p.response for p in onto[name]}, dt)
        if leaky:  # there may be cycles, so shorter delays make up for the lag
            timing[name] = on_time
            incoming = [_Incoming(p, wait=-rule.lag) for p in onto[name]]
        else:  # the whole layer runs late, and its earlier sources wait for the latest
            arrival = max([on_time.origin, *(timing[p.source].origin for p in onto[name])])
            timing[name] = on_time._replace(origin=arrival + rule.lag)
            incoming = [_Incoming(p, wait=arrival - timing[p.source].origin) for p in onto[name]]
        _add_layer(wiring, network, name, rule, incoming, timing=timing, top_weight=top_weight)
    latest = max(origin for origin, _ in timing.values()) + start / dt
    least_period = 16 * steps if leaky else 0
    period = math.ceil(latest + max(least_period, _SPARE * span / dt)) + 1
    period = period if leaky else power_of_two(period)
    program = wiring.program(
        **_coding_fields(thing, timing, start, period),
        period=period,
        resets=not leaky,
        takes_times=isinstance(thing, srm.Network),
    )
    if leaky or not program.ports:
        return program
    timing = _measured_timing(program, exact)
    return replace(program, **_coding_fields(thing, timing, start, period))


def _measured_timing(program: Program, exact: Mapping[str, Array]) -> dict[str, Timing]:
    """Return the timing, corrected for how late the current's leak makes each layer's spikes."""
    timing = dict(program.timing)
    rows = slice(None, None, math.ceil(checks.batch_size(exact) / _TIMED_SAMPLES))
    steps = {
        name: timing[name].origin + timing[name].gain * times[rows] for name, times in exact.items()
    }
    inputs = np.hstack([np.rint(steps[port.encoder.population]) for port in program.ports])
    inputs = np.where(inputs <= program.period, inputs, 0)
    machine = Machine(program.lines, program.layers, program.projections)
    sent = np.hstack([inputs, np.tile(program.clock, (len(inputs), 1))])
    firsts = machine.run(sent, program.period).first_steps
    for name in program.layers:
        fired = firsts[:, machine.spans[name]]
        lateness = (fired - steps[name])[(fired > 0) & np.isfinite(steps[name])]
        if len(lateness) >= _TIMED_SAMPLES:  # with fewer, it would be mostly rounding
            origin = timing[name].origin + max(float(np.median(lateness)), 0.0)
            timing[name] = timing[name]._replace(origin=origin)
    return timing


def _first_spikes(network: srm.Network, times: Mapping[str, Array] | None) -> Mapping[str, Array]:
    if times is None:
        raise srm.InputError("give calibration spike times, which show how long a sample takes")
    return srm.first_spikes(network, times)


def _span(
    spikes: Mapping[str, Array], inputs: list[str], outputs: list[str]
) -> tuple[float, float]:
    """Return when the calibration samples' spikes begin, and how long the outputs take."""
    fired = [first[np.isfinite(first)] for first in spikes.values() if np.isfinite(first).any()]
    if not fired:
        raise srm.InputError("the calibration samples have no spikes")
    start = min(first.min() for first in fired)
    # Other neurons may fire far later, but then they change no output.
    ends = [spikes[name][np.isfinite(spikes[name])] for name in [*inputs, *outputs]]
    spoke = any(np.isfinite(spikes[name]).any() for name in outputs)
    end = max(np.quantile(first, 0.999) for first in (ends if spoke else fired) if first.size)
    if 0 < start < end / 4:  # starting at 0 costs few steps, and admits earlier spikes
        start = 0.0
    return float(start), float(end - start) or 1.0


def _last_input(times: Mapping[str, Array] | None) -> float:
    """Return the time of the calibration samples' last spike, or 0 without any."""
    for batch in (times or {}).values():
        checks.check(batch, "the calibration times of LIF, which starts at 0,", "≥ 0")
    ends = [batch.max(where=batch < np.inf, initial=0) for batch in (times or {}).values()]
    return float(max(ends, default=0))


def _leaky_step(network: srm.Network, tau: float, steps: int) -> float:
    """Return `tau / steps`, or a longer step if the longest delay needs one."""
    if tau > _NO_LEAK:
        raise srm.InputError(
            "these neurons hardly leak, so no time constant sets the step; give dt"
        )
    delays = [p.stored_delays().max(initial=0) for p in network.projections]
    return float(max(tau / steps, max(delays, default=0) / MAX_DELAY))


def _add_layer(
    wiring: Wiring,
    network: srm.Network,
    name: str,
    rule: StepRule,
    incoming: list[_Incoming],
    *,
    timing: Mapping[str, Timing],
    top_weight: int,
) -> None:
    """Add a layer. It has only one threshold, so each neuron's weights are scaled to that."""
    clocks = network.names(srm.Clock)
    relative = [ops.scale_rows(p.weights, rule.gain / rule.threshold) for p, _ in incoming]
    from_neurons = [
        weights
        for (p, _), weights in zip(incoming, relative, strict=True)
        if p.source not in clocks
    ]
    threshold = _threshold(name, rule, relative, from_neurons, top_weight)
    # For jumps, the field holds one less than the threshold, and must be at least 1.
    unit = 2 if threshold == 1 and rule.keep_u == 0 else 1
    levels, threshold = threshold, threshold * unit
    excitation = np.zeros(len(rule.threshold))
    for (projection, wait), weights in zip(incoming, relative, strict=True):
        whole = ops.transform(weights, lambda values: unit * np.rint(values * levels))
        excitation += ops.row_sums(ops.positive_part(whole))
        if projection.source in clocks:
            rounded = replace(projection, weights=whole)
            _add_clock(wiring, rounded, network, timing[projection.source], wait)
        else:
            delays = whole_delays(projection.delays, timing[name].gain, wait)
            wiring.projections.append(srm.Projection(projection.source, name, whole, delays))
    if rule.fires_once:  # its own spike cancels all the excitation that a neuron can get
        inhibition = sparse.diags_array(-np.ceil(_LATCH * excitation))
        wiring.projections.append(srm.Projection(name, name, inhibition))
    bias = WEIGHT_UNIT * threshold * rule.drive / rule.threshold
    exponent = max(math.ceil(math.log2(max(np.abs(bias).max(), 1) / MAX_BIAS)), 0)
    wiring.layers[name] = Layer(
        size=len(excitation),
        threshold=threshold - (rule.keep_u == 0),  # a jump right onto the threshold must pass it
        current_decay=round(UNITY * (1 - rule.keep_u)),
        voltage_decay=round(UNITY * (1 - rule.keep_v)),
        bias=np.rint(bias / 2**exponent),
        bias_exponent=exponent,
        initial=np.rint(WEIGHT_UNIT * threshold * rule.initial / rule.threshold),
        latches=rule.fires_once,
    )


def _threshold(
    name: str,
    rule: StepRule,
    relative: list[ops.Weights],
    from_neurons: list[ops.Weights],
    top_weight: int,
) -> int:
    """Return the highest integer threshold at which all fields fit.

    `relative` holds all weights as shares of the threshold, and `from_neurons` those that do not
    come from a clock. These stay within `top_weight`, unless a neuron would lose its excitation.
    """
    zeros = np.zeros(len(rule.threshold))
    excitation = sum((ops.row_sums(ops.positive_part(weights)) for weights in relative), zeros)
    self_inhibition = excitation.max() if rule.fires_once else 0.0
    largest = max([self_inhibition, *(ops.row_peaks(weights).max() for weights in relative)])
    # Each load is the share of a field that a threshold of 1 would fill, with room to spare.
    loads = [
        4 / MAX_THRESHOLD,
        np.max(abs(rule.drive / rule.threshold)) / (2 * MAX_BIAS),
        2 * largest / MAX_WIDE_WEIGHT,
    ]
    peaks = [ops.row_peaks(ops.positive_part(weights)) for weights in from_neurons]
    strongest = np.max([zeros, *peaks], axis=0)  # each neuron's strongest excitatory weight
    weakest = strongest[strongest > 0].min(initial=np.inf)
    weight_load = max([0, *(ops.row_peaks(weights).max() / top_weight for weights in from_neurons)])
    loads.append(min(weight_load, 8 * weakest / top_weight, 1))
    threshold = int(1 / max(loads))
    if threshold < 1 or threshold * weakest < min(top_weight / 16, 2):
        raise ExportError(
            f"the weights onto {name!r} are too small or too far apart, relative to the thresholds "
            "and the step, for Loihi's integers; split the population, or use a longer step"
        )
    return threshold


def whole_delays(delays: Any, steps_per_time: float, wait: float) -> Any:
    """Round delays to steps, after adding `wait` steps. The result is at least 0."""

    def whole(values: Any) -> Any:
        return np.maximum(np.floor(values * steps_per_time + wait + 0.5 - 1e-9), 0)

    return ops.transform(delays, whole) if sparse.issparse(delays) else whole(delays)


def _add_clock(
    wiring: Wiring, projection: srm.Projection, network: Any, timing: Timing, wait: float
) -> None:
    """Add the spikes of a `Clock` population as pulses of the program's clock."""
    targets, sources, weights, delays = projection.synapses()
    times = network.populations[projection.source].times[sources] + delays
    steps = np.maximum(np.rint(timing.origin + timing.gain * times + wait), 1).astype(int)
    size = projection.weights.shape[0]
    for step in np.unique(steps).tolist():
        now = steps == step
        wiring.pulse(projection.target, step, np.bincount(targets[now], weights[now], size))


def _coding_fields(
    thing: Any, timing: Mapping[str, Timing], start: float, period: int
) -> dict[str, Any]:
    """Return a program's ports, decoders and timing. A network's samples are its spike times."""
    encoders: Sequence[srm.Encoder]
    decoders: Sequence[srm.Decoder]
    if isinstance(thing, srm.Model):
        encoders, decoders = thing.encoders, thing.decoders
    else:
        encoders, decoders = time_codings(thing)
        end = start + period / min(timing.values()).gain
        encoders = [replace(encoder, low=start, high=end) for encoder in encoders]
    return {
        "ports": [Port(_in_steps(own, timing), first=1, last=period) for own in encoders],
        "decoders": [_in_steps(decoder, timing) for decoder in decoders],
        "timing": timing,
    }


def _in_steps(coding: Any, timing: Mapping[str, Timing]) -> Any:
    origin, gain = timing[coding.population]
    return replace(coding, origin=origin + gain * coding.origin, gain=gain * coding.gain)
