"""Analogue input: values in place of spikes, which become currents into their targets."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from srm._events.sources import by_population
from srm._network import weights as ops
from srm._network.network import Network
from srm._network.projection import Projection
from srm.errors import InputError
from srm.populations import Input, Stepped
from srm.stimuli import Current
from srm.support import checks


def split_inputs(network: Network, inputs: Any, currents: Any) -> tuple[Any, Any]:
    """Return the inputs that are spikes, and the currents with those of the other inputs added."""
    inputs = by_population(inputs, "inputs")
    analogue = {name: own for name, own in inputs.items() if isinstance(own, Current)}
    if not analogue:
        return inputs, currents
    parts: dict[str, list[Current]] = {}
    for name, values in analogue.items():
        population = network.population(name)
        if not isinstance(population, Input) or values.values.shape[1:] != (population.n,):
            raise InputError(
                f"analogue input needs an Input, and a row of its values for each time; {name!r} "
                f"is {population}, and the values have shape {values.values.shape}"
            )
    for projection in network.projections:
        if projection.source in analogue:
            driven = _through(network, projection, analogue[projection.source])
            parts.setdefault(projection.target, []).append(driven)
    given: Mapping[str, Any] = by_population(currents, "currents")
    if both := [name for name in parts if name in given]:
        raise InputError(f"{both[0]!r} gets analogue input, so it takes no current beside that")
    spikes = {name: own for name, own in inputs.items() if name not in analogue}
    return spikes, {**given, **{name: _total(own) for name, own in parts.items()}}


def _through(network: Network, projection: Projection, signal: Current) -> Current:
    """A value of 1 acts like a spike in every step."""
    target = network.populations[projection.target]
    if not isinstance(target, Stepped) or np.ndim(projection.delays):
        raise InputError(f"analogue input needs Stepped targets and one delay: {projection.label}")
    checks.memory(16 * len(signal.times) * target.n, "this analogue input")
    size = sum(term.size for term in projection.response.terms())
    values = size * ops.multiply(projection.weights, signal.values)
    return Current(signal.times + projection.delays, values)


def _total(parts: Sequence[Current]) -> Current:
    times = np.unique(np.concatenate([part.times for part in parts]))
    total = np.zeros((len(times), parts[0].values.shape[1]))
    for part in parts:
        rows = np.searchsorted(part.times, times, side="right") - 1
        total[rows >= 0] += part.values[rows[rows >= 0]]
    return Current(times, total)
