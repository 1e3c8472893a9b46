"""Import from NIR. A spike is a pulse of height 1 that lasts `dt`; here it acts at once."""

import json
from typing import Any, NamedTuple

import nir
import numpy as np
from scipy import sparse

import srm
from srm._network import weights as ops
from srm_hardware.exchange.nir_chain import AID
from srm_hardware.exchange.nir_neurons import STEP

_SPIKING = (nir.LIF, nir.CubaLIF, nir.IF)
_MAPS = (nir.Linear, nir.Affine, nir.Scale, nir.Conv1d, nir.Conv2d, nir.SumPool2d, nir.AvgPool2d)
_KNOWN = (*_SPIKING, *_MAPS, nir.Flatten, nir.Delay, nir.Input, nir.Output)
_NO_LEAK = 1e9  # steps: an IF neuron's time constant


class _Branch(NamedTuple):
    """One path from a spiking node through linear nodes."""

    source: str
    weights: Any  # None stands for the identity
    delay: float


class _Flow(NamedTuple):
    """A linear node's output: weighted, delayed spikes, and a constant."""

    branches: list[_Branch]
    constant: Any


def from_graph(graph: Any, dt: float | None) -> srm.Network:
    """Return a network with a population for each Input and each spiking node."""
    if others := [
        f"{n!r} ({type(v).__name__})" for n, v in graph.nodes.items() if not isinstance(v, _KNOWN)
    ]:
        raise srm.InputError(f"these NIR nodes have no exact equal here: {', '.join(others)}")
    timed = any(
        isinstance(node, (nir.LIF, nir.CubaLIF, nir.Delay)) for node in graph.nodes.values()
    )
    dt = dt or float(graph.metadata.get("dt", STEP if timed else 1.0))
    saved_names = json.loads(graph.metadata.get("coding", "{}")).get("nodes", {})
    names = {key: key for key in graph.nodes} | {key: name for name, key in saved_names.items()}
    if len(set(names.values())) < len(names):
        names = {key: key for key in graph.nodes}
    populations: dict[str, srm.Population] = {}
    projections = []
    onset = max(names.values(), key=len) + " onset"  # longer than any name, so it is free
    for key, node in graph.nodes.items():
        name = names[key]
        if isinstance(node, nir.Input):
            populations[name] = srm.Input(int(node.metadata.get("width", _size(node))))
        elif isinstance(node, _SPIKING) and AID not in node.metadata:
            flow = _into(graph, key, (key,))
            populations[name], response, gain = _population(node, flow.constant, dt)
            for source, weights, delay in flow.branches:
                weights = ops.scale_rows(_or_identity(weights, len(gain)), gain)
                projections.append(srm.Projection(names[source], name, weights, delay, response))
            if isinstance(node, nir.CubaLIF) and np.any(flow.constant):  # its current starts at 0
                populations[onset] = srm.Clock([0.0])
                weights = -(_flat(node.r) * _flat(node.w_in) * flow.constant)[:, None]
                projections.append(srm.Projection(onset, name, weights, 0.0, response))
    return srm.Network(populations, projections)


def _size(node: Any) -> int:
    return int(np.prod(node.output_type["output"]))


def _flat(values: Any) -> Any:
    return np.ravel(values).astype(np.float64)


def _or_identity(weights: Any, size: int) -> Any:
    return sparse.eye_array(size, format="csr") if weights is None else weights


def _population(node: Any, constant: Any, dt: float) -> tuple[srm.LIF, srm.Response, Any]:
    """Return the neurons, their response, and the factor on each one's weights."""
    resistance = _flat(node.r)
    if isinstance(node, nir.IF):
        tau = np.full(len(resistance), _NO_LEAK * dt)
        rest = 0.0
        resistance = resistance * tau
    else:
        tau = _flat(node.tau if isinstance(node, nir.LIF) else node.tau_mem)
        rest = _flat(node.v_leak)
    response: srm.Response = srm.Delta()
    gain = resistance * -np.expm1(-dt / tau)  # what the pulse has added when it ends
    notes = node.metadata  # what `to_nir` has left to other nodes
    if notes.get("jumps"):
        gain = resistance * _flat(node.w_in) * dt**2 / (tau * _flat(node.tau_syn))
    elif isinstance(node, nir.CubaLIF):
        if np.ptp(node.tau_syn):
            raise srm.InputError("a CubaLIF node needs one tau_syn for all its neurons")
        tau_syn = float(np.max(node.tau_syn))
        resistance = resistance * _flat(node.w_in)
        response = srm.Exponential(tau_syn)
        gain = resistance * dt / tau_syn
    threshold = _flat(node.v_threshold) - notes.get("slack", 0.0)
    reset = _flat(node.v_reset)
    fires_once = (reset < -1e20) | bool(notes.get("fires_once"))
    population = srm.LIF(
        len(resistance),
        tau=tau if np.ptp(tau) else tau[0],
        rest=rest + resistance * constant + _flat(notes.get("rest", 0.0)),
        threshold=threshold,
        reset=np.where(fires_once, threshold - 1, reset),
        refractory=np.where(fires_once, np.inf, 0),
        initial=np.full(len(resistance), _flat(notes.get("initial", 0.0))),
    )
    return population, response, gain


