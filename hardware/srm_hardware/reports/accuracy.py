"""Comparing a program's answers with those of the exact model."""

from typing import Any, NamedTuple

import srm
from srm.support.checks import Array


class Share(NamedTuple):
    """A share of the samples, with its 95% Wilson interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, hits: Array) -> "Share":
        from scipy import stats  # slow to import

        interval = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
        return cls(float(hits.mean()), *map(float, interval))

    def __str__(self) -> str:
        return f"{self.value:.2%} (95% interval {self.low:.2%} to {self.high:.2%})"


def classes_of(model: srm.Model, outputs: Array) -> Array:
    """Return which output is largest. A lone output's class is whether it is above its middle."""
    outputs = outputs.reshape(len(outputs), -1)
    if outputs.shape[1] > 1:
        return outputs.argmax(axis=1)
    middle = 0.5 if model.decoders[0].head == "sigmoid" else 0.0
    return outputs[:, 0] > middle


def exact_outputs(model: Any, x: Any, threads: int | None) -> Array:
    """Return the model's first output for a batch that is not empty."""
    if not isinstance(model, srm.Model):
        raise srm.InputError(
            f"this compares with a Model's outputs, not a {type(model).__name__}'s"
        )
    if not len(exact := model.outputs(x, threads)[0]):
        raise srm.InputError("this needs at least one sample")
    return exact
