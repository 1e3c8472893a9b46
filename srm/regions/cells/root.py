"""A new stack of cells, which holds the whole domain."""

import itertools

import numpy as np

from srm.regions.cells.tables import MAX_VERTICES, NO_ROW, Cells
from srm.regions.domain import Domain, fractions, shadows
from srm.regions.tasks import Method

_TOLERANCE = 2.0**-34


def new_stack(domain: Domain, width: int, method: Method, free_slots: int) -> tuple[Cells, int]:
    """Return a stack whose first slots are the domain's faces, and the cell that they enclose."""
    exact = method == Method.FRACTIONS
    by_vertices = method == Method.VERTICES
    number = object if exact else np.float64
    identity = np.eye(width, dtype=np.int64)
    bounded_below = 1 + np.flatnonzero(domain.finite >= 1)
    bounded_above = 1 + np.flatnonzero(domain.finite == 2)
    one = identity[0]
    faces = np.vstack([identity[bounded_below], one - identity[bounded_above], one])
    root = len(faces) - 1
    slots = len(faces) + free_slots
    columns = MAX_VERTICES if by_vertices else width
    cells = Cells(
        rows=np.zeros((slots, width), number),
        shadows=np.zeros((slots, width), np.int64),
        sizes=np.ones(slots),
        parents=np.arange(-1, slots - 1),
        notes=np.full((slots, 2), NO_ROW),
        frames=np.zeros((slots, width, columns), number),
        tight=np.empty((slots, columns), np.int64),
        vertex_counts=np.zeros(slots, np.int64),
        plane_bits=np.zeros(slots, np.int64),
        wear=np.zeros(slots),
        test=np.zeros((1, width), number),
        test_shadows=np.zeros((1, width), np.int64),
        test_values=np.zeros(columns, number),
        found=np.zeros(2, np.int64),
        scratch=np.zeros((max(width, MAX_VERTICES) + 1, width), np.int64),
        by_vertices=by_vertices,
        bounded=domain.bounded,
        tolerance=0.0 if exact else _TOLERANCE,
    )
    cells.rows[: len(faces)] = faces.tolist()  # Python's integers, since fractions outgrow NumPy's
    cells.shadows[: len(faces)] = shadows(faces * 1.0)
    if by_vertices:
        _add_corners(cells, root)
    else:  # the vertex is the origin, and the edges run along the axes
        cells.frames[root] = fractions(identity * 1.0) if exact else identity
        cells.tight[root] = NO_ROW
        cells.tight[root, bounded_below] = np.arange(len(bounded_below))
    return cells, root


def _add_corners(cells: Cells, root: int) -> None:
    """Give the root cell the vertices of the unit cube."""
    corners = np.array(list(itertools.product((0, 1), repeat=cells.rows.shape[1] - 1)))
    bits = 1 << np.arange(root)
    cells.plane_bits[:root] = bits
    cells.vertex_counts[root] = len(corners)
    cells.frames[root, 1:, : len(corners)] = corners.T
    cells.tight[root, : len(corners)] = np.hstack([1 - corners, corners]) @ bits
