"""What a program would cost on a chip, and how far it is from the exact model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from typing import Any

import numpy as np

import srm
from srm._network.weights import synapse_count
from srm.support.checks import batch_size
from srm.support.parallel import Progress
from srm.support.text_tables import render
from srm_hardware.programs.program import Program, as_program
from srm_hardware.reports.accuracy import Share
from srm_hardware.reports.chips import CHIPS, CORES_PER_CHIP, count_cores
from srm_hardware.reports.comparison import Cost, other_codes, source_operations
from srm_hardware.search.energy import (
    ENERGY_SOURCE,
    PICOJOULES,
    count_events,
    joules,
    steps_per_sample,
)
from srm_hardware.search.fidelity import Criterion, Decision, Fidelity, Judge
from srm_hardware.search.samples import batches_of, codings_of, exact_outputs, is_leaky

_COUNTS = {
    "steps": "steps from input to output",
    "interval": "steps between samples",
    "spikes": "spikes",
    "source_operations": "operations of the source",
    "synaptic_operations": "synaptic operations",
    "neuron_updates": "neuron updates",
    "early_spikes": "early spikes",
    "overflows": "overflows",
}


@dataclass(frozen=True)
class Deployment:
    """Counts and energy are per sample. `cores` and `chips` are None if a neuron does not fit."""

    code: str
    samples: int
    neurons: int
    synapses: int
    cores: dict[str, int | None]  # by kind of chip
    chips: dict[str, int | None]
    steps: int  # from a sample's first input to its output
    interval: int  # steps between samples, for which neuron updates are charged
    spikes: float
    source_operations: float  # products with no factor of zero, or a spiking source's arrivals
    synaptic_operations: float
    neuron_updates: int
    early_spikes: float  # values that were clipped to their calibrated range
    overflows: float
    energy: dict[str, float]  # joules
    agreement: Share  # of the program's decisions with the model's
    max_error: float
    relative_error: float  # root mean square, over the spread of all outputs together
    fidelity: Fidelity  # the figures by which `quantize` judges
    _other_codes: Callable[[], dict[str, Cost | str]] = field(repr=False, compare=False)

    @cached_property
    def codes(self) -> dict[str, Cost | str]:
        """This program's cost, and that of the cheapest in each other code, searched for once."""
        energy = sum(self.energy.values())
        passes = self.fidelity.passes
        own = Cost(self.steps, self.interval, self.synaptic_operations, energy, passes)
        return {self.code: own, **self._other_codes()}

    def as_dict(self) -> dict[str, Any]:
        """Return the report as plain data."""
        data = {own.name: getattr(self, own.name) for own in fields(self) if own.repr}
        return data | {
            "agreement": self.agreement._asdict(),
            "fidelity": self.fidelity._asdict() | {"passes": self.fidelity.passes},
            "codes": {
                code: cost if isinstance(cost, str) else cost._asdict()
                for code, cost in self.codes.items()
            },
            "picojoules": PICOJOULES,
            "energy_source": ENERGY_SOURCE,
        }

    def __str__(self) -> str:
        parts = [
            render([f"The {self.code} code", "per sample"], self._rows()),
            f"It {'passes' if self.fidelity.passes else 'fails'}: {self.fidelity}.",
            *(self._comparison() if len(self.codes) > 1 else ()),
            f"Energy: {ENERGY_SOURCE}. These are estimates; nothing has run on a chip.",
        ]
        return "\n\n".join(parts)

    def _rows(self) -> list[list[str]]:
        rows = [["neurons", f"{self.neurons:,}"], ["synapses", f"{self.synapses:,}"]]
        for name, cores in self.cores.items():
            fit = "a neuron's inputs exceed a core"
            if cores:
                fit = f"{cores:,} cores on {self.chips[name]} chip(s)"
            if name == "Loihi 1" and self.code == "graded":
                fit = "has no graded spikes"
            rows.append([name, fit])
        rows += [[label, _count(getattr(self, key))] for key, label in _COUNTS.items()]
        for kind, energy in self.energy.items():
            rows.append([f"{kind}s at {PICOJOULES[kind]} pJ", _microjoules(energy)])
        return [
            *rows,
            ["energy", _microjoules(sum(self.energy.values()))],
            [f"agreement on {self.samples:,} samples", str(self.agreement)],
            ["largest output error", f"{self.max_error:.3g}"],
            ["the worst output's error, over its spread", f"{self.fidelity.error:.3g}"],
        ]

    def _comparison(self) -> list[str]:
        rows, notes = [["the source", "", "", _count(self.source_operations), "", ""]], []
        for code, cost in self.codes.items():
            if isinstance(cost, str):
                notes.append(f"The {code} code is left out: {cost}.")
                continue
            name = f"{code} (this program)" if code == self.code else code
            counts = map(_count, (cost.steps, cost.interval, cost.synaptic_operations))
            rows.append([name, *counts, _microjoules(cost.energy), "yes" if cost.passes else "no"])
        header = ["Code", "steps", "between samples", "operations", "energy", "passes"]
        return [render(header, rows), *notes]


