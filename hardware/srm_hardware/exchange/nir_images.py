"""Which layers of a NIR graph can be images, and the Conv2d nodes that lead to them.

NIR can flatten an image, but cannot make one from a vector. So a layer is an image only if all its
sources are, back to the graph's Input. The other input lines, such as a clock's, enter as further
channels of that image, which are called planes here. Norse's order of execution can pass from
images to vectors only once, so all that the vectors need is stacked in one image, the bridge.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

import srm
from srm._network import weights as ops
from srm.support.checks import Array
from srm_hardware.exchange.nir_chain import Shape, convolution

_MAX_PLANES = 128  # for one projection
_MAX_STRIDE = 8  # of a matrix that is recognised as a convolution
_MAX_KERNEL = 16  # likewise
SILENT = -1  # the line of a place in the Input that never spikes


class Filter(NamedTuple):
    """A convolution without groups. The size of its result decides the padding at the far ends."""

    kernel: Array  # (out channels, in channels, height, width)
    stride: tuple[int, ...] = (1, 1)
    dilation: tuple[int, ...] = (1, 1)
    padding: tuple[int, ...] = (0, 0)  # above, and on the left


class Part(NamedTuple):
    """One source's share of the bridge."""

    channels: Array  # which channels of its own node it has
    first_channel: int  # where they go
    places: Array  # of its neurons, once the bridge is flattened

    def nodes(self, given: Shape, bridge: Shape) -> list[Any]:
        """Return the nodes in series that put it there."""
        if given == bridge and np.array_equal(self.channels, np.arange(bridge[0])):
            return []
        kernel = np.zeros((bridge[0], given[0], 1, 1))
        kernel[self.first_channel + np.arange(len(self.channels)), self.channels] = 1
        return _nodes(Filter(kernel), given, bridge)


class Bridge(NamedTuple):
    """The one image that is flattened."""

    shape: Shape
    parts: dict[str, Part]


class Images:
    """The layers that are images, with the filters onto them and the planes of the Input."""

    def __init__(
        self,
        lines: Mapping[str, int],
        candidates: Mapping[str, int],
        incoming: Mapping[str, Sequence[srm.Projection]],
    ) -> None:
        """`lines` and `candidates` give the sizes of the inputs, and of layers in their order."""
        self.shapes: dict[str, Shape] = {}  # of the layers that are images
        self.planes: dict[bytes, Array] = {}  # each holds the line of each pixel
        self._filters: dict[int, Filter] = {}  # by the projection's id
        self._plane_weights: dict[int, dict[int, Array]] = {}  # likewise, then by plane
        self._offsets = first_lines(lines)
        projections = list(itertools.chain(*incoming.values()))
        grids = ((name, own.source_grid()) for name, _, own in _convolutions(projections))
        pictures = [(n, grid) for n, grid in grids if n in lines and _holds_all(grid, lines[n])]
        if not pictures:
            return
        self.picture, grid = pictures[0]  # the input that is an image
        self.grid = _as_planes(grid)  # its neuron at each place
        shapes = _likely_shapes(projections, candidates)
        for name in (name for name in candidates if name in shapes):
            self._try_layer(name, shapes[name], incoming[name])

    def bridge(self, names: Sequence[str], lines: Mapping[str, int]) -> Bridge:
        """Stack those of the named sources that are images or inputs. This may add planes."""
        grids = {n: _in_order(self.shapes[n]) for n in names if n in self.shapes}
        if self.picture in names or not grids:
            grids[self.picture] = self.grid
        size = tuple(np.max([grid.shape[1:] for grid in grids.values()], axis=0).tolist())
        picked = {name: np.arange(len(grid)) for name, grid in grids.items()}
        for name in (n for n in names if n in lines and n != self.picture):
            grids[name] = _packed(lines[name], np.minimum(size, self.grid.shape[1:]))
            numbered = np.where(grids[name] < 0, SILENT, grids[name] + self._offsets[name])
            planes = [self._plane(plane) for plane in _enlarged(numbered, self.grid.shape[1:])]
            picked[name] = len(self.grid) + np.array(planes)
        shape = sum(map(len, grids.values())), *size
        starts = first_lines({name: len(grid) for name, grid in grids.items()})
        parts = {}
        for name, grid in grids.items():
            places = _places(_enlarged(grid, size)) + starts[name] * math.prod(size)
            parts[name] = Part(picked[name], starts[name], places)
        return Bridge(shape, parts)

    def lines(self) -> Array:
        """Return the input line that feeds each place of the Input."""
        picture = np.where(self.grid < 0, SILENT, self.grid + self._offsets[self.picture])
        return np.stack([*picture, *self.planes.values()])

    def nodes(self, projection: srm.Projection, given: Shape) -> list[Any]:
        """Return the nodes in series for a projection onto an image, from one of shape `given`."""
        wanted = self.shapes[projection.target]
        if id(projection) in self._filters:
            return _nodes(self._filters[id(projection)], given, wanted)
        by_plane = self._plane_weights[id(projection)]
        channels = len(self.grid) + np.array(list(by_plane), int)
        weights = np.stack(list(by_plane.values()), axis=1)
        if weights.ndim == 2:
            kernel = np.zeros((wanted[0], given[0], 1, 1))
            kernel[:, channels, 0, 0] = weights
            return _nodes(Filter(kernel), given, wanted)
        # One pixel of each plane, padded on all sides, meets another tap for each target.
        corner = convolution(np.eye(given[0])[channels, :, None, None], given, stride=given[1:])
        spread = Filter(weights[:, :, ::-1, ::-1], padding=(wanted[1] - 1, wanted[2] - 1))
        return [corner, *_nodes(spread, (len(channels), 1, 1), wanted)]

    def _try_layer(self, name: str, shape: Shape, incoming: Sequence[srm.Projection]) -> None:
        """Make a layer an image, if all the projections onto it allow that."""
        planes = dict(self.planes)
        self.shapes[name] = shape
        if not all(self._try_projection(projection, shape) for projection in incoming):
            self.planes = planes
            del self.shapes[name]

    def _try_projection(self, projection: srm.Projection, shape: Shape) -> bool:
        source = projection.source
        if source == self.picture:
            grid = self.grid
        elif source in self.shapes:
            grid = _in_order(self.shapes[source])
        else:
            return source in self._offsets and self._try_planes(projection, shape)
        found = _as_filter(projection.weights, grid, shape)
        if found is not None:
            self._filters[id(projection)] = found
        return found is not None

    def _try_planes(self, projection: srm.Projection, shape: Shape) -> bool:
        """Note the weights from each plane: one for each channel if that takes few planes."""
        matrix = ops.to_sparse(projection.weights)
        used = np.unique(matrix.indices)
        if not 0 < len(used) <= _MAX_PLANES:
            return False
        lines = used + self._offsets[projection.source]
        maps = dict(zip(lines, matrix[:, used].T.toarray().reshape(-1, *shape), strict=True))
        size = self.grid.shape[1:]
        planes = list(itertools.islice(_uniform_planes(maps, size), _MAX_PLANES + 1))
        if not 0 < len(planes) <= _MAX_PLANES:
            planes = [(np.full(size, line), weights) for line, weights in maps.items()]
        self._plane_weights[id(projection)] = {self._plane(p): weights for p, weights in planes}
        return True

    def _plane(self, lines: Array) -> int:
        """Return the number of the plane whose pixels spike with these lines."""
        self.planes.setdefault(lines.tobytes(), lines)
        return list(self.planes).index(lines.tobytes())


