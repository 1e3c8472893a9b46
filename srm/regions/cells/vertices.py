"""Cells of up to four dimensions as their vertices, each with the set of planes through it."""

import numpy as np

from srm.regions.cells.arithmetic import last_is_in_span
from srm.regions.cells.tables import ABOVE, BELOW, BOTH, DOUBT, MAX_VERTICES, NO_ROW, ZERO, Cells
from srm.support.jit import Array, helper, signed, subroutine, unsigned
from srm.support.simd import (
    LANES,
    bit_count,
    bits_less,
    fma,
    load,
    splat,
    store,
    trailing_zeros,
    where_less,
)


@helper
def lowest_bit(bits: int) -> int:
    """Return the place of the lowest bit that is set."""
    return trailing_zeros(unsigned(bits))


@helper
def _first_bits(count: int) -> int:
    return signed(~unsigned(0) >> unsigned(64 - count))


@helper
def side(cells: Cells, cell: int, size: float, shadowed: bool) -> int:
    """Find the test form's side by its values at the vertices."""
    width = cells.rows.shape[1]
    count = cells.vertex_counts[unsigned(cell)]
    margin = size * cells.tolerance
    above = below = 0
    for first in range(0, count, LANES):
        values = splat(cells.test[0, 0])
        for axis in range(1, width):
            place = load(cells.frames, (cell * width + axis) * MAX_VERTICES + first)
            values = fma(splat(cells.test[0, unsigned(axis)]), place, values)
        store(cells.test_values, first, values)
        above |= bits_less(splat(margin), values) << first
        below |= bits_less(values, splat(-margin)) << first
    every = _first_bits(count)
    above, below = above & every, below & every
    cells.found[0], cells.found[1] = above, below
    doubtful = every & ~(above | below)
    if doubtful:
        if not (shadowed and _are_ties(cells, cell, doubtful)):
            return DOUBT
        if doubtful == every:
            return ZERO
    return BOTH if (above != 0) & (below != 0) else ABOVE if above else BELOW


@helper
def sides(
    cells: Cells, cell: int, forms: Array, sizes: Array, first: int, count: int
) -> tuple[int, int]:
    """Find the sides of up to `LANES` columns of `forms` at once.

    Returns two sets of bits: those clearly above zero, and those not clearly on either side.
    """
    margins = load(sizes, first) * splat(cells.tolerance)
    lowest, highest = splat(np.inf), splat(-np.inf)
    for vertex in range(unsigned(cells.vertex_counts[unsigned(cell)])):
        values = load(forms, first)
        for axis in range(1, len(forms)):
            place = splat(cells.frames[unsigned(cell), unsigned(axis), vertex])
            values = fma(place, load(forms, axis * forms.shape[1] + first), values)
        lowest = where_less(values, lowest, values, lowest)
        highest = where_less(highest, values, values, highest)
    above, below = bits_less(margins, lowest), bits_less(highest + margins, splat(0.0))
    return above, _first_bits(count) & ~(above | below)


@subroutine
def _are_ties(cells: Cells, cell: int, vertices: int) -> bool:
    """Whether the test form is exactly zero at these vertices: a combination of their planes."""
    width = cells.rows.shape[1]
    while vertices:
        planes = cells.tight[cell, lowest_bit(vertices)]
        row = cell
        count = 0
        while row != NO_ROW:  # bits are used again, so a bit stands for the latest row that has it
            if planes & cells.plane_bits[row]:
                for k in range(width):
                    cells.scratch[count, k] = cells.shadows[row, k]
                planes ^= cells.plane_bits[row]
                count += 1
            row = cells.parents[row]
        for k in range(width):
            cells.scratch[count, k] = cells.test_shadows[0, k]
        if not last_is_in_span(cells.scratch, count):
            return False
        vertices &= vertices - 1
    return True


@helper
def _is_edge(cells: Cells, cell: int, first: int, second: int) -> bool:
    """Whether two vertices, given by their planes, are the ends of an edge."""
    dimensions = cells.rows.shape[1] - 1
    shared = first & second
    if bit_count(shared) < dimensions - 1:
        return False
    if min(bit_count(first), bit_count(second)) == dimensions:
        return True
    on_face = 0
    for vertex in range(cells.vertex_counts[cell]):
        on_face += cells.tight[cell, vertex] & shared == shared
    return on_face == 2


@helper
def keep(cells: Cells, source: int, target: int, vertices: int, count: int, bit: int) -> int:
    """Append some vertices of a cell to another, adding a plane. Return the new count."""
    while vertices:
        old, new = lowest_bit(vertices), unsigned(count)
        for axis in range(unsigned(1), unsigned(cells.rows.shape[1])):
            cells.frames[unsigned(target), axis, new] = cells.frames[unsigned(source), axis, old]
        cells.tight[unsigned(target), new] = cells.tight[unsigned(source), old] | bit
        vertices &= vertices - 1
        count += 1
    return count


@helper
def split(cells: Cells, cell: int, lower: int, upper: int) -> bool:
    """Fill the parts below and above the tested form. Return False if they have no room."""
    frames, tight, values = cells.frames, cells.tight, cells.test_values
    above, below = cells.found[0], cells.found[1]
    old, first, second = unsigned(cell), unsigned(lower), unsigned(upper)
    total = cells.vertex_counts[old]
    used = 0
    for vertex in range(unsigned(total)):
        used |= tight[old, vertex]
    bit = ~used & (used + 1)  # the lowest that is free, for the new plane

    # Both parts get the vertices on the new plane, and a new vertex on each edge that crosses it.
    touching = _first_bits(total) & ~(above | below)
    keep(cells, cell, lower, touching, 0, bit)
    count = keep(cells, cell, upper, touching, 0, bit)
    room = MAX_VERTICES - max(bit_count(above), bit_count(below))
    highs = above
    while highs:
        high = lowest_bit(highs)
        highs &= highs - 1
        lows = below
        while lows:
            low = lowest_bit(lows)
            lows &= lows - 1
            if not _is_edge(cells, cell, tight[old, high], tight[old, low]):
                continue
            if count == room:
                return False
            share = values[high] / (values[high] - values[low])
            new = unsigned(count)
            for axis in range(unsigned(1), unsigned(cells.rows.shape[1])):
                start = frames[old, axis, high]
                crossing = start + share * (frames[old, axis, low] - start)
                frames[first, axis, new] = frames[second, axis, new] = crossing
            tight[first, new] = tight[second, new] = tight[old, high] & tight[old, low] | bit
            count += 1
    cells.vertex_counts[first] = keep(cells, cell, lower, below, count, 0)
    cells.vertex_counts[second] = keep(cells, cell, upper, above, count, 0)
    cells.plane_bits[first] = cells.plane_bits[second] = bit
    return bit != 0


@helper
def copy(cells: Cells, source: int, target: int) -> None:
    """Give a cell another's vertices."""
    every = _first_bits(cells.vertex_counts[source])
    cells.vertex_counts[target] = keep(cells, source, target, every, 0, 0)
    cells.plane_bits[target] = 0
