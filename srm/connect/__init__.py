"""Sparse (targets, sources) weights, built in time and memory proportional to the synapses."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from srm.connect.sampling import choose_rows
from srm.errors import InputError, LimitError
from srm.support import checks
from srm.support.checks import Array

Weight = float | Callable[[np.random.Generator, int], Any]
MAX_SYNAPSES = 2**31 - 1


def by_probability(
    targets: int,
    sources: int,
    probability: float,
    weight: Weight = 1.0,
    *,
    seed: int,
    loops: bool = True,
) -> sparse.csr_array:
    """Connect each pair of neurons independently.

    Args:
        targets: The size of the population that receives.
        sources: The size of the one that sends.
        probability: The chance of each pair.
        weight: One number, or a function (rng, count) that draws that many.
        seed: Fixes the connections, whatever the weights.
        loops: If False, no neuron k connects to neuron k.

    Returns:
        Sparse (targets, sources) weights.

    Example:
        >>> weights = srm.connect.by_probability(1000, 1000, 0.1, weight=-2.0, seed=1)
        >>> round(weights.nnz, -4)
        100000
    """
    if not 0 <= checks.number(probability, "probability") <= 1:
        raise InputError(f"probability must be from 0 to 1, not {probability}")
    rng, choices = _begin(targets, sources, seed, loops)
    return _connect(rng.binomial(choices, probability), choices, sources, weight, rng)


def fixed_in_degree(
    targets: int, sources: int, degree: int, weight: Weight = 1.0, *, seed: int, loops: bool = True
) -> sparse.csr_array:
    """Give each target the same number of different sources, chosen at random.

    Args:
        targets: The size of the population that receives.
        sources: The size of the one that sends.
        degree: The number of sources for each target.
        weight: One number, or a function (rng, count) that draws that many.
        seed: Fixes the connections, whatever the weights.
        loops: If False, no neuron k connects to neuron k.

    Returns:
        Sparse (targets, sources) weights.

    Example:
        >>> srm.connect.fixed_in_degree(3, 100, 20, weight=0.5, seed=1).sum(axis=1)
        array([10., 10., 10.])
    """
    rng, choices = _begin(targets, sources, seed, loops)
    if checks.integer(degree, "degree", 0) > choices.min():
        raise InputError(f"a target cannot have {degree} different sources out of {choices.min()}")
    return _connect(np.full(targets, degree), choices, sources, weight, rng)


def one_to_one(n: int, weight: Any = 1.0) -> sparse.csr_array:
    """Connect neuron k to neuron k.

    Args:
        n: The size of both populations.
        weight: One number, or one for each pair.

    Returns:
        Sparse (n, n) weights.

    Example:
        >>> srm.connect.one_to_one(2, [0.5, 3]).toarray().tolist()
        [[0.5, 0.0], [0.0, 3.0]]
    """
    _check_count(checks.integer(n, "n"))
    weights = checks.one_or_each(weight, n, "weight")
    return sparse.diags_array(np.full(n, weights), format="csr")


def on_synapses(weights: Any, values: Any) -> Any:
    """Put a value on each synapse of some weights: this is how to give each its own delay.

    Args:
        weights: A sparse matrix or an array. Edges that repeat a pair stay apart.
        values: One for each synapse, in the order of `weights.data`. For a `coo_array` that is the
            order of its edges; an array's non-zero entries count row by row.

    Returns:
        A sparse matrix with the same synapses.

    Example:
        >>> from scipy import sparse
        >>> weights = sparse.coo_array(([0.5, 0.7], ([1, 0], [0, 0])))  # (targets, sources)
        >>> srm.connect.on_synapses(weights, [10, 20]).toarray().tolist()
        [[20.0], [10.0]]
    """
    if not sparse.issparse(weights):
        weights = sparse.csr_array(checks.real_array(weights, "weights"))
    if weights.format not in ("coo", "csr", "csc"):
        weights = sparse.csr_array(weights)
    values = np.full(weights.nnz, checks.one_or_each(values, weights.nnz, "values"))
    if weights.format == "coo":
        return sparse.coo_array((values, weights.coords), weights.shape)
    kind = sparse.csr_array if weights.format == "csr" else sparse.csc_array
    return kind((values, weights.indices.copy(), weights.indptr.copy()), weights.shape)


def _check_count(synapses: int) -> None:
    if synapses > MAX_SYNAPSES:
        raise LimitError(f"a projection has at most {MAX_SYNAPSES:,} synapses, not {synapses:,}")
    checks.memory(20 * synapses, f"{synapses:,} synapses")


def _begin(targets: int, sources: int, seed: int, loops: bool) -> tuple[np.random.Generator, Array]:
    """Return a generator, and the number of sources that each target may choose from."""
    if max(checks.integer(targets, "targets"), checks.integer(sources, "sources")) > MAX_SYNAPSES:
        raise LimitError(f"a projection joins at most {MAX_SYNAPSES:,} neurons on each side")
    checks.memory(32 * targets + 9 * sources, f"connecting {targets:,} neurons")
    if not isinstance(loops, bool | np.bool_):
        raise InputError(f"loops must be True or False, not {loops!r}")
    choices = np.full(targets, sources)
    choices[:sources] -= not loops
    return np.random.default_rng(checks.integer(seed, "seed", 0)), choices


def _connect(
    degrees: Array, choices: Array, sources: int, weight: Weight, rng: np.random.Generator
) -> sparse.csr_array:
    count = int(degrees.sum())
    _check_count(count)
    starts = np.append(0, np.cumsum(degrees)).astype(np.int32)
    columns = choose_rows(starts, choices, sources, rng)
    drawn = weight(rng, count) if callable(weight) else checks.number(weight, "weight")
    values = np.full(count, checks.one_or_each(drawn, count, "the drawn weights"))
    return sparse.csr_array((values, columns, starts), (len(degrees), sources))
