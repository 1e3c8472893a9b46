"""A network as a NIR graph, without quantising."""

from collections.abc import Callable
from typing import Any, NamedTuple

import nir
import numpy as np

import srm
from srm._model.coding import time_codings
from srm._network import weights as ops
from srm_hardware.errors import ExportError
from srm_hardware.exchange.nir_graph import ENDLESS, Graph, cuba_node
from srm_hardware.models import look_up, only_response
from srm_hardware.programs.synapses import by_delay

_SILENCED = -1e30  # a reset from which a neuron does not return


class _Node(NamedTuple):
    """A population in NIR."""

    neurons: Any  # a NIR node
    gains: Any  # the factor on each neuron's weights


def network_to_nir(network: srm.Network, dt: float, unit: float) -> Any:
    """Return the graph. `dt` is the step in the network's time, which NIR gets times `unit`."""
    incoming = network.incoming()
    lines, nodes = {}, {}
    for name, make_node in look_up(_MODELS, network, "NIR").items():
        population = network.populations[name]
        if make_node is None:
            lines[name] = population.n
        else:
            responses = {projection.response for projection in incoming[name]}
            nodes[name] = make_node(name, population, responses, dt=dt, unit=unit)
    graph = Graph(lines, {name: node.neurons for name, node in nodes.items()}, dt * unit)
    for p in network.projections:
        for delay, matrix in by_delay(p).items():
            weights = ops.scale_rows(matrix, nodes[p.target].gains)
            graph.connect(srm.Projection(p.source, p.target, weights, delay * unit))
    clocks = {
        name: (network.populations[name].each("times") * unit).tolist()
        for name in network.names(srm.Clock)
    }
    _, decoders = time_codings(network)
    return graph.finish([decoder.population for decoder in decoders], {"clocks": clocks})


def _lif_node(
    name: str, population: srm.LIF, responses: set[srm.Response], *, dt: float, unit: float
) -> _Node:
    response = only_response(responses or {srm.Delta()})
    if not isinstance(response, srm.Delta | srm.Exponential):
        raise _wrong_responses(name, responses)
    refractory = population.each("refractory")
    if ((refractory > 0) & (refractory < np.inf)).any():
        raise _no_refractory_period(name)
    step = dt * unit
    tau = population.each("tau") * unit
    start = population.each("initial")  # NIR's voltages start at 0
    voltages = {
        "v_leak": population.rest - start,
        "v_threshold": population.threshold - start,
        "v_reset": np.where(refractory > 0, _SILENCED, population.reset - start),
    }
    if isinstance(response, srm.Exponential):
        node = cuba_node(population.n, step, tau_syn=response.tau * unit, tau_mem=tau, **voltages)
        return _Node(node, gains=step / tau)
    node = nir.LIF(tau=tau, r=tau / step, **voltages)
    return _Node(node, gains=step / tau / -np.expm1(-step / tau))


def _single_spike_node(
    name: str, population: srm.Neurons, responses: set[srm.Response], *, dt: float, unit: float
) -> _Node:
    response = only_response(responses or {srm.Step()})
    if response not in (srm.Linear(), srm.Step()):
        raise _wrong_responses(name, responses)
    if np.any(population.refractory < np.inf):
        raise _no_refractory_period(name)
    if np.any(population.deadline < np.inf):
        raise ExportError(f"NIR has no deadline, which {name!r} needs; quantize the model first")
    step = dt * unit
    is_ramp = response == srm.Linear()  # whose current stays, while a Step's lasts for one step
    node = cuba_node(
        population.n,
        step,
        tau_syn=step * (ENDLESS if is_ramp else 1),
        tau_mem=step * ENDLESS,
        v_threshold=1.0,
        v_reset=_SILENCED,
    )
    return _Node(node, gains=(dt if is_ramp else 1) / population.each("threshold"))


def _wrong_responses(name: str, responses: set[srm.Response]) -> ExportError:
    return ExportError(
        f"a NIR neuron has one response: Delta or Exponential for LIF, Linear() or Step for "
        f"Neurons; {name!r} has {sorted(map(str, responses))}"
    )


def _no_refractory_period(name: str) -> ExportError:
    return ExportError(f"NIR has no refractory period, which {name!r} needs")


# What makes each model's node. Those with None enter through the graph's Input.
_MODELS: dict[type, Callable[..., _Node] | None] = {
    srm.Input: None,
    srm.Clock: None,
    srm.LIF: _lif_node,
    srm.Neurons: _single_spike_node,
}
