"""Export to Brian2, which steps a clock."""

from collections.abc import Mapping
from typing import Any

import brian2
import numpy as np
from brian2 import ms

import srm
from srm.responses import IMPULSE, Term
from srm_hardware.errors import ExportError
from srm_hardware.simulators.translation import given_spikes, is_private_noise, state_rounding

_FOREVER = 1e9  # ms
_NOISE_INPUTS = 1000  # a PoissonInput is binomial, over this many inputs or more


class BrianNetwork(brian2.Network):
    """A `brian2.Network`, with its groups and monitors by population, and notes on the export."""

    def __init__(self, network: srm.Network, inputs: Mapping[str, Any] | None, dt: float) -> None:
        super().__init__()
        self.groups: dict[str, Any] = {}
        self.notes = [f"Brian2 puts every spike on a grid of {dt:g} ms"]
        self._step, self._source = dt, network
        self._timing = {"clock": brian2.Clock(dt * ms)}
        projections, trains = network.all_projections(), given_spikes(network, inputs)
        for name, population in network.populations.items():
            if name in trains:
                self.groups[name] = self._generator(name, population.n, trains[name])
            elif isinstance(population, srm.LIF | srm.Neurons):
                terms = [t for p in projections if p.target == name for t in p.response.terms()]
                self.groups[name] = self._neurons(name, population, terms)
            elif not is_private_noise(network, name):
                self.groups[name] = self._poisson(name, population)
        if network.names(srm.Poisson):
            self.notes.append("Brian2 draws other Poisson spikes")
        self.monitors = {name: brian2.SpikeMonitor(group) for name, group in self.groups.items()}
        self.add(self.groups, self.monitors)
        for projection in projections:
            (self._connect if projection.source in self.groups else self._add_noise)(projection)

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

    def _generator(self, name: str, n: int, train: srm.Spikes) -> Any:
        steps = np.round(train.times / self._step)
        if len(np.unique(steps * n + train.neurons)) < len(train) or (steps < 0).any():
            raise ExportError(
                f"{name!r} has a spike before time 0, or two of one neuron within a step of "
                f"{self._step:g}; Brian2 takes neither"
            )
        state_rounding(self.notes, f"the spikes of {name!r}", train.times, self._step, "Brian2")
        return brian2.SpikeGeneratorGroup(n, train.neurons, steps * self._step * ms, **self._timing)

    def _poisson(self, name: str, population: Any) -> Any:
        if np.max(population.rate) * self._step > 0.1:
            raise ExportError(f"{name!r} would often fire twice in a step; pass a smaller dt")
        return brian2.PoissonGroup(population.n, population.rate / ms, **self._timing)

    def _neurons(self, name: str, population: Any, terms: list[Term]) -> Any:
        lines, drive = _channel_equations(terms)
        own = {}

        def parameter(field: str) -> str:
            """Write one number as a literal, which is Brian2's fastest case."""
            value = np.minimum(getattr(population, field), _FOREVER)
            if not np.ndim(value):
                return f"({float(value)!r})"
            own[f"own_{field}"] = value
            lines.append(f"own_{field} : 1 (constant)")
            return f"own_{field}"

        fires = f"v >= {parameter('threshold')}"
        if isinstance(population, srm.LIF):
            change = f"({parameter('rest')} - v + {drive}) / ({parameter('tau')} * ms)"
            lines.append(f"dv/dt = {change} : 1 (unless refractory)")
            reset, own["v"] = f"v = {parameter('reset')}", population.initial
        else:
            lines += [f"v = {drive} : 1", "waiting : 1"]
            fires += f" or (waiting > 0 and t >= {parameter('deadline')} * ms)"
            reset, own["waiting"] = "waiting = 0", 1
        pause = population.refractory
        state_rounding(
            self.notes, f"the refractory periods of {name!r}", pause, self._step, "Brian2"
        )
        pause = f"{parameter('refractory')} * ms" if np.ndim(pause) else min(pause, _FOREVER) * ms
        # Brian2's exact solution divides by differences of time constants.
        ratios = np.outer(getattr(population, "tau", 0), [term.rate for term in terms])
        method = "rk4" if "own_tau" in own or (abs(ratios - 1) < 1e-3).any() else "exact"
        group = brian2.NeuronGroup(
            population.n,
            "\n".join(lines),
            method,
            threshold=fires,
            reset=reset,
            refractory=pause,
            namespace={},
            **self._timing,
        )
        group.set_states(own)
        return group

    def _connect(self, projection: srm.Projection) -> None:
        columns = projection.synapses()
        order = np.argsort(columns[1], kind="stable")  # Brian2 is fastest with sources in order
        targets, sources, weights, delays = (column[order] for column in columns)
        terms = projection.response.terms()
        for onset in sorted({term.onset for term in terms}) if len(order) else ():
            lags = delays + onset
            state_rounding(
                self.notes, f"the delays of {projection.label}", lags, self._step, "Brian2"
            )
            weight = "w" if np.ptp(weights) else f"({float(weights[0])!r})"
            effects = [
                f"{_variable(t)}_post += {weight} * ({t.size!r})" for t in terms if t.onset == onset
            ]
            synapses = brian2.Synapses(
                self.groups[projection.source],
                self.groups[projection.target],
                "w : 1 (constant)" if weight == "w" else "",
                on_pre="\n".join(effects),
                delay=None if np.ptp(lags) else lags[0] * ms,
                namespace={},
                **self._timing,
            )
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
        weight, target = float(projection.synapses()[2][0]), self.groups[projection.target]
        rate = noise.rate / count / ms
        self.add(
            brian2.PoissonInput(target, _variable(terms[0]), count, rate, weight * terms[0].size)
        )
        self.notes.append(f"{projection.source!r} is a PoissonInput, without delay or monitor")
        return None


def _variable(term: Term) -> str:
    """Name the variable that a term adds to: x for a value, y for a slope, then its rate."""
    rate = repr(float(term.rate)).translate(str.maketrans(".-+", "pmx"))
    return "v" if term.power == IMPULSE else f"{'xy'[term.power]}{rate}"


def _channel_equations(terms: list[Term]) -> tuple[list[str], str]:
    """Return the equations of the responses, and their sum."""
    lines, values = [], []
    for rate in sorted({term.rate for term in terms if term.power != IMPULSE}):
        x, y = (_variable(Term(1, power, rate)) for power in (0, 1))
        ramp = any(term.power == 1 and term.rate == rate for term in terms)
        lines.append(f"d{x}/dt = ({y if ramp else 0} - {rate!r} * {x}) / ms : 1")
        lines += [f"d{y}/dt = -{rate!r} * {y} / ms : 1"] * ramp
        values.append(x)
    return lines, " + ".join(values) or "0"
