"""Counting regions: exactly, or from samples."""

import math
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from srm._model.model import Model
from srm._network.network import Network
from srm.errors import InputError
from srm.regions.arguments import BUDGET, check_budget, prepare
from srm.regions.search import Search, explore
from srm.support import checks
from srm.support.parallel import Progress, workers_for

_SAMPLE_VALUES = 1 << 22


class RegionCount(NamedTuple):
    """The result of `count_regions` or `sample_regions`.

    Attributes:
        kind: "causal patterns" for a spiking network, "activation patterns" for a converted model.
        patterns: How many of those there are.
        maps: How many distinct affine maps give the outputs, or None if that was not asked.
        exact: False if the count comes from samples, and so is only a lower bound.
        upper_bound: The most patterns that any network of this shape can have.

    Example:
        >>> count = srm.count_regions(srm.theorems.minimum(3))
        >>> count.patterns, count.exact
        (7, True)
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
    """Count a network's linear regions exactly.

    A spiking network's regions are its causal patterns: which spikes reach each neuron before it
    fires. A converted model's are the activation patterns of the ReLU network that it came from.
    Only patterns that hold on an open set count, so borders do not.

    Args:
        thing: A single-spike `Network` with `Linear()` responses, or a `Model`.
        domain: (low, high), each a number or one per input, and perhaps infinite. By default it is
            a model's input range, or all of space.
        threads: How many to use; by default, one per core.
        through: Inputs [a, b] or [a, b, c], to look only at the line or plane through them. Its
            points are (s, t) for a + s·(b − a) + t·(c − a), and `domain` bounds those: by
            default, from 0 to 1.
        maps: Whether to count the distinct affine maps of the outputs too.
        budget: The most convex cells to visit. More raise a `LimitError`.
        executor: A Dask client or a `concurrent.futures` executor, in place of `threads`.
        progress: A function that is called with the share of the work that is done.

    Returns:
        The counts, and an upper bound for the network's shape.

    Example:
        >>> populations = {"in": srm.Input(2), "out": srm.Neurons(1, threshold=1.0)}
        >>> net = srm.Network(populations, [srm.Projection("in", "out", [[1.0, 1.0]])])
        >>> srm.count_regions(net)
        Exactly 3 causal patterns (at most 3 for this shape)
    """
    if not isinstance(maps, bool | np.bool_):
        raise InputError(f"maps must be True or False, not {maps!r}")
    problem, box = prepare(thing, domain, through)
    search = Search(problem, box, maps=maps)
    cells = 0
    patterns: set[bytes] = set()
    distinct_maps: set[bytes] = set()
    with (
        workers_for(search, threads, executor) as workers,
        closing(explore(search, *workers)) as pieces,
    ):
        for found, share in pieces:
            cells += found.total
            check_budget(budget, cells)
            patterns |= found.patterns
            distinct_maps |= found.maps
            if progress:
                progress(share)
    return RegionCount(
        kind=problem.kind,
        patterns=len(patterns) if problem.repeats else cells,
        maps=len(distinct_maps) if maps else None,
        exact=True,
        upper_bound=problem.upper_bound(len(box.axes)),
    )


def sample_regions(
    thing: Model | Network,
    domain: Any = None,
    samples: int = 100_000,
    *,
    through: Any = None,
    seed: int = 0,
) -> RegionCount:
    """Count the patterns that random inputs meet, for a network too large to count exactly.

    Args:
        thing: A network or a model, as for `count_regions`.
        domain: (low, high), as for `count_regions`, but bounded.
        samples: How many inputs to draw, uniformly from the domain.
        through: Two or three inputs that span a slice, as for `count_regions`.
        seed: The same seed draws the same inputs.

    Returns:
        A lower bound on the number of patterns.

    Example:
        >>> populations = {"in": srm.Input(2), "out": srm.Neurons(1, threshold=1.0)}
        >>> net = srm.Network(populations, [srm.Projection("in", "out", [[1.0, 1.0]])])
        >>> srm.regions.sample_regions(net, (-2, 2), samples=100).patterns
        3
    """
    problem, box = prepare(thing, domain, through)
    if not box.bounded:
        raise InputError("sampling needs a bounded domain")
    rng = np.random.default_rng(checks.integer(seed, "seed", 0))
    seen: set[bytes] = set()
    chunk = _SAMPLE_VALUES // problem.values_per_input + 1
    for start in range(0, checks.integer(samples, "samples"), chunk):
        points = rng.uniform(box.low, box.high, (min(chunk, samples - start), len(box.low)))
        seen |= problem.pattern_digests(problem.patterns(box.embed(points)))
    return RegionCount(
        kind=problem.kind,
        patterns=len(seen),
        maps=None,
        exact=False,
        upper_bound=problem.upper_bound(len(box.axes)),
    )
