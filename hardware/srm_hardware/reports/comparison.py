"""What a program's cost is compared with: the source's operations, and the other codes."""

from typing import NamedTuple

import numpy as np

import srm
from srm._network.weights import fan_out
from srm.relu.graph import Graph, Unit
from srm.relu.units import is_converted, read_units
from srm.support.checks import batch_size
from srm_hardware.errors import ExportError
from srm_hardware.lowering.builder import CODES, Builder
from srm_hardware.lowering.quantization import LEAST_SAMPLES, best_trial
from srm_hardware.programs.program import Program
from srm_hardware.search import samples
from srm_hardware.search.energy import joules, steps_per_sample
from srm_hardware.search.fidelity import Criterion, Fidelity
from srm_hardware.search.samples import Batches, Source, at_most

_COUNTED_VALUES = 1 << 22  # the source's operations are counted on samples with this many in all
_COMPARED_SAMPLES = 600


class Cost(NamedTuple):
    """One program's figures per sample."""

    steps: int
    interval: int
    synaptic_operations: float
    energy: float  # joules
    passes: bool

    @classmethod
    def of(cls, program: Program, events: dict[str, float], fidelity: Fidelity) -> "Cost":
        return cls(
            steps=program.period,
            interval=steps_per_sample(program),
            synaptic_operations=events["synaptic operation"],
            energy=sum(joules(events).values()),
            passes=fidelity.passes,
        )


def other_codes(code: str, criterion: Criterion, batches: Batches) -> dict[str, Cost | str]:
    """Search each other code of a converted model. Text says why one has no program."""
    if not _is_converted(criterion.source):
        return {}
    others = [other for other in CODES if other != code]
    if batch_size(batches) < LEAST_SAMPLES:
        return dict.fromkeys(others, f"a search needs {LEAST_SAMPLES} samples")
    costs: dict[str, Cost | str] = {}
    for other in others:
        builder = Builder(criterion.source, code=other)
        try:
            best = best_trial(builder, criterion, at_most(batches, _COMPARED_SAMPLES))
            costs[other] = Cost.of(best.program, best.events, best.fidelity)
        except (ExportError, srm.LimitError) as refusal:
            costs[other] = str(refusal)
    return costs


def source_operations(source: Source, batches: Batches, program: Program) -> float:
    """Count a ReLU network's products with no factor of zero, or a spiking one's arrivals."""
    network = samples.network_of(source)
    batches = at_most(batches, max(_COUNTED_VALUES // network.neuron_count, 8))
    times = samples.spike_times(source, batches)
    wires = [(projection.source, projection.weights) for projection in network.projections]
    if isinstance(source, srm.Model) and is_converted(source):
        units = read_units(source)
        inputs = units.values(times)
        sent = {name: np.count_nonzero(values, axis=0) for name, values in inputs.items()}
        for name, _, values in Graph({}, units.nodes, []).evaluate(inputs):
            sent[name] = np.count_nonzero(values, axis=0)
        wires = [t for node in units.nodes.values() if isinstance(node, Unit) for t in node.terms]
    elif samples.is_leaky(source):
        sent = {name: np.zeros(own.n) for name, own in network.populations.items()}
        for run in samples.leaky_runs(source, batches, program):
            for name, spikes in run.spikes.items():
                np.add.at(sent[name], spikes.neurons, 1)
    else:
        firsts = srm.first_spikes(network, times)
        sent = {name: np.isfinite(first).sum(axis=0) for name, first in firsts.items()}
    return float(sum(sent[name] @ fan_out(own) for name, own in wires)) / batch_size(batches)


def _is_converted(source: Source) -> bool:
    return isinstance(source, srm.Model) and is_converted(source)
