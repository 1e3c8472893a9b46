"""Exact region counts against a depth-first HiGHS enumerator, and against published rates."""

import itertools
import sys
import time

from harness import Scoreboard, race  # isort: skip

import numpy as np

import srm

sys.path.append(f"{sys.path[0]}/../tests/helpers")
import enumerate_regions as plain
from layered import relu, spiking

# Ten times the regions per CPU-second of the fastest peer (SyReNN, or edge subdivision), measured
# for these shapes on another machine.
GOALS = {
    (2, 32, 32, 32, 1): 3_050_000,
    (2, 128, 128, 128, 1): 860_000,
    (3, 32, 32, 1): 620_000,
    (4, 16, 16, 1): 1_020_000,
    (8, 8, 8, 1): 40_000,
    (8, 12, 12, 1): 21_000,
}


def per_region(cells, limit=3.0):
    """Return an enumerator's seconds per distinct pattern, over its first few seconds."""
    start, seen = time.perf_counter(), set()
    for pattern in cells:
        seen.add(pattern)
        if time.perf_counter() > start + limit:
            break
    return (time.perf_counter() - start) / len(seen)


def compare(board, name, thing, cells, target=None, goal=None):
    count = srm.count_regions(thing, (-1, 1)).patterns
    alone, paired = race(
        *(lambda k=k: srm.count_regions(thing, (-1, 1), k) for k in (1, 2)), rounds=3
    )
    board.faster(f"{name}, {count:,} regions", alone / count, "HiGHS", per_region(cells), target)
    verdict = (f"≥ {goal:,}", count / alone >= goal) if goal else ()
    board.note("  per CPU-second", f"{count / alone:,.0f}", *verdict)
    if alone > 0.3:
        board.faster("  two threads", paired, "one", alone, 1.7)


def main():
    rng = np.random.default_rng(0)
    with Scoreboard("Regions in the box from -1 to 1: time per region") as board:
        for sizes in [*GOALS, (4, 32, 32, 1)]:
            pairs = itertools.pairwise(sizes)
            layers = [
                (rng.normal(0, (2 / m) ** 0.5, (n, m)), rng.normal(0, 0.3, n)) for m, n in pairs
            ]
            cells = plain.relu_patterns(layers[:-1], -1, 1)
            compare(board, f"ReLU {sizes}", relu(layers), cells, goal=GOALS.get(sizes))
        for sizes, spread in (
            ((3, 8, 8, 2), 0.2),
            ((3, 8, 8, 2), 0.5),
            ((5, 8, 4), 0.2),
            ((12, 1), 0.1),
        ):
            pairs = itertools.pairwise(sizes)
            layers = [
                (rng.normal(0.6, spread, (n, m)), rng.random((n, m)), np.ones(n)) for m, n in pairs
            ]
            name = f"spiking {sizes}{', signed' * (spread > 0.3)}"
            compare(board, name, spiking(layers), plain.causal_patterns(layers, -1, 1), 100)


if __name__ == "__main__":
    main()
