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
from srm_hardware.lowering.wiring import Wiring
from srm_hardware.programs import program as fields
from srm_hardware.programs.program import UNITY, Layer, Port, Program

_NO_LEAK = 1e4  # a longer time constant stands for none
_SPARE = 1.25  # of the calibration samples' span of time, for later spikes


class _Rule(NamedTuple):
    """A population's step: a weight adds `gain` to u, and v fires at `span`, counted from 0."""

    gain: float
    span: Array
    keep_u: float = 0.0
    keep_v: float = 1.0
    drive: Any = 0.0
    initial: Any = 0.0
    lag: float = 0.0  # steps by which its spikes are late, on average, given input on time


def lower(
    thing: srm.Model | srm.Network,
    times: Mapping[str, Array] | None,
    steps: int,
    dt: float | None,
    top_weight: int,
) -> Program:
    """Return the program for a network, or for a model that is not from `convert`."""
    network = thing.network if isinstance(thing, srm.Model) else thing
    if noise := network.names(srm.Poisson):
        raise ExportError(f"Loihi has no Poisson neurons; make {noise} an Input")
    leaky, incoming = bool(network.names(srm.LIF)), network.incoming()
    start, span = (0.0, _last_input(times)) if leaky else _span(network, times)
    dt = dt or (_leaky_step(network, steps) if leaky else span / steps)
    zero = 1 - start / dt  # the step of time 0
    timing = dict.fromkeys(network.names(srm.Input, srm.Clock), (zero, 1 / dt))
    wiring, cells = Wiring(network.populations), network.names(srm.LIF, srm.Neurons)
    for name in cells if leaky else [name for name in network.order() if name in cells]:
        rule = _rule(name, network.populations[name], incoming[name], dt)
        if leaky:  # there may be cycles, so the delays absorb the lag
            timing[name], leads = (zero, 1 / dt), [(p, -rule.lag) for p in incoming[name]]
        else:  # the layer's time runs late as a whole, and its earlier sources wait
            arrival = max([zero, *(timing[p.source][0] for p in incoming[name])])
            timing[name] = arrival + rule.lag, 1 / dt
            leads = [(p, arrival - timing[p.source][0]) for p in incoming[name]]
        _add(wiring, network, name, rule, leads, timing, top_weight)
    latest = max(origin for origin, _ in timing.values()) + start / dt
    period = math.ceil(latest + max(16 * steps * leaky, _SPARE * span / dt)) + 1
    encoders, decoders = _codings(thing, start, start + period * dt)
    ports = [Port(_in_steps(encoder, timing), 1, period) for encoder in encoders]
    decoders = [_in_steps(decoder, timing) for decoder in decoders]
    return wiring.program(
        ports=ports,
        decoders=decoders,
        period=period,
        timing=timing,
        resets=not leaky,
        takes_times=isinstance(thing, srm.Network),
    )


def _span(network: srm.Network, times: Mapping[str, Array] | None) -> tuple[float, float]:
    """Return when the calibration samples' spikes begin, and how long they last."""
    if times is None:
        raise srm.InputError("give calibration spike times, which show how long a sample takes")
    spikes = srm.first_spikes(network, times)
    fired = [own[np.isfinite(own)] for own in spikes.values() if np.isfinite(own).any()]
    if not fired:
        raise srm.InputError("the calibration samples have no spikes")
    start, end = min(own.min() for own in fired), max(np.quantile(own, 0.999) for own in fired)
    start = 0.0 if 0 < start < end / 4 else start
    return float(start), float(end - start) or 1.0


def _last_input(times: Mapping[str, Array] | None) -> float:
    """Return the time of the calibration samples' last spike, or 0 without any."""
    for own in (times or {}).values():
        checks.check(own, "the calibration times of LIF, which starts at 0,", "≥ 0")
    ends = [own.max(where=own < np.inf, initial=0) for own in (times or {}).values()]
    return float(max(ends, default=0))


def _leaky_step(network: srm.Network, steps: int) -> float:
    tau = min(network.populations[name].each("tau").min() for name in network.names(srm.LIF))
    if tau > _NO_LEAK:
        raise srm.InputError(
            "these neurons hardly leak, so no time constant sets the step; give dt"
        )
    delays = [p.stored_delays().max(initial=0) for p in network.projections]
    return float(max(tau / steps, max(delays, default=0) / fields.MAX_DELAY))


def _rule(name: str, cells: Any, incoming: Sequence[srm.Projection], dt: float) -> _Rule:
    leaky = isinstance(cells, srm.LIF)
    responses = {p.response for p in incoming} or {srm.Delta() if leaky else srm.Linear()}
    response = next(iter(responses)) if len(responses) == 1 else None
    if not leaky:
        once = np.all(cells.refractory == np.inf) and np.all(cells.deadline == np.inf)
        if response != srm.Linear() or not once:
            raise ExportError(
                f"Loihi takes Neurons that fire once, without a deadline, from Linear() "
                f"responses; {name!r} is {cells} with {sorted(map(str, responses))}"
            )
        return _Rule(dt, cells.each("threshold"), keep_u=1.0, lag=0.5)
    if not isinstance(response, srm.Delta | srm.Exponential) or np.ptp(cells.tau):
        raise ExportError(
            f"a Loihi layer has one membrane and one synaptic time constant, so {name!r} needs "
            f"one tau, and Delta or one Exponential; it has {sorted(map(str, responses))}"
        )
    if np.any(cells.refractory > dt):
        raise ExportError(
            f"Lava's fixed-point LIF has no refractory period, but {name!r} has one of "
            f"{np.max(cells.refractory):g}, longer than the step of {dt:g}"
        )
    tau = float(np.max(cells.tau))
    keep = round(UNITY * math.exp(-dt / tau)) / UNITY
    span, drive = cells.each("threshold") - cells.reset, (cells.rest - cells.reset) * dt / tau
    drive *= (1 - keep) / (dt / tau) if keep < 1 else 1
    rule = _Rule(1.0, span, 0.0, keep, drive, cells.initial - cells.reset, lag=1.0)
    if isinstance(response, srm.Delta):
        return rule
    gain = -math.expm1(-dt / response.tau) * response.tau / tau * math.exp(-dt / tau / 2)
    return rule._replace(gain=gain, keep_u=math.exp(-dt / response.tau), lag=0.5)


