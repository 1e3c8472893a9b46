"""A program as a NIR graph."""

import graphlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

import srm
from srm._network import weights as ops
from srm_hardware.errors import ExportError
from srm_hardware.exchange.nir_graph import ENDLESS, STEP, Graph, cuba_node
from srm_hardware.programs.coding import coding_of
from srm_hardware.programs.fields import UNITY
from srm_hardware.programs.program import Program


def program_to_nir(program: Program) -> Any:
    """NIR's synapses take no step, so each layer runs ahead of Lava's by its depth."""
    neurons = {}
    for name, layer in program.layers.items():
        if np.any(layer.initial):
            raise ExportError(f"NIR has no initial voltage, which {name!r} needs")
        decays = np.maximum([layer.current_decay, layer.voltage_decay], UNITY / ENDLESS)
        tau_syn, tau_mem = STEP * UNITY / decays
        neurons[name] = cuba_node(
            layer.size, STEP, tau_syn=tau_syn, tau_mem=tau_mem, v_threshold=layer.threshold
        )
    depths = _depths(program)
    pulses = {name: _shifted_pulses(program, name, depths) for name in program.layers}
    clock = sorted({step for by_step in pulses.values() for step in by_step})
    start = 1 - min([1, *clock])  # steps added at the start, so that no pulse is before step 1
    lines = {p.encoder.population: program.lines[p.encoder.population] for p in program.ports}
    graph = Graph(lines | ({program.clock_name: len(clock)} if clock else {}), neurons, STEP)
    for name, layer in program.layers.items():
        for p in program.feeds(name):
            lead = (
                0 if program.zero_steps or p.source == name else depths[name] - depths[p.source] - 1
            )
            graph.connect(_delayed(p, lead))
        if pulses[name]:
            columns = [pulses[name].get(step, np.zeros(layer.size)) for step in clock]
            graph.connect(srm.Projection(program.clock_name, name, np.column_stack(columns)))
        if np.any(layer.bias):
            graph.drive(name, np.full(layer.size, layer.bias * 2.0 ** (layer.bias_exponent - 6)))
    coding = coding_of(program)
    coding |= {"clock": [step + start for step in clock], "period": program.period + start}
    for port in coding["inputs"]:
        port |= {key: np.add(port[key], start).tolist() for key in ("origin", "first", "last")}
    coding["lead"] = {name: depths[name] - start for name in program.layers}
    for output in coding["outputs"]:
        output["origin"] = np.subtract(output["origin"], coding["lead"][output["name"]]).tolist()
    return graph.finish([decoder.population for decoder in program.decoders], coding)


def _depths(program: Program) -> dict[str, int]:
    """Count the layers on the longest path to each layer of a converted model.

    In other programs it is the shortest path, and the delays of longer paths are adjusted.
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
    for p in (p for p in program.feeds(name) if p.source in program.zero_steps):
        zero = program.zero_steps[p.source]
        sums = ops.row_sums(p.weights)
        pulses += [(zero, sums), (zero + depths[name] - depths[p.source] - 1, -sums)]
    shifted: dict[int, Any] = {}
    for step, weights in pulses:
        shifted[step + 1 - depths[name]] = shifted.get(step + 1 - depths[name], 0) + weights
    return {step: weights for step, weights in shifted.items() if weights.any()}


def _delayed(projection: srm.Projection, lead: int) -> srm.Projection:
    """Return the projection with its delays `lead` steps shorter, and in seconds."""
    delays = projection.delays
    delays = (
        ops.transform(delays, lambda d: (d - lead) * STEP)
        if np.ndim(delays)
        else (delays - lead) * STEP
    )
    return replace(projection, delays=delays)
