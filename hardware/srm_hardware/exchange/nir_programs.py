"""A program as a NIR graph."""

import graphlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

import srm
from srm._network import weights as ops
from srm_hardware.errors import ExportError
from srm_hardware.exchange.nir_graph import Circuit, Graph, Sums
from srm_hardware.exchange.nir_neurons import ENDLESS, STEP, Cells
from srm_hardware.programs.coding import coding_of
from srm_hardware.programs.fields import UNITY, WEIGHT_UNIT
from srm_hardware.programs.program import Layer, Program

_ROUNDING_INTERVAL = 32  # the most steps between two corrections of a rising ramp


def program_to_nir(program: Program) -> Any:
    """NIR's synapses take no step, so each layer runs ahead of Lava's by its depth."""
    if program.code == "graded":
        raise ExportError(
            "NIR has no spikes with payloads, which the graded code needs; quantize with "
            'code="rate" or code="latency"'
        )
    depths = _depths(program)
    pulses = {name: _shifted_pulses(program, name, depths) for name in program.layers}
    clock = sorted({step for by_step in pulses.values() for step in by_step})
    start = 1 - min([1, *clock])  # steps added at the start, so that no pulse is before step 1
    projections = []
    for name, layer in program.layers.items():
        projections += [_retimed(program, p, depths) for p in program.feeds(name)]
        if pulses[name]:
            columns = [pulses[name].get(step, np.zeros(layer.size)) for step in clock]
            projections.append(srm.Projection(program.clock_name, name, np.column_stack(columns)))
    lines = {p.encoder.population: program.lines[p.encoder.population] for p in program.ports}
    circuit = Circuit(
        lines=lines | ({program.clock_name: len(clock)} if clock else {}),
        layers={
            name: _layer(layer, head_start=depths[name] - start)
            for name, layer in program.layers.items()
        },
        projections=projections,
        outputs=[decoder.population for decoder in program.decoders],
        step=STEP,
    )
    graph, coding = Graph(circuit), _coding(program, clock, start, depths)
    if graph.images.shapes:
        coding["clock"].append(0)  # so that the line -1 of an image's empty places never spikes
    return graph.finish(coding)


def _coding(
    program: Program, clock: Sequence[int], start: int, depths: Mapping[str, int]
) -> dict[str, Any]:
    """Return the coding in NIR's timing."""
    coding = coding_of(program)
    coding |= {"clock": [step + start for step in clock], "period": program.period + start}
    for port in coding["inputs"] if start else ():
        port |= {key: np.add(port[key], start).tolist() for key in ("origin", "first", "last")}
    coding["lead"] = {name: depths[name] - start for name in program.layers}
    for output in coding["outputs"]:
        if not program.layers[output["name"]].readout:
            lead = coding["lead"][output["name"]]
            output["origin"] = np.subtract(output["origin"], lead).tolist()
    return coding


def _layer(layer: Layer, head_start: int) -> Cells | Sums:
    """Return a layer in units of a weight, with leaks that do not round."""
    if layer.readout:
        return Sums(layer.size)
    tau_syn, tau_mem = (
        UNITY / decay if decay else ENDLESS for decay in (layer.current_decay, layer.voltage_decay)
    )
    drive = layer.bias * 2.0**layer.bias_exponent / WEIGHT_UNIT
    rest = drive * tau_mem
    lost = 1 - (1 - 1 / tau_mem) ** head_start  # in the steps that Lava's layer has taken by then
    initial = layer.initial / WEIGHT_UNIT * (1 - lost) + rest * lost
    stays_whole = layer.current_decay % UNITY == 0 and layer.voltage_decay == 0
    return Cells(
        layer.size,
        tau_syn=tau_syn,
        tau_mem=tau_mem,
        threshold=layer.threshold,
        drive=drive,
        initial=initial,
        slack=0.5 if stays_whole and not np.any(drive % 1) and not np.any(initial % 1) else 0.0,
    )


