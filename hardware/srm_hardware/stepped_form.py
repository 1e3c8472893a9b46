"""A stepped network with the only neuron that Loihi and NIR's readers share: one that resets to 0.

A neuron that subtracts its threshold keeps its potential in the synaptic current instead, which no
spike resets, and inhibits itself by the threshold. Biases come from a neuron that always fires.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import srm
from srm._network import weights as ops
from srm_hardware.errors import ExportError
from srm_hardware.models import look_up
from srm_hardware.names import free_name


class PlainForm(NamedTuple):
    """A network with the same spikes, whose thresholds are 1 and whose resets are "zero"."""

    network: srm.Network
    dt: float
    steady: str | None  # the population that fires at every step, if one is needed


def plain_form(network: srm.Network, target: str) -> PlainForm:
    """Rewrite a network of `Input` and `Stepped` populations, or say what `target` lacks."""
    look_up(dict.fromkeys((srm.Input, srm.Stepped)), network, f"beside Stepped neurons, {target}")
    network = network.canonical()
    cells: dict[str, Any] = {name: network.populations[name] for name in network.names(srm.Stepped)}
    dt, *other_steps = {own.dt for own in cells.values()}
    if other_steps or any(p.response != srm.Delta() for p in network.projections):
        raise ExportError(f"{target} needs one dt for all Stepped neurons, and Delta responses")
    steady = free_name(network.populations, "bias")
    populations, wires = dict(network.populations), list(network.projections)
    for name, own in cells.items():
        own, inhibition = _reset_to_zero(name, own, target)
        populations[name] = own
        if np.any(inhibition):
            wires.append(
                srm.Projection(name, name, sparse.diags_array(inhibition), dt, srm.Delta())
            )
        if np.any(own.bias):
            wires.append(srm.Projection(steady, name, own.each("bias")[:, None], 0, srm.Delta()))
    scales = {name: 1 / populations[name].each("threshold") for name in cells}
    wires = [_scaled(p, scales[p.target], dt) for p in wires]
    populations |= {name: _at_threshold_one(populations[name], scales[name]) for name in cells}
    if needs_steady := any(p.source == steady for p in wires):
        populations = {steady: srm.Stepped(1, dt, decay=0, drift=2), **populations}
    return PlainForm(srm.Network(populations, wires), dt, steady if needs_steady else None)


def _reset_to_zero(name: str, cells: Any, target: str) -> tuple[srm.Stepped, Any]:
    """Return such neurons, and the weight of each one's spike onto itself in the next step."""
    if lack := _lacking(cells):
        raise ExportError(f"{target} cannot run {name!r}: it has no {lack}")
    if cells.reset == "zero":  # count v from the reset
        low = cells.reset_to
        drift = cells.drift - (1 - cells.decay) * low
        moved = {"threshold": cells.threshold - low, "initial": cells.initial - low}
        cells, inhibition = replace(cells, reset_to=0.0, drift=drift, **moved), np.zeros(cells.n)
        has_synapse = bool(np.any(cells.synaptic_decay))
    else:
        share = {"subtract": cells.decay, "subtract next": 1.0, "none": 0.0}[cells.reset]
        inhibition, has_synapse = -share * cells.each("threshold"), False
        cells = replace(cells, synaptic_decay=cells.decay, decay=0.0, reset="zero", reset_to=0.0)
    if np.any(cells.threshold <= 0):
        raise ExportError(f"{target} needs the threshold of {name!r} to lie above its reset")
    if not has_synapse:
        cells = replace(cells, bias=cells.bias + cells.drift, drift=0.0)
    return cells, inhibition


def _lacking(cells: srm.Stepped) -> str | None:
    if np.any(cells.threshold == np.inf):
        return "neurons without a threshold; export the spiking layers, and sum on the host"
    if cells.bursts:
        return "bursts; import with bursts=False, and check that the answers hold"
    if np.any(cells.floor > -np.inf):
        return "floor; import without one, and check that the answers hold"
    if cells.reset == "zero next":
        return "reset a step after the spike; import with reset='zero now', and check the answers"
    if cells.reset != "zero" and (np.any(cells.synaptic_decay) or np.any(cells.initial)):
        return f"reset {cells.reset!r} beside a synaptic current or an initial potential"
    return None


def _scaled(projection: srm.Projection, scales: Any, dt: float) -> srm.Projection:
    steps = projection.stored_delays() / dt
    if np.abs(steps - steps.round()).max(initial=0) > 1e-9:
        raise ExportError(f"the delays of {projection.label} must be multiples of its step, {dt:g}")
    return replace(projection, weights=ops.scale_rows(projection.weights, scales))


def _at_threshold_one(cells: Any, scales: Any) -> srm.Stepped:
    scaled = {"drift": cells.drift * scales, "initial": cells.initial * scales}
    return replace(cells, threshold=1.0, bias=0.0, **scaled)
