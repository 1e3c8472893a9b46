"""The spikes of one population."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from srm._network.network import Network
from srm.errors import InputError
from srm.populations import MAX_NEURONS
from srm.support import checks


@dataclass(frozen=True, eq=False, repr=False)
class Spikes:
    """The spikes of one population. They are stored sorted by time, and then by neuron.

    Args:
        times: When each spike occurs, in any order. A time of inf is left out.
        neurons: The neuron of each spike.

    Example:
        >>> spikes = srm.Spikes([4.0, 1.0, 2.5], [0, 1, 0])
        >>> spikes.neurons, spikes.trains(2)
        (array([1, 0, 0]), [array([2.5, 4. ]), array([1.])])
    """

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
