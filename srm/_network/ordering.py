"""The order in which populations act within one instant: sources before their targets."""

import graphlib
from collections.abc import Sequence

import numpy as np

from srm._network.projection import Projection


def in_firing_order(names: Sequence[str], projections: Sequence[Projection]) -> list[list[str]]:
    """Group the populations that form a loop without delay, and put sources first.

    Those in one loop fire together. A population waits for all others that could reach it in no
    time, so that in a feed-forward network all of an instant's arrivals are summed.
    """
    loop_of = _loops(names, projections)
    binding = [p for p in projections if loop_of[p.source] != loop_of[p.target] or _is_instant(p)]
    loop_of = _loops(names, binding)
    members: dict[int, list[str]] = {}
    sources: dict[int, list[int]] = {loop: [] for loop in loop_of.values()}
    for name in names:
        members.setdefault(loop_of[name], []).append(name)
    for projection in binding:
        if loop_of[projection.source] != loop_of[projection.target]:
            sources[loop_of[projection.target]].append(loop_of[projection.source])
    return [members[loop] for loop in graphlib.TopologicalSorter(sources).static_order()]


def _is_instant(projection: Projection) -> bool:
    delays = projection.stored_delays()
    if delays.ndim and not delays.all():
        delays = projection.synapses()[3]  # a missing synapse's delay does not count
    return not delays.all()


def _loops(names: Sequence[str], projections: Sequence[Projection]) -> dict[str, int]:
    """Give one label to the populations that can all reach each other."""
    place = {name: index for index, name in enumerate(names)}
    edges = {(place[p.source], place[p.target]) for p in projections if p.source != p.target}
    if all(source < target for source, target in edges):
        return place
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components  # slow to import

    ends = tuple(np.array(list(edges)).T)
    graph = sparse.coo_array((np.ones(len(edges)), ends), (len(names), len(names)))
    labels = connected_components(graph, connection="strong")[1]
    return dict(zip(names, labels.tolist(), strict=True))
