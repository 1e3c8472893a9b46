"""What each neuron model does in one step of an integer neuron."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import srm
from srm.support.checks import Array
from srm_hardware.errors import ExportError
from srm_hardware.lowering.leak import KEEP
from srm_hardware.models import look_up, only_response
from srm_hardware.programs.fields import UNITY


class StepRule(NamedTuple):
    """One step of a population, before rounding. Voltages count from the reset."""

    gain: float  # what a weight of 1 adds to the current u
    threshold: Array
    keep_u: float  # the share of u that is left after a step
    keep_v: float  # the same for the voltage v
    lag: float  # steps by which its spikes are late on average, given input on time
    drive: Any = 0.0  # what every step adds to v
    initial: Any = 0.0  # v at the start
    fires_once: bool = False


class NeuronModel(NamedTuple):
    """How the quantiser treats one class of population."""

    # Takes the name, the population, its responses and the step. None if the host sends the spikes.
    step_rule: Callable[[str, Any, set[srm.Response], float], StepRule] | None = None
    time_constant: str | None = None  # the parameter that holds it, if the model leaks


def _single_spike_rule(
    name: str, population: srm.Neurons, responses: set[srm.Response], dt: float
) -> StepRule:
    responses = responses or {srm.Linear()}
    fires_once = np.all(population.refractory == np.inf) and np.all(population.deadline == np.inf)
    if only_response(responses) != srm.Linear() or not fires_once:
        raise ExportError(
            f"Loihi takes Neurons that fire once, without a deadline, from Linear() "
            f"responses; {name!r} is {population} with {sorted(map(str, responses))}"
        )
    return StepRule(
        gain=dt,
        threshold=population.each("threshold"),
        keep_u=KEEP,
        keep_v=1.0,
        lag=0.5,
        fires_once=True,
    )


def _lif_rule(name: str, population: srm.LIF, responses: set[srm.Response], dt: float) -> StepRule:
    responses = responses or {srm.Delta()}
    response = only_response(responses)
    if not isinstance(response, srm.Delta | srm.Exponential) or np.ptp(population.tau):
        raise ExportError(
            f"a Loihi layer has one membrane and one synaptic time constant, so {name!r} needs "
            f"one tau, and Delta or one Exponential; it has {sorted(map(str, responses))}"
        )
    if np.any(population.refractory > dt):
        raise ExportError(
            f"Lava's fixed-point LIF has no refractory period, but {name!r} has one of "
            f"{np.max(population.refractory):g}, longer than the step of {dt:g}"
        )
    tau = float(np.max(population.tau))
    keep_v = max(round(UNITY * math.exp(-dt / tau)), 1) / UNITY
    drive = (population.rest - population.reset) * dt / tau
    if keep_v < 1:  # so that v still settles at rest, although its decay is rounded
        drive *= (1 - keep_v) / (dt / tau)
    rule = StepRule(
        gain=1.0,
        threshold=population.each("threshold") - population.reset,
        keep_u=0.0,
        keep_v=keep_v,
        lag=1.0,
        drive=drive,
        initial=population.initial - population.reset,
    )
    if isinstance(response, srm.Delta):
        return rule
    # The current's integral over its first step, which then leaks for half a step on average.
    gain = -math.expm1(-dt / response.tau) * response.tau / tau * math.exp(-dt / tau / 2)
    return rule._replace(gain=gain, keep_u=min(math.exp(-dt / response.tau), KEEP), lag=0.5)


MODELS: dict[type, NeuronModel] = {
    srm.Input: NeuronModel(),
    srm.Clock: NeuronModel(),
    srm.LIF: NeuronModel(step_rule=_lif_rule, time_constant="tau"),
    srm.Neurons: NeuronModel(step_rule=_single_spike_rule),
}


def models_of(network: srm.Network) -> dict[str, NeuronModel]:
    """Return each population's model, or refuse one that Loihi lacks."""
    return look_up(MODELS, network, "Loihi")
