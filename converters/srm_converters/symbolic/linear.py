"""Linear operations on symbolic tensors, as both front ends need them."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from srm import Convolution
from srm.support.checks import Array
from srm_converters.symbolic.tensor import (
    Tensor,
    Unsupported,
    along_channels,
    concatenate,
    constant,
)

Pads = Sequence[tuple[int, int]]


def matmul(left: Any, right: Any) -> Tensor:
    """NumPy's matrix product, where one side is constant."""
    if isinstance(left, Tensor) and isinstance(right, Tensor):
        raise Unsupported("a product of two input-dependent values is not piecewise linear")
    if right.ndim == 1:
        return matmul(left, right[:, None])[..., 0]
    if left.ndim == 1:
        return matmul(left[None], right)[..., 0, :]
    if isinstance(right, Tensor):
        return transposed(matmul(transposed(right), transposed(left)))
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    left = left.broadcast_to(batch + left.shape[-2:])
    inputs, outputs = right.shape[-2:]
    shape = (*left.shape[:-1], outputs)
    matrices = np.broadcast_to(constant(right), (*batch, inputs, outputs))
    matrices = matrices.reshape(-1, inputs, outputs).swapaxes(1, 2)
    if left.size == inputs:
        return left.apply(matrices[0], shape)
    if (matrices == matrices[0]).all():
        matrices = matrices[:1]
    # The same matrix at many positions is a convolution of width 1.
    groups = len(matrices)
    x = left.reshape((groups, -1, inputs)).transpose((0, 2, 1)).reshape((1, groups * inputs, -1))
    y = convolve(x, matrices.reshape(-1, inputs, 1), None, 1, 0, 1, groups)
    return y.reshape((groups, outputs, -1)).transpose((0, 2, 1)).reshape(shape)


def transposed(matrix: Any) -> Any:
    """Swap the last two axes."""
    return matrix.transpose((*range(matrix.ndim - 2), -1, -2))


def convolve(
    x: Any, kernel: Any, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> Tensor:
    """Convolve a (batch, channels, ...) tensor."""
    weights = Convolution(constant(kernel), x.shape[1:], stride, padding, dilation, groups)
    samples = [x] if x.shape[0] == 1 else [x[k] for k in range(x.shape[0])]
    y = concatenate([sample.apply(weights, (1, *weights.output_shape)) for sample in samples], 0)
    return y if bias is None else y + along_channels(bias, y.ndim)


def convolve_transposed(
    x: Any,
    kernel: Any,
    bias: Any,
    stride: Sequence[int],
    crops: Pads,
    dilation: Sequence[int],
    groups: int,
) -> Tensor:
    """Spread the input out with zeros, and convolve that with the mirrored kernel."""
    kernel = constant(kernel)
    size = kernel.shape[2:]
    positions = x.positions()
    for axis, (before, after) in enumerate(crops):
        length, step = positions.shape[axis + 2], stride[axis]
        reach = (size[axis] - 1) * dilation[axis]
        places = np.arange(before - reach, (length - 1) * step + 1 + reach - after)
        real = (places >= 0) & (places % step == 0) & (places < length * step)
        positions = np.take(positions, places // step, axis + 2, mode="clip")
        positions = np.where(real.reshape((-1,) + (1,) * (len(size) - axis - 1)), positions, -1)
    swapped = kernel.reshape(groups, -1, *kernel.shape[1:]).swapaxes(1, 2)
    mirrored = np.flip(swapped.reshape(-1, *swapped.shape[2:]), tuple(range(2, kernel.ndim)))
    return convolve(x.take(positions), mirrored, bias, 1, 0, dilation, groups)


def normalise(
    x: Tensor, scale: Any, shift: Any, mean: Any, variance: Any, epsilon: float
) -> Tensor:
    """Batch norm with stored statistics, which are per channel or per channel and position."""

    def spread(values: Any) -> Array:
        return constant(values) if np.ndim(values) > 1 else along_channels(values, x.ndim)

    factor = spread(scale) / np.sqrt(spread(variance) + epsilon)
    return x * factor + (spread(shift) - spread(mean) * factor)


def weighted_sums(x: Tensor, table: Array, factors: Array | float, shape: Sequence[int]) -> Tensor:
    """Sum the positions in each row of `table` (-1 is none), times that row's factor."""
    rows, places = np.nonzero(table >= 0)
    values = np.broadcast_to(factors, len(table))[rows]
    return x.apply(
        sparse.csr_array((values, (rows, table[rows, places])), (len(table), x.size)), shape
    )


def interpolate(x: Tensor, resize: Callable[[Array], Array]) -> Tensor:
    """Apply a linear resize that treats each axis apart, by probing it with unit steps."""
    shape = resize(np.zeros(x.shape)).shape
    factors = []
    for axis, length in enumerate(x.shape):
        if shape[axis] == length:
            factors.append(sparse.eye_array(length))
            continue
        line = tuple(slice(None) if other == axis else 0 for other in range(x.ndim))
        places = np.indices(x.shape, sparse=True)[axis]
        probes = (np.broadcast_to(places == k, x.shape).astype(float) for k in range(length))
        factors.append(sparse.csr_array(np.stack([resize(p)[line] for p in probes], axis=1)))
    return x.apply(sparse.csr_array(functools.reduce(sparse.kron, factors)), shape)


def sliding_windows(
    length: int, count: int, size: int, stride: int, pads: tuple[int, int], dilation: int
) -> tuple[Array, Array]:
    """Return one axis's (count, size) windows, -1 outside, and their sizes with the padding."""
    places = np.arange(count)[:, None] * stride - pads[0] + np.arange(size) * dilation
    inside = (places >= 0) & (places < length)
    return np.where(inside, places, -1), (places < length + pads[1]).sum(axis=1)


def adaptive_windows(length: int, count: int) -> Array:
    """Return one axis's windows as adaptive pooling chooses them."""
    edges = np.arange(count + 1) * length
    starts, stops = edges[:-1] // count, -(-edges[1:] // count)
    places = starts[:, None] + np.arange((stops - starts).max())
    return np.where(places < stops[:, None], places, -1)


def window_table(x: Tensor, windows: Sequence[Array]) -> tuple[Array, tuple[int, ...]]:
    """Combine the windows of the last axes. Return a table of positions, and the pooled shape."""
    leading = x.shape[: x.ndim - len(windows)]
    table = np.arange(math.prod(leading))[:, None]
    for length, places in zip(x.shape[len(leading) :], windows, strict=True):
        outer, inner = table[:, None, :, None], places[None, :, None, :]
        table = np.where((outer >= 0) & (inner >= 0), outer * length + inner, -1)
        table = table.reshape(-1, table.shape[2] * table.shape[3])
    return table, (*leading, *map(len, windows))


def average_pool(x: Tensor, windows: Sequence[Array], sizes: Sequence[Array] | None) -> Tensor:
    """Average over windows. `sizes` gives each axis's divisors, by default the values present."""
    table, shape = window_table(x, windows)
    sizes = [(places >= 0).sum(axis=1) for places in windows] if sizes is None else sizes
    divisors = np.broadcast_to(functools.reduce(np.multiply.outer, sizes), shape).ravel()
    return weighted_sums(x, table, 1 / np.maximum(divisors, 1), shape)
