"""The Python half of a stepped group: its tables, currents and checkpoints."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from srm._events.groups.base import Group, State
from srm._events.groups.stepped import events, wiring
from srm._events.groups.stepped.neuron import first_step_from
from srm._events.groups.stepped.tables import BLOCK, PARAMETERS, PROGRESS, STATE, Tables
from srm._events.tables import Traffic
from srm._network.projection import Projection
from srm.errors import InputError
from srm.populations.stepped import RESETS, Stepped
from srm.responses import IMPULSE
from srm.support.checks import Array
from srm.support.pinned import address_of
from srm.support.simd import aligned_zeros

_HUGE = 1e150  # stands in for an infinite bound, so that 0 times it is 0
_VARIABLES = ("v", "i", "spikes", "injected")


class SteppedGroup(Group):
    """Sums its arrivals in an inbox, and empties that at each step."""

    model = Stepped
    splits = False

    @classmethod
    def applies_itself(cls, projections: Sequence[Projection]) -> list[bool]:
        channels = wiring.channels_of(projections)
        return [wiring.has_stencil(projection, channels) for projection in projections]

    def build_tables(self, workers: int) -> Tables:
        population = self.population
        if any(term.power != IMPULSE for shape in self.shapes for term in shape):
            raise InputError(f"{self.name!r} is Stepped, which takes only the Delta response")
        wires = wiring.wiring_of(population.n, self.projections)
        stencils = wires.stencils.copy()
        stencils["size"] = [sum(term.size for term in shape) for shape in self.shapes]
        count = -(-population.n // BLOCK)
        progress, blocks = np.zeros(1, PROGRESS), np.zeros(count, STATE)
        progress["step"] = blocks["step"] = first_step_from(self.start, population.dt)
        parameters = _parameters(population, wires.neuron_of)
        if np.any(population.initial):
            blocks["v"] = _in_blocks(population.each("initial"), wires.cell_of)
        awake = _is_restless(parameters, blocks["v"])
        progress["busy"] = awake.any()
        moves = (population.decay - 1, population.synaptic_decay, population.bias, population.drift)
        return Tables(
            progress=progress,
            dt=population.dt,
            reset=RESETS.index(population.reset),
            bursts=int(population.bursts),
            still=int(not any(np.count_nonzero(own) for own in moves)),
            parameters=parameters,
            blocks=blocks,
            awake=awake,
            firing=np.empty(count, np.int64),
            inbox=aligned_zeros(count * BLOCK),
            **wires._replace(stencils=stencils)._asdict(),
        )

    def addresses(self, traffic: Traffic) -> dict[str, int]:
        advance = address_of(events.advance, self.tables, traffic, 0, 0, 0.0)
        return {"tables": self.tables.address, "advance": advance}

    def potential_address(self) -> int:
        return address_of(events.potential, self.tables, 0, 0.0)

    def inject(self, time: float, currents: Array) -> None:
        tables = self.tables
        tables.blocks["injected"] = _in_blocks(currents, tables.cell_of)
        tables.progress["driven"] = currents.any()
        step = first_step_from(time, tables.dt)
        tables.progress["step"] = max(step, tables.progress["step"][0])
        tables.progress["busy"] = tables.awake[:] = True

    def state(self, time: float) -> State:
        """The variables of a neuron are those before its `step`, since when it has been silent."""
        tables = self.tables
        cells = {name: tables.blocks[name] for name in _VARIABLES}
        cells |= {"input": tables.inbox, "step": tables.blocks["step"].repeat(BLOCK)}
        return {name: values.ravel()[tables.cell_of] for name, values in cells.items()}

    def restore(self, state: Mapping[str, Any]) -> None:
        tables = self.tables
        for name in _VARIABLES:
            tables.blocks[name] = _in_blocks(self.stored(state, name), tables.cell_of)
        tables.inbox[:] = _in_blocks(self.stored(state, "input"), tables.cell_of).ravel()
        steps = _in_blocks(self.stored(state, "step"), tables.cell_of)[:, 0]
        tables.blocks["step"] = np.minimum(steps, tables.progress["step"])
        tables.progress["driven"] = tables.blocks["injected"].any()
        tables.progress["busy"] = tables.awake[:] = True

    def working_state(self) -> State:
        return super().working_state() | {"awake": self.tables.awake}


def _parameters(population: Stepped, neuron_of: Array) -> Array:
    """Return a record for each block, or one for all. The cells that fill it up never fire."""
    known = vars(population) | _bounds(population)
    values = {name: known[name] for name in PARAMETERS.names or ()}
    shared = population.n % BLOCK == 0 and not any(map(np.ndim, values.values()))
    size = BLOCK if shared else population.n
    table = np.zeros((len(values), -(-size // BLOCK) * BLOCK))
    table[list(values).index("threshold")] = np.inf
    for row, own in zip(table, values.values(), strict=True):
        row[:size] = own[neuron_of] if np.ndim(own) else own
    by_block = table.reshape(len(values), -1, BLOCK).swapaxes(0, 1)
    return np.ascontiguousarray(by_block).reshape(len(by_block), -1).view(PARAMETERS)[:, 0]


def _bounds(population: Stepped) -> dict[str, Any]:
    """Return the last three fields of `PARAMETERS`."""
    keep_i = population.synaptic_decay
    steady = _limit(population.bias, keep_i)
    ceiling = _limit(steady + population.drift, population.decay)
    # A current that outlasts a step can pull v off its floor, which has no closed form.
    floored = (population.floor > -np.inf) & (keep_i > 0)
    return {
        "ceiling": np.where(floored, np.inf, ceiling)[()],
        "tail": _limit(keep_i, keep_i),
        "steady": steady,
    }


def _limit(added: Any, kept: Any) -> Any:
    """Return what x = kept·x + added tends to."""
    return np.clip(added / np.maximum(1 - kept, 1 / _HUGE), -_HUGE, _HUGE)


def _is_restless(parameters: Array, initial: Array) -> Array:
    """Return, for each block, whether a neuron could fire without any input."""
    rise = parameters["tail"] * np.maximum(-parameters["steady"], 0)
    highest = np.maximum(parameters["ceiling"], initial) + rise
    return (highest >= parameters["threshold"]).any(axis=1)


def _in_blocks(values: Array, cell_of: Array) -> Array:
    """Arrange each neuron's value as (blocks, cells)."""
    cells = np.zeros((-(-len(values) // BLOCK), BLOCK))
    cells.ravel()[cell_of] = values
    return cells
