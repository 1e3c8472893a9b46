"""`convert`: trace a source, bound its values, wire the neurons, and check the result."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import srm
from srm.support.checks import Array
from srm_converters import ranges
from srm_converters.compose import cost
from srm_converters.constructions import CONSTRUCTIONS, Construction, Range, Signal, simplified
from srm_converters.domain import Domain, describe_inputs, power_of_two
from srm_converters.graph import Graph, Maximum, Node, Unit
from srm_converters.sources import open_source
from srm_converters.tracing import ConversionError, Source, as_output
from srm_converters.verification import relative_error, tolerance_for

HEADROOM = 64  # a calibrated range is this many times the largest value seen
_LOOSENESS = (2.0**22, 2.0**12, HEADROOM)  # of a proven range that is used, tried in turn
_GOOD_ERROR = 5e-11
_WORST_ERROR = 1e-6
_WIDE_RANGE = 2.0**17
_PROBE_WORK = 5e9  # multiplications spent on samples drawn from the range


def convert(
    source: Any,
    input_shape: Any = None,
    input_range: Any = None,
    calibration: Any = None,
    construction: str = "compact",
) -> srm.Model:
    """Return a spiking model with the same outputs as a piecewise-linear network.

    `source` is a `torch.nn.Module` or an ONNX file. `input_shape` is one sample's, and is read
    from the source or the calibration samples where it can be. Give `input_range` as (low, high),
    or `calibration` as an array, a tensor or a `DataLoader`, or both. For several inputs, give
    lists. `construction` is "compact" (one neuron per ReLU) or "sfk" (weights, delays and
    thresholds only).
    """
    if not isinstance(construction, str) or construction not in CONSTRUCTIONS:
        raise srm.InputError(f"construction must be 'compact' or 'sfk', not {construction!r}")
    kind = CONSTRUCTIONS[construction]
    front = open_source(source)
    domains = describe_inputs(front, input_shape, input_range, calibration)
    rng = np.random.default_rng(0)
    trials = front.representable(_trial_samples(domains, rng))
    graph, expected = trace(front, domains, trials, kind.native)
    exact = _evaluate(graph, domains, trials)
    _check_tracing(front, graph, domains, trials, exact, expected)
    model = wire(graph, domains, kind, trials, rng)
    _check_small_inputs(front, model, domains, rng)
    return model


def wire(
    graph: Graph,
    domains: Sequence[Domain],
    kind: type[Construction],
    trials: Sequence[Array],
    rng: np.random.Generator,
) -> srm.Model:
    """Return a graph as spiking neurons, with the widest windows that keep the trials accurate."""
    exact = _evaluate(graph, domains, trials)
    boxes = {d.node: ranges.Box(d.normalised(d.low), d.normalised(d.high)) for d in domains}
    proofs = ranges.prove(graph, boxes)
    seen = ranges.observe(graph, _calibration(graph, domains, rng))
    choices = [_choose_ranges(proofs, seen, looseness) for looseness in _LOOSENESS]
    if not all(bounds.proven for bounds in choices[0].values()):
        del choices[0]  # loose proofs are worth their digits only if they cover everything
    for bounds, tighter in zip(choices, [*choices[1:], None], strict=True):
        if bounds == tighter:
            continue
        model = _build(graph, domains, bounds, kind)
        if (error := _timing_error(model, trials, exact)) <= _GOOD_ERROR:
            break
    if not error <= _WORST_ERROR:
        raise ConversionError(
            f"float64 spike times would leave a relative error of {error:.1e}, since the outputs "
            "are tiny beside the values inside the network; pass a narrower input_range"
        )
    return model


def _check_small_inputs(
    front: Source, model: srm.Model, domains: Sequence[Domain], rng: np.random.Generator
) -> None:
    """Refuse a range so wide that it leaves no digits for inputs near 1."""
    if all(len(d.samples) or np.max(d.scale) <= _WIDE_RANGE for d in domains):
        return
    small = [np.clip(rng.uniform(-1, 1, (4, d.node.size)), d.low, d.high) for d in domains]
    small = [*front.representable(small)]
    expected = _run_source(front, domains, small)
    for actual, wanted in zip(
        model.outputs(small if small[1:] else small[0]), expected, strict=True
    ):
        if (error := relative_error(actual, wanted)) > tolerance_for(wanted) / 10:
            raise ConversionError(
                f"input_range is so wide that inputs near 1 would have a relative error of "
                f"{error:.1e}; pass a narrower one, or calibration samples"
            )


def _run_source(front: Source, domains: Sequence[Domain], samples: Sequence[Array]) -> list[Array]:
    return front.run([x.reshape(-1, *d.shape) for d, x in zip(domains, samples, strict=True)])


def _trial_samples(domains: Sequence[Domain], rng: np.random.Generator) -> list[Array]:
    """Return a few samples to compare the result with the source on."""
    count = 8 if sum(d.node.size for d in domains) < 2**15 else 3
    stacks = [np.vstack([d.samples[: count // 2], d.probes(8, rng)[::-1]]) for d in domains]
    return [np.clip(x[:count], d.low, d.high) for d, x in zip(domains, stacks, strict=True)]


def trace(
    front: Source, domains: Sequence[Domain], samples: Sequence[Array], native: bool
) -> tuple[Graph, list[Array]]:
    """Return the source's graph, and its own outputs for the (count, size) samples."""
    results = front.trace([domain.tensor() for domain in domains], native)
    expected = _run_source(front, domains, samples)
    outputs = [as_output(r, y.shape[1:]) for r, y in zip(results, expected, strict=True)]
    return Graph({domain.name: domain.node for domain in domains}, outputs), expected


