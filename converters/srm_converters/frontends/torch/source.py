"""The PyTorch front end: running a module, for real and on symbolic tensors."""

import contextlib
import copy
import inspect
import operator
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import fx, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from srm import InputError
from srm.support.checks import Array
from srm_converters.errors import ConversionError
from srm_converters.frontends.torch.operations import OPERATIONS, ROLES, Call
from srm_converters.frontends.torch.recording import record, tensors_in
from srm_converters.symbolic.nonlinear import Headed
from srm_converters.symbolic.tensor import Tensor, Unsupported, constant
from srm_converters.symbolic.tracing import Shape, Step, interpret

_CHUNK_VALUES = 1 << 18  # of input per call of the source


class TorchSource:
    """A private copy of a module, in eval mode on the CPU."""

    def __init__(self, module: nn.Module) -> None:
        module = getattr(module, "_orig_mod", module)  # inside torch.compile
        # Pruning and weight norm leave computed tensors on a module, which deepcopy refuses.
        computed = {
            id(value): value.detach().clone()
            for part in module.modules()
            for value in tree_leaves([*vars(part).values()])
            if isinstance(value, torch.Tensor) and not value.is_leaf
        }
        try:
            self.module = copy.deepcopy(module, computed).cpu()
        except Exception as error:  # whatever its attributes raise
            raise InputError(f"the source must allow copy.deepcopy, but: {error}") from error
        with contextlib.suppress(NotImplementedError):  # an exported module has no modes
            self.module.eval()
        floats = (p.dtype for p in self.module.parameters() if p.is_floating_point())
        self.dtype = torch.float64 if next(floats, None) == torch.float64 else torch.float32
        self.module.to(self.dtype)

    def input_names(self, count: int | None) -> list[str]:
        scripted = isinstance(self.module, torch.jit.ScriptModule)  # which has no signature
        parameters = () if scripted else inspect.signature(self.module.forward).parameters.values()
        named = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        count = count or max(sum(p.default is p.empty for p in named), 1)
        if count == 1:
            return ["input"]
        return [named[k].name if k < len(named) else f"input{k + 1}" for k in range(count)]

    def declared_shapes(self) -> None:
        return None

    def representable(self, batches: Sequence[Array]) -> Sequence[Array]:
        return batches

    def input_shapes(self, given: Sequence[Shape | None]) -> list[Shape]:
        if None not in given:
            return [shape for shape in given if shape is not None]
        first = next((m for m in self.module.modules() if list(m.parameters(recurse=False))), None)
        if len(given) == 1 and isinstance(first, nn.Linear | nn.BatchNorm1d):
            return [(first.weight.shape[-1],)]
        raise InputError("pass input_shape, the shape of one sample, such as (1, 28, 28)")

    def trace(self, inputs: Sequence[Tensor], native: bool) -> list[Tensor | Headed]:
        traced, owners = record(self.module, [x.shape for x in inputs], self.dtype)
        nodes = list(traced.graph.nodes)
        values: dict[Hashable, Any] = {
            node: x.reshape((1, *x.shape)) for node, x in zip(nodes, inputs, strict=False)
        }
        for node in traced.graph.find_nodes(op="get_attr"):
            values[node] = _to_numpy(getattr(traced, str(node.target)))
        steps = [
            _step(node, owners.get(node, ""), native)
            for node in nodes
            if node.op == "call_function" and node.target is not operator.getitem
        ]
        return interpret(steps, values, [_key(node) for node in tree_leaves(nodes[-1].args)])

    @cached_property
    def _doubled(self) -> nn.Module:
        same = self.dtype == torch.float64
        return self.module if same else TorchSource(self.module).module.double()

    def run(self, batches: Sequence[Array]) -> list[Array]:
        # A forward may insist on its own precision, or on a batch of one.
        size = max(_CHUNK_VALUES // sum(batch[0].size for batch in batches), 3)
        for double, rows in ((True, size), (False, size), (True, 1), (False, 1)):
            module, dtype = (self._doubled, torch.float64) if double else (self.module, self.dtype)
            try:
                return _run_in_chunks(module, dtype, batches, rows)
            except Exception as error:  # whatever the user's forward raises
                failure = error
        raise InputError(f"the source does not run on these samples: {failure}") from failure


@torch.no_grad()
def _run_in_chunks(
    module: nn.Module, dtype: torch.dtype, batches: Sequence[Array], rows: int
) -> list[Array]:
    chunks = []
    for start in range(0, len(batches[0]), rows):
        parts = [np.array(batch[start : start + rows], np.float64) for batch in batches]
        outputs = [
            y.detach().numpy()
            for y in tensors_in(module(*(torch.from_numpy(p).to(dtype) for p in parts)))
        ]
        if len(parts[0]) == 1:  # a forward that squeezes drops the batch axis
            outputs = [y if y.shape[:1] == (1,) else y[None] for y in outputs]
        if any(y.shape[:1] != (len(parts[0]),) for y in outputs):
            raise ConversionError("an output does not have one row per sample")
        chunks.append(outputs)
    return [
        np.concatenate([y.reshape(-1, *column[0].shape[1:]) for y in column])
        for column in zip(*chunks, strict=True)
    ]


def _to_numpy(value: torch.Tensor) -> Array:
    return (value.double() if value.is_floating_point() else value).detach().numpy()


def _key(node: fx.Node) -> Any:
    """Name a value: a node, or (node, k) for one of several results."""
    return tuple(node.args) if node.target is operator.getitem else node


def _step(node: fx.Node, owner: str, native: bool) -> Step:
    operation: Any = node.target
    name = operation.overloadpacket.__name__
    sources = node.all_input_nodes
    example = node.meta.get("val")
    several = isinstance(example, list | tuple)

    def arguments(values: list[Any]) -> dict[str, Any]:
        schema = operation._schema.arguments
        given = dict(zip((a.name for a in schema), node.args, strict=False)) | node.kwargs
        named = {a.name: given.get(a.name, a.default_value) for a in schema}
        return dict(fx.node.map_arg(named, dict(zip(sources, values, strict=True)).get))

    def run(named: dict[str, Any]) -> list[Array]:
        for value in tree_leaves(named):
            if isinstance(value, Tensor):
                constant(value)
        named = tree_map_only(np.ndarray, torch.tensor, named)
        if named.get("dtype") == torch.float32:  # keep constants as in the float64 source
            named["dtype"] = torch.float64
        results = tensors_in(operation(**named))
        return [_to_numpy(result.zero_() if "empty" in name else result) for result in results]

    def convert(values: list[Any]) -> Sequence[Any]:
        if name not in OPERATIONS:
            raise Unsupported("it is not piecewise linear, or not supported")
        named = arguments(values)
        call = Call(**named)
        call.native, call.result_shape = native, tuple(tensors_in(example)[0].shape)
        call.run = lambda **changes: run(named | changes)
        result = OPERATIONS[name](call)
        return result if isinstance(result, list) else [result]

    return Step(
        f"{node.name}{owner}",
        [_key(source) for source in sources],
        [(node, k) for k in range(len(example))] if several else [node],  # type: ignore[arg-type]
        convert,
        lambda values: run(arguments(values)),
        ROLES.get(name, ""),
    )
