"""Cells of up to four dimensions as their vertices, each with the set of planes through it."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from srm.regions.cells.arithmetic import last_is_in_span
from srm.regions.cells.tables import ABOVE, BELOW, BOTH, DOUBT, MAX_VERTICES, NO_ROW, ZERO, Cells
from srm.support.jit import Array, helper, signed, subroutine, unsigned
from srm.support.simd import LANES, bit_count, bits_less, fma, load, splat, store, where_less


@helper
def lowest_bit(bits: int) -> int:
    """Return the place of the lowest bit that is set."""
    return unsigned(trailing_zeros(bits))  # type: ignore[call-arg]


@helper
def _first_bits(count: int) -> int:
    return signed(~unsigned(0) >> unsigned(64 - count))


@helper
def side(cells: Cells, cell: int, size: float, shadowed: bool) -> int:
    """Place the test form by its values at the vertices."""
    width, count, margin = (
        cells.rows.shape[1],
        cells.counts[unsigned(cell), 0],
        size * cells.tolerance,
    )
    above = below = 0
    for first in range(0, count, LANES):
        values = splat(cells.test[0, 0])
        for axis in range(1, width):
            place = load(cells.frames, (cell * width + axis) * MAX_VERTICES + first)
            values = fma(splat(cells.test[0, unsigned(axis)]), place, values)
        store(cells.test, MAX_VERTICES + first, values)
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
    """Place up to `LANES` columns of `forms`. Return as bits those above, and the open ones."""
    margins = load(sizes, first) * splat(cells.tolerance)
    lowest, highest = splat(np.inf), splat(-np.inf)
    for vertex in range(unsigned(cells.counts[unsigned(cell), 0])):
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
    room, width = cells.test_shadows[1:], cells.rows.shape[1]
    while vertices:
        planes, row, count = cells.tight[cell, lowest_bit(vertices)], cell, 0
        while row != NO_ROW:  # bits are used again, so the latest row with a bit owns it
            if planes & cells.counts[row, 1]:
                for k in range(width):
                    room[count, k] = cells.shadows[row, k]
                planes, count = planes ^ cells.counts[row, 1], count + 1
            row = cells.parents[row]
        for k in range(width):
            room[count, k] = cells.test_shadows[0, k]
        if not last_is_in_span(room, count):
            return False
        vertices &= vertices - 1
    return True


@helper
def _is_edge(cells: Cells, cell: int, first: int, second: int) -> bool:
    dimensions, shared = cells.rows.shape[1] - 1, first & second
    if bit_count(shared) < dimensions - 1:
        return False
    if min(bit_count(first), bit_count(second)) == dimensions:
        return True
    on_face = 0
    for vertex in range(cells.counts[cell, 0]):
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
        vertices, count = vertices & vertices - 1, count + 1
    return count


@helper
def split(cells: Cells, cell: int, lower: int, upper: int) -> bool:
    """Fill the parts below and above the tested form. Return False if they have no room."""
    frames, tight, values = cells.frames, cells.tight, cells.test[1]
    above, below, total = cells.found[0], cells.found[1], cells.counts[cell, 0]
    old, first, second, used = unsigned(cell), unsigned(lower), unsigned(upper), 0
    for vertex in range(unsigned(total)):
        used |= tight[old, vertex]
    bit, touching = ~used & used + 1, _first_bits(total) & ~(above | below)
    keep(cells, cell, lower, touching, 0, bit)
    count = keep(cells, cell, upper, touching, 0, bit)
    room, highs = MAX_VERTICES - max(bit_count(above), bit_count(below)), above
    while highs:
        high, lows, highs = lowest_bit(highs), below, highs & highs - 1
        while lows:
            low, lows = lowest_bit(lows), lows & lows - 1
            if not _is_edge(cells, cell, tight[old, high], tight[old, low]):
                continue
            if count == room:
                return False
            share, new = values[high] / (values[high] - values[low]), unsigned(count)
            for axis in range(unsigned(1), unsigned(cells.rows.shape[1])):
                start = frames[old, axis, high]
                crossing = start + share * (frames[old, axis, low] - start)
                frames[first, axis, new] = frames[second, axis, new] = crossing
            tight[first, new] = tight[second, new] = tight[old, high] & tight[old, low] | bit
            count += 1
    cells.counts[first, 0] = keep(cells, cell, lower, below, count, 0)
    cells.counts[second, 0] = keep(cells, cell, upper, above, count, 0)
    cells.counts[first, 1] = cells.counts[second, 1] = bit
    return bit != 0


@helper
def copy(cells: Cells, source: int, target: int) -> None:
    """Give a cell another's vertices."""
    count = keep(cells, source, target, _first_bits(cells.counts[source, 0]), 0, 0)
    cells.counts[target, 0], cells.counts[target, 1] = count, np.int64(0)
