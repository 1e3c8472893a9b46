"""Choosing the range of values that each neuron's window of steps stands for."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import srm
from srm.checks import Array
from srm.units import Maximum, Units

_CLIPS = np.linspace(0.4, 1.1, 8)  # shares of the largest value seen
_MARGIN = 0.1  # of a signed range, on each side
_CLIP_VALUES = 1 << 21  # on which the clips are tried


def sharing_groups(units: Units, sizes: Mapping[str, int]) -> dict[str, Array]:
    """Label the neurons that must share a range: a convolution's channel, or a pool."""
    offsets = dict(zip(sizes, np.cumsum([0, *sizes.values()]), strict=False))
    pairs = [np.zeros((2, 0), int)]
    for name, node in units.nodes.items():
        if isinstance(node, Maximum):
            rows, columns = node.members.tocoo().coords
            pairs.append(np.stack([rows + offsets[name], columns + offsets[node.source]]))
            continue
        for source, weights in node.terms:
            if isinstance(weights, srm.Convolution):
                pairs.append(_channel_pairs(weights.source_grid()) + offsets[source])
                pairs.append(_channel_pairs(weights.target_grid()) + offsets[name])
    ends, total = np.hstack(pairs), sum(sizes.values())
    graph = sparse.coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (total, total))
    labels = connected_components(graph, directed=False)[1]
    return {
        name: np.unique(labels[offsets[name] :][:size], return_inverse=True)[1]
        for name, size in sizes.items()
    }


def _channel_pairs(grid: Array) -> Array:
    members = grid.reshape(len(grid), -1)
    leaders = np.broadcast_to(members.max(axis=1, keepdims=True), members.shape)
    return np.stack([leaders[members >= 0], members[members >= 0]])


def group_max(values: Array, groups: Array) -> Array:
    """Give each neuron the largest value in its group."""
    tops = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(tops, groups, values)
    return tops[groups]


def group_mean(values: Array, groups: Array) -> Array:
    """Give each neuron the mean of its group."""
    return (np.bincount(groups, values) / np.bincount(groups))[groups]


def signed_range(values: Array, groups: Array) -> tuple[Array, Array]:
    """Return bounds with a margin on the (samples, neurons) values."""
    low, high = -group_max(-values.min(axis=0), groups), group_max(values.max(axis=0), groups)
    margin = np.maximum(_MARGIN * (high - low), 2.0**-10 * (np.max(high - low) or 1.0))
    return low - margin, high + margin


def positive_range(z: Array, groups: Array, steps: int) -> Array:
    """Return the top of a ReLU's range that gives the least squared error."""
    top = group_max(np.maximum(z.max(axis=0), z.std(axis=0)), groups)
    top = np.maximum(top, 2.0**-6 * (top.max() or 1.0))
    values = np.maximum(z[:: max(z.size // _CLIP_VALUES, 1)], 0) / top
    active = (values > 0).sum(axis=0) + 1
    errors = [
        group_mean(
            (np.maximum(values - clip, 0) ** 2).sum(axis=0)
            + max(1.2 - clip, 0) ** 2 / 4  # one value beyond those seen
            + active * (clip / steps) ** 2 / 12,
            groups,
        )
        for clip in _CLIPS
    ]
    return top * _CLIPS[np.argmin(errors, axis=0)]
