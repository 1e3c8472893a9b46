"""Running a walk in pieces: on threads or other machines, and with fractions where floats doubt."""

import hashlib
import itertools
import warnings
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from srm.errors import LimitError
from srm.regions.cells import tables
from srm.regions.cells.tables import MAX_VERTICES, NO_ROW, Cells, Leaves, Trail
from srm.regions.domain import Domain, fractions, shadows
from srm.support.checks import Array

MAX_DIMENSIONS = 256
MAX_SYNAPSES = 2**25
_TOLERANCE = 2.0**-34  # of a form's size: a smaller value is doubtful
_FIRST_BUDGET, _LAST_BUDGET = 1 << 12, 1 << 17  # cells per piece
_LEAF_BYTES = 1 << 22
_SLOW_PIECES = 8
_SLOW = (
    "this network has near-ties, such as 0.1 + 0.2 against 0.3. Their slivers count as regions, "
    "and need slow exact arithmetic; whole numbers or binary fractions give true ties"
)


class Method(Enum):
    """How cells are held. A piece moves on to the next method where one fails."""

    VERTICES, SIMPLEX, FRACTIONS = range(3)


class Task(NamedTuple):
    """The cells from `path` on, among those that share its first `floor` choices."""

    method: Method
    path: bytes = b""
    floor: int = 0
    forced: bytes = b""  # the beginning of a causal pattern
    slots: int = 128
    budget: int = _FIRST_BUDGET

    @property
    def share(self) -> float:
        """The share of the whole tree that is left, were the tree even."""
        later = sum(0.5 ** (k + 1) for k in range(self.floor, len(self.path)) if self.path[k])
        return 0.0 if self.forced else 0.5**self.floor - later

    def halves(self) -> list["Task"]:
        """Split off the largest branch that is still to come."""
        if (k := self.path.find(0, self.floor)) < 0:
            return [self]
        return [self._replace(path=self.path[:k] + b"\1", floor=k + 1), self._replace(floor=k + 1)]


class Found(NamedTuple):
    """What a piece of the walk found, and what it left."""

    total: int
    patterns: set[bytes]  # digests
    maps: set[bytes]
    cells: list[tuple[Array, Array, Array]]  # pattern, rows with their notes, and output forms
    rest: list[Task]