def _add(
    wiring: Wiring,
    network: srm.Network,
    name: str,
    rule: _Rule,
    incoming: list[tuple[srm.Projection, float]],
    timing: Mapping[str, tuple[float, float]],
    top_weight: int,
) -> None:
    """Add a layer, with each neuron scaled to one threshold."""
    per_time, clocks = timing[name][1], network.names(srm.Clock)
    relative = [ops.scale_rows(p.weights, rule.gain / rule.span) for p, _ in incoming]
    latches = isinstance(network.populations[name], srm.Neurons)
    fed = [own for (p, _), own in zip(incoming, relative, strict=True) if p.source not in clocks]
    threshold = _threshold(name, rule, relative, fed, latches, top_weight)
    total = np.zeros(len(rule.span))
    for (p, lead), own in zip(incoming, relative, strict=True):
        whole = ops.transform(own, lambda values: np.rint(values * threshold))
        total += ops.row_sums(ops.positive_part(whole))
        if p.source in clocks:
            _add_clock(wiring, replace(p, weights=whole), network, timing[p.source], lead)
        else:
            delays = _whole_delays(p.delays, per_time, lead)
            wiring.projections.append(srm.Projection(p.source, name, whole, delays))
    if latches:
        wiring.projections.append(srm.Projection(name, name, sparse.diags_array(-total)))
    bias = 64 * threshold * rule.drive / rule.span
    exponent = max(math.ceil(math.log2(max(np.abs(bias).max(), 1) / fields.MAX_BIAS)), 0)
    du, dv = (round(UNITY * (1 - keep)) for keep in (rule.keep_u, rule.keep_v))
    initial = np.rint(64 * threshold * rule.initial / rule.span)
    wiring.layers[name] = Layer(
        len(total),
        threshold - (rule.keep_u == 0),  # a jump right onto the threshold must pass it
        du,
        dv,
        np.rint(bias / 2**exponent),
        exponent,
        initial,
        latches=latches,
    )


def _threshold(
    name: str,
    rule: _Rule,
    relative: list[ops.Weights],
    fed: list[ops.Weights],
    latches: bool,
    top_weight: int,
) -> int:
    """Return the highest threshold at which all fields fit. Weights are relative to it.

    Those that are `fed` by neurons become wide only if a neuron would else lose its excitation.
    """
    peaks = [ops.row_peaks(own).max() for own in relative]
    rising = sum((ops.row_sums(ops.positive_part(own)) for own in relative), 0 * rule.span)
    loads = [4 / fields.MAX_THRESHOLD, np.max(abs(rule.drive / rule.span)) / (2 * fields.MAX_BIAS)]
    loads += [2 * max([rising.max() * latches, *peaks]) / fields.MAX_WIDE_WEIGHT]
    strongest = np.max(
        [0 * rising, *(ops.row_peaks(ops.positive_part(own)) for own in fed)], axis=0
    )
    weakest = strongest[strongest > 0].min(initial=np.inf)
    narrow = max([0, *(ops.row_peaks(own).max() / top_weight for own in fed)])
    threshold = int(1 / max(*loads, min(narrow, 8 * weakest / top_weight, 1)))
    if not threshold or threshold * weakest < min(top_weight / 16, 2):
        raise ExportError(
            f"the weights onto {name!r} are too small or too far apart, relative to the thresholds "
            "and the step, for Loihi's integers; split the population, or use a longer step"
        )
    return threshold


def _whole_delays(delays: Any, per_time: float, lead: float) -> Any:
    def whole(values: Any) -> Any:
        return np.maximum(np.floor(values * per_time + lead + 0.5 - 1e-9), 0)

    return ops.transform(delays, whole) if sparse.issparse(delays) else whole(delays)


def _add_clock(
    wiring: Wiring, projection: srm.Projection, network: Any, timing: Any, lead: float
) -> None:
    targets, sources, weights, delays = projection.synapses()
    times = network.populations[projection.source].times[sources] + delays
    steps = np.maximum(np.rint(timing[0] + timing[1] * times + lead), 1).astype(int)
    for step in np.unique(steps).tolist():
        own, size = steps == step, projection.weights.shape[0]
        wiring.pulse(projection.target, step, np.bincount(targets[own], weights[own], size))


def _codings(thing: Any, start: float, end: float) -> tuple[Sequence[Any], Sequence[Any]]:
    """Return a model's coding, or for a network the spike times of its inputs and ends."""
    if isinstance(thing, srm.Model):
        return thing.encoders, thing.decoders
    encoders, decoders = time_codings(thing)
    return [replace(encoder, low=start, high=end) for encoder in encoders], decoders


def _in_steps(coding: Any, timing: Mapping[str, tuple[float, float]]) -> Any:
    origin, gain = timing[coding.population]
    return replace(coding, origin=origin + gain * coding.origin, gain=gain * coding.gain)
