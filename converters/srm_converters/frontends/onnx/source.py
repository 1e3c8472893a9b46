"""The ONNX front end. ONNX Runtime evaluates shapes and constants, one node at a time."""

import graphlib
import math
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnxruntime
from onnx import helper, numpy_helper

from srm import InputError
from srm.support.checks import Array
from srm_converters.errors import ConversionError
from srm_converters.frontends.onnx.operations import OPERATIONS, ROLES, Call
from srm_converters.symbolic.nonlinear import Headed
from srm_converters.symbolic.tensor import Tensor, Unsupported, constant
from srm_converters.symbolic.tracing import Shape, Step, interpret

_STANDARD = ("", "ai.onnx")
_CHUNK_VALUES = 1 << 18  # of input per call of the source


class OnnxSource:
    """An ONNX model. Its inputs' first axis is the batch, unless a sample fills them."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = onnx.inliner.inline_local_functions(model) if model.functions else model
        graph = self.model.graph
        versions = [o.version for o in self.model.opset_import if o.domain in _STANDARD]
        if not versions or not graph.output:
            raise InputError("the source is not a complete ONNX model")
        self.opset = versions[0]
        if self.opset < 7:
            raise ConversionError(
                f"the model has opset {self.opset}; raise it to 7 or later with "
                "onnx.version_converter"
            )
        weights = {tensor.name for tensor in graph.initializer}
        self.inputs = [value for value in graph.input if value.name not in weights]

    def input_names(self, count: int | None) -> list[str]:
        if count not in (None, len(self.inputs)):
            raise InputError(f"the model has {len(self.inputs)} input(s), not {count}")
        return ["input"] if len(self.inputs) == 1 else [value.name for value in self.inputs]

    def declared_shapes(self) -> list[Shape] | None:
        try:
            return self.input_shapes([None] * len(self.inputs))
        except InputError:
            return None

    def representable(self, batches: Sequence[Array]) -> Sequence[Array]:
        typed = map(_as_declared, batches, self.inputs)
        return [
            x if y.dtype.kind == "f" else y.astype(float)
            for x, y in zip(batches, typed, strict=True)
        ]

    def input_shapes(self, given: Sequence[Shape | None]) -> list[Shape]:
        shapes = []
        for value, shape in zip(self.inputs, given, strict=True):
            dims = _declared(value)
            sample = dims[1:] if len(dims) > 1 or dims == (0,) else dims
            if shape is None and not (dims and all(sample)):
                raise InputError(f"input {value.name!r} has no fixed size; pass input_shape")
            shapes.append(sample if shape is None else shape)
        return shapes

    def _fed_shape(self, value: onnx.ValueInfoProto, shape: Shape) -> tuple[int | None, Shape]:
        """Return the input's batch size (0 for any, None for no such axis) and sample shape."""
        dims = _declared(value)
        if not dims:
            return 0, shape
        if len(dims) > 1 or dims == (0,):
            if all(dims[1:]) and math.prod(dims[1:]) == math.prod(shape):
                if _squeezed(dims[1:]) == _squeezed(shape) or len(shape) == 1:
                    return dims[0], dims[1:]
            elif len(dims) == len(shape) + 1 and _fits(dims[1:], shape):
                return dims[0], shape
        if len(dims) == len(shape) and _fits(dims, shape):
            return None, shape
        declared = tuple(n or "any" for n in dims)
        raise InputError(f"samples of shape {shape} do not fit input {value.name!r}, {declared}")

    def trace(self, inputs: Sequence[Tensor], native: bool) -> list[Tensor | Headed]:
        graph = self.model.graph
        values: dict[Hashable, Any] = {t.name: numpy_helper.to_array(t) for t in graph.initializer}
        values[""] = None
        fixed_batch = 1
        for value, x in zip(self.inputs, inputs, strict=True):
            batch, shape = self._fed_shape(value, x.shape)
            values[value.name] = x.reshape(shape if batch is None else (1, *shape))
            fixed_batch = max(fixed_batch, batch or 1)
        known = {*values, *(name for node in graph.node for name in node.output)}
        if missing := {name for node in graph.node for name in node.input} - known:
            raise InputError(f"the ONNX graph is damaged: nothing produces {sorted(missing)}")
        steps = [self._step(node, native, fixed_batch) for node in _in_order(graph.node)]
        return interpret(steps, values, [value.name for value in graph.output])

    def _step(self, node: onnx.NodeProto, native: bool, fixed_batch: int) -> Step:
        kind = node.op_type if node.domain in _STANDARD else f"{node.domain}.{node.op_type}"

        def run(inputs: list[Any], **changes: Any) -> list[Array]:
            return self._run_node(node, inputs, changes)

        def convert(inputs: list[Any]) -> Sequence[Any]:
            if kind not in OPERATIONS:
                raise Unsupported("it is not piecewise linear, or not supported")
            attributes = {a.name: _attribute(a) for a in node.attribute}
            result = OPERATIONS[kind](
                Call(inputs, attributes, self.opset, native, fixed_batch, run)
            )
            return result if isinstance(result, list) else [result]

        def evaluate(inputs: list[Any]) -> list[Array]:
            if kind.startswith(("Random", "Bernoulli", "Multinomial")):
                raise Unsupported("it is random")
            if ROLES.get(kind) != "shape" and any(
                x is not None and x.dtype == float for x in inputs
            ):
                inputs = [_as_declared(x, self.inputs[0]) for x in inputs]
            return run(inputs)

        label = f"{kind} {node.name or node.output[0]!r}"
        outputs = [name or None for name in node.output]
        return Step(label, list(node.input), outputs, convert, evaluate, ROLES.get(kind, ""))

    def _run_node(self, node: onnx.NodeProto, inputs: list[Any], changes: dict) -> list[Array]:
        """Run one node on constants. An attribute that `changes` names is left out."""
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            return [numpy_helper.to_array(node.attribute[0].t)]
        feeds = {
            f"in{k}": constant(x) if isinstance(x, Tensor) else np.asarray(x)
            for k, x in enumerate(inputs)
            if x is not None
        }
        names = [f"in{k}" if x is not None else "" for k, x in enumerate(inputs)]
        results = [f"out{k}" for k in range(len(node.output))]
        single = helper.make_node(node.op_type, names, results, domain=node.domain)
        single.attribute.extend(a for a in node.attribute if a.name not in changes)
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in results]
        graph = helper.make_graph([single], "node", declared, outputs)
        model = helper.make_model(
            graph, opset_imports=self.model.opset_import, ir_version=self.model.ir_version
        )
        try:
            return _session(model).run(None, feeds)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise Unsupported(f"ONNX Runtime cannot run it: {error}") from error

    @cached_property
    def _whole(self) -> onnxruntime.InferenceSession:
        return _session(self.model)

    def run(self, batches: Sequence[Array]) -> list[Array]:
        layouts = [
            self._fed_shape(v, b.shape[1:]) for v, b in zip(self.inputs, batches, strict=True)
        ]
        fixed = max(1 if batch is None else batch for batch, _ in layouts)
        free = max(_CHUNK_VALUES // sum(batch[0].size for batch in batches), 3)
        # Some exporters declare a free batch axis over a graph that assumes a batch of one.
        for rows in [fixed] if fixed else [free, 1]:
            try:
                return self._run_in_chunks(batches, layouts, rows, padded=bool(fixed))
            except Exception as error:
                failure = error
        raise InputError(f"ONNX Runtime cannot run the source: {failure}") from failure

    def _run_in_chunks(
        self, batches: Sequence[Array], layouts: Sequence[tuple], rows: int, padded: bool
    ) -> list[Array]:
        count, chunks = len(batches[0]), []
        for start in range(0, count, rows):
            picks = np.arange(start, start + rows if padded else min(start + rows, count)) % count
            feeds = {
                value.name: _as_declared(batch[picks].astype(float), value).reshape(
                    shape if axis is None else (-1, *shape)
                )
                for value, batch, (axis, shape) in zip(self.inputs, batches, layouts, strict=True)
            }
            outputs = self._whole.run(None, feeds)
            if rows == 1:
                batched = layouts[0][0] is not None
                outputs = [y if batched and y.shape[:1] == (1,) else y[None] for y in outputs]
            if any(y.shape[:1] != picks.shape for y in outputs):
                raise ConversionError("an output does not have one row per sample")
            chunks.append(outputs)
        return [np.concatenate(column)[:count] for column in zip(*chunks, strict=True)]


def _in_order(nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """Put producers first. The format asks for that, but ONNX Runtime does not."""
    makers = {name: k for k, node in enumerate(nodes) for name in node.output if name}
    needs = {k: [makers[n] for n in node.input if n in makers] for k, node in enumerate(nodes)}
    if all(maker < k for k, before in needs.items() for maker in before):
        return list(nodes)
    try:
        return [nodes[k] for k in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError:
        raise InputError("the ONNX graph is damaged: it has a cycle") from None


def _session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )


def _declared(value: onnx.ValueInfoProto) -> Shape:
    """Return an input's dimensions, with 0 for a free one."""
    return tuple(max(dim.dim_value, 0) for dim in value.type.tensor_type.shape.dim)


def _fits(dims: Shape, shape: Shape) -> bool:
    return all(dim in (0, n) for dim, n in zip(dims, shape, strict=True))


def _squeezed(shape: Shape) -> list[int]:
    return [n for n in shape if n != 1]


def _as_declared(array: Array | None, value: onnx.ValueInfoProto) -> Any:
    """Give float64 values the element type of an input."""
    if array is None or array.dtype != float:
        return array
    return array.astype(helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type))


def _attribute(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    return value.decode() if isinstance(value, bytes) else value
