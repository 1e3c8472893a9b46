"""`LIF`: a linear neuron whose membrane filters its responses, and is reset after a spike."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from srm._events.groups import driver
from srm._events.groups.base import Shape, State
from srm._events.groups.linear import neuron as linear
from srm._events.groups.linear.group import LinearGroup
from srm._events.groups.linear.tables import NO_EPOCHS, LinearTables, linear_cell
from srm._linear.state import MEMBRANE
from srm.populations import LIF
from srm.support.jit import Array, Row, helper, kernel
from srm.support.pinned import implements


class _Tables(LinearTables):
    """The `MEMBRANE` slot of a state is v, counted from rest + current."""


class LIFGroup(LinearGroup):
    """While a neuron is refractory its `MEMBRANE` slot is free to drift; the release resets it."""

    model = LIF
    tables_class = _Tables
    cell = linear_cell(leak=float, rest=float, reset=float)

    def __init__(self, name: str, population: LIF, shapes: Sequence[Shape], start: float) -> None:
        super().__init__(name, population, shapes, start)
        self.cells["leak"] = self.leaks()
        self.cells["rest"] = population.rest
        self.cells["reset"] = population.reset
        self.states[:, MEMBRANE] = population.initial - population.rest

    def leaks(self) -> Array:
        return 1 / np.ravel(self.population.tau)

    def reset_thresholds(self) -> None:
        _reset_thresholds(self.cells, self.thresholds)

    def inject(self, time: float, currents: Array) -> None:
        _inject(self.tables, time, currents)
        self.reset_thresholds()

    def state(self, time: float) -> State:
        cells = self.cells
        free = self.states_at(time)[:, MEMBRANE] + cells["rest"] + cells["current"]
        v = np.where(cells["task"] == driver.RELEASE, cells["reset"], free)
        return super().state(time) | {"v": v}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        resting = self.cells["rest"] + self.cells["current"]
        self.states[:, MEMBRANE] = self.stored(state, "v") - resting


@helper
def _threshold_of(cell: Row) -> float:
    """A membrane that relaxes to exactly its threshold must never reach it."""
    return linear.threshold_above(cell.threshold, cell.rest, cell.current) or 1e-300


@kernel
def _reset_thresholds(cells: Array, thresholds: Array) -> None:
    for neuron, cell in enumerate(cells):
        thresholds[neuron] = np.inf if cell.task == driver.RELEASE else _threshold_of(cell)


@kernel
def _inject(group: _Tables, time: float, currents: Array) -> None:
    """v stays as it is, so the slot changes by as much as the level that it is counted from."""
    part = group.parts[0]
    in_epoch = part.level != NO_EPOCHS
    growth = math.exp(group.cells[0].leak * (time - part.origin)) if in_epoch else 1.0
    for neuron, cell in enumerate(group.cells):
        if not in_epoch:
            linear.catch_up(group, neuron, time)
        linear.state_of(group, neuron)[MEMBRANE] -= (currents[neuron] - cell.current) * growth
        cell.current = currents[neuron]


@implements(linear.leak_of, _Tables)
def _leak_of(group: _Tables, neuron: int) -> float:
    return group.cells[neuron].leak


@implements(driver.forecast, _Tables)
def _forecast(
    group: _Tables, port: Row, neuron: int, time: float, occasion: int
) -> tuple[float, bool]:
    return linear.next_crossing(group, port, neuron, time, occasion)


@implements(driver.potential, _Tables)
def _potential(group: _Tables, neuron: int, time: float) -> float:
    cell = group.cells[neuron]
    if cell.task == driver.RELEASE:
        return cell.reset
    return linear.above_rest(group, neuron, time) + cell.rest + cell.current


@implements(driver.fire, _Tables)
def _fire(group: _Tables, port: Row, neuron: int, time: float) -> None:
    linear.begin_refractory(group, port, neuron)


@implements(driver.release, _Tables)
def _release(group: _Tables, port: Row, neuron: int, time: float) -> None:
    cell, part, state = (
        group.cells[neuron],
        group.parts[port.worker],
        linear.state_of(group, neuron),
    )
    linear.end_refractory(group, port, neuron, _threshold_of(cell))
    reset = cell.reset - (cell.rest + cell.current)
    if part.level == NO_EPOCHS:
        linear.catch_up(group, neuron, time)
        state[MEMBRANE] = reset
        return
    # Find the value at the epoch's origin that, with the synaptic current, leads to the reset.
    charged = group.scratch[port.worker, 0]
    state[MEMBRANE] = 0.0
    linear.copy_state(group, part, neuron, time, charged)
    state[MEMBRANE] = (reset - charged[MEMBRANE]) * math.exp(cell.leak * (time - part.origin))
