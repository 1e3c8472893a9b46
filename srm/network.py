"""Networks: named populations, and the projections between them."""

import copy
import graphlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from types import MappingProxyType
from typing import Any

import numpy as np
from scipy import sparse

from srm import checks
from srm.checks import Array
from srm.convolution import Convolution
from srm.errors import InputError, LimitError
from srm.populations import Clock, Neurons, Population
from srm.responses import Linear, Response, check_response, factored, has_impulse
from srm.support.rounding import MAX_MAGNITUDE
from srm.weights import Weights, as_weights, on_entries, repeats, stored, synapse_count, transform

_UNNAMED = Linear()  # the response of a projection that names none


@dataclass(frozen=True, eq=False, repr=False)
class Projection:
    """Synapses from the population named `source` to the one named `target`.

    `weights` is (targets, sources): an array, a SciPy sparse matrix or a `Convolution`. `delays`
    is one number, one per source, or one per synapse: shaped like the weights, or like the kernel
    of a convolution. Sparse entries that repeat a pair are separate synapses. `response` defaults
    to `Linear()` onto `Neurons`, and must be named onto anything else.
    """

    source: str
    target: str
    weights: Weights
    delays: Any = 0.0
    response: Response = _UNNAMED

    def __post_init__(self) -> None:
        check_response(self.response, f"{self.label}: response")
        checks.set_fields(self, weights=as_weights(self.weights, f"the weights of {self.label}"))
        checks.set_fields(self, delays=_as_delays(self.delays, self.weights, self.label))

    @property
    def label(self) -> str:
        """How messages name this projection."""
        return f"projection {self.source!r} -> {self.target!r}"

    @property
    def has_synapse_delays(self) -> bool:
        """Whether each synapse has a delay of its own."""
        return np.ndim(self.delays) > 1

    def stored_delays(self) -> Array:
        """Return the delays without their sparsity: as `weights.stored` if one per synapse."""
        return self.delays.data if sparse.issparse(self.delays) else np.asarray(self.delays)

    def synapses(self) -> tuple[Array, Array, Array, Array]:
        """List the target, source, weight and delay of each synapse with a non-zero weight."""
        weights, entries = self.weights, slice(None)
        if isinstance(weights, Convolution):
            targets, sources, entries = weights.synapses()  # type: ignore[assignment]
        elif isinstance(weights, np.ndarray):
            targets, sources = np.indices(weights.shape, np.int32).reshape(2, -1)
        else:
            targets, sources = weights.tocoo(copy=False).coords
        values, delays = stored(weights).ravel()[entries], self.stored_delays()
        if delays.ndim:
            delays = delays.ravel()[entries if self.has_synapse_delays else sources]
        used = slice(None) if values.all() else values != 0
        delays = np.broadcast_to(delays, values.shape)
        return targets[used], sources[used], values[used], delays[used]

    def canonical(self) -> list["Projection"]:
        """Return new projections with the same effect, plain responses and no repeated pair."""
        factor, response = factored(self.response)
        plain = copy.copy(self)
        checks.set_fields(plain, response=response)
        if factor != 1:
            plain = replace(plain, weights=transform(self.weights, lambda values: values * factor))
        if (earlier := repeats(plain.weights)) is None:
            return [plain]
        listed = sparse.coo_array(plain.weights)
        entries = sparse.coo_array((listed.data, listed.coords), listed.shape)  # free to be summed
        if not self.has_synapse_delays:
            return [replace(plain, weights=entries.tocsr())]
        parts = []
        for count in range(earlier.max() + 1):
            chosen = earlier == count
            pairs = entries.row[chosen], entries.col[chosen]
            weights = sparse.coo_array((entries.data[chosen], pairs), entries.shape)
            delays = sparse.coo_array((self.delays.data[chosen], pairs), entries.shape)
            parts.append(replace(plain, weights=weights, delays=delays))
        return parts

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (vars(self), self.response is _UNNAMED)

    def __repr__(self) -> str:
        weights = self.weights
        kind = "dense" if isinstance(weights, np.ndarray) else "sparse"
        wiring = weights if isinstance(weights, Convolution) else f"{kind} {weights.shape}"
        delays = checks.summary(self.stored_delays())
        return (
            f"Projection({self.source!r} -> {self.target!r}, {wiring}, "
            f"delays={delays}, {self.response})"
        )


def _restore(values: dict[str, Any], unnamed: bool) -> Projection:
    """Rebuild a copied or pickled projection, which still knows if it named no response."""
    projection = object.__new__(Projection)
    checks.set_fields(projection, **values | ({"response": _UNNAMED} if unnamed else {}))
    return projection


def _as_delays(delays: Any, weights: Weights, label: str) -> Any:
    name, rule = f"the delays of {label}", "finite and ≥ 0"
    if sparse.issparse(delays):
        delays = as_weights(delays, name, rule)
    else:
        delays = checks.constant(delays, name, rule)
        if delays.shape in ((), weights.shape[1:]):
            return delays if delays.ndim else float(delays)
    shape = weights.kernel.shape if isinstance(weights, Convolution) else weights.shape
    if delays.shape != shape:
        raise InputError(
            f"{name} must be one number, one per source ({weights.shape[1]},) or one per synapse "
            f"{shape}, not shape {delays.shape}; for a list of edges, use connect.on_synapses"
        )
    if not isinstance(weights, sparse.csr_array):
        _refuse_repeats(delays, weights, name)
        return checks.freeze(delays.toarray()) if sparse.issparse(delays) else delays
    return _on_synapses(delays, weights, name)


def _on_synapses(delays: Any, weights: sparse.csr_array, name: str) -> sparse.csr_array:
    """Give the delays the weights' sparsity. A missing entry is a delay of 0."""
    aligned = (
        sparse.issparse(delays)
        and np.array_equal(delays.indptr, weights.indptr)
        and np.array_equal(delays.indices, weights.indices)
    )
    if aligned:
        values = delays.data
    else:
        _refuse_repeats(delays, weights, name)
        values = delays[weights.tocoo().coords] if weights.nnz else np.zeros(0)
        if sparse.issparse(delays) and np.count_nonzero(values) < delays.count_nonzero():
            raise InputError(f"{name} have entries where the weights have no synapse")
    return on_entries(weights, checks.freeze(values))


def _refuse_repeats(delays: Any, weights: Weights, name: str) -> None:
    """If only one of them repeats a pair, SciPy has probably added up the other's entries."""
    if sparse.issparse(delays) and (repeats(delays) is not None or repeats(weights) is not None):
        raise InputError(
            f"{name} do not list the same edges as the weights, and a pair is repeated; give the "
            "weights as a coo_array, and the delays as connect.on_synapses(weights, values)"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """An immutable graph of named populations and projections. It may have cycles."""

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
            raise InputError(f"{projection.label}: only LIF takes Delta; for Neurons, use Step")
        if projection.response is _UNNAMED and not isinstance(target, Neurons):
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
        """Return a copy in which one population has other parameters."""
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
