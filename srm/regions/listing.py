"""The regions themselves, and the Lipschitz constant that follows from them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from srm._model.model import Model
from srm._network.network import Network
from srm.errors import InputError
from srm.regions.arguments import BUDGET, check_budget, prepare
from srm.regions.cells.domain import Domain
from srm.regions.pieces import Region
from srm.regions.problem import MAY_JUMP, Problem
from srm.regions.search import Search, explore
from srm.support import checks
from srm.support.checks import Array


def _region(problem: Problem, domain: Domain, pattern: Array, rows: Array, forms: Array) -> Region:
    normals, limits = domain.in_points(rows)
    matrix, offset = domain.in_points(forms)
    return Region(
        normals=-normals,
        limits=limits,
        matrix=matrix * problem.output_gain[:, None],
        offset=offset * problem.output_gain + problem.output_origin,
        box=(domain.low, domain.high),
        _problem=problem,
        _pattern=pattern,
    )


def walk_regions(problem: Problem, domain: Domain, budget: float) -> Iterator[tuple[Region, Array]]:
    """Yield each convex cell, with the faces across which a firing time may jump."""
    count = 0
    for found, _ in explore(Search(problem, domain, cells=True)):
        count += found.total
        check_budget(budget, count)
        for pattern, rows, forms in found.cells:
            rows = rows[rows[:, 1:-1].any(axis=1)]  # a constant row is no face
            risky = np.flatnonzero((rows[:, -1] == MAY_JUMP) & problem.may_jump)
            yield _region(problem, domain, pattern, rows[:, :-1], forms), risky


def iter_regions(
    thing: Model | Network, domain: Any = None, *, through: Any = None, budget: float = BUDGET
) -> Iterator[Region]:
    """List the convex regions that tile the domain, without holding them all in memory.

    With inhibition, one causal pattern may take several convex regions.

    Args:
        thing: A network or a model, as for `count_regions`.
        domain: (low, high), as for `count_regions`.
        through: Two or three inputs that span a slice, as for `count_regions`.
        budget: The most convex cells to visit. More raise a `LimitError`.

    Returns:
        An iterator of `Region`. On a slice, their coordinates are (s, t).

    Example:
        >>> populations = {"in": srm.Input(2), "out": srm.Neurons(1, threshold=1.0)}
        >>> net = srm.Network(populations, [srm.Projection("in", "out", [[1.0, 1.0]])])
        >>> sorted(region.matrix.tolist() for region in srm.regions.iter_regions(net))
        [[[0.0, 1.0]], [[0.5, 0.5]], [[1.0, 0.0]]]
    """
    return (region for region, _ in walk_regions(*prepare(thing, domain, through), budget))


def region_at(thing: Model | Network, x: Any) -> Region:
    """Find a convex region around one input. This needs no search, so any dimension will do.

    Args:
        thing: A network or a model, as for `count_regions`.
        x: One input: spike times for a network, or values for a model.

    Returns:
        The region in the whole input space, with its affine map and its pattern.

    Example:
        >>> populations = {"in": srm.Input(2), "out": srm.Neurons(1, threshold=1.0)}
        >>> net = srm.Network(populations, [srm.Projection("in", "out", [[1.0, 1.0]])])
        >>> region = srm.regions.region_at(net, [0.0, 0.5])
        >>> region.matrix, region.offset
        (array([[0.5, 0.5]]), array([0.5]))
    """
    problem, _ = prepare(thing, (0, 0), None)
    x = checks.constant(x, "the input").ravel()
    if len(x) != len(problem.gain):
        raise InputError(f"one input has {len(problem.gain)} values, not {len(x)}")
    checks.memory(32 * problem.values_per_input * len(x), "the faces of this region")
    pattern, rows, forms = problem.piece(x)
    rows = rows[rows[:, 1:].any(axis=1)]
    forms = forms * problem.output_gain[:, None]
    return Region(
        normals=-rows[:, 1:],
        limits=rows[:, 0],
        matrix=forms[:, 1:],
        offset=forms[:, 0] + problem.output_origin,
        box=(np.full(len(x), -np.inf), np.full(len(x), np.inf)),
        _problem=problem,
        _pattern=pattern,
    )


def lipschitz_constant(
    thing: Model | Network,
    domain: Any = None,
    norm: float = 2,
    *,
    through: Any = None,
    budget: float = BUDGET,
) -> float:
    """Find how much the outputs can change for a given change of the inputs.

    Args:
        thing: A network or a model, as for `count_regions`.
        domain: (low, high), as for `count_regions`.
        norm: 1, 2 or inf. On a slice it must be 2, and distances are those between the inputs.
        through: Two or three inputs that span a slice, as for `count_regions`.
        budget: The most convex cells to visit. More raise a `LimitError`.

    Returns:
        The least L with ‖f(x) − f(y)‖ ≤ L·‖x − y‖ in the domain, or inf if an output jumps.

    Example:
        >>> populations = {"in": srm.Input(2), "out": srm.Neurons(1, threshold=1.0)}
        >>> net = srm.Network(populations, [srm.Projection("in", "out", [[1.0, 1.0]])])
        >>> srm.regions.lipschitz_constant(net)
        1.0
    """
    problem, box = prepare(thing, domain, through)
    norm = checks.number(norm, "norm", "a number")
    if norm not in ((1, 2, np.inf) if through is None else (2,)):
        raise InputError(f"norm must be 1, 2 or inf, and 2 on a slice, not {norm:g}")
    directions = _orthonormal_directions(box)
    steepest = 0.0
    silent_sets = set()  # of outputs; if there are two, some output jumps to "never"
    for region, risky in walk_regions(problem, box, budget):
        silent_sets.add(np.isinf(region.offset).tobytes())
        if len(silent_sets) > 1 or any(_jumps(problem, box, region, face) for face in risky):
            return math.inf
        if directions.size:
            steepest = max(steepest, float(np.linalg.norm(region.matrix @ directions, norm)))
    return steepest


def _orthonormal_directions(domain: Domain) -> Array:
    """Return, as columns, steps within the domain that are orthonormal in the input space."""
    directions = np.eye(len(domain.low))[:, domain.axes]
    if domain.through is None:
        return directions
    in_inputs = (domain.through[1:] - domain.through[0]).T @ directions
    return directions @ np.linalg.inv(np.linalg.qr(in_inputs)[1])


def _jumps(problem: Problem, domain: Domain, region: Region, face: int) -> bool:
    """Compare the maps on the two sides of a face, at its centre."""
    point, radius = region.centre(face)
    if radius <= 1e-9 * problem.unit:
        return False
    beyond = point + 1e-6 * radius * region.normals[face] / np.linalg.norm(region.normals[face])
    forms = problem.piece(domain.embed(beyond))[2]
    outside = (
        forms @ np.append(1, domain.embed(point))
    ) * problem.output_gain + problem.output_origin
    return not np.allclose(region(point), outside, rtol=1e-9, atol=1e-7 * radius)
