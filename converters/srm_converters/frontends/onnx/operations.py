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
from srm_converters.symbolic import linear, nonlinear
from srm_converters.symbolic.nonlinear import Headed, Positive
from srm_converters.symbolic.tensor import (
    Tensor,
    Unsupported,
    constant,
    lift,
    rearrange,
    split_axes,
)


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


def _move(call: Call) -> list[Tensor]:
    return rearrange([call[0]], lambda numbers: call.run_on(numbers[0]))


def _reshape(call: Call) -> list[Tensor]:
    shape = constant(call[1]).astype(np.int64)
    if len(shape) and shape[0] == call.fixed_batch and call[0].shape[:1] == (1,):
        shape[0] = 1  # one sample is traced
    return rearrange([call[0]], lambda numbers: call.run([numbers[0], shape]))


def _pad(call: Call) -> list[Tensor]:
    fill = constant(call.get("value", 0.0, index=2)).item()
    inputs = [None if k == 2 else value for k, value in enumerate(call.inputs)]
    return rearrange([call[0]], lambda n: call.run([n[0], *inputs[1:]], value=None), fill)


def _scatter(call: Call) -> list[Tensor]:
    if call.get("reduction", "none") != "none":
        raise Unsupported("only plain assignment converts")
    return rearrange([call[0], call[2]], lambda n: call.run([n[0], call[1], n[1]]))


def _resize(call: Call) -> Any:
    if call.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise Unsupported("tf_crop_and_resize is not supported")
    if call.get("mode", "nearest") == "nearest":
        return rearrange([call[0]], lambda numbers: call.run_on(numbers[0].astype(np.int32)))
    return linear.interpolate(call[0], lambda values: call.run_on(values.astype(np.float32))[0])


def _cast(call: Call) -> Tensor:
    if call.get("to") not in (TensorProto.FLOAT, TensorProto.DOUBLE):
        raise Unsupported(f"a cast to {TensorProto.DataType.Name(call.get('to'))} rounds")
    return call[0]


def _gemm(call: Call) -> Tensor:
    left, right = (
        linear.transposed(call[k]) if call.get(f"trans{side}") else call[k]
        for k, side in enumerate("AB")
    )
    result = linear.matmul(left, right) * call.get("alpha", 1.0)
    return result if call[2] is None else result + lift(call[2]) * call.get("beta", 1.0)


def _geometry(
    call: Call, size: Sequence[int]
) -> tuple[list[int], list[tuple[int, int]], list[int]]:
    """Return the strides, padding and dilations of a convolution or pooling."""
    axes = len(size)
    strides, dilations = call.get("strides", [1] * axes), call.get("dilations", [1] * axes)
    if not call.get("auto_pad", "NOTSET").startswith("SAME"):
        pads = call.get("pads", [0] * 2 * axes)
        return strides, list(zip(pads[:axes], pads[axes:], strict=True)), dilations
    totals = [
        max((math.ceil(n / s) - 1) * s + (k - 1) * d + 1 - n, 0)
        for n, k, s, d in zip(call[0].shape[2:], size, strides, dilations, strict=True)
    ]
    return strides, _split_padding(call, totals), dilations


