"""The regions themselves, and the Lipschitz constant that follows from them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from srm._model.model import Model
from srm._network.network import Network
from srm.errors import InputError
from srm.regions.arguments import BUDGET, check_budget, prepare
from srm.regions.domain import Domain
from srm.regions.pieces import Region
from srm.regions.search import Search, explore
from srm.regions.spiking.walk import MAY_JUMP
from srm.support import checks
from srm.support.checks import Array


def _region(problem: Any, domain: Domain, pattern: Array, rows: Array, forms: Array) -> Region:
    normals, limits = domain.in_points(rows)
    matrix, offset = domain.in_points(forms)
    matrix, offset = (
        matrix * problem.output_gain[:, None],
        offset * problem.output_gain + problem.output_origin,
    )
    return Region(-normals, limits, matrix, offset, (domain.low, domain.high), (problem, pattern))


def walk_regions(problem: Any, domain: Domain, budget: float) -> Iterator[tuple[Region, Array]]:
    """Yield each convex cell, with the faces across which a firing time may jump."""
    count = 0
    for found, _ in explore(Search(problem, domain, cells=True)):
        check_budget(budget, count := count + found.total)
        for pattern, rows, forms in found.cells:
            rows = rows[rows[:, 1:-1].any(axis=1)]
            risky = np.flatnonzero((rows[:, -1] == MAY_JUMP) & problem.may_jump)
            yield _region(problem, domain, pattern, rows[:, :-1], forms), risky


def iter_regions(
    thing: Model | Network, domain: Any = None, *, through: Any = None, budget: float = BUDGET
) -> Iterator[Region]:
    """Yield convex regions that tile the domain. With inhibition, several may share a pattern."""
    return (region for region, _ in walk_regions(*prepare(thing, domain, through), budget))


def region_at(thing: Model | Network, x: Any) -> Region:
    """Return a convex region around one input, in the whole input space, with its map."""
    problem, _ = prepare(thing, (0, 0), None)
    x = checks.constant(x, "the input").ravel()
    if len(x) != len(problem.gain):
        raise InputError(f"one input has {len(problem.gain)} values, not {len(x)}")
    rows = sum(problem.sizes.values()) + problem.synapse_count * problem.repeats
    checks.memory(32 * rows * len(x), "the faces of this region")
    pattern, rows, forms = problem.piece(x)
    rows, forms = rows[rows[:, 1:].any(axis=1)], forms * problem.output_gain[:, None]
    box, offset = (
        tuple(np.full((2, len(x)), [[-np.inf], [np.inf]])),
        forms[:, 0] + problem.output_origin,
    )
    return Region(-rows[:, 1:], rows[:, 0], forms[:, 1:], offset, box, (problem, pattern))


def lipschitz_constant(
    thing: Model | Network,
    domain: Any = None,
    norm: float = 2,
    *,
    through: Any = None,
    budget: float = BUDGET,
) -> float:
    """Return the least L with ‖f(x) − f(y)‖ ≤ L·‖x − y‖ in the domain, or inf if the map jumps.

    `norm` is 1, 2 or inf. On a slice it must be 2, and distances are those of the inputs.
    """
    problem, box = prepare(thing, domain, through)
    norm = checks.number(norm, "norm", "a number")
    if norm not in ((1, 2, np.inf) if through is None else (2,)):
        raise InputError(f"norm must be 1, 2 or inf, and 2 on a slice, not {norm:g}")
    lengths = np.eye(len(box.low))[:, box.axes]
    if box.through is not None:
        lengths = lengths @ np.linalg.inv(
            np.linalg.qr((box.through[1:] - box.through[0]).T @ lengths)[1]
        )
    steepest, silences = 0.0, set()
    for region, risky in walk_regions(problem, box, budget):
        silences.add(np.isinf(region.offset).tobytes())
        if len(silences) > 1 or any(_jumps(problem, box, region, face) for face in risky):
            return math.inf
        steepest = max(
            steepest, float(np.linalg.norm(region.matrix @ lengths, norm)) if lengths.size else 0
        )
    return steepest


def _jumps(problem: Any, domain: Domain, region: Region, face: int) -> bool:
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
