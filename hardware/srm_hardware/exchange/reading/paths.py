"""What reaches a node, in terms of the inputs and neurons before it."""

import math
from typing import Any, NamedTuple

import nir
import numpy as np
from scipy import sparse

import srm
from srm._network import weights as ops
from srm_hardware.exchange.nir_chain import AID
from srm_hardware.exchange.reading.linear_maps import chained, diagonal
from srm_hardware.exchange.reading.structure import INTEGRATORS, SPIKING, Structure


class Branch(NamedTuple):
    """One path from spikes, or from a delayed bias, through linear nodes."""

    source: str | None  # None is a single channel that is always 1
    weights: Any = None  # None stands for the identity
    delay: float = 0.0
    loops_back: bool = False

    def scaled(self, gains: Any) -> ops.Weights:
        """Return the weights, with a factor for each target."""
        same = sparse.eye_array(len(gains), format="csr")
        weights = same if self.weights is None else self.weights
        return weights if (gains == 1).all() else ops.scale_rows(weights, gains)


class Flow(NamedTuple):
    """Weighted and delayed spikes, and a constant."""

    branches: list[Branch]
    constant: Any = 0.0


def flow_into(structure: Structure, key: str, path: tuple[str, ...] = ()) -> Flow:
    """Return the sum of what reaches a node. `path` holds the linear nodes being followed back."""
    branches, constant = [], 0.0
    for source in structure.sources[key]:
        flow = _flow_out_of(structure, source, path)
        loops_back = (source, key) in structure.back_edges
        branches += [b._replace(loops_back=b.loops_back or loops_back) for b in flow.branches]
        constant = constant + flow.constant
    return Flow(branches, constant)


def _flow_out_of(structure: Structure, key: str, path: tuple[str, ...]) -> Flow:
    node = structure.nodes[key]
    notes = node.metadata if node is not None and structure.follows_notes else {}
    if AID in notes:
        return Flow([])
    if "delays" in notes:
        return Flow(_tapped(structure, key, path))
    if isinstance(node, nir.Input) and "lines" in node.metadata:
        return Flow([Branch(key, _spread(node.metadata["lines"], node.metadata["width"]))])
    if isinstance(node, (*SPIKING, *INTEGRATORS, nir.Input)):
        return Flow([Branch(key)])
    if key in path:
        raise srm.InputError(f"the NIR node {key!r} is in a cycle without neurons")
    flow = flow_into(structure, key, (*path, key))
    if isinstance(node, nir.Delay):
        return _delayed(flow, key, structure.each(key, "delay"), math.prod(structure.shapes[key]))
    if key not in structure.maps:
        return flow
    weights, constant, _ = structure.maps[key]
    if np.any(flow.constant):
        constant = constant + weights @ np.full(weights.shape[1], flow.constant)
    lag = notes.get("delay", 0.0)
    branches = [
        branch._replace(weights=chained(weights, branch.weights), delay=branch.delay + lag)
        for branch in flow.branches
    ]
    return Flow(branches, constant)


def _tapped(structure: Structure, key: str, path: tuple[str, ...]) -> list[Branch]:
    """Return the delayed synapses for which `to_nir` has tapped a shift register."""
    notes = structure.nodes[key].metadata
    shape = math.prod(structure.shapes[key]), math.prod(structure.shapes[notes["source"]])
    branches = []
    for branch in _flow_out_of(structure, notes["source"], (*path, key)).branches:
        for delay in np.unique(notes["delays"]):
            chosen = notes["delays"] == delay
            places = notes["targets"][chosen], notes["sources"][chosen]
            matrix = sparse.csr_array((notes["weights"][chosen], places), shape)
            branches.append(Branch(branch.source, chained(matrix, branch.weights), delay))
    return branches


def _spread(lines: Any, width: int) -> Any:
    """Return the weights from a graph's input lines to the places of an Input that is an image."""
    if np.array_equal(lines.ravel(), np.arange(width)):
        return None
    places = np.flatnonzero(lines >= 0)
    entries = np.ones(len(places)), (places, lines.ravel()[places])
    return sparse.csr_array(entries, (lines.size, int(width)))


def _delayed(flow: Flow, key: str, delays: Any, size: int) -> Flow:
    if not (np.isfinite(delays) & (delays >= 0)).all():
        raise srm.InputError(f"the delays of the NIR node {key!r} must be finite and ≥ 0")
    if not delays.any():
        return flow
    branches = list(flow.branches)
    if np.any(flow.constant):
        branches.append(Branch(None, np.full(size, flow.constant)[:, None]))
    masks = {own: diagonal(delays == own) if np.ptp(delays) else None for own in np.unique(delays)}
    return Flow(
        [
            branch._replace(weights=chained(mask, branch.weights), delay=branch.delay + delay)
            for branch in branches
            for delay, mask in masks.items()
        ]
    )
