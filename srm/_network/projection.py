"""Projections: the synapses from one population to another."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from srm._network.convolution import Convolution
from srm._network.weights import (
    Weights,
    as_weights,
    on_entries,
    repeats,
    stored,
    transform,
)
from srm.errors import InputError
from srm.responses import Linear, Response, check_response, factored
from srm.support import checks
from srm.support.checks import Array

_UNNAMED = Linear()  # the response of a projection that names none


@dataclass(frozen=True, eq=False, repr=False)
class Projection:
    """The synapses from one population to another.

    Args:
        source: The name of the population that sends.
        target: The name of the one that receives.
        weights: A (targets, sources) array, SciPy sparse matrix or `Convolution`. Sparse entries
            that repeat a pair are separate synapses.
        delays: One number, one per source, or one per synapse. The last is shaped like the
            weights, or like the kernel of a convolution; see `connect.on_synapses`.
        response: The shape that each spike adds, times its weight. It defaults to `Linear()` onto
            `Neurons`, and must be named onto anything else.

    Example:
        >>> srm.Projection("in", "out", np.ones((2, 3)), delays=1.5, response=srm.Exponential(5))
        Projection('in' -> 'out', dense (2, 3), delays=1.5, Exponential(tau=5.0))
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
    def names_response(self) -> bool:
        """Whether the response was given, and is not the default."""
        return self.response is not _UNNAMED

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