def _into(graph: Any, key: str, path: tuple[str, ...]) -> _Flow:
    """Return the sum of what reaches a node. `path` holds the nodes being followed back."""
    flows = [_out_of(graph, source, path) for source, target in graph.edges if target == key]
    return _Flow([b for flow in flows for b in flow.branches], sum(f.constant for f in flows))


def _out_of(graph: Any, key: str, path: tuple[str, ...]) -> _Flow:
    """Return what a node puts out, in terms of the spiking nodes before it."""
    node = graph.nodes[key]
    notes = node.metadata
    if AID in notes:
        return _Flow([], constant=0.0)
    if "delays" in notes:
        return _Flow(_tapped(graph, key, path), constant=0.0)
    if isinstance(node, nir.Input) and "lines" in notes:
        return _Flow([_Branch(key, _spread(notes["lines"], notes["width"]), 0.0)], constant=0.0)
    if isinstance(node, (*_SPIKING, nir.Input)):
        return _Flow([_Branch(source=key, weights=None, delay=0.0)], constant=0.0)
    if key in path:
        raise srm.InputError(f"the NIR node {key!r} is in a cycle without neurons")
    flow = _into(graph, key, (*path, key))
    if isinstance(node, nir.Delay):
        if np.any(flow.constant):
            raise srm.InputError(f"the NIR node {key!r} delays a bias, which has no equal here")
        lags = _flat(node.delay)
        masks = {lag: _diagonal(lags == lag) if np.ptp(lags) else None for lag in np.unique(lags)}
        branches = [
            _Branch(source, _chained(mask, weights), delay + lag)
            for source, weights, delay in flow.branches
            for lag, mask in masks.items()
        ]
        return _Flow(branches, constant=0.0)
    if not isinstance(node, _MAPS):
        return flow
    weights, bias = _affine(node)
    constant = weights @ np.full(weights.shape[1], flow.constant) + bias
    lag = notes.get("delay", 0.0)
    branches = [
        _Branch(b.source, _chained(weights, b.weights), b.delay + lag) for b in flow.branches
    ]
    return _Flow(branches, constant)


def _tapped(graph: Any, key: str, path: tuple[str, ...]) -> list[_Branch]:
    """Return the delayed synapses for which `to_nir` has tapped a shift register."""
    notes = graph.nodes[key].metadata
    shape = _size(graph.nodes[key]), _size(graph.nodes[notes["source"]])
    branches = []
    for source, weights, _ in _out_of(graph, notes["source"], (*path, key)).branches:
        for delay in np.unique(notes["delays"]):
            chosen = notes["delays"] == delay
            places = notes["targets"][chosen], notes["sources"][chosen]
            matrix = sparse.csr_array((notes["weights"][chosen], places), shape)
            branches.append(_Branch(source, _chained(matrix, weights), delay))
    return branches


def _spread(lines: Any, width: int) -> Any:
    """Return the weights from a graph's input lines to the places of an Input that is an image."""
    places = np.flatnonzero(lines >= 0)
    entries = np.ones(len(places)), (places, lines.ravel()[places])
    return sparse.csr_array(entries, (lines.size, int(width)))


def _diagonal(factors: Any) -> Any:
    return sparse.diags_array(factors * 1.0, format="csr")


def _chained(second: Any, first: Any) -> Any:
    if first is None or second is None:
        return second if first is None else first
    return ops.to_sparse(second) @ ops.to_sparse(first)


def _affine(node: Any) -> tuple[Any, Any]:
    """Return a linear node's weights and bias."""
    if isinstance(node, nir.Scale):
        return _diagonal(_flat(node.scale)), 0.0
    if isinstance(node, (nir.Linear, nir.Affine)):
        return np.asarray(node.weight, np.float64), _flat(getattr(node, "bias", 0.0))
    shape = tuple(node.input_type["input"])
    if isinstance(node, (nir.SumPool2d, nir.AvgPool2d)):
        kernel = np.ones((shape[0], 1, *np.broadcast_to(node.kernel_size, 2)))
        kernel /= kernel[0].size if isinstance(node, nir.AvgPool2d) else 1
        return srm.Convolution(kernel, shape, node.stride, node.padding, groups=shape[0]), 0.0
    padding = node.padding
    groups = int(node.groups)
    if isinstance(padding, str):
        reach = (np.array(node.weight.shape[2:]) - 1) * node.dilation * (padding == "same")
        padding = np.c_[reach // 2, reach - reach // 2]
    shape = (node.weight.shape[1] * groups, *shape[1:])
    image = srm.Convolution(node.weight, shape, node.stride, padding, node.dilation, groups)
    return image, _flat(node.bias).repeat(image.shape[0] // len(node.weight))
