"""A network as a NIR graph, without quantising."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import srm
from srm._model.coding import time_codings
from srm._network import weights as ops
from srm_hardware.errors import ExportError
from srm_hardware.exchange.nir_graph import Circuit, Graph
from srm_hardware.exchange.nir_neurons import ENDLESS, Cells
from srm_hardware.models import look_up, only_response
from srm_hardware.programs.synapses import by_delay
from srm_hardware.stepped_form import plain_form

_TIE = 1e-6  # of the threshold: a jump right onto it fires, although readers fire only above it


class _Layer(NamedTuple):
    """A population in NIR."""

    cells: Cells
    gains: Any  # the factor on each neuron's weights


def network_to_nir(network: srm.Network, dt: float, unit: float) -> Any:
    """Return the graph. `dt` is the step in the network's time, which NIR gets times `unit`."""
    is_stepped = bool(network.names(srm.Stepped))
    network = plain_form(network, "NIR").network if is_stepped else network
    incoming = network.incoming()
    lines, layers = {}, {}
    for name, make_layer in look_up(_MODELS, network, "NIR").items():
        population = network.populations[name]
        if make_layer is None:
            lines[name] = population.n
        else:
            responses = {projection.response for projection in incoming[name]}
            layers[name] = make_layer(name, population, responses, dt)
    outputs = [decoder.population for decoder in time_codings(network)[1]]
    circuit = Circuit(
        lines=lines,
        layers={name: layer.cells for name, layer in layers.items()},
        projections=[
            part for p in network.projections for part in _in_steps(p, layers[p.target].gains, dt)
        ],
        outputs=outputs,
        step=dt * unit,
    )
    clocks = {
        name: (network.populations[name].each("times") * unit).tolist()
        for name in network.names(srm.Clock)
    }
    coding: dict[str, Any] = {"clocks": clocks, "outputs": [{"name": name} for name in outputs]}
    return Graph(circuit).finish(coding | ({"stepped": True} if is_stepped else {}))


def _in_steps(p: srm.Projection, gains: Any, dt: float) -> list[srm.Projection]:
    """Return a projection with scaled weights, and delays in steps."""
    parts = [(p.delays, p.weights)]
    if isinstance(p.weights, srm.Convolution) and p.has_synapse_delays:
        parts = list(by_delay(p).items())  # scaling may expand the kernel, but not its delays
    return [
        srm.Projection(p.source, p.target, ops.scale_rows(weights, gains), delays / dt)
        for delays, weights in parts
    ]


def _lif_layer(name: str, population: srm.LIF, responses: set[srm.Response], dt: float) -> _Layer:
    response = only_response(responses or {srm.Delta()})
    if not isinstance(response, srm.Delta | srm.Exponential):
        raise _wrong_responses(name, responses)
    refractory = population.each("refractory")
    fires_once = bool((refractory == np.inf).all())
    if refractory.any() and not fires_once:
        raise _no_refractory_period(name)
    jumps = isinstance(response, srm.Delta)
    tau_syn = response.tau / dt if isinstance(response, srm.Exponential) else 1.0
    tau_mem = population.each("tau") / dt
    if min(tau_syn, tau_mem.min()) < 1:
        raise ExportError(
            f"{name!r} has a time constant shorter than the step of {dt:g}, which makes the "
            "readers unstable; give a shorter dt or a larger unit"
        )
    # Voltages count from the reset, and each neuron's are scaled to the one threshold.
    reset = population.each("reset")
    gaps = population.each("threshold") - reset
    scale = gaps.max() / gaps
    cells = Cells(
        population.n,
        tau_syn=tau_syn,
        tau_mem=tau_mem,
        threshold=gaps.max(),
        drive=scale * (population.each("rest") - reset) / tau_mem,
        initial=scale * (population.each("initial") - reset),
        fires_once=fires_once,
        jumps=jumps,
        slack=-_TIE * gaps.max() * jumps,
    )
    return _Layer(cells, gains=scale if jumps else scale / tau_mem)


def _single_spike_layer(
    name: str, population: srm.Neurons, responses: set[srm.Response], dt: float
) -> _Layer:
    response = only_response(responses or {srm.Step()})
    if response not in (srm.Linear(), srm.Step()):
        raise _wrong_responses(name, responses)
    if np.any(population.refractory < np.inf):
        raise _no_refractory_period(name)
    if np.any(population.deadline < np.inf):
        raise ExportError(f"NIR has no deadline, which {name!r} needs; quantize the model first")
    is_ramp = response == srm.Linear()  # whose current stays, while a Step's lasts for one step
    cells = Cells(
        population.n,
        tau_syn=ENDLESS if is_ramp else 1,
        tau_mem=ENDLESS,
        threshold=1.0,
        fires_once=True,
        jumps=not is_ramp,
        slack=-_TIE,
    )
    return _Layer(cells, gains=(dt if is_ramp else 1) / population.each("threshold"))


def _stepped_layer(
    name: str, population: srm.Stepped, responses: set[srm.Response], dt: float
) -> _Layer:
    if abs(population.dt / dt - 1) > 1e-9:
        raise ExportError(f"{name!r} has its own step, {population.dt:g}; leave out dt")
    tau_syn, tau_mem = (
        1 / np.maximum(1 - kept, 1 / ENDLESS)
        for kept in (population.synaptic_decay, population.decay)
    )
    cells = Cells(population.n, tau_syn, tau_mem, 1.0, population.drift, population.initial)
    return _Layer(cells, gains=np.ones(population.n))


def _wrong_responses(name: str, responses: set[srm.Response]) -> ExportError:
    return ExportError(
        f"a NIR neuron has one response: Delta or Exponential for LIF, Linear() or Step for "
        f"Neurons; {name!r} has {sorted(map(str, responses))}"
    )


def _no_refractory_period(name: str) -> ExportError:
    return ExportError(f"NIR has no refractory period, which {name!r} needs")


# What makes each model's layer. Those with None enter through the graph's Input.
_MODELS: dict[type, Callable[..., _Layer] | None] = {
    srm.Input: None,
    srm.Clock: None,
    srm.LIF: _lif_layer,
    srm.Neurons: _single_spike_layer,
    srm.Stepped: _stepped_layer,
}
