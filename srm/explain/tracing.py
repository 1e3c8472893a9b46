"""The spikes that caused a spike."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from srm._network.network import Network, as_network
from srm.errors import InputError
from srm.responses import Response, has_impulse
from srm.support import checks
from srm.support.checks import Array
from srm.support.rounding import SAME_TIME


def causal_trace(
    network: Network, spikes: Mapping[str, Any], population: str, neuron: int
) -> dict[str, Array]:
    """Return, by population, the neurons whose spikes arrived in time to shape one spike.

    `spikes` is one sample's times from `first_spikes` or `Model.spikes`.

    Args:
        network: The network that fired.
        spikes: Its spikes, by population.
        population: The name of the neuron's population.
        neuron: Its index there.

    Returns:
        Neuron indices for each population that took part.

    Example:
        >>> wire = srm.Projection("in", "out", [[1.0]])
        >>> net = srm.Network({"in": srm.Input(1), "out": srm.Neurons(1, 1.0)}, [wire])
        >>> spikes = srm.first_spikes(net, {"in": [0.0]})
        >>> srm.explain.causal_trace(net, spikes, "out", 0)["in"].tolist()
        [0]
    """
    network = as_network(network).canonical()
    size = network.population(population).n
    if not isinstance(spikes, Mapping):
        raise InputError(f"spikes must be a dict by population, not {type(spikes).__name__}")
    times = {
        name: checks.times(spikes.get(name, ()), f"the spikes of {name!r}").ravel()
        for name in network.populations
    }
    if any(len(times[name]) != group.n for name, group in network.populations.items()):
        raise InputError("a trace needs one sample's spike times of every population")
    marked = {name: np.zeros(len(first), bool) for name, first in times.items()}
    incoming = network.incoming()
    marked[population][checks.indices(neuron, "neuron", 0, size)] = True
    for name in reversed(network.order()):
        marked[name] &= np.isfinite(times[name])
        for projection in incoming[name] if marked[name].any() else ():
            targets, sources, _, delays = projection.synapses()
            chosen = marked[name][targets]
            arrivals = times[projection.source][sources[chosen]] + delays[chosen]
            acts = _has_begun(projection.response, arrivals, times[name][targets[chosen]])
            marked[projection.source][sources[chosen][acts]] = True
    return {name: np.flatnonzero(chosen) for name, chosen in marked.items() if chosen.any()}


def _has_begun(response: Response, arrivals: Array, spikes: Array) -> Array:
    """Whether each arrival's response starts before its target's spike, or jumps right then."""
    onset = min((term.onset for term in response.terms()), default=0.0)
    jumps = has_impulse(response) or response(onset) != 0
    tie = SAME_TIME * np.abs(spikes)
    return arrivals + onset <= spikes + tie if jumps else arrivals + onset < spikes - tie
