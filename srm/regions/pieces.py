"""One convex region, with its map."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from srm.checks import Array
from srm.errors import LimitError


@dataclass(frozen=True, eq=False)
class Region:
    """Where `normals @ x < limits`, the flat outputs are `matrix @ x + offset`; inf if silent.

    For a network, `pattern[population][neuron]` is the causal set, of (population, neuron) pairs.
    For a converted model, it is whether the ReLU is active, or which member of a pool is largest.
    """

    normals: Array
    limits: Array
    matrix: Array
    offset: Array
    box: tuple[Array, ...] = field(repr=False)
    _pattern: tuple[Any, Array] = field(repr=False)

    @cached_property
    def pattern(self) -> dict[str, Any]:
        problem, pattern = self._pattern
        return problem.named(pattern)

    @cached_property
    def point(self) -> Array:
        """An interior point: the centre of the largest ball, of radius at most 1."""
        point, radius = self.centre()
        if not radius > 0:
            raise LimitError("this region is too thin for a float64 point to be found in it")
        return point

    def centre(self, face: int | None = None) -> tuple[Array, float]:
        """Return a ball's centre and radius, in the region or in one of its faces."""
        from scipy.optimize import linprog  # slow to import

        lengths = np.linalg.norm(self.normals, axis=1)
        rows = np.column_stack([self.normals / lengths[:, None], np.ones(len(lengths))])
        limits, on = self.limits / lengths, np.arange(len(rows)) == face
        rows[on, -1] = 0
        fixed = [
            (low, high) if low == high else (None, None)
            for low, high in zip(*self.box, strict=True)
        ]
        goal, tight = -np.eye(rows.shape[1])[-1], {"primal_feasibility_tolerance": 1e-10}
        best = linprog(
            goal, rows[~on], limits[~on], rows[on], limits[on], [*fixed, (None, 1)], options=tight
        )
        return (best.x[:-1], best.x[-1]) if best.success else (rows[0, :-1], 0.0)

    def __call__(self, x: Array) -> Array:
        """Apply the region's map."""
        return np.asarray(x) @ self.matrix.T + self.offset
