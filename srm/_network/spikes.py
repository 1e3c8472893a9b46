"""The spikes of one population."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from srm._network import recordings
from srm._network.network import Network
from srm.errors import InputError
from srm.populations import MAX_NEURONS
from srm.support import checks
from srm.support.checks import Array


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
            times, neurons = map(checks.freeze, _sorted(times, neurons))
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

    @classmethod
    def from_raster(cls, raster: Any, dt: float) -> "Spikes":
        """Make spikes from their counts in each step. Those of step k are at time k·dt.

        Args:
            raster: (steps, neurons) whole numbers or booleans. Further axes are flattened.
            dt: The length of a step.

        Example:
            >>> srm.Spikes.from_raster([[0, 1], [0, 0], [2, 0]], dt=0.5).times
            array([0., 1., 1.])
        """
        return cls(*recordings.raster_spikes(raster, dt))

    @classmethod
    def from_events(
        cls, events: Any, shape: Sequence[int], unit: float = 1e-6, dt: float | None = None
    ) -> "Spikes":
        """Make spikes from a sensor's events, such as Tonic's.

        Args:
            events: A structured array or a dict, with the fields t and x, and for a camera y and p.
            shape: (polarities, height, width), or (channels,). Neurons are in its flattened order.
                With one polarity, p is not read.
            unit: The network's time for 1 of t. The default turns microseconds into seconds.
            dt: If given, each event moves back to the start of its step, as in Tonic's `ToFrame`.

        Example:
            >>> events = {"t": [1500], "x": [2], "y": [0], "p": [1]}
            >>> spikes = srm.Spikes.from_events(events, shape=(2, 3, 3), dt=1e-3)
            >>> spikes.times, spikes.neurons
            (array([0.001]), array([11]))
        """
        return cls(*recordings.event_spikes(events, shape, unit, dt))

    def to_raster(self, shape: Sequence[int], dt: float) -> Array:
        """Count the spikes in each step. Step k is the time from k·dt to the next step.

        Args:
            shape: (steps, neurons), or steps and then the neurons' own axes.
            dt: The length of a step.
        """
        return recordings.raster_of(self.times, self.neurons, shape, dt)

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


def _sorted(times: Array, neurons: Array) -> tuple[Array, Array]:
    """Sort by time and then by neuron, several times as fast as `np.lexsort`."""
    order = np.argsort(times)
    times = times[order]
    ranks = np.append(0, np.cumsum(times[1:] != times[:-1]))
    keys = np.sort(ranks << 31 | neurons[order])
    return times, (keys & MAX_NEURONS).astype(neurons.dtype)
