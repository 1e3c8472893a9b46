"""Exact simulation of any network in continuous time: recurrent, multi-spike, with any delays."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from srm._events import checkpoints, migration
from srm._events.analogue import split_inputs
from srm._events.engine import Engine
from srm._events.recording import SpikeRecorder
from srm._events.runs import Run
from srm._events.sampling import Sampling, readout_times
from srm._events.scheduler import take_last_samples
from srm._events.sources import Sources, by_population, input_spikes
from srm._events.tables import Probes, Train
from srm._model import files
from srm._network.network import Network, as_network
from srm._network.spikes import Spikes
from srm.errors import InputError
from srm.stimuli import Current
from srm.support import checks
from srm.support.parallel import (
    Progress,
    check_progress,
    deferred_interrupt,
    insistent_interrupt,
    thread_count,
)
from srm.support.rounding import MAX_MAGNITUDE, add_delay, earliest, has_decimal
from srm.support.writing import PathLike

MAX_SPIKES = 10**8


class Simulator:
    """A simulation that advances in chunks. The spikes do not depend on chunks or threads.

    Args:
        network: Any network. It cannot be replaced later.
        seed: Fixes the `Poisson` spikes.
        threads: The most to use; by default, as many as pay.
        start: The time at which the simulation begins.

    Attributes:
        interrupted: What a run had recorded when Ctrl-C, an error in `progress` or `max_spikes`
            ended it. The simulator can go on from there.

    Example:
        >>> cell = srm.LIF(1, tau=10, rest=2, reset=0, initial=0)
        >>> simulator = srm.Simulator(srm.Network({"cell": cell}))
        >>> [len(simulator.run(10).spikes["cell"]) for _ in range(3)], simulator.time
        ([1, 1, 2], 30.0)
    """

    __slots__ = ("__weakref__", "_engine", "_failed", "_seed", "_sources", "interrupted")

    def __init__(
        self, network: Network, seed: int = 0, threads: int | None = None, start: float = 0.0
    ) -> None:
        self._set_up(network, seed, threads, start)
        self._sources.start_clocks(self.time)
        for group in self._engine.groups.values():
            group.check_start()

    def _set_up(self, network: Network, seed: int, threads: int | None, start: float) -> None:
        self._seed = checks.integer(seed, "seed", 0)
        self._engine = Engine(as_network(network), threads, _as_time(start, "start"))
        self._sources = Sources(network, self._seed)
        self._failed = False
        self.interrupted: Run | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("network", "seed", "time", "threads"):
            raise _ReadOnlyError(f"a Simulator's {name} cannot be assigned; make a new Simulator")
        super().__setattr__(name, value)

    @property
    def network(self) -> Network:
        """The network that is simulated."""
        return self._sources.network

    @property
    def seed(self) -> int:
        """The seed of the `Poisson` spikes."""
        return self._seed

    @property
    def time(self) -> float:
        """How far the simulation has come."""
        return self._engine.now

    def run(
        self,
        duration: float | None = None,
        inputs: Mapping[str, Any] | None = None,
        *,
        until: float | None = None,
        currents: Mapping[str, Any] | None = None,
        record: Iterable[str] | Mapping[str, Any] | None = None,
        potentials: Mapping[str, Any] | None = None,
        sample_times: Any = (),
        progress: Progress | None = None,
        max_spikes: float = MAX_SPIKES,
    ) -> Run:
        """Advance the simulation. All times count from its start, not from this run's.

        Args:
            duration: How long to run.
            inputs: `Spikes` for `Input` populations. Those beyond this run are kept for the next.
                Onto `Stepped` neurons, a `Current` gives analogue values in place of spikes.
            until: The time to run to, in place of `duration`.
            currents: A `Current` or a constant, by population. Each step holds until the next,
                also in later runs, and joins the steps that are still to come.
            record: The populations whose spikes to keep, by default all. A dict chooses neurons
                by indices, a slice or a mask, as in `{"cells": range(50)}`.
            potentials: The neurons whose potentials to sample, by population, chosen likewise.
            sample_times: When to sample them.
            progress: A function that is called with the share done.
            max_spikes: The most spikes to keep. More raise a `LimitError`.

        Returns:
            What happened from the present time up to, but not at, the run's end.
        """
        self._check_usable()
        check_progress(progress)
        start, stop = self.time, self._end_of(duration, until)
        recorder = SpikeRecorder(self.network, record, max_spikes)
        readouts = readout_times(self.network, recorder.names, start, stop)
        sampling = Sampling(self.network, potentials, sample_times, readouts)
        probes = sampling.probes(self._engine.index_of, start, stop)
        inputs, currents = split_inputs(self.network, inputs, currents)
        trains = input_spikes(self.network, inputs)
        with insistent_interrupt():  # Ctrl-C is not held back yet, since this may compile
            self._engine.prepare(probes)
        self._sources.add(trains, currents, start)
        with deferred_interrupt() as interrupts, self._engine.team:
            self._failed = True
            error = self._advance(stop, recorder, probes, progress, interrupts)
            self._failed = False
            if len(probes.times):
                take_last_samples(self._engine.traffic, probes)
            run = Run(
                network=self.network,
                start=start,
                end=self.time,
                spikes=recorder.result(self._sources.poisson, start, self.time),
                sample_times=sampling.times,
                potentials=sampling.result(probes),
                recorded=recorder.neurons,
                sampled=sampling.neurons,
                readouts=sampling.readouts(probes, recorder.neurons),
            )
            self.interrupted = run if interrupts or error else None
        if error:
            raise error
        return run

    def _end_of(self, duration: float | None, until: float | None) -> float:
        if (duration is None) == (until is None):
            raise InputError("give either a duration or until")
        if until is None:
            duration = checks.number(duration, "the duration", "finite and ≥ 0")
            until = add_delay(self.time, duration, has_decimal(duration))
        stop = _as_time(until, "the end of a run")
        if stop < earliest(self.time):
            raise InputError(f"until is {stop!r}, but the simulation is already at {self.time!r}")
        return max(float(stop), self.time)

    def _advance(
        self,
        stop: float,
        recorder: SpikeRecorder,
        probes: Probes,
        progress: Progress | None,
        interrupts: list[Any],
    ) -> BaseException | None:
        """Run to `stop`, or else to a clean stop soon after an interrupt or an error to return."""
        engine, sources, start = self._engine, self._sources, self.time
        known_until = start  # the engine has the outside spikes before this
        error: BaseException | None = None
        while engine.now < stop:
            given: dict[str, Train] = {}
            if engine.now >= known_until:
                for name, currents in sources.take_currents(engine.now).items():
                    engine.inject(name, currents)
                known_until, given = sources.take_spikes(engine.now, stop)
                stored = {name: own for name, own in given.items() if name not in sources.poisson}
                recorder.add(stored, simulated=False)
            recorder.add(engine.advance(known_until, given, probes), simulated=True)
            error = error or recorder.overflow(engine.now)
            if progress and not (error or interrupts):
                error = _error_of(progress, (engine.now - start) / (stop - start))
            if (error or interrupts) and engine.first_clean_stop() < known_until:
                stop = known_until = engine.first_clean_stop()
                sources.put_back(engine.withdraw(stop))
            elif error or interrupts:
                stop = known_until
        return error

    def _check_usable(self) -> None:
        if self._failed:
            raise InputError(
                "this simulator is in the middle of a run, or its last run failed; call it between "
                "runs, or after a failure make a new one or load a checkpoint"
            )

    def save(self, path: PathLike) -> None:
        """Write a checkpoint: the network, its state, and all input that is still to come.

        Args:
            path: The file. If writing fails, an existing one is left whole.
        """
        self._check_usable()
        state = checkpoints.describe(self._engine, self._sources)
        files.write({"checkpoint": {"network": self.network, "seed": self.seed, **state}}, path)

    @classmethod
    def load(cls, path: PathLike, threads: int | None = None) -> "Simulator":
        """Resume from a checkpoint.

        Args:
            path: A file that `save` wrote.
            threads: As for a new simulator; it need not be what it was.

        Returns:
            A simulator that continues as the saved one would have.
        """
        thread_count(threads)
        content, version = files.read(path)
        if not isinstance(content, dict) or "checkpoint" not in content:
            raise InputError(f"{path} is not a checkpoint; open it with srm.load")
        simulator = cls.__new__(cls)
        with files.refusing_damage(path):
            saved = content["checkpoint"]
            saved = migration.from_version_1(saved) if version == 1 else saved
            simulator._set_up(saved["network"], saved["seed"], threads, saved["time"])
            checkpoints.restore(simulator._engine, simulator._sources, saved)
        return simulator


_RUN_OPTIONS = list(Simulator.run.__kwdefaults__ or ())  # the first is `until`


class _ReadOnlyError(InputError, AttributeError):
    """An assignment that would have had no effect."""


def _as_time(value: Any, name: str) -> float:
    time = checks.number(value, name)
    if abs(time) > MAX_MAGNITUDE:
        raise InputError(f"{name} must be within ±{MAX_MAGNITUDE:g}, not {time:g}")
    return time


def _error_of(progress: Progress, share: float) -> BaseException | None:
    try:
        progress(share)
    except BaseException as error:
        return error
    return None


def simulate(
    network: Network,
    inputs: Mapping[str, Any] | None = None,
    duration: float | None = None,
    threads: int | None = None,
    *,
    seed: int = 0,
    **options: Any,
) -> Run:
    """Simulate any network exactly, from time 0 up to, but not at, `duration`.

    A network of only `Neurons`, inputs and clocks may also have events before time 0.

    Args:
        network: The network.
        inputs: `Spikes`, or one time per neuron, for each `Input`. One that is left out is silent.
        duration: The time at which to stop.
        threads: The most to use; by default, as many as pay.
        seed: Fixes the `Poisson` spikes.
        **options: Those of `Simulator.run`, such as `record` and `currents`.

    Returns:
        The spikes, and any potentials that were sampled.

    Example:
        >>> cell = srm.LIF(1, tau=10, rest=2, reset=0, initial=0)
        >>> srm.simulate(srm.Network({"cell": cell}), duration=15).spikes["cell"].times.round(3)
        array([ 6.931, 13.863])
    """
    network = as_network(network)
    if unknown := [name for name in options if name not in _RUN_OPTIONS]:
        known = ", ".join(["inputs", "duration", "seed", *_RUN_OPTIONS[1:]])
        raise InputError(f"simulate has no argument {unknown[0]!r}; it takes {known}")
    if duration is None or "until" in options:
        raise InputError("simulate needs a duration")
    stop = checks.number(duration, "duration", "finite and ≥ 0")
    inputs, options["currents"] = split_inputs(network, inputs, options.get("currents"))
    trains = input_spikes(network, inputs)
    currents = by_population(options.get("currents"), "currents")
    check_not_all_beyond(trains, "spike of", stop)
    check_not_all_beyond(currents, "step of the current into", stop)
    start = 0.0
    if all(population.silent_until_driven for population in network.populations.values()):
        start = _earliest_event(network, [*trains.values(), *currents.values()])
    if start < 0:  # a constant current begins at time 0 all the same
        steps = {n: c if isinstance(c, Current) else Current([0], [c]) for n, c in currents.items()}
        options["currents"] = steps
    return Simulator(network, seed, threads, start).run(None, trains, until=stop, **options)


def check_not_all_beyond(signals: Mapping[str, Any], what: str, stop: float) -> None:
    """Refuse an input that begins after the run, which mostly means another unit of time."""
    for name, signal in signals.items():
        if isinstance(signal, Spikes | Current) and len(signal.times) and signal.times[0] >= stop:
            raise InputError(
                f"the first {what} {name!r} is at time {signal.times[0]:g}, so none falls within "
                f"the duration of {stop:g}; check their unit of time, or run for longer"
            )


def _earliest_event(network: Network, signals: list[Any]) -> float:
    """Return 0, or a round time before every input, step, clock and deadline."""
    times = [signal.times for signal in signals if isinstance(signal, Spikes | Current)]
    for population in network.populations.values():
        times += [getattr(population, "times", 0.0), getattr(population, "deadline", 0.0)]
    return float(np.floor(min(np.min(own, initial=0.0) for own in times)))
