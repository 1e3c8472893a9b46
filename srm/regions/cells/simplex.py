"""Cells of any dimension, bounded or not, as one vertex and its edges: the simplex method.

Row 0 of a frame is the vertex. Each other row is an edge that leaves one of the cell's rows, or a
direction that is free both ways.
"""

from typing import Any

import numpy as np

from srm.regions.cells.arithmetic import last_is_in_span
from srm.regions.cells.tables import ABOVE, BELOW, BOTH, DOUBT, NO_ROW, ZERO, Cells
from srm.support.jit import Array, helper, subroutine, unsigned

_WORN = 4096.0  # the growth of rounding errors at which a frame is made anew
_PATIENCE = 64  # pivots before Bland's rule, which cannot cycle
_CROSSES, _STAYS, _UNSURE = range(3)


@helper
def _dot(forms: Array, form: int, frame: Array, row: int) -> Any:
    total = forms[unsigned(form), 0] * frame[unsigned(row), 0]
    for k in range(unsigned(1), unsigned(frame.shape[1])):
        total += forms[unsigned(form), k] * frame[unsigned(row), k]
    return total


@helper
def _length(frame: Array, row: int) -> float:
    total = 0.0
    for k in range(unsigned(frame.shape[1])):
        total += abs(frame[unsigned(row), k])
    return total


@subroutine
def _exchange(cells: Cells, cell: int, edge: int, row: int) -> None:
    """Move along an edge to where `row` is zero, and make the other edges stay there."""
    frame = cells.frames[cell]
    rate = _dot(cells.rows, row, frame, edge)
    cells.wear[cell] += cells.sizes[row] * _length(frame, edge) / abs(rate)
    for k in range(unsigned(len(frame))):
        frame[unsigned(edge), k] /= rate
    for other in range(len(frame)):
        if other != edge:
            value = _dot(cells.rows, row, frame, other)
            for k in range(unsigned(len(frame))):
                frame[unsigned(other), k] -= value * frame[unsigned(edge), k]
    cells.tight[cell, edge] = row


@subroutine
def pivot(cells: Cells, cell: int, edge: int, row: int) -> None:
    """Exchange an edge for a row, and rebuild the frame from its rows if it is worn."""
    _exchange(cells, cell, edge, row)
    if cells.tolerance and not cells.wear[cell] < _WORN:
        _rebuild(cells, cell)


@helper
def _rebuild(cells: Cells, cell: int) -> None:
    """Start again from edges along the axes, and bring each tight row back by the best edge."""
    frame = cells.frames[cell]
    rows = cells.scratch[0]
    cells.wear[cell] = 0
    for j in range(1, len(frame)):
        rows[j] = cells.tight[cell, j]
        cells.tight[cell, j] = NO_ROW
        for k in range(len(frame)):
            frame[j, k] = j == k
    for row in rows[1:]:
        if row == NO_ROW:
            continue
        best, steepest = 0, 0.0
        for j in range(1, len(frame)):
            rate = abs(_dot(cells.rows, row, frame, j)) / _length(frame, j)
            if cells.tight[cell, j] == NO_ROW and rate > steepest:
                best, steepest = j, rate
        if best:
            _exchange(cells, cell, best, row)


@helper
def _choose_edge(cells: Cells, cell: int, sign: int, margin: float, blands_rule: bool) -> int:
    """Return an edge along which sign·test falls, or 0. Note each rate, as 0 if doubtful."""
    frame = cells.frames[cell]
    rates = cells.test_values
    best, least = 0, np.inf
    for edge in range(1, len(frame)):
        rate = sign * _dot(cells.test, 0, frame, edge)
        length = _length(frame, edge)
        if rate > 0 and cells.tight[cell, edge] == NO_ROW:  # a free direction can be reversed
            for k in range(len(frame)):
                frame[edge, k] = -frame[edge, k]
            rate = -rate
        rates[edge] = rate if abs(rate) > margin * length else 0
        score = float(cells.tight[cell, edge]) if blands_rule else rate / length
        if rates[edge] < 0 and score < least:
            best, least = edge, score
    return best


