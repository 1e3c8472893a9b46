"""A NIR graph as `LIF` neurons in continuous time. A spike, a pulse of length dt, acts at once."""

from typing import Any

import nir
import numpy as np

import srm
from srm_hardware.exchange.nir_chain import AID
from srm_hardware.exchange.reading.paths import flow_into
from srm_hardware.exchange.reading.structure import NEURONS, Structure
from srm_hardware.names import free_name

_NO_LEAK = 1e9  # steps: an IF neuron's time constant


def continuous_network(structure: Structure, dt: float) -> srm.Network:
    """Return a network with a population for each Input and each spiking node."""
    populations: dict[str, srm.Population] = {}
    projections = []
    onset = free_name(structure.nodes, "onset")
    for key, node in structure.nodes.items():
        if isinstance(node, nir.Input):
            populations[key] = srm.Input(structure.input_size(key))
        elif isinstance(node, NEURONS) and AID not in node.metadata:
            flow = flow_into(structure, key)
            populations[key], response, gains = _population(structure, key, flow.constant, dt)
            for branch in flow.branches:
                if branch.source is None:
                    raise _only_stepped(f"a delayed bias onto {key!r}")
                weights = branch.scaled(gains)
                projections.append(
                    srm.Projection(branch.source, key, weights, branch.delay, response)
                )
            if isinstance(node, nir.CubaLIF) and np.any(flow.constant):  # its current starts at 0
                populations[onset] = srm.Clock([0.0])
                settled = structure.each(key, "r") * structure.each(key, "w_in") * flow.constant
                projections.append(srm.Projection(onset, key, -settled[:, None], 0.0, response))
        elif isinstance(node, nir.Output) and _has_readout(structure, key):
            raise _only_stepped(f"the linear nodes before the Output {key!r}")
    return srm.Network(populations, projections)


def _has_readout(structure: Structure, output: str) -> bool:
    """In the graphs of `to_nir`, the last linear nodes only gather the outputs."""
    if "coding" in structure.metadata:
        return False
    return any(branch.weights is not None for branch in flow_into(structure, output).branches)


def _only_stepped(what: str) -> srm.InputError:
    return srm.InputError(f"the continuous reading has no equal of {what}; read the graph in steps")


def _population(
    structure: Structure, key: str, constant: Any, dt: float
) -> tuple[srm.LIF, srm.Response, Any]:
    """Return the neurons, their response, and the factor on each one's weights."""
    node = structure.nodes[key]
    if not hasattr(node, "v_threshold"):
        raise _only_stepped(f"{key!r} ({type(node).__name__})")
    resistance = structure.each(key, "r")
    if isinstance(node, nir.IF):
        tau, rest = np.full(len(resistance), _NO_LEAK * dt), 0.0
        resistance = resistance * tau
    else:
        tau = structure.each(key, "tau" if isinstance(node, nir.LIF) else "tau_mem")
        rest = structure.each(key, "v_leak")
    response: srm.Response = srm.Delta()
    gains = resistance * -np.expm1(-dt / tau)  # what the pulse has added when it ends
    notes = node.metadata  # what `to_nir` has left to other nodes
    if isinstance(node, nir.CubaLIF):
        tau_syn, through = structure.each(key, "tau_syn"), resistance * structure.each(key, "w_in")
        if notes.get("jumps"):
            gains = through * dt**2 / (tau * tau_syn)
        elif np.ptp(tau_syn):
            raise _only_stepped(f"the several tau_syn of {key!r}")
        else:
            resistance, response, gains = (
                through,
                srm.Exponential(tau_syn[0]),
                through * dt / tau_syn,
            )
    threshold = structure.each(key, "v_threshold") - notes.get("slack", 0.0)
    reset = structure.each(key, "v_reset")
    fires_once = (reset < -1e20) | bool(notes.get("fires_once"))
    population = srm.LIF(
        len(resistance),
        tau=tau if np.ptp(tau) else tau[0],
        rest=rest + resistance * constant + np.ravel(notes.get("rest", 0.0)),
        threshold=threshold,
        reset=np.where(fires_once, threshold - 1, reset),
        refractory=np.where(fires_once, np.inf, 0),
        initial=np.full(len(resistance), np.ravel(notes.get("initial", 0.0))),
    )
    return population, response, gains
