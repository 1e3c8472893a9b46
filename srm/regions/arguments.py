"""From the arguments that all region functions share to a problem and its domain."""

import math
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from srm._model.model import Model
from srm._network.network import Network, as_network
from srm.errors import LimitError
from srm.regions.cells.domain import Domain
from srm.regions.problem import Problem
from srm.regions.relu.problem import ReluProblem
from srm.regions.spiking.problem import SpikingProblem
from srm.relu.units import is_converted
from srm.support import checks

BUDGET = 10**8
_converted: WeakKeyDictionary[Model, ReluProblem] = WeakKeyDictionary()


def prepare(thing: Model | Network, domain: Any, through: Any) -> tuple[Problem, Domain]:
    """Return the problem and the domain that a user's arguments describe."""
    problem = _problem(thing)
    if domain is None:
        domain = _whole_range(thing) if through is None else (0, 1)
    unit = problem.unit if through is None else 1.0
    return problem, Domain.of(domain, through, len(problem.gain), unit)


def _problem(thing: Model | Network) -> Problem:
    if not isinstance(thing, Model):
        return SpikingProblem(as_network(thing))
    if not is_converted(thing):
        return SpikingProblem(thing)
    if thing not in _converted:
        _converted[thing] = ReluProblem(thing)
    return _converted[thing]


def _whole_range(thing: Model | Network) -> Any:
    if not isinstance(thing, Model):
        return -np.inf, np.inf
    ends = [[np.full(math.prod(e.shape), end) for end in (e.low, e.high)] for e in thing.encoders]
    return np.hstack(ends)


def check_budget(budget: float, count: int) -> None:
    """Stop a walk that has found too many cells."""
    if count > checks.number(budget, "budget", "> 0"):
        raise LimitError(
            f"there are more than {budget:,.0f} cells, so the count was stopped; raise the budget, "
            "shrink the domain, or get a lower bound from sample_regions"
        )
