"""The three kinds of weights (dense, sparse, convolution) behind one set of functions."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from srm._network.convolution import Convolution
from srm.errors import InputError
from srm.support import checks
from srm.support.checks import Array

Weights: TypeAlias = Array | sparse.csr_array | Convolution


def as_weights(values: Any, name: str, rule: str = "finite") -> Weights:
    """Return a checked, read-only copy.

    A sparse matrix becomes CSR with sorted columns. Entries that repeat a pair stay apart, in the
    order given.
    """
    if isinstance(values, Convolution):
        return values
    if not sparse.issparse(values):
        values = checks.constant(values, name, rule)
    if values.ndim != 2:
        raise InputError(f"{name} must be a (targets, sources) matrix, not shape {values.shape}")
    if isinstance(values, np.ndarray):
        return values
    checks.real_array(np.empty(0, values.dtype), name)
    try:
        matrix = _copy_as_csr(values)
    except ValueError as error:
        raise InputError(f"{name} is not a valid sparse matrix: {error}") from error
    matrix.has_canonical_format = True  # or SciPy would add the repeats up, in place
    checks.check(matrix.data, name, rule)
    for part in (matrix.data, matrix.indices, matrix.indptr):
        checks.freeze(part)
    return matrix


def _copy_as_csr(values: Any) -> sparse.csr_array:
    """Copy with 32-bit indices where they fit, and no second copy on the way."""
    if hasattr(values, "check_format"):
        values.check_format(full_check=True)
        if (np.diff(values.indptr) < 0).any():  # SciPy skips this if the last is not positive
            raise ValueError("its row starts decrease")
    given = values if values.format == "csr" and values.has_sorted_indices else _sorted(values)
    copy = given is values or None
    index = np.int32 if max(*given.shape, given.nnz) < 2**31 else np.int64
    parts = (given.data, np.float64), (given.indices, index), (given.indptr, index)
    return sparse.csr_array(tuple(np.array(x, kind, copy=copy) for x, kind in parts), given.shape)


def _sorted(values: Any) -> sparse.csr_array:
    """Order the entries by row and column, without adding up those that repeat a pair."""
    entries = values.tocoo(copy=False)
    merged = sparse.csr_array(entries)
    if merged.nnz == entries.nnz:
        merged.sort_indices()
        return merged
    rows, columns = entries.coords
    order = np.lexsort((columns, rows))
    starts = np.searchsorted(rows[order], np.arange(values.shape[0] + 1))
    return sparse.csr_array((entries.data[order], columns[order], starts), values.shape)


def repeats(weights: Any) -> Array | None:
    """Count the earlier entries of each entry's pair, or return None if no pair is repeated."""
    if not sparse.issparse(weights):
        return None
    new_pair = np.ones(weights.nnz + 1, bool)
    np.not_equal(weights.indices[1:], weights.indices[:-1], out=new_pair[1:-1])
    new_pair[weights.indptr] = True
    if new_pair.all():
        return None
    places = np.arange(weights.nnz)
    return places - np.maximum.accumulate(places * new_pair[:-1])


def stored(weights: Weights) -> Array:
    """Return the numbers that are stored: the matrix, its non-zero entries, or the kernel."""
    if isinstance(weights, Convolution):
        return weights.kernel
    return weights if isinstance(weights, np.ndarray) else weights.data


def transform(weights: Weights, function: Callable[[Array], Array]) -> Weights:
    """Apply an elementwise function to the stored weights."""
    values = function(stored(weights))
    if isinstance(weights, Convolution):
        return weights.with_kernel(values)
    if isinstance(weights, np.ndarray):
        return values
    return on_entries(weights, values)


def on_entries(matrix: sparse.csr_array, values: Array) -> sparse.csr_array:
    """Return a matrix with the same entries, repeated ones too, and other values."""
    other = sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
    other.has_canonical_format = matrix.has_canonical_format
    return other


def multiply(weights: Weights, values: Array) -> Array:
    """Apply the weights to (sources,) values, or to each row of (samples, sources)."""
    return (weights @ values.T).T


