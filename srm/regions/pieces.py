"""One convex region, with its map."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from srm.errors import LimitError
from srm.support.checks import Array, real_array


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
        """An interior point. A region that is thinner than rounding has none: `LimitError`."""
        point, radius = self.centre()
        if not (radius > 0 and (self.normals @ point < self.limits).all()):
            raise LimitError("this region is too thin for a float64 point to be found in it")
        return point

    def centre(self, face: int | None = None) -> tuple[Array, float]:
        """Return a ball's centre and radius, in the region or one of its faces, near the origin."""
        from scipy.optimize import linprog  # slow to import

        sizes = np.abs(self.normals).max(axis=1, initial=0)
        lengths = sizes * np.linalg.norm(self.normals / sizes[:, None], axis=1)
        rows = np.column_stack([self.normals / lengths[:, None], np.ones(len(lengths))])
        low, high = self.box
        unit = min(self._pattern[0].unit, float((high - low).max()) or np.inf)
        limits, on = self.limits / lengths / unit, np.arange(len(rows)) == face
        rows[on, -1] = 0
        goal, tight = -np.eye(rows.shape[1])[-1], {"primal_feasibility_tolerance": 1e-10}
        for reach, enough in ((1e3, 1e-6), (np.inf, 0)):
            free = [
                (a / unit,) * 2 if a == b else (-reach, reach)
                for a, b in zip(low, high, strict=True)
            ]
            best = linprog(
                goal,
                rows[~on],
                limits[~on],
                rows[on],
                limits[on],
                [*free, (None, 1)],
                options=tight,
            )
            if best.success and best.x[-1] > enough:
                return best.x[:-1] * unit, best.x[-1] * unit
        return np.zeros(len(low)), 0.0

    def __call__(self, x: Array) -> Array:
        """Apply the region's map."""
        return real_array(x, "x") @ self.matrix.T + self.offset
