"""What counting, listing and plotting need to know about a kind of network."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from srm.regions.cells.domain import Domain
from srm.regions.cells.tables import Outcome
from srm.regions.tasks import Task
from srm.support.checks import Array

MAY_JUMP = 1  # the note on a row across which an output may jump, if the problem `may_jump`


class Problem(ABC):
    """A piecewise affine network. Its *pattern* at an input says which piece that is in."""

    kind: str  # what its patterns are called
    walk: Any  # the kernel: (net, cells, root cell, trail, leaves) -> Outcome
    place: np.dtype  # the record in which the walk saves where a branch begins
    pattern_type: type  # of the entries of a pattern
    extra_width = 0  # coordinates that the walk adds to those of the domain
    repeats = False  # whether several cells may have the same pattern
    may_jump = False  # whether the outputs may be discontinuous

    sizes: dict[str, int]  # of the populations, in the order in which neurons are numbered
    firsts: dict[str, int]  # each population's first neuron
    outputs: Array  # neurons
    origin: Array  # an input x enters the network as origin + gain·x
    gain: Array
    output_origin: Array  # and an output neuron's y leaves it as output_origin + output_gain·y
    output_gain: Array
    unit: float  # a typical distance between inputs
    widest: int  # the most cuts that one neuron makes
    synapse_count: int  # to compare with the limit; may be 0 for a small network
    values_per_input: int  # about how many numbers it takes to find one input's pattern

    @abstractmethod
    def tables(self, domain: Domain, mapped: bool) -> Callable[[Task, int], Any]:
        """Return a function from a task and its stack's slots to a new `net` for the walk.

        The forms of the outputs are needed only if `mapped`.
        """

    @abstractmethod
    def pattern_size(self, net: Any) -> int:
        """Return the length of the walk's patterns."""

    @abstractmethod
    def patterns(self, x: Array) -> Array:
        """Return the pattern at each flat input."""

    @abstractmethod
    def pattern_digests(self, patterns: Array) -> set[bytes]:
        """Return the distinct patterns, as `digests`."""

    @abstractmethod
    def named(self, pattern: Array) -> dict[str, Any]:
        """Return a pattern as `Region.pattern` shows it."""

    @abstractmethod
    def piece(self, x: Array) -> tuple[Array, Array, Array]:
        """Return a flat input's pattern, the rows of a cell around it, and the outputs' forms."""

    @abstractmethod
    def upper_bound(self, dimensions: int) -> int:
        """Return the most patterns that a network of this shape can have."""

    @abstractmethod
    def must_restart(self, task: Task, outcome: Outcome) -> bool:
        """Whether a task's results are void, and all of it must be done again with fractions."""

    @abstractmethod
    def retry(self, branch: Task, net: Any, outcome: Outcome) -> Task:
        """Return the task with which another method finds the branch at which a walk failed."""

    def rows_of(self, name: str) -> slice:
        """Return the numbers of a population's neurons."""
        return slice(self.firsts[name], self.firsts[name] + self.sizes[name])

    def number_neurons(self, sizes: dict[str, int], outputs: list[str]) -> None:
        """Number the neurons of these populations in turn, and note which are the outputs."""
        self.sizes = sizes
        self.firsts = dict(zip(sizes, np.cumsum([0, *sizes.values()]).tolist(), strict=False))
        self.outputs = np.concatenate([self.firsts[n] + np.arange(sizes[n]) for n in outputs])


def digests(rows: Array) -> set[bytes]:
    """Return the distinct rows, each as at most 16 bytes."""
    if len(rows) and rows[0].nbytes <= 16:
        flat = np.ascontiguousarray(rows).reshape(len(rows), -1)
        return set(flat.view(f"V{rows[0].nbytes}").ravel().tolist())
    return {hashlib.blake2b(row.tobytes(), digest_size=16).digest() for row in rows}
