"""A NIR graph as `Stepped` neurons, which fire as in the tool that wrote it."""

import math
from typing import Any, NamedTuple

import nir
import numpy as np

import srm
from srm_hardware.exchange.reading.paths import Branch, Flow, flow_into
from srm_hardware.exchange.reading.structure import INTEGRATORS, NEURONS, Structure
from srm_hardware.exchange.reading.tools import TOOLS, Stage
from srm_hardware.names import free_name

# The resets that `from_nir` takes, beside "zero" and "subtract", with their names in `Stepped`.
EXACT_RESETS = {
    "zero now": "zero",
    "zero next": "zero next",
    "subtract now": "subtract",
    "subtract next": "subtract next",
    "none": "none",
}
_ROUNDING = 1e-5  # of a step: what float32 may have lost of a time constant or a delay


class Options(NamedTuple):
    """What NIR does not store."""

    dt: float
    tool: str
    reset: str
    floor: float
    bursts: bool


def stepped_network(structure: Structure, options: Options) -> srm.Network:
    """Return a population for each input, each node of neurons, and each trailing linear node."""
    populations: dict[str, srm.Population] = {}
    projections = []
    steady = free_name(structure.nodes, "bias")
    for key, node in structure.nodes.items():
        if isinstance(node, nir.Input):
            populations[key] = srm.Input(structure.input_size(key))
        elif isinstance(node, (*NEURONS, nir.Output)):
            if (found := _population(structure, key, options)) is None:
                continue
            name, populations[name], flow, gains = found
            for branch in flow.branches:
                source = _source(structure, branch, name) or steady
                delay = _delay(branch, name, options.dt)
                wire = srm.Projection(source, name, branch.scaled(gains), delay, srm.Delta())
                projections.append(wire)
    if any(projection.source == steady for projection in projections):
        populations[steady] = srm.Stepped(1, options.dt, decay=0, bias=2)  # fires at every step
    return srm.Network(populations, projections)


def _population(
    structure: Structure, key: str, options: Options
) -> tuple[str, srm.Stepped, Flow, Any] | None:
    """Return a node's name, neurons, input, and the factor on each neuron's weights."""
    node, flow, name = structure.nodes[key], flow_into(structure, key), key
    size = math.prod(structure.shapes[key])
    if isinstance(node, nir.Output):
        if _is_unchanged(flow) or not structure.sources[key]:
            return None
        last = structure.sources[key]
        feeds_one = sum(sources.count(last[0]) for sources in structure.sources.values()) == 1
        name = last[0] if len(last) == 1 and feeds_one else key
        fields, gains = {"decay": 0.0, "threshold": np.inf}, np.ones(size)
    elif isinstance(node, nir.Threshold):
        fields, gains = {"decay": 0.0}, np.ones(size)
        source = flow.branches[0].source if _is_unchanged(flow) else None
        if source and isinstance(structure.nodes[source], INTEGRATORS):
            fields, gains = _dynamics(structure, source, options)
            flow = flow_into(structure, source)
        fields |= {"threshold": structure.each(key, "threshold"), "reset": "none"}  # type: ignore[dict-item]
    else:
        fields, gains = _dynamics(structure, key, options)
    fields["bias"] = gains * flow.constant
    try:
        cells = srm.Stepped(size, options.dt, **{k: _plain(own) for k, own in fields.items()})
    except srm.InputError as error:
        raise srm.InputError(f"the NIR node {key!r} cannot be simulated: {error}") from None
    return name, cells, flow, gains


def _is_unchanged(flow: Flow) -> bool:
    """Whether a flow is one node's output as it is."""
    if len(flow.branches) != 1 or np.any(flow.constant):
        return False
    return flow.branches[0].weights is None and not flow.branches[0].delay


def _plain(value: Any) -> Any:
    """Return one number in place of an array of equal ones."""
    return value[0] if np.ndim(value) and value.min() == value.max() else value


