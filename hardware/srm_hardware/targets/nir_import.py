"""Import from NIR. A spike is a pulse of height 1 that lasts `dt`; here it acts at once."""

import json
from typing import Any, NamedTuple

import nir
import numpy as np
from scipy import sparse

import srm
from srm._network import weights as ops
from srm_hardware.targets.nir_export import STEP

_CELLS = (nir.LIF, nir.CubaLIF, nir.IF)
_MAPS = (nir.Linear, nir.Affine, nir.Scale, nir.Conv1d, nir.Conv2d, nir.SumPool2d, nir.AvgPool2d)
_KNOWN = (*_CELLS, *_MAPS, nir.Flatten, nir.Delay, nir.Input, nir.Output)
_NO_LEAK = 1e9  # steps: an IF neuron's time constant


class _Flow(NamedTuple):
    """A linear node's output: weighted, delayed spikes, and a constant."""

    branches: list[tuple[str, Any, float]]  # source, weights (None for 1), delay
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
    own = json.loads(graph.metadata.get("coding", "{}")).get("nodes", {})
    names = {key: key for key in graph.nodes} | {key: name for name, key in own.items()}
    if len(set(names.values())) < len(names):
        names = {key: key for key in graph.nodes}
    populations: dict[str, srm.Population] = {}
    projections, onset = [], max(names.values(), key=len) + " onset"
    for key, node in graph.nodes.items():
        name = names[key]
        if isinstance(node, nir.Input):
            populations[name] = srm.Input(_size(node))
        elif isinstance(node, _CELLS):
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
    r, response = _flat(node.r), srm.Delta()
    if isinstance(node, nir.IF):
        tau, rest = np.full(len(r), _NO_LEAK * dt), 0.0
        r = r * tau
    else:
        tau, rest = (
            _flat(node.tau if isinstance(node, nir.LIF) else node.tau_mem),
            _flat(node.v_leak),
        )
    gain = r * -np.expm1(-dt / tau)  # what the pulse has added when it ends
    if isinstance(node, nir.CubaLIF):
        if np.ptp(node.tau_syn):
            raise srm.InputError("a CubaLIF node needs one tau_syn for all its neurons")
        r, response = r * _flat(node.w_in), srm.Exponential(float(np.max(node.tau_syn)))  # type: ignore[assignment]
        gain = r * dt / np.max(node.tau_syn).item()
    reset = _flat(node.v_reset)
    once = reset < -1e20
    tau = tau if np.ptp(tau) else tau[0]
    settings = (
        rest + r * constant,
        _flat(node.v_threshold),
        np.where(once, _flat(node.v_threshold) - 1, reset),
    )
    return srm.LIF(len(r), tau, *settings, np.where(once, np.inf, 0), 0.0), response, gain


def _into(graph: Any, key: str, path: tuple[str, ...]) -> _Flow:
    flows = [_out_of(graph, source, path) for source, target in graph.edges if target == key]
    return _Flow([b for flow in flows for b in flow.branches], sum(f.constant for f in flows))


def _out_of(graph: Any, key: str, path: tuple[str, ...]) -> _Flow:
    node = graph.nodes[key]
    if isinstance(node, (*_CELLS, nir.Input)):
        return _Flow([(key, None, 0.0)], 0.0)
    if key in path:
        raise srm.InputError(f"the NIR node {key!r} is in a cycle without neurons")
    flow = _into(graph, key, (*path, key))
    if isinstance(node, nir.Delay):
        if np.any(flow.constant):
            raise srm.InputError(f"the NIR node {key!r} delays a bias, which has no equal here")
        lags = _flat(node.delay)
        masks = {lag: _only(lags == lag) if np.ptp(lags) else None for lag in np.unique(lags)}
        return _Flow(
            [(s, _chained(m, w), d + lag) for s, w, d in flow.branches for lag, m in masks.items()],
            0.0,
        )
    if not isinstance(node, _MAPS):
        return flow
    weights, bias = _affine(node)
    constant = weights @ np.full(weights.shape[1], flow.constant) + bias
    return _Flow([(s, _chained(weights, w), d) for s, w, d in flow.branches], constant)


def _only(chosen: Any) -> Any:
    return sparse.diags_array(chosen * 1.0, format="csr")


def _chained(second: Any, first: Any) -> Any:
    if first is None or second is None:
        return second if first is None else first
    return ops.to_sparse(second) @ ops.to_sparse(first)


def _affine(node: Any) -> tuple[Any, Any]:
    """Return a linear node's weights and bias."""
    if isinstance(node, nir.Scale):
        return _only(_flat(node.scale)), 0.0
    if isinstance(node, (nir.Linear, nir.Affine)):
        return np.asarray(node.weight, np.float64), _flat(getattr(node, "bias", 0.0))
    shape = tuple(node.input_type["input"])
    if isinstance(node, (nir.SumPool2d, nir.AvgPool2d)):
        kernel = np.ones((shape[0], 1, *np.broadcast_to(node.kernel_size, 2)))
        kernel /= kernel[0].size if isinstance(node, nir.AvgPool2d) else 1
        return srm.Convolution(kernel, shape, node.stride, node.padding, groups=shape[0]), 0.0
    padding, groups = node.padding, int(node.groups)
    if isinstance(padding, str):
        reach = (np.array(node.weight.shape[2:]) - 1) * node.dilation * (padding == "same")
        padding = np.c_[reach // 2, reach - reach // 2]
    shape = (node.weight.shape[1] * groups, *shape[1:])
    image = srm.Convolution(node.weight, shape, node.stride, padding, node.dilation, groups)
    return image, _flat(node.bias).repeat(image.shape[0] // len(node.weight))
