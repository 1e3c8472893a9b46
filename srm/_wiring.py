"""Projections onto one population, as the table that the one-neuron kernels read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from srm._engine.crossing import BEND, JUMP, LATE_JUMP, RAMP, Wiring
from srm._events.channels import Dynamics
from srm.checks import Array
from srm.convolution import Convolution
from srm.network import Projection
from srm.responses import Linear, Response, Term


class _Rows(NamedTuple):
    """One projection's part of the table."""

    row_of: Array  # (neurons,)
    shift_of: Array  # (neurons,)
    lengths: Array  # (rows,)
    columns: Array
    weights: Array
    delays: Array
    width: int  # of its arrivals


def _rows(projection: Projection) -> _Rows:
    weights = projection.weights
    targets, sources = weights.shape
    delays = projection.stored_delays() if projection.has_synapse_delays else np.zeros(())
    row_of, shift_of = np.arange(targets), np.zeros(targets, np.int64)
    if isinstance(weights, Convolution):
        layout, channels = weights.layout, len(weights.kernel)
        site, channel = np.nonzero(layout.targets >= 0)
        neurons = layout.targets[site, channel]
        row_of[:] = channels  # an empty row, for neurons that the convolution does not reach
        row_of[neurons] = channel
        shift_of[neurons] = layout.sites[site] + layout.shifts[channel * weights.groups // channels]
        lengths = np.append(np.full(channels, len(layout.taps)), 0)
        columns, values = np.tile(layout.taps, channels), weights.by_tap(weights.kernel)
        delays = weights.by_tap(delays) if delays.ndim else delays
        sources = len(layout.cells)
    elif isinstance(weights, np.ndarray):
        lengths, values = np.full(targets, sources), weights
        columns = np.tile(np.arange(sources, dtype=np.int32), targets)
    else:
        lengths, columns, values = np.diff(weights.indptr), weights.indices, weights.data
    delays = np.broadcast_to(delays, values.shape)
    return _Rows(row_of, shift_of, lengths, columns, values.ravel(), delays.ravel(), sources)


def _kind(term: Term, response: Response) -> int:
    if term.power:
        return RAMP if response == Linear() else BEND
    return LATE_JUMP if term.late else JUMP


def build_wiring(projections: Sequence[Projection], dynamics: Dynamics) -> Wiring:
    """Join projections whose arrivals lie side by side."""
    parts = [_rows(projection) for projection in projections]
    first_rows = np.cumsum([0] + [len(part.lengths) for part in parts[:-1]])
    first_cells = np.cumsum([0] + [part.width for part in parts[:-1]])
    terms = sorted(
        (_kind(term, projection.response), index, term.onset, term.size, dynamics.slot(term))
        for index, projection in enumerate(projections)
        for term in projection.response.terms()
    )
    kinds, owners, onsets, sizes, slots = np.array(terms, np.float64).reshape(-1, 5).T.copy()
    delays = np.concatenate([part.delays for part in parts])
    latest = float(delays.max(initial=0) + onsets.max(initial=0))
    return Wiring(
        rows=(np.stack([part.row_of for part in parts]) + first_rows[:, None]).astype(np.uint32),
        shifts=np.stack([part.shift_of for part in parts]) + first_cells[:, None],
        starts=np.cumsum(np.concatenate([[0], *(part.lengths for part in parts)]), dtype=np.uint64),
        columns=np.concatenate([part.columns for part in parts]).astype(np.int32, copy=False),
        weights=np.concatenate([part.weights for part in parts]),
        delays=delays,
        term_projections=owners.astype(np.uint32),
        term_kinds=kinds.astype(np.int8),
        term_onsets=onsets,
        term_sizes=sizes,
        term_slots=slots.astype(np.uint32),
        lags=(float(delays.min(initial=latest)), latest),
        fan_in=sum(int(parts[index].lengths.max()) for _, index, *_ in terms),
    )
