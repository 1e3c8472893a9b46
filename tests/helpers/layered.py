"""Networks from plain lists of layers."""

import numpy as np
import torch
from torch import nn

import srm
from srm_converters import convert


def spiking(layers):
    """`layers` lists (weights, delays, thresholds). The populations are named "0", "1", ..."""
    groups, projections = {"0": srm.Input(np.shape(layers[0][0])[1])}, []
    for k, (weights, delays, thresholds) in enumerate(layers, 1):
        groups[str(k)] = srm.Neurons(len(weights), thresholds)
        projections.append(srm.Projection(str(k - 1), str(k), weights, delays))
    return srm.Network(groups, projections)


def relu(layers, **options):
    """Convert (weights, bias) layers, with a ReLU after all but the last."""
    parts = []
    for weights, bias in layers:
        parts += [nn.Linear(1, 1), nn.ReLU()]
        parts[-2].weight, parts[-2].bias = (
            nn.Parameter(torch.tensor(np.array(v, float))) for v in (weights, bias)
        )
    return convert(nn.Sequential(*parts[:-1]), np.shape(layers[0][0])[1:], (-1, 1), **options)
