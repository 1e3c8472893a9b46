"""NIR's linear nodes as weights, and their products, which stay convolutions where they can."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import nir
import numpy as np
from scipy import sparse

import srm
from srm._network import weights as ops
from srm.support.checks import Array

_POOLS = (nir.SumPool2d, nir.AvgPool2d)
MAPS = (nir.Linear, nir.Affine, nir.Scale, nir.Conv1d, nir.Conv2d, *_POOLS)


class LinearMap(NamedTuple):
    """A node's output is weights @ input + bias."""

    weights: ops.Weights
    bias: Any
    shape: tuple[int, ...]  # of the output


def numbers(values: Any) -> Array:
    """Return a parameter, which may be a tensor, as float64."""
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values, np.float64)


def diagonal(factors: Array) -> sparse.csr_array:
    """Return the weights that multiply each channel by its own factor."""
    return sparse.diags_array(factors * 1.0, format="csr")


def linear_map(key: str, node: Any, shape: tuple[int, ...]) -> LinearMap:
    """Return what a node does to an input of this shape."""
    try:
        if isinstance(node, nir.Scale):
            factors = numbers(node.scale)
            fitted = (
                factors if factors.size == math.prod(shape) else np.broadcast_to(factors, shape)
            )
            return LinearMap(diagonal(fitted.ravel()), 0.0, shape)
        if isinstance(node, nir.Linear | nir.Affine):
            return _matrix(node, shape)
        return _pool(node, shape) if isinstance(node, _POOLS) else _convolution(node, shape)
    except ValueError as error:
        raise srm.InputError(
            f"the NIR node {key!r} does not fit its input of shape {shape}: {error}"
        ) from None


def _matrix(node: Any, shape: tuple[int, ...]) -> LinearMap:
    weights = numbers(node.weight)
    if weights.ndim != 2 or weights.shape[1] != math.prod(shape):
        raise ValueError(f"its weights have shape {weights.shape}")
    bias = np.broadcast_to(numbers(getattr(node, "bias", 0.0)).ravel(), len(weights))
    return LinearMap(weights, bias, (len(weights),))


def _pool(node: Any, shape: tuple[int, ...]) -> LinearMap:
    channels, height, width = shape if len(shape) == 3 else node.input_type["input"] or shape
    kernel = np.ones((channels, 1, *np.broadcast_to(node.kernel_size, 2)))
    kernel /= kernel[0].size if isinstance(node, nir.AvgPool2d) else 1
    grid = channels, height, width
    image = srm.Convolution(kernel, grid, node.stride, node.padding, groups=channels)
    return LinearMap(image, 0.0, image.output_shape)


def _convolution(node: Any, shape: tuple[int, ...]) -> LinearMap:
    kernel, groups = numbers(node.weight), int(node.groups)
    channels, padding = kernel.shape[1] * groups, node.padding
    grid = shape
    if len(shape) == 1:
        size = shape[0] // channels if node.input_shape is None else node.input_shape
        grid = (channels, *np.ravel(size).tolist())
    if isinstance(padding, str):
        reach = (np.array(kernel.shape[2:]) - 1) * node.dilation * (padding == "same")
        padding = np.c_[reach // 2, reach - reach // 2]
    image = srm.Convolution(kernel, grid, node.stride, padding, node.dilation, groups)
    bias = np.broadcast_to(numbers(node.bias).ravel(), len(kernel))
    return LinearMap(image, bias.repeat(image.shape[0] // len(kernel)), image.output_shape)


def chained(second: Any, first: Any) -> Any:
    """Return the weights that apply `first` and then `second`. None stands for the identity."""
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, srm.Convolution) and isinstance(second, srm.Convolution):
        if _is_tiling(first) and second.input_shape == first.output_shape:
            return _after_tiling(second, first)
    elif _is_diagonal(second):
        return ops.scale_rows(first, second.diagonal())
    elif _is_diagonal(first):
        return ops.scale_columns(second, first.diagonal())
    if isinstance(second, np.ndarray):
        return second @ (first if isinstance(first, np.ndarray) else ops.to_sparse(first))
    return ops.to_sparse(second) @ ops.to_sparse(first)


def _is_diagonal(weights: Any) -> bool:
    is_square = sparse.issparse(weights) and weights.shape[0] == weights.shape[1]
    return is_square and weights.count_nonzero() == np.count_nonzero(weights.diagonal())


def _is_tiling(pool: srm.Convolution) -> bool:
    """Whether a convolution sums each channel over tiles that cover it once."""
    tile, size = np.array(pool.kernel.shape[2:]), np.array(pool.input_shape[1:])
    by_channel = pool.groups == pool.input_shape[0] == len(pool.kernel)
    plain = not np.any(pool.padding) and max(pool.dilation) == 1 and not np.ptp(pool.kernel)
    return bool(by_channel and plain and (pool.stride == tile).all() and not (size % tile).any())


def _after_tiling(image: srm.Convolution, pool: srm.Convolution) -> srm.Convolution:
    """Spread each weight over its tile."""
    size = (np.array(image.kernel.shape[2:]) - 1) * image.dilation + 1
    spread = np.zeros((*image.kernel.shape[:2], *size))
    spaced: Any = (..., *(slice(None, None, gap) for gap in image.dilation))
    spread[spaced] = image.kernel
    tile = np.array(pool.stride)
    return replace(
        image,
        kernel=np.kron(spread, pool.kernel[:1]),
        input_shape=pool.input_shape,
        stride=image.stride * tile,
        padding=image.padding * tile[:, None],
        dilation=1,
        shape=None,  # type: ignore[arg-type]
    )
