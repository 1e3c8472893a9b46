"""A network's projections, as routes and rows of synapses by source."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from srm._events.outgoing import Columns, sort_rows, transpose
from srm._events.tables import ROUTE
from srm._network.convolution import Convolution
from srm._network.projection import Projection
from srm.errors import LimitError
from srm.responses import Term
from srm.support.checks import Array, freeze
from srm.support.rounding import has_decimal

MAX_CONVOLUTION_SYNAPSES = 2**27


class Incoming(NamedTuple):
    """A projection's synapses by target. Weights or delays that are all equal are left out."""

    projection: Projection
    starts: Array  # of each target's synapses
    columns: Columns  # their sources, weights and delays
    weight: float  # the first
    least_delay: float
    shapes: list[tuple[Term, ...]]  # one for each route: the terms that begin together

    @classmethod
    def of(cls, projection: Projection) -> "Incoming":
        return cls._from_rows(projection, *_by_target(projection))

    @classmethod
    def relayed(cls, projection: Projection) -> "Incoming":
        """Give each source one synapse, which only tells the target's group of its spikes."""
        targets, sources = projection.weights.shape
        rows = np.append(0, np.full(targets, sources)), np.arange(sources, dtype=np.int32)
        return cls._from_rows(projection, *rows, np.ones(1), projection.stored_delays())

    @classmethod
    def _from_rows(
        cls, projection: Projection, starts: Array, sources: Array, weights: Array, delays: Array
    ) -> "Incoming":
        shapes: dict[tuple[float, bool], list[Term]] = {}
        for term in projection.response.terms():
            shapes.setdefault((term.onset, term.late), []).append(term)
        # All are read-only, so that one compiled kernel serves.
        sources = freeze(sources.astype(np.int32, copy=False))
        return cls(
            projection=projection,
            starts=freeze(starts.astype(np.int64)),
            columns=Columns(sources, _unless_equal(weights), _unless_equal(delays)),
            weight=float(weights[0]) if len(weights) else 0.0,
            least_delay=float(delays.min()) if len(weights) else np.inf,
            shapes=list(map(tuple, shapes.values())),
        )

    def is_one_to_one(self) -> bool:
        """Whether neuron k reaches just neuron k, all with one weight and delay."""
        sources, weights, delays = self.columns
        targets, width = self.projection.weights.shape
        if len(weights) or len(delays) or not len(sources) == targets == width:
            return False
        counting = np.arange(targets + 1)
        return np.array_equal(self.starts, counting) and np.array_equal(sources, counting[:-1])


def _by_target(projection: Projection) -> tuple[Array, Array, Array, Array]:
    """Return the row starts, sources, weights and delays. There may be one delay for all."""
    matrix, delays = projection.weights, projection.stored_delays()
    if isinstance(matrix, sparse.csr_array):
        if delays.ndim and not projection.has_synapse_delays:
            delays = delays[matrix.indices]
        return matrix.indptr, matrix.indices, matrix.data, delays
    if isinstance(matrix, Convolution):
        _check_size(matrix, projection.label)
    targets, sources, weights, delays = projection.synapses()
    order = np.argsort(targets, kind="stable")
    starts = np.searchsorted(targets[order], np.arange(matrix.shape[0] + 1))
    return starts, sources[order], weights[order], delays[order]


def _unless_equal(values: Array) -> Array:
    return freeze(values if values.size and values.min() < values.max() else np.zeros(0))


def _check_size(convolution: Convolution, label: str) -> None:
    count = convolution.kernel.size * np.prod(convolution.output_shape[1:], dtype=float)
    if count > MAX_CONVOLUTION_SYNAPSES:
        raise LimitError(
            f"{label} has {count:.3g} synapses, and simulate lists at most "
            f"{MAX_CONVOLUTION_SYNAPSES:,} for a convolution; use first_spikes"
        )


class Synapses(NamedTuple):
    """The fields of `Traffic` that never change."""

    routes: Array
    starts: Array
    targets: Array
    weights: Array
    delays: Array


def build_synapses(
    incoming: Sequence[Incoming], index_of: Mapping[str, int], bounds: Array
) -> Synapses:
    """Turn projections, ordered by target, into a route for each shape and rows by source.

    Worker k owns the neurons of population p from `bounds[k, p]` on.
    """
    workers = len(bounds) - 1
    sizes = [
        (own.projection.weights.shape[1] * workers + 1, *map(len, own.columns)) for own in incoming
    ]
    firsts = np.cumsum([(0, 0, 0, 0), *sizes], axis=0)
    arrays = list(map(np.zeros, firsts[-1], (np.int64, np.uint32, np.float64, np.float64)))
    routes = np.zeros(sum(len(own.shapes) for own in incoming), ROUTE)
    unfilled = iter(routes)
    for own, first, stop in zip(incoming, firsts, firsts[1:], strict=False):
        target = index_of[own.projection.target]
        starts, *columns = (array[a:b] for array, a, b in zip(arrays, first, stop, strict=True))
        transpose(own.starts, own.columns, bounds[:, target].copy(), starts, Columns(*columns))
        if len(own.columns.delays):
            sort_rows(starts, Columns(*columns))
        first_row, first_synapse, first_weight, first_delay = first
        starts += first_synapse
        shared = {
            "source": index_of[own.projection.source],
            "target": target,
            "first_row": first_row,
            "weight": own.weight,
            "weighted": len(own.columns.weights) > 0,
            "weight_shift": first_weight - first_synapse,
            "least_delay": own.least_delay,
            "longest_delay": own.columns.delays.max(initial=own.least_delay),
            "staggered": len(own.columns.delays) > 0,
            "delay_shift": first_delay - first_synapse,
            "decimal": has_decimal(own.projection.stored_delays()),
        }
        for shape, route in zip(own.shapes, unfilled, strict=False):
            for field, value in (shared | {"onset": shape[0].onset, "late": shape[0].late}).items():
                route[field] = value
    return Synapses(routes, *arrays)
