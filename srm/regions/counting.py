"""Counting regions: exactly, or from samples."""

import math
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from srm._model.model import Model
from srm._network.network import Network
from srm.errors import InputError
from srm.regions.arguments import BUDGET, check_budget, prepare
from srm.regions.search import Search, digests, explore
from srm.support import checks
from srm.support.parallel import Progress, workers_for

_SAMPLE_VALUES = 1 << 22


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
    if not isinstance(maps, bool | np.bool_):
        raise InputError(f"maps must be True or False, not {maps!r}")
    problem, box = prepare(thing, domain, through)
    search, count = Search(problem, box, maps=maps), 0
    patterns, distinct = set[bytes](), set[bytes]()
    with (
        workers_for(search, threads, executor) as workers,
        closing(explore(search, *workers)) as pieces,
    ):
        for found, share in pieces:
            check_budget(budget, count := count + found.total)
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
