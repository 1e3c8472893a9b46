"""Small programs of each kind, with samples."""

import functools
from dataclasses import replace

import numpy as np
import torch
from scipy import sparse
from torch import nn

import srm
import srm_hardware as hw
from srm_converters import convert

DECAY = srm.Exponential(3)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(1, 2, 3, padding=1), nn.Conv2d(2, 2, 3, padding=1)
        self.last = nn.Linear(18, 3)

    def forward(self, x):
        x = self.first(x).relu()
        x = nn.functional.max_pool2d((self.second(x) + x).relu(), 2)
        return self.last(x.flatten(1))


def _stack(*layers):
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())))[:-1]


SOURCES = {
    "deep": (lambda: _stack(*map(nn.Linear, (6, 9, 8, 7), (9, 8, 7, 3))), (6,)),
    "conv": (
        lambda: _stack(
            nn.Conv2d(2, 3, (3, 2), padding=(1, 0)),
            nn.Conv2d(3, 2, (2, 3), stride=(2, 1), padding=(0, 1)),
            nn.Sequential(nn.Flatten(), nn.Linear(24, 3)),
        ),
        (2, 6, 5),
    ),
    "residual": (Residual, (1, 6, 6)),
    "leaky": (
        lambda: nn.Sequential(nn.Linear(5, 6), nn.LeakyReLU(0.2), nn.Linear(6, 3), nn.Softmax(1)),
        (5,),
    ),
}


@functools.cache
def converted(kind, construction="compact"):
    torch.manual_seed(0)
    make, shape = SOURCES[kind]
    x = np.random.default_rng(0).uniform(-1, 1, (300, *shape))
    return convert(make(), shape, (-1, 1), construction=construction), x


def single_spike_network():
    rng = np.random.default_rng(1)
    populations = {
        "in": srm.Input(6),
        "clock": srm.Clock([0.1]),
        "hidden": srm.Neurons(5, rng.uniform(0.5, 1, 5)),
        "out": srm.Neurons(3, 1.0),
    }
    projections = [
        srm.Projection("in", "hidden", rng.normal(0.5, 0.5, (5, 6)), rng.uniform(0, 0.3, (5, 6))),
        srm.Projection("clock", "hidden", rng.normal(0.5, 0.2, (5, 1))),
        srm.Projection("hidden", "out", rng.normal(0.5, 0.3, (3, 5))),
        srm.Projection("in", "out", sparse.csr_array(np.eye(3, 6) * 0.3), 0.2),
    ]
    x = rng.uniform(0, 1, (200, 6))
    x[::3, 0] = np.inf
    return srm.Network(populations, projections), x


def leaky_network(response=DECAY, scale=2.0, rest=0.5, delays=1.0):
    rng = np.random.default_rng(1)
    projections = [
        srm.Projection("in", "cells", rng.normal(scale, scale, (5, 6)), delays, response),
        srm.Projection("cells", "cells", rng.normal(0, scale / 4, (5, 5)), delays, response),
    ]
    cells = srm.LIF(5, 10, rest, reset=0)
    return srm.Network({"in": srm.Input(6), "cells": cells}, projections), rng.uniform(
        0, 20, (4, 6)
    )


def respelled(network):
    """Return the same network with each projection listed twice, and a factor on its response."""
    halves = [
        replace(p, weights=p.weights / 8, response=4 * p.response) for p in network.projections
    ]
    return srm.Network(network.populations, halves * 2)


@functools.cache
def program(kind, code="latency"):
    """Return a program with few steps, and two samples."""
    if kind in SOURCES:
        model, x = converted(kind)
        options = {"output_steps": 12} if code == "latency" else {}
        return hw.quantize(model, x[2:], 8, code=code, **options), x[:2]
    net, x = {
        "single": single_spike_network,
        "lif": leaky_network,
        "plain lif": lambda: leaky_network(rest=0, delays=0),
    }[kind]()
    return hw.quantize(net, x, 32 if kind == "single" else 4), x[:2]
