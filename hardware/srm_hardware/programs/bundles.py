"""A projection's synapses in bundles, which is how the emulator's kernel sends a spike."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

import srm
from srm._network.weights import synapse_count
from srm.support.checks import Array
from srm_hardware.programs.kernel import BUNDLE
from srm_hardware.programs.synapses import by_delay

MAX_SYNAPSES = 2**27  # that are listed
_SHARED_CHANNELS = 16  # with fewer, a convolution is emulated faster from a list of its synapses


class Bundles(NamedTuple):
    """Bundles with the synapses that they point to. Neurons are numbered within their layer."""

    sources: Array  # by bundle
    bundles: Array  # of BUNDLE, whose `layer` is not yet set
    targets: Array  # by synapse
    weights: Array  # by synapse


def bundles_of(projection: srm.Projection) -> Iterator[Bundles]:
    """Yield a set of bundles for each delay, or for each group of a convolution."""
    if _is_shared(projection):
        yield from _shared(projection.weights, int(projection.delays))  # type: ignore[arg-type]
    else:
        for delay, matrix in by_delay(projection).items():
            yield _listed(_by_source(matrix), delay)


def check_size(projections: Sequence[srm.Projection]) -> None:
    """Refuse a network whose tables would be too large."""
    count = 0
    for projection in projections:
        synapses = synapse_count(projection.weights)
        count += synapses // _SHARED_CHANNELS if _is_shared(projection) else synapses
    if count > MAX_SYNAPSES:
        raise srm.LimitError(
            f"a program has at most {MAX_SYNAPSES:,} synapses, not {count:,}; "
            f"those of a convolution with many channels count as 1/{_SHARED_CHANNELS}"
        )


def _is_shared(projection: srm.Projection) -> bool:
    """Whether it is a wide convolution whose channels lie equally far apart at every position."""
    weights = projection.weights
    if not isinstance(weights, srm.Convolution) or np.ndim(projection.delays):
        return False
    targets = weights.layout.targets
    regular = targets.min() >= 0 and not np.ptp(targets - targets[:, :1], axis=0).any()
    return bool(regular) and len(weights.kernel) >= _SHARED_CHANNELS * weights.groups


def _shared(convolution: srm.Convolution, delay: int) -> Iterator[Bundles]:
    """Store each tap's synapses once. Every position points to them, with a shift."""
    cells, sites, taps, shifts, targets = convolution.layout
    kernels = np.split(convolution.by_tap(convolution.kernel), convolution.groups)
    channels = np.split(targets[0], convolution.groups)
    for shift, kernel, first_targets in zip(shifts, kernels, channels, strict=True):
        matrix = sparse.csc_array(kernel)
        counts = np.diff(matrix.indptr)
        sources = cells[sites[:, None] + shift + taps]
        site, tap = np.nonzero((sources >= 0) & (counts > 0))
        bundles = np.zeros(len(site), BUNDLE)
        bundles["begin"] = matrix.indptr[tap]
        bundles["count"] = counts[tap]
        bundles["shift"] = targets[site, 0] - targets[0, 0]
        bundles["delay"] = delay
        yield Bundles(sources[site, tap], bundles, first_targets[matrix.indices], matrix.data)


def _listed(matrix: sparse.csc_array, delay: int) -> Bundles:
    """Give each source one bundle of its own."""
    senders = np.flatnonzero(np.diff(matrix.indptr))
    begins, ends = matrix.indptr[senders], matrix.indptr[senders + 1]
    bundles = np.zeros(len(senders), BUNDLE)
    bundles["begin"] = begins
    bundles["count"] = ends - begins
    bundles["consecutive"] = matrix.indices[ends - 1] - matrix.indices[begins] == ends - begins - 1
    bundles["delay"] = delay
    return Bundles(senders, bundles, matrix.indices, matrix.data)


def _by_source(matrix: sparse.csr_array) -> sparse.csc_array:
    """Store the zeros of a full matrix too, so that its targets count up."""
    rows, columns = matrix.shape
    if 4 * matrix.nnz < rows * columns or columns < 16:
        return matrix.tocsc()
    layout = np.tile(np.arange(rows), columns), np.arange(columns + 1) * rows
    return sparse.csc_array((matrix.toarray().T.ravel(), *layout), matrix.shape)
