"""A batch of recordings. Small stepped networks run many samples side by side in one simulation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from srm._events.simulator import check_not_all_beyond, simulate
from srm._model.coding import time_codings
from srm._network.convolution import Convolution
from srm._network.network import Network, as_network
from srm._network.projection import Projection
from srm._network.spikes import Spikes
from srm.errors import InputError
from srm.populations import Input, Population, Stepped
from srm.support import checks
from srm.support.checks import Array
from srm.support.parallel import Progress, map_tasks

Inputs = Mapping[str, Any]

_NEURONS_PER_RUN = 4096  # that samples side by side may have, so that they stay in the cache
_MOST_COPIES = 64


def simulate_batch(
    network: Network,
    recordings: Iterable[Any],
    duration: float,
    threads: int | None = None,
    *,
    record: Iterable[str] | None = None,
    executor: Any = None,
    progress: Progress | None = None,
) -> dict[str, Array]:
    """Simulate a network on each of many recordings, and keep only its answers.

    Args:
        network: The network. Any `Poisson` spikes are the same for all recordings.
        recordings: For each sample, the `inputs` of `simulate`. With one `Input`, `Spikes` will do.
        duration: How long to run each.
        threads: How many runs to make at a time; by default, one per core.
        record: The populations to answer for. By default, those that drive no other.
        executor: A Dask client or an `Executor`, to spread the runs over.
        progress: A function that is called with the share done.

    Returns:
        By population, the (samples, neurons) counts of its spikes. For a readout, it is the
        (samples, steps, neurons) potentials.

    Example:
        >>> wire = srm.Projection("in", "out", [[0.6]], response=srm.Delta())
        >>> net = srm.Network({"in": srm.Input(1), "out": srm.Stepped(1, dt=1)}, [wire])
        >>> recordings = [srm.Spikes.from_raster(np.ones((n, 1)), dt=1) for n in (2, 6)]
        >>> srm.simulate_batch(net, recordings, duration=10)["out"].tolist()
        [[1], [3]]
    """
    network = as_network(network)
    duration = checks.number(duration, "duration", "finite and ≥ 0")
    if isinstance(recordings, Mapping | Spikes):
        raise InputError("recordings must be a list with an entry for each sample")
    samples = [_by_input(network, own, duration) for own in recordings]
    if not samples:
        raise InputError("the list of recordings is empty")
    last = [decoder.population for decoder in time_codings(network)[1]]
    names = last if record is None else checks.names(record)
    copies = _copies(network, samples)
    wide = _side_by_side(network, copies) if copies > 1 else network
    parts = [samples[k : k + copies] for k in range(0, len(samples), copies)]
    work = partial(_answers, wide, copies, duration, names)
    answers = list(map_tasks(work, parts, len(parts), threads, executor, progress))
    return {name: np.concatenate([own[name] for own in answers]) for name in names}


def _by_input(network: Network, recording: Any, duration: float) -> Inputs:
    if not isinstance(recording, Mapping):
        names = network.names(Input)
        if len(names) != 1:
            raise InputError(f"each recording must be a dict by input, of which there are {names}")
        recording = {names[0]: recording}
    check_not_all_beyond(recording, "spike of", duration)
    for name, given in recording.items():
        if isinstance(given, Spikes):
            given.check_fit(network, name)
    return recording


def _copies(network: Network, samples: Sequence[Inputs]) -> int:
    """Return how many samples to run side by side, which shares the scheduler's work per step."""
    stepped = all(type(own) in (Input, Stepped) for own in network.populations.values())
    special = any(
        np.ndim(p.delays) or isinstance(p.weights, Convolution) for p in network.projections
    )
    spikes = all(isinstance(given, Spikes) for inputs in samples for given in inputs.values())
    if special or not (stepped and spikes):
        return 1
    neurons = sum(own.n for own in network.populations.values() if own.receives_spikes)
    return max(min(_NEURONS_PER_RUN // max(neurons, 1), _MOST_COPIES, len(samples)), 1)


def _side_by_side(network: Network, copies: int) -> Network:
    """Return copies of a network as one. Neuron k of copy c becomes k·copies + c."""

    def widened(population: Population) -> Population:
        arrays = {k: own.repeat(copies) for k, own in vars(population).items() if np.ndim(own)}
        return replace(population, n=population.n * copies, **arrays)

    def repeated(projection: Projection) -> Projection:
        weights: Any = projection.weights
        if isinstance(weights, np.ndarray):
            weights = Convolution(weights[:, :, None], (weights.shape[1], copies))
        else:
            weights = sparse.kron(weights, sparse.eye_array(copies), format="csr")
        return replace(projection, weights=weights)

    populations = {name: widened(own) for name, own in network.populations.items()}
    return Network(populations, list(map(repeated, network.projections)))


def _merged(samples: Sequence[Inputs], copies: int) -> dict[str, Spikes]:
    parts: dict[str, list[tuple[Array, Array]]] = {}
    for copy, inputs in enumerate(samples):
        for name, spikes in inputs.items():
            parts.setdefault(name, []).append((spikes.times, spikes.neurons * copies + copy))
    return {
        name: Spikes(*map(np.concatenate, zip(*own, strict=True))) for name, own in parts.items()
    }


def _answers(
    network: Network, copies: int, duration: float, names: list[str], samples: Sequence[Inputs]
) -> dict[str, Array]:
    inputs = _merged(samples, copies) if copies > 1 else samples[0]
    run = simulate(network, inputs, duration, threads=1, record=names)
    answers = {}
    for name in names:
        values = run.readouts[name] if name in run.readouts else run.counts(name)
        by_copy = values.reshape(*values.shape[:-1], values.shape[-1] // copies, copies)
        answers[name] = np.moveaxis(by_copy, -1, 0)[: len(samples)]
    return answers
