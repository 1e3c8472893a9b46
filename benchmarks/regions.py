"""How many linear regions of random networks are counted in a second, with each call's set-up.

--quick leaves out the spiking network with the most regions.
"""

import itertools
import sys

from harness import QUICK, Scoreboard, race  # isort: skip

import numpy as np

import srm

sys.path.append(f"{sys.path[0]}/../tests/helpers")
from layered import relu, spiking

# ReLU networks by their widths, with our target in regions per second.
GOALS = {
    (2, 32, 32, 32, 1): 3_050_000,
    (2, 128, 128, 128, 1): 860_000,
    (3, 32, 32, 1): 620_000,
    (4, 16, 16, 1): 1_020_000,
    (8, 8, 8, 1): 40_000,
    (8, 12, 12, 1): 21_000,
}
# Spiking networks by their widths, and the deviation of their weights around 0.6.
SLOWEST = (5, 8, 4)
SPIKING = [((3, 8, 8, 2), 0.2), ((3, 8, 8, 2), 0.5), (SLOWEST, 0.2), ((12, 1), 0.1)]


def measure(board, name, network, goal=None):
    count = srm.count_regions(network, (-1, 1)).patterns
    alone, paired = race(
        *(lambda k=k: srm.count_regions(network, (-1, 1), k) for k in (1, 2)), rounds=3
    )
    verdict = (f"≥ {goal:,}", count / alone >= goal) if goal else ()
    board.note(name, f"{count / alone:,.0f} per second", *verdict, notes=f"{count:,} regions")
    if alone > 0.3:
        board.faster(f"{name}, two threads", paired, "one thread", alone, 1.7)


def main():
    rng = np.random.default_rng(0)
    with Scoreboard("Regions in the box from -1 to 1") as board:
        for sizes in [*GOALS, (4, 32, 32, 1)]:
            pairs = itertools.pairwise(sizes)
            layers = [
                (rng.normal(0, (2 / m) ** 0.5, (n, m)), rng.normal(0, 0.3, n)) for m, n in pairs
            ]
            measure(board, f"ReLU {sizes}", relu(layers), GOALS.get(sizes))
        for sizes, spread in SPIKING:
            pairs = itertools.pairwise(sizes)
            layers = [
                (rng.normal(0.6, spread, (n, m)), rng.random((n, m)), np.ones(n)) for m, n in pairs
            ]
            if not (QUICK and sizes == SLOWEST):
                measure(board, f"spiking {sizes}{', signed' * (spread > 0.3)}", spiking(layers))


if __name__ == "__main__":
    main()
