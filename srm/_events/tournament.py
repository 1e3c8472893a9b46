"""A tournament tree: a priority queue in which each competitor has a leaf of its own.

Entry 1 is the earliest, with ties going to the lowest item. The leaves fill the second half.
"""

import numpy as np

from srm._events.tables import ENTRY
from srm.support.jit import Array, helper, unsigned


def empty_trees(*shape: int) -> Array:
    """Return room for trees in which nothing is due. A tree has two entries for each leaf."""
    trees = np.zeros(shape, ENTRY)
    trees["time"] = np.inf
    return trees


@helper
def enter(tree: Array, leaf: int, time: float, item: int) -> None:
    """Give a leaf a new time, inf for never."""
    root = unsigned(1)
    node = unsigned(len(tree) // 2 + leaf)
    item = item if time < np.inf else 0  # so that the climb ends at the first node that was idle
    while tree[node].time != time or tree[node].item != item:
        tree[node].time, tree[node].item = time, item
        if node == root:
            break
        rival = tree[node ^ root]
        if (rival.time, rival.item) < (time, item):
            time, item = rival.time, rival.item
        node >>= root


@helper
def runner_up(tree: Array, leaf: int) -> float:
    """Return the earliest time of all other leaves."""
    node = len(tree) // 2 + leaf
    time = np.inf
    while node > 1:
        time = min(time, tree[unsigned(node ^ 1)].time)
        node >>= 1
    return time


@helper
def first_leaf_by(tree: Array, time: float) -> int:
    """Return the lowest leaf that is due by `time`. There must be one, among 2ᵏ leaves."""
    node = 1
    while node < len(tree) // 2:
        node = 2 * node + (tree[2 * node].time > time)
    return node - len(tree) // 2
