"""A trained module as a `Model`."""

import math
from collections.abc import Iterator
from typing import Any

from torch import nn

from srm import checks
from srm.coding import Decoder, Encoder
from srm.convolution import Convolution
from srm.errors import InputError
from srm.model import Model
from srm.network import Network, Projection
from srm.nn.coding import FirstSpikeScores, LatencyEncoder
from srm.nn.layers import SpikingConv2d, SpikingLinear
from srm.populations import Clock, Input, Neurons, Population


def to_model(module: nn.Module, input_shape: tuple[int, ...] | None = None) -> Model:
    """Return a model with the outputs of a spiking layer, or of a `Sequential` in eval mode.

    It may begin with a `LatencyEncoder` and end with `FirstSpikeScores`, whose silent outputs
    become −inf. A convolution needs the `input_shape` of one sample.
    """
    steps = [step for step in _steps(module) if not isinstance(step, nn.Identity | nn.Dropout)]
    first_step = next((step for step in steps if not isinstance(step, nn.Flatten)), None)
    coder = first_step if isinstance(first_step, LatencyEncoder) else None
    if coder:
        steps.remove(coder)
    scores = steps.pop() if steps and isinstance(steps[-1], FirstSpikeScores) else None
    layers = [step for step in steps if not isinstance(step, nn.Flatten)]
    if others := [
        type(step).__name__
        for step in layers
        if not isinstance(step, SpikingLinear | SpikingConv2d)
    ]:
        raise InputError(f"a Model takes a Sequential of spiking layers and Flatten, not {others}")
    if not layers or (input_shape is None and not isinstance(layers[0], SpikingLinear)):
        raise InputError("to_model needs a spiking layer, and for a convolution input_shape")
    first = shape = tuple(input_shape or (layers[0].in_features,))
    populations: dict[str, Population] = {"input": Input(math.prod(shape))}
    projections, source = list[Projection](), "input"
    names = [*(f"layer{k}" for k in range(1, len(layers))), "output"]
    for step in steps:
        if isinstance(step, nn.Flatten):
            shape = (math.prod(shape),)
        else:
            name = names.pop(0)
            shape, source = _add(step, source, name, shape, populations, projections), name
    coding = (-coder.high * coder.gain, coder.gain, coder.low, coder.high) if coder else ()
    decoder = Decoder("output", shape, gain=-scores.tau if scores else 1.0)
    return Model(Network(populations, projections), [Encoder("input", first, *coding)], [decoder])


def _steps(module: nn.Module) -> Iterator[Any]:
    if isinstance(module, nn.Sequential):
        for child in module:
            yield from _steps(child)
    else:
        yield module


def _add(
    layer: Any,
    source: str,
    name: str,
    shape: tuple[int, ...],
    populations: dict[str, Population],
    projections: list[Projection],
) -> tuple[int, ...]:
    """Add a layer's neurons and synapses, and return its output's shape."""
    weights: Any = checks.real_array(layer.weight, "weights")
    delays = None if layer.delay is None else checks.real_array(layer.delay.abs(), "delays")
    if isinstance(layer, SpikingConv2d):
        image = Convolution(
            weights, shape, layer.stride, layer.padding, layer.dilation, layer.groups
        )
        shape, parts = image.output_shape, [(source, image, delays)]
    else:
        columns = {source: slice(layer.in_features)}
        if layer.clock is not None:
            populations[f"{name}.clock"], columns[f"{name}.clock"] = (
                Clock([layer.clock]),
                slice(-1, None),
            )
        shape = (layer.out_features,)
        parts = [
            (s, weights[:, own], None if delays is None else delays[:, own])
            for s, own in columns.items()
        ]
    thresholds = checks.real_array(layer.thresholds(), "thresholds")
    populations[name] = Neurons(math.prod(shape), thresholds.repeat(math.prod(shape[1:])))
    projections += [Projection(s, name, w, 0.0 if d is None else d) for s, w, d in parts]
    return shape
