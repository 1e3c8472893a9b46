"""Linear regions of single-spike networks and of converted models, counted and listed exactly.

`domain` is (low, high), each a number or one per input, and may be infinite. It defaults to a
model's input range, or to all of space. With `through`, a list of inputs a, b and perhaps c, the
points are (s, t) for a + s·(b − a) + t·(c − a), and `domain` bounds those: by default, 0 to 1.
"""

import math
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from srm import checks
from srm._engine.regions.spike_walk import MAY_JUMP
from srm.checks import Array
from srm.cluster import workers_for
from srm.errors import InputError, LimitError
from srm.model import Model
from srm.network import Network, as_network
from srm.parallel import Progress
from srm.regions.domain import Domain
from srm.regions.pieces import Region
from srm.regions.relu import ReluProblem
from srm.regions.search import Search, digests, explore
from srm.regions.spiking import SpikingProblem
from srm.units import is_converted

BUDGET = 10**8
_SAMPLE_VALUES = 1 << 22
_converted: WeakKeyDictionary[Model, ReluProblem] = WeakKeyDictionary()


class RegionCount(NamedTuple):
    """`patterns` counts the `kind` named, and `maps` the distinct maps of the outputs.

    If not `exact`, they come from samples and are a lower bound.
    """

    kind: str
    patterns: int
    maps: int | None
    exact: bool
    upper_bound: int

    def __repr__(self) -> str:
        text = f"{self.patterns:,} {self.kind}"
        text += "" if self.maps is None else f", {self.maps:,} distinct output maps"
        bound = (
            f"{self.upper_bound:,}"
            if self.upper_bound < 10**12
            else f"10^{math.ceil(math.log10(self.upper_bound))}"
        )
        label = "Exactly" if self.exact else "A lower bound from samples:"
        return f"{label} {text} (at most {bound} for this shape)"


def prepare(thing: Model | Network, domain: Any, through: Any) -> tuple[Any, Domain]:
    """Return the problem and the domain that the arguments of this module describe."""
    if isinstance(thing, Model) and is_converted(thing):
        problem: Any = _converted[thing] if thing in _converted else ReluProblem(thing)
        _converted[thing] = problem
    else:
        problem = SpikingProblem(thing if isinstance(thing, Model) else as_network(thing))
    if domain is None:
        domain = (-np.inf, np.inf) if through is None else (0, 1)
        if isinstance(thing, Model) and through is None:
            ends = [
                [np.full(math.prod(e.shape), end) for end in (e.low, e.high)]
                for e in thing.encoders
            ]
            domain = np.hstack(ends)
    return problem, Domain.of(
        domain, through, len(problem.gain), problem.unit if through is None else 1.0
    )


def _within(budget: float, count: int) -> None:
    if count > checks.number(budget, "budget", "> 0"):
        raise LimitError(
            f"there are more than {budget:,.0f} cells, so the count was stopped; raise the budget, "
            "shrink the domain, or get a lower bound from sample_regions"
        )


def count_regions(
    thing: Model | Network,
    domain: Any = None,
    threads: int | None = None,
    *,
    through: Any = None,
    maps: bool = False,
    budget: float = BUDGET,
    executor: Any = None,
    progress: Progress | None = None,
) -> RegionCount:
    """Count the patterns that hold on an open set, and with `maps` the distinct output maps.

    They are a network's causal patterns, or the activation patterns of a converted model's source.
    More than `budget` cells raise a `LimitError`. `executor` spreads the work over other machines.
    """
    problem, box = prepare(thing, domain, through)
    search, count = Search(problem, box, maps=maps), 0
    patterns, distinct = set[bytes](), set[bytes]()
    with (
        workers_for(search, threads, executor) as workers,
        closing(explore(search, *workers)) as pieces,
    ):
        for found, share in pieces:
            _within(budget, count := count + found.total)
            patterns |= found.patterns
            distinct |= found.maps
            if progress:
                progress(share)
    count = len(patterns) if problem.repeats else count
    return RegionCount(
        problem.kind,
        count,
        len(distinct) if maps else None,
        True,
        problem.upper_bound(len(box.axes)),
    )


def sample_regions(
    thing: Model | Network,
    domain: Any = None,
    samples: int = 100_000,
    *,
    through: Any = None,
    seed: int = 0,
) -> RegionCount:
    """Return a lower bound: the patterns that uniform samples of a bounded domain meet."""
    problem, box = prepare(thing, domain, through)
    if (box.finite < 2).any():
        raise InputError("sampling needs a bounded domain")
    rng, seen = np.random.default_rng(checks.integer(seed, "seed", 0)), set[bytes]()
    size = sum(problem.sizes.values()) + problem.synapse_count * problem.repeats
    for start in range(0, checks.integer(samples, "samples"), chunk := _SAMPLE_VALUES // size + 1):
        points = rng.uniform(box.low, box.high, (min(chunk, samples - start), len(box.low)))
        patterns = problem.patterns(box.embed(points))
        seen |= digests(
            np.packbits(patterns, axis=1) if problem.repeats or problem.widest < 3 else patterns
        )
    return RegionCount(problem.kind, len(seen), None, False, problem.upper_bound(len(box.axes)))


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
        _within(budget, count := count + found.total)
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
    if norm not in ((1, 2, np.inf) if through is None else (2,)):
        raise InputError(f"norm must be 1, 2 or inf, and 2 on a slice, not {norm}")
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