def _split_padding(call: Call, totals: Sequence[int]) -> list[tuple[int, int]]:
    pads = [(total // 2, total - total // 2) for total in totals]
    return pads if call.get("auto_pad") == "SAME_UPPER" else [(more, less) for less, more in pads]


def _conv(call: Call) -> Tensor:
    return linear.convolve(
        call[0], call[1], call[2], *_geometry(call, call[1].shape[2:]), call.get("group", 1)
    )


def _conv_transpose(call: Call) -> Tensor:
    size, lengths = np.array(call[1].shape[2:]), np.array(call[0].shape[2:])
    strides, crops, dilations = _geometry(call, call[1].shape[2:])
    extra = np.array(call.get("output_padding", [0] * len(size)))
    if call.get("output_shape") or call.get("auto_pad", "NOTSET").startswith("SAME"):
        full = (lengths - 1) * strides + extra + (size - 1) * dilations + 1
        totals = full - np.array(call.get("output_shape", lengths * strides))[-len(size) :]
        crops = _split_padding(call, np.maximum(totals, 0).tolist())
        if call.get("output_shape"):
            extra = extra - np.minimum(totals, 0)
    crops = [(before, after - more) for (before, after), more in zip(crops, extra, strict=True)]
    return linear.convolve_transposed(
        call[0], call[1], call[2], strides, crops, dilations, call.get("group", 1)
    )


def _windows(call: Call) -> list[tuple[Array, Array]]:
    size = call.get("kernel_shape")
    counts = call.run_on(np.zeros((1, 1, *call[0].shape[2:]), np.float32))[0].shape[2:]
    return list(
        map(linear.sliding_windows, call[0].shape[2:], counts, size, *_geometry(call, size))
    )


def _average_pool(call: Call) -> Tensor:
    windows, sizes = zip(*_windows(call), strict=True)
    return linear.average_pool(call[0], windows, sizes if call.get("count_include_pad") else None)


def _max_pool(call: Call) -> Tensor:
    table = linear.window_table(call[0], [places for places, _ in _windows(call)])
    return nonlinear.pooled_maximum(call[0], *table, call.native)


def _reduction(call: Call, spatial: bool) -> tuple[Sequence[int], bool]:
    if spatial:
        return range(2, call[0].ndim), True
    axes = constant(call.get("axes", [], index=1)).astype(int).tolist()
    everything = not axes and not call.get("noop_with_empty_axes")
    return range(call[0].ndim) if everything else axes, bool(call.get("keepdims", 1))


def _sum(call: Call, mean: bool, spatial: bool = False) -> Tensor:
    table, shape = split_axes(call[0], *_reduction(call, spatial))
    return linear.weighted_sums(call[0], table, 1 / table.shape[1] if mean else 1.0, shape)


def _extreme(call: Call, sign: int, spatial: bool = False) -> Tensor:
    return nonlinear.reduced_extreme(call[0], *_reduction(call, spatial), sign, call.native)


def _fold(call: Call, combine: Callable[[Any, Any], Any]) -> Any:
    return functools.reduce(combine, sorted(call.inputs, key=lambda x: not isinstance(x, Tensor)))


def _batch_norm(call: Call) -> Tensor:
    scale, shift, mean, variance = call.inputs[1:]
    return linear.normalise(call[0], scale, shift, mean, variance, call.get("epsilon", 1e-5))


def _softmax(call: Call, head: str) -> Headed:
    if call.opset >= 13:
        return Headed.over(call[0], head, [call.get("axis", -1)])
    return Headed.over(call[0], head, range(call.get("axis", 1) % call[0].ndim, call[0].ndim))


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
    "Concat": lambda call: rearrange(call.inputs, call.run),
    "Pad": _pad,
    **dict.fromkeys(["ScatterND", "ScatterElements"], _scatter),
    **dict.fromkeys(["Resize", "Upsample"], _resize),
    "Cast": _cast,
    "CastLike": lambda call: call[0],
    "Dropout": lambda call: call[0],
    # Linear
    **dict.fromkeys(["Add", "Sum"], lambda call: _fold(call, operator.add)),
    "Mean": lambda call: _fold(call, operator.add) / len(call.inputs),
    "Sub": lambda call: call[0] - call[1],
    "Neg": lambda call: -call[0],
    "Mul": lambda call: nonlinear.product(call[0], call[1]),
    "Div": lambda call: call[0] / call[1],
    "ai.onnx.ml.Scaler": lambda call: (
        (call[0] - call.get("offset", 0.0)) * np.array(call.get("scale", 1.0))
    ),
    "MatMul": lambda call: linear.matmul(call[0], call[1]),
    "Gemm": _gemm,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "BatchNormalization": _batch_norm,
    "AveragePool": _average_pool,
    "GlobalAveragePool": lambda call: _sum(call, mean=True, spatial=True),
    "ReduceMean": lambda call: _sum(call, mean=True),
    "ReduceSum": lambda call: _sum(call, mean=False),
    # Piecewise linear
    "Relu": lambda call: nonlinear.relu(call[0]),
    "LeakyRelu": lambda call: nonlinear.leaky_relu(
        call[0], call.get("alpha", np.float32(0.01)), call.native
    ),
    "PRelu": lambda call: nonlinear.leaky_relu(call[0], call[1], call.native),
    "Abs": lambda call: nonlinear.leaky_relu(call[0], -1.0, call.native),
    "Clip": lambda call: nonlinear.clip(
        call[0], call.get("min", index=1), call.get("max", index=2)
    ),
    "HardSigmoid": lambda call: nonlinear.clip(
        call[0] * call.get("alpha", 0.2) + call.get("beta", 0.5), 0, 1
    ),
    "Max": lambda call: _fold(call, nonlinear.maximum),
    "Min": lambda call: _fold(call, nonlinear.minimum),
    "MaxPool": _max_pool,
    "GlobalMaxPool": lambda call: _extreme(call, 1, spatial=True),
    "ReduceMax": lambda call: _extreme(call, 1),
    "ReduceMin": lambda call: _extreme(call, -1),
    **dict.fromkeys(["Greater", "GreaterOrEqual"], lambda call: Positive(lift(call[0]) - call[1])),
    **dict.fromkeys(["Less", "LessOrEqual"], lambda call: Positive(lift(call[1]) - call[0])),
    "Where": lambda call: nonlinear.where(*call.inputs),
    # Heads
    "Softmax": lambda call: _softmax(call, "softmax"),
    "LogSoftmax": lambda call: _softmax(call, "log_softmax"),
    "Sigmoid": lambda call: Headed.over(call[0], "sigmoid"),
    "Tanh": lambda call: Headed.over(call[0], "tanh"),
}
