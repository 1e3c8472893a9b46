"""The four theorems of Singh, Fono and Kutyniok (arXiv 2308.08218), predicted against measured."""

import itertools
import math

import matplotlib.pyplot as plt
import numpy as np
import torch
from torch import nn

import srm
from srm import theorems
from srm_converters import convert

rng = np.random.default_rng(0)
torch.manual_seed(0)


def relu_network(*widths):
    layers = [part for pair in itertools.pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def spiking_network(*widths):
    names = [f"layer {k}" for k in range(len(widths))]
    groups = [srm.Input(widths[0]), *(srm.Neurons(n, rng.uniform(0.3, 1.5, n)) for n in widths[1:])]
    projections = []
    for k in range(1, len(widths)):
        shape = widths[k], widths[k - 1]
        weights, delays = rng.lognormal(-0.5, 0.5, shape), rng.random(shape)
        projections.append(srm.Projection(names[k - 1], names[k], weights, delays))
    return srm.Network(dict(zip(names, groups, strict=True)), projections)


def check(claim, predicted, measured, at_most=False):
    """Print a prediction beside its measurement. They must be equal, or the first a bound."""
    print(f"{claim:<44}{'≤' if at_most else '='} {predicted:<10g}measured {measured:.3g}")
    assert measured <= predicted + 1e-9, claim
    assert at_most or measured >= predicted - 1e-9, claim


# 1: A ReLU network is a spiking network of a known size.
d, depth = 4, 3
network = convert(relu_network(*[d] * depth, 1), input_range=(0, 1), construction="sfk").network
size = depth * d + 1 + depth * (2 * d + 3) - (2 * d + 2)
check("1: neurons of the spiking network", size, network.neuron_count)
check("1: its depth", 3 * depth - 2, network.depth)

# 2: One spiking neuron finds the minimum of its inputs, up to a known error.
x = np.vstack([rng.normal(0, 3, (10_000, d)), np.zeros(d)])
error = np.abs(theorems.minimum(d)(x) - x.min(axis=1)).max()
check("2: error of the minimum", theorems.minimum_error(d), error, at_most=True)

# 3: A spiking neuron with positive weights is a ReLU network.
neuron = spiking_network(d, 1)
exact = srm.first_spikes(neuron, {"layer 0": x})["layer 1"]
for form, most_layers in (("deep", d + 1), ("shallow", math.ceil(math.log2(d + 1)) + 1)):
    module = theorems.to_relu(neuron, form)
    layers = sum(isinstance(part, nn.Linear) for part in module)
    error = np.abs(module(torch.tensor(x)).detach().numpy() - exact).max()
    check(f"3: layers of the {form} ReLU network", most_layers, layers, at_most=True)
    check("3: its error", 0, error)

# 4: Such a neuron has a linear region for each non-empty set of its inputs.
for d in (2, 4, 8):
    regions = srm.count_regions(spiking_network(d, 1)).patterns
    check(f"4: regions with {d} inputs", 2**d - 1, regions)

figure, panels = plt.subplots(1, 2, figsize=(10, 5), layout="constrained")
plane = [[0, 0, 0], [1, 0, 0], [0, 1, 0]]
pair = spiking_network(3, 8, 8, 2), convert(relu_network(3, 8, 8, 2), input_range=(-3, 3))
for axes, network in zip(panels, pair, strict=True):
    srm.plots.partition(network, (-3, 3), through=plane, axes=axes)
figure.savefig("partitions.png")
