"""`Neurons`: the potential is the sum of the responses, and a deadline can force a spike."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from srm._events.groups import driver
from srm._events.groups.base import Shape
from srm._events.groups.linear import neuron as linear
from srm._events.groups.linear.group import LinearGroup
from srm._events.groups.linear.tables import LinearTables, linear_cell
from srm.errors import InputError
from srm.populations import Neurons
from srm.support.jit import Array, Row, helper, kernel
from srm.support.pinned import implements


class _Tables(LinearTables):
    """States have no membrane. An after-spike kernel comes as a projection without delay."""


class SpikeResponseGroup(LinearGroup):
    """A neuron's deadline holds until it has fired."""

    model = Neurons
    tables_class = _Tables
    cell = linear_cell(deadline=float)

    def __init__(self, name: str, population: Any, shapes: Sequence[Shape], start: float) -> None:
        super().__init__(name, population, shapes, start)
        self.cells["deadline"] = population.deadline

    def can_use_epochs(self) -> bool:
        return super().can_use_epochs() and not np.isfinite(self.population.deadline).any()

    def reset_thresholds(self) -> None:
        _reset_thresholds(self.cells, self.thresholds)

    def inject(self, time: float, currents: Array) -> None:
        self.cells["current"] = currents
        self.reset_thresholds()

    def check_start(self) -> None:
        if (first := self.cells["deadline"].min()) < self.start:
            raise InputError(
                f"{self.name!r} has a deadline at {first:g}, before the start at {self.start:g}; "
                "use a Simulator with an earlier start"
            )

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        self.cells["deadline"][self.cells["free_at"] > -np.inf] = np.inf


@helper
def _threshold_of(cell: Row) -> float:
    return linear.threshold_above(cell.threshold, 0.0, cell.current)


@kernel
def _reset_thresholds(cells: Array, thresholds: Array) -> None:
    for neuron, cell in enumerate(cells):
        thresholds[neuron] = np.inf if cell.task == driver.RELEASE else _threshold_of(cell)


@implements(driver.forecast, _Tables)
def _forecast(
    group: _Tables, port: Row, neuron: int, time: float, occasion: int
) -> tuple[float, bool]:
    due, fires = linear.next_crossing(group, port, neuron, time, occasion)
    deadline = group.cells[neuron].deadline
    if deadline < np.inf and deadline <= due:
        return max(deadline, time), True
    return due, fires


@implements(driver.potential, _Tables)
def _potential(group: _Tables, neuron: int, time: float) -> float:
    return linear.above_rest(group, neuron, time) + group.cells[neuron].current


@implements(driver.fire, _Tables)
def _fire(group: _Tables, port: Row, neuron: int, time: float) -> None:
    group.cells[neuron].deadline = np.inf
    linear.begin_refractory(group, port, neuron)


@implements(driver.release, _Tables)
def _release(group: _Tables, port: Row, neuron: int, time: float) -> None:
    linear.end_refractory(group, port, neuron, _threshold_of(group.cells[neuron]))