def first_lines(lines: Mapping[str, int]) -> dict[str, int]:
    """Return where each input begins, if all their lines are numbered in order."""
    return dict(zip(lines, itertools.accumulate(lines.values(), initial=0), strict=False))


def _uniform_planes(maps: Mapping[int, Array], size: Shape) -> Iterator[tuple[Array, Array]]:
    """Yield a plane, with its weights, for each set of pixels that a line weights alike.

    `maps` holds each line's (channels, height, width) weights. Planes smaller than that are no use.
    """
    for line, weights in maps.items():
        channels, height, width = weights.shape
        if height > size[0] or width > size[1]:
            return
        kinds, kind_of = np.unique(weights.reshape(channels, -1).T, axis=0, return_inverse=True)
        for kind in np.flatnonzero(kinds.any(axis=1)):
            mask = np.full(size, len(kinds) == 1)
            mask[:height, :width] = kind_of.reshape(height, width) == kind
            yield np.where(mask, line, SILENT), kinds[kind]


def _convolutions(projections: Sequence[srm.Projection]) -> list[tuple[str, str, srm.Convolution]]:
    """Return the source, the target and the weights of each 1-D or 2-D convolution."""
    return [
        (p.source, p.target, p.weights)
        for p in projections
        if isinstance(p.weights, srm.Convolution) and p.weights.kernel.ndim <= 4
    ]


def _holds_all(grid: Array, size: int) -> bool:
    """Whether a grid holds each of so many neurons once."""
    return np.array_equal(np.sort(grid[grid >= 0]), np.arange(size))


def _places(grid: Array) -> Array:
    """Return where each neuron is in a flattened grid."""
    return np.flatnonzero(grid >= 0)[np.argsort(grid[grid >= 0])]


def _packed(count: int, size: Array) -> Array:
    """Return a grid of planes of this size that holds `count` neurons."""
    spare = -count % size.prod()
    return np.pad(np.arange(count), (0, spare), constant_values=SILENT).reshape(-1, *size)


def _enlarged(grid: Array, size: Shape) -> Array:
    missing = np.subtract(size, grid.shape[1:])
    return np.pad(grid, ((0, 0), (0, missing[0]), (0, missing[1])), constant_values=SILENT)


def _as_planes(array: Array, axes: int = 3) -> Array:
    """Give an array of a 1-D convolution a width of 1."""
    return array if array.ndim == axes else array[..., None]


