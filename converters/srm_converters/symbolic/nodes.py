"""The nodes that tracing creates, and how they get their names in the finished graph."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from srm.relu.graph import Graph, Maximum, Output, Unit, sources_of


@dataclass(frozen=True, eq=False)
class Node:
    """A flat vector of values that has no name yet."""

    size: int
    operation: "Unit[Node] | Maximum[Node] | None" = None  # None for an input

    @property
    def kind(self) -> str:
        """One of "input", "relu", "leaky", "sum" and "max"."""
        return "input" if self.operation is None else self.operation.kind


def named_graph(inputs: Mapping[str, Node], outputs: Sequence[Output[Node]]) -> Graph:
    """Return the graph of the nodes that the outputs need, named "relu1", "relu2" and so on."""
    names = {node: name for name, node in inputs.items()}
    ends = [output.source for output in outputs]
    graph = Graph({name: node.size for name, node in inputs.items()}, nodes={}, outputs=[])
    counts: Counter[str] = Counter()
    for node in _sources_first(ends):
        if node.operation is None:
            continue
        kind = "output" if node in ends else node.kind
        name = "output" if kind == "output" and len(ends) == 1 else None
        while name is None or name in inputs:
            counts[kind] += 1
            name = f"{kind}{counts[kind]}"
        names[node] = name
        graph.nodes[name] = _with_names(node.operation, names)
    for output in outputs:
        graph.outputs.append(Output(names[output.source], output.shape, output.head, output.axes))
    return graph


def _with_names(
    operation: Unit[Node] | Maximum[Node], names: Mapping[Node, str]
) -> Unit[str] | Maximum[str]:
    if isinstance(operation, Maximum):
        return Maximum(names[operation.source], operation.members)
    terms = [(names[source], weights) for source, weights in operation.terms]
    return Unit(terms, operation.bias, operation.slope)


def _sources_first(ends: Sequence[Node]) -> list[Node]:
    """Walk depth first, without recursion, since networks can be thousands of layers deep."""
    ordered = []
    seen = set()
    stack = [(node, False) for node in reversed(ends)]
    while stack:
        node, sources_done = stack.pop()
        if sources_done:
            ordered.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if node.operation is not None:
                stack += [(source, False) for source in reversed(sources_of(node.operation))]
    return ordered
