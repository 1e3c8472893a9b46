"""What a program would cost on a chip, and how far it is from the exact model."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

import srm
from srm._network.weights import synapse_count
from srm.support.parallel import Progress
from srm.support.text_tables import render
from srm_hardware.programs.program import Program, as_program
from srm_hardware.reports.accuracy import Share, classes_of, exact_outputs
from srm_hardware.reports.chips import CHIPS, CORES_PER_CHIP, count_cores

ENERGY_SOURCE = "Davies et al., IEEE Micro 38(1), 2018: pre-silicon figures for Loihi 1"
PICOJOULES = {"synaptic operation": 23.6, "active update": 81.0, "inactive update": 52.0}


@dataclass(frozen=True)
class Deployment:
    """Counts and energy are per sample. `cores` and `chips` are None if a neuron does not fit."""

    samples: int
    neurons: int
    synapses: int
    cores: dict[str, int | None]  # by kind of chip
    chips: dict[str, int | None]
    steps: int
    spikes: float
    synaptic_operations: float
    neuron_updates: int
    early_spikes: float  # values that were clipped to their calibrated range
    overflows: float
    energy: dict[str, float]  # joules
    agreement: Share  # of the program's top choice with the model's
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

    Args:
        program: What `quantize` returned.
        model: The model that it was made from.
        x: A batch of samples.
        threads: How many threads to use.
        progress: Called as the samples are finished.

    Returns:
        Cores, spikes, energy and errors. Print it, or call `as_dict()`.

    Example:
        >>> import srm_hardware as hw
        >>> import torch
        >>> from srm_converters import convert
        >>> model = convert(torch.nn.Linear(2, 2), input_range=(0, 1))
        >>> x = np.random.default_rng(0).random((50, 2))
        >>> hw.report(hw.quantize(model, x[:40], 64), model, x[40:]).samples
        10
    """
    program = as_program(program)
    exact = exact_outputs(model, x, threads)
    if [d.shape for d in program.decoders] != [d.shape for d in model.decoders]:
        raise srm.InputError("the program's outputs differ in shape from this model's")
    result = program.emulate(x, threads, progress=progress)

    def per_sample(by_layer: dict[str, int]) -> float:
        return sum(by_layer.values()) / len(exact)

    neurons = sum(layer.size for layer in program.layers.values())
    cores = {name: count_cores(program, chip) for name, chip in CHIPS.items()}
    events = {
        "synaptic operation": per_sample(result.arrivals),
        "active update": per_sample(result.updates),
        "inactive update": neurons * program.period - per_sample(result.updates),
    }
    differs = result.outputs[0] != exact  # leaves out infinities that agree
    errors = result.outputs[0][differs] - exact[differs]
    variance = np.where(np.isfinite(exact), exact, 0).var(axis=0).mean()
    return Deployment(
        samples=len(exact),
        neurons=neurons,
        synapses=sum(synapse_count(p.weights) for p in program.projections),
        cores=cores,
        chips={name: count and math.ceil(count / CORES_PER_CHIP) for name, count in cores.items()},
        steps=program.period,
        spikes=per_sample(result.spikes),
        synaptic_operations=per_sample(result.arrivals),
        neuron_updates=neurons * program.period,
        early_spikes=per_sample(result.early),
        overflows=per_sample(result.overflows),
        energy={kind: number * PICOJOULES[kind] * 1e-12 for kind, number in events.items()},
        agreement=Share.of(classes_of(model, result.outputs[0]) == classes_of(model, exact)),
        max_error=float(np.abs(errors).max(initial=0)),
        relative_error=math.sqrt((errors**2).sum() / exact.size / (variance or 1)),
    )
