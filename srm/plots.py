"""Plots of spikes and potentials. Each function returns a matplotlib figure.

`spikes` maps populations to `Spikes`, or to one sample's times from `first_spikes`.
"""

import math
from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from srm._events.runs import Run
from srm._network.network import Network, as_network
from srm._network.spikes import Spikes
from srm.errors import InputError, LimitError
from srm.populations import Neurons
from srm.regions.plot import partition as partition
from srm.support import checks

_SAMPLES = 1000  # points on a curve
_MOST_BINS = 10**6


def raster(spikes: Mapping[str, Any], *, shared_time: bool = True) -> Figure:
    """Draw a dot per spike and a panel per population.

    A converted model's layers fire in brief, distant bursts: see them with `shared_time=False`.
    """
    if not isinstance(shared_time, bool | np.bool_):
        raise InputError(f"shared_time must be True or False, not {shared_time!r}")
    trains = {name: Spikes.of(train) for name, train in _by_name(spikes, "spikes").items()}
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
        axes, size = panels[index, 0], np.clip(60 / np.sqrt(len(train) + 1), 0.8, 5)
        axes.plot(train.times, train.neurons, ".", color=f"C{index}", ms=size, rasterized=True)
        axes.set_ylabel(name, parse_math=False)
        axes.yaxis.set_major_locator(plt.MaxNLocator(3, integer=True, min_n_ticks=1))
        axes.ticklabel_format(axis="x", useOffset=False)
    panels[-1, 0].set_xlabel("time")
    figure.supylabel("neuron", size="medium")
    return figure


def rates(run: Run, bin_width: float | None = None) -> Figure:
    """Draw each population's spikes per neuron and unit of time. By default, in 200 bins."""
    edges = _bin_edges(_as_run(run), bin_width)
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


def _as_run(given: Any) -> Run:
    if not isinstance(given, Run):
        raise InputError(f"this plot takes a Run from simulate, not {type(given).__name__}")
    return given


def _by_name(given: Any, name: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError(f"{name} must be a dict by name, not {type(given).__name__}")
    return given


def traces(run: Run) -> Figure:
    """Draw the potentials that a run sampled, a panel per population."""
    if not _as_run(run).potentials:
        raise InputError("this run has no potentials; pass potentials and sample_times")
    count, order = len(run.potentials), np.argsort(run.sample_times)
    figure, panels = plt.subplots(
        count, squeeze=False, sharex=True, figsize=(8, 1 + 2 * count), layout="constrained"
    )
    for axes, (name, values) in zip(panels[:, 0], run.potentials.items(), strict=True):
        axes.plot(run.sample_times[order], values[order], lw=1)
        axes.set_ylabel(f"potential of {name}", parse_math=False)
    panels[-1, 0].set_xlabel("time")
    return figure


def potential(
    network: Network,
    spikes: Mapping[str, Any],
    population: str,
    neuron: int,
    span: tuple[float, float] | None = None,
) -> Figure:
    """Draw one neuron's potential, threshold and spikes, above the spikes that reach it."""
    group = as_network(network).population(population)
    if not isinstance(group, Neurons):
        raise InputError(f"{population!r} is not Neurons; for LIF, sample it and use traces")
    chosen = checks.indices(neuron, "neuron", 0, group.n)
    if len(chosen) != 1:
        raise InputError(f"neuron must be one index, not {len(chosen)}")
    neuron = int(chosen[0])
    inputs = _arrivals(network, spikes, population, neuron)
    own = _train(network, spikes, population)
    fired = own.times[own.neurons == neuron]
    events = np.concatenate([fired, *(times for times, _, _ in inputs)])
    if span is None:
        first, last = (events.min(), events.max()) if len(events) else (0.0, 1.0)
        margin = 0.1 * (last - first) or 1.0
        span = first - margin, last + margin
    ends = checks.constant(span, "span")
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise InputError(f"span must be (start, end), with start < end, not {ends.tolist()}")
    span = ends[0], ends[1]
    times = np.union1d(np.linspace(*span, _SAMPLES), fired[(fired >= span[0]) & (fired <= span[1])])
    values = np.zeros(len(times))
    for arrivals, weights, response in inputs:
        values += [response(time - arrivals) @ weights for time in times]
    figure, (upper, lower) = plt.subplots(
        2, sharex=True, height_ratios=[3, 1], figsize=(8, 4.5), layout="constrained"
    )
    upper.plot(times, values, label="potential")
    upper.axhline(group.each("threshold")[neuron], color="0.4", ls="--", label="threshold")
    upper.plot(fired, np.interp(fired, times, values), "o", color="C1", label="spike")
    upper.set_title(f"{population}, neuron {neuron}", parse_math=False)
    upper.legend()
    for arrivals, weights, _ in inputs:
        lower.vlines(arrivals, 0, weights, colors=np.where(weights > 0, "C2", "C3").tolist())
    lower.axhline(0, color="0.7", lw=0.5)
    lower.set(xlabel="time", ylabel="weight of\neach arrival", xlim=span)
    return figure


def _train(network: Network, spikes: Mapping[str, Any], name: str) -> Spikes:
    if name not in _by_name(spikes, "spikes"):
        raise InputError(f"this plot needs the spikes of {name!r}; record that population too")
    train = Spikes.of(spikes[name])
    train.check_fit(network, name)
    return train


def _arrivals(
    network: Network, spikes: Mapping[str, Any], population: str, neuron: int
) -> list[tuple[Any, Any, Any]]:
    """For each projection: the times and weights of the spikes that arrive, and their response."""
    inputs = []
    for projection in (p for p in network.all_projections() if p.target == population):
        targets, sources, weights, delays = projection.synapses()
        own, train = np.flatnonzero(targets == neuron), _train(network, spikes, projection.source)
        heard = np.isin(train.neurons, sources[own])
        spike, synapse = np.nonzero(train.neurons[heard, None] == sources[own])
        arrivals = train.times[heard][spike] + delays[own[synapse]]
        inputs.append((arrivals, weights[own[synapse]], projection.response))
    return inputs


def relevance(image: Any, relevance: Any, curves: Mapping[str, Any]) -> Figure:
    """Draw an image, a map of it from `srm.explain`, and named distortion curves."""
    curves = _by_name(curves, "curves")
    figure, panels = plt.subplots(
        1, 3, figsize=(11, 3.5), width_ratios=[1, 1, 1.5], layout="constrained"
    )
    pictures = zip(
        panels, (image, relevance), ("input", "relevance"), ("gray", "magma"), strict=False
    )
    for axes, values, title, colours in pictures:
        values = checks.real_array(values, title)
        axes.imshow(
            values.reshape(-1, *np.atleast_2d(values).shape[-2:]).mean(axis=0), cmap=colours
        )
        axes.set(title=title, xticks=[], yticks=[])
    lines = [panels[2].plot(curve.shares, curve.distortion)[0] for curve in curves.values()]
    panels[2].set(xlabel="share of the inputs kept", ylabel="distortion")
    for text in panels[2].legend(lines, list(curves)).get_texts():
        text.set_parse_math(False)
    return figure
