"""Turning a checkpoint of format version 1, which held the engine's tables, into the model's state.

Version 1 has flat arrays over the neurons of all `Neurons` and `LIF` populations, in the network's
order. A population's states hold as of its `origin`, or as of each neuron's `anchor` if its `level`
is -1, and each population's begin at a multiple of eight.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from srm._events.tables import Train
from srm._linear.layout import StateLayout
from srm._linear.state import MEMBRANE, propagate_each
from srm._network.network import Network
from srm._network.projection import Projection
from srm.populations import LIF
from srm.responses import ingredients
from srm.support import checks
from srm.support.rounding import SAME_TIME, has_decimal


def from_version_1(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Return the same checkpoint in the present format."""
    network: Network = saved["network"]
    tables, now = saved["state"], checks.number(saved["time"], "the time")
    projections = network.all_projections()
    state = {}
    first_neuron = first_slot = 0
    for index, (name, population) in enumerate(network.populations.items()):
        if not population.receives_spikes:
            continue
        responses = [p.response for p in projections if p.target == name]
        # Version 1 gave a channel even to terms that cancel.
        parts = (part for response in responses for part in ingredients(response))
        layout = StateLayout.of(term for part in parts for term in part.terms())
        neurons = slice(first_neuron, first_neuron + population.n)
        slots = population.n * layout.width
        states = np.array(tables["states"][first_slot:][:slots], np.float64)
        states = states.reshape(population.n, layout.width)
        since = tables["anchor"][neurons] if tables["level"][index] < 0 else tables["origin"][index]
        leak = 1 / population.tau if isinstance(population, LIF) else 0.0
        elapsed = np.full(population.n, now - since, np.float64)
        propagate_each(layout.channels, np.full(population.n, leak), states, elapsed)
        free_at, current = tables["free_at"][neurons], tables["drive"][neurons]
        state[name] = layout.by_channel(states) | {"refractory_until": free_at, "current": current}
        if isinstance(population, LIF):
            v = states[:, MEMBRANE] + population.rest + current
            state[name]["v"] = np.where(free_at >= now, population.reset, v)
        first_neuron = neurons.stop
        first_slot += -(-slots // 8) * 8
    under_way = {
        name: _settled(train, [p for p in projections if p.source == name], now)
        for name, train in zip(network.populations, tables["under_way"], strict=True)
    }
    return {**saved, "state": state, "under_way": under_way}


def _settled(train: Train, outgoing: list[Projection], now: float) -> Train:
    """Keep a spike that arrived a rounding error before `now` from arriving again.

    Version 1 added decimal delays in binary. Added as decimals, they might end at `now` itself.
    """
    times, neurons = train
    hair = SAME_TIME * abs(now)
    repeated = np.zeros(len(times), bool)
    for projection in (p for p in outgoing if has_decimal(p.stored_delays())):
        delays = np.unique(projection.stored_delays())
        for onset in {term.onset for term in projection.response.terms()}:
            nearest = np.searchsorted(delays, now - onset - times - hair).clip(max=len(delays) - 1)
            arrivals = times + delays[nearest] + onset
            repeated |= (now - hair / 2 < arrivals) & (arrivals < now)
    return times - 0.75 * hair * repeated, neurons