def _depths(program: Program) -> dict[str, int]:
    """Count the layers on the longest path to each layer, in a converted model's latency code.

    In other programs it is the shortest path, and `_retimed` adjusts the longer ones.
    """
    sources = {n: {p.source for p in program.feeds(n)} - {n} for n in program.layers}
    depths = dict.fromkeys(program.lines, 0)
    choose = max if program.zero_steps else min
    try:
        for name in graphlib.TopologicalSorter(sources).static_order():
            depths.setdefault(
                name, choose((depths[s] + 1 for s in sources.get(name, ())), default=1)
            )
    except graphlib.CycleError as error:
        raise ExportError(
            f"NIR does not say which edge of the cycle {error.args[1]} takes a step; export the "
            "Network itself"
        ) from None
    return depths


def _shifted_pulses(program: Program, name: str, depths: Mapping[str, int]) -> dict[int, Any]:
    """Return the clock's weights onto a layer, by step in NIR's timing.

    A skip connection arrives late there. Its sources each spike exactly once, so the lost input
    is known, and two more pulses make up for it.
    """
    pulses = list(program.pulses(name).items())
    if np.any(program.layers[name].slope):
        pulses += _rounding_pulses(program, name)
    for p in (p for p in program.feeds(name) if p.source in program.zero_steps):
        zero = program.zero_steps[p.source]
        sums = ops.row_sums(p.weights)
        pulses += [(zero, sums), (zero + depths[name] - depths[p.source] - 1, -sums)]
    shifted: dict[int, Any] = {}
    for step, weights in pulses:
        shifted[step + 1 - depths[name]] = shifted.get(step + 1 - depths[name], 0) + weights
    return {step: weights for step, weights in shifted.items() if weights.any()}


def _rounding_pulses(program: Program, name: str) -> list[tuple[int, Any]]:
    """Return small pulses that take from a ramp what Loihi's rounding does.

    Loihi's current is followed for sources at level 0. Each pulse evens out v by the next one.
    """
    layer = program.layers[name]
    keep = 1 - layer.current_decay / UNITY
    arrivals = program.pulses(name)
    steps = sorted({*arrivals, *range(layer.first, max(arrivals), _ROUNDING_INTERVAL)})
    for p in program.feeds(name):
        zero = program.zero_steps[p.source]
        arrivals[zero] = arrivals.get(zero, 0) + ops.row_sums(p.weights)
    current = surplus_u = np.zeros(layer.size)  # a surplus is what NIR has over Loihi
    pulses = []
    for first, following in itertools.pairwise(steps):
        surplus_v = 0.0
        for step in range(first, following):
            rounded_off, current = np.modf(current * keep)
            if step < layer.first:  # other levels give other currents, so take the mean
                rounded_off = np.sign(current) / 2
            current = current + WEIGHT_UNIT * arrivals.get(step, 0)
            surplus_u = surplus_u * keep + rounded_off / WEIGHT_UNIT
            surplus_v = surplus_v + surplus_u
        decays = keep ** np.arange(following - first)
        weights = -surplus_v / decays.sum()
        surplus_u = surplus_u + weights * decays[-1]
        pulses.append((first, weights))
    return pulses


def _retimed(program: Program, p: srm.Projection, depths: Mapping[str, int]) -> srm.Projection:
    """Make up for the steps by which a projection's spikes would come too early in NIR."""
    early = depths[p.source] + 1 - depths[p.target]
    if program.code == "rate":  # early input only leaks for longer
        target = program.layers[p.target]
        kept = 1 if target.readout or not early else (1 - target.current_decay / UNITY) ** early
        return replace(p, weights=ops.transform(p.weights, lambda values: values / kept))
    wait = max(early, 0)
    if sparse.issparse(p.delays):
        return replace(p, delays=ops.transform(p.delays, lambda delays: delays + wait))
    return replace(p, delays=p.delays + wait)
