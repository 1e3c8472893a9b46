"""Where regions are counted: a box, all of space, or a slice, in coordinates of its own."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from srm.errors import InputError
from srm.regions.cells.arithmetic import POWERS, PRIME, shadows_of
from srm.support import checks
from srm.support.checks import Array

fractions: Any = np.frompyfunc(Fraction, 1, 1)


def shadows(values: Array) -> Array:
    """Return the exact residues of floats or fractions. That of inf is -1."""
    if values.dtype != object:
        return shadows_of(checks.for_kernels(values).ravel(), POWERS).reshape(values.shape)
    flat = [
        -1 if v == np.inf else v and v.numerator * pow(v.denominator, -1, PRIME) % PRIME
        for v in values.flat
    ]
    return np.array(flat, np.int64).reshape(values.shape)


def floats(values: Array) -> Array:
    """Return floats or fractions as floats."""
    return values.astype(np.float64, copy=False)


@dataclass(frozen=True, eq=False)
class Domain:
    """A box of *points*: inputs, or with `through` the (s, t) of a + s·(b − a) + t·(c − a)."""

    low: Array  # (axes,) may be -inf
    high: Array  # (axes,) may be inf
    through: Array | None  # (axes + 1, inputs) a, b and perhaps c
    unit: float  # the length of an unbounded axis's coordinate

    @classmethod
    def of(cls, bounds: Any, through: Any, size: int, unit: float) -> "Domain":
        if isinstance(through, Mapping | Set):
            raise InputError("through must be a list of inputs, in order")
        if through is not None:
            through = through if np.iterable(through) else [through]
            through = checks.constant(
                [checks.real_array(point, "through").ravel() for point in through], "through"
            )
            if len(through) < 2 or through.shape[1] != size:
                raise InputError(f"through needs two or more inputs of {size} values each")
            size = len(through) - 1
            if np.linalg.matrix_rank(through[1:] - through[0]) < size:
                raise InputError("the inputs in through lie in a smaller slice; leave one out")
        if (
            isinstance(bounds, Mapping | Set)
            or not np.iterable(bounds)
            or len(bounds := [*bounds]) != 2
        ):
            raise InputError("the domain must be (low, high), each a number or one per input")
        ends = [checks.real_array(end, "the domain") for end in bounds]
        low, high = (
            np.full(
                size,
                checks.one_or_each(
                    end.ravel() if end.ndim else end, size, "a bound of the domain", "a number"
                ),
            )
            for end in ends
        )
        if (low > high).any() or (low == np.inf).any() or (high == -np.inf).any():
            raise InputError("the domain is empty: each low must be at most its high")
        if any(((abs(end) > 1e100) & np.isfinite(end)).any() for end in (low, high)):
            raise InputError("a finite bound of the domain is at most 1e100; for none, pass inf")
        return cls(low, high, through, unit)

    @cached_property
    def axes(self) -> Array:
        """The axes that are more than a point."""
        return np.flatnonzero(self.low < self.high)

    @cached_property
    def finite(self) -> Array:
        """How many ends each of those has. A coordinate runs from 0 to 1, from 0 on, or freely."""
        return np.isfinite([self.low, self.high])[:, self.axes].sum(axis=0)

    @cached_property
    def bounded(self) -> bool:
        """Whether every axis has both its ends."""
        return bool((self.finite == 2).all())

    @cached_property
    def points(self) -> Array:
        """The exact (axes, 1 + coordinates) forms of a point."""
        forms = np.zeros((len(self.low), 1 + len(self.axes)), object)
        forms[:, 0] = fractions(
            np.where(self.low > -np.inf, self.low, np.where(self.high < np.inf, self.high, 0))
        )
        for column, (axis, ends) in enumerate(zip(self.axes, self.finite, strict=True), 1):
            unit = Fraction(self.unit if self.high[axis] == np.inf else -self.unit)
            forms[axis, column] = Fraction(self.high[axis]) - forms[axis, 0] if ends == 2 else unit
        return forms

    def inputs(self, origin: Array, gain: Array) -> Array:
        """Return the exact forms of origin + gain·input."""
        forms = self.points.copy()
        if self.through is not None:
            corners = fractions(self.through)
            forms = (corners[1:] - corners[0]).T @ forms
            forms[:, 0] += corners[0]
        rows, columns = np.nonzero(forms)
        forms[rows, columns] *= fractions(gain)[rows]
        forms[:, 0] += fractions(origin)
        return forms

    def in_points(self, forms: Array) -> tuple[Array, Array]:
        """Return forms of the coordinates as a matrix and offsets for points."""
        points, count = self._floats, len(self.axes)
        matrix = np.zeros((len(forms), len(points)))
        matrix[:, self.axes] = forms[:, 1 : 1 + count] / points[self.axes, 1 + np.arange(count)]
        return matrix, forms[:, 0] - matrix @ points[:, 0]

    @cached_property
    def _floats(self) -> Array:
        return self.points.astype(np.float64)

    def embed(self, points: Array) -> Array:
        """Return the flat inputs of points."""
        if self.through is None:
            return points
        return self.through[0] + points @ (self.through[1:] - self.through[0])