class Search:
    """A problem on a domain. It gives the distinct `maps` and the `cells` themselves if asked."""

    def __init__(
        self, problem: Any, domain: Domain, maps: bool = False, cells: bool = False
    ) -> None:
        dimensions = len(domain.axes)
        if dimensions > MAX_DIMENSIONS or problem.synapse_count > MAX_SYNAPSES:
            raise LimitError(
                f"regions are listed in at most {MAX_DIMENSIONS} dimensions and for at most "
                f"{MAX_SYNAPSES:,} synapses; use a slice (through=), or sample_regions"
            )
        self.problem, self.domain, self.maps, self.cells = problem, domain, maps, cells
        self.width, self.bounded = (
            1 + dimensions + problem.extra_width,
            bool((domain.finite == 2).all()),
        )
        small = self.bounded and 0 < dimensions <= 4 and not problem.extra_width
        self.first = Task(
            Method.VERTICES if small else Method.SIMPLEX, slots=128 + 4 * problem.widest
        )

    @cached_property
    def make_net(self) -> Any:
        return self.problem.tables(self.domain, self.maps or self.cells)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "make_net"}

    def __call__(self, task: Task) -> Found:
        """Walk one piece."""
        exact, problem = task.method == Method.FRACTIONS, self.problem
        kind = object if exact else np.float64
        net = self.make_net(fractions if exact else lambda values: values.astype(kind, copy=False))
        cells, root = _root(self.domain, self.width, task, self.bounded)
        path = np.zeros(len(cells.rows), np.uint8)
        path[: len(task.path)] = bytearray(task.path)
        budget = 16 if exact else task.budget >> (5 if task.method == Method.SIMPLEX else 0)
        trail = Trail(path, np.zeros((len(path), 5), np.int64), task.floor, budget)
        leaves, last = self._leaves(net, len(path), budget, exact), problem.widest
        if problem.repeats:
            peaks = {
                name: own._replace(peaks=np.zeros((len(path), self.width), own.peaks.dtype))
                for name in ("numbers", "shadows")
                for own in [getattr(net, name)]
            }
            net, last = net._replace(**peaks), np.array(bytearray(task.forced), bool)
        walk = problem.walk.py_func if exact else problem.walk
        ending, depth, count, place = walk(net, cells, root, trail, leaves, last)
        stop = task._replace(
            path=path[: max(depth, len(task.path) * (ending == tables.FULL))].tobytes()
        )
        if ending == tables.UNSURE and depth < len(task.path) and not problem.repeats:
            # The doubt lies before this piece's own cells, so only the method may change.
            return Found(0, set(), set(), [], [task._replace(method=Method.FRACTIONS)])
        forced = net.causal[: net.starts[place]].tobytes() if problem.repeats else None
        return Found(int(count), *self._read(leaves, count, exact), _rest(stop, ending, forced))

    def _leaves(self, net: Any, slots: int, budget: int, exact: bool) -> Leaves:
        size = self.problem.pattern_size(net) * (self.cells or self.problem.repeats)
        shape, kind = (len(self.problem.outputs), self.width), object if exact else np.float64
        count = min(budget, _LEAF_BYTES // (size + 8 * shape[0] * shape[1]) + 1) * bool(
            size or self.maps
        )
        return Leaves(
            np.empty((count, size), np.uint8 if self.problem.repeats else np.int32),
            np.empty((count, shape[0] * (self.cells or (self.maps and exact)), shape[1]), kind),
            np.empty((count, shape[0] * (self.maps and not exact), shape[1]), np.int64),
            np.zeros(count + 1, np.int64),
            np.empty((self.cells * (2 * slots + _LEAF_BYTES // 8 // self.width), self.width + 1)),
        )

    def _read(
        self, leaves: Leaves, count: int, exact: bool
    ) -> tuple[set[bytes], set[bytes], list[Any]]:
        patterns, maps = leaves.patterns[:count], leaves.maps[:count]
        residues = shadows(maps) if exact and self.maps else leaves.map_shadows[:count]
        rows = np.split(leaves.rows, leaves.ends[1 : count + 1]) if self.cells else []
        return (
            digests(np.packbits(patterns, axis=1)) if self.problem.repeats else set(),
            digests(residues) if self.maps else set(),
            list(zip(patterns, rows, maps.astype(float), strict=False)),
        )


def digests(rows: Array) -> set[bytes]:
    """Return the distinct rows, each as at most 16 bytes."""
    if len(rows) and rows[0].nbytes <= 16:
        return set(
            np.ascontiguousarray(rows)
            .reshape(len(rows), -1)
            .view(f"V{rows[0].nbytes}")
            .ravel()
            .tolist()
        )
    return {hashlib.blake2b(row.tobytes(), digest_size=16).digest() for row in rows}


def _rest(stop: Task, ending: int, forced: bytes | None) -> list[Task]:
    """Return what remains after a walk that ended at `stop`."""
    if ending == tables.FINISHED:
        return []
    if ending == tables.PAUSED:
        return [stop._replace(budget=min(2 * stop.budget, _LAST_BUDGET))]
    if ending == tables.FULL:
        return [stop._replace(slots=2 * stop.slots)]
    method = Method.SIMPLEX if ending == tables.CROWDED else Method.FRACTIONS
    harder = stop._replace(method=method, floor=len(stop.path))
    if forced is not None:  # a spiking walk's choices depend on its rounding, but patterns do not
        harder = harder._replace(path=b"", floor=0, forced=forced)
    k = stop.path.rfind(0, stop.floor)
    return [harder] if k < 0 else [stop._replace(path=stop.path[:k] + b"\1"), harder]


def _root(domain: Domain, width: int, task: Task, bounded: bool) -> tuple[Cells, int]:
    """Return a stack whose first slots are the domain's faces, and the last of those."""
    exact, by_vertices = task.method == Method.FRACTIONS, task.method == Method.VERTICES
    kind, unit = object if exact else np.float64, np.eye(width, dtype=np.int64)
    lows, highs = (1 + np.flatnonzero(domain.finite >= ends) for ends in (1, 2))
    faces = np.vstack([unit[lows], unit[0] - unit[highs], unit[0]])
    slots, root, columns = (
        len(faces) + task.slots,
        len(faces) - 1,
        MAX_VERTICES if by_vertices else width,
    )
    cells = Cells(
        np.zeros((slots, width), kind),
        np.zeros((slots, width), np.int64),
        np.ones(slots),
        np.arange(slots) - 1,
        np.full((slots, 2), NO_ROW),
        np.zeros((slots, width, columns), kind),
        np.empty((slots, columns), np.int64),
        np.zeros((slots, 2), np.int64),
        np.zeros(slots),
        np.zeros((2, columns), kind),
        np.zeros((max(width, MAX_VERTICES) + 2, width), np.int64),
        np.zeros(2, np.int64),
        by_vertices,
        bounded,
        0.0 if exact else _TOLERANCE,
    )
    cells.rows[: len(faces)], cells.shadows[: len(faces)] = faces.tolist(), shadows(faces * 1.0)
    if by_vertices:
        corners = np.array(list(itertools.product((0, 1), repeat=width - 1)))
        cells.frames[root, 1:, : len(corners)] = corners.T
        cells.counts[:root, 1], cells.counts[root, 0] = 1 << np.arange(root), len(corners)
        cells.tight[root, : len(corners)] = (
            np.hstack([1 - corners, corners]) @ cells.counts[:root, 1]
        )
    else:
        cells.frames[root], cells.tight[root] = fractions(unit * 1.0) if exact else unit, NO_ROW
        cells.tight[root, lows] = np.arange(len(lows))
    return cells, root


def explore(
    search: Search, submit: Any = None, workers: int = 1
) -> Generator[tuple[Found, float], None, None]:
    """Yield each piece's result and the share done. `submit(task)` returns a future."""
    waiting, redone = [search.first], set[tuple[bytes, int]]()
    slow_pieces = itertools.count()
    running: dict[Future[Found], Task] = {}
    try:
        while waiting or running:
            while submit and waiting and len(running) < workers and waiting[-1] is not search.first:
                task = waiting.pop()
                running[submit(task)] = task
            if running:
                done = wait(running, return_when=FIRST_COMPLETED).done.pop()
                del running[done]
                found = done.result()
            else:
                found = search(waiting.pop())
            for task in found.rest:
                if search.problem.repeats and task.method == Method.FRACTIONS and not task.path:
                    if any(
                        task.forced.startswith(other) and task.slots <= slots
                        for other, slots in redone
                    ):
                        continue
                    redone.add((task.forced, task.slots))
                if task.method == Method.FRACTIONS and next(slow_pieces) == _SLOW_PIECES:
                    warnings.warn(_SLOW, stacklevel=3)
                waiting += task.halves() if submit and len(waiting) < 2 * workers else [task]
            waiting.sort(key=lambda task: task.share)
            yield found, 1 - min(sum(task.share for task in [*waiting, *running.values()]), 1)
    finally:
        for future in running:
            future.cancel()
