"""One convex region, with its map."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from srm.errors import LimitError
from srm.regions.problem import Problem
from srm.support.checks import Array, real_array


@dataclass(frozen=True, eq=False)
class Region:
    """A convex set of inputs on which the network is one affine map. Calling it applies that map.

    Attributes:
        normals: (faces, inputs). The region is where `normals @ x < limits`.
        limits: (faces,).
        matrix: (outputs, inputs). In the region, the flat outputs are `matrix @ x + offset`.
        offset: (outputs,), with inf for a neuron that does not fire.
        box: The low and high ends of the domain.

    Example:
        >>> region = srm.regions.region_at(srm.theorems.minimum(2), [0.0, 5.0])
        >>> region([0.0, 6.0])
        array([0.25])
        >>> region.pattern
        {'out': [frozenset({('in', 0)})]}
    """

    normals: Array
    limits: Array
    matrix: Array
    offset: Array
    box: tuple[Array, ...] = field(repr=False)
    _problem: Problem = field(repr=False)
    _pattern: Array = field(repr=False)

    @cached_property
    def pattern(self) -> dict[str, Any]:
        """What each neuron does in the region, as `pattern[population][neuron]`.

        For a network, that is the set of (population, neuron) pairs whose spikes arrive before it
        fires. For a converted model, it is whether a ReLU is active, or a pool's largest member.
        """
        return self._problem.named(self._pattern)

    @cached_property
    def point(self) -> Array:
        """An interior point. A region that is thinner than rounding has none: `LimitError`."""
        point, radius = self.centre()
        if not (radius > 0 and (self.normals @ point < self.limits).all()):
            raise LimitError("this region is too thin for a float64 point to be found in it")
        return point

    def centre(self, face: int | None = None) -> tuple[Array, float]:
        """Find a ball in the region, near the origin if possible.

        Args:
            face: A row of `normals`, to put the centre on that face.

        Returns:
            The centre and the radius, which is 0 if no ball was found.
        """
        from scipy.optimize import linprog  # slow to import

        sizes = np.abs(self.normals).max(axis=1, initial=0)
        lengths = sizes * np.linalg.norm(self.normals / sizes[:, None], axis=1)
        rows = np.column_stack([self.normals / lengths[:, None], np.ones(len(lengths))])
        low, high = self.box
        unit = min(self._problem.unit, float((high - low).max()) or np.inf)
        limits = self.limits / lengths / unit
        on = np.arange(len(rows)) == face
        rows[on, -1] = 0
        goal = -np.eye(rows.shape[1])[-1]  # the unknowns are the centre and then the radius
        tight = {"primal_feasibility_tolerance": 1e-10}
        for reach, enough in ((1e3, 1e-6), (np.inf, 0)):
            free = [
                (a / unit,) * 2 if a == b else (-reach, reach)
                for a, b in zip(low, high, strict=True)
            ]
            best = linprog(
                goal,
                A_ub=rows[~on],
                b_ub=limits[~on],
                A_eq=rows[on],
                b_eq=limits[on],
                bounds=[*free, (None, 1)],
                options=tight,
            )
            if best.success and best.x[-1] > enough:
                return best.x[:-1] * unit, best.x[-1] * unit
        return np.zeros(len(low)), 0.0

    def __call__(self, x: Array) -> Array:
        """Return the outputs of the region's map for one flat input `x`, or for a batch."""
        return real_array(x, "x") @ self.matrix.T + self.offset
