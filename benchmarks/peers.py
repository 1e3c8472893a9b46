"""The PyTorch and snnTorch implementations that the benchmarks compare with."""

import copy

import snntorch.spikegen
import torch
from torch import nn


def sort_and_cumsum(times, weights, threshold, delays=None):
    """First spikes as research code finds them: try every prefix of the sorted arrivals.

    Without per-synapse delays, each sample is sorted only once.
    """
    if delays is None:
        arrivals, order = times.sort(dim=1)
        arrivals, ordered = arrivals[:, :, None], weights.T[order]
    else:
        arrivals, order = (times[:, :, None] + delays.T).sort(dim=1)
        ordered = weights.T.expand_as(order).gather(1, order)
    slopes = ordered.cumsum(dim=1)
    rising = slopes > 0
    crossings = (threshold + (ordered * arrivals).cumsum(dim=1)) / slopes.where(rising, 1.0)
    following = torch.cat([arrivals[:, 1:], torch.full_like(arrivals[:, :1], torch.inf)], dim=1)
    valid = rising & (crossings >= arrivals) & (crossings <= following)
    return crossings.where(valid, torch.inf).amin(dim=1)


def rate_coded(source, steps):
    """Return a float32 snnTorch network with integrate-and-fire neurons in place of the ReLUs."""
    layers = [
        snntorch.Leaky(beta=1.0) if isinstance(layer, nn.ReLU) else layer
        for layer in copy.deepcopy(source).float()
    ]

    @torch.no_grad()
    def run(x):
        potentials = {k: torch.zeros(()) for k in range(len(layers))}
        total = 0
        for _ in range(steps):
            signal = snntorch.spikegen.rate_conv(x)
            for k, layer in enumerate(layers):
                if isinstance(layer, snntorch.Leaky):
                    signal, potentials[k] = layer(signal, potentials[k].expand_as(signal))
                else:
                    signal = layer(signal)
            total = total + signal
        return total / steps

    return run
