"""A tournament tree: a priority queue in which each competitor has a leaf of its own.

Entry 1 is the earliest, with ties going to the lowest item. The leaves fill the second half.
"""

import numpy as np

from srm._engine.jit import Array, helper, kernel, unsigned

ENTRY = np.dtype([("time", "f8"), ("item", "i8")])


def empty_tree(leaves: int) -> Array:
    """Return a tree in which nothing is due."""
    tree = np.zeros(2 * max(leaves, 1), ENTRY)
    tree["time"] = np.inf
    return tree


@helper
def enter(tree: Array, leaf: int, time: float, item: int) -> None:
    """Give a leaf a new time, inf for never."""
    one = unsigned(1)
    node = unsigned(len(tree) // 2 + leaf)
    while tree[node].time != time or tree[node].item != item:
        tree[node].time, tree[node].item = time, item
        if node == one:
            break
        rival = tree[node ^ one]
        if (rival.time, rival.item) < (time, item):
            time, item = rival.time, rival.item
        node >>= one


@helper
def runner_up(tree: Array, leaf: int) -> float:
    """Return the earliest time of all other leaves."""
    node, time = len(tree) // 2 + leaf, np.inf
    while node > 1:
        node, time = node >> 1, min(time, tree[unsigned(node ^ 1)].time)
    return time


@kernel
def enter_all(tree: Array, leaves: Array, times: Array, items: Array) -> None:
    """Call `enter` for each leaf."""
    for k in range(len(leaves)):
        enter(tree, leaves[k], times[k], items[k])
