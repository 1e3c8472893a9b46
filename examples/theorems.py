"""The four theorems of Singh, Fono and Kutyniok (arXiv 2308.08218), predicted against measured."""

import itertools
import math

import matplotlib.pyplot as plt
import numpy as np
import torch
from torch import nn

import srm
from srm import theorems
from srm.support.text_tables import render
from srm_converters import convert

rng, rows = np.random.default_rng(0), []
torch.manual_seed(0)


def relu_network(*widths):
    layers = [part for pair in itertools.pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def spiking_network(*widths):
    names = [f"layer {k}" for k in range(len(widths))]
    groups = [srm.Input(widths[0]), *(srm.Neurons(n, rng.uniform(0.3, 1.5, n)) for n in widths[1:])]
    projections = [
        srm.Projection(names[k - 1], names[k], rng.lognormal(-0.5, 0.5, shape), rng.random(shape))
        for k in range(1, len(widths))
        for shape in [(widths[k], widths[k - 1])]
    ]
    return srm.Network(dict(zip(names, groups, strict=True)), projections)


d, depth = 4, 3
network = convert(relu_network(*[d] * depth, 1), input_range=(0, 1), construction="sfk").network
size = depth * d + 1 + depth * (2 * d + 3) - (2 * d + 2)
rows += [["1: ReLU to spiking, neurons", size, network.neuron_count]]
rows += [["1: depth", 3 * depth - 2, network.depth]]

x = np.vstack([rng.normal(0, 3, (10_000, d)), np.zeros(d)])
error = np.abs(theorems.minimum(d)(x) - x.min(axis=1)).max()
rows += [["2: error of the minimum", theorems.minimum_error(d), error]]

neuron = spiking_network(d, 1)
exact = srm.first_spikes(neuron, {"layer 0": x})["layer 1"]
for form, layers in (("deep", d + 1), ("shallow", math.ceil(math.log2(d + 1)) + 1)):
    module = theorems.to_relu(neuron, form)
    rows += [[f"3: {form} form, most layers", layers, (len(module) + 1) // 2]]
    rows += [
        [
            f"3: {form} form, error",
            0,
            np.abs(module(torch.tensor(x)).detach().numpy() - exact).max(),
        ]
    ]

for d in (2, 4, 8):
    rows += [
        [f"4: regions with {d} inputs", 2**d - 1, srm.count_regions(spiking_network(d, 1)).patterns]
    ]
print(
    render(
        ["Theorem", "predicted", "measured"], [[name, f"{a:g}", f"{b:.3g}"] for name, a, b in rows]
    )
)

figure, panels = plt.subplots(1, 2, figsize=(10, 5), layout="constrained")
plane = [[0, 0, 0], [1, 0, 0], [0, 1, 0]]
pair = spiking_network(3, 8, 8, 2), convert(relu_network(3, 8, 8, 2), input_range=(-3, 3))
for axes, thing in zip(panels, pair, strict=True):
    srm.plots.partition(thing, (-3, 3), through=plane, axes=axes)
figure.savefig("partitions.png")
