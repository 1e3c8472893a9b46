"""The projections onto one population, as the table that the one-neuron methods read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from srm._linear.layout import StateLayout
from srm._network.convolution import Convolution
from srm._network.projection import Projection
from srm.responses import Response, Term, final_slope
from srm.support.checks import Array
from srm.support.rounding import has_decimal

# The kinds of term. A ramp goes on for ever, and a bend is a change of slope that its response
# cancels again. A late jump ends a response, just after its time.
RAMP, BEND, JUMP, LATE_JUMP = range(4)


class Wiring(NamedTuple):
    """Synapses as CSR rows that neurons may share, and the terms of their responses."""

    rows: Array  # (projections, neurons) each neuron's row
    shifts: Array  # (projections, neurons) added to that row's columns
    decimal: Array  # (projections,) whether its delays are added as decimals
    starts: Array  # (rows + 1,) each row's first synapse
    columns: Array  # (synapses,) in the joined arrivals, ascending within a row
    weights: Array  # (synapses,)
    delays: Array  # (synapses,) 0 where the arrivals already hold the delay
    term_projections: Array  # (terms,) ordered by kind
    term_kinds: Array
    term_onsets: Array
    term_sizes: Array
    term_slots: Array  # in a state of `srm._linear.state`
    least_lag: float  # the least delay plus onset
    greatest_lag: float
    fan_in: int  # the most events that reach one neuron


class _Rows(NamedTuple):
    """One projection's part of the table."""

    row_of: Array  # (neurons,)
    shift_of: Array  # (neurons,)
    lengths: Array  # (rows,)
    columns: Array
    weights: Array
    delays: Array
    width: int  # the number of its arrivals


def _matrix_rows(weights: Array, delays: Array) -> _Rows:
    targets, sources = weights.shape
    if isinstance(weights, np.ndarray):
        lengths = np.full(targets, sources)
        columns = np.tile(np.arange(sources, dtype=np.int32), targets)
        values = weights
    else:
        lengths = np.diff(weights.indptr)
        columns = weights.indices
        values = weights.data
    return _Rows(
        row_of=np.arange(targets),
        shift_of=np.zeros(targets, np.int64),
        lengths=lengths,
        columns=columns,
        weights=values.ravel(),
        delays=np.broadcast_to(delays, values.shape).ravel(),
        width=sources,
    )


def _convolution_rows(weights: Convolution, delays: Array) -> _Rows:
    """A row for each channel, and an empty one for the neurons that no position reaches."""
    layout, channels = weights.layout, len(weights.kernel)
    site, channel = np.nonzero(layout.targets >= 0)
    neurons = layout.targets[site, channel]
    row_of = np.full(weights.shape[0], channels)
    row_of[neurons] = channel
    shift_of = np.zeros(weights.shape[0], np.int64)
    shift_of[neurons] = layout.sites[site] + layout.shifts[channel * weights.groups // channels]
    return _Rows(
        row_of=row_of,
        shift_of=shift_of,
        lengths=np.append(np.full(channels, len(layout.taps)), 0),
        columns=np.tile(layout.taps, channels),
        weights=weights.by_tap(weights.kernel).ravel(),
        delays=weights.by_tap(np.broadcast_to(delays, weights.kernel.shape)).ravel(),
        width=len(layout.cells),
    )


def _rows(projection: Projection) -> _Rows:
    delays = projection.stored_delays() if projection.has_synapse_delays else np.zeros(())
    if isinstance(projection.weights, Convolution):
        return _convolution_rows(projection.weights, delays)
    return _matrix_rows(projection.weights, delays)


def _classified(response: Response) -> list[tuple[int, Term]]:
    """Give each term its kind. The slope that the response keeps for ever becomes one ramp."""
    terms = response.terms()
    kinds = [(BEND if t.power else LATE_JUMP if t.late else JUMP, t) for t in terms]
    if lasting := final_slope(response):
        last = max((t for t in terms if t.power and not t.rate), key=lambda t: t.onset)
        kinds.remove((BEND, last))
        kinds.append((RAMP, last._replace(size=lasting)))
        kinds.append((BEND, last._replace(size=last.size - lasting)))
    return [(kind, term) for kind, term in kinds if term.size]


def has_decimal_synapse_delays(projection: Projection) -> bool:
    """Whether a projection has a delay per synapse, and they are added as decimals."""
    return projection.has_synapse_delays and has_decimal(projection.stored_delays())


def build_wiring(projections: Sequence[Projection], layout: StateLayout) -> Wiring:
    """Join projections whose arrivals lie side by side."""
    parts = [_rows(projection) for projection in projections]
    first_rows = np.cumsum([0] + [len(part.lengths) for part in parts[:-1]])
    first_columns = np.cumsum([0] + [part.width for part in parts[:-1]])
    terms = sorted(
        (kind, index, term.onset, term.size, layout.slot(term))
        for index, projection in enumerate(projections)
        for kind, term in _classified(projection.response)
    )
    kinds, owners, onsets, sizes, slots = np.array(terms, np.float64).reshape(-1, 5).T.copy()
    delays = np.concatenate([part.delays for part in parts])
    greatest_lag = float(delays.max(initial=0) + onsets.max(initial=0))
    return Wiring(
        rows=(np.stack([part.row_of for part in parts]) + first_rows[:, None]).astype(np.uint32),
        shifts=np.stack([part.shift_of for part in parts]) + first_columns[:, None],
        decimal=np.array([has_decimal_synapse_delays(p) for p in projections]),
        starts=np.cumsum(np.concatenate([[0], *(part.lengths for part in parts)]), dtype=np.uint64),
        columns=np.concatenate([part.columns for part in parts]).astype(np.int32, copy=False),
        weights=np.concatenate([part.weights for part in parts]),
        delays=delays,
        term_projections=owners.astype(np.uint32),
        term_kinds=kinds.astype(np.int8),
        term_onsets=onsets,
        term_sizes=sizes,
        term_slots=slots.astype(np.uint32),
        least_lag=float(delays.min(initial=greatest_lag)),
        greatest_lag=greatest_lag,
        fan_in=sum(int(parts[index].lengths.max()) for _, index, *_ in terms),
    )
