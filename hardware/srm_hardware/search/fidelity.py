"""What it means for a program to pass: its outputs, or its decisions, are close to the exact."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import srm
from srm.support import checks
from srm.support.checks import Array
from srm_hardware.search.samples import Source, codings_of

Decision = str | Callable[[Any], Any] | None
ERROR_LIMIT = 0.1  # of an output's spread
DISAGREEMENT_LIMIT = 0.02
_CHOICES = {"argmax": np.argmax, "argmin": np.argmin}
_CONSTANT = 1e-9  # an output whose spread is a smaller share of its size is constant


class Fidelity(NamedTuple):
    """A program's figures beside their limits. A limit is None if its figure is not checked."""

    error: float  # the worst output's root mean square, over that output's spread
    disagreement: float  # the share of decisions that differ, averaged over the exact classes
    error_limit: float | None
    disagreement_limit: float | None

    @property
    def excess(self) -> float:
        """The worst figure as a multiple of its limit."""
        pairs = (self.error, self.error_limit), (self.disagreement, self.disagreement_limit)
        return max(figure / limit for figure, limit in pairs if limit)

    @property
    def passes(self) -> bool:
        """Whether every figure is within its limit."""
        return self.excess <= 1 + 1e-9

    def __str__(self) -> str:
        parts = []
        if self.error_limit:
            parts.append(
                f"the worst output's error is {self.error:.1%} of its spread "
                f"(the limit is {self.error_limit:.1%})"
            )
        if self.disagreement_limit:
            parts.append(
                f"the decision agrees on {1 - self.disagreement:.1%}, averaged over the classes "
                f"(it needs {1 - self.disagreement_limit:.1%})"
            )
        return " and ".join(parts)


@dataclass(frozen=True)
class Criterion:
    """The `decision` and `tolerance` of `quantize`, for one model or network."""

    source: Source
    decision: Decision = None
    tolerance: float | None = None

    def __post_init__(self) -> None:
        is_named = isinstance(self.decision, str) and self.decision in _CHOICES
        if not (self.decision is None or is_named or callable(self.decision)):
            raise srm.InputError(
                f"decision is 'argmax', 'argmin' or a function of outputs, not {self.decision!r}"
            )
        if is_named and self._has_times and not self.has_choice:
            raise srm.InputError(f"{self.decision} needs several outputs; leave decision out")
        if self.tolerance is not None:
            tolerance = checks.number(self.tolerance, "tolerance", "finite and > 0")
            if tolerance >= 1:
                raise srm.InputError(f"tolerance is a share below 1, such as 0.05, not {tolerance}")
            checks.set_fields(self, tolerance=tolerance)

    @property
    def _has_times(self) -> bool:
        return isinstance(self.source, srm.Network)

    @property
    def has_choice(self) -> bool:
        """Whether any output has several values to choose among."""
        return any(np.prod(decoder.shape) > 1 for decoder in codings_of(self.source)[1])

    def limits(self) -> tuple[float | None, float | None]:
        """Return the limits of the error and of the disagreement."""
        if self.decision is not None:
            return None, self.tolerance or DISAGREEMENT_LIMIT
        error = self.tolerance or ERROR_LIMIT
        loosened = DISAGREEMENT_LIMIT * max(error / ERROR_LIMIT, 1)
        return error, loosened if self.has_choice else None

    def decisions(self, outputs: Sequence[Array]) -> Array:
        """Return a row for each sample: the function's result, or each output's choice."""
        count = len(outputs[0])
        if callable(self.decision):
            copies = tuple(output.copy() for output in outputs)
            decided = np.asarray(self.decision(copies if len(copies) > 1 else copies[0]))
            if decided.shape[:1] != (count,) or not decided.size:
                raise srm.InputError(
                    "decision takes a batch of outputs and must return a class for each sample, "
                    f"but for {count} samples its result has the shape {decided.shape}"
                )
            return decided.reshape(count, -1)
        choose = _CHOICES[self.decision or ("argmin" if self._has_times else "argmax")]
        columns = []
        for output, decoder in zip(outputs, codings_of(self.source)[1], strict=True):
            values = output.reshape(count, -1)
            if values.shape[1] > 1:
                columns.append(choose(values, axis=1))
            elif self._has_times and not self.has_choice:
                columns.append(np.isfinite(values[:, 0]))
            elif self.decision or not self.has_choice:  # a lone output chooses by its side
                middle = np.full_like(values, 0.5 if decoder.head == "sigmoid" else 0.0)
                columns.append(choose(np.hstack([middle, values]), axis=1))
        return np.stack(columns, axis=1)


