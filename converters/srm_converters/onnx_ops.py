"""ONNX operators on symbolic tensors, by their specification from opset 7 on."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorProto

from srm.support.checks import Array
from srm_converters import linear_ops as linear
from srm_converters import nonlinear_ops as nonlinear
from srm_converters.nonlinear_ops import Headed, Positive
from srm_converters.tensor import Tensor, Unsupported, constant, lift, rearrange, split_axes


@dataclass(frozen=True)
class Call:
    """One node's inputs and attributes, and what else its converter needs."""

    inputs: list[Any]  # None for one that is left out
    attributes: dict[str, Any]
    opset: int
    native: bool
    fixed_batch: int
    run: Callable[..., list[Array]]  # the real operator, on other inputs or attributes

    def __getitem__(self, index: int) -> Any:
        return self.inputs[index] if index < len(self.inputs) else None

    def get(self, name: str, default: Any = None, index: int | None = None) -> Any:
        """Return a setting that is an attribute, or in later opsets the input at `index`."""
        value = self.attributes.get(name) if index is None or self[index] is None else self[index]
        return default if value is None else value

    def run_on(self, data: Array, **attributes: Any) -> list[Array]:
        """Run the real operator with another first input."""
        return self.run([data, *self.inputs[1:]], **attributes)


def _move(a: Call) -> list[Tensor]:
    return rearrange([a[0]], lambda numbers: a.run_on(numbers[0]))


def _reshape(a: Call) -> list[Tensor]:
    shape = constant(a[1]).astype(np.int64)
    if len(shape) and shape[0] == a.fixed_batch and a[0].shape[:1] == (1,):
        shape[0] = 1  # one sample is traced
    return rearrange([a[0]], lambda numbers: a.run([numbers[0], shape]))


def _pad(a: Call) -> list[Tensor]:
    fill = constant(a.get("value", 0.0, index=2)).item()
    inputs = [None if k == 2 else value for k, value in enumerate(a.inputs)]
    return rearrange([a[0]], lambda n: a.run([n[0], *inputs[1:]], value=None), fill)


def _scatter(a: Call) -> list[Tensor]:
    if a.get("reduction", "none") != "none":
        raise Unsupported("only plain assignment converts")
    return rearrange([a[0], a[2]], lambda n: a.run([n[0], a[1], n[1]]))


def _resize(a: Call) -> Any:
    if a.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise Unsupported("tf_crop_and_resize is not supported")
    if a.get("mode", "nearest") == "nearest":
        return rearrange([a[0]], lambda numbers: a.run_on(numbers[0].astype(np.int32)))
    return linear.interpolate(a[0], lambda values: a.run_on(values.astype(np.float32))[0])


def _cast(a: Call) -> Tensor:
    if a.get("to") not in (TensorProto.FLOAT, TensorProto.DOUBLE):
        raise Unsupported(f"a cast to {TensorProto.DataType.Name(a.get('to'))} rounds")
    return a[0]


def _gemm(a: Call) -> Tensor:
    left, right = (
        linear.transposed(a[k]) if a.get(f"trans{side}") else a[k] for k, side in enumerate("AB")
    )
    result = linear.matmul(left, right) * a.get("alpha", 1.0)
    return result if a[2] is None else result + lift(a[2]) * a.get("beta", 1.0)


def _geometry(a: Call, size: Sequence[int]) -> tuple[list[int], list[tuple[int, int]], list[int]]:
    """Return the strides, padding and dilations of a convolution or pooling."""
    axes = len(size)
    strides, dilations = a.get("strides", [1] * axes), a.get("dilations", [1] * axes)
    if not a.get("auto_pad", "NOTSET").startswith("SAME"):
        pads = a.get("pads", [0] * 2 * axes)
        return strides, list(zip(pads[:axes], pads[axes:], strict=True)), dilations
    totals = [
        max((math.ceil(n / s) - 1) * s + (k - 1) * d + 1 - n, 0)
        for n, k, s, d in zip(a[0].shape[2:], size, strides, dilations, strict=True)
    ]
    return strides, _split_padding(a, totals), dilations


