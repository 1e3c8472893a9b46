"""The spikes that reach one population, for one chunk of samples."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from srm._network.convolution import Convolution
from srm._network.projection import Projection
from srm._network.stencil import gather
from srm.support.jit import Array, kernel
from srm.support.rounding import add_decimal, has_decimal
from srm.support.simd import LANES, lane, load, splat, where_less


class SharedDelays(NamedTuple):
    """The delays that all of a source's synapses have in common."""

    delays: Array  # (sources,)
    any: bool
    decimal: bool

    @classmethod
    def of(cls, projection: Projection) -> "SharedDelays":
        delays = 0.0 if projection.has_synapse_delays else projection.delays
        each = np.full(projection.weights.shape[1], delays)
        return cls(each, bool(each.any()), has_decimal(delays))

    def added_to(self, times: Array) -> Array:
        """Return the arrivals of (samples, sources) spike times."""
        if self.decimal:
            return _add_decimals(times, self.delays)
        return times + self.delays if self.any else times


class Arrivals:
    """Spike times plus their shared delays. A synapse's own delay is still to be added."""

    def __init__(
        self,
        projections: Sequence[Projection],
        delays: Sequence[SharedDelays],
        times: Mapping[str, Array],
    ) -> None:
        self.by_projection = {
            projection: own.added_to(times[projection.source])
            for projection, own in zip(projections, delays, strict=True)
        }

    @cached_property
    def joined(self) -> Array:
        """Every projection's arrivals side by side, as its weights index them."""
        parts = [
            gather(times, projection.weights.layout.cells, np.inf)
            if isinstance(projection.weights, Convolution)
            else times
            for projection, times in self.by_projection.items()
        ]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    @cached_property
    def span(self) -> tuple[Array, Array]:
        """Each sample's first and last arrival, or inf and −inf if it has none."""
        first = np.full(len(self.joined), np.inf)
        last = np.full(len(self.joined), -np.inf)
        widen_span(self.joined, first, last)
        return first, last


@kernel
def _add_decimals(times: Array, delays: Array) -> Array:
    arrivals = np.empty(times.shape)
    for sample in range(len(times)):
        for source in range(len(delays)):
            arrivals[sample, source] = add_decimal(times[sample, source], delays[source])
    return arrivals


@kernel
def widen_span(arrivals: Array, first: Array, last: Array) -> bool:
    """Lower `first` and raise `last` to cover each sample's spikes. Say if any input is silent."""
    width = arrivals.shape[1]
    whole = width - width % LANES
    never = splat(np.inf)
    top = -np.inf  # of all times, inf included
    for sample in range(len(arrivals)):
        lows = never
        highs = tops = splat(-np.inf)
        for k in range(0, whole, LANES):
            times = load(arrivals, sample * width + k)
            lows = where_less(times, lows, times, lows)
            tops = where_less(tops, times, times, tops)
            times = where_less(times, never, times, splat(-np.inf))
            highs = where_less(highs, times, times, highs)
        low, high = first[sample], last[sample]
        for k in range(LANES):
            low = min(low, lane(lows, k))
            high = max(high, lane(highs, k))
            top = max(top, lane(tops, k))
        for k in range(whole, width):
            time = arrivals[sample, k]
            low = min(low, time)
            high = max(high, time if time < np.inf else -np.inf)
            top = max(top, time)
        first[sample], last[sample] = low, high
    return top == np.inf
