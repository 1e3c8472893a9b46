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
    marked, incoming = (
        {name: np.zeros(len(own), bool) for name, own in times.items()},
        network.incoming(),
    )
    marked[population][checks.indices(neuron, "neuron", 0, size)] = True
    for name in reversed(network.order()):
        marked[name] &= np.isfinite(times[name])
        for projection in incoming[name] if marked[name].any() else ():
            targets, sources, _, delays = projection.synapses()
            own = marked[name][targets]
            arrivals = times[projection.source][sources[own]] + delays[own]
            acts = _has_begun(projection.response, arrivals, times[name][targets[own]])
            marked[projection.source][sources[own][acts]] = True
    return {name: np.flatnonzero(own) for name, own in marked.items() if own.any()}


def _has_begun(response: Response, arrivals: Array, spikes: Array) -> Array:
    """Whether each arrival's response starts before its target's spike, or jumps right then."""
    onset = min((term.onset for term in response.terms()), default=0.0)
    jumps = has_impulse(response) or response(onset) != 0
    tie = SAME_TIME * np.abs(spikes)
    return arrivals + onset <= spikes + tie if jumps else arrivals + onset < spikes - tie
