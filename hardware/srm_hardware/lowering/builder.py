"""Checking what `quantize` is asked for, and passing it to the lowering of each code."""

from dataclasses import replace

import numpy as np

import srm
from srm.relu.units import is_converted
from srm.support import checks
from srm_hardware.lowering import direct, windowed
from srm_hardware.lowering.graded import GradedCode
from srm_hardware.lowering.neuron_models import models_of
from srm_hardware.lowering.rate import RateCode
from srm_hardware.lowering.staircase import Settings
from srm_hardware.programs.bundles import check_size
from srm_hardware.programs.program import Program
from srm_hardware.search.cheapest import Choice
from srm_hardware.search.samples import Batches, Source, at_most, network_of, spike_times

CODES = ("latency", "rate", "graded")
MAX_STEPS = 4096
_CALIBRATION_VALUES = 1 << 25
_STAIRCASES = {"rate": RateCode, "graded": GradedCode}


class Builder:
    """Makes programs of one model or network, with the settings that no search varies."""

    def __init__(
        self,
        source: Source,
        *,
        code: str | None = None,
        weight_bits: int = 8,
        output_steps: int | None = None,
        dt: float | None = None,
    ) -> None:
        network = network_of(source)
        models_of(network)  # refuses an unknown model before any work is done
        self.converted = isinstance(source, srm.Model) and is_converted(source)
        self.output_steps = checked_steps(output_steps, "output_steps")
        self.dt = None if dt is None else checks.number(dt, "dt", "finite and > 0")
        self.weight_bits = weight_bits
        self.top_weight = largest_weight(weight_bits)
        self.codes = self._codes(code)
        if not self.converted:
            network = network.canonical()
            source = replace(source, network=network) if isinstance(source, srm.Model) else network
        check_size(network.projections)
        self.source = source
        self.most_samples = int(np.clip(_CALIBRATION_VALUES // network.neuron_count, 64, 4096))

    def _codes(self, code: str | None) -> tuple[str, ...]:
        """Return the codes that the settings allow, with the one that is usually cheaper first."""
        if code is not None and code not in CODES:
            raise srm.InputError(f"code is 'latency', 'rate' or 'graded', not {code!r}")
        if self.converted and self.dt is not None:
            raise srm.InputError("a converted model takes no dt; give steps, or neither")
        if not self.converted and code in _STAIRCASES:
            raise srm.InputError(
                f"the {code} code is for a converted model; others keep their spikes"
            )
        if not self.converted and self.output_steps:
            raise srm.InputError(
                "output_steps is for a converted model; others have only steps or dt"
            )
        if code in _STAIRCASES and self.output_steps:
            raise srm.InputError("output_steps is for the latency code")
        if code is None and self.converted and not self.output_steps:
            return "rate", "latency"
        return (code or "latency",)

    def program(self, choice: Choice, calibration: Batches | None) -> Program:
        """Fit a program to evenly spaced calibration samples, as many as are affordable."""
        source, top_weight = self.source, self.top_weight
        times = None
        if calibration is not None:
            times = spike_times(source, at_most(calibration, self.most_samples))
        if not (self.converted and isinstance(source, srm.Model)):
            return direct.lower(
                source, times, steps=choice.steps, dt=self.dt, top_weight=top_weight
            )
        if times is None:
            raise srm.InputError("a converted model needs calibration samples")
        if choice.code in _STAIRCASES:
            settings = Settings(choice.steps, choice.input_steps, top_weight)
            return _STAIRCASES[choice.code](source, times, settings).program()
        return windowed.lower(
            source, times, steps=choice.steps, output_steps=self.output_steps, top_weight=top_weight
        )


def largest_weight(bits: int) -> int:
    """Return the largest signed weight with that many bits."""
    if (bits := checks.integer(bits, "weight_bits", 2)) > 8:
        raise srm.InputError(f"a weight has at most 8 bits, not {bits}")
    return 2 ** (bits - 1) - 1


def checked_steps(steps: int | None, name: str) -> int | None:
    """Return the length of a window, if one is given."""
    if steps is not None and (steps := checks.integer(steps, name, 2)) > MAX_STEPS:
        raise srm.InputError(f"{name} is {steps}, but a window has at most {MAX_STEPS} steps")
    return steps
