"""A recurrent network with a bit of everything, and a way to compare its runs."""

import numpy as np

import srm
from srm import connect


def busy_network(n=300, least_delay=0.5):
    rng = np.random.default_rng(0)
    recurrent = connect.by_probability(n, n, 20 / n, lambda r, k: r.normal(0, 0.5, k), seed=1)
    delays = connect.on_synapses(recurrent, rng.uniform(least_delay, 4, recurrent.nnz))
    populations = {
        "in": srm.Input(5),
        "clock": srm.Clock([30.0, 70.0]),
        "noise": srm.Poisson(n, 0.5),
        "cells": srm.LIF(n, 10, 0.9, refractory=2, reset=0, initial=rng.random(n)),
        "varied": srm.LIF(9, rng.uniform(5, 9, 9), 0.9, refractory=1, reset=0),
    }
    projections = [
        srm.Projection("in", "cells", rng.random((n, 5)), 3.0, srm.Alpha(1)),
        srm.Projection("clock", "cells", rng.random((n, 2)), 9.0, srm.Delta()),
        srm.Projection("noise", "cells", connect.one_to_one(n, 0.05), 1.0, srm.Delta()),
        srm.Projection("cells", "cells", recurrent, delays, srm.Exponential(3)),
        srm.Projection("cells", "varied", rng.random((9, n)) / 30, 1.0, srm.Linear(2)),
    ]
    return srm.Network(populations, projections)


INPUTS = {"in": srm.Spikes(np.arange(0, 100, 7.0), np.arange(15) % 5)}
CURRENTS = {"cells": srm.Current([20, 60], [0.2, -0.05])}


def joined(runs):
    return {
        name: [(t, k) for r in runs for t, k in zip(*vars(r.spikes[name]).values(), strict=True)]
        for name in runs[0].spikes
    }
