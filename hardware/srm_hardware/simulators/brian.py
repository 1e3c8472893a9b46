"""Export to Brian2, which steps a clock.

Brian2 usually delivers spikes after it has tested all thresholds, so a jump would decay for a step
or be wiped by a reset. Here the populations take turns, sources first: each takes its arrivals, and
then tests its threshold.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import brian2
import numpy as np
from brian2 import ms

import srm
from srm._network.ordering import in_firing_order
from srm_hardware.errors import ExportError
from srm_hardware.models import look_up
from srm_hardware.simulators.brian_equations import (
    Equations,
    lif_equations,
    spike_response_equations,
    variable_of,
)
from srm_hardware.simulators.translation import given_spikes, is_private_noise, state_rounding

_NOISE_INPUTS = 1000  # a PoissonInput is binomial, over this many inputs or more
_LONG_AGO = 1e7  # ms before the start: when Brian2 takes a neuron to have last fired


class BrianNetwork(brian2.Network):
    """A `brian2.Network`, with its groups and monitors by population, and notes on the export."""

    def __init__(self, network: srm.Network, inputs: Mapping[str, Any] | None, dt: float) -> None:
        super().__init__()
        builders = look_up(_MODELS, network, "Brian2")
        self.groups: dict[str, Any] = {}
        self.notes = [f"Brian2 puts every spike on a grid of {dt:g} ms"]
        self._step = dt
        self._source = network
        self._clock = brian2.Clock(dt * ms)
        self._projections = network.all_projections()
        loops = in_firing_order(list(network.populations), self._projections)
        # Brian2's order of each threshold test. The odd number before it is for the arrivals.
        self._turns = {name: 2 * place for place, loop in enumerate(loops) for name in loop}
        self._trains = given_spikes(network, inputs)
        for name, build in builders.items():
            if (group := build(self, name, network.populations[name])) is not None:
                self.groups[name] = group
        if network.names(srm.Poisson):
            self.notes.append("Brian2 draws other Poisson spikes")
        self.monitors = {name: brian2.SpikeMonitor(group) for name, group in self.groups.items()}
        self.add(self.groups, self.monitors)
        for projection in self._projections:
            if projection.source in self.groups:
                self._connect(projection)
            else:
                self._add_noise(projection)

    def run(self, duration: Any, *arguments: Any, **options: Any) -> None:
        """As `brian2.Network.run`, so `duration` has a unit."""
        if not isinstance(duration, brian2.Quantity) or not duration.has_same_dimensions(ms):
            raise srm.InputError(
                f"duration must be a Brian2 time, such as 10 * brian2.ms, not {duration!r}"
            )
        level = options.pop("level", 0) + 1  # Brian2 looks for names in its caller's frame
        super().run(duration, *arguments, level=level, **options)

    def spikes(self) -> dict[str, srm.Spikes]:
        """Return what the monitors have recorded, in ms."""
        return {name: srm.Spikes(np.asarray(m.t / ms), m.i[:]) for name, m in self.monitors.items()}

    def _timing(self, name: str) -> dict[str, Any]:
        return {"clock": self._clock, "order": self._turns[name]}

    def _generator(self, name: str, population: srm.Population) -> Any:
        n = population.n
        train = self._trains[name]
        steps = np.round(train.times / self._step)
        if len(np.unique(steps * n + train.neurons)) < len(train) or (steps < 0).any():
            raise ExportError(
                f"{name!r} has a spike before time 0, or two of one neuron within a step of "
                f"{self._step:g}; Brian2 takes neither"
            )
        state_rounding(self.notes, f"the spikes of {name!r}", train.times, self._step, "Brian2")
        return brian2.SpikeGeneratorGroup(
            n, train.neurons, steps * self._step * ms, **self._timing(name)
        )

    def _shared_noise(self, name: str, population: srm.Poisson) -> Any:
        """Return None for private noise, which `_add_noise` adds in a faster form."""
        return None if is_private_noise(self._source, name) else self._poisson(name, population)

    def _poisson(self, name: str, population: Any) -> Any:
        if np.max(population.rate) * self._step > 0.1:
            raise ExportError(f"{name!r} would often fire twice in a step; pass a smaller dt")
        return brian2.PoissonGroup(population.n, population.rate / ms, **self._timing(name))

    def _neurons(self, name: str, population: Any, model: Callable[..., Equations]) -> Any:
        incoming = [p for p in self._projections if p.target == name]
        equations = model(population, [term for p in incoming for term in p.response.terms()])
        what = f"the refractory periods of {name!r}"
        state_rounding(self.notes, what, population.refractory, self._step, "Brian2")
        if equations.method != "exact" and equations.fastest_rate * self._step > 1:
            raise ExportError(
                f"Brian2 cannot integrate {name!r} in steps of {self._step:g}; "
                f"pass a dt below its shortest time constant, {1 / equations.fastest_rate:g}"
            )
        if np.ndim(population.refractory) or population.refractory >= _LONG_AGO:
            steps = equations.constant(
                "refractory_steps", np.rint(population.refractory / self._step)
            )
            refractory = f"timestep(t - lastspike, dt) < {steps}"
        else:
            refractory = population.refractory * ms
        group = brian2.NeuronGroup(
            population.n,
            "\n".join(equations.lines),
            method=equations.method,
            threshold=equations.threshold,
            reset=equations.reset,
            refractory=refractory,
            namespace={},
            **self._timing(name),
        )
        group.set_states(equations.states)
        return group

    def _connect(self, projection: srm.Projection) -> None:
        columns = projection.synapses()
        order = np.argsort(columns[1], kind="stable")  # Brian2 is fastest with sources in order
        targets, sources, weights, delays = (column[order] for column in columns)
        terms = projection.response.terms()
        # A source whose turn comes later is heard in the next step, which counts as a delay.
        late = self._turns[projection.source] >= self._turns[projection.target]
        for onset in sorted({term.onset for term in terms}) if len(order) else ():
            lags = delays + onset
            state_rounding(
                self.notes, f"the delays of {projection.label}", lags, self._step, "Brian2"
            )
            lags = np.maximum(np.floor(lags / self._step + 0.5) - late, 0) * self._step
            weight = "w" if np.ptp(weights) else f"({float(weights[0])!r})"
            effects = [
                f"{variable_of(t)}_post += {weight} * ({t.size!r})"
                for t in terms
                if t.onset == onset
            ]
            synapses = brian2.Synapses(
                self.groups[projection.source],
                self.groups[projection.target],
                "w : 1 (constant)" if weight == "w" else "",
                on_pre="\n".join(effects),
                delay=None if np.ptp(lags) else lags[0] * ms,
                namespace={},
                clock=self._clock,
            )
            synapses.pre.when = "thresholds"
            synapses.pre.order = self._turns[projection.target] - 1
            synapses.connect(i=sources, j=targets)
            if weight == "w":
                synapses.w = weights
            if np.ptp(lags):
                synapses.delay = lags * ms
            self.add(synapses)

    def _add_noise(self, projection: srm.Projection) -> None:
        terms = projection.response.terms()
        noise: Any = self._source.populations[projection.source]
        if len(terms) != 1:
            self.groups[projection.source] = self._poisson(projection.source, noise)
            self.add(self.groups[projection.source])
            return self._connect(projection)
        count = _NOISE_INPUTS * int(1 + noise.rate * self._step / 4)
        _, _, weights, _ = projection.synapses()
        weight = float(weights[0])
        target = self.groups[projection.target]
        rate = noise.rate / count / ms
        variable, size = variable_of(terms[0]), weight * terms[0].size
        self.add(brian2.PoissonInput(target, variable, count, rate, size, when="before_thresholds"))
        self.notes.append(f"{projection.source!r} is a PoissonInput, without delay or monitor")
        return None


# For each model, what makes its Brian2 group from the export, the name and the population.
_MODELS: dict[type, Callable[..., Any]] = {
    srm.Input: BrianNetwork._generator,
    srm.Clock: BrianNetwork._generator,
    srm.Poisson: BrianNetwork._shared_noise,
    srm.LIF: partial(BrianNetwork._neurons, model=lif_equations),
    srm.Neurons: partial(BrianNetwork._neurons, model=spike_response_equations),
}
