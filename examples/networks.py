"""Standard recurrent networks, in ms and mV. The other examples and the benchmarks use them."""

import numpy as np

import srm
from srm import connect


def cuba(delay=1.0, random=False):
    """Brette et al. (2007): 3,200 excitatory and 800 inhibitory neurons, with current synapses.

    With `random`, weights vary by ±50% and delays are drawn from 0.5 to 5 ms.
    """
    rng = np.random.default_rng(1)
    cells = srm.LIF(4000, 20.0, -49.0, -50.0, -60.0, 5.0, initial=rng.uniform(-60, -50, 4000))
    wired = connect.by_probability(4000, 4000, 0.02, seed=1)
    projections = []
    for senders, weight, tau in _by_sign(wired, 3200, (1.62, 5.0), (-9.0, 10.0)):
        weights, delays = senders * weight, delay
        if random:
            weights.data *= rng.uniform(0.5, 1.5, weights.nnz)
            delays = connect.on_synapses(weights, rng.uniform(0.5, 5.0, weights.nnz))
        projections.append(srm.Projection("cells", "cells", weights, delays, srm.Exponential(tau)))
    return srm.Network({"cells": cells}, projections)


def _by_sign(wired, excitatory, *settings):
    """Split a matrix into the columns of the excitatory neurons and the rest."""
    first = np.arange(wired.shape[1]) < excitatory
    for columns, setting in zip((first, ~first), settings, strict=True):
        part = (wired * columns).tocsr()
        part.eliminate_zeros()
        yield part, *setting


def brunel(poisson=False, order=2500):
    """Brunel (2000), model A with g = 5 and twice the threshold drive, as a mean or as spikes."""
    rng, sizes = np.random.default_rng(1), {"excitatory": 4 * order, "inhibitory": order}
    populations, projections = {}, []
    for target, n in sizes.items():
        rest, initial = 0.0 if poisson else 40.0, rng.uniform(10, 20, n)
        populations[target] = srm.LIF(n, 20.0, rest, 20.0, 10.0, 2.0, initial)
        for (source, m), weight in zip(sizes.items(), (0.1, -0.5), strict=True):
            weights = connect.fixed_in_degree(n, m, m // 10, weight, seed=len(projections))
            projections.append(srm.Projection(source, target, weights, 1.5, srm.Delta()))
    for target, n in sizes.items() if poisson else ():
        populations[f"drive of {target}"] = srm.Poisson(n, rate=20.0)  # 1,000 inputs at 20 Hz
        drive = connect.one_to_one(n, 0.1)
        projections.append(srm.Projection(f"drive of {target}", target, drive, 1.5, srm.Delta()))
    return srm.Network(populations, projections)


def sparse_inhibitory(n=100_000):
    """Neurons just above threshold, each inhibited by 100 others. They fire at about 1 Hz."""
    initial = -49.6 - 0.4 * np.exp(np.random.default_rng(1).uniform(0, 4.2, n))
    weights = connect.fixed_in_degree(n, n, 100, -4.0, seed=1)
    return srm.Network(
        {"cells": srm.LIF(n, 20.0, -49.6, -50.0, -60.0, 2.0, initial)},
        [srm.Projection("cells", "cells", weights, 1.0, srm.Exponential(5.0))],
    )
