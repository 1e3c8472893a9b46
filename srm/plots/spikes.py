"""When neurons fire: rasters and rates."""

import math
from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from srm._events.runs import Run
from srm._network.spikes import Spikes
from srm.errors import InputError, LimitError
from srm.plots.arguments import as_run, by_name
from srm.support import checks

_MOST_BINS = 10**6


def raster(spikes: Mapping[str, Any], *, shared_time: bool = True) -> Figure:
    """Draw a dot per spike and a panel per population.

    A converted model's layers fire in brief, distant bursts: see them with `shared_time=False`.

    Args:
        spikes: `Spikes`, or one sample's spike times, by population.
        shared_time: Whether all panels show the same span of time.

    Returns:
        The matplotlib figure.

    Example:
        >>> figure = srm.plots.raster({"in": [0.0, 0.5], "out": [1.0]})
    """
    if not isinstance(shared_time, bool | np.bool_):
        raise InputError(f"shared_time must be True or False, not {shared_time!r}")
    trains = {name: Spikes.of(train) for name, train in by_name(spikes, "spikes").items()}
    if not trains:
        raise InputError("there are no populations to draw")
    heights = [1 + np.log10(train.neurons.max(initial=0) + 1) for train in trains.values()]
    figure, panels = plt.subplots(
        len(trains),
        squeeze=False,
        sharex=bool(shared_time),
        height_ratios=heights,
        figsize=(8, min(1.5 + 0.45 * sum(heights), 60)),
        layout="constrained",
    )
    for index, (name, train) in enumerate(trains.items()):
        axes = panels[index, 0]
        size = np.clip(60 / np.sqrt(len(train) + 1), 0.8, 5)
        axes.plot(train.times, train.neurons, ".", color=f"C{index}", ms=size, rasterized=True)
        axes.set_ylabel(name, parse_math=False)
        axes.yaxis.set_major_locator(plt.MaxNLocator(3, integer=True, min_n_ticks=1))
        axes.ticklabel_format(axis="x", useOffset=False)
    panels[-1, 0].set_xlabel("time")
    figure.supylabel("neuron", size="medium")
    return figure


def rates(run: Run, bin_width: float | None = None) -> Figure:
    """Draw each population's spikes per neuron and unit of time. By default, in 200 bins.

    Args:
        run: What `simulate` returned.
        bin_width: The time over which spikes are counted.

    Returns:
        The matplotlib figure.

    Example:
        >>> net = srm.Network({"cell": srm.LIF(1, tau=10, rest=2, reset=0)})
        >>> figure = srm.plots.rates(srm.simulate(net, None, 50), bin_width=10)
    """
    edges = _bin_edges(as_run(run), bin_width)
    figure, axes = plt.subplots(figsize=(8, 3), layout="constrained")
    steps = [
        axes.stairs(
            np.histogram(train.times, edges)[0] / np.diff(edges) / max(len(run.neurons(name)), 1),
            edges,
            baseline=None,
        )
        for name, train in run.spikes.items()
    ]
    axes.set(xlabel="time", ylabel="spikes per neuron\nand unit of time", ylim=(0, None))
    for text in axes.legend(steps, list(run.spikes)).get_texts():
        text.set_parse_math(False)
    return figure


def _bin_edges(run: Run, width: float | None) -> checks.Array:
    """The last bin ends with the run, so it may be shorter."""
    span = (run.end - run.start) or 1.0
    width = span / 200 if width is None else checks.number(width, "bin_width", "finite and > 0")
    if span / width > _MOST_BINS:
        raise LimitError(
            f"a bin_width of {width:g} gives over {_MOST_BINS:,} bins; use a wider one"
        )
    count = max(math.ceil(span / width - 1e-9), 1)
    return run.start + np.append(width * np.arange(count), span)