def _dynamics(structure: Structure, key: str, options: Options) -> tuple[dict[str, Any], Any]:
    """Return the parameters of a node's neurons, and the factor on each one's weights."""
    node, tool = structure.nodes[key], TOOLS[options.tool]
    resistance = structure.each(key, "r")
    fields: dict[str, Any] = {"threshold": np.inf}
    if isinstance(node, nir.IF | nir.I):
        # Every tool writes r = 1 for an IF neuron that adds the whole weight, whatever its step.
        whole = isinstance(node, nir.IF) and (resistance == 1).all()
        gains = resistance if whole else resistance * options.dt
    else:
        has_synapse = hasattr(node, "tau_syn")
        leak, gains = _stage(structure, key, "tau_mem" if has_synapse else "tau", "r", options)
        if options.tool == "sinabs" and isinstance(node, nir.LI):
            gains = resistance  # its ExpLeak does not scale the input
        rest = structure.each(key, "v_leak")
        fields |= {"decay": 1 - leak, "drift": leak * rest, "initial": rest * tool.starts_at_rest}
        if has_synapse:
            synapse = _stage(structure, key, "tau_syn", "w_in", options)
            fields["synaptic_decay"], gains = 1 - synapse.leak, gains * synapse.gain
    if not np.isfinite(gains).all():
        raise srm.InputError(f"the NIR node {key!r} multiplies its input by infinity")
    if hasattr(node, "v_threshold"):
        fields |= {
            "threshold": structure.each(key, "v_threshold"),
            "reset": _reset(structure, key, options),
            "reset_to": structure.each(key, "v_reset"),
            "floor": options.floor,
            "bursts": options.bursts,
        }
    return fields, gains


def _stage(structure: Structure, key: str, tau: str, factor: str, options: Options) -> Stage:
    tool, times = TOOLS[options.tool], structure.each(key, tau)
    if (times <= 0).any():
        raise srm.InputError(f"the {tau} of the NIR node {key!r} must be above 0")
    rule = tool.synapse if tau == "tau_syn" else tool.membrane
    leak, gain = rule(times, structure.each(key, factor), options.dt)
    if leak.max() > 1 + _ROUNDING:
        raise srm.InputError(
            f"the step dt = {options.dt:g} is longer than the {tau} of the NIR node {key!r}, "
            f"{options.dt / leak.max():g}; give the dt that it was exported with, or name its tool"
        )
    return Stage(np.minimum(leak, 1), gain)


def _reset(structure: Structure, key: str, options: Options) -> str:
    if options.reset == "subtract":
        return TOOLS[options.tool].subtraction
    if options.reset != "zero":
        return EXACT_RESETS[options.reset]
    # snnTorch's RLeaky, which it writes with these names, clears v only after the next input.
    loop = key.removesuffix("lif") + "w_rec"
    is_rleaky = isinstance(structure.nodes[key], nir.LIF) and (loop, key) in structure.back_edges
    return "zero next" if is_rleaky and key.endswith(".lif") else "zero"


def _source(structure: Structure, branch: Branch, target: str) -> str | None:
    if branch.source and isinstance(structure.nodes[branch.source], INTEGRATORS):
        raise srm.InputError(
            f"the NIR node {branch.source!r} sends its potential on to {target!r}, but only spikes "
            "travel here; it can go straight to an Output or a Threshold"
        )
    return branch.source


def _delay(branch: Branch, target: str, dt: float) -> float:
    """A spike that loops back acts in the next step at the earliest."""
    steps = branch.delay / dt
    if abs(steps - round(steps)) > _ROUNDING * max(steps, 1):
        raise srm.InputError(
            f"a delay of {branch.delay:g} onto the NIR node {target!r} is no multiple of the step "
            f"dt = {dt:g}; give the dt that it was exported with, or continuous=True"
        )
    return max(round(steps), branch.loops_back) * dt
