"""Each neuron model as the text of Brian2's equations."""

from typing import Any

import numpy as np

import srm
from srm.responses import IMPULSE, Term
from srm.support.rounding import SAME_POTENTIAL


class Equations:
    """The text and the initial values of a `NeuronGroup`, which a model's function completes."""

    def __init__(self, population: Any, terms: list[Term]) -> None:
        self._population = population
        self.lines, self.drive = _channel_equations(terms)
        self.states: dict[str, Any] = {}  # initial values, and parameters that differ by neuron
        reached = self._population.threshold - SAME_POTENTIAL * np.abs(self._population.threshold)
        self.threshold = f"v >= {self.constant('threshold', reached)}"
        self.reset = ""
        # Brian2's exact solver refuses a ramp that does not decay. Runge-Kutta is exact for one.
        ramps = any(term.power == 1 and not term.rate for term in terms)
        self.method = "rk4" if ramps else "exact"
        self.fastest_rate = max((term.rate for term in terms), default=0.0)

    def parameter(self, field: str) -> str:
        """Return one of the population's parameters as text."""
        return self.constant(field, getattr(self._population, field))

    def constant(self, field: str, value: Any) -> str:
        """Return a value as text. One number becomes a literal, Brian2's fastest case."""
        if not np.ndim(value):
            return f"({float(value)!r})"
        name = f"own_{field}"
        self.states[name] = value
        self.lines.append(f"{name} : 1 (constant)")
        return name


def lif_equations(population: srm.LIF, terms: list[Term]) -> Equations:
    """Return the equations of leaky integrate-and-fire neurons."""
    equations = Equations(population, terms)
    rest, tau = equations.parameter("rest"), equations.parameter("tau")
    change = f"({rest} - v + {equations.drive}) / ({tau} * ms)"
    equations.lines.append(f"dv/dt = {change} : 1 (unless refractory)")
    equations.reset = f"v = {equations.parameter('reset')}"
    equations.states["v"] = population.initial
    equations.fastest_rate = max(equations.fastest_rate, 1 / np.min(population.tau))
    # Brian2's exact solution divides by differences of time constants, which must not vanish.
    ratios = np.outer(population.tau, [term.rate for term in terms])
    if np.ndim(population.tau) or (abs(ratios - 1) < 1e-3).any():
        equations.method = "rk4"
    return equations


def spike_response_equations(population: srm.Neurons, terms: list[Term]) -> Equations:
    """Return the equations of Spike Response Model neurons. `waiting` is 1 until one fires."""
    equations = Equations(population, terms)
    equations.lines += [f"v = {equations.drive} : 1", "waiting : 1"]
    equations.threshold += f" or (waiting > 0 and t >= {equations.parameter('deadline')} * ms)"
    equations.reset = "waiting = 0"
    equations.states["waiting"] = 1
    return equations


def variable_of(term: Term) -> str:
    """Name the variable that a term adds to: x for a value, y for a slope, then its rate."""
    rate = repr(float(term.rate)).translate(str.maketrans(".-+", "pmx"))
    return "v" if term.power == IMPULSE else f"{'xy'[term.power]}{rate}"


def _channel_equations(terms: list[Term]) -> tuple[list[str], str]:
    """Return the equations of the responses, and their sum."""
    lines, values = [], []
    for rate in sorted({term.rate for term in terms if term.power != IMPULSE}):
        x, y = (variable_of(Term(1, power, rate)) for power in (0, 1))
        ramp = any(term.power == 1 and term.rate == rate for term in terms)
        if rate:
            lines.append(f"d{x}/dt = ({y if ramp else 0} - {rate!r} * {x}) / ms : 1")
            lines += [f"d{y}/dt = -{rate!r} * {y} / ms : 1"] if ramp else []
        else:
            lines += [f"d{x}/dt = {y} / ms : 1", f"{y} : 1"] if ramp else [f"{x} : 1"]
        values.append(x)
    return lines, " + ".join(values) or "0"
