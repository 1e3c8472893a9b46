"""What drives a simulation from outside: given spikes, clocks, Poisson spikes and currents."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from srm._events.machine import Train
from srm._events.neurons import receives
from srm._events.poisson import PoissonSource
from srm.errors import InputError
from srm.network import Network
from srm.populations import Clock, Input, Poisson
from srm.spikes import Current, Spikes

ROUNDING = "durations add up with rounding, which run(until=...) avoids"
_BATCH = 1 << 18  # given spikes that are handed to the event loop at a time


def named(given: Any, what: str) -> Mapping[str, Any]:
    """Return a dict by population, for which None stands for an empty one."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"{what} must be a dict by population name, not {type(given).__name__}")
    return given or {}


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
        self.currents: dict[str, Train] = {}  # times and values

    def start_clocks(self, now: float) -> None:
        """Queue the clocks' spikes."""
        for name, population in self.network.populations.items():
            if isinstance(population, Clock):
                self.spikes[name] = self._merged(name, Spikes.of(population.times), now)

    def add(self, inputs: Any, currents: Any, now: float) -> None:
        """Queue more. If any of it is refused, nothing changes."""
        spikes = {}
        for name, given in named(inputs, "inputs").items():
            population = self.network.population(name)
            if not isinstance(population, Input | Clock) or (
                isinstance(population, Clock) and name in self.spikes
            ):
                raise InputError(f"{name!r} is not an Input, so it takes no spikes")
            if not isinstance(given, Spikes) and np.size(given) != population.n:
                raise InputError(f"{name!r} needs srm.Spikes, or {population.n} times, one each")
            spikes[name] = self._merged(name, Spikes.of(given), now)
        steps = {n: self._steps(n, c, now) for n, c in named(currents, "currents").items()}
        self.spikes |= spikes
        self.currents |= steps

    def _merged(self, name: str, train: Spikes, now: float) -> Train:
        train.check_fit(self.network, name)
        _check_not_past(train.times, f"a spike of {name!r}", now)
        times, neurons = self.spikes.get(name, ((), ()))
        if len(times):
            train = Spikes(np.append(times, train.times), np.append(neurons, train.neurons))
        return train.times, train.neurons

    def _steps(self, name: str, current: Any, now: float) -> Train:
        population = self.network.population(name)
        current = current if isinstance(current, Current) else Current([now], [current])
        if not receives(population) or current.values.shape[1:] not in ((), (1,), (population.n,)):
            raise InputError(
                f"a current needs LIF or Neurons, and at each step one value or one per neuron; "
                f"{name!r} is {population}, and the values have shape {current.values.shape}"
            )
        _check_not_past(current.times, f"a step of the current into {name!r}", now)
        times, values = current.times, current.values.reshape(len(current.times), -1)
        old_times, old_values = self.currents.get(name, (times, values))
        if kept := np.searchsorted(old_times, times[0]):  # the new steps replace the later ones
            width = max(values.shape[1], old_values.shape[1])
            parts = [np.broadcast_to(v, (len(v), width)) for v in (old_values[:kept], values)]
            return np.append(old_times[:kept], times), np.vstack(parts)
        return times, values

    def take_currents(self, now: float) -> dict[str, Any]:
        """Remove and return the steps that begin now."""
        due = {n: v[0] for n, (times, v) in self.currents.items() if len(times) and times[0] <= now}
        for name in due:
            self.currents[name] = self.currents[name][0][1:], self.currents[name][1][1:]
        return due

    def put_back(self, trains: Mapping[str, Train]) -> None:
        """Undo `take_spikes` for its latest spikes."""
        for name, train in trains.items():
            if name in self.spikes:
                times, neurons = map(np.append, train, self.spikes[name])
                self.spikes[name] = times, neurons

    def take_spikes(self, now: float, stop: float) -> tuple[float, dict[str, Train]]:
        """Remove and return the spikes of a next stretch of time, and its end."""
        ends = [source.known_until(now) for source in self.poisson.values()]
        ends += [times[0] for times, _ in self.currents.values() if len(times)]
        ends += [
            np.nextafter(t[_BATCH], np.inf) for t, _ in self.spikes.values() if len(t) > _BATCH
        ]
        end = float(min([stop, *ends]))
        taken = {name: source.between(now, end) for name, source in self.poisson.items()}
        for name, (times, neurons) in self.spikes.items():
            count = np.searchsorted(times, end)
            taken[name] = times[:count], neurons[:count]
            self.spikes[name] = times[count:], neurons[count:]
        return end, {name: train for name, train in taken.items() if len(train[0])}


def _check_not_past(times: Any, what: str, now: float) -> None:
    if len(times) and times[0] < now:
        raise InputError(
            f"{what} is at time {float(times[0])!r}, but the simulation is already at {now!r}. "
            f"Times count from Simulator's start; {ROUNDING}"
        )
