"""The data of a depth-first walk over cells.

A *form* is an affine function of the coordinates, stored with its constant first. A *cell* is a
convex part of the domain, and takes one slot on a stack. The slot holds one *row*, a form that is
positive in the cell. The cell's other faces are the rows of its parent, grandparent and so on.
A *shadow* is a number's exact residue modulo a prime; see `arithmetic`.
"""

from typing import NamedTuple

from srm.support.jit import Array

# Where a form lies on a cell, compared with zero. ABOVE and BELOW allow zeros on the boundary.
# DOUBT means that floats cannot tell.
BELOW, ABOVE, BOTH, ZERO, DOUBT = range(5)

# How a walk ends.
FINISHED = 0
PAUSED = 1  # its budget or its room for results is used up
FULL = 2  # the stack needs more slots
CROWDED = 3  # a cell has too many vertices, and needs the simplex method
UNSURE = 4  # a cell needs fractions

# In place of a cell.
EMPTY = -1  # no part of the cell meets the condition
UNKNOWN = -2  # floats cannot tell which part does

NO_ROW = -1
MAX_VERTICES = 64  # so that a set of vertices is one word of bits


class Cells(NamedTuple):
    """The stack of cells. Each is held by its vertices, or as in the simplex method."""

    rows: Array  # (slots, width)
    shadows: Array  # (slots, width) of the rows
    sizes: Array  # (slots,) the magnitude that a row's rounding error is relative to
    parents: Array  # (slots,) the cell that this one was cut from, or NO_ROW
    notes: Array  # (slots, 2) what the walk wants to remember about each row
    frames: Array  # (slots, width, …) the vertices as columns, or one vertex and its edges as rows
    tight: Array  # (slots, …) the planes through each vertex as bits, or the row each edge leaves
    vertex_counts: Array  # (slots,)
    plane_bits: Array  # (slots,) the bit that stands for the row in `tight`
    wear: Array  # (slots,) how far the rounding errors of a simplex frame may have grown
    test: Array  # (1, width) the form whose side is being found
    test_shadows: Array  # (1, width)
    test_values: Array  # its value at each vertex, or its rate of change along each edge
    found: Array  # (2,) the vertices above and below it as bits, or first the edge that crosses it
    scratch: Array  # (many, width) room for Gaussian elimination of shadows
    by_vertices: bool  # or else by the simplex method
    bounded: bool  # whether the domain is
    tolerance: float  # a value below this share of its size is doubtful; 0 with fractions


class Trail(NamedTuple):
    """The choices that lead to the present cell. A walk replays `path`, then takes first branches.

    The number of choices that have been made is the *depth*.
    """

    path: Array  # (slots,) 0 for a first branch, 1 for a second
    saved: Array  # (slots,) records of the walk's own type: where each second branch begins
    floor: int  # the second branches of the choices before this depth belong to other walks
    budget: int  # the walk pauses once it has found this many cells


class Leaves(NamedTuple):
    """Room for what is wanted of each final cell. An array that is not wanted is empty."""

    patterns: Array  # (cells, length of a pattern)
    maps: Array  # (cells, outputs, width) the forms of the outputs
    map_shadows: Array  # (cells, outputs, width)
    ends: Array  # (cells + 1,) where each cell's rows begin and end
    rows: Array  # (…, width + 1) each followed by its first note


class Outcome(NamedTuple):
    """How a walk ended, and where."""

    ending: int
    depth: int
    found: int  # final cells
    stage: int  # the neuron of a spiking network, or the layer of a ReLU network
