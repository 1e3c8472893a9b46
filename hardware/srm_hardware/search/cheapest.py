"""Trying programs in order of their steps, to find the cheapest that passes."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

from srm_hardware.errors import ExportError, OverflowWarning
from srm_hardware.programs.program import Program
from srm_hardware.search.energy import count_events, joules
from srm_hardware.search.fidelity import Fidelity, Judge
from srm_hardware.search.samples import Batches

# In the rate code, one less than a power of two just fills the interval between samples.
_STEPS = {
    "latency": (2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 1024, 2048, 4096),
    "rate": (2, 3, 4, 5, 7, 11, 15, 23, 31, 47, 63, 127, 255),
    "graded": (2, 3, 4, 6, 8, 16, 32, 64, 128, 256, 1024, 4096),
}
# The cheapest of many tries is often a lucky one, so a safe program passes with a margin.
_ERROR_MARGIN = 1.25
_DECISION_MARGIN = 2.0
# Few samples lie near a boundary between classes, least of all those that a model was trained on.
# Magnified errors reach more of them, and may change a little more than the share that is allowed.
_MAGNIFICATION = 4.0
_ALLOWANCE = 1.5
_TIE = 1.15  # energy is only estimated, so within this factor the more faithful program wins


class Choice(NamedTuple):
    """What the search varies."""

    code: str
    steps: int
    input_steps: int


class Trial(NamedTuple):
    """A program, with its figures on the samples that were kept apart."""

    choice: Choice
    program: Program
    events: dict[str, float]  # per sample
    fidelity: Fidelity
    strain: float  # the worst figure over its limit, with the margins; up to 1 is safe

    @property
    def energy(self) -> float:
        """Joules per sample."""
        return sum(joules(self.events).values())


class Search:
    """Keeps the programs that pass with a margin, and the most faithful of all."""

    def __init__(self, build: Callable[[Choice], Program], judge: Judge, samples: Batches) -> None:
        self.build = build
        self.judge = judge
        self.samples = samples
        self.safe: list[Trial] = []
        self.closest: Trial | None = None
        self.refusals: list[ExportError] = []

    def run(self, codes: Sequence[str], least_steps: int) -> Trial:
        """Return the cheapest safe program, or else the most faithful, which may fail."""
        for code in codes:
            self._climb(code, least_steps)
        if self.closest is None:
            raise self.refusals[0]
        least = min((trial.energy for trial in self.safe), default=0)
        tied = [trial for trial in self.safe if trial.energy <= _TIE * least]
        return min(tied, key=_distance, default=self.closest)

    def _climb(self, code: str, least_steps: float) -> None:
        """Try ever more steps, until they cost more than a safe program, or change nothing."""
        before = None
        for steps in _STEPS[code]:
            if steps < least_steps or not (trials := self._try_inputs(code, steps)):
                continue
            figures = trials[-1].energy, trials[-1].fidelity
            if figures == before or all(self._is_beaten(trial) for trial in trials):
                return
            before = figures
            # Errors fall about as 1 / steps, so this skips only steps that are far too few.
            strain = min(min(t.strain, _DECISION_MARGIN * t.fidelity.excess) for t in trials)
            least_steps = min(steps * math.sqrt(min(strain, 16)), _STEPS[code][-1])

    def _try_inputs(self, code: str, steps: int) -> list[Trial]:
        """Try fewer levels for the inputs, which often cause most of the synaptic operations."""
        divisors = (1,) if code == "latency" else (1, 2, 4)
        levels = {max(math.ceil(steps / divisor), 2) for divisor in divisors}
        # Without a safe program, begin with the likeliest; with one, begin with the cheapest.
        descending = not self.safe
        trials = []
        for input_steps in sorted(levels, reverse=descending):
            if not (trial := self._try(Choice(code, steps, input_steps))):
                break
            trials.append(trial)
            if trial.strain > 1 if descending else self._is_beaten(trial):
                break
        return trials

    def _is_beaten(self, trial: Trial) -> bool:
        """Whether anything that costs more than this trial is of no use."""
        return any(trial.energy >= safe.energy for safe in self.safe)

    def _try(self, choice: Choice) -> Trial | None:
        try:
            program = self.build(choice)
        except ExportError as refusal:  # other steps, or another code, may fit the chip's fields
            self.refusals.append(refusal)
            return None
        trial = self._measure(choice, program)
        if trial.strain <= 1:
            self.safe.append(trial)
        if self.closest is None or _distance(trial) < _distance(self.closest):
            self.closest = trial
        return trial

    def _measure(self, choice: Choice, program: Program) -> Trial:
        with warnings.catch_warnings(action="ignore", category=OverflowWarning):
            emulation = program.emulate(self.samples)
        judge, outputs = self.judge, emulation.outputs
        fidelity = judge.fidelity(outputs)
        magnified = judge.magnified_disagreement(outputs, _MAGNIFICATION)
        cautious = fidelity._replace(
            error=_ERROR_MARGIN * fidelity.error,
            disagreement=max(_DECISION_MARGIN * fidelity.disagreement, magnified / _ALLOWANCE),
        )
        return Trial(
            choice=choice,
            program=program,
            events=count_events(program, emulation),
            fidelity=fidelity,
            strain=cautious.excess,
        )


def _distance(trial: Trial) -> tuple[bool, float]:
    """Order trials with those that pass first, and then by how close they come."""
    passes = trial.fidelity.passes
    return not passes, trial.strain if passes else trial.fidelity.excess
