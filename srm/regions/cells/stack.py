"""What both walkers do with cells: place a form, split, branch, go back, and report."""

from srm.regions.cells import simplex, vertices
from srm.regions.cells.arithmetic import minus
from srm.regions.cells.tables import NO_ROW, Cells, Leaves, Trail
from srm.support.jit import Array, helper, subroutine, unsigned


@helper
def side(cells: Cells, cell: int, size: float, shadowed: bool) -> int:
    """Place the test form. Unless the rows and the test are `shadowed`, a tie is a DOUBT."""
    if cells.by_vertices:
        return vertices.side(cells, cell, size, shadowed)
    return simplex.side(cells, cell, size, shadowed)


@subroutine
def split(cells: Cells, cell: int, size: float, note: tuple[int, int]) -> bool:
    """Cut by a form that lies on BOTH sides: cell + 1 is below it, and cell + 2 above.

    Their notes are `note`, reversed below. Returns False if they have too many vertices.
    """
    lower, upper = unsigned(cell + 1), unsigned(cell + 2)
    for k in range(unsigned(cells.rows.shape[1])):
        cells.rows[lower, k], cells.rows[upper, k] = -cells.test[0, k], cells.test[0, k]
    cells.parents[lower] = cells.parents[upper] = cell
    cells.sizes[lower] = cells.sizes[upper] = size
    cells.notes[lower, 1], cells.notes[lower, 0] = cells.notes[upper, 0], cells.notes[upper, 1] = (
        note
    )
    if cells.by_vertices:
        return vertices.split(cells, cell, cell + 1, cell + 2)
    for k in range(cells.rows.shape[1] if cells.tolerance else 0):
        shadow = cells.test_shadows[0, k]
        cells.shadows[lower, k], cells.shadows[upper, k] = minus(0, shadow), shadow
    for part in (cell + 1, cell + 2):
        simplex.copy(cells, cell, part)
        simplex.pivot(cells, part, cells.found[0], part)
    return True


@subroutine
def duplicate(cells: Cells, source: int, target: int) -> int:
    """Make `target` the same cell as `source`, with a row that always holds, and return it."""
    for k in range(cells.rows.shape[1]):
        cells.rows[target, k] = cells.shadows[target, k] = 1 if k == 0 else 0
    cells.parents[target], cells.sizes[target] = source, 1.0
    cells.notes[target, 0] = cells.notes[target, 1] = NO_ROW
    if cells.by_vertices:
        vertices.copy(cells, source, target)
    else:
        simplex.copy(cells, source, target)
    return target


@helper
def fork(cells: Cells, cell: int) -> None:
    """Prepare a choice between two ways to go on in the same cell."""
    duplicate(cells, cell, cell + 1)
    duplicate(cells, cell, cell + 2)


@helper
def choose(trail: Trail, depth: int, cell: int, place: tuple[int, int, int, int]) -> bool:
    """Note a choice between cell + 2 and then cell + 1. Return whether to take the second now."""
    at = unsigned(depth)
    trail.saved[at, 0] = cell + 1
    trail.saved[at, 1], trail.saved[at, 2], trail.saved[at, 3], trail.saved[at, 4] = place
    return trail.path[at] == 1


@helper
def go_back(trail: Trail, depth: int) -> int:
    """Turn to the latest second branch, and return the depth after it, or 0 if there is none."""
    while depth > trail.floor and trail.path[unsigned(depth - 1)]:
        depth -= 1
        trail.path[unsigned(depth)] = 0
    if depth <= trail.floor:
        return 0
    trail.path[unsigned(depth - 1)] = 1
    return depth


@subroutine
def report(cells: Cells, cell: int, pattern: Array, leaves: Leaves, index: int) -> bool:
    """Write a final cell's pattern and rows. Return whether there is room for another."""
    for k in range(leaves.patterns.shape[1]):
        leaves.patterns[index, k] = pattern[k]
    end, width = leaves.ends[index], cells.rows.shape[1]
    while cell != NO_ROW and len(leaves.rows):
        for k in range(width):
            leaves.rows[end, k] = cells.rows[cell, k]
        leaves.rows[end, width] = cells.notes[cell, 0]
        cell, end = cells.parents[cell], end + 1
    leaves.ends[index + 1] = end
    return index + 2 < len(leaves.ends) and end <= max(len(leaves.rows) - len(cells.rows), 0)