def _split_padding(a: Call, totals: Sequence[int]) -> list[tuple[int, int]]:
    pads = [(total // 2, total - total // 2) for total in totals]
    return pads if a.get("auto_pad") == "SAME_UPPER" else [(more, less) for less, more in pads]


def _conv(a: Call) -> Tensor:
    return linear.convolve(a[0], a[1], a[2], *_geometry(a, a[1].shape[2:]), a.get("group", 1))


def _conv_transpose(a: Call) -> Tensor:
    size, lengths = np.array(a[1].shape[2:]), np.array(a[0].shape[2:])
    strides, crops, dilations = _geometry(a, a[1].shape[2:])
    extra = np.array(a.get("output_padding", [0] * len(size)))
    if a.get("output_shape") or a.get("auto_pad", "NOTSET").startswith("SAME"):
        full = (lengths - 1) * strides + extra + (size - 1) * dilations + 1
        totals = full - np.array(a.get("output_shape", lengths * strides))[-len(size) :]
        crops = _split_padding(a, np.maximum(totals, 0).tolist())
        if a.get("output_shape"):
            extra = extra - np.minimum(totals, 0)
    crops = [(before, after - more) for (before, after), more in zip(crops, extra, strict=True)]
    return linear.convolve_transposed(
        a[0], a[1], a[2], strides, crops, dilations, a.get("group", 1)
    )


def _windows(a: Call) -> list[tuple[Array, Array]]:
    size = a.get("kernel_shape")
    counts = a.run_on(np.zeros((1, 1, *a[0].shape[2:]), np.float32))[0].shape[2:]
    return list(map(linear.sliding_windows, a[0].shape[2:], counts, size, *_geometry(a, size)))


def _average_pool(a: Call) -> Tensor:
    windows, sizes = zip(*_windows(a), strict=True)
    return linear.average_pool(a[0], windows, sizes if a.get("count_include_pad") else None)


def _max_pool(a: Call) -> Tensor:
    table = linear.window_table(a[0], [places for places, _ in _windows(a)])
    return nonlinear.pooled_maximum(a[0], *table, a.native)


def _reduction(a: Call, spatial: bool) -> tuple[Sequence[int], bool]:
    if spatial:
        return range(2, a[0].ndim), True
    axes = constant(a.get("axes", [], index=1)).astype(int).tolist()
    everything = not axes and not a.get("noop_with_empty_axes")
    return range(a[0].ndim) if everything else axes, bool(a.get("keepdims", 1))


def _sum(a: Call, mean: bool, spatial: bool = False) -> Tensor:
    table, shape = split_axes(a[0], *_reduction(a, spatial))
    return linear.weighted_sums(a[0], table, 1 / table.shape[1] if mean else 1.0, shape)


def _extreme(a: Call, sign: int, spatial: bool = False) -> Tensor:
    return nonlinear.reduced_extreme(a[0], *_reduction(a, spatial), sign, a.native)


def _fold(a: Call, combine: Callable[[Any, Any], Any]) -> Any:
    return functools.reduce(combine, sorted(a.inputs, key=lambda x: not isinstance(x, Tensor)))


def _batch_norm(a: Call) -> Tensor:
    scale, shift, mean, variance = a.inputs[1:]
    return linear.normalise(a[0], scale, shift, mean, variance, a.get("epsilon", 1e-5))


def _softmax(a: Call, head: str) -> Headed:
    if a.opset >= 13:
        return Headed.over(a[0], head, [a.get("axis", -1)])
    return Headed.over(a[0], head, range(a.get("axis", 1) % a[0].ndim, a[0].ndim))


MOVES = """
    Identity Flatten Transpose Squeeze Unsqueeze Slice Split Gather GatherElements GatherND Expand
    Tile DepthToSpace SpaceToDepth
""".split()  # noqa: SIM905

ROLES = {
    **dict.fromkeys([*MOVES, "Reshape", "Dropout"], "moves"),
    **dict.fromkeys(["Shape", "Size"], "shape"),
    **dict.fromkeys(["Where", "Mul"], "select"),
    **dict.fromkeys(["Cast", "CastLike"], "cast"),
    "Log": "log",
}

OPERATIONS: dict[str, Callable[[Call], Any]] = {
    **dict.fromkeys(MOVES, _move),
    "Reshape": _reshape,
    "Concat": lambda a: rearrange(a.inputs, a.run),
    "Pad": _pad,
    **dict.fromkeys(["ScatterND", "ScatterElements"], _scatter),
    **dict.fromkeys(["Resize", "Upsample"], _resize),
    "Cast": _cast,
    "CastLike": lambda a: a[0],
    "Dropout": lambda a: a[0],
    # Linear
    **dict.fromkeys(["Add", "Sum"], lambda a: _fold(a, operator.add)),
    "Mean": lambda a: _fold(a, operator.add) / len(a.inputs),
    "Sub": lambda a: a[0] - a[1],
    "Neg": lambda a: -a[0],
    "Mul": lambda a: nonlinear.product(a[0], a[1]),
    "Div": lambda a: a[0] / a[1],
    "ai.onnx.ml.Scaler": lambda a: (a[0] - a.get("offset", 0.0)) * np.array(a.get("scale", 1.0)),
    "MatMul": lambda a: linear.matmul(a[0], a[1]),
    "Gemm": _gemm,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "BatchNormalization": _batch_norm,
    "AveragePool": _average_pool,
    "GlobalAveragePool": lambda a: _sum(a, mean=True, spatial=True),
    "ReduceMean": lambda a: _sum(a, mean=True),
    "ReduceSum": lambda a: _sum(a, mean=False),
    # Piecewise linear
    "Relu": lambda a: nonlinear.relu(a[0]),
    "LeakyRelu": lambda a: nonlinear.leaky_relu(a[0], a.get("alpha", np.float32(0.01)), a.native),
    "PRelu": lambda a: nonlinear.leaky_relu(a[0], a[1], a.native),
    "Abs": lambda a: nonlinear.leaky_relu(a[0], -1.0, a.native),
    "Clip": lambda a: nonlinear.clip(a[0], a.get("min", index=1), a.get("max", index=2)),
    "HardSigmoid": lambda a: nonlinear.clip(a[0] * a.get("alpha", 0.2) + a.get("beta", 0.5), 0, 1),
    "Max": lambda a: _fold(a, nonlinear.maximum),
    "Min": lambda a: _fold(a, nonlinear.minimum),
    "MaxPool": _max_pool,
    "GlobalMaxPool": lambda a: _extreme(a, 1, spatial=True),
    "ReduceMax": lambda a: _extreme(a, 1),
    "ReduceMin": lambda a: _extreme(a, -1),
    **dict.fromkeys(["Greater", "GreaterOrEqual"], lambda a: Positive(lift(a[0]) - a[1])),
    **dict.fromkeys(["Less", "LessOrEqual"], lambda a: Positive(lift(a[1]) - a[0])),
    "Where": lambda a: nonlinear.where(*a.inputs),
    # Heads
    "Softmax": lambda a: _softmax(a, "softmax"),
    "LogSoftmax": lambda a: _softmax(a, "log_softmax"),
    "Sigmoid": lambda a: Headed.over(a[0], "sigmoid"),
    "Tanh": lambda a: Headed.over(a[0], "tanh"),
}
