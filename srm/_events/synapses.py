"""A network's projections, as the event loop's tables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from srm._engine.events import outgoing, tables
from srm._engine.simd import ORDERS
from srm._events.channels import Dynamics
from srm.checks import Array, freeze
from srm.convolution import Convolution
from srm.errors import LimitError
from srm.network import Projection

MAX_CONVOLUTION_SYNAPSES = 2**27


class Incoming(NamedTuple):
    """A projection as a CSR matrix. Weights or delays that are all equal are left out."""

    starts: Array
    sources: Array
    weights: Array
    delays: Array
    weight: float
    least_delay: float

    @classmethod
    def of(cls, projection: Projection) -> "Incoming":
        matrix, delays = projection.weights, projection.stored_delays()
        if isinstance(matrix, Convolution):
            _check_size(matrix, projection.label)
        if isinstance(matrix, sparse.csr_array):
            starts, sources, weights = matrix.indptr, matrix.indices, matrix.data
            if delays.ndim and not projection.has_synapse_delays:
                delays = delays[sources]
        else:
            targets, *columns = projection.synapses()
            order = np.argsort(targets, kind="stable")
            sources, weights, delays = (column[order] for column in columns)
            starts = np.searchsorted(targets[order], np.arange(matrix.shape[0] + 1))
        least = float(delays.min(initial=np.inf)) if len(weights) else np.inf
        weight = float(weights[0]) if len(weights) else 0.0
        return cls(  # all read-only, so that one compiled kernel serves
            freeze(starts.astype(np.int64)),
            freeze(sources.astype(np.int32, copy=False)),
            _unless_equal(weights),
            _unless_equal(delays),
            weight,
            least,
        )

    def is_one_to_one(self) -> bool:
        """Whether neuron k reaches just neuron k, all with one weight and delay."""
        counting = np.arange(len(self.starts))
        alike = not (len(self.weights) or len(self.delays))
        return (
            alike
            and np.array_equal(self.starts, counting)
            and np.array_equal(self.sources, counting[:-1])
        )


def _unless_equal(values: Array) -> Array:
    return freeze(values if values.size and values.min() < values.max() else np.zeros(0))


def _check_size(convolution: Convolution, label: str) -> None:
    count = convolution.kernel.size * np.prod(convolution.output_shape[1:], dtype=float)
    if count > MAX_CONVOLUTION_SYNAPSES:
        raise LimitError(
            f"{label} has {count:.3g} synapses, and simulate lists at most "
            f"{MAX_CONVOLUTION_SYNAPSES:,} for a convolution; use first_spikes"
        )


def build_synapses(
    projections: Sequence[Projection],
    matrices: Sequence[Incoming],
    names: Sequence[str],
    dynamics: Sequence[Dynamics],
    neurons: tables.Neurons,
) -> tables.Synapses:
    """Return the tables, and tell each group its routes. `projections` are ordered by target."""
    workers, place = len(neurons.parts), {name: k for k, name in enumerate(names)}
    counts = [
        (p.weights.shape[1] * workers + 1, len(m.sources), len(m.weights), len(m.delays))
        for p, m in zip(projections, matrices, strict=True)
    ]
    firsts = np.cumsum([(0, 0, 0, 0), *counts], axis=0)
    arrays = list(map(np.zeros, firsts[-1], (np.int64, np.uint32, np.float64, np.float64)))
    rows, kicks = [], []
    for projection, matrix, first, stop in zip(
        projections, matrices, firsts, firsts[1:], strict=False
    ):
        source, target = place[projection.source], place[projection.target]
        starts, *columns = (array[a:b] for array, a, b in zip(arrays, first, stop, strict=True))
        bounds = np.append(0, neurons.parts["high"][:, target])
        outgoing.transpose(matrix[:4], bounds, starts, tuple(columns))
        if len(matrix.delays):
            outgoing.sort_rows(starts, *columns)
        starts += first[1]
        for (onset, late), kick in dynamics[target].kicks(projection.response).items():
            if len(matrix.sources):
                places = source, target, first[0], *(first[2:] - first[1]), 0, 0
                flags = late, len(matrix.weights) > 0, len(matrix.delays) > 0
                lags = matrix.least_delay, matrix.delays.max(initial=matrix.least_delay), onset
                rows.append((matrix.weight, *lags, *places, *flags))
                kicks.append(kick)
                outside = not neurons.parts["high"][-1, source]
                if outside and not (onset or late) and matrix.is_one_to_one():
                    neurons.groups["stream"][target] = len(rows) - 1
    routes = np.array(rows, tables.ROUTE)
    ends = np.searchsorted(routes["target"], np.arange(len(names) + 1))
    neurons.groups["first_route"], neurons.groups["stop_route"] = ends[:-1], ends[1:]
    spread = routes["longest_delay"] > 64 * routes["delay"]
    neurons.groups["far_sighted"][routes["target"][spread]] = True
    padded = np.zeros((len(routes), neurons.groups["width"].max()))
    for row, kick in zip(padded, kicks, strict=True):
        row[: len(kick)] = kick
    framed = _frame_tables(routes, padded, dynamics, neurons)
    return tables.Synapses._make([routes, *arrays, padded, *framed])


def _frame_tables(
    routes: Array, kicks: Array, dynamics: Sequence[Dynamics], neurons: tables.Neurons
) -> tuple[Array, Array]:
    """Return the framed kicks and the gains of the routes onto groups with epochs, flattened."""
    targets = neurons.groups[routes["target"]]
    framed = targets["longest"] > 0
    lengths = framed * targets["width"] * tables.SEGMENTS * ORDERS
    routes["first_series"] = np.cumsum(lengths) - lengths
    routes["first_gain"] = (np.cumsum(framed) - 1) * 2 * tables.LEVELS
    series, gains = [np.zeros(0)], [np.zeros(0)]
    for target in np.unique(routes["target"][framed]):
        group, width = neurons.groups[target], dynamics[target].width
        own = kicks[routes["target"] == target, :width]
        leak = neurons.cells["leak"].item(group["first_cell"])
        backward = dynamics[target].backward_series(leak, float(group["longest"]))
        by_pair = backward.reshape(tables.SEGMENTS, ORDERS, -1, 2, width)
        series.append(np.einsum("sopij,rj->rspoi", by_pair, own).ravel())
        start, end, bend = neurons.frames[group["frames"], :, :width].transpose(2, 1, 0)
        ends, bends = (own @ start, own @ end), np.abs(own) @ bend
        gains.append(np.dstack([np.minimum(*ends) - bends, np.maximum(*ends) + bends]).ravel())
    return np.concatenate(series), np.concatenate(gains)
