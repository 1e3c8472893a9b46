"""`verify`: compare a model's simulated outputs with those of its source."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import srm
from srm.support import checks
from srm.support.checks import Array
from srm.support.parallel import Progress
from srm.support.text_tables import render
from srm_converters.frontends.sources import open_source


@dataclass(frozen=True, repr=False)
class Verification:
    """How far a model is from its source on some samples. It prints as a table.

    Example:
        >>> import torch
        >>> from srm_converters import convert, verify
        >>> source = torch.nn.Linear(3, 2)
        >>> model = convert(source, input_range=(0, 1))
        >>> verify(model, source, torch.rand(4, 3)).samples
        4
    """

    samples: int
    max_error: float  # relative to the source's largest output
    absolute_error: float
    agreement: float  # share of the samples whose largest output is the source's, or tied with it
    tolerance: float
    precision: str  # in which the source ran

    @property
    def passed(self) -> bool:
        """Whether the largest error is within the tolerance."""
        return self.max_error <= self.tolerance

    def __repr__(self) -> str:
        rows = [
            ("Samples", f"{self.samples:,}"),
            ("Same prediction", f"{self.agreement:.2%}"),
            ("Largest error", f"{self.absolute_error:.2e}"),
            ("Relative to the largest output", f"{self.max_error:.2e}"),
            (f"Tolerance for a {self.precision} source", f"{self.tolerance:.0e}"),
            ("Result", "passed" if self.passed else "FAILED"),
        ]
        return render(("Spikes against source", ""), rows)


def relative_error(actual: Array, expected: Array) -> float:
    """Return the largest error as a share of the largest expected value."""
    return float(np.abs(actual - expected).max() / (np.abs(expected).max() or 1.0))


def tolerance_for(expected: Array) -> float:
    """Allow for the rounding of a source that gave outputs of this type."""
    return {8: 1e-6, 4: 1e-4}.get(expected.dtype.itemsize, 1e-2)


def verify(
    model: srm.Model,
    source: Any,
    x: Any,
    tolerance: float | None = None,
    threads: int | None = None,
    *,
    progress: Progress | None = None,
) -> Verification:
    """Simulate the batch `x`, run the source on it, and compare.

    A torch module runs in float64, and an ONNX model in ONNX Runtime at its own precision.

    Args:
        model: A model from `convert`.
        source: The network that it was converted from.
        x: A batch of inputs.
        tolerance: The largest error that passes, relative to the source's largest output. The
            default is 1e-6 for a float64 source and 1e-4 for a float32 one.
        threads: How many threads simulate.
        progress: A function that is told of the samples done.

    Returns:
        The errors, and whether they `passed`.

    Example:
        >>> import torch
        >>> from srm_converters import convert, verify
        >>> source = torch.nn.Linear(3, 2)
        >>> verify(convert(source, input_range=(0, 1)), source, torch.rand(4, 3)).passed
        True
    """
    if not isinstance(model, srm.Model):
        raise srm.InputError(f"verify takes a Model, its source and samples, not {type(model)}")
    if tolerance is not None:
        tolerance = checks.number(tolerance, "tolerance", "≥ 0")
    batches = model.batches(x)
    outputs = model.outputs(batches, threads, progress=progress)
    if not len(outputs[0]):
        raise srm.InputError("verify needs at least one sample")
    frontend = open_source(source)
    frontend.input_names(len(batches))
    expected = frontend.run([batches[e.population].reshape(-1, *e.shape) for e in model.encoders])
    shapes = [[y.shape[1:] for y in side] for side in (outputs, expected)]
    if [y.size for y in outputs] != [y.size for y in expected]:
        raise srm.InputError(f"the model gives outputs {shapes[0]}, but the source {shapes[1]}")
    pairs = [
        (a.reshape(len(a), -1), b.reshape(len(a), -1))
        for a, b in zip(outputs, expected, strict=True)
    ]
    tolerance = max(map(tolerance_for, expected)) if tolerance is None else tolerance
    return Verification(
        samples=len(outputs[0]),
        max_error=float(np.max([relative_error(a, b) for a, b in pairs])),
        absolute_error=float(np.max([np.abs(a - b).max() for a, b in pairs])),
        agreement=float(np.all([_agrees(a, b) for a, b in pairs], axis=0).mean()),
        tolerance=tolerance,
        precision=str(expected[0].dtype),
    )


def _agrees(actual: Array, expected: Array) -> Array:
    return expected[np.arange(len(actual)), actual.argmax(axis=1)] == expected.max(axis=1)
