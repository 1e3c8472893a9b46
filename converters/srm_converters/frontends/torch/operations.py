"""PyTorch's ATen operations on symbolic tensors. Arguments are named as in the ATen schemas."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from srm_converters.symbolic import linear, nonlinear
from srm_converters.symbolic.nonlinear import Headed, Positive
from srm_converters.symbolic.tensor import Tensor, Unsupported, lift, rearrange, split_axes


class Call(SimpleNamespace):
    """An operation's arguments by name, and what else its converter needs."""

    native: bool
    result_shape: tuple[int, ...]
    run: Callable[..., list[Any]]  # the real operation, with some arguments replaced


def _move(call: Call, *names: str) -> list[Tensor]:
    names = names or ("self",)
    operands = [getattr(call, name) for name in names]
    return rearrange(operands, lambda numbers: call.run(**dict(zip(names, numbers, strict=True))))


def _assign(call: Call) -> list[Tensor]:
    if call.accumulate:
        raise Unsupported("only plain assignment converts")
    return _move(call, "self", "values")


def _cumulative_sum(call: Call) -> Tensor:
    x = call.self.take(call.self.positions().swapaxes(call.dim, -1))
    sums = linear.matmul(x, np.triu(np.ones((x.shape[-1],) * 2)))
    return sums.take(sums.positions().swapaxes(call.dim, -1))


def _cast(call: Call) -> Tensor:
    dtype = call.dtype
    if dtype is not None and (not dtype.is_floating_point or dtype.itemsize < 4):
        raise Unsupported(f"a cast to {dtype} rounds")
    return call.self


def _convolution(call: Call) -> Tensor:
    axes = len(call.input.shape) - 2
    stride, padding, dilation, extra = (
        np.broadcast_to(values, axes)
        for values in (call.stride, call.padding, call.dilation, call.output_padding)
    )
    if not call.transposed:
        return linear.convolve(
            call.input, call.weight, call.bias, stride, padding, dilation, call.groups
        )
    crops = list(zip(padding, padding - extra, strict=True))
    return linear.convolve_transposed(
        call.input, call.weight, call.bias, list(stride), crops, list(dilation), call.groups
    )


def _batch_norm(call: Call) -> Tensor:
    if getattr(call, "training", False) or getattr(call, "running_mean", None) is None:
        raise Unsupported("it normalises by the input's own statistics")
    scale, shift = (
        1.0 if call.weight is None else call.weight,
        0.0 if call.bias is None else call.bias,
    )
    return linear.normalise(call.input, scale, shift, call.running_mean, call.running_var, call.eps)


def _windows(call: Call, axes: int) -> list[tuple[Any, Any]]:
    settings = (
        call.kernel_size,
        call.stride or call.kernel_size,
        call.padding,
        getattr(call, "dilation", 1),
    )
    columns = (
        call.self.shape[-axes:],
        call.result_shape[-axes:],
        *(np.broadcast_to(s, axes) for s in settings),
    )
    return [
        linear.sliding_windows(length, count, size, stride, (pad, pad), dilation)
        for length, count, size, stride, pad, dilation in zip(*columns, strict=True)
    ]


def _adaptive_windows(call: Call, axes: int) -> list[Any]:
    return list(map(linear.adaptive_windows, call.self.shape[-axes:], call.result_shape[-axes:]))


def _average_pool(call: Call, axes: int) -> Tensor:
    windows, sizes = zip(*_windows(call, axes), strict=True)
    if call.divisor_override:
        return linear.average_pool(call.self, windows, [np.array([call.divisor_override])])
    return linear.average_pool(call.self, windows, sizes if call.count_include_pad else None)


def _max_pool(call: Call, windows: list[Any]) -> Tensor:
    return nonlinear.pooled_maximum(
        call.self, *linear.window_table(call.self, windows), call.native
    )


def _reduction(call: Call) -> tuple[Any, bool]:
    axes = getattr(call, "dim", None)
    return range(call.self.ndim) if axes in (None, []) else np.ravel(axes), getattr(
        call, "keepdim", False
    )


def _sum(call: Call, mean: bool) -> Tensor:
    table, shape = split_axes(call.self, *_reduction(call))
    return linear.weighted_sums(call.self, table, 1 / table.shape[1] if mean else 1.0, shape)


def _extreme(call: Call, sign: int) -> Tensor:
    if hasattr(call, "other"):
        return (nonlinear.maximum if sign > 0 else nonlinear.minimum)(call.self, call.other)
    return nonlinear.reduced_extreme(call.self, *_reduction(call), sign, call.native)


def _divide(call: Call) -> Tensor:
    if getattr(call, "rounding_mode", None):
        raise Unsupported("rounding is not continuous")
    return call.self / call.other


def _random_leak(call: Call) -> Tensor:
    if call.training:
        raise Unsupported("it is random even in eval mode")
    return nonlinear.leaky_relu(call.self, (call.lower + call.upper) / 2, call.native)


