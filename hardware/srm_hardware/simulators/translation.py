"""What the exports to other simulators share."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

import srm
from srm_hardware.errors import RoundingWarning
from srm_hardware.programs.program import named_spikes


def given_spikes(network: srm.Network, inputs: Mapping[str, Any] | None) -> dict[str, srm.Spikes]:
    """Return the spikes of every `Input` and `Clock`."""
    trains = {name: srm.Spikes([], []) for name in network.names(srm.Input)}
    for name, given in named_spikes(inputs).items():
        if name not in trains:
            raise srm.InputError(f"{name!r} is not an Input; the inputs are {list(trains)}")
        given.check_fit(network, name)
        trains[name] = given
    for name, population in network.populations.items():
        if isinstance(population, srm.Clock):
            trains[name] = srm.Spikes.of(population.times)
    return trains


def off_grid(values: Any, step: float) -> float:
    """Return the furthest that a finite value is from a multiple of `step`, or 0 if negligible."""
    steps = np.asarray(values, float)[np.isfinite(values)] / step
    furthest = float(np.abs(steps - steps.round()).max(initial=0))
    return furthest * step if furthest > 1e-9 else 0.0


def state_rounding(notes: list[str], what: str, values: Any, step: float, target: str) -> None:
    """Note and warn if values do not lie on the target's time grid."""
    if error := off_grid(values, step):
        notes.append(
            f"{target} rounds {what} to its step of {step:g} (they are up to {error:.3g} off)"
        )
        warnings.warn(notes[-1], RoundingWarning, stacklevel=4)


def is_private_noise(network: srm.Network, name: str) -> bool:
    """Whether each neuron of a Poisson population drives a target of its own, all alike."""
    population: Any = network.populations[name]
    outgoing = [projection for projection in network.projections if projection.source == name]
    if np.ndim(population.rate) or len(outgoing) != 1:
        return False
    targets, sources, weights, delays = outgoing[0].synapses()
    counts = {len(targets), len(np.unique(targets)), len(np.unique(sources))}
    return counts == {outgoing[0].weights.shape[0]} and not np.ptp(weights) and not np.ptp(delays)
