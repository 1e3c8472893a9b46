"""The potentials that one run samples: those that were asked for, and its readouts at each step."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from srm._events.groups.stepped.neuron import first_step_from
from srm._events.sources import by_population
from srm._events.tables import Probes
from srm._network.network import Network
from srm.errors import InputError
from srm.populations import Stepped
from srm.support import checks
from srm.support.checks import Array
from srm.support.rounding import earliest, latest


def readout_times(
    network: Network, names: Iterable[str], start: float, stop: float
) -> dict[str, Array]:
    """Return the times of each readout's steps, among the named populations."""
    times = {}
    for name in names:
        population = network.populations[name]
        if isinstance(population, Stepped) and population.is_readout:
            first, last = (first_step_from(time, population.dt) for time in (start, stop))
            checks.memory(16 * (last - first) * population.n, f"the readout {name!r}")
            times[name] = np.arange(first, last) * population.dt
    return times


class Sampling:
    """One table of probes. The readouts' columns follow those that were asked for."""

    def __init__(
        self, network: Network, potentials: Any, times: Any, readouts: Mapping[str, Array]
    ) -> None:
        self.times = np.atleast_1d(checks.constant(times, "sample_times"))
        if self.times.ndim > 1:
            raise InputError(f"sample_times must be a flat list, not shape {self.times.shape}")
        self.neurons: dict[str, Array] = {}
        for name, chosen in by_population(potentials, "potentials").items():
            population = network.population(name)
            if not population.receives_spikes:
                raise InputError(f"{name!r} is {type(population).__name__}, which has no potential")
            label = f"the neurons to sample in {name!r}"
            self.neurons[name] = checks.selection(chosen, label, population.n)
        if bool(self.neurons) != bool(len(self.times)):
            raise InputError("to sample potentials, give both potentials and sample_times")
        self._readouts = readouts
        whole = ((name, np.arange(network.populations[name].n)) for name in readouts)
        self._columns = [*self.neurons.items(), *whole]

    def probes(self, index_of: Mapping[str, int], start: float, stop: float) -> Probes:
        """Return room for the samples of a run from `start` to `stop`."""
        asked = self.times
        if len(asked) and (asked.min() < earliest(start) or asked.max() > latest(stop)):
            raise InputError(f"sample_times must lie in this run, from {start!r} to {stop!r}")
        times = np.concatenate([asked, *self._readouts.values()])
        times = np.unique(times) if len(times) else times
        counts = [len(neurons) for _, neurons in self._columns]
        checks.memory(16 * len(times) * sum(counts), "these samples of potentials")
        return Probes(
            times=times,
            groups=np.array([index_of[name] for name, _ in self._columns], np.int64).repeat(counts),
            neurons=np.concatenate([np.zeros(0, np.int64), *(own for _, own in self._columns)]),
            values=np.full((len(times), sum(counts)), np.nan),
        )

    def _by_column(self, probes: Probes) -> list[Array]:
        ends = np.cumsum([len(neurons) for _, neurons in self._columns])
        return np.hsplit(probes.values, ends[:-1]) if self._columns else []

    def result(self, probes: Probes) -> dict[str, Array]:
        """Return (times, neurons) potentials by population, in the order of the times given."""
        rows = np.searchsorted(probes.times, self.times)
        parts = zip(self.neurons, self._by_column(probes), strict=False)
        return {name: values[rows] for name, values in parts}

    def readouts(self, probes: Probes, chosen: Mapping[str, Array]) -> dict[str, Array]:
        """Return each readout's (steps, neurons) potentials, for the `chosen` neurons or all."""
        parts = zip(
            self._readouts.items(), self._by_column(probes)[len(self.neurons) :], strict=True
        )
        return {
            name: values[np.searchsorted(probes.times, times)][:, chosen.get(name, slice(None))]
            for (name, times), values in parts
        }
