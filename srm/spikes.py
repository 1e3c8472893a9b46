"""Signals in time: the spikes of one population, and stepwise currents."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from srm import checks
from srm.errors import InputError
from srm.network import Network
from srm.populations import MAX_NEURONS


@dataclass(frozen=True, eq=False, repr=False)
class Spikes:
    """Neuron `neurons[k]` fires at `times[k]`. They are stored sorted by time, then by neuron."""

    times: Any
    neurons: Any

    def __post_init__(self) -> None:
        times = checks.times(self.times, "spike times")
        times = np.atleast_1d(checks.constant(times, "spike times", "finite or inf"))
        neurons = checks.indices(self.neurons, "the neurons of spikes", 0, MAX_NEURONS)
        if times.shape != neurons.shape:
            raise InputError(
                f"Spikes needs one neuron for each time, not shapes {times.shape} and "
                f"{np.shape(self.neurons)}"
            )
        ties = times[1:] == times[:-1]
        if (times[1:] < times[:-1]).any() or (neurons[1:][ties] < neurons[:-1][ties]).any():
            order = np.lexsort((neurons, times))
            times, neurons = checks.freeze(times[order]), checks.freeze(neurons[order])
        fired = np.searchsorted(times, np.inf)
        checks.set_fields(self, times=times[:fired], neurons=neurons[:fired])

    @classmethod
    def of(cls, spikes: Any) -> "Spikes":
        """Return `Spikes` as they are, or make them from one time per neuron, inf for none."""
        if isinstance(spikes, Spikes):
            return spikes
        times = checks.times(spikes, "spike times")
        if times.ndim == 0 or times.size != times.shape[-1]:
            raise InputError(
                f"expected srm.Spikes, or one time per neuron, not shape {times.shape}"
            )
        return cls(times.ravel(), np.arange(times.size))

    def __len__(self) -> int:
        return len(self.times)

    def __repr__(self) -> str:
        span = f" from {self.times[0]:g} to {self.times[-1]:g}" if len(self) else ""
        return f"Spikes({len(self):,}{span})"

    def check_fit(self, network: Network, name: str) -> None:
        """Refuse spikes of neurons that the population does not have."""
        size = network.population(name).n
        if len(self) and self.neurons.max() >= size:
            raise InputError(
                f"{name!r} has neurons 0 to {size - 1}, but its spikes name {self.neurons.max()}"
            )

    def trains(self, n: int) -> list[Any]:
        """Return the spike times of each of `n` neurons."""
        checks.integer(n, "the number of trains", int(self.neurons.max(initial=0)) + 1)
        order = np.argsort(self.neurons, kind="stable")
        return np.split(self.times[order], np.searchsorted(self.neurons[order], np.arange(1, n)))


@dataclass(frozen=True, eq=False)
class Current:
    """A stepwise drive: 0 at first, and `values[k]` from `times[k]` on.

    `values` is (steps,) or (steps, neurons). `LIF` adds it to I, and `Neurons` to the potential.
    """

    times: Any
    values: Any

    def __post_init__(self) -> None:
        times = np.atleast_1d(checks.constant(self.times, "Current times"))
        values = np.atleast_1d(checks.constant(self.values, "Current values"))
        if times.ndim != 1 or not times.size or values.ndim > 2 or len(values) != len(times):
            raise InputError("Current needs a list of times, and a value or a row for each")
        if (np.diff(times) <= 0).any():
            raise InputError("Current times must increase")
        checks.set_fields(self, times=times, values=values)
