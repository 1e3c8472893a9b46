"""PyTorch's ATen operations on symbolic tensors. Arguments are named as in the ATen schemas."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from srm_converters import linear_ops as linear
from srm_converters import nonlinear_ops as nonlinear
from srm_converters.nonlinear_ops import Headed, Positive
from srm_converters.tensor import Tensor, Unsupported, lift, rearrange, split_axes


class Call(SimpleNamespace):
    """An operation's arguments by name, and what else its converter needs."""

    native: bool
    result_shape: tuple[int, ...]
    run: Callable[..., list[Any]]  # the real operation, with some arguments replaced


def _move(a: Call, *names: str) -> list[Tensor]:
    names = names or ("self",)
    operands = [getattr(a, name) for name in names]
    return rearrange(operands, lambda numbers: a.run(**dict(zip(names, numbers, strict=True))))


def _assign(a: Call) -> list[Tensor]:
    if a.accumulate:
        raise Unsupported("only plain assignment converts")
    return _move(a, "self", "values")


def _cumulative_sum(a: Call) -> Tensor:
    x = a.self.take(a.self.positions().swapaxes(a.dim, -1))
    sums = linear.matmul(x, np.triu(np.ones((x.shape[-1],) * 2)))
    return sums.take(sums.positions().swapaxes(a.dim, -1))


def _cast(a: Call) -> Tensor:
    dtype = a.dtype
    if dtype is not None and (not dtype.is_floating_point or dtype.itemsize < 4):
        raise Unsupported(f"a cast to {dtype} rounds")
    return a.self


def _convolution(a: Call) -> Tensor:
    axes = len(a.input.shape) - 2
    stride, padding, dilation, extra = (
        np.broadcast_to(values, axes)
        for values in (a.stride, a.padding, a.dilation, a.output_padding)
    )
    if not a.transposed:
        return linear.convolve(a.input, a.weight, a.bias, stride, padding, dilation, a.groups)
    crops = list(zip(padding, padding - extra, strict=True))
    return linear.convolve_transposed(
        a.input, a.weight, a.bias, list(stride), crops, list(dilation), a.groups
    )


def _batch_norm(a: Call) -> Tensor:
    if getattr(a, "training", False) or getattr(a, "running_mean", None) is None:
        raise Unsupported("it normalises by the input's own statistics")
    scale, shift = 1.0 if a.weight is None else a.weight, 0.0 if a.bias is None else a.bias
    return linear.normalise(a.input, scale, shift, a.running_mean, a.running_var, a.eps)


def _windows(a: Call, axes: int) -> list[tuple[Any, Any]]:
    settings = a.kernel_size, a.stride or a.kernel_size, a.padding, getattr(a, "dilation", 1)
    columns = (
        a.self.shape[-axes:],
        a.result_shape[-axes:],
        *(np.broadcast_to(s, axes) for s in settings),
    )
    return [
        linear.sliding_windows(length, count, size, stride, (pad, pad), dilation)
        for length, count, size, stride, pad, dilation in zip(*columns, strict=True)
    ]


def _adaptive_windows(a: Call, axes: int) -> list[Any]:
    return list(map(linear.adaptive_windows, a.self.shape[-axes:], a.result_shape[-axes:]))


def _average_pool(a: Call, axes: int) -> Tensor:
    windows, sizes = zip(*_windows(a, axes), strict=True)
    if a.divisor_override:
        return linear.average_pool(a.self, windows, [np.array([a.divisor_override])])
    return linear.average_pool(a.self, windows, sizes if a.count_include_pad else None)


def _max_pool(a: Call, windows: list[Any]) -> Tensor:
    return nonlinear.pooled_maximum(a.self, *linear.window_table(a.self, windows), a.native)


def _reduction(a: Call) -> tuple[Any, bool]:
    axes = getattr(a, "dim", None)
    return range(a.self.ndim) if axes in (None, []) else np.ravel(axes), getattr(
        a, "keepdim", False
    )


def _sum(a: Call, mean: bool) -> Tensor:
    table, shape = split_axes(a.self, *_reduction(a))
    return linear.weighted_sums(a.self, table, 1 / table.shape[1] if mean else 1.0, shape)


def _extreme(a: Call, sign: int) -> Tensor:
    if hasattr(a, "other"):
        return (nonlinear.maximum if sign > 0 else nonlinear.minimum)(a.self, a.other)
    return nonlinear.reduced_extreme(a.self, *_reduction(a), sign, a.native)


def _divide(a: Call) -> Tensor:
    if getattr(a, "rounding_mode", None):
        raise Unsupported("rounding is not continuous")
    return a.self / a.other


def _random_leak(a: Call) -> Tensor:
    if a.training:
        raise Unsupported("it is random even in eval mode")
    return nonlinear.leaky_relu(a.self, (a.lower + a.upper) / 2, a.native)


def _product_plus(a: Call, left: Any, right: Any) -> Tensor:
    varies = isinstance(left, Tensor) or isinstance(right, Tensor)
    return (linear.matmul(left, right) if varies else left @ right) * a.alpha + a.self * a.beta


MOVES = """
    view _unsafe_view reshape _reshape_alias permute transpose t squeeze unsqueeze expand repeat
    slice select split split_with_sizes unsafe_split unbind narrow flip roll unfold diagonal
    clone alias detach lift_fresh_copy contiguous index index_select gather im2col tril triu
    pixel_shuffle pixel_unshuffle channel_shuffle _unsafe_index
""".split()  # noqa: SIM905
for _axes in "123":
    MOVES += [f"{kind}{_axes}d" for kind in ("reflection_pad", "replication_pad")]
    MOVES += [f"{kind}{_axes}d" for kind in ("upsample_nearest", "_upsample_nearest_exact")]

