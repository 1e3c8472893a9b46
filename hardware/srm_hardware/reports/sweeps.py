"""How accuracy changes with the settings of `quantize`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import srm
from srm.support import checks
from srm.support.checks import Array
from srm_hardware.lowering.builder import Builder, checked_steps
from srm_hardware.lowering.quantization import STEPS
from srm_hardware.reports.accuracy import Share
from srm_hardware.search.cheapest import Choice
from srm_hardware.search.fidelity import Criterion, Decision
from srm_hardware.search.samples import batches_of, exact_outputs, is_leaky


class Sweep(NamedTuple):
    """For each setting, the accuracy at each of its values, and the exact model's."""

    curves: dict[str, dict[float, Share]]
    exact: float

    def plot(self) -> Any:
        """Return a matplotlib figure with a panel per setting."""
        import matplotlib.pyplot as plt

        figure, panels = plt.subplots(1, 3, sharey=True, figsize=(10, 3.2), layout="constrained")
        for axes, (setting, curve) in zip(panels, self.curves.items(), strict=True):
            value, low, high = 100 * np.reshape(list(curve.values()), (-1, 3)).T
            axes.errorbar([f"{x:g}" for x in curve], value, [value - low, high - value], marker="o")
            axes.axhline(100 * self.exact, color="0.4", ls="--", label="exact model")
            axes.set_xlabel(setting)
        panels[0].set_ylabel("accuracy, %")
        panels[0].legend(loc="lower right")
        return figure


def sweep(
    model: srm.Model | srm.Network,
    calibration: Any,
    x: Any,
    labels: Any = None,
    *,
    code: str = "latency",
    decision: Decision = None,
    steps: Sequence[int] = (2, 4, 8, 16, 32, 64),
    weight_bits: Sequence[int] = (2, 3, 4, 6, 8),
    jitter: Sequence[float] | None = None,
    threads: int | None = None,
) -> Sweep:
    """Vary one setting at a time from 64 steps, 8 bits and no jitter.

    Without `labels`, accuracy is agreement with the exact model. Jitter needs a converted one
    in the latency code, and is then by default 0, 1, 2, 4 and 8 steps.

    Args:
        model: The model to quantise.
        calibration: Samples for `quantize`.
        x: Samples on which to measure accuracy.
        labels: Their classes.
        code: That of every program, as in `quantize`.
        decision: How outputs give a class, as in `quantize`; by default the top choice.
        steps: The window lengths to try.
        weight_bits: The weight sizes to try.
        jitter: The standard deviations of spike times to try, in steps.
        threads: How many threads to use.

    Returns:
        The accuracies in `curves`, which `plot()` draws.

    Example:
        >>> import srm_hardware as hw
        >>> import torch
        >>> from srm_converters import convert
        >>> model = convert(torch.nn.Linear(2, 2), input_range=(0, 1))
        >>> x = np.random.default_rng(0).random((50, 2))
        >>> list(hw.sweep(model, x, x, steps=[4, 8]).curves["steps per window"])
        [4, 8]
    """
    if is_leaky(model):
        raise srm.InputError("sweep is for neurons that fire once; for LIF, call report")
    builder, criterion = Builder(model, code=code), Criterion(model, decision)
    x = batches_of(model, x, "samples")
    calibration = batches_of(model, calibration, "calibration")
    outputs = exact_outputs(model, x, threads)
    exact = criterion.decisions(outputs)
    if jitter is None:
        jitter = (0, 1, 2, 4, 8) if builder.converted and code == "latency" else (0,)
    steps = [checked_steps(value, "steps") or STEPS for value in _listed(steps, "steps")]
    weight_bits = _listed(weight_bits, "weight_bits")
    jitter = _listed(jitter, "jitter")
    wanted = exact if labels is None else _labels(labels, decision, exact, outputs[0][0].size)

    def hits(decisions: Array) -> Array:  # labels are those of the first output
        return (decisions[:, : wanted.shape[1]] == wanted).all(axis=1)

    def accuracy(steps: int = STEPS, bits: int = 8, jitter: float = 0) -> Share:
        choice = Choice(code, steps, steps)
        program = Builder(model, code=code, weight_bits=bits).program(choice, calibration)
        emulation = program.emulate(x, threads, jitter=jitter)
        return Share.of(hits(criterion.decisions(emulation.outputs)))

    curves: Any = {
        "steps per window": {value: accuracy(steps=value) for value in steps},
        "weight bits": {value: accuracy(bits=value) for value in weight_bits},
        "jitter, in steps": {value: accuracy(jitter=value) for value in jitter},
    }
    return Sweep(curves, float(hits(exact).mean()))


def _listed(values: Any, name: str) -> list[Any]:
    if not isinstance(values, Iterable) or isinstance(values, str | Mapping):
        raise srm.InputError(f"{name} must be a list of the values to try, not {values!r}")
    return list(values)


def _labels(given: Any, decision: Decision, exact: Array, outputs: int) -> Array:
    """Return a row for each sample. A lone output has two classes, which may be False and True."""
    if callable(decision):
        labels = np.atleast_1d(given)
    else:
        labels = checks.real_array(given, "labels")
        labels = labels.astype(float) if outputs == 1 else labels
        labels = checks.indices(labels, "labels", 0, max(outputs, 2))
    if len(labels) != len(exact):
        raise srm.InputError(f"there are {len(exact)} samples, but {len(labels)} labels")
    if callable(decision) and labels.size != exact.size:
        raise srm.InputError("the labels must have the shape of what decision returns")
    return labels.reshape(len(exact), -1)
