"""The tables of a linear group."""

from typing import Any, NamedTuple

import numpy as np

from srm._events.groups.driver import cell_record
from srm.support.jit import Array, record

NO_EPOCHS = -1  # the level of a group in which each neuron keeps its own time
LEVELS = 14  # an epoch at level k lasts the longest epoch / 2^k
SEGMENTS = 16  # of the longest epoch, in each of which a kick is one polynomial of its time

# One worker's share of a group. The counts are of its work since the last review.
PART = record(
    align=128,
    level=int,
    origin=float,  # the start of its epoch, as of which its states are stored
    passes=int,  # neurons passed over
    forecasts=int,  # that led to no spike, and that a shorter epoch might have saved
    arrivals=int,
)


def linear_cell(**fields: Any) -> np.dtype:
    """Return the record of one linear neuron, with a model's own fields."""
    return cell_record(
        threshold=float,
        current=float,  # injected
        anchor=float,  # without epochs, the time as of which its state is stored
        steepest=float,  # the largest slope of its ramps since they last added up to 0
        **fields,
    )


class LinearTables(NamedTuple):
    """See `srm._linear.state` for the states, and `epochs` for the tables that bound them."""

    cells: Array
    states: Array  # (neurons · width,)
    width: int
    channels: Array
    thresholds: Array  # counted from where the potential rests; inf while refractory
    kicks: Array  # (shapes, width) what an arrival of weight 1 adds to a state
    onsets: Array  # (shapes,)
    parts: Array  # (workers,) PART
    scratch: Array  # (workers, rows, width)
    next_level: Array  # (1,) of the epochs to come
    longest_epoch: float  # 0 if epochs cannot be used
    bounds: Array  # (LEVELS, width, 3) each slot's share in an epoch's start, end and bend
    gains: Array  # (shapes, LEVELS, 2) a kick's least and greatest effect within an epoch
    kick_series: Array  # (shapes, SEGMENTS, width · ORDERS) kicks as of the epoch's origin