@helper
def _first_blocker(cells: Cells, cell: int, edge: int) -> tuple[int, Any]:
    """Return the first row that an edge runs into, or NO_ROW, and how far away it is."""
    frame = cells.frames[cell]
    blocker, step = NO_ROW, np.inf
    row = cell
    margin = cells.tolerance * _length(frame, edge)
    while row != NO_ROW:
        rate = -_dot(cells.rows, row, frame, edge)
        if rate > margin * cells.sizes[row]:
            distance = max(_dot(cells.rows, row, frame, 0), 0) / rate
            if distance <= step:
                blocker, step = row, distance
        row = cells.parents[row]
    return blocker, step


@subroutine
def descend(cells: Cells, cell: int, sign: int, size: float, to_the_end: bool) -> tuple[int, Any]:
    """Lower sign·test until an edge takes it below 0, or `to_the_end`. Return also its value."""
    frame = cells.frames[cell]
    margin = size * cells.tolerance
    for turn in range(_PATIENCE * 64 * len(frame)):
        value = sign * _dot(cells.test, 0, frame, 0)
        edge = cells.found[0] = _choose_edge(cells, cell, sign, margin, turn > _PATIENCE)
        if not edge:
            return _STAYS, value
        blocker, step = _first_blocker(cells, cell, edge)
        if blocker == NO_ROW:
            return _CROSSES, -np.inf
        reach = _length(frame, 0) + step * _length(frame, edge)
        if not to_the_end and value + step * cells.test_values[edge] < -margin * reach:
            return _CROSSES, value
        pivot(cells, cell, edge, blocker)
    return _UNSURE, -np.inf


@subroutine
def _crosses(cells: Cells, cell: int, sign: int, size: float, shadowed: bool) -> int:
    """Find whether sign·test is negative anywhere. If not, check what was taken to be zero."""
    outcome, value = descend(cells, cell, sign, size, False)
    clear = value > size * cells.tolerance * _length(cells.frames[cell], 0)
    if outcome != _STAYS or not cells.tolerance or (clear and cells.bounded):
        return outcome
    # The test form must be an exact combination of the rows along whose edges it clearly rises,
    # and of the constant 1 if it is clearly positive at the vertex. Row 0 stands for the constant.
    width = cells.rows.shape[1]
    count = 0
    for edge in range(width):
        if cells.test_values[edge] if edge else clear:
            for k in range(width):
                shadow = cells.shadows[cells.tight[cell, edge], k] if edge else int(k == 0)
                cells.scratch[count, k] = shadow
            count += 1
    for k in range(width):
        cells.scratch[count, k] = cells.test_shadows[0, k]
    proved = count == width or (shadowed and last_is_in_span(cells.scratch, count))
    return _STAYS if proved else _UNSURE


@subroutine
def side(cells: Cells, cell: int, size: float, shadowed: bool) -> int:
    """Find the test form's side, by searching from the vertex for the sign that it lacks there."""
    value = _dot(cells.test, 0, cells.frames[cell], 0)
    margin = size * cells.tolerance * _length(cells.frames[cell], 0)
    above = _CROSSES if value > margin else _crosses(cells, cell, -1, size, shadowed)
    below = _CROSSES if value < -margin else _crosses(cells, cell, 1, size, shadowed)
    if _UNSURE in (above, below):
        return DOUBT
    if above == _CROSSES:
        return BOTH if below == _CROSSES else ABOVE
    return BELOW if below == _CROSSES else ZERO


@helper
def copy(cells: Cells, source: int, target: int) -> None:
    """Give a cell another's frame."""
    width = unsigned(cells.rows.shape[1])
    for row in range(width):
        cells.tight[target, row] = cells.tight[source, row]
        for k in range(width):
            cells.frames[unsigned(target), row, k] = cells.frames[unsigned(source), row, k]
    cells.wear[target] = cells.wear[source]
