"""Neurons that are updated in steps of time, as most trained spiking networks are."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from srm.errors import InputError
from srm.populations.base import Population
from srm.support import checks
from srm.support.checks import Values

RESETS = ("zero", "subtract", "zero next", "subtract next", "none")


@dataclass(frozen=True, eq=False, repr=False)
class Stepped(Population):
    """Neurons that test their threshold only at the times k·dt.

        i = synaptic_decay·i + input + bias
        v = decay·v + i + drift
        spike if v > threshold

    The input of step k is the injected current at k·dt, and the weights of the spikes that have
    arrived since step k − 1, up to and at k·dt. Projections must have the `Delta` response.

    Args:
        n: The number of neurons.
        dt: The length of a step.
        decay: The share of v that is left after a step, from 0 to 1.
        threshold: If it is inf for all neurons, they are a readout: see `Run.readouts`.
        synaptic_decay: The share of i that is left after a step.
        bias: Added to i at each step.
        drift: Added to v at each step.
        reset: After a spike, "zero" sets v to `reset_to`, and "subtract" takes the threshold off
            it. "zero next" and "subtract next" do so at the end of the next step, before its
            threshold test. "none" leaves v alone.
        reset_to: See `reset`.
        floor: After each step, a lower v is raised to this.
        initial: v before the first step. i starts at 0.
        bursts: Whether a neuron fires once for each whole threshold that v has reached.

    Example:
        >>> cell = srm.Stepped(1, dt=1, decay=0.5, bias=0.6)
        >>> srm.simulate(srm.Network({"cell": cell}), duration=9).spikes["cell"].times
        array([2., 5., 8.])
    """

    dt: float
    decay: Values = 1.0
    threshold: Values = 1.0
    _: KW_ONLY
    synaptic_decay: Values = 0.0
    bias: Values = 0.0
    drift: Values = 0.0
    reset: str = "zero"
    reset_to: Values = 0.0
    floor: Values = -np.inf
    initial: Values = 0.0
    bursts: bool = False

    receives_spikes = takes_jumps = True
    silent_until_driven = False

    def __post_init__(self) -> None:
        numbers = dict.fromkeys(("bias", "drift", "reset_to", "initial"), "finite")
        decays = dict.fromkeys(("decay", "synaptic_decay"), "from 0 to 1")
        self._check(threshold="finite or inf", floor="a number", **numbers, **decays)
        checks.set_fields(self, dt=checks.number(self.dt, "Stepped dt", "finite and > 0"))
        if not isinstance(self.reset, str) or self.reset not in RESETS:
            raise InputError(f"Stepped reset must be one of {RESETS}, not {self.reset!r}")
        if np.any(self.floor >= self.threshold) or np.any(self.floor > self.initial):
            raise InputError("Stepped floor must be below the threshold, and not above initial")
        if not isinstance(self.bursts, bool):
            raise InputError(f"Stepped bursts must be True or False, not {self.bursts!r}")
        if self.bursts and np.any(self.threshold <= 0):
            raise InputError("Stepped bursts need a threshold above 0")

    @property
    def is_readout(self) -> bool:
        """Whether no neuron can fire, so that the potentials are the result."""
        return bool(np.all(self.threshold == np.inf))
