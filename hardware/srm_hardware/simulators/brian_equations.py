"""Each neuron model as the text of Brian2's equations."""

from typing import Any

import numpy as np

import srm
from srm.responses import IMPULSE, Term

FOREVER = 1e9  # ms: stands in for infinity


class Equations:
    """The text and the initial values of a `NeuronGroup`, which a model's function completes."""

    def __init__(self, population: srm.Population, terms: list[Term]) -> None:
        self._population = population
        self.lines, self.drive = _channel_equations(terms)
        self.states: dict[str, Any] = {}  # initial values, and parameters that differ by neuron
        self.threshold = f"v >= {self.parameter('threshold')}"
        self.reset = ""
        self.method = "exact"

    def parameter(self, field: str) -> str:
        """Return a parameter as text. One number becomes a literal, Brian2's fastest case."""
        value = np.minimum(getattr(self._population, field), FOREVER)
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
        lines.append(f"d{x}/dt = ({y if ramp else 0} - {rate!r} * {x}) / ms : 1")
        if ramp:
            lines.append(f"d{y}/dt = -{rate!r} * {y} / ms : 1")
        values.append(x)
    return lines, " + ".join(values) or "0"
