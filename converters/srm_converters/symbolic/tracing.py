"""What both front ends share: running a source's operations on symbolic tensors."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from srm.relu.graph import Output
from srm.support.checks import Array
from srm_converters.errors import ConversionError
from srm_converters.symbolic.nodes import Node
from srm_converters.symbolic.nonlinear import Headed, Positive
from srm_converters.symbolic.tensor import Tensor, Unsupported, lift

Shape = tuple[int, ...]
Symbolic = Tensor | Headed | Positive


class Source(Protocol):
    """A trained network in some framework."""

    def input_names(self, count: int | None) -> list[str]:
        """Name the inputs, of which the caller described `count`."""

    def declared_shapes(self) -> list[Shape] | None:
        """Return one sample's shape for each input, if the source fixes them."""

    def representable(self, batches: Sequence[Array]) -> Sequence[Array]:
        """Return the nearest samples that the source's input types can hold."""

    def input_shapes(self, given: Sequence[Shape | None]) -> list[Shape]:
        """Return one sample's shape for each input, checking or filling in those `given`."""

    def trace(self, inputs: Sequence[Tensor], native: bool) -> list[Tensor | Headed]:
        """Return the outputs for one symbolic sample."""

    def run(self, batches: Sequence[Array]) -> list[Array]:
        """Evaluate in the source's own framework, as precisely as it can."""


class Step(NamedTuple):
    """One operation of a source."""

    label: str
    inputs: Sequence[Hashable]
    outputs: Sequence[Hashable]
    convert: Callable[[list[Any]], Sequence[Any]]
    evaluate: Callable[[list[Any]], Sequence[Any]]  # the framework's own operation, on constants
    # "moves" may follow a head, "shape" ignores values, "select" and "cast" take conditions,
    # and "log" turns a softmax into a log-softmax.
    role: str = ""


def interpret(
    steps: Sequence[Step], values: dict[Hashable, Any], outputs: Sequence[Hashable]
) -> list[Tensor | Headed]:
    """Run the steps that the outputs need. One error lists all that do not convert."""
    if not outputs:
        raise ConversionError("the source returns no tensor")
    steps = _needed(steps, outputs)
    uses = Counter(name for step in steps if step.role != "shape" for name in set(step.inputs))
    uses.update(outputs)
    pending = Counter([*(name for step in steps for name in step.inputs), *outputs])
    makers: dict[Hashable, str] = {}
    problems: dict[str, str] = {}
    for step in steps:
        args = [values[name] for name in step.inputs]
        try:
            results = _run(step, args, makers, problems)
        except Unsupported as error:
            problems[step.label] = str(error)
            results = _stand_ins(step, args)
        except ValueError as error:
            if not problems:  # after a problem, a stand-in may have the wrong shape
                raise ConversionError(
                    f"{step.label} does not fit its inputs; check input_shape ({error})"
                ) from error
            results = _stand_ins(step, args)
        passed_on = step.role in ("moves", "cast") and step.inputs
        for name, result in zip(step.outputs, results, strict=False):
            values[name] = result
            makers[name] = makers.get(step.inputs[0], "") if passed_on else step.label
            if uses[name] > 1 and isinstance(result, Tensor) and result.is_costly:
                result.settle()
        for name in step.inputs:
            pending[name] -= 1
            if not pending[name]:
                del values[name]
    for name in outputs:
        if isinstance(values[name], Positive):
            problems[makers[name]] = "a comparison jumps"
    if problems:
        lines = "".join(f"\n  {label}: {reason}" for label, reason in problems.items())
        raise ConversionError(
            f"cannot convert {len(problems)} operation(s); replace them with piecewise-linear "
            f"ones, or apply them outside the model:{lines}"
        )
    return [v if isinstance(v := values[name], Headed) else lift(v) for name in outputs]


def _needed(steps: Sequence[Step], outputs: Sequence[Hashable]) -> list[Step]:
    wanted, kept = set(outputs), []
    for step in reversed(steps):
        if wanted.intersection(step.outputs):
            wanted.update(step.inputs)
            kept.append(step._replace(outputs=[n if n in wanted else None for n in step.outputs]))
    return kept[::-1]


def _run(
    step: Step, args: list[Any], makers: Mapping[Hashable, str], problems: dict[str, str]
) -> Sequence[Any]:
    symbolic = [arg for arg in args if isinstance(arg, Symbolic)]
    if not symbolic or step.role == "shape":
        return step.evaluate([_zeros_for(arg) for arg in args])
    first = args[0]
    if isinstance(first, Headed) and len(symbolic) == 1:
        if step.role == "log" and first.head == "softmax":
            return [replace(first, head="log_softmax")]
        if step.role in ("moves", "cast"):
            moved = [step.convert([part, *args[1:]]) for part in (first.x, first.places)]
            return [replace(first, x=x, places=places) for x, places in zip(*moved, strict=True)]
    if isinstance(first, Positive) and step.role == "cast":
        return [first]
    for k, (name, arg) in enumerate(zip(step.inputs, args, strict=True)):
        if isinstance(arg, Headed):
            problems[makers[name]] = f"{arg.head} converts only as the last step of an output"
            args[k] = arg.x
        elif isinstance(arg, Positive) and step.role != "select":
            problems[makers[name]] = "a comparison jumps"
            args[k] = arg.x
    results = step.convert(args)
    if any(name is not None for name in step.outputs[len(results) :]):
        raise Unsupported("only its first output converts")
    return results


def _zeros_for(value: Any) -> Any:
    if not isinstance(value, Symbolic):
        return value
    return np.zeros((value if isinstance(value, Tensor) else value.x).shape)


def _stand_ins(step: Step, args: list[Any]) -> list[Tensor]:
    """Invent results for a step that failed, so that the later ones can still be checked."""
    zeros = [_zeros_for(arg) for arg in args]
    try:
        shapes = [np.shape(result) for result in step.evaluate(zeros)]
    except Exception:  # any failure of the framework: guess
        shapes = [np.shape(zeros[0]) if zeros else ()] * len(step.outputs)
    return [Tensor.of(Node(int(np.prod(shape))), shape) for shape in shapes]


def as_output(result: Tensor | Headed, shape: Shape) -> Output[Node]:
    """Give an output a node that holds exactly its values."""
    x = result.x if isinstance(result, Headed) else result
    if x.size != np.prod(shape):
        raise ConversionError("an output of the source does not have one row per sample")
    try:
        node = x.node()
        if node is None or node.kind == "input":
            x.settle()
        if isinstance(result, Headed):
            return Output(x.terms[0].node, shape, result.head, result.axes(shape))
    except Unsupported as error:
        raise ConversionError(f"cannot convert an output: {error}") from None
    return Output(x.terms[0].node, shape)
