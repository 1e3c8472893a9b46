"""The spike logs: each population's spikes, kept for as long as they may be under way."""

from collections.abc import Mapping

import numpy as np

from srm._events.tables import LOG, Train
from srm.support.jit import Array

_MOST_ROOM = 1 << 15  # spikes, to which a busy log's room grows


class SpikeLogs:
    """All logs share two arrays, each with room after its spikes."""

    def __init__(self, sizes: Array, routes: Array) -> None:
        """`sizes` counts each population's simulated neurons, which is 0 for a source."""
        self.table = np.zeros(len(sizes), LOG)
        self.outgoing = np.argsort(routes["source"], kind="stable")
        ends = np.searchsorted(routes["source"][self.outgoing], np.arange(len(sizes) + 1))
        self.table["first_route"], self.table["stop_route"] = ends[:-1], ends[1:]
        self.times, self.neurons = np.empty(0), np.empty(0, np.uint32)
        self._spare = self.times, self.neurons
        self._room = np.minimum(32 * sizes, _MOST_ROOM)
        self._lags = np.zeros(len(sizes))
        np.maximum.at(self._lags, routes["source"], routes["longest_delay"] + routes["onset"])

    def since(self, population: int, first: int) -> Train:
        """Return views of a population's spikes from number `first` on."""
        log = self.table[population]
        span = slice(first + log["shift"], log["count"] + log["shift"])
        return self.times[span], self.neurons[span]

    def under_way(self, now: float) -> dict[int, Train]:
        """Return the spikes that may not have arrived everywhere yet, by population."""
        trains = {}
        for population in np.flatnonzero(self.table["count"] > self.table["first"]).tolist():
            times, neurons = self.since(population, self.table["first"][population])
            lag = self._lags[population]
            first = np.searchsorted(times, now - lag - 2.0**-40 * (abs(now) + lag))
            trains[population] = times[first:], neurons[first:]
        return trains

    def extend(self, given: Mapping[int, Train], waiting: Array, now: float) -> bool:
        """Add the sources' spikes, and make room for the groups' `waiting` ones and more.

        Returns whether the arrays were replaced, which also forgets the spikes that have arrived.
        """
        table = self.table
        free = table["limit"] - table["count"]
        cramped = free < waiting + self._room // 2
        if not given and not cramped.any():
            return False
        self._room[cramped] = np.minimum(4 * self._room[cramped], _MOST_ROOM)
        kept = self.under_way(now)
        table["first"] = table["count"]
        for population, (times, _) in kept.items():
            table["first"][population] -= len(times)
        for population, (times, _) in given.items():
            table["count"][population] += len(times)
        table["limit"] = table["count"] + 2 * waiting + self._room
        lengths = table["limit"] - table["first"]
        places = np.cumsum(lengths) - lengths
        table["shift"] = places - table["first"]
        self._swap_arrays(int(lengths.sum()))
        for trains in (kept, given):
            for population, (times, neurons) in trains.items():
                span = slice(places[population], places[population] + len(times))
                self.times[span], self.neurons[span] = times, neurons
                places[population] = span.stop
        return True

    def _swap_arrays(self, length: int) -> None:
        """Two pairs of arrays take turns, since fresh memory costs more than the copying."""
        new, self._spare = self._spare, (self.times, self.neurons)
        if len(new[0]) < length:
            new = np.empty(2 * length), np.empty(2 * length, np.uint32)
        self.times, self.neurons = new

    def withdraw(self, population: int, time: float) -> Train:
        """Remove and return a population's spikes from `time` on."""
        times, neurons = self.since(population, self.table["first"][population])
        first = np.searchsorted(times, time)
        self.table["count"][population] -= len(times) - first
        return times[first:].copy(), neurons[first:].copy()
