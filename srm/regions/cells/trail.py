"""Making choices in a depth-first walk, and going back to the branches that are left."""

from srm.regions.cells.tables import Trail
from srm.support.jit import helper, unsigned


@helper
def takes_second(trail: Trail, depth: int) -> bool:
    """Whether the path that is being replayed takes the second branch of this choice."""
    return trail.path[unsigned(depth)] == 1


@helper
def go_back(trail: Trail, depth: int) -> int:
    """Turn to the latest second branch, and return the depth after it, or 0 if there is none."""
    while depth > trail.floor and trail.path[unsigned(depth - 1)]:
        depth -= 1
        trail.path[unsigned(depth)] = 0
    if depth <= trail.floor:
        return 0
    trail.path[unsigned(depth - 1)] = 1
    return depth
