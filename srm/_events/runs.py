"""The result of a simulation, and its export."""

import csv
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from srm._network.network import Network
from srm._network.spikes import Spikes
from srm.errors import InputError, require
from srm.support.checks import Array
from srm.support.writing import PathLike, replacing


class Recording(Mapping[str, Spikes]):
    """Spikes by population. Poisson spikes are not stored, but drawn again when asked for."""

    def __init__(self, trains: dict[str, Spikes | Callable[[], Spikes]]) -> None:
        self._trains = trains

    def __getitem__(self, name: str) -> Spikes:
        train = self._trains[name]
        if not isinstance(train, Spikes):
            train = self._trains[name] = train()
        return train

    def __contains__(self, name: object) -> bool:
        return name in self._trains

    def __iter__(self) -> Iterator[str]:
        return iter(self._trains)

    def __len__(self) -> int:
        return len(self._trains)

    def __repr__(self) -> str:
        return repr({n: t if isinstance(t, Spikes) else "Poisson" for n, t in self._trains.items()})


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What was recorded from `start` up to, but not at, `end`.

    Attributes:
        spikes: `Spikes` by population.
        potentials: By population, a (times, neurons) array sampled at `sample_times`.
        recorded: For a population of which only some neurons' spikes were kept, their indices.
        sampled: By population, the neuron that each column of its potentials belongs to.
        readouts: For recorded `Stepped` neurons without a threshold, v as (steps, neurons).

    Example:
        >>> run = srm.simulate(srm.Network({"tick": srm.Clock([1, 3])}), duration=10)
        >>> run.spikes["tick"].times, run.rate("tick")
        (array([1., 3.]), 0.1)
    """

    network: Network
    start: float
    end: float
    spikes: Mapping[str, Spikes]
    sample_times: Array
    potentials: Mapping[str, Array]
    recorded: Mapping[str, Array] = field(default_factory=dict)
    sampled: Mapping[str, Array] = field(default_factory=dict)
    readouts: Mapping[str, Array] = field(default_factory=dict)

    def neurons(self, name: str) -> Array:
        """Return the indices of a population's neurons whose spikes were recorded."""
        size = self.network.population(name).n
        if name not in self.spikes:
            raise InputError(f"the spikes of {name!r} were not recorded")
        return self.recorded[name] if name in self.recorded else np.arange(size)

    def counts(self, name: str) -> Array:
        """Return how often each recorded neuron of a population fired."""
        recorded = self.neurons(name)
        size = self.network.population(name).n
        return np.bincount(self.spikes[name].neurons, minlength=size)[recorded]

    def rate(self, name: str) -> float:
        """Return a population's spikes per recorded neuron and unit of time."""
        size = len(self.neurons(name)) or 1
        return len(self.spikes[name]) / size / ((self.end - self.start) or 1.0)

    def to_csv(self, path: PathLike) -> None:
        """Write the columns population, neuron and time, with every digit."""
        with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["population", "neuron", "time"])
            for name, train in self.spikes.items():
                # A spreadsheet would run a name such as "=A1" as a formula.
                text = f"'{name}" if name.lstrip().startswith(tuple("=+-@")) else name
                rows = zip(train.neurons.tolist(), train.times.tolist(), strict=True)
                writer.writerows((text, neuron, time) for neuron, time in rows)

    def to_neo(self, unit: str = "ms", potential_unit: str = "mV") -> Any:
        """Convert the run for Neo and Elephant. It needs the `neo` extra.

        Args:
            unit: That of the times.
            potential_unit: That of the potentials.

        Returns:
            A `neo.Segment` with a spike train for each recorded neuron, and an irregularly sampled
            signal for each population whose potentials were sampled.
        """
        neo = require("neo", "neo")
        if require("quantities", "neo").Quantity(1, unit).simplified.dimensionality.string != "s":
            raise InputError(f"unit must be one of time, such as 'ms', not {unit!r}")
        trains = []
        for name, spikes in self.spikes.items():
            each = spikes.trains(self.network.population(name).n)
            start = spikes.times.min(initial=self.start)  # which may be earlier by rounding
            trains += [
                neo.SpikeTrain(each[k], self.end, unit, t_start=start, population=name, neuron=k)
                for k in self.neurons(name).tolist()
            ]
        segment = neo.Segment()
        segment.spiketrains = trains
        for name, values in self.potentials.items():
            order = np.argsort(self.sample_times, kind="stable")
            signal = neo.IrregularlySampledSignal(
                self.sample_times[order], values[order], potential_unit, unit, name=name
            )
            signal.annotate(population=name)
            signal.array_annotate(neuron=self.sampled[name])
            segment.irregularlysampledsignals.append(signal)
        return segment

    def __repr__(self) -> str:
        return f"Run({self.start:g} to {self.end:g}, spikes={self.spikes})"
