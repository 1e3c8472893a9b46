"""What drives a simulation from outside: given spikes, clocks, Poisson spikes and currents."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from srm._events.poisson import PoissonSource
from srm._events.tables import Train
from srm._network.network import Network
from srm._network.spikes import Spikes
from srm.errors import InputError
from srm.populations import Clock, Input, Poisson
from srm.stimuli import Current
from srm.support.checks import Array
from srm.support.rounding import MAX_MAGNITUDE, earliest

Steps = tuple[Array, Array]  # the times of a current's steps, and a row of values for each

_BATCH = 1 << 18  # given spikes that are handed to the engine at a time


def by_population(given: Any, what: str) -> Mapping[str, Any]:
    """Return a dict by population, for which None stands for an empty one."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"{what} must be a dict by population name, not {type(given).__name__}")
    return given or {}


def input_spikes(network: Network, inputs: Any) -> dict[str, Spikes]:
    """Check the `inputs` of a run, and return them as `Spikes`."""
    trains = {}
    for name, given in by_population(inputs, "inputs").items():
        population = network.population(name)
        if not isinstance(population, Input):
            raise InputError(f"{name!r} is not an Input, so it takes no spikes")
        trains[name] = Spikes.of(given)
        if not isinstance(given, Spikes) and np.shape(given)[-1] != population.n:
            raise InputError(f"{name!r} needs srm.Spikes, or {population.n} times, one each")
    return trains


class Sources:
    """The spikes and current steps that are still to come, by population name."""

    def __init__(self, network: Network, seed: int) -> None:
        self.network = network
        self.poisson = {
            name: PoissonSource(population, name, seed)
            for name, population in network.populations.items()
            if isinstance(population, Poisson)
        }
        self.spikes: dict[str, Train] = {}
        self.currents: dict[str, Steps] = {}

    def start_clocks(self, now: float) -> None:
        """Queue the clocks' spikes."""
        populations = self.network.populations.items()
        ticks = {name: Spikes.of(own.times) for name, own in populations if isinstance(own, Clock)}
        self.add(ticks, None, now)

    def add(self, trains: Mapping[str, Spikes], currents: Any, now: float) -> None:
        """Queue more. If any of it is refused, nothing changes."""
        spikes = {name: self._with_spikes(name, train, now) for name, train in trains.items()}
        currents = by_population(currents, "currents")
        steps = {name: self._with_steps(name, own, now) for name, own in currents.items()}
        self.spikes |= spikes
        self.currents |= steps

    def _with_spikes(self, name: str, train: Spikes, now: float) -> Train:
        train.check_fit(self.network, name)
        if self.network.population(name).receives_spikes or name in self.poisson:
            raise InputError(f"{name!r} is not an Input, so it takes no spikes")
        times, neurons = _from_now(train.times, f"a spike of {name!r}", now), train.neurons
        old_times, old_neurons = self.spikes.get(name, ((), ()))
        if len(old_times):
            merged = Spikes(np.append(old_times, times), np.append(old_neurons, neurons))
            return merged.times, merged.neurons
        return times, neurons

    def _with_steps(self, name: str, current: Any, now: float) -> Steps:
        """Join new steps with those still to come. Of two at one time, the new one holds."""
        population = self.network.population(name)
        current = current if isinstance(current, Current) else Current([now], [current])
        shape = current.values.shape
        if not population.receives_spikes or shape[1:] not in ((), (1,), (population.n,)):
            raise InputError(
                "a current needs simulated neurons, and at each step one value or one per neuron; "
                f"{name!r} is {population}, and the values have shape {shape}"
            )
        times = _from_now(current.times, f"a step of the current into {name!r}", now)
        values = current.values.reshape(len(times), -1)
        old_times, old_values = self.currents.get(name, (times[:0], values[:0]))
        if not len(old_times) and (np.diff(times) > 0).all():
            return times, values
        width = max(values.shape[1], old_values.shape[1])
        rows = [np.broadcast_to(own, (len(own), width)) for own in (values[::-1], old_values)]
        times, first = np.unique(np.append(times[::-1], old_times), return_index=True)
        return times, np.vstack(rows)[first]

    def take_currents(self, now: float) -> dict[str, Array]:
        """Remove and return the steps that begin now, with a value for each neuron."""
        due = {}
        for name, (times, values) in self.currents.items():
            if len(times) and times[0] <= now:
                due[name] = np.full(self.network.populations[name].n, values[0])
                self.currents[name] = times[1:], values[1:]
        return due

    def take_spikes(self, now: float, stop: float) -> tuple[float, dict[str, Train]]:
        """Remove the spikes of a next stretch of time. Return its end, and those spikes."""
        ends = [source.known_until(now) for source in self.poisson.values()]
        ends += [times[0] for times, _ in self.currents.values() if len(times)]
        long_trains = (times for times, _ in self.spikes.values() if len(times) > _BATCH)
        ends += [np.nextafter(times[_BATCH], np.inf) for times in long_trains]
        end = float(min([stop, *ends]))
        taken = {name: source.between(now, end) for name, source in self.poisson.items()}
        for name, (times, neurons) in self.spikes.items():
            count = np.searchsorted(times, end)
            taken[name] = times[:count], neurons[:count]
            self.spikes[name] = times[count:], neurons[count:]
        return end, {name: train for name, train in taken.items() if len(train[0])}

    def put_back(self, trains: Mapping[str, Train]) -> None:
        """Undo `take_spikes` for its latest spikes."""
        for name, train in trains.items():
            if name in self.spikes:
                times, neurons = map(np.append, train, self.spikes[name])
                self.spikes[name] = times, neurons


def _from_now(times: Array, what: str, now: float) -> Array:
    """Check sorted times. Those that are before `now` only by rounding become `now`."""
    if not len(times):
        return times
    if times[0] < earliest(now):
        raise InputError(
            f"{what} is at time {float(times[0])!r}, but the simulation is already at {now!r}; "
            "times count from the Simulator's start, not from that of each run"
        )
    if times[-1] > MAX_MAGNITUDE:
        raise InputError(
            f"{what} is at time {times[-1]:g}; times end at {MAX_MAGNITUDE:g}, and inf is never"
        )
    return times if times[0] >= now else np.maximum(times, now)
