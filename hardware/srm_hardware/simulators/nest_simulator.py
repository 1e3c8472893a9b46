"""Export to NEST's precise-spiking models."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import nest
import numpy as np

import srm
from srm._network.weights import stored
from srm.support import checks
from srm_hardware.errors import ExportError
from srm_hardware.models import look_up
from srm_hardware.simulators.translation import (
    given_spikes,
    is_private_noise,
    off_grid,
    state_rounding,
)

_FOREVER = 1e9  # ms: stands in for an infinite refractory period
_LIF_BY_RESPONSE = {
    srm.Delta: "iaf_psc_delta_ps",
    srm.Exponential: "iaf_psc_exp_ps",
    srm.Alpha: "iaf_psc_alpha_ps",
}
_TICS_PER_MS = 1024 * 1000  # so that both decimal and binary fractions are whole tics
# The resolutions to try, in ms, from the longest down.
_STEPS = sorted((k / 2**n for k in (1, 0.2, 0.04, 0.008) for n in range(8)), reverse=True)


class NestNetwork:
    """A network in NEST's kernel: its `nodes` and `recorders` by population, and notes."""

    def __init__(
        self,
        network: srm.Network,
        inputs: Mapping[str, Any] | None,
        resolution: float | None,
        threads: int,
    ) -> None:
        models = look_up(_MODELS, network, "NEST")
        self._trains = given_spikes(network, inputs)
        self._private = [n for n in network.names(srm.Poisson) if is_private_noise(network, n)]
        incoming = network.incoming()
        # Everything is translated first, so that a refusal leaves NEST's kernel as it was.
        self._neurons = {
            name: model.parameters(name, network.populations[name], incoming[name])
            for name, model in models.items()
            if model.parameters
        }
        refractory = {name: network.populations[name].each("refractory") for name in self._neurons}
        self._resolution = _resolution(network, refractory, self._trains, resolution)
        self._ahead = 0.0  # how far NEST, which takes whole steps, is past the time asked for
        self.notes = ["NEST can miss a crossing that comes and goes within a step"]
        if network.names(srm.Poisson):
            self.notes.append("NEST draws other Poisson spikes")
        nest.ResetKernel()
        nest.verbosity = nest.VerbosityLevel.ERROR
        nest.set(resolution=self.resolution, tics_per_ms=_TICS_PER_MS, local_num_threads=threads)
        self.nodes = {
            name: model.create(self, name, network.populations[name])
            for name, model in models.items()
        }
        self.recorders = {name: nest.Create("spike_recorder") for name in self._neurons}
        for name, recorder in self.recorders.items():
            nest.Connect(self.nodes[name], recorder)
        outgoing: dict[str, list[Any]] = {}
        for p in network.projections:
            outgoing.setdefault(p.source, []).append(self._synapses(p, p.source in self._private))
        for index, parts in enumerate(outgoing.values()):  # a generator takes one synapse model
            _connect(f"source{index}", parts, self.resolution)

    @property
    def resolution(self) -> float:
        """NEST's step, in ms."""
        return self._resolution

    def run(self, duration: float) -> dict[str, srm.Spikes]:
        """Simulate `duration` ms more, and return the neurons' spikes so far."""
        missing = checks.number(duration, "duration, in ms,", "finite and ≥ 0") - self._ahead
        simulated = max(math.ceil(missing / self.resolution - 1e-9), 0) * self.resolution
        nest.Simulate(simulated)
        self._ahead = simulated - missing if off_grid(missing, self.resolution) else 0.0
        return self.spikes()

    def spikes(self) -> dict[str, srm.Spikes]:
        """Return what the recorders hold, up to the end of the last run."""
        end = nest.biological_time - self._ahead if self._ahead else np.inf
        spikes = {}
        for name, recorder in self.recorders.items():
            times, senders = (np.array(recorder.events[key]) for key in ("times", "senders"))
            neurons = senders - self.nodes[name][0].global_id
            spikes[name] = srm.Spikes(times[times <= end], neurons[times <= end])
        return spikes

    def _precise_neurons(self, name: str, population: srm.Population) -> Any:
        model, settings = self._neurons[name]
        what = f"the refractory periods of {name!r}"
        state_rounding(self.notes, what, settings["t_ref"], self.resolution, "NEST")
        return nest.Create(model, population.n, settings)

    def _generator(self, name: str, population: srm.Population) -> Any:
        trains = self._trains[name].trains(population.n)
        settings = [{"spike_times": times.tolist(), "precise_times": True} for times in trains]
        return nest.Create("spike_generator", population.n, settings)

    def _poisson(self, name: str, population: Any) -> Any:
        """A generator gives each target other spikes, so shared ones pass through parrots."""
        if name in self._private:
            return nest.Create("poisson_generator_ps", 1, {"rate": population.rate * 1000})
        rates = {"rate": (population.each("rate") * 1000).tolist()}
        generators = nest.Create("poisson_generator_ps", population.n, rates)
        parrots = nest.Create("parrot_neuron_ps", population.n)
        nest.Connect(generators, parrots, "one_to_one", {"delay": self.resolution})
        return parrots

    def _synapses(self, projection: srm.Projection, private: bool) -> tuple[Any, ...]:
        """Return each synapse's sending node, receiving node, weight and delay."""
        targets, sources, weights, delays = projection.synapses()
        senders = np.array(self.nodes[projection.source].tolist())[0 if private else sources]
        receivers = np.array(self.nodes[projection.target].tolist())[targets]
        return np.broadcast_to(senders, targets.shape), receivers, weights, delays