class Judge:
    """Compares outputs with the exact ones of some samples."""

    def __init__(self, criterion: Criterion, exact: Sequence[Array]) -> None:
        self.criterion = criterion
        self.exact = exact
        self.decisions = criterion.decisions(exact)
        self.classes = class_numbers(self.decisions)
        self._ends = [_stand_ins(output) for output in exact]
        self._finite = self._made_finite(exact)
        self._spreads = [_spread(output) for output in exact]

    def _made_finite(self, outputs: Sequence[Array]) -> list[Array]:
        pairs = zip(outputs, self._ends, strict=True)
        return [np.where(np.isinf(own), np.clip(own, *ends), own) for own, ends in pairs]

    def errors(self, outputs: Sequence[Array]) -> list[Array]:
        """Return the differences. No spike counts as one a spread later than the latest."""
        pairs = zip(self._made_finite(outputs), self._finite, strict=True)
        return [ours - exact for ours, exact in pairs]

    def agrees(self, outputs: Sequence[Array]) -> Array:
        """Return whether each sample's decision is the exact one."""
        return (self.criterion.decisions(outputs) == self.decisions).all(axis=1)

    def fidelity(self, outputs: Sequence[Array]) -> Fidelity:
        """Return the figures that decide whether the outputs pass."""
        pairs = zip(self.errors(outputs), self._spreads, strict=True)
        error = max(np.max(np.sqrt(np.mean(own**2, axis=0)) / spread) for own, spread in pairs)
        return Fidelity(float(error), self._disagreement(outputs), *self.criterion.limits())

    def magnified_disagreement(self, outputs: Sequence[Array], factor: float) -> float:
        """Return the disagreement if the errors were `factor` times as large, of either sign."""
        triples = list(zip(outputs, self._finite, self.errors(outputs), strict=True))
        total = 0.0
        for gain in (factor, -factor):
            moved = [np.where(np.isinf(own), own, exact + gain * e) for own, exact, e in triples]
            total += self._disagreement(moved)
        return total / 2

    def _disagreement(self, outputs: Sequence[Array]) -> float:
        differing = np.bincount(self.classes, ~self.agrees(outputs))
        return float(np.mean(differing / np.bincount(self.classes)))


def class_numbers(decisions: Array) -> Array:
    """Number the distinct rows from 0."""
    columns = [np.unique(column, return_inverse=True)[1] for column in decisions.T]
    return np.unique(np.transpose(columns), axis=0, return_inverse=True)[1].ravel()


def _spread(exact: Array) -> Array:
    """Return each output's standard deviation. A constant has its size, or else the others'."""
    finite = np.ma.masked_invalid(exact)
    spread = np.ma.filled(finite.std(axis=0), 0.0)
    size = np.ma.filled(abs(finite).max(axis=0), 0.0)
    spread = np.where(spread > _CONSTANT * size, spread, size)
    return np.where(spread > 0, spread, spread.max() or 1.0)


def _stand_ins(exact: Array) -> tuple[Array, Array]:
    """Return the values that stand for −inf and inf: a spread beyond each output's range."""
    finite, spread = np.ma.masked_invalid(exact), _spread(exact)
    low, high = np.ma.filled(finite.min(axis=0), 0.0), np.ma.filled(finite.max(axis=0), 0.0)
    return low - spread, high + spread