def _product_plus(call: Call, left: Any, right: Any) -> Tensor:
    varies = isinstance(left, Tensor) or isinstance(right, Tensor)
    return (
        linear.matmul(left, right) if varies else left @ right
    ) * call.alpha + call.self * call.beta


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
    **dict.fromkeys(
        ["slice_scatter", "select_scatter", "copy"], lambda call: _move(call, "self", "src")
    ),
    **dict.fromkeys(
        ["cat", "stack"], lambda call: rearrange(call.tensors, lambda n: call.run(tensors=n))
    ),
    "constant_pad_nd": lambda call: rearrange(
        [call.self], lambda n: call.run(self=n[0], value=0), call.value
    ),
    "index_put": _assign,
    "_to_copy": _cast,
    # Linear
    "add": lambda call: call.self + call.other * call.alpha,
    "sub": lambda call: call.self - call.other * call.alpha,
    "rsub": lambda call: call.other - call.self * call.alpha,
    "neg": lambda call: -call.self,
    "mul": lambda call: nonlinear.product(call.self, call.other),
    "div": _divide,
    "sum": lambda call: _sum(call, mean=False),
    "cumsum": _cumulative_sum,
    "mean": lambda call: _sum(call, mean=True),
    **dict.fromkeys(["mm", "bmm"], lambda call: linear.matmul(call.self, call.mat2)),
    "mv": lambda call: linear.matmul(call.self, call.vec),
    "dot": lambda call: linear.matmul(call.self, call.tensor),
    "addmm": lambda call: _product_plus(call, call.mat1, call.mat2),
    "baddbmm": lambda call: _product_plus(call, call.batch1, call.batch2),
    **dict.fromkeys(["convolution", "_convolution"], _convolution),
    **dict.fromkeys(["native_batch_norm", "_native_batch_norm_legit"], _batch_norm),
    "_native_batch_norm_legit_functional": _batch_norm,
    "_native_batch_norm_legit_no_training": _batch_norm,
    "avg_pool2d": lambda call: _average_pool(call, 2),
    "avg_pool3d": lambda call: _average_pool(call, 3),
    "_adaptive_avg_pool2d": lambda call: linear.average_pool(
        call.self, _adaptive_windows(call, 2), None
    ),
    "_adaptive_avg_pool3d": lambda call: linear.average_pool(
        call.self, _adaptive_windows(call, 3), None
    ),
    **dict.fromkeys(
        [f"upsample_{kind}d" for kind in ("linear1", "bilinear2", "bicubic2", "trilinear3")],
        lambda call: linear.interpolate(call.self, lambda values: call.run(self=values)[0]),
    ),
    # Piecewise linear
    "relu": lambda call: nonlinear.relu(call.self),
    "leaky_relu": lambda call: nonlinear.leaky_relu(call.self, call.negative_slope, call.native),
    "_prelu_kernel": lambda call: nonlinear.leaky_relu(call.self, call.weight, call.native),
    "rrelu_with_noise_functional": _random_leak,
    "abs": lambda call: nonlinear.leaky_relu(call.self, -1.0, call.native),
    "hardtanh": lambda call: nonlinear.clip(call.self, call.min_val, call.max_val),
    "hardsigmoid": lambda call: nonlinear.clip(call.self / 6 + 0.5, 0.0, 1.0),
    "softshrink": lambda call: (
        nonlinear.relu(call.self - call.lambd) - nonlinear.relu(-call.self - call.lambd)
    ),
    "clamp": lambda call: nonlinear.clip(call.self, call.min, call.max),
    "clamp_min": lambda call: nonlinear.maximum(call.self, call.min),
    "clamp_max": lambda call: nonlinear.minimum(call.self, call.max),
    **dict.fromkeys(["max", "amax", "maximum", "fmax"], lambda call: _extreme(call, 1)),
    **dict.fromkeys(["min", "amin", "minimum", "fmin"], lambda call: _extreme(call, -1)),
    "max_pool2d_with_indices": lambda call: _max_pool(call, [w for w, _ in _windows(call, 2)]),
    "max_pool3d_with_indices": lambda call: _max_pool(call, [w for w, _ in _windows(call, 3)]),
    "adaptive_max_pool2d": lambda call: _max_pool(call, _adaptive_windows(call, 2)),
    "adaptive_max_pool3d": lambda call: _max_pool(call, _adaptive_windows(call, 3)),
    **dict.fromkeys(["gt", "ge"], lambda call: Positive(lift(call.self) - call.other)),
    **dict.fromkeys(["lt", "le"], lambda call: Positive(lift(call.other) - call.self)),
    "where": lambda call: nonlinear.where(call.condition, call.self, call.other),
    "masked_fill": lambda call: nonlinear.where(call.mask, call.value, call.self),
    "threshold": lambda call: nonlinear.where(
        Positive(call.self - call.threshold), call.self, call.value
    ),
    # Heads
    "_softmax": lambda call: Headed.over(call.self, "softmax", [call.dim]),
    "_log_softmax": lambda call: Headed.over(call.self, "log_softmax", [call.dim]),
    "sigmoid": lambda call: Headed.over(call.self, "sigmoid"),
    "tanh": lambda call: Headed.over(call.self, "tanh"),
}
