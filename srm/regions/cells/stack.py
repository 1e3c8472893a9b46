"""What both walks do with cells: find a form's side, split, copy, and report."""

from srm.regions.cells import simplex, vertices
from srm.regions.cells.arithmetic import minus
from srm.regions.cells.tables import NO_ROW, Cells, Leaves
from srm.support.jit import Array, helper, subroutine, unsigned


@helper
def side(cells: Cells, cell: int, size: float, shadowed: bool) -> int:
    """Return where the test form lies on a cell. Its rounding error is relative to `size`.

    Only shadows can prove a tie. Unless those of the rows and of the test are up to date
    (`shadowed`), a tie is a DOUBT.
    """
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
        cells.rows[lower, k] = -cells.test[0, k]
        cells.rows[upper, k] = cells.test[0, k]
    cells.parents[lower] = cells.parents[upper] = cell
    cells.sizes[lower] = cells.sizes[upper] = size
    cells.notes[upper, 0] = cells.notes[lower, 1] = note[0]
    cells.notes[upper, 1] = cells.notes[lower, 0] = note[1]
    if cells.by_vertices:
        return vertices.split(cells, cell, cell + 1, cell + 2)
    if cells.tolerance:
        for k in range(cells.rows.shape[1]):
            cells.shadows[lower, k] = minus(0, cells.test_shadows[0, k])
            cells.shadows[upper, k] = cells.test_shadows[0, k]
    for part in (cell + 1, cell + 2):
        simplex.copy(cells, cell, part)
        simplex.pivot(cells, part, cells.found[0], part)
    return True


@subroutine
def duplicate(cells: Cells, source: int, target: int) -> int:
    """Make `target` the same cell as `source`, with a row that always holds, and return it."""
    for k in range(cells.rows.shape[1]):
        cells.rows[target, k] = cells.shadows[target, k] = 1 if k == 0 else 0
    cells.parents[target] = source
    cells.sizes[target] = 1.0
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


@subroutine
def report(cells: Cells, cell: int, pattern: Array, leaves: Leaves, index: int) -> bool:
    """Write a final cell's pattern and rows. Return whether there is room for another."""
    for k in range(leaves.patterns.shape[1]):
        leaves.patterns[index, k] = pattern[k]
    end = leaves.ends[index]
    width = cells.rows.shape[1]
    while cell != NO_ROW and len(leaves.rows):
        for k in range(width):
            leaves.rows[end, k] = cells.rows[cell, k]
        leaves.rows[end, width] = cells.notes[cell, 0]
        cell = cells.parents[cell]
        end += 1
    leaves.ends[index + 1] = end
    return index + 2 < len(leaves.ends) and end <= max(len(leaves.rows) - len(cells.rows), 0)
