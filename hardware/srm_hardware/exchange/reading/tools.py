"""How each tool steps the neurons that it writes, and the marks that it leaves in a graph."""

from collections.abc import Callable
from typing import Any, NamedTuple

import nir
import numpy as np

from srm_hardware.exchange.reading.linear_maps import numbers
from srm_hardware.exchange.reading.structure import Structure

_FLOAT32_ERROR = 4e-7  # of a ratio of two stored numbers
_SNNTORCH_STEP = 1e-4  # which its exporter assumes
_NORSE_STEP = 1e-3  # by which its exporter multiplies the time constants


class Stage(NamedTuple):
    """One variable's step: x = x + leak·(rest − x) + gain·input."""

    leak: Any
    gain: Any


class Tool(NamedTuple):
    """The conventions of one simulator. The rules take a time constant, a factor and dt."""

    step: float | None  # its usual one
    membrane: Callable[[Any, Any, float], Stage]
    synapse: Callable[[Any, Any, float], Stage]
    reset: str = "zero"
    subtraction: str = "subtract"  # the moment at which it subtracts the threshold
    bursts: bool = False
    starts_at_rest: bool = False


def _euler(tau: Any, factor: Any, dt: float) -> Stage:
    """Where the factor is tau/dt, a spike adds exactly its weight, whatever float32 has lost."""
    with np.errstate(invalid="ignore", divide="ignore"):
        gain = factor * dt / tau
        whole = (np.abs(gain - 1) < _FLOAT32_ERROR) | (np.isinf(tau) & np.isinf(factor))
        return Stage(np.where(whole, 1 / factor, dt / tau), np.where(whole, 1.0, gain))


def _snntorch(tau: Any, factor: Any, dt: float) -> Stage:
    return _euler(tau, factor, _SNNTORCH_STEP)


def _norse_membrane(tau: Any, factor: Any, dt: float) -> Stage:
    return _euler(tau / _NORSE_STEP, factor, dt)


def _norse_synapse(tau: Any, factor: Any, dt: float) -> Stage:
    return Stage(dt * _NORSE_STEP / tau, factor)


def _sinabs(tau: Any, factor: Any, dt: float) -> Stage:
    """Its time constants count steps."""
    leak = -np.expm1(-1 / tau)
    return Stage(leak, factor * leak)


TOOLS = {
    "nir": Tool(None, _euler, _euler, subtraction="subtract next"),
    "snntorch": Tool(_SNNTORCH_STEP, _snntorch, _snntorch, "subtract", "subtract next"),
    "norse": Tool(_NORSE_STEP, _norse_membrane, _norse_synapse, starts_at_rest=True),
    "sinabs": Tool(None, _sinabs, _sinabs, reset="subtract", bursts=True),
}


def writer_of(structure: Structure) -> str:
    """Return the tool whose marks all neurons bear, or "nir" for NIR's own equations.

    snnTorch's graphs follow those equations. Norse and Sinabs write r = 1, and time constants
    that are far too short or too long to be seconds.
    """
    cells = [node for node in structure.nodes.values() if hasattr(node, "r")]
    if not cells or any((numbers(node.r) != 1).any() for node in cells):
        return "nir"
    if all(map(_is_from_norse, cells)):
        return "norse"
    return "sinabs" if all(map(_is_from_sinabs, cells)) else "nir"


def _is_from_norse(node: Any) -> bool:
    tau = getattr(node, "tau", getattr(node, "tau_mem", 0.0))
    return not np.ndim(node.r) and bool(numbers(tau) < _NORSE_STEP)


def _is_from_sinabs(node: Any) -> bool:
    if not str(getattr(node.r, "dtype", "")).endswith("float32"):
        return False
    if isinstance(node, nir.LIF | nir.LI):
        return bool((numbers(node.tau) >= 1).all() and not numbers(node.v_leak).any())
    return isinstance(node, nir.IF) and np.ndim(node.r) > 0


def is_like_snntorch(structure: Structure) -> bool:
    """Whether there are leaky spiking neurons, and all have r = tau / 1e-4."""
    gains = [
        _snntorch(numbers(getattr(node, "tau", getattr(node, "tau_mem", 0))), numbers(node.r), 0)
        for node in structure.nodes.values()
        if isinstance(node, nir.LIF | nir.CubaLIF)
    ]
    return bool(gains) and all((stage.gain == 1).all() for stage in gains)
