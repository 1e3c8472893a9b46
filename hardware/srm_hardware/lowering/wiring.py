"""Collecting a program's layers, projections and clock pulses."""

from collections.abc import Iterable
from typing import Any

import numpy as np

import srm
from srm_hardware.programs.program import Layer, Program


class Wiring:
    """The parts of a program. `taken` are the names that new layers must not have."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.layers: dict[str, Layer] = {}
        self.projections: list[srm.Projection] = []
        self._pulses: dict[str, dict[int, Any]] = {}
        self._taken = set(taken)

    def fresh(self, name: str) -> str:
        """Return a name like this one that is still free."""
        while name in self._taken:
            name += "'"
        self._taken.add(name)
        return name

    def pulse(self, target: str, step: int, weights: Any) -> None:
        """Add a clock spike's weights onto a layer."""
        by_step = self._pulses.setdefault(target, {})
        by_step[step] = by_step.get(step, 0) + weights

    def program(self, **fields: Any) -> Program:
        """Return the program, with one clock line for each step that has a pulse."""
        clock = sorted({step for by_step in self._pulses.values() for step in by_step})
        name = self.fresh("clock")
        pulses = []
        for target, by_step in self._pulses.items():
            weights = np.zeros((self.layers[target].size, len(clock)))
            for step, column in by_step.items():
                weights[:, clock.index(step)] = column
            pulses.append(srm.Projection(name, target, weights))
        projections = [*self.projections, *pulses]
        return Program(
            layers=self.layers, projections=projections, clock=clock, clock_name=name, **fields
        )
