"""A program's input and output coding as JSON data, which every export carries."""

from typing import Any

import numpy as np

import srm
from srm_hardware.programs.graded import CLOCK_PAYLOAD
from srm_hardware.programs.program import Port, Program


def coding_of(program: Program) -> dict[str, Any]:
    """Describe how values become spikes and back. docs/formats.md lists the keys."""
    coding = {
        "code": program.code,
        "period": program.period,
        "reset_interval": program.period if program.resets else None,
        "clock": list(program.clock),
        "inputs": [_input(program, port) for port in program.ports],
        "outputs": [_output(program, decoder) for decoder in program.decoders],
    }
    if program.code == "graded":
        coding |= {"reset_interval": None, "clock_payloads": [CLOCK_PAYLOAD] * len(program.clock)}
    return coding


def _input(program: Program, port: Port) -> dict[str, Any]:
    low, high = port.encoder.accepted()
    return _scaling(port.encoder) | {
        "first": port.first,
        "last": port.last,
        "low": _listed(low),
        "high": _listed(high),
        "clipped": not program.timing,
    }


def _output(program: Program, decoder: srm.Decoder) -> dict[str, Any]:
    return _scaling(decoder) | {
        "head": decoder.head,
        "axes": list(decoder.axes),
        "readout": program.layers[decoder.population].readout,
        "floor": _listed(program.floors.get(decoder.population)),
    }


def _scaling(coding: srm.Encoder | srm.Decoder) -> dict[str, Any]:
    return {
        "name": coding.population,
        "shape": list(coding.shape),
        "origin": _listed(coding.origin),
        "gain": _listed(coding.gain),
    }


def _listed(values: Any) -> Any:
    return np.asarray(values).tolist()
