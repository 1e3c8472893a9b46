"""Turning a graph into a spiking model, with time windows that keep it accurate."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

import srm
from srm.relu.constructions.base import Construction, Range, Signal, simplified
from srm.relu.graph import Graph, Unit, sources_of
from srm.support.checks import Array
from srm_converters.conversion import ranges
from srm_converters.conversion.domain import Domain, graph_inputs, power_of_two
from srm_converters.errors import ConversionError
from srm_converters.symbolic.compose import cost
from srm_converters.verification import relative_error

_HEADROOM = 64  # a calibrated range is this many times the largest value seen
# How many times wider than the values seen a proven range may be. These are tried in turn.
_LOOSENESS = (2.0**22, 2.0**12, _HEADROOM)
_GOOD_ERROR = 5e-11  # a relative error at which no narrower windows are tried
_WORST_ERROR = 1e-6  # a relative error beyond which the conversion fails
_PROBE_WORK = 5e9  # multiplications spent on samples drawn from the range


def wire(
    graph: Graph,
    domains: Sequence[Domain],
    construction: type[Construction],
    trials: Sequence[Array],
    rng: np.random.Generator,
) -> srm.Model:
    """Return a graph as spiking neurons, with the widest windows that keep the trials accurate."""
    exact = graph_outputs(graph, domains, trials)
    boxes = {d.name: ranges.Box(d.normalised(d.low), d.normalised(d.high)) for d in domains}
    proofs = ranges.prove(graph, boxes)
    seen = ranges.observe(graph, _calibration(graph, domains, rng))
    choices = [_choose_ranges(graph, proofs, seen, looseness) for looseness in _LOOSENESS]
    if not all(bounds.proven for bounds in choices[0].values()):
        del choices[0]  # the loosest proofs cost digits, which pays only if they cover every node
    for bounds, tighter in zip(choices, [*choices[1:], None], strict=True):
        if bounds == tighter:
            continue
        model = _build(graph, domains, bounds, construction)
        error = _timing_error(model, trials, exact)
        if error <= _GOOD_ERROR:
            break
    if not error <= _WORST_ERROR:
        raise ConversionError(
            f"float64 spike times would leave a relative error of {error:.1e}, since the outputs "
            "are tiny beside the values inside the network; pass a narrower input_range"
        )
    return model


def graph_outputs(graph: Graph, domains: Sequence[Domain], samples: Sequence[Array]) -> list[Array]:
    """Return the graph's flat outputs, before any head such as a softmax."""
    ends = {output.source for output in graph.outputs}
    evaluated = graph.evaluate(graph_inputs(domains, samples))
    values = {name: after for name, _, after in evaluated if name in ends}
    return [values[output.source] for output in graph.outputs]


def _calibration(
    graph: Graph, domains: Sequence[Domain], rng: np.random.Generator
) -> dict[str, Array]:
    """Return the caller's samples, thinned for a large network, and some drawn from the range."""
    units = [node for node in graph.nodes.values() if isinstance(node, Unit)]
    work = sum(cost(weights) for unit in units for _, weights in unit.terms)
    work += 100 * sum(node.size for node in graph.nodes.values())
    count = int(np.clip(_PROBE_WORK / work, 4, 256))
    step = max(math.ceil(len(domains[0].samples) * work / (10 * _PROBE_WORK)), 1)
    return {
        d.name: d.normalised(np.vstack([d.samples[::step], d.probes(count, rng)])) for d in domains
    }


def _choose_ranges(
    graph: Graph, proofs: Mapping[str, ranges.Box], seen: Mapping[str, float], looseness: float
) -> dict[str, Range]:
    """Use each proof that is within `looseness` of the values seen, and calibrate the rest."""
    chosen = {}
    for name, box in proofs.items():
        low, high = float(box.low.min()), float(box.high.max())
        usual = seen[name] or 1.0
        is_given = name in graph.inputs or not sources_of(graph.nodes[name])
        proven = is_given or max(-low, high) <= looseness * usual
        if not proven:
            low = max(low, -_HEADROOM * usual)
            high = min(high, _HEADROOM * usual)
        chosen[name] = Range(low, high, scale=float(power_of_two(usual)), proven=proven)
    return chosen


def _build(
    graph: Graph,
    domains: Sequence[Domain],
    bounds: Mapping[str, Range],
    construction: type[Construction],
) -> srm.Model:
    wiring = construction(reserved=[*graph.inputs, *graph.nodes])
    signals = {}
    for name, size in graph.inputs.items():
        signals[name] = wiring.add_input(name, size, bounds[name])
    for name, node in graph.nodes.items():
        signals[name] = wiring.add_node(name, node, signals, bounds[name])
    encoders = [_encoder(domain, signals[domain.name]) for domain in domains]
    decoders = [
        srm.Decoder(name, shape, signals[name].origin, signals[name].gain, head, axes)
        for name, shape, head, axes in graph.outputs
    ]
    network = srm.Network(wiring.populations, wiring.projections)
    return srm.Model(network, encoders, decoders, wiring.windows)


def _encoder(domain: Domain, signal: Signal) -> srm.Encoder:
    gain = signal.gain / domain.scale
    return srm.Encoder(
        domain.name,
        domain.shape,
        origin=simplified(signal.origin - gain * domain.offset),
        gain=simplified(gain),
        low=simplified(domain.low),
        high=simplified(domain.high),
    )


def _timing_error(model: srm.Model, samples: Sequence[Array], exact: Sequence[Array]) -> float:
    """Simulate the samples, and measure the relative error before the heads."""
    headless = [
        srm.Decoder(d.population, (math.prod(d.shape),), d.origin, d.gain) for d in model.decoders
    ]
    inputs = {e.population: x for e, x in zip(model.encoders, samples, strict=True)}
    outputs = replace(model, decoders=headless).outputs(inputs, threads=1)
    return max(map(relative_error, outputs, exact))
