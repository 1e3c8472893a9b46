"""`convert`: trace a source, wire its graph as neurons, and check the result."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import srm
from srm.relu.constructions import CONSTRUCTIONS
from srm.relu.graph import Graph
from srm.support.checks import Array
from srm_converters.conversion.domain import Domain, describe_inputs
from srm_converters.conversion.wiring import graph_outputs, wire
from srm_converters.errors import ConversionError
from srm_converters.frontends.sources import open_source
from srm_converters.symbolic.nodes import Node, named_graph
from srm_converters.symbolic.tensor import Tensor
from srm_converters.symbolic.tracing import Source, as_output
from srm_converters.verification import relative_error, tolerance_for

_WIDE_RANGE = 2.0**17  # beyond this width, inputs near 1 may lose digits


def convert(
    source: Any,
    input_shape: Any = None,
    input_range: Any = None,
    calibration: Any = None,
    construction: str = "compact",
) -> srm.Model:
    """Return a spiking model with the same outputs as a piecewise-linear network.

    Give `input_range`, `calibration`, or both. For a source with several inputs, give lists.

    Args:
        source: A `torch.nn.Module`, or an ONNX model or its path. It is not changed.
        input_shape: The shape of one sample, without a batch axis. By default it is read from
            the source or the calibration samples.
        input_range: The (low, high) of the inputs that the model must accept. Each bound is a
            number, one per channel, or one per value.
        calibration: Typical inputs, as an array, a tensor, a `Dataset` or a `DataLoader`.
        construction: "compact" uses one neuron per ReLU. "sfk" uses three, but needs nothing
            beyond weights, delays and thresholds.

    Returns:
        A model in which each neuron fires once per sample. Call it as you would the source.

    Raises:
        ConversionError: If the source has no exact spiking form.

    Example:
        >>> from torch import nn
        >>> from srm_converters import convert
        >>> model = convert(nn.ReLU(), input_shape=(2,), input_range=(-1, 1))
        >>> model([[0.5, 0.25]])
        array([[0.5 , 0.25]])
    """
    if not isinstance(construction, str) or construction not in CONSTRUCTIONS:
        raise srm.InputError(f"construction must be 'compact' or 'sfk', not {construction!r}")
    chosen = CONSTRUCTIONS[construction]
    frontend = open_source(source)
    domains = describe_inputs(frontend, input_shape, input_range, calibration)
    rng = np.random.default_rng(0)
    trials = frontend.representable(_trial_samples(domains, rng))
    graph, expected = trace(frontend, domains, trials, chosen.native)
    _check_tracing(frontend, graph, domains, trials, expected)
    model = wire(graph, domains, chosen, trials, rng)
    _check_small_inputs(frontend, model, domains, rng)
    return model


def trace(
    frontend: Source, domains: Sequence[Domain], samples: Sequence[Array], native: bool
) -> tuple[Graph, list[Array]]:
    """Return the source's graph, and the source's outputs for the (count, size) samples."""
    inputs = {domain.name: Node(domain.size) for domain in domains}
    tensors = [_source_input(domain, inputs[domain.name]) for domain in domains]
    results = frontend.trace(tensors, native)
    expected = _run_source(frontend, domains, samples)
    outputs = [as_output(result, y.shape[1:]) for result, y in zip(results, expected, strict=True)]
    return named_graph(inputs, outputs), expected


def _source_input(domain: Domain, node: Node) -> Tensor:
    """Express the source's input through the graph's, which is normalised."""
    return (Tensor.of(node, [node.size]) * domain.scale + domain.offset).reshape(domain.shape)


def _run_source(
    frontend: Source, domains: Sequence[Domain], samples: Sequence[Array]
) -> list[Array]:
    return frontend.run([x.reshape(-1, *d.shape) for d, x in zip(domains, samples, strict=True)])


def _trial_samples(domains: Sequence[Domain], rng: np.random.Generator) -> list[Array]:
    """Return a few samples on which to compare the result with the source."""
    count = 8 if sum(domain.size for domain in domains) < 2**15 else 3
    stacks = [np.vstack([d.samples[: count // 2], d.probes(8, rng)[::-1]]) for d in domains]
    return [np.clip(x[:count], d.low, d.high) for d, x in zip(domains, stacks, strict=True)]


def _check_tracing(
    frontend: Source,
    graph: Graph,
    domains: Sequence[Domain],
    samples: Sequence[Array],
    expected: Sequence[Array],
) -> None:
    """Refuse a source that does something which tracing one sample does not show."""
    traced = graph_outputs(graph, domains, samples)
    for k, (output, values, wanted) in enumerate(zip(graph.outputs, traced, expected, strict=True)):
        decoder = srm.Decoder("", output.shape, head=output.head, axes=output.axes)
        magnitude = max(np.abs(wanted).max(), 1.0 if output.head else 0.0) or 1.0
        error = np.abs(decoder.apply_head(values) - wanted).max() / magnitude
        allowed = 10 * tolerance_for(wanted)
        if error > allowed and wanted.dtype != np.float64:
            # A tiny change of the inputs shows how much the source's own rounding matters.
            nudged = _run_source(frontend, domains, [x * (1 - 2.0**-20) for x in samples])[k]
            allowed += min(4 * np.abs(nudged - wanted).max() / magnitude, 0.05)
        if not error <= allowed:
            raise ConversionError(
                f"the traced operations differ from the source by {error:.1e} of its output; it "
                "may mix the samples of a batch, keep state, be random, or compute outside its "
                "framework"
            )


def _check_small_inputs(
    frontend: Source, model: srm.Model, domains: Sequence[Domain], rng: np.random.Generator
) -> None:
    """Refuse a range so wide that it leaves no digits for inputs near 1."""
    if all(len(d.samples) or np.max(d.scale) <= _WIDE_RANGE for d in domains):
        return
    drawn = [np.clip(rng.uniform(-1, 1, (4, d.size)), d.low, d.high) for d in domains]
    small = list(frontend.representable(drawn))
    expected = _run_source(frontend, domains, small)
    outputs = model.outputs(small if len(small) > 1 else small[0])
    for actual, wanted in zip(outputs, expected, strict=True):
        error = relative_error(actual, wanted)
        if error > tolerance_for(wanted) / 10:
            raise ConversionError(
                f"input_range is so wide that inputs near 1 would have a relative error of "
                f"{error:.1e}; pass a narrower one, or calibration samples"
            )
