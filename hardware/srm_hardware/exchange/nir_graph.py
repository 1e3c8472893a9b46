"""Building a NIR graph. As in its simulators, a spike is a pulse of height 1 for one step."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import nir
import numpy as np

import srm
from srm_hardware.errors import ExportError
from srm_hardware.programs.synapses import MAX_DENSE_WEIGHTS, by_delay

STEP = 1e-4  # seconds: the step that snnTorch assumes
ENDLESS = 1e10  # steps: the time constant of something that does not decay


class Graph:
    """Nodes and edges. All lines enter through one flat Input, which is all that nirtorch takes."""

    def __init__(self, lines: Mapping[str, int], neurons: Mapping[str, Any], dt: float) -> None:
        if not lines:
            raise ExportError("a NIR graph needs an Input or a Clock")
        self.nodes: dict[str, Any] = {}
        self.edges: list[tuple[str, str]] = []
        self.dt = dt
        self.width = sum(lines.values())
        self.offsets = dict(zip(lines, np.cumsum([0, *lines.values()]).tolist(), strict=False))
        self.entry = self._add("input", nir.Input(np.array([self.width])))
        self.names = {name: self._add(name, node) for name, node in neurons.items()}

    def _add(self, name: str, node: Any, after: str | None = None) -> str:
        """NIR's files and nirtorch read "/" and "." as nesting, and torch reserves some names."""
        key = "".join(c if c.isascii() and c.isalnum() else "_" for c in name)
        key = f"n{len(self.nodes)}_{key}"
        self.nodes[key] = node
        self.edges += [(after, key)] if after else []
        return key

    def connect(self, projection: srm.Projection) -> None:
        """Add a branch for each delay, since NIR delays channels and not synapses."""
        source = projection.source
        target = self.names[projection.target]
        for delay, matrix in by_delay(projection).items():
            rows, columns = matrix.shape
            tail = self.names.get(source, self.entry)
            width = columns if source in self.names else self.width
            offset = 0 if source in self.names else self.offsets[source]
            if rows * width > MAX_DENSE_WEIGHTS:
                raise ExportError(f"{projection.label} is too large as NIR's dense matrix")
            if delay:
                tail = self._add("delay", nir.Delay(np.full(width, delay)), tail)
            is_identity = matrix.nnz == rows == width and (matrix.diagonal() == 1).all()
            if not is_identity or (tail, target) in self.edges or tail == target:
                matrix = matrix.astype(np.float64 if np.any(matrix.data % 1) else np.float32)
                weights = np.pad(matrix.toarray(), ((0, 0), (offset, width - offset - columns)))
                tail = self._add("weights", nir.Linear(weights), tail)
            self.edges.append((tail, target))

    def drive(self, target: str, bias: Any) -> None:
        """Add a constant input."""
        node = nir.Affine(np.zeros((len(bias), self.width)), bias)
        self.edges.append((self._add("bias", node, self.entry), self.names[target]))

    def finish(self, outputs: Sequence[str], coding: dict[str, Any]) -> Any:
        """Add the outputs, and return the `nir.NIRGraph`."""
        for name in dict.fromkeys(outputs):
            shape = self.nodes[self.names[name]].output_type["output"]
            self._add("output", nir.Output(shape), self.names[name])
        coding = coding | {"nodes": self.names, "first_lines": self.offsets}
        metadata = {"dt": self.dt, "coding": json.dumps(coding)}
        return nir.NIRGraph(self.nodes, self.edges, metadata=metadata)


def cuba_node(n: int, dt: float, *, tau_syn: Any, tau_mem: Any, **voltages: Any) -> Any:
    """With these gains, a step is u ← α·u + input and v ← β·v + u."""
    fields = {"tau_syn": tau_syn, "tau_mem": tau_mem, "r": tau_mem / dt, "w_in": tau_syn / dt}
    fields |= {"v_leak": 0.0, "v_reset": 0.0} | voltages
    return nir.CubaLIF(**{key: np.full(n, value, np.float64) for key, value in fields.items()})
