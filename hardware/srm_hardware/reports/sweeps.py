"""How accuracy changes with the settings of `quantize`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import srm
from srm.relu.units import is_converted
from srm.support import checks
from srm.support.checks import Array
from srm_hardware.lowering.quantization import quantize
from srm_hardware.reports.accuracy import Share, classes_of, exact_outputs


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
    model: srm.Model,
    calibration: Any,
    x: Any,
    labels: Any = None,
    *,
    steps: Sequence[int] = (2, 4, 8, 16, 32, 64),
    weight_bits: Sequence[int] = (2, 3, 4, 6, 8),
    jitter: Sequence[float] | None = None,
    threads: int | None = None,
) -> Sweep:
    """Vary one setting at a time from 64 steps, 8 bits and no jitter.

    Without `labels`, accuracy is agreement with the exact model. Jitter needs a converted one,
    and is then by default 0, 1, 2, 4 and 8 steps.

    Args:
        model: The model to quantise.
        calibration: Samples for `quantize`.
        x: Samples on which to measure accuracy.
        labels: Their classes.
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
    outputs = exact_outputs(model, x, threads)
    exact = classes_of(model, outputs)
    if jitter is None:
        jitter = (0, 1, 2, 4, 8) if is_converted(model) else (0,)
    steps = _listed(steps, "steps")
    weight_bits = _listed(weight_bits, "weight_bits")
    jitter = _listed(jitter, "jitter")
    labels = exact if labels is None else _labels(labels, outputs[0].size)
    if len(labels) != len(exact):
        raise srm.InputError(f"there are {len(exact)} samples, but {len(labels)} labels")

    def accuracy(steps: Any = 64, bits: Any = 8, jitter: float = 0) -> Share:
        program = quantize(model, calibration, steps, weight_bits=bits)
        return Share.of(
            classes_of(model, program.emulate(x, threads, jitter=jitter).outputs[0]) == labels
        )

    curves: Any = {
        "steps per window": {value: accuracy(steps=value) for value in steps},
        "weight bits": {value: accuracy(bits=value) for value in weight_bits},
        "jitter, in steps": {value: accuracy(jitter=value) for value in jitter},
    }
    return Sweep(curves, float((exact == labels).mean()))


def _listed(values: Any, name: str) -> list[Any]:
    if not isinstance(values, Iterable) or isinstance(values, str | Mapping):
        raise srm.InputError(f"{name} must be a list of the values to try, not {values!r}")
    return list(values)


def _labels(given: Any, outputs: int) -> Array:
    """Return class numbers. A lone output has two classes, which may be False and True."""
    labels = checks.real_array(given, "labels")
    return checks.indices(
        labels.astype(float) if outputs == 1 else labels, "labels", 0, max(outputs, 2)
    )
