"""Dense and convolutional projections as stencils, so that their synapses are never listed."""

import math
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from srm._events.groups.stepped.tables import STENCIL, TAP
from srm._network.convolution import Convolution
from srm._network.projection import Projection
from srm.support.checks import Array


class Wiring(NamedTuple):
    """The fields of `Tables` that say where a spike goes."""

    neuron_of: Array
    cell_of: Array
    stencils: Array
    tap_starts: Array
    taps: Array
    weights: Array


class _Stencil(NamedTuple):
    tap_starts: Array  # by source position, and then the number of taps
    taps: Array
    weights: Array  # (source channels, kernel positions, target channels of a group)
    group_channels: int


# By a group's first projection: its other projections, and the wiring of all.
_KNOWN: WeakKeyDictionary[Projection, tuple[Sequence[Projection], Wiring]] = WeakKeyDictionary()


def channels_of(projections: Sequence[Projection]) -> int:
    """Return the channels of the image that a group's cells form, with the channels last."""
    acting = (own for own in projections if own.response.terms())  # the others have no route
    images = (own.weights for own in acting if _is_plain_convolution(own))
    return next((len(image.kernel) for image in images), 1)  # type: ignore[union-attr]


def has_stencil(projection: Projection, channels: int) -> bool:
    """Whether a projection onto an image with these channels can be applied as a stencil."""
    weights = projection.weights
    if np.ndim(projection.delays) or weights.shape[1] == 1:
        return False
    if isinstance(weights, Convolution):
        return _is_plain_convolution(projection) and len(weights.kernel) == channels
    return isinstance(weights, np.ndarray)


def _is_plain_convolution(projection: Projection) -> bool:
    weights = projection.weights
    return isinstance(weights, Convolution) and weights.sources is None and weights.targets is None


def wiring_of(n: int, projections: Sequence[Projection]) -> Wiring:
    """Return the wiring for each route's projection. A batch of runs builds it only once."""
    if not projections:
        return _build(n, projections)
    others, wiring = _KNOWN.get(projections[0], ((), None))
    rest = [own for own in projections if own is not projections[0]]  # it must not hold its key
    if wiring is None or others != rest or len(wiring.stencils) != len(projections):
        wiring = _build(n, projections)
        if len(rest) == len(projections) - 1:
            _KNOWN[projections[0]] = rest, wiring
    return wiring


def _build(n: int, projections: Sequence[Projection]) -> Wiring:
    channels = channels_of(projections)
    neuron_of = np.arange(n, dtype=np.int32).reshape(channels, -1).T.ravel()
    cell_of = np.arange(n, dtype=np.int32).reshape(-1, channels).T.ravel()
    stencils = np.zeros(len(projections), STENCIL)
    starts, taps, weights = [np.zeros(0, np.int64)], [np.zeros(0, TAP)], [np.zeros(0)]
    for stencil, projection in zip(stencils, projections, strict=True):
        if not has_stencil(projection, channels):
            continue
        matrix = projection.weights
        own = _image(matrix) if isinstance(matrix, Convolution) else _dense(matrix[neuron_of])
        stencil["whole"] = True
        stencil["positions"] = len(own.tap_starts) - 1
        stencil["first_position"] = sum(map(len, starts))
        stencil["first_weight"] = sum(map(len, weights))
        stencil["channel_weights"] = own.weights[0].size
        stencil["group_channels"] = own.group_channels
        stencil["width"] = own.weights.shape[2]
        starts.append(own.tap_starts.astype(np.int64) + sum(map(len, taps)))
        taps.append(own.taps)
        weights.append(own.weights.ravel())
    return Wiring(neuron_of, cell_of, stencils, *map(np.concatenate, (starts, taps, weights)))


def _dense(matrix: Array) -> _Stencil:
    return _Stencil(np.arange(2), np.zeros(1, TAP), matrix.T[:, None], matrix.shape[1])


def _image(image: Convolution) -> _Stencil:
    channels, inputs, *size = image.kernel.shape
    width, extent = channels // image.groups, math.prod(size)
    shape = (1, *image.input_shape[1:])
    one = Convolution(np.ones((1, 1, *size)), shape, image.stride, image.padding, image.dilation)
    cells, sites, offsets = one.layout[:3]
    # A matrix from source positions to output positions, which holds the place in the kernel.
    read = cells[sites.astype(np.int32)[:, None] + offsets.astype(np.int32)]
    inside = read >= 0
    places = np.broadcast_to(np.arange(extent, dtype=np.int32), read.shape)[inside]
    row_starts = np.append(0, np.cumsum(inside.sum(axis=1)))
    matrix = sparse.csr_array((places, read[inside], row_starts), one.shape).tocsc()
    taps = np.empty(matrix.nnz, TAP)
    taps["cell"] = matrix.indices * channels
    taps["weight"] = matrix.data * width
    weights = image.kernel.reshape(image.groups, width, inputs, extent).transpose(0, 2, 3, 1)
    return _Stencil(matrix.indptr, taps, weights.reshape(-1, extent, width), inputs)