def _evaluate(graph: Graph, domains: Sequence[Domain], samples: Sequence[Array]) -> list[Array]:
    """Return the graph's flat outputs, before their heads."""
    inputs = {d.node: d.normalised(x) for d, x in zip(domains, samples, strict=True)}
    ends = {output.node for output in graph.outputs}
    values = {node: after for node, _, after in graph.evaluate(inputs) if node in ends}
    return [values[output.node] for output in graph.outputs]


def _check_tracing(
    front: Source,
    graph: Graph,
    domains: Sequence[Domain],
    samples: Sequence[Array],
    exact: Sequence[Array],
    expected: Sequence[Array],
) -> None:
    """Refuse a source that does something which tracing one sample does not show."""
    for k, (output, values, wanted) in enumerate(zip(graph.outputs, exact, expected, strict=True)):
        decoder = srm.Decoder("", output.shape, head=output.head, axes=output.axes)
        size = max(np.abs(wanted).max(), bool(output.head)) or 1.0
        error = np.abs(decoder.apply_head(values) - wanted).max() / size
        allowed = 10 * tolerance_for(wanted)
        if error > allowed and wanted.dtype != np.float64:  # allow for the source's own rounding
            nudged = _run_source(front, domains, [x * (1 - 2.0**-20) for x in samples])[k]
            allowed += min(4 * np.abs(nudged - wanted).max() / size, 0.05)
        if not error <= allowed:
            raise ConversionError(
                f"the traced operations differ from the source by {error:.1e} of its output; it "
                "may mix the samples of a batch, keep state, be random, or compute outside its "
                "framework"
            )


def _calibration(
    graph: Graph, domains: Sequence[Domain], rng: np.random.Generator
) -> dict[Node, Array]:
    """Return the caller's samples, thinned for a large network, and some drawn from the range."""
    units = [node for node in graph.nodes if isinstance(node, Unit)]
    work = sum(cost(t.weights) for unit in units for t in unit.terms)
    work += 100 * sum(node.size for node in graph.nodes)
    count = int(np.clip(_PROBE_WORK / work, 4, 256))
    step = max(math.ceil(len(domains[0].samples) * work / (10 * _PROBE_WORK)), 1)
    return {
        d.node: d.normalised(np.vstack([d.samples[::step], d.probes(count, rng)])) for d in domains
    }


def _choose_ranges(
    proofs: Mapping[Node, ranges.Box], seen: Mapping[Node, float], looseness: float
) -> dict[Node, Range]:
    """Use each proof that is within `looseness` of the values seen, and calibrate the rest."""
    chosen = {}
    for node, box in proofs.items():
        low, high = float(box.low.min()), float(box.high.max())
        usual = seen[node] or 1.0
        proven = not node.parents or max(-low, high) <= looseness * usual
        if not proven:
            low, high = max(low, -HEADROOM * usual), min(high, HEADROOM * usual)
        chosen[node] = Range(low, high, float(power_of_two(usual)), proven)
    return chosen


def _build(
    graph: Graph, domains: Sequence[Domain], bounds: Mapping[Node, Range], kind: type[Construction]
) -> srm.Model:
    wiring = kind(list(graph.names.values()))
    signals = {d.node: wiring.input(d.name, d.node.size, bounds[d.node]) for d in domains}
    for node in graph.nodes:
        name, sources = graph.names[node], [signals[parent] for parent in node.parents]
        if isinstance(node, Maximum):
            signals[node] = wiring.maximum(name, node, sources[0])
        else:
            signals[node] = wiring.unit(name, node, sources, bounds[node])
    decoders = [
        srm.Decoder(graph.names[node], shape, signals[node].origin, signals[node].gain, head, axes)
        for node, shape, head, axes in graph.outputs
    ]
    encoders = [_encoder(domain, signals[domain.node]) for domain in domains]
    network = srm.Network(wiring.populations, wiring.projections)
    return srm.Model(network, encoders, decoders, wiring.windows)


def _encoder(domain: Domain, signal: Signal) -> srm.Encoder:
    gain = signal.gain / domain.scale
    parts = signal.origin - gain * domain.offset, gain, domain.low, domain.high
    return srm.Encoder(domain.name, domain.shape, *map(simplified, parts))


def _timing_error(model: srm.Model, samples: Sequence[Array], exact: Sequence[Array]) -> float:
    """Simulate the samples, and measure the error before the heads."""
    plain = [
        srm.Decoder(d.population, (math.prod(d.shape),), d.origin, d.gain) for d in model.decoders
    ]
    inputs = {e.population: x for e, x in zip(model.encoders, samples, strict=True)}
    outputs = replace(model, decoders=plain).outputs(inputs, threads=1)
    return max(map(relative_error, outputs, exact))
