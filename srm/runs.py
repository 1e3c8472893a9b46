"""The result of a simulation, and its export."""

import csv
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from srm.checks import Array
from srm.errors import InputError, require
from srm.files import PathLike, replacing
from srm.network import Network
from srm.spikes import Spikes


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

    `potentials[name]` is (times, neurons), at `sample_times`.
    """

    network: Network
    start: float
    end: float
    spikes: Mapping[str, Spikes]
    sample_times: Array
    potentials: Mapping[str, Array]

    def rate(self, name: str) -> float:
        """Return a population's spikes per neuron and unit of time."""
        size = self.network.population(name).n
        if name not in self.spikes:
            raise InputError(f"the spikes of {name!r} were not recorded")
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

    def to_neo(self, unit: str = "ms") -> Any:
        """Return a `neo.Segment` with a spike train per neuron. `unit` is that of the times."""
        neo = require("neo", "neo")
        trains = [
            neo.SpikeTrain(times, self.end, unit, t_start=self.start, population=name, neuron=k)
            for name, spikes in self.spikes.items()
            for k, times in enumerate(spikes.trains(self.network.population(name).n))
        ]
        segment = neo.Segment()
        segment.spiketrains = trains
        return segment

    def __repr__(self) -> str:
        return f"Run({self.start:g} to {self.end:g}, spikes={self.spikes})"
