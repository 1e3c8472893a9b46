"""Poisson spikes as a pure function of the seed, so that chunks and threads cannot change them."""

import math
import zlib

import numpy as np

from srm._events.draws import draw_spikes
from srm._events.tables import Train
from srm.populations import Poisson
from srm.support.jit import Array


class PoissonSource:
    """Time is cut into slabs, each with a random stream of its own."""

    def __init__(self, population: Poisson, name: str, seed: int) -> None:
        self.n = population.n
        self._population = population
        self._key = seed, zlib.crc32(name.encode())
        self._shares = np.cumsum(population.rate) if np.ndim(population.rate) else None
        self._total = self.total_rate(None)
        spikes = min(max(16 * self.n, 1 << 12), 1 << 17)
        self._length = 2.0 ** math.ceil(math.log2(spikes / max(self._total, 1e-200)))
        self._cached: tuple[int, Train] | None = None

    def total_rate(self, mask: Array | None) -> float:
        """Return the summed rate of the neurons in a mask, or of all."""
        rates = self._population.each("rate")
        return float((rates if mask is None else rates[mask]).sum())

    def known_until(self, start: float) -> float:
        """Return the end of the slab that holds `start`."""
        return (start // self._length + 1) * self._length

    def between(self, start: float, stop: float) -> Train:
        """Return the spikes from `start` up to `stop`, which is at most `known_until(start)`."""
        index = int(start // self._length)
        if self._cached is None or self._cached[0] != index:
            self._cached = index, self._slab(index)
        times, neurons = self._cached[1]
        span = slice(*np.searchsorted(times, [start, stop]))
        return times[span], neurons[span]

    def _slab(self, index: int) -> Train:
        rng = np.random.Generator(np.random.SFC64([*self._key, index % 2**64]))
        count = rng.poisson(self._total * self._length)
        times, neurons = np.empty(count), np.empty(count, np.uint32)
        key = np.uint64(rng.bit_generator.random_raw())
        draw_spikes(key, index * self._length, self._length, self.n, times, neurons)
        if self._shares is None:
            return times, neurons
        return times, np.searchsorted(self._shares, rng.random(count) * self._shares[-1], "right")
