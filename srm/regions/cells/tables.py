"""The data of a depth-first walk over cells.

A *form* is an affine function of the coordinates, with its constant first. A cell is a slot on a
stack. It has one row, a form that is positive in it, and inherits the rest from its parent.
"""

from typing import NamedTuple

from srm.support.jit import Array

# Where a form lies on a cell. ABOVE and BELOW allow zeros on the boundary.
BELOW, ABOVE, BOTH, ZERO, DOUBT = range(5)
# How a walk ends. After the last three, the cell that it stopped at needs another method.
FINISHED, PAUSED, FULL, CROWDED, UNSURE = range(5)
EMPTY, UNKNOWN = -1, -2  # in place of a cell
NO_ROW = -1
MAX_VERTICES = 64


class Cells(NamedTuple):
    """The stack. Frames hold either vertices as columns, or a vertex and its edges as rows."""

    rows: Array  # (slots, width)
    shadows: Array
    sizes: Array  # (slots,) the magnitude that a row's rounding error is relative to
    parents: Array
    notes: Array  # (slots, 2) for the walker
    frames: Array
    tight: Array  # (slots, …) each vertex's planes as bits, or the row that each edge leaves
    counts: Array  # (slots, 2) vertices, and the row's bit
    wear: Array  # (slots,) how far rounding errors may have grown
    test: Array  # (2, width or more) the form in question, and what was found of it
    test_shadows: Array  # (many, width) its shadow first, then room to eliminate
    found: Array  # the edge that crosses it, or the vertices above and below it
    by_vertices: bool
    bounded: bool
    tolerance: float  # 0 with fractions


class Trail(NamedTuple):
    """The choices that lead to the present cell. A walk first replays `path`, then takes 0s."""

    path: Array  # (slots,) 0 for a first branch, 1 for a second
    saved: Array  # (slots, 5) the second branch's cell, and the walker's place
    floor: int  # the second branches of earlier choices are another walk's
    budget: int  # of cells


class Leaves(NamedTuple):
    """Room for what is wanted of each final cell. Arrays that are not wanted have no columns."""

    patterns: Array  # (cells, …)
    maps: Array  # (cells, outputs, width)
    map_shadows: Array
    ends: Array  # (cells + 1,) into `rows`
    rows: Array  # (…, width + 1) each with its first note