ROLES = {
    **dict.fromkeys(MOVES, "moves"),
    **dict.fromkeys(["zeros_like", "ones_like", "full_like", "empty_like"], "shape"),
    **dict.fromkeys(["new_zeros", "new_ones", "new_full", "new_empty", "fill", "zero"], "shape"),
    **dict.fromkeys(["where", "masked_fill", "mul"], "select"),
    "_to_copy": "cast",
    "log": "log",
}

OPERATIONS: dict[str, Callable[[Call], Any]] = {
    **dict.fromkeys(MOVES, _move),
    **dict.fromkeys(["slice_scatter", "select_scatter", "copy"], lambda a: _move(a, "self", "src")),
    **dict.fromkeys(["cat", "stack"], lambda a: rearrange(a.tensors, lambda n: a.run(tensors=n))),
    "constant_pad_nd": lambda a: rearrange([a.self], lambda n: a.run(self=n[0], value=0), a.value),
    "index_put": _assign,
    "_to_copy": _cast,
    # Linear
    "add": lambda a: a.self + a.other * a.alpha,
    "sub": lambda a: a.self - a.other * a.alpha,
    "rsub": lambda a: a.other - a.self * a.alpha,
    "neg": lambda a: -a.self,
    "mul": lambda a: nonlinear.product(a.self, a.other),
    "div": _divide,
    "sum": lambda a: _sum(a, mean=False),
    "cumsum": _cumulative_sum,
    "mean": lambda a: _sum(a, mean=True),
    **dict.fromkeys(["mm", "bmm"], lambda a: linear.matmul(a.self, a.mat2)),
    "mv": lambda a: linear.matmul(a.self, a.vec),
    "dot": lambda a: linear.matmul(a.self, a.tensor),
    "addmm": lambda a: _product_plus(a, a.mat1, a.mat2),
    "baddbmm": lambda a: _product_plus(a, a.batch1, a.batch2),
    **dict.fromkeys(["convolution", "_convolution"], _convolution),
    **dict.fromkeys(["native_batch_norm", "_native_batch_norm_legit"], _batch_norm),
    "_native_batch_norm_legit_functional": _batch_norm,
    "_native_batch_norm_legit_no_training": _batch_norm,
    "avg_pool2d": lambda a: _average_pool(a, 2),
    "avg_pool3d": lambda a: _average_pool(a, 3),
    "_adaptive_avg_pool2d": lambda a: linear.average_pool(a.self, _adaptive_windows(a, 2), None),
    "_adaptive_avg_pool3d": lambda a: linear.average_pool(a.self, _adaptive_windows(a, 3), None),
    **dict.fromkeys(
        [f"upsample_{kind}d" for kind in ("linear1", "bilinear2", "bicubic2", "trilinear3")],
        lambda a: linear.interpolate(a.self, lambda values: a.run(self=values)[0]),
    ),
    # Piecewise linear
    "relu": lambda a: nonlinear.relu(a.self),
    "leaky_relu": lambda a: nonlinear.leaky_relu(a.self, a.negative_slope, a.native),
    "_prelu_kernel": lambda a: nonlinear.leaky_relu(a.self, a.weight, a.native),
    "rrelu_with_noise_functional": _random_leak,
    "abs": lambda a: nonlinear.leaky_relu(a.self, -1.0, a.native),
    "hardtanh": lambda a: nonlinear.clip(a.self, a.min_val, a.max_val),
    "hardsigmoid": lambda a: nonlinear.clip(a.self / 6 + 0.5, 0.0, 1.0),
    "softshrink": lambda a: nonlinear.relu(a.self - a.lambd) - nonlinear.relu(-a.self - a.lambd),
    "clamp": lambda a: nonlinear.clip(a.self, a.min, a.max),
    "clamp_min": lambda a: nonlinear.maximum(a.self, a.min),
    "clamp_max": lambda a: nonlinear.minimum(a.self, a.max),
    **dict.fromkeys(["max", "amax", "maximum", "fmax"], lambda a: _extreme(a, 1)),
    **dict.fromkeys(["min", "amin", "minimum", "fmin"], lambda a: _extreme(a, -1)),
    "max_pool2d_with_indices": lambda a: _max_pool(a, [w for w, _ in _windows(a, 2)]),
    "max_pool3d_with_indices": lambda a: _max_pool(a, [w for w, _ in _windows(a, 3)]),
    "adaptive_max_pool2d": lambda a: _max_pool(a, _adaptive_windows(a, 2)),
    "adaptive_max_pool3d": lambda a: _max_pool(a, _adaptive_windows(a, 3)),
    **dict.fromkeys(["gt", "ge"], lambda a: Positive(lift(a.self) - a.other)),
    **dict.fromkeys(["lt", "le"], lambda a: Positive(lift(a.other) - a.self)),
    "where": lambda a: nonlinear.where(a.condition, a.self, a.other),
    "masked_fill": lambda a: nonlinear.where(a.mask, a.value, a.self),
    "threshold": lambda a: nonlinear.where(Positive(a.self - a.threshold), a.self, a.value),
    # Heads
    "_softmax": lambda a: Headed.over(a.self, "softmax", [a.dim]),
    "_log_softmax": lambda a: Headed.over(a.self, "log_softmax", [a.dim]),
    "sigmoid": lambda a: Headed.over(a.self, "sigmoid"),
    "tanh": lambda a: Headed.over(a.self, "tanh"),
}
