"""A trained module as a `Model`."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from srm._model.coding import Decoder, Encoder
from srm._model.model import Model
from srm._network.convolution import Convolution
from srm._network.network import Network
from srm._network.projection import Projection
from srm.errors import InputError
from srm.nn.coding import FirstSpikeScores, LatencyEncoder
from srm.nn.layers import SpikingConv2d, SpikingLinear
from srm.populations import Clock, Input, Neurons, Population
from srm.support import checks

_PARTS = (
    *(SpikingLinear, SpikingConv2d, LatencyEncoder, FirstSpikeScores),
    *(nn.Sequential, nn.Flatten, nn.Identity, nn.Dropout),
)


def to_model(module: nn.Module, input_shape: tuple[int, ...] | None = None) -> Model:
    """Return a model with the outputs of a spiking layer, or of a `Sequential` in eval mode.

    It may begin with a `LatencyEncoder` and end with `FirstSpikeScores`, whose silent outputs
    become −inf. A convolution needs the `input_shape` of one sample.

    Args:
        module: The trained module.
        input_shape: The shape of one sample.

    Returns:
        A `Model`, to save, simulate or quantise.

    Example:
        >>> srm.nn.to_model(srm.nn.SpikingLinear(3, 2))(np.zeros((5, 3))).shape
        (5, 2)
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
    sizes = layers[0].in_features if input_shape is None else input_shape
    first = shape = tuple(
        checks.integer(size, "each size in input_shape")
        for size in (sizes if np.ndim(sizes) else [sizes])
    )
    populations: dict[str, Population] = {"input": Input(math.prod(shape))}
    projections: list[Projection] = []
    source = "input"
    names = [*(f"layer{k}" for k in range(1, len(layers))), "output"]
    for step in steps:
        if isinstance(step, nn.Flatten):
            shape = _flattened(step, shape)
        else:
            name = names.pop(0)
            shape, source = _add(step, source, name, shape, populations, projections), name
    coding = (-coder.high * coder.gain, coder.gain, coder.low, coder.high) if coder else ()
    decoder = Decoder("output", shape, gain=-scores.tau if scores else 1.0)
    return Model(Network(populations, projections), [Encoder("input", first, *coding)], [decoder])


def _steps(module: nn.Module) -> Iterator[Any]:
    _check_unchanged(module)
    if isinstance(module, nn.Sequential):
        for child in module:
            yield from _steps(child)
    else:
        yield module


def _check_unchanged(module: Any) -> None:
    """Refuse a known kind of module that may compute something else than that kind does."""
    name = type(module).__name__
    for kind in (kind for kind in _PARTS if isinstance(module, kind)):
        for method in ("forward", "fire", "checked", "__call__"):
            actual = vars(module).get(method, getattr(type(module), method, None))
            if hasattr(kind, method) and actual is not getattr(kind, method):
                raise InputError(
                    f"{name} has its own {method}, which a Model cannot follow; "
                    f"pass a plain {kind.__name__}"
                )
        if module._forward_hooks or module._forward_pre_hooks:
            raise InputError(
                f"{name} has a forward hook, which a Model cannot follow; remove it first, "
                "or after pruning call torch.nn.utils.prune.remove"
            )


def _flattened(step: nn.Flatten, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the shape of a sample after a `Flatten`."""
    try:
        samples, *sizes = step(torch.empty(2, *shape, device="meta")).shape
    except (IndexError, RuntimeError) as error:
        raise InputError(f"{step} does not fit samples of shape {shape}: {error}") from error
    if samples != 2:
        raise InputError(f"{step} joins the samples of a batch; use start_dim=1")
    return tuple(sizes)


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
        if math.prod(shape) != layer.in_features:
            raise InputError(
                f"{layer} gets samples of shape {shape}, but in a Model it must take all their "
                "values at once; check input_shape and each Flatten"
            )
        columns = {source: slice(layer.in_features)}
        if layer.clock is not None:
            populations[f"{name}.clock"] = Clock([layer.clock])
            columns[f"{name}.clock"] = slice(-1, None)
        leading = shape[:-1] if shape[-1:] == (layer.in_features,) else ()  # all of length 1
        shape = (*leading, layer.out_features)
        parts = [
            (s, weights[:, span], None if delays is None else delays[:, span])
            for s, span in columns.items()
        ]
    thresholds = checks.real_array(layer.thresholds(), "thresholds")
    populations[name] = Neurons(
        math.prod(shape), thresholds.repeat(math.prod(shape) // len(weights))
    )
    projections += [Projection(s, name, w, 0.0 if d is None else d) for s, w, d in parts]
    return shape
