"""Membrane potentials, sampled by a run or rebuilt from spikes."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from srm._events.runs import Run
from srm._network.network import Network, as_network
from srm._network.spikes import Spikes
from srm.errors import InputError
from srm.plots.arguments import as_run, by_name
from srm.populations import Neurons
from srm.support import checks

_SAMPLES = 1000  # points on a curve


def traces(run: Run) -> Figure:
    """Draw the potentials that a run sampled, a panel per population.

    Args:
        run: What `simulate` returned.

    Returns:
        The matplotlib figure.

    Example:
        >>> net = srm.Network({"cell": srm.LIF(1, tau=10, rest=2, reset=0)})
        >>> run = srm.simulate(net, None, 9, potentials={"cell": [0]}, sample_times=np.arange(9))
        >>> figure = srm.plots.traces(run)
    """
    if not as_run(run).potentials:
        raise InputError("this run has no potentials; pass potentials and sample_times")
    count = len(run.potentials)
    order = np.argsort(run.sample_times)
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
    """Draw one neuron's potential, threshold and spikes, above the spikes that reach it.

    Args:
        network: The network that fired.
        spikes: Its spikes, by population.
        population: The name of the neuron's population.
        neuron: Its index there.
        span: The first and last time to show. By default, all spikes are in view.

    Returns:
        The matplotlib figure.

    Example:
        >>> wire = srm.Projection("in", "out", [[1.0]])
        >>> net = srm.Network({"in": srm.Input(1), "out": srm.Neurons(1, 1.0)}, [wire])
        >>> spikes = srm.first_spikes(net, {"in": [0.0]})
        >>> figure = srm.plots.potential(net, spikes, "out", 0)
    """
    group = as_network(network).population(population)
    if not isinstance(group, Neurons):
        raise InputError(
            f"{population!r} is {type(group).__name__}, not Neurons; sample it and use traces"
        )
    chosen = checks.indices(neuron, "neuron", 0, group.n)
    if len(chosen) != 1:
        raise InputError(f"neuron must be one index, not {len(chosen)}")
    neuron = int(chosen[0])
    inputs = _arrivals(network, spikes, population, neuron)
    train = _train(network, spikes, population)
    fired = train.times[train.neurons == neuron]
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
    if name not in by_name(spikes, "spikes"):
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
        incoming = np.flatnonzero(targets == neuron)
        train = _train(network, spikes, projection.source)
        heard = np.isin(train.neurons, sources[incoming])
        spike, synapse = np.nonzero(train.neurons[heard, None] == sources[incoming])
        arrivals = train.times[heard][spike] + delays[incoming[synapse]]
        inputs.append((arrivals, weights[incoming[synapse]], projection.response))
    return inputs