def _connect(model: str, parts: list[Any], resolution: float) -> None:
    """Make the synapses of one population's projections, under a new synapse model."""
    senders, receivers, weights, delays = map(np.concatenate, zip(*parts, strict=True))
    if not len(weights):
        return
    between_steps = bool(off_grid(delays, resolution))
    nest.CopyModel("cont_delay_synapse" if between_steps else "static_synapse", model)
    settings = {"synapse_model": model, "weight": weights, "delay": delays}
    nest.Connect(senders, receivers, "one_to_one", settings)
    if between_steps:  # Connect rounds even these delays, but setting them does not
        made = nest.GetConnections(synapse_model=model)
        keys = [np.ravel(made.get(key)) for key in ("weight", "target", "source")]
        exact = np.empty(len(delays))
        exact[np.lexsort(keys)] = delays[np.lexsort((weights, receivers, senders))]
        made.set([{"delay": delay} for delay in exact.tolist()])


def _lif_parameters(
    name: str, population: srm.LIF, incoming: Sequence[srm.Projection]
) -> tuple[str, dict[str, Any]]:
    """Return NEST's model and parameters. With C = τ, its currents equal ours."""
    kinds = {type(projection.response) for projection in incoming} or {srm.Delta}
    if len(kinds) > 1 or not kinds <= set(_LIF_BY_RESPONSE):
        raise ExportError(
            f"NEST's precise neurons take one of Delta, Exponential and Alpha, but {name!r} has "
            f"{' and '.join(sorted(kind.__name__ for kind in kinds))}"
        )
    names = {"tau_m": "tau", "C_m": "tau", "E_L": "rest", "V_th": "threshold", "V_reset": "reset"}
    names |= {"t_ref": "refractory", "V_m": "initial"}
    values = {key: getattr(population, ours) for key, ours in names.items()}
    settings = {key: np.where(np.isinf(own), _FOREVER, own).tolist() for key, own in values.items()}
    for sign, key in ((1, "tau_syn_ex"), (-1, "tau_syn_in")):
        used = [p.response for p in incoming if (sign * stored(p.weights) > 0).any()]
        taus = {response.tau for response in used if hasattr(response, "tau")}
        if len(taus) > 1:
            raise ExportError(
                f"NEST has one synaptic time constant for each sign of weight, but {name!r} has "
                f"{sorted(taus)} for one"
            )
        settings |= {key: taus.pop()} if taus else {}
    return _LIF_BY_RESPONSE[kinds.pop()], settings


def _resolution(
    network: srm.Network,
    refractory: Mapping[str, Any],
    trains: Mapping[str, srm.Spikes],
    given: float | None,
) -> float:
    """Return the longest step that divides the refractory periods, and if possible the delays."""
    if given and (given * _TICS_PER_MS < 1 or off_grid(given, 1 / _TICS_PER_MS)):
        raise ExportError(f"resolution must be a multiple of 1/{_TICS_PER_MS} ms, not {given:g}")
    spans = {f"the refractory period of {name!r}": values for name, values in refractory.items()}
    spans |= {f"a delay of {p.label}": np.unique(p.synapses()[3]) for p in network.projections}
    for what, values in spans.items():
        if values.min(initial=np.inf) < (given or _STEPS[-1]):
            raise ExportError(f"{what} is {values.min():g}, and NEST needs at least one step")
    for name, train in trains.items():
        if (train.times <= 0).any():
            raise ExportError(f"NEST needs the spikes of {name!r} to come after time 0")
    everything = np.concatenate([[np.inf], *spans.values()])
    steps = [given] if given else [step for step in _STEPS if step <= everything.min()]
    for values in (everything, np.concatenate([[np.inf], *refractory.values()])):
        if fitting := [step for step in steps if not off_grid(values, step)]:
            return fitting[0]
    return steps[-1]


class _Model(NamedTuple):
    """How one class of population is built in NEST."""

    create: Callable[[NestNetwork, str, Any], Any]  # makes its nodes
    parameters: Callable[..., tuple[str, dict[str, Any]]] | None = None  # None for a source


_MODELS: dict[type, _Model] = {
    srm.Input: _Model(create=NestNetwork._generator),
    srm.Clock: _Model(create=NestNetwork._generator),
    srm.Poisson: _Model(create=NestNetwork._poisson),
    srm.LIF: _Model(create=NestNetwork._precise_neurons, parameters=_lif_parameters),
}
