"""A program's input and output coding as JSON data, which every export carries."""

from typing import Any

import numpy as np

from srm_hardware.programs.program import Program


def coding_of(program: Program) -> dict[str, Any]:
    """Describe how values become steps and back. docs/formats.md lists the keys."""

    def common(coding: Any) -> dict[str, Any]:
        numbers = {key: np.asarray(getattr(coding, key)).tolist() for key in ("origin", "gain")}
        return {"name": coding.population, "shape": list(coding.shape), **numbers}

    return {
        "period": program.period,
        "reset_interval": program.period if program.resets else None,
        "clock": list(program.clock),
        "inputs": [common(p.encoder) | {"first": p.first, "last": p.last} for p in program.ports],
        "outputs": [common(d) | {"head": d.head, "axes": list(d.axes)} for d in program.decoders],
    }
