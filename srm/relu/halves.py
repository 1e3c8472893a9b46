"""Leaky ReLUs as plain ones, for hardware whose spikes carry no sign.

A leaky ReLU of z is a sum of the two *halves* relu(z) and relu(−z). One unit of twice the size
computes both, and the units that read it take that sum into their own weights.
"""

from collections.abc import Collection, Mapping

import numpy as np
from scipy import sparse

from srm._network import weights as ops
from srm.relu.graph import Maximum, Unit, sources_of
from srm.relu.units import Units

Nodes = Mapping[str, Unit | Maximum]
_Mix = tuple[str, sparse.csr_array]  # a unit of halves, and the weights that give a value from it


def without_leaks(units: Units, outputs: Collection[str]) -> Units:
    """Return units that compute the same `outputs`, with halves in place of each leaky ReLU."""
    pairs = _spelled_out(units.nodes)
    pooled = {node.source for node in units.nodes.values() if isinstance(node, Maximum)}
    nodes: dict[str, Unit | Maximum] = {}
    codes = dict(units.codes)
    mixes: dict[str, _Mix] = {}
    for name, node in units.nodes.items():
        if isinstance(node, Maximum):
            nodes[name] = node
            continue
        if name not in mixes:
            node = node._replace(terms=_mixed_terms(node, mixes))
            if node.kind != "leaky" and name not in pairs:
                nodes[name] = node
                continue
            halves = f"{name}.halves"
            while halves in codes:
                halves += "'"
            nodes[halves], codes[halves] = _halves(node), codes[name]
            mixes[name] = halves, _mix(node.size, node.slope)
            if name in pairs:
                mixes[pairs[name]] = halves, _mix(node.size, 0.0)
        if name in outputs or name in pooled:  # these need the value itself
            nodes[name] = Unit([mixes[name]], np.zeros(node.size), 1.0)
    return Units(nodes, codes)


def _spelled_out(nodes: Nodes) -> dict[str, str]:
    """Find each sum z that is only ever read together with relu(z). Return that ReLU by its sum."""
    readers: dict[str, set[str]] = {name: set() for name in nodes}
    for name, node in nodes.items():
        for source in sources_of(node):
            readers.setdefault(source, set()).add(name)
    pairs = {}
    for name, node in nodes.items():
        if isinstance(node, Unit) and node.kind == "relu" and _copies_its_source(node):
            [source] = sources_of(node)
            is_sum = source in nodes and nodes[source].kind == "sum"
            if is_sum and readers[source] - {name} == readers[name]:
                pairs[source] = name
    return pairs


def _copies_its_source(unit: Unit) -> bool:
    if len(unit.terms) != 1 or unit.bias.any():
        return False
    weights = unit.terms[0][1]
    if not isinstance(weights, sparse.sparray) or weights.shape != (unit.size, unit.size):
        return False
    return weights.nnz == unit.size and np.allclose(weights.diagonal(), 1, rtol=1e-12, atol=0)


def _halves(unit: Unit) -> Unit:
    terms = []
    for source, weights in unit.terms:
        matrix = ops.to_sparse(weights)
        terms.append((source, _compact(sparse.vstack([matrix, -matrix]))))
    return Unit(terms, np.append(unit.bias, -unit.bias), 0.0)


def _mix(size: int, slope: float | np.ndarray) -> sparse.csr_array:
    """Return the weights that give relu(z) − slope·relu(−z) from the halves."""
    negative = sparse.diags_array(-np.full(size, slope, dtype=float))
    return sparse.hstack([sparse.eye_array(size), negative], format="csr")


def _mixed_terms(unit: Unit, mixes: Mapping[str, _Mix]) -> list[tuple[str, ops.Weights]]:
    """Return a unit's terms, with one for each unit of halves that it now reads."""
    kept = [(source, weights) for source, weights in unit.terms if source not in mixes]
    mixed: dict[str, sparse.sparray] = {}
    for source, weights in unit.terms:
        if source in mixes:
            halves, mix = mixes[source]
            mixed[halves] = mixed.get(halves, 0) + ops.to_sparse(weights) @ mix
    return kept + [(halves, _compact(matrix)) for halves, matrix in mixed.items()]


def _compact(matrix: sparse.sparray) -> ops.Weights:
    """Store a matrix dense if over a quarter of it is filled."""
    return matrix.toarray() if 4 * matrix.nnz > np.prod(matrix.shape) else matrix.tocsr()
