"""A feed-forward network, prepared to fire one chunk of samples after another."""

from collections.abc import Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from srm._network.network import Network, as_network
from srm._single.layer import Layer
from srm._single.methods import Firing
from srm.errors import InputError
from srm.populations import Clock, Input, Neurons
from srm.support.checks import Array, Values

_CHUNK_NEURONS = 1 << 18  # spike times per chunk, so that a chunk stays in the cache
_CHUNK_SAMPLES = 1024


class TimeCode(NamedTuple):
    """A value x from `low` to `high` is a spike at `origin + gain·x`."""

    origin: Values
    gain: Values
    low: Values
    high: Values


class Readout(NamedTuple):
    """A population's spike at t is read as (t − `origin`) / `gain`."""

    population: str
    origin: Values = 0.0
    gain: Values = 1.0


class Plan:
    """The inputs' sizes, the clocks' times, and the layers in the order in which they fire."""

    def __init__(self, network: Network) -> None:
        network = network.canonical()
        network.check_magnitudes()
        populations, incoming = network.populations, network.incoming()
        senders = {projection.source for projection in network.projections}
        self.inputs = {name: populations[name].n for name in network.names(Input)}
        self.clocks: dict[str, Array] = {}
        self.layers: dict[str, Firing] = {}
        for name in network.order():
            population = populations[name]
            if isinstance(population, Clock):
                self.clocks[name] = population.times[None]
            elif isinstance(population, Neurons):
                if name in senders and np.isfinite(population.refractory).any():
                    raise InputError(
                        f"population {name!r} can fire more than once, which first_spikes would "
                        "ignore; use srm.simulate, or refractory=inf"
                    )
                self.layers[name] = Firing(Layer(population, incoming[name], populations))
            elif not isinstance(population, Input):
                kind = type(population).__name__
                raise InputError(f"population {name!r} is {kind}, which needs srm.simulate")
        self.chunk = min(max(_CHUNK_NEURONS // network.neuron_count, 1), _CHUNK_SAMPLES)

    def fire(self, inputs: Mapping[str, Array], count: int, out: Mapping[str, Array]) -> dict:
        """Return every population's spike times. Those named in `out` are written there."""
        times = dict(inputs)
        for name, ticks in self.clocks.items():
            times[name] = ticks.repeat(count, axis=0)
        for name, fire in self.layers.items():
            size = len(fire.layer.thresholds)
            times[name] = out[name] if name in out else np.empty((count, size))
            fire(times, times[name])
        return times


_plans: WeakKeyDictionary[Network, Plan] = WeakKeyDictionary()


def plan_for(network: Network) -> Plan:
    """Return the network's plan, which is kept for as long as the network lives."""
    plan = _plans.get(as_network(network))
    if plan is None:
        plan = _plans[network] = Plan(network)
    return plan
