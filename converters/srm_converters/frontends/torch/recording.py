"""Recording the ATen operations that any `forward` performs, as an FX graph without mutation."""

import contextlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx, nn
from torch.fx.experimental.proxy_tensor import get_proxy_mode, make_fx
from torch.utils._pytree import tree_leaves

from srm_converters.errors import ConversionError
from srm_converters.symbolic.tracing import Shape

Owners = dict[fx.Node, str]


def tensors_in(result: Any) -> list[torch.Tensor]:
    """List the tensors in any nesting of tuples, lists and dicts."""
    return [leaf for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]


@torch.no_grad()
def record(
    module: nn.Module, shapes: Sequence[Shape], dtype: torch.dtype
) -> tuple[fx.GraphModule, Owners]:
    """Return the graph for one sample, and a phrase that names each node's module."""
    owners: Owners = {}
    stack = [""]

    def enter(part: nn.Module, _: Any) -> None:
        _claim_new_nodes(owners, stack[-1])
        stack.append(labels[part])

    def leave(*_: Any) -> None:
        _claim_new_nodes(owners, stack.pop())

    def forward(*inputs: torch.Tensor) -> list[torch.Tensor]:
        return tensors_in(module(*(x.clone() for x in inputs)))

    labels = {
        part: f" in {name!r} ({type(part).__name__})"
        for name, part in module.named_modules()
        if name and not isinstance(part, torch.jit.ScriptModule)
    }
    zeros = [torch.zeros(1, *shape, dtype=dtype) for shape in shapes]
    with contextlib.ExitStack() as hooks:
        for part in labels:
            hooks.enter_context(part.register_forward_pre_hook(enter))
            hooks.enter_context(part.register_forward_hook(leave))
        try:
            # Two passes, since some operations mutate only inside their decomposition.
            replay = _Replay(make_fx(forward)(*zeros), owners)
            return make_fx(torch.func.functionalize(lambda *x: replay.run(*x)))(*zeros), owners
        except Exception as error:  # whatever the user's forward raises
            reason = str(error).partition("\n")[0]
            if "data-dependent" in reason or "_local_scalar_dense" in reason:
                reason = "it reads a tensor's value in Python, so it may branch on the data"
            elif all(shape[:1] == (1,) for shape in shapes):
                reason += "; note that input_shape has no batch axis"
            raise ConversionError(
                f"cannot trace the source{stack[-1]} on one sample of shape "
                f"{', '.join(map(str, shapes))}: {reason}"
            ) from error


class _Replay(fx.Interpreter):
    """Runs a graph while another is being recorded, and passes the owners on."""

    def __init__(self, traced: fx.GraphModule, owners: Owners) -> None:
        super().__init__(traced)
        self.owners = owners

    def run_node(self, n: fx.Node) -> Any:
        result = super().run_node(n)
        _claim_new_nodes(self.owners, self.owners.get(n, ""))
        return result


def _claim_new_nodes(owners: Owners, label: str) -> None:
    for node in reversed(get_proxy_mode().tracer.graph.nodes):  # type: ignore[union-attr]
        if node in owners:
            break
        owners[node] = label
