"""Random feed-forward networks with every response, and every kind of weight and delay."""

from math import inf

import numpy as np
from scipy import sparse

import srm

RAMPS = [srm.Linear(), 2 * srm.Linear(), -srm.Linear(), srm.Linear() * 0.1 + srm.Linear() * 0.4]
STRAIGHT = [
    *RAMPS[:2],
    srm.Step(),
    0.5 * srm.Step(),
    srm.Linear(1.5),
    srm.Linear(0.3),
    srm.PiecewiseLinear([0.5, 1, 3], [1, 2, -1]),
    srm.PiecewiseLinear([0, 0.7], [1, 1]),
    srm.Linear() - srm.Linear(0.5),
    srm.Linear() - srm.Linear(),
    srm.Step() - 0.5 * srm.Linear(),
    srm.Linear(0.1) + srm.Linear(0.2) - 0.3 * srm.Step(),
]
DECAYING = [
    srm.Exponential(2),
    -0.7 * srm.Exponential(0.9),
    1.37 * srm.Alpha(0.83),
    0.93 * srm.DoubleExponential(0.5, 3),
    srm.Linear(2) + srm.Exponential(2),
    srm.Step() - 0.77 * srm.Exponential(1.3) + 0.1 * srm.Linear(),
]
FAMILIES = {
    "ramps": RAMPS,
    "steps": [srm.Step(), 4 * srm.Step()],
    "straight": STRAIGHT,
    "any": STRAIGHT + DECAYING + DECAYING,
}


class Draw:
    """Numbers on a grid, which tie and cancel all the time, or with `grid` None any numbers."""

    def __init__(self, seed, grid):
        self.rng, self.grid = np.random.default_rng(seed), grid

    def numbers(self, low, high, shape=()):
        values = self.rng.uniform(low, high, shape)
        return values if self.grid is None else np.rint(values * self.grid) / self.grid

    def one_of(self, options):
        return options[self.rng.integers(len(options))]

    def synapses(self, shape, low):
        """Return weights and delays of any kind."""
        kind = self.one_of(["dense", "dense", "sparse", "edges", "convolution"])
        weights, stored = self.numbers(low, 2, shape), shape
        if kind == "convolution" and shape[0] <= shape[1]:
            stored = (1, 1, shape[1] - shape[0] + 1)
            weights = srm.Convolution(self.numbers(low, 2, stored), (1, shape[1]))
        elif kind == "sparse":
            weights = sparse.csr_array(weights * (self.rng.random(shape) < 0.5))
        elif kind == "edges":
            count = int(np.prod(shape))
            pairs = tuple(self.rng.integers(size, size=count) for size in shape)
            weights = sparse.coo_array((weights.ravel(), pairs), shape)
            if self.rng.random() < 0.5:
                return weights, srm.connect.on_synapses(weights, self.numbers(0, 1, count))
        return weights, self.one_of([0.0, self.numbers(0, 1, self.one_of([(), shape[1:], stored]))])

    def network(self, widths, family):
        """Return layers with skip connections, a clock, deadlines and repeated projections."""
        populations = {"in": srm.Input(widths[0]), "clock": srm.Clock(self.numbers(0, 3, 2))}
        projections, previous = [], "in"
        low = 1 if family == "steps" and self.rng.random() < 0.3 else -1.5
        for depth, size in enumerate(widths[1:]):
            name = f"layer{depth}"
            for source, group in populations.items():
                if source == previous or self.rng.random() < 0.4:
                    synapses = self.synapses((size, group.n), low)
                    projection = srm.Projection(
                        source, name, *synapses, self.one_of(FAMILIES[family])
                    )
                    projections += [projection] * self.one_of([1, 1, 1, 1, 2])
            scale = 1 if low > 0 else self.one_of([1, 1, 1, 2, 64])
            deadlines = np.where(self.rng.random(size) < 0.1, self.numbers(1, 5, size), inf)
            thresholds = self.numbers(0.4, 1, size) * scale
            populations[name] = srm.Neurons(size, thresholds, deadline=deadlines)
            previous = name
        names = self.rng.permutation(list(populations)).tolist()
        return srm.Network({name: populations[name] for name in names}, projections)

    def times(self, size):
        silent = self.rng.random(size) < self.one_of([0, 0, 0.3])
        return np.where(silent, inf, self.numbers(0, 2, size))
