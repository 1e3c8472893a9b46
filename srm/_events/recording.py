"""The spikes that one run records."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from srm._events.poisson import PoissonSource
from srm._events.runs import Recording
from srm._events.tables import Train
from srm._network.network import Network
from srm._network.spikes import Spikes
from srm.errors import LimitError
from srm.populations import Population
from srm.support import checks
from srm.support.checks import Array


class SpikeRecorder:
    """Keeps the spikes of the populations, or of the neurons, that `record` names."""

    def __init__(self, network: Network, record: Any, max_spikes: float) -> None:
        self.max_spikes = checks.number(max_spikes, "max_spikes", "≥ 0")
        self.neurons: dict[str, Array] = {}  # of the populations that are recorded in part
        self.simulated = 0  # the number of spikes kept, without those of sources
        self._parts: dict[str, list[Train]] = {}
        self._masks: dict[str, Array] = {}
        if not isinstance(record, Mapping):
            record = network.populations if record is None else dict.fromkeys(checks.names(record))
        for name, chosen in record.items():
            size = network.population(name).n
            self._parts[name] = []
            if not isinstance(chosen, Population | None):
                chosen = checks.selection(chosen, f"the neurons to record in {name!r}", size)
                self.neurons[name] = np.unique(chosen)
                self._masks[name] = np.bincount(chosen, minlength=size) > 0

    @property
    def names(self) -> list[str]:
        """The populations that are recorded."""
        return list(self._parts)

    def add(self, trains: Mapping[str, Train], simulated: bool) -> None:
        """Keep a copy of what is wanted of some spikes."""
        for name, train in trains.items():
            if name in self._parts:
                times, neurons = _chosen(train, self._masks.get(name))
                self._parts[name].append((times, neurons))
                self.simulated += len(times) * simulated

    def overflow(self, time: float) -> LimitError | None:
        """Return the error to raise if too many spikes are kept."""
        if self.simulated <= self.max_spikes:
            return None
        recent = {name: np.bincount(own[-1][1]) for name, own in self._parts.items() if own}
        name = max(recent, key=lambda name: recent[name].max(initial=0))
        return LimitError(
            f"more than {self.max_spikes:,.0f} spikes by time {time:g}, most often neuron "
            f"{recent[name].argmax()} of {name!r}; if that is not runaway activity, record less, "
            "run a Simulator in chunks, or raise max_spikes"
        )

    def result(self, poisson: Mapping[str, PoissonSource], start: float, stop: float) -> Recording:
        """Return the spikes. Those of a Poisson source will be drawn again when they are read."""
        trains: dict[str, Any] = {}
        for name, parts in self._parts.items():
            if name in poisson:
                span, mask = (start, stop), self._masks.get(name)
                trains[name] = partial(_redraw, name, poisson[name], span, mask, self.max_spikes)
            else:
                trains[name] = _joined(parts, stop)
        return Recording(trains)


def _chosen(train: Train, mask: Array | None) -> Train:
    times, neurons = train
    if mask is None:
        return times.copy(), neurons.copy()
    return times[mask[neurons]], neurons[mask[neurons]]


def _joined(parts: Iterable[Train], stop: float) -> Spikes:
    times, neurons = map(np.concatenate, zip((np.zeros(0), np.zeros(0, int)), *parts, strict=True))
    count = np.searchsorted(times, stop)
    return Spikes(times[:count], neurons[:count])


def _redraw(
    name: str, source: PoissonSource, span: tuple[float, float], mask: Array | None, limit: float
) -> Spikes:
    (start, stop), parts, count = span, [], 0
    hopeless = source.total_rate(mask) * (stop - start) > 2 * limit + 100
    while start < stop and count <= limit and not hopeless:
        end = min(source.known_until(start), stop)
        parts.append(_chosen(source.between(start, end), mask))
        count += len(parts[-1][0])
        start = end
    if count > limit or hopeless:
        raise LimitError(
            f"{name!r} has more than {limit:,.0f} spikes in this run; record fewer of its neurons, "
            "run a Simulator in chunks, or raise max_spikes"
        )
    return _joined(parts, stop)
