"""A network's populations, as the event loop's tables."""

import math
from collections.abc import Sequence

import numpy as np

from srm._engine.dynamics import MEMBRANE
from srm._engine.events import tables
from srm._engine.events.neurons import inject
from srm._engine.simd import aligned_zeros
from srm._events.channels import Dynamics
from srm.checks import Array
from srm.populations import LIF, Neurons, Population

_LEAST_FRAMED = 32  # neurons
_STIFF = 1e4  # with rates further apart than this, epochs would be too short to pay


def receives(population: Population) -> bool:
    """Whether a population has neurons to simulate."""
    return isinstance(population, Neurons | LIF)


def rates_of(population: Population, dynamics: Dynamics) -> Array:
    """Return the positive rates at which a population's states decay."""
    leaks = 1 / np.ravel(population.tau) if isinstance(population, LIF) else []
    rates = np.concatenate([dynamics.channels["rate"], leaks])
    return rates[rates > 0]


def _longest_epoch(population: Population, dynamics: Dynamics) -> float:
    """Return a power of two within the shortest time constant, or 0 if epochs cannot be used."""
    rates = rates_of(population, dynamics)
    shared = np.ptp(getattr(population, "tau", 0)) == 0
    timed = np.isfinite(getattr(population, "deadline", np.inf)).any()
    bends = (dynamics.channels["ramp"] & (dynamics.channels["rate"] == 0)).any()  # must end exactly
    if population.n < _LEAST_FRAMED or timed or bends or not shared or not len(rates):
        return 0.0
    return 0.0 if rates.max() > _STIFF * rates.min() else 2.0 ** math.floor(-math.log2(rates.max()))


def build_neurons(
    populations: Sequence[Population], dynamics: Sequence[Dynamics], workers: int, start: float
) -> tables.Neurons:
    """Return the tables at time `start`, with each population split evenly among the workers."""
    sizes = np.array([population.n * receives(population) for population in populations])
    groups = np.zeros(len(populations), tables.GROUP)
    groups["stream"] = tables.NO_STREAM
    groups["width"] = [own.width for own in dynamics]
    lengths = -(-sizes * groups["width"] // 8) * 8  # each group starts on a cache line
    groups["first_cell"] = np.cumsum(sizes) - sizes
    groups["first_state"] = np.cumsum(lengths) - lengths
    groups["stop_channel"] = np.cumsum([len(own.channels) for own in dynamics])
    groups["first_channel"][1:] = groups["stop_channel"][:-1]
    groups["longest"] = list(map(_longest_epoch, populations, dynamics))
    framed = groups["longest"] > 0
    groups["frames"] = np.cumsum(framed) - 1
    groups["level"] = np.where(framed, tables.LEVELS // 2, tables.UNFRAMED)
    groups["review"] = np.where(framed, start + groups["longest"] / 8, np.inf)
    width = groups["width"][framed].max(initial=0)
    neurons = tables.Neurons(
        groups,
        _split(sizes, workers, start),
        np.concatenate([own.channels for own in dynamics]).astype(dynamics[0].channels.dtype),
        np.zeros(sizes.sum(), tables.CELL),
        aligned_zeros(lengths.sum()),
        np.zeros(sizes.sum()),
        np.zeros((framed.sum(), tables.LEVELS, width, 3)),
    )
    for index in np.flatnonzero(sizes):
        _fill(neurons, index, populations[index], dynamics[index], start)
    return neurons


def _split(sizes: Array, workers: int, start: float) -> Array:
    parts = np.zeros((workers, len(sizes)), tables.PART)
    bounds = np.arange(workers + 1)[:, None] * sizes // workers
    owned = np.diff(bounds, axis=0)
    parts["low"], parts["high"] = bounds[:-1], bounds[1:]
    parts["first_leaf"] = np.cumsum(owned, axis=1) - owned
    parts["level"], parts["origin"] = tables.UNFRAMED, start
    parts["done"], parts["beyond"], parts["span"] = np.nextafter(start, -np.inf), np.inf, 1.0
    parts["streams_at"] = np.inf
    parts["end"] = np.where(sizes, start, np.inf)
    return parts


def _fill(
    neurons: tables.Neurons, index: int, population: Population, dynamics: Dynamics, start: float
) -> None:
    group = neurons.groups[index]
    cells = neurons.cells[group["first_cell"] :][: population.n]
    cells["anchor"], cells["free_at"], cells["burst_start"] = start, -np.inf, -np.inf
    for name in ("threshold", "refractory", "rest", "reset"):
        cells[name] = getattr(population, name, 0.0)
    cells["deadline"] = getattr(population, "deadline", np.inf)
    if isinstance(population, LIF):
        cells["leak"] = 1 / population.tau
        states = neurons.states[group["first_state"] :][: population.n * dynamics.width]
        states[MEMBRANE :: dynamics.width] = population.initial - population.rest
    if group["longest"]:
        frames = dynamics.frames(cells["leak"][0], group["longest"])
        neurons.frames[group["frames"], :, : dynamics.width] = frames
    inject(neurons, index, start, np.zeros(population.n))  # sets the bars
