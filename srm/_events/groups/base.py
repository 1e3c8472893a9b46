"""What the engine asks of a neuron model in Python. `driver` has the compiled half."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from srm._events.groups import driver
from srm._events.tables import Traffic
from srm._network.projection import Projection
from srm.errors import InputError
from srm.populations import Population
from srm.responses import Term
from srm.support import checks
from srm.support.checks import Array
from srm.support.pinned import address_of, pin
from srm.support.rounding import has_decimal

Shape = tuple[Term, ...]  # what one route adds to a neuron for a weight of 1
State = dict[str, Any]  # arrays by name, mostly with one value per neuron

_GROUPS: dict[type, type["Group"]] = {}


class Group(ABC):
    """One population's neurons: their state, and the code that moves it on.

    A subclass names its population's class as `model`, and that alone makes `simulate` use it.
    """

    model: ClassVar[type[Population]]
    cell: ClassVar[np.dtype] = driver.cell_record()

    time_scale = np.inf  # the shortest time in which a neuron changes much by itself
    first_review = np.inf  # when `driver.review` is first called
    splits = True  # whether several workers can share it
    projections: Sequence[Projection] = ()  # of each route

    def __init_subclass__(cls) -> None:
        if "model" in vars(cls):
            _GROUPS[cls.model] = cls

    def __init__(self, name: str, population: Any, shapes: Sequence[Shape], start: float) -> None:
        """`shapes` has an entry for each route onto the population, in the routes' order."""
        self.name = name
        self.population = population
        self.shapes = shapes
        self.start = start
        refractory = getattr(population, "refractory", 0.0)
        self.cells = np.zeros(population.n, self.cell)
        self.cells["refractory"] = refractory
        self.cells["decimal"] = has_decimal(refractory)
        self.cells["free_at"] = self.cells["burst_start"] = -np.inf
        self.cells["due"] = np.inf

    @classmethod
    def applies_itself(cls, projections: Sequence[Projection]) -> list[bool]:
        """Say whose weights the group applies itself. Their routes have one entry per source."""
        return [False] * len(projections)

    @abstractmethod
    def build_tables(self, workers: int) -> Any:
        """Return a named tuple with `cells` and all else that the compiled functions read."""

    def check_start(self) -> None:  # noqa: B027
        """Refuse a new simulation that begins too late for this population."""

    def state(self, time: float) -> State:
        """Return the model's variables at `time`, for a checkpoint."""
        return {"refractory_until": self.cells["free_at"].copy()}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Give a new group the `state` that an earlier one had at this one's start."""
        free_at = self.stored(state, "refractory_until", rule="a number")
        self.cells["free_at"] = self.cells["due"] = free_at
        self.cells["task"] = np.where(free_at >= self.start, driver.RELEASE, driver.RECHECK)
        self.cells["due"][free_at < self.start] = np.inf

    def stored(
        self, state: Mapping[str, Any], name: str, *shape: int, rule: str = "finite"
    ) -> Array:
        """Return a checked array of a state, with a row for each neuron."""
        values = checks.constant(state[name], f"the {name} of {self.name!r}", rule)
        if values.shape != (self.population.n, *shape):
            raise InputError(f"the {name} of {self.name!r} does not fit its network")
        return values

    def working_state(self) -> State:
        """Return the arrays, by name, that decide how later results are rounded."""
        changing = ("due", "task", "burst", "burst_start")
        return {name: self.cells[name] for name in changing}

    def check_working_state(self) -> bool:
        """Whether a `working_state` that came from a file is safe to go on from."""
        return bool((self.cells["task"] <= driver.RELEASE).all())

    def inject(self, time: float, currents: Array) -> None:
        """Give each neuron a new constant current from `time` on."""
        raise InputError(f"{self.name!r} is {self.model.__name__}, which takes no current")

    def split(self, workers: int) -> None:
        """Make the tables for this many workers."""
        self.cells["least_interval"] = driver.least_interval(self.time_scale)
        self.tables = pin(self.build_tables(workers))

    def addresses(self, traffic: Traffic) -> dict[str, int]:
        """Compile this model, and return what the scheduler's `GROUP` record holds of it."""
        found = {
            "tables": self.tables.address,
            "advance": address_of(driver.advance_part, self.tables, traffic, 0, 0, 0.0),
        }
        if self.first_review < np.inf:
            found["review"] = address_of(driver.review_group, self.tables, traffic, 0, 0.0)
        return found

    def potential_address(self) -> int:
        """Compile the sampling of a potential, and return its address."""
        return address_of(driver.sample_potential, self.tables, 0, 0.0)


def group_for(name: str, population: Population) -> type[Group]:
    """Return the class that simulates a population."""
    for kind in type(population).__mro__:
        if kind in _GROUPS:
            return _GROUPS[kind]
    raise InputError(f"{name!r} is {type(population).__name__}, which no group simulates")
