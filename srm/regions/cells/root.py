"""A new stack of cells, which holds the whole domain."""

import functools
import itertools

import numpy as np

from srm.regions.cells.arithmetic import PRIME
from srm.regions.cells.domain import Domain, fractions
from srm.regions.cells.tables import MAX_VERTICES, NO_ROW, Cells
from srm.regions.tasks import Method
from srm.support.jit import Array

_TOLERANCE = 2.0**-34


def new_stack(domain: Domain, width: int, method: Method, free_slots: int) -> tuple[Cells, int]:
    """Return a stack whose first slots are the domain's faces, and the cell that they enclose."""
    exact = method == Method.FRACTIONS
    by_vertices = method == Method.VERTICES
    number = object if exact else np.float64
    faces = _faces(tuple(domain.finite.tolist()), width)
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
    cells.shadows[: len(faces)] = faces % PRIME
    if by_vertices:
        _add_corners(cells, root)
    else:  # the vertex is the origin, and the edges run along the axes
        bounded_below = 1 + np.flatnonzero(domain.finite)
        cells.frames[root] = fractions(np.eye(width)) if exact else np.eye(width)
        cells.tight[root] = NO_ROW
        cells.tight[root, bounded_below] = np.arange(len(bounded_below))
    return cells, root


@functools.lru_cache(maxsize=8)
def _faces(finite_ends: tuple[int, ...], width: int) -> Array:
    """Return the forms x for each lower end, 1 − x for each upper end, and last the constant 1."""
    one, *coordinates = np.eye(width, dtype=np.int64)
    axes = list(zip(coordinates, finite_ends, strict=False))
    lower = [x for x, ends in axes if ends >= 1]
    upper = [one - x for x, ends in axes if ends == 2]
    return np.array([*lower, *upper, one])


@functools.cache
def _unit_cube(dimensions: int) -> tuple[Array, Array]:
    """Return its corners as columns, and the faces through each corner as bits."""
    corners = np.array(list(itertools.product((0, 1), repeat=dimensions)))
    return corners.T, np.hstack([1 - corners, corners]) @ (1 << np.arange(2 * dimensions))


def _add_corners(cells: Cells, root: int) -> None:
    corners, planes = _unit_cube(cells.rows.shape[1] - 1)
    cells.plane_bits[:root] = 1 << np.arange(root)
    cells.vertex_counts[root] = len(planes)
    cells.frames[root, 1:, : len(planes)] = corners
    cells.tight[root, : len(planes)] = planes
