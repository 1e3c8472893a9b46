"""A plot of the source's activations against those decoded from spikes."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import srm
from srm_converters.conversion import trace
from srm_converters.domain import describe_inputs
from srm_converters.sources import open_source

_POINTS = 2000  # drawn per population
_PANELS = 12


def activations(model: srm.Model, source: Any, x: Any) -> Figure:
    """Draw up to twelve populations, each with its largest error, for a few samples `x`."""
    if not isinstance(model, srm.Model):
        raise srm.InputError(f"activations takes a Model, not {type(model).__name__}")
    front, batches = open_source(source), model.batches(x)
    shapes = [encoder.shape for encoder in model.encoders]
    bounds = {encoder.population: (encoder.low, encoder.high) for encoder in model.encoders}
    domains = describe_inputs(front, shapes, bounds, None)
    samples = [batch.reshape(len(batch), -1) for batch in batches.values()]
    graph, _ = trace(front, domains, samples, native=bool(np.all(model.encoders[0].gain < 0)))
    times = model.spikes(batches)
    shown = np.unique(np.linspace(0, len(graph.nodes) - 1, _PANELS).round())
    columns = min(len(shown), 4)
    rows = math.ceil(len(shown) / columns)
    figure = plt.figure(figsize=(3 * columns, 2.8 * rows + 0.4), layout="constrained")
    inputs = {d.node: d.normalised(values) for d, values in zip(domains, samples, strict=True)}
    for index, (node, _, expected) in enumerate(graph.evaluate(inputs)):
        name = graph.names[node]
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
