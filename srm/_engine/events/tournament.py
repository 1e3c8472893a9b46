"""A tournament tree: a priority queue in which each competitor has a leaf of its own.

Entry 1 is the earliest, with ties going to the lowest item. The leaves fill the second half.
"""

import numpy as np

from srm._engine.jit import Array, helper, kernel, signed, unsigned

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
        if rival.time == time:
            item = min(item, rival.item) if time < np.inf else 0
        else:
            item ^= (item ^ rival.item) & -signed(rival.time < time)  # without a branch
        time = min(time, rival.time)
        node >>= one


@kernel
def enter_all(tree: Array, leaves: Array, times: Array, items: Array) -> None:
    """Call `enter` for each leaf."""
    for k in range(len(leaves)):
        enter(tree, leaves[k], times[k], items[k])
