"""Exact simulation of any network in continuous time: recurrent, multi-spike, with any delays."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from srm import checks, files
from srm._engine.events import loop, neurons, tables
from srm._events import snapshot
from srm._events.machine import Machine, Train
from srm._events.neurons import receives
from srm._events.poisson import PoissonSource
from srm._events.sources import ROUNDING, Sources, named
from srm.checks import Array
from srm.errors import InputError, LimitError
from srm.network import Network, as_network
from srm.parallel import Progress, deferred_interrupt
from srm.populations import LIF, Input, Poisson
from srm.runs import Recording, Run
from srm.spikes import Current, Spikes

MAX_SPIKES = 10**8
_RUNAWAY = 2.0**-32  # of the duration: a mean interval between spikes that cannot be meant


class Simulator:
    """A simulation that advances in chunks. The spikes do not depend on chunks or threads.

    `seed` fixes the `Poisson` spikes. `threads` is the most to use; by default, as many as pay.
    """

    def __init__(
        self, network: Network, seed: int = 0, threads: int | None = None, start: float = 0.0
    ) -> None:
        self._set_up(network, seed, threads, start)
        self._sources.start_clocks(self.time)
        cells = self._machine.neurons.cells
        cells["deadline"] = np.maximum(cells["deadline"], self.time)

    def _set_up(self, network: Network, seed: int, threads: int | None, start: float) -> None:
        self.network, self.seed = as_network(network), checks.integer(seed, "seed", 0)
        self._machine = Machine(self.network, threads, checks.number(start, "start"))
        self._sources = Sources(self.network, self.seed)
        self._index = {name: k for k, name in enumerate(self.network.populations)}
        self._failed = False
        self.interrupted: Run | None = None  # what a run had recorded when Ctrl-C ended it

    @property
    def time(self) -> float:
        """How far the simulation has come."""
        return self._machine.now

    def run(
        self,
        duration: float | None = None,
        inputs: Mapping[str, Any] | None = None,
        *,
        until: float | None = None,
        currents: Mapping[str, Any] | None = None,
        record: Iterable[str] | None = None,
        potentials: Mapping[str, Any] | None = None,
        sample_times: Any = (),
        progress: Progress | None = None,
        max_spikes: float = MAX_SPIKES,
    ) -> Run:
        """Advance by `duration` or `until` a time, and return what happened in that time.

        `inputs` gives `Spikes` for `Input` populations, and `currents` a `Current` or a constant;
        what lies beyond this run is kept for the next. `record` names the populations whose spikes
        to keep, by default all. `potentials` gives, by population, the neurons to sample at
        `sample_times`. Ctrl-C leaves the simulator usable, with the part done in `interrupted`.
        """
        self._check_usable()
        if (duration is None) == (until is None):
            raise InputError("give either a duration or until")
        start = self.time
        duration = checks.number(
            duration if until is None else checks.number(until, "until") - start,
            "the duration",
            "finite and ≥ 0",
        )
        stop = start + duration if until is None else float(until)
        max_spikes = checks.number(max_spikes, "max_spikes", "≥ 0")
        if progress is not None and not callable(progress):
            raise InputError("progress must be a function, which is called with the share done")
        names = self.network.populations if record is None else checks.names(record)
        kept: dict[str, list[Train]] = {n: [] for n in names if self.network.population(n)}
        sampling = _Sampling(self.network, potentials, sample_times, start, stop)
        self._sources.add(inputs, currents, start)
        self._machine.control["least_interval"] = duration * _RUNAWAY
        self._machine.control["sample"] = 0
        self._failed = True
        with deferred_interrupt() as interrupt:
            self._advance(stop, kept, sampling.probes, interrupt, progress, max_spikes)
            self._failed = False
            run = self._result(start, kept, sampling)
            self.interrupted = run if interrupt else None
        return run

    def _advance(
        self,
        stop: float,
        kept: dict[str, list[Train]],
        probes: tables.Probes,
        interrupt: list[Any],
        progress: Progress | None,
        max_spikes: float,
    ) -> None:
        machine, start, stored = self._machine, self.time, 0
        end = start  # of the stretch whose outside spikes the machine has
        while self.time < stop:
            given: dict[str, Train] = {}
            if self.time >= end:
                for name, values in self._sources.take_currents(self.time).items():
                    drives = np.full(self.network.populations[name].n, values)
                    neurons.inject(machine.neurons, self._index[name], self.time, drives)
                end, given = self._sources.take_spikes(self.time, stop)
            logs = {self._index[name]: train for name, train in given.items()}
            fired = machine.advance(end, logs, probes)
            for name, train in (given | {machine.names[k]: t for k, t in fired.items()}).items():
                if name in kept and name not in self._sources.poisson:
                    kept[name].append((train[0].copy(), train[1].copy()))
                    stored += len(train[0]) * (name not in given)
            if stored + machine.mail.desks["fired"].sum() > max_spikes:
                raise _too_many_spikes(kept, max_spikes, self.time)
            if interrupt and machine.between_windows and stop > np.nextafter(self.time, np.inf):
                stop = end = float(np.nextafter(self.time, np.inf))
                self._sources.put_back(machine.withdraw(stop))
            if progress:
                progress((self.time - start) / (stop - start))

    def _result(self, start: float, kept: dict[str, list[Train]], sampling: "_Sampling") -> Run:
        machine = self._machine
        if len(sampling.probes.times):
            loop.sample_now(machine.neurons, machine.mail, machine.workers[0], sampling.probes)
        trains: dict[str, Any] = {
            name: partial(_redraw, self._sources.poisson[name], start, self.time)
            if name in self._sources.poisson
            else _joined(parts, self.time)
            for name, parts in kept.items()
        }
        return Run(self.network, start, self.time, Recording(trains), *sampling.results())

    def _check_usable(self) -> None:
        if self._failed:
            raise InputError(
                "this simulator's last run failed; make a new one or load a checkpoint"
            )

    def save(self, path: files.PathLike) -> None:
        """Write a checkpoint: the network, its state, and all input that is still to come."""
        self._check_usable()
        sources = self._sources
        checkpoint = {
            "network": self.network,
            "seed": self.seed,
            "time": self.time,
            "state": snapshot.take(self._machine),
            "spikes": sources.spikes,
            "currents": {name: steps for name, steps in sources.currents.items() if len(steps[0])},
        }
        files.write({"checkpoint": checkpoint}, path)

    @classmethod
    def load(cls, path: files.PathLike, threads: int | None = None) -> "Simulator":
        """Resume from a checkpoint. The run continues exactly as it would have."""
        content = files.read(path)
        if not isinstance(content, dict) or "checkpoint" not in content:
            raise InputError(f"{path} is not a checkpoint; open it with srm.load")
        simulator, threads = cls.__new__(cls), threads and checks.integer(threads, "threads")
        with files.refusing_damage(path):
            saved = content["checkpoint"]
            simulator._set_up(saved["network"], saved["seed"], threads, saved["time"])
            sizes = [population.n for population in simulator.network.populations.values()]
            snapshot.restore(simulator._machine, saved["state"], sizes)
            spikes = {name: Spikes(*train) for name, train in saved["spikes"].items()}
            currents = {name: Current(*steps) for name, steps in saved["currents"].items()}
            simulator._sources.add(spikes, currents, simulator.time)
        return simulator


class _Sampling:
    """The potentials that one run samples."""

    def __init__(
        self, network: Network, potentials: Any, times: Any, start: float, stop: float
    ) -> None:
        self.times = checks.constant(times, "sample_times").ravel()
        if ((self.times < start) | (self.times > stop)).any():
            raise InputError(
                f"sample_times must lie in this run, from {start!r} to {stop!r}; {ROUNDING}"
            )
        self.items = {}
        for name, chosen in named(potentials, "potentials").items():
            population = network.population(name)
            if not receives(population):
                raise InputError(f"{name!r} is {type(population).__name__}, which has no potential")
            chosen = checks.indices(chosen, f"the neurons to sample in {name!r}", 0, population.n)
            self.items[name] = list(network.populations).index(name) << 32 | chosen
        if bool(self.items) != bool(len(self.times)):
            raise InputError("to sample potentials, give both potentials and sample_times")
        items = np.concatenate([np.zeros(0, np.int64), *self.items.values()])
        checks.memory(16 * len(self.times) * len(items), "these samples of potentials")
        self.order = np.argsort(self.times, kind="stable")
        values = np.full((len(self.times), len(items)), np.nan)
        self.probes = tables.Probes(self.times[self.order], items, values)

    def results(self) -> tuple[Array, dict[str, Array]]:
        values = self.probes.values[np.argsort(self.order)]
        ends = np.cumsum([len(items) for items in self.items.values()], dtype=int)
        return self.times, dict(zip(self.items, np.hsplit(values, ends), strict=False))


def _joined(parts: list[Train], stop: float) -> Spikes:
    times, neurons = map(np.concatenate, zip((np.zeros(0), np.zeros(0, int)), *parts, strict=True))
    count = np.searchsorted(times, stop)
    return Spikes(times[:count], neurons[:count])


def _redraw(source: PoissonSource, start: float, stop: float) -> Spikes:
    parts = []
    while start < stop:
        end = min(source.known_until(start), stop)
        parts.append(source.between(start, end))
        start = end
    return _joined(parts, stop)


def _too_many_spikes(kept: Mapping[str, list[Train]], limit: float, time: float) -> LimitError:
    busiest = ""
    if recent := {name: parts[-1][1] for name, parts in kept.items() if parts}:
        name = max(recent, key=lambda name: np.bincount(recent[name]).max())
        busiest = f", most often neuron {np.bincount(recent[name]).argmax()} of {name!r}"
    return LimitError(
        f"more than {limit:,.0f} spikes by time {time:g}{busiest}; if that is not runaway "
        "activity, record less, run a Simulator in chunks, or raise max_spikes"
    )


def simulate(
    network: Network,
    inputs: Mapping[str, Any] | None = None,
    duration: float | None = None,
    threads: int | None = None,
    *,
    seed: int = 0,
    **options: Any,
) -> Run:
    """Return the exact spikes from time 0 up to, but not at, `duration`.

    `inputs` maps `Input` populations to `Spikes`; one that is left out is silent. The `options` are
    those of `Simulator.run`. A network without `LIF` or `Poisson` may have events before time 0.
    """
    network = as_network(network)
    if duration is None:
        raise InputError("simulate needs a duration")
    stop, start = checks.number(duration, "duration", "finite and ≥ 0"), 0.0
    if not network.names(LIF, Poisson) and not options.get("currents"):
        start = _earliest_event(network, named(inputs, "inputs"))
    simulator = Simulator(network, seed, threads, start)
    return simulator.run(None, inputs, until=stop, **options)


def _earliest_event(network: Network, inputs: Mapping[str, Any]) -> float:
    """Return 0, or a round time before every input, clock and deadline."""
    times = [
        Spikes.of(given).times for name, given in inputs.items() if name in network.names(Input)
    ]
    for population in network.populations.values():
        times += [getattr(population, "times", 0.0), getattr(population, "deadline", 0.0)]
    return float(np.floor(min(np.min(own, initial=0.0) for own in times)))
