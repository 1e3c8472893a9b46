"""Spike trains of one population."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from srm import checks
from srm.errors import InputError
from srm.populations import MAX_NEURONS


@dataclass(frozen=True, eq=False, repr=False)
class Spikes:
    """Neuron `neurons[k]` fires at `times[k]`. They are stored sorted by time, then by neuron."""

    times: Any
    neurons: Any

    def __post_init__(self) -> None:
        times = np.atleast_1d(checks.constant(self.times, "spike times", "finite or inf"))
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
        times = checks.real_array(spikes, "spike times")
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