def row_sums(weights: Weights) -> Array:
    """Return each target's total weight."""
    if isinstance(weights, np.ndarray):
        return weights.sum(axis=1)
    return weights @ np.ones(weights.shape[1])


def row_peaks(weights: Weights) -> Array:
    """Return each target's largest absolute weight. In a convolution, that of its channel."""
    if isinstance(weights, Convolution):
        peaks, grid = np.zeros(weights.shape[0] + 1), weights.target_grid()
        peaks[grid.T] = np.abs(weights.kernel).reshape(len(grid), -1).max(axis=1)
        return peaks[:-1]
    peaks = abs(weights).max(axis=1)
    return peaks if isinstance(peaks, np.ndarray) else peaks.toarray().ravel()


def scale_rows(weights: Weights, factors: Array) -> Weights:
    """Multiply each target's weights. A convolution is expanded if a channel's factors differ."""
    if isinstance(weights, Convolution):
        if (shared := _by_channel(weights.target_grid(), factors)) is not None:
            return weights.with_kernel((weights.kernel.T * shared).T)
        weights = weights.tocsr()
    if isinstance(weights, np.ndarray):
        return weights * factors[:, None]
    return transform(weights, lambda values: values * factors.repeat(np.diff(weights.indptr)))


def scale_columns(weights: Weights, factors: Array) -> Weights:
    """As `scale_rows`, for each source's weights."""
    if isinstance(weights, Convolution):
        if (shared := _by_channel(weights.source_grid(), factors)) is not None:
            kernel, groups = weights.kernel, weights.groups
            shared = shared.reshape(groups, -1).repeat(len(kernel) // groups, axis=0)
            return weights.with_kernel((kernel.T * shared.T).T)
        weights = weights.tocsr()
    if isinstance(weights, np.ndarray):
        return weights * factors
    return transform(weights, lambda values: values * factors[weights.indices])


def _by_channel(grid: Array, factors: Array) -> Array | None:
    members = grid.reshape(len(grid), -1)
    shared = factors[members.max(axis=1)]
    return shared if ((factors[members] == shared[:, None]) | (members < 0)).all() else None


def positive_part(weights: Weights) -> Weights:
    """Return the weights with the negative ones set to 0."""
    return transform(weights, lambda values: np.maximum(values, 0))


def synapse_count(weights: Weights) -> int:
    """Count the synapses with a non-zero weight."""
    if isinstance(weights, Convolution):
        return int(row_sums(transform(weights, lambda values: values != 0)).sum())
    return int(np.count_nonzero(stored(weights)))


def fan_in(weights: Weights) -> int:
    """Return the most entries that are stored for one target."""
    if isinstance(weights, Convolution):
        return weights.kernel[0].size
    return (
        weights.shape[1] if isinstance(weights, np.ndarray) else int(np.diff(weights.indptr).max())
    )


def fan_out(weights: Weights) -> Array:
    """Count each source's synapses with a non-zero weight."""
    if isinstance(weights, np.ndarray):
        return (weights != 0).sum(axis=0)
    if not isinstance(weights, Convolution):
        return np.bincount(weights.indices[weights.data != 0], minlength=weights.shape[1])
    cells, sites, taps, shifts, targets = weights.layout
    used = weights.by_tap(weights.kernel != 0).reshape(weights.groups, -1, len(taps))
    wired = (targets >= 0).reshape(len(sites), weights.groups, -1).swapaxes(0, 1)
    counts = wired.astype(np.float32) @ used.astype(np.float32)  # (groups, sites, taps)
    sources = cells[shifts[:, None, None] + sites[:, None] + taps]
    return np.bincount(sources.ravel() + 1, counts.ravel(), weights.shape[1] + 1)[1:]


def to_sparse(weights: Weights) -> sparse.csr_array:
    """Expand to a sparse matrix."""
    return sparse.csr_array(weights) if isinstance(weights, np.ndarray) else weights.tocsr()


def to_dense(weights: Weights) -> Array:
    """Expand to a dense matrix."""
    return weights if isinstance(weights, np.ndarray) else weights.tocsr().toarray()
