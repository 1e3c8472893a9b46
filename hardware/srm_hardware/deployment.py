"""What a program would cost on a chip, and how far it is from the exact model."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

import srm
from srm._network.weights import synapse_count
from srm.relu.units import is_converted
from srm.support import checks
from srm.support.checks import Array
from srm.support.parallel import Progress
from srm.support.text_tables import render
from srm_hardware.chips import CHIPS, CORES_PER_CHIP, count_cores
from srm_hardware.program import Program, as_program
from srm_hardware.quantization import quantize

ENERGY_SOURCE = "Davies et al., IEEE Micro 38(1), 2018: pre-silicon figures for Loihi 1"
PICOJOULES = {"synaptic operation": 23.6, "active update": 81.0, "inactive update": 52.0}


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


@dataclass(frozen=True)
class Deployment:
    """Counts and energy are per sample. `cores` and `chips` are None if a neuron does not fit."""

    samples: int
    neurons: int
    synapses: int
    cores: dict[str, int | None]
    chips: dict[str, int | None]
    steps: int
    spikes: float
    synaptic_operations: float
    neuron_updates: int
    early_spikes: float
    overflows: float
    energy: dict[str, float]  # joules
    agreement: Share
    max_error: float
    relative_error: float  # root mean square, over the spread of the outputs across samples

    def as_dict(self) -> dict[str, Any]:
        """Return the report as plain data."""
        constants = {"picojoules": PICOJOULES, "energy_source": ENERGY_SOURCE}
        return asdict(self) | constants | {"agreement": self.agreement._asdict()}

    def __str__(self) -> str:
        rows = [["neurons", f"{self.neurons:,}"], ["synapses", f"{self.synapses:,}"]]
        for name, cores in self.cores.items():
            fit = (
                f"{cores:,} cores on {self.chips[name]} chip(s)"
                if cores
                else "a neuron's inputs exceed a core"
            )
            rows.append([name, fit])
        counts = (
            "steps",
            "spikes",
            "synaptic_operations",
            "neuron_updates",
            "early_spikes",
            "overflows",
        )
        rows += [[key.replace("_", " "), f"{getattr(self, key):,.7g}"] for key in counts]
        rows += [
            [f"{k}s at {PICOJOULES[k]} pJ", f"{v * 1e6:.4g} µJ"] for k, v in self.energy.items()
        ]
        rows.append(["energy", f"{sum(self.energy.values()) * 1e6:.4g} µJ"])
        rows.append([f"agreement on {self.samples:,} samples", str(self.agreement)])
        rows.append(["largest output error", f"{self.max_error:.3g}"])
        rows.append(["mean error, over the outputs' spread", f"{self.relative_error:.3g}"])
        note = f"Energy: {ENERGY_SOURCE}. These are estimates; nothing has run on a chip."
        return f"{render(['Deployment', 'per sample'], rows)}\n{note}"


def report(
    program: Program,
    model: srm.Model,
    x: Any,
    threads: int | None = None,
    *,
    progress: Progress | None = None,
) -> Deployment:
    """Emulate samples that were kept apart from calibration, and compare with the exact model.

    Of several outputs, the first is compared.
    """
    program, exact = as_program(program), _exact_outputs(model, x, threads)
    if [d.shape for d in program.decoders] != [d.shape for d in model.decoders]:
        raise srm.InputError("the program's outputs differ in shape from this model's")
    result, count = program.emulate(x, threads, progress=progress), len(exact)
    spikes, arrivals, active, early, overflows = (sum(own.values()) / count for own in result[1:])
    neurons = sum(layer.size for layer in program.layers.values())
    cores = {name: count_cores(program, chip) for name, chip in CHIPS.items()}
    events = zip(PICOJOULES, (arrivals, active, neurons * program.period - active), strict=True)
    differs = result.outputs[0] != exact
    errors, finite = (
        result.outputs[0][differs] - exact[differs],
        np.where(np.isfinite(exact), exact, 0),
    )
    return Deployment(
        samples=count,
        neurons=neurons,
        synapses=sum(synapse_count(p.weights) for p in program.projections),
        cores=cores,
        chips={name: own and math.ceil(own / CORES_PER_CHIP) for name, own in cores.items()},
        steps=program.period,
        spikes=spikes,
        synaptic_operations=arrivals,
        neuron_updates=neurons * program.period,
        early_spikes=early,
        overflows=overflows,
        energy={kind: number * PICOJOULES[kind] * 1e-12 for kind, number in events},
        agreement=Share.of(_classes(model, result.outputs[0]) == _classes(model, exact)),
        max_error=float(np.abs(errors).max(initial=0)),
        relative_error=math.sqrt((errors**2).sum() / exact.size / (finite.var(axis=0).mean() or 1)),
    )


def _classes(model: srm.Model, outputs: Array) -> Array:
    """Return the largest output, or on which side a lone one lies."""
    outputs, middle = outputs.reshape(len(outputs), -1), 0.5 * (model.decoders[0].head == "sigmoid")
    return outputs.argmax(axis=1) if outputs.shape[1] > 1 else outputs[:, 0] > middle


def _exact_outputs(model: Any, x: Any, threads: int | None) -> Array:
    if not isinstance(model, srm.Model):
        raise srm.InputError(
            f"this compares with a Model's outputs, not a {type(model).__name__}'s"
        )
    if not len(exact := model.outputs(x, threads)[0]):
        raise srm.InputError("this needs at least one sample")
    return exact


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
    """
    outputs = _exact_outputs(model, x, threads)
    exact = _classes(model, outputs)
    if jitter is None:
        jitter = (0, 1, 2, 4, 8) if is_converted(model) else (0,)
    steps, weight_bits = _listed(steps, "steps"), _listed(weight_bits, "weight_bits")
    jitter = _listed(jitter, "jitter")
    labels = exact if labels is None else _labels(labels, outputs[0].size)
    if len(labels) != len(exact):
        raise srm.InputError(f"there are {len(exact)} samples, but {len(labels)} labels")

    def accuracy(steps: Any = 64, bits: Any = 8, jitter: float = 0) -> Share:
        program = quantize(model, calibration, steps, weight_bits=bits)
        return Share.of(
            _classes(model, program.emulate(x, threads, jitter=jitter).outputs[0]) == labels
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
