"""The PyTorch, snnTorch and ONNX Runtime implementations that the benchmarks compare with."""

import copy

import numpy as np
import onnxruntime
import snntorch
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


def source_scores(source, x):
    """Run a torch module, or an ONNX file in ONNX Runtime, with no part of srm involved."""
    x = x.astype(np.float32)
    if isinstance(source, nn.Module):
        return source(torch.tensor(x)).detach().numpy()
    session = onnxruntime.InferenceSession(source)
    (given,) = session.get_inputs()
    shape = [size if isinstance(size, int) else 1 for size in given.shape]
    return np.stack([session.run(None, {given.name: own.reshape(shape)})[0].ravel() for own in x])


class RateCoded:
    """A sequential ReLU network as snnTorch's integrate-and-fire neurons, in float32.

    It follows Rueckauer et al. (2017): each layer is scaled so that the 99.9th percentile of its
    positive activations on `calibration` is one spike per step, a spike subtracts the threshold,
    the input is a constant current, and the last layer adds up its input. Potentials start at half
    the threshold (Bu et al. 2022), which saves steps.
    """

    @torch.no_grad()
    def __init__(self, source, calibration):
        self.layers = copy.deepcopy(source).float()
        activations = torch.tensor(calibration).float()
        earlier_scale = 1.0
        for k, layer in enumerate(self.layers):
            activations = layer(activations)
            if isinstance(layer, nn.Linear | nn.Conv2d):
                is_last = k == len(self.layers) - 1
                scale = 1.0 if is_last else np.percentile(activations[activations > 0], 99.9)
                layer.weight *= earlier_scale / scale
                layer.bias /= scale
                earlier_scale = scale

    @torch.no_grad()
    def scores(self, x, steps):
        """Yield the output so far, after each step."""
        stages = [_stepped(layer) for layer in self.layers[1:]]
        current = self.layers[0](x)  # the same at every step, so computed once
        total = 0
        for step in range(1, steps + 1):
            signal = current
            for stage in stages:
                signal = stage(signal)
            total = total + signal
            yield total / step


def _stepped(layer):
    """Return a function that takes a layer through one time step."""
    if isinstance(layer, nn.ReLU):
        return _IntegrateAndFire()
    return _SpikePooling(layer) if isinstance(layer, nn.MaxPool2d) else layer


class _IntegrateAndFire:
    def __init__(self):
        self.neurons = snntorch.Leaky(beta=1.0, reset_mechanism="subtract")
        self.potentials = torch.tensor(0.5)

    def __call__(self, current):
        spikes, self.potentials = self.neurons(current, self.potentials.expand_as(current))
        return spikes


class _SpikePooling:
    """Fires when a window's largest spike count rises. Pooling each step alone would overcount."""

    def __init__(self, pool):
        self.pool = pool
        self.counts = 0
        self.largest = 0

    def __call__(self, spikes):
        self.counts = self.counts + spikes
        earlier, self.largest = self.largest, self.pool(self.counts)
        return self.largest - earlier
