"""Networks: named populations, and the projections between them."""

import graphlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from types import MappingProxyType
from typing import Any

import numpy as np
from scipy import sparse

from srm._network.projection import Projection
from srm._network.weights import stored, synapse_count
from srm.errors import InputError, LimitError
from srm.populations import Clock, Neurons, Population
from srm.responses import has_impulse
from srm.support import checks
from srm.support.rounding import MAX_MAGNITUDE


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """An immutable graph of populations and projections, checked when it is built.

    Args:
        populations: A dict from names to populations.
        projections: A list of the projections between them. They may form cycles.

    Example:
        >>> populations = {"in": srm.Input(3), "out": srm.Neurons(2, threshold=1)}
        >>> net = srm.Network(populations, [srm.Projection("in", "out", np.ones((2, 3)))])
        >>> net.neuron_count, net.synapse_count
        (5, 6)
    """

    populations: Mapping[str, Population]
    projections: Sequence[Projection] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.populations, Mapping) or not self.populations:
            raise InputError("populations must be a dict from names to populations, and not empty")
        for name, population in self.populations.items():
            if not isinstance(name, str) or not isinstance(population, Population):
                raise InputError(
                    f"populations must map names to populations; found {name!r}: {population!r}"
                )
        if isinstance(self.projections, Projection):
            raise InputError("projections must be a list; put the projection in brackets")
        checks.set_fields(
            self,
            populations=MappingProxyType(dict(self.populations)),
            projections=tuple(self.projections),
        )
        for projection in self.projections:
            self._check(projection)

    def _check(self, projection: Projection) -> None:
        if not isinstance(projection, Projection):
            raise InputError(f"projections must be srm.Projection objects, not {projection!r}")
        source = self.population(projection.source)
        target = self.population(projection.target)
        if not target.receives_spikes:
            raise InputError(f"{projection.label}: {type(target).__name__} cannot receive spikes")
        if not target.takes_jumps and has_impulse(projection.response):
            raise InputError(f"{projection.label}: Neurons do not take Delta; use Step")
        if not projection.names_response and not isinstance(target, Neurons):
            raise InputError(
                f"{projection.label}: name the response onto {type(target).__name__}, such as "
                "response=srm.Delta() or response=srm.Exponential(5)"
            )
        if projection.weights.shape != (target.n, source.n):
            raise InputError(
                f"{projection.label}: weights must be (targets, sources) = "
                f"{(target.n, source.n)}, not {projection.weights.shape}"
            )

    def population(self, name: str) -> Population:
        """Return the population of that name."""
        if not isinstance(name, str) or name not in self.populations:
            raise InputError(f"no population is named {name!r}; there are {list(self.populations)}")
        return self.populations[name]

    def names(self, *kinds: type) -> list[str]:
        """Return the names of the populations of the given kinds."""
        return [name for name, group in self.populations.items() if isinstance(group, kinds)]

    def incoming(self) -> dict[str, list[Projection]]:
        """Return the projections onto each population."""
        onto: dict[str, list[Projection]] = {name: [] for name in self.populations}
        for projection in self.projections:
            onto[projection.target].append(projection)
        return onto

    def all_projections(self) -> list[Projection]:
        """Return the projections, and each after-spike kernel as one from a neuron to itself."""
        own = [
            Projection(name, name, sparse.eye_array(population.n), 0.0, population.after_spike)
            for name, population in self.populations.items()
            if isinstance(population, Neurons) and population.after_spike
        ]
        return [*self.projections, *own]

    def canonical(self) -> "Network":
        """Return the same network with each projection in its plainest form.

        A scaled response's factor moves into the weights, so that `response == Linear()` is a
        sound test. No two projections are the same object, and none repeats a pair.
        """
        plain = [part for projection in self.projections for part in projection.canonical()]
        return Network(self.populations, plain)

    def check_magnitudes(self) -> None:
        """Refuse times and weights so large that the engines' arithmetic would overflow."""
        numbers: list[tuple[str, Any]] = []
        for name, population in self.populations.items():
            if isinstance(population, Clock):
                numbers.append((f"the times of {name!r}", population.times))
        for projection in self.projections:
            terms = [term[:4] for term in projection.response.terms()]
            numbers.append((f"the weights of {projection.label}", stored(projection.weights)))
            numbers.append((f"the delays of {projection.label}", projection.stored_delays()))
            numbers.append((f"the response of {projection.label}", np.array(terms)))
        for what, values in numbers:
            if max(values.max(initial=0), -values.min(initial=0)) > MAX_MAGNITUDE:
                raise LimitError(f"{what} must be within ±{MAX_MAGNITUDE:g}; use other units")

    def order(self) -> list[str]:
        """Return the populations' names, sources before targets. A cycle is an error."""
        sources = {name: [p.source for p in onto] for name, onto in self.incoming().items()}
        try:
            return list(graphlib.TopologicalSorter(sources).static_order())
        except graphlib.CycleError as error:
            cycle = " -> ".join(map(repr, error.args[1]))
            raise InputError(
                f"this needs a feed-forward network, but {cycle} is a cycle; use srm.simulate"
            ) from None

    def with_population(self, name: str, **parameters: Any) -> "Network":
        """Return a copy in which one population has other parameters.

        All others keep their values: a new `rest` moves neither a LIF's `reset` nor its `initial`.

        Args:
            name: The population.
            **parameters: New values, such as `threshold=2`.
        """
        population = self.population(name)
        known = [field.name for field in fields(population) if field.init]
        if unknown := [key for key in parameters if key not in known]:
            raise InputError(f"{name!r} has no parameter {unknown[0]!r}; it has {known}")
        changed = replace(population, **parameters)
        return Network({**self.populations, name: changed}, self.projections)

    @property
    def neuron_count(self) -> int:
        """The number of neurons, inputs and clocks included."""
        return sum(population.n for population in self.populations.values())

    @property
    def synapse_count(self) -> int:
        """The number of synapses with a non-zero weight."""
        return sum(synapse_count(projection.weights) for projection in self.projections)

    @property
    def depth(self) -> int:
        """The longest chain of projections, in a feed-forward network."""
        depths: dict[str, int] = {}
        incoming = self.incoming()
        for name in self.order():
            depths[name] = max((depths[p.source] + 1 for p in incoming[name]), default=0)
        return max(depths.values())

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (dict(self.populations), self.projections)

    def __repr__(self) -> str:
        lines = [f"  {name!r}: {population}" for name, population in self.populations.items()]
        lines += [f"  {projection}" for projection in self.projections]
        return "\n".join([f"Network({self.neuron_count:,} neurons", *lines, ")"])


def as_network(given: Any) -> Network:
    """Refuse anything but a network."""
    if not isinstance(given, Network):
        raise InputError(
            f"expected an srm.Network, not {type(given).__name__}; a Model has one in .network"
        )
    return given
