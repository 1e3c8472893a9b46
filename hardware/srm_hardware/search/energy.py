"""The energy of a sample, from an emulation's counts. docs/hardware.md names the source."""

from srm_hardware.programs.emulator import Emulation
from srm_hardware.programs.program import Program

ENERGY_SOURCE = "Davies et al., IEEE Micro 38(1), 2018: pre-silicon figures for Loihi 1"
PICOJOULES = {"synaptic operation": 23.6, "active update": 81.0, "inactive update": 52.0}


def steps_per_sample(program: Program) -> int:
    """Return the steps that a stream of samples spends on each."""
    return program.interval or program.period


def count_events(program: Program, emulation: Emulation) -> dict[str, float]:
    """Return how many of each event in `PICOJOULES` a sample causes, on average."""
    samples, steps = len(emulation.outputs[0]), steps_per_sample(program)
    active = 0.0
    for name, layer in program.layers.items():
        first, last = layer.busy or (1, steps)
        active += min(emulation.updates[name] / samples, layer.size * (last - first + 1))
    neurons = sum(layer.size for layer in program.layers.values())
    return {
        "synaptic operation": sum(emulation.arrivals.values()) / samples,
        "active update": active,
        "inactive update": neurons * steps - active,
    }


def joules(events: dict[str, float]) -> dict[str, float]:
    """Return the energy of each kind of event."""
    return {kind: count * PICOJOULES[kind] * 1e-12 for kind, count in events.items()}
