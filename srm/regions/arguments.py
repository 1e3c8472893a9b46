"""From the arguments that all region functions share to a problem and its domain."""

import math
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from srm._model.model import Model
from srm._network.network import Network, as_network
from srm.errors import LimitError
from srm.regions.domain import Domain
from srm.regions.relu.problem import ReluProblem
from srm.regions.spiking.problem import SpikingProblem
from srm.relu.units import is_converted
from srm.support import checks

BUDGET = 10**8
_converted: WeakKeyDictionary[Model, ReluProblem] = WeakKeyDictionary()


def prepare(thing: Model | Network, domain: Any, through: Any) -> tuple[Any, Domain]:
    """Return the problem and the domain that the arguments of this module describe."""
    if isinstance(thing, Model) and is_converted(thing):
        problem: Any = _converted[thing] if thing in _converted else ReluProblem(thing)
        _converted[thing] = problem
    else:
        problem = SpikingProblem(thing if isinstance(thing, Model) else as_network(thing))
    if domain is None:
        domain = (-np.inf, np.inf) if through is None else (0, 1)
        if isinstance(thing, Model) and through is None:
            ends = [
                [np.full(math.prod(e.shape), end) for end in (e.low, e.high)]
                for e in thing.encoders
            ]
            domain = np.hstack(ends)
    return problem, Domain.of(
        domain, through, len(problem.gain), problem.unit if through is None else 1.0
    )


def check_budget(budget: float, count: int) -> None:
    """Stop a walk that has found too many cells."""
    if count > checks.number(budget, "budget", "> 0"):
        raise LimitError(
            f"there are more than {budget:,.0f} cells, so the count was stopped; raise the budget, "
            "shrink the domain, or get a lower bound from sample_regions"
        )
