"""Signed single-spike layers in which about half the neurons fire before their last input."""

from harness import Scoreboard, race  # isort: skip

import numpy as np
import torch
from peers import sort_and_cumsum

import srm


def half_early_layer(sources, targets, per_synapse, rng):
    """Return weights, delays and a threshold that half the neurons reach before the last input."""
    weights = rng.normal(size=(targets, sources)) / np.sqrt(sources)
    delays = rng.uniform(0, 0.5, weights.shape) if per_synapse else 0.0
    arrivals = rng.random(weights.shape) + delays
    order = arrivals.argsort(axis=1)
    slopes = np.take_along_axis(weights, order, 1).cumsum(axis=1)[:, :-1]
    peaks = (slopes * np.diff(np.sort(arrivals))).cumsum(axis=1).max(axis=1)
    threshold = float(np.median(peaks))
    network = srm.Network(
        {"in": srm.Input(sources), "out": srm.Neurons(targets, threshold)},
        [srm.Projection("in", "out", weights, delays)],
    )
    return network, weights, delays, threshold


def compare(board, sources, targets, batch, per_synapse):
    rng = np.random.default_rng(0)
    network, weights, delays, threshold = half_early_layer(sources, targets, per_synapse, rng)
    times = rng.random((batch, sources))
    few = max(1, min(batch, 2**20 // weights.size))  # larger batches only slow PyTorch down
    peer = [torch.tensor(times[:few]), torch.tensor(weights), threshold]
    peer += [torch.tensor(delays)] if per_synapse else []
    fired = srm.first_spikes(network, {"in": times})["out"]
    np.testing.assert_allclose(fired[:few], sort_and_cumsum(*peer), rtol=1e-7)
    ours, theirs, product = race(
        lambda: srm.first_spikes(network, {"in": times}, threads=1),
        lambda: sort_and_cumsum(*peer),
        lambda: times @ weights.T,
    )
    work = f"{sources}→{targets}{', synapse delays' * per_synapse}, per sample"
    target = 20 if per_synapse else 100
    board.faster(work, ours / batch, "PyTorch sort + cumsum", theirs / few, target)
    if not per_synapse:
        board.within(work, ours / batch, "float64 matrix product", product / batch, 4)


def two_threads(board):
    rng = np.random.default_rng(0)
    network = half_early_layer(784, 512, False, rng)[0]
    inputs = {"in": rng.random((10_000, 784))}
    two, one = race(*(lambda n=n: srm.first_spikes(network, inputs, n) for n in (2, 1)))
    board.faster("784→512, 10,000 samples, two threads", two, "one thread", one, 1.8)


if __name__ == "__main__":
    with Scoreboard("Single-spike layers", ("torch",)) as board:
        for per_synapse in (False, True):
            for sources, targets, batch in ((784, 512, 1024), (128, 128, 4096), (2048, 2048, 256)):
                compare(board, sources, targets, batch // (8 if per_synapse else 1), per_synapse)
        two_threads(board)
