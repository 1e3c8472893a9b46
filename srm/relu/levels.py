"""Choosing the range of values that each neuron's window of steps stands for."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from srm._model.coding import Encoder
from srm._network.convolution import Convolution
from srm.relu.graph import Maximum, Unit
from srm.relu.units import Units
from srm.support.checks import Array

_CLIPS = np.array(
    [0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 2]
)  # shares of the largest value seen
_MARGIN = 0.1  # of a signed range, on each side
_SURE_SAMPLES = 256  # from which a sum's range is its own
_CONSTANT = 1e-9  # a span that is a smaller share of its values is only rounding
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
            if isinstance(weights, Convolution):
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


def input_grid(
    encoder: Encoder, units: Units, values: Array, groups: Array, steps: int
) -> tuple[Array, Array, int]:
    """Return (offset, scale, pivot): level k of an input stands for offset + scale·(k − pivot).

    The range is the model's, unless that is far wider than the calibration `values`.
    """
    start, sign = units.codes[encoder.population]
    blank = (encoder.origin - start) * sign  # the value of x = 0
    ends = np.broadcast_arrays(
        groups, *(blank + encoder.gain * end * sign for end in (encoder.low, encoder.high))
    )[1:]
    low, high = -group_max(-np.min(ends, axis=0), groups), group_max(np.max(ends, axis=0), groups)
    usable = (high > low) & (high - low <= 4 * np.ptp(values, axis=0).max())
    low, high = np.where(usable, [low, high], _signed_range(values, groups))
    terms = [term for node in units.nodes.values() if isinstance(node, Unit) for term in node.terms]
    padded = any(
        np.any(getattr(w, "padding", 0)) for name, w in terms if name == encoder.population
    )
    if not (padded and np.all((low < blank) & (blank < high))):
        return low, (high - low) / steps, 0
    # With a level exactly at x = 0, a padded border needs no bias of its own.
    pivot = int(np.clip(np.rint(steps * np.mean((blank - low) / (high - low))), 1, steps - 1))
    scale = np.maximum((blank - low) / pivot, (high - blank) / (steps - pivot))
    return np.full(len(low), blank), scale, pivot


def unit_range(z: Array, groups: Array, steps: int, linear: bool) -> Array:
    """Return the (2, neurons) values of the lowest and highest level, for (samples, neurons) z."""
    # A sum is rarely idle, so its own span is evidence, however small: it may have other units.
    most_widening = max(_SURE_SAMPLES / len(z), 1) if linear else np.inf
    low, high = _signed_range(z, groups, most_widening)
    if linear:
        return np.array([low, high])
    low = np.where(low > high / 4, low, 0)  # a ReLU that is always active needs no level for 0
    return np.array([low, low + _positive_range(z - low, groups, steps)])


def _widened(spans: Array, samples: int, groups: Array, least: float) -> Array:
    """With few samples, a neuron's own span says little, so it borrows from the layer's widest."""
    seen = samples * np.bincount(groups)[groups] ** 0.5
    return np.maximum(spans, np.clip(8 / seen, least, 1) * (spans.max() or 1.0))


def _signed_range(
    values: Array, groups: Array, most_widening: float = np.inf
) -> tuple[Array, Array]:
    """Return bounds with a margin on the (samples, neurons) values."""
    low, high = -group_max(-values.min(axis=0), groups), group_max(values.max(axis=0), groups)
    spans = high - low
    widened = _widened(spans, len(values), groups, 2.0**-7)
    varies = spans > _CONSTANT * np.maximum(high, -low)
    widened[varies] = np.minimum(widened[varies], most_widening * spans[varies])
    margin = max(_MARGIN, 4 / len(values)) * widened
    return low - margin, high + margin


def _positive_range(z: Array, groups: Array, steps: int) -> Array:
    """Return the top of a ReLU's range that gives the least squared error."""
    top = group_max(np.maximum(z.max(axis=0), z.std(axis=0)), groups)
    top = _widened(top, len(z), groups, 2.0**-6)
    values = np.maximum(z[:: max(z.size // _CLIP_VALUES, 1)], 0) / top
    active = (values > 0).sum(axis=0) + 1
    unseen = 1.1 + 3 / np.sqrt(np.bincount(groups, active)[groups])  # one value beyond those seen
    errors = [
        group_mean(
            (np.maximum(values - clip, 0) ** 2).sum(axis=0)
            + np.maximum(unseen - clip, 0) ** 2 / 4
            + active * (clip / steps) ** 2 / 12,
            groups,
        )
        for clip in _CLIPS
    ]
    return top * _CLIPS[np.argmin(errors, axis=0)]
