"""A plot of the source's activations against those decoded from spikes."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import srm
from srm.relu.constructions import construction_with
from srm_converters.conversion.domain import describe_inputs, graph_inputs
from srm_converters.conversion.pipeline import trace
from srm_converters.frontends.sources import open_source

_POINTS = 2000  # drawn per population
_PANELS = 12


def activations(model: srm.Model, source: Any, x: Any) -> Figure:
    """Plot the values that spikes stand for against the source's activations.

    Args:
        model: A model from `convert`.
        source: The network that it was converted from.
        x: A small batch of inputs.

    Returns:
        A figure with a panel for each population, or for twelve spread over a deeper model. A
        panel's title gives its largest error.

    Example:
        >>> import torch
        >>> from srm_converters import convert, plots
        >>> source = torch.nn.Linear(3, 2)
        >>> model = convert(source, input_range=(0, 1))
        >>> len(plots.activations(model, source, torch.rand(4, 3)).axes)
        1
    """
    if not isinstance(model, srm.Model):
        raise srm.InputError(f"activations takes a Model, not {type(model).__name__}")
    frontend = open_source(source)
    batches = model.batches(x)
    shapes = [encoder.shape for encoder in model.encoders]
    bounds = {encoder.population: (encoder.low, encoder.high) for encoder in model.encoders}
    domains = describe_inputs(frontend, shapes, bounds, None)
    samples = [batch.reshape(len(batch), -1) for batch in batches.values()]
    construction = construction_with(float(np.max(model.encoders[0].gain)))
    graph, _ = trace(frontend, domains, samples, construction.native)
    times = model.spikes(batches)
    shown = np.unique(np.linspace(0, len(graph.nodes) - 1, _PANELS).round())
    columns = min(len(shown), 4)
    rows = math.ceil(len(shown) / columns)
    figure = plt.figure(figsize=(3 * columns, 2.8 * rows + 0.4), layout="constrained")
    for index, (name, _, expected) in enumerate(graph.evaluate(graph_inputs(domains, samples))):
        if name not in model.windows or times[name].shape != expected.shape:
            raise srm.InputError("the model was not converted from this source")
        if index in shown:
            window = model.windows[name]
            decoded = (times[name] - window.origin) / window.gain
            axes = figure.add_subplot(rows, columns, len(figure.axes) + 1)
            step = max(expected.size // _POINTS, 1)
            axes.axline((0, 0), slope=1, color="0.8", zorder=0)
            axes.scatter(expected.flat[::step], decoded.flat[::step], s=4)
            error = np.abs(decoded - expected).max()
            axes.set_title(f"{name}: error ≤ {error:.1e}", size="medium", parse_math=False)
    figure.supxlabel("activation in the source")
    figure.supylabel("decoded from spikes")
    return figure