def _count(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def _microjoules(energy: float) -> str:
    return f"{energy * 1e6:.4g} µJ"


def report(
    program: Program,
    model: srm.Model | srm.Network,
    x: Any,
    threads: int | None = None,
    *,
    decision: Decision = None,
    tolerance: float | None = None,
    compare: bool = True,
    progress: Progress | None = None,
) -> Deployment:
    """Emulate samples that were kept apart from calibration, and compare with the exact model.

    Args:
        program: What `quantize` returned.
        model: The `Model` or `Network` that it was made from.
        x: A batch of samples.
        threads: How many threads to use.
        decision: How outputs give a class, as in `quantize`; by default the top choice.
        tolerance: The limit for passing, as in `quantize`.
        compare: Whether to show a converted model's other codes. They are searched for on `x`,
            when the report is first printed.
        progress: Called as the samples are finished.

    Returns:
        Cores, spikes, energy and errors. Print it, or call `as_dict()`.

    Example:
        >>> import srm_hardware as hw
        >>> wire = srm.Projection("in", "out", [[1.0]])
        >>> net = srm.Network({"in": srm.Input(1), "out": srm.Neurons(1, 1.0)}, [wire])
        >>> x = np.random.default_rng(0).random((300, 1))
        >>> hw.report(hw.quantize(net, x[:200]), net, x[200:]).fidelity.passes
        True
    """
    program = as_program(program)
    batches = batches_of(model, x, "samples")
    criterion = Criterion(model, decision, tolerance)
    if [d.shape for d in program.decoders] != [d.shape for d in codings_of(model)[1]]:
        raise srm.InputError("the program's outputs differ in shape from this model's")
    if is_leaky(model) and not program.timing:
        raise srm.InputError("this program was not made from this network of LIF neurons")
    judge = Judge(criterion, exact_outputs(model, batches, threads, program))
    result = program.emulate(batches, threads, progress=progress)
    count = batch_size(batches)
    neurons = sum(layer.size for layer in program.layers.values())
    cores = {name: count_cores(program, chip) for name, chip in CHIPS.items()}
    if program.code == "graded":
        cores["Loihi 1"] = None
    events = count_events(program, result)
    errors, exact = judge.errors(result.outputs)[0], judge.exact[0]
    variance = np.where(np.isfinite(exact), exact, 0).var(axis=0).mean()
    return Deployment(
        code=program.code,
        samples=count,
        neurons=neurons,
        synapses=sum(synapse_count(p.weights) for p in program.projections),
        cores=cores,
        chips={name: own and math.ceil(own / CORES_PER_CHIP) for name, own in cores.items()},
        steps=program.period,
        interval=steps_per_sample(program),
        spikes=sum(result.spikes.values()) / count,
        source_operations=source_operations(model, batches, program),
        synaptic_operations=events["synaptic operation"],
        neuron_updates=neurons * steps_per_sample(program),
        early_spikes=sum(result.early.values()) / count,
        overflows=sum(result.overflows.values()) / count,
        energy=joules(events),
        agreement=Share.of(judge.agrees(result.outputs)),
        max_error=max(map(_largest_error, result.outputs, judge.exact)),
        relative_error=math.sqrt((errors**2).mean() / (variance or 1)),
        fidelity=judge.fidelity(result.outputs),
        _other_codes=partial(other_codes, program.code, criterion, batches) if compare else dict,
    )


def _largest_error(outputs: Any, exact: Any) -> float:
    differs = outputs != exact  # leaves out infinities that agree
    return float(np.abs(outputs[differs] - exact[differs]).max(initial=0))