def _in_order(shape: Shape) -> Array:
    return np.arange(math.prod(shape)).reshape(shape)


def _likely_shapes(
    projections: Sequence[srm.Projection], sizes: Mapping[str, int]
) -> dict[str, Shape]:
    """Return the shapes that convolutions give to layers, and to their equal-sized neighbours."""
    convolutions = _convolutions(projections)
    ends = [(source, own.input_shape) for source, _, own in convolutions]
    ends += [(target, own.output_shape) for _, target, own in convolutions]
    shapes = {name: (*shape, 1)[:3] for name, shape in ends if math.prod(shape) == sizes.get(name)}
    for p in projections:
        if p.source in shapes and sizes.get(p.target) == sizes[p.source]:
            shapes.setdefault(p.target, shapes[p.source])
    return shapes


def _as_filter(weights: ops.Weights, grid: Array, shape: Shape) -> Filter | None:
    """Return the filter that maps the sources in `grid` as the weights do, if there is one."""
    if not (
        isinstance(weights, srm.Convolution)
        and weights.kernel.ndim <= 4
        and np.array_equal(_as_planes(weights.source_grid()), grid)
        and np.array_equal(_as_planes(weights.target_grid()), _in_order(shape))
    ):
        return _recognised(ops.to_sparse(weights), grid, shape)
    kernel = _as_planes(weights.kernel, 4)
    if weights.groups > 1:  # which NIR's check of types refuses
        blocks = np.split(kernel.reshape(len(kernel), -1), weights.groups)
        kernel = linalg.block_diag(*blocks).reshape(len(kernel), -1, *kernel.shape[2:])
    return Filter(
        kernel,
        stride=(*weights.stride, 1)[:2],
        dilation=(*weights.dilation, 1)[:2],
        padding=(*(before for before, _ in weights.padding), 0)[:2],
    )


def _recognised(matrix: sparse.csr_array, grid: Array, shape: Shape) -> Filter | None:
    """Return the filter that equals a matrix, such as that of a pooling, if there is one."""
    entries = matrix.tocoo(copy=True)
    entries.sum_duplicates()
    if not entries.nnz:
        return Filter(np.zeros((shape[0], len(grid), 1, 1)))
    outputs, *targets = np.unravel_index(entries.row, shape)
    inputs, *sources = np.unravel_index(_places(grid)[entries.col], grid.shape)
    stride, padding, taps = zip(*map(_along_axis, sources, targets), strict=True)
    size = np.max(taps, axis=1) + 1
    if size.max() > _MAX_KERNEL:
        return None
    kernel = np.zeros((shape[0], len(grid), *size))
    kernel[outputs, inputs, *taps] = entries.data
    reach = (np.array(shape[1:]) - 1) * stride + size
    pads = np.c_[padding, np.maximum(reach - padding - grid.shape[1:], 0)]
    if ((grid.shape[1:] + pads.sum(axis=1) - size) // stride + 1 != shape[1:]).any():
        return None
    guess = srm.Convolution(
        kernel, grid.shape, stride, pads, sources=grid.ravel(), shape=matrix.shape
    )
    if (guess.tocsr() != matrix).nnz:
        return None
    return Filter(kernel, stride=stride, padding=padding)


def _along_axis(sources: Array, targets: Array) -> tuple[int, int, Array]:
    """Return the stride that needs the shortest kernel, its padding, and each synapse's tap."""
    stride = min(range(1, _MAX_STRIDE + 1), key=lambda s: np.ptp(sources - s * targets))
    shifts = sources - stride * targets
    padding = max(-int(shifts.min()), 0)
    return stride, padding, shifts + padding


def _nodes(wanted: Filter, given: Shape, shape: Shape) -> list[Any]:
    """Return Conv2d nodes with square kernels and even padding, as NIR's check of types assumes.

    The kernel grows by leading zeros until the result has the right size, or can be cropped to it.
    """
    size = np.array(wanted.kernel.shape[2:])
    for side in itertools.count(size.max()):
        zeros = side - size
        kernel = np.pad(wanted.kernel, ((0, 0), (0, 0), (zeros[0], 0), (zeros[1], 0)))
        padding = tuple((wanted.padding + zeros * wanted.dilation).tolist())
        reach = np.add(given[1:], 2 * np.array(padding)) - np.multiply(wanted.dilation, side - 1)
        excess = (reach - 1) // wanted.stride + 1 - shape[1:]
        if (excess == 0).all() or (excess > 0).all():
            break
    nodes = [convolution(kernel, given, wanted.stride, padding, wanted.dilation)]
    if excess.any():
        crop = np.zeros((shape[0], shape[0], 2, 2))
        crop[:, :, 0, 0] = np.eye(shape[0])
        larger = (shape[0], *(shape[1:] + excess).tolist())
        nodes.append(convolution(crop, larger, dilation=tuple(excess.tolist())))
    return nodes
