"""Running a walk in tasks: on threads or other machines, and with fractions where floats doubt."""

import warnings
from collections.abc import Callable, Generator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from srm.errors import LimitError
from srm.regions.cells.domain import Domain, shadows
from srm.regions.cells.root import new_stack
from srm.regions.cells.tables import CROWDED, FINISHED, FULL, PAUSED, Leaves, Outcome, Trail
from srm.regions.problem import Problem, digests
from srm.regions.tasks import LAST_BUDGET, Method, Task
from srm.support.checks import Array
from srm.support.pinned import pin

MAX_DIMENSIONS = 256
MAX_SYNAPSES = 2**25
_LEAF_BYTES = 1 << 22  # of results per task
_SLOW_TASKS = 8  # with fractions, before the warning
_SLOW = (
    "this network has near-ties, such as 0.1 + 0.2 against 0.3. Their slivers count as regions, "
    "and need slow exact arithmetic; whole numbers or binary fractions give true ties"
)


class Found(NamedTuple):
    """What one task found, and what it left."""

    total: int  # cells
    patterns: set[bytes]  # digests, if the problem's patterns repeat
    maps: set[bytes]  # digests, if they were asked for
    cells: list[tuple[Array, Array, Array]]  # pattern, rows with their notes, and output forms
    rest: list[Task]


class Search:
    """A problem on a domain. It gives the distinct `maps` and the `cells` themselves if asked."""

    def __init__(
        self, problem: Problem, domain: Domain, maps: bool = False, cells: bool = False
    ) -> None:
        dimensions = len(domain.axes)
        if dimensions > MAX_DIMENSIONS or problem.synapse_count > MAX_SYNAPSES:
            raise LimitError(
                f"regions are listed in at most {MAX_DIMENSIONS} dimensions and for at most "
                f"{MAX_SYNAPSES:,} synapses; use a slice (through=), or sample_regions"
            )
        self.problem = problem
        self.domain = domain
        self.wants_maps = maps
        self.wants_cells = cells
        self.width = 1 + dimensions + problem.extra_width
        few_vertices = domain.bounded and 0 < dimensions <= 4 and not problem.extra_width
        method = Method.VERTICES if few_vertices else Method.SIMPLEX
        self.first = Task(method, slots=128 + 4 * problem.widest)

    @cached_property
    def new_net(self) -> Callable[[Task, int], Any]:
        return self.problem.tables(self.domain, self.wants_maps or self.wants_cells)

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self).copy()
        state.pop("new_net", None)  # each process builds its own
        return state

    def __call__(self, task: Task) -> Found:
        """Walk one task."""
        exact = task.method == Method.FRACTIONS
        cells, root = new_stack(self.domain, self.width, task.method, task.slots)
        slots = len(cells.rows)
        net = self.new_net(task, slots)
        trail = self._new_trail(task, slots)
        leaves = self._new_leaves(net, trail, exact)
        if exact:
            outcome = self.problem.walk.py_func(net, cells, root, trail, leaves)
        else:
            pinned_net = pin(net._replace(numbers=pin(net.numbers), shadows=pin(net.shadows)))
            outcome = self.problem.walk(pinned_net, pin(cells), root, pin(trail), pin(leaves))
        if self.problem.must_restart(task, outcome):
            again = task._replace(method=Method.FRACTIONS)
            return Found(total=0, patterns=set(), maps=set(), cells=[], rest=[again])
        return self._read(leaves, int(outcome.found), exact, self._rest(task, net, trail, outcome))

    def _new_trail(self, task: Task, slots: int) -> Trail:
        path = np.zeros(slots, np.uint8)
        path[: len(task.path)] = bytearray(task.path)
        budgets = {  # smaller for the slower methods, so that Ctrl-C is answered soon
            Method.VERTICES: task.budget,
            Method.SIMPLEX: task.budget // 32,
            Method.FRACTIONS: 16,
        }
        saved = np.zeros(slots, self.problem.place)
        return Trail(path=path, saved=saved, floor=task.floor, budget=budgets[task.method])

    def _new_leaves(self, net: Any, trail: Trail, exact: bool) -> Leaves:
        wants_patterns = self.wants_cells or self.problem.repeats
        pattern_size = self.problem.pattern_size(net) if wants_patterns else 0
        outputs = len(self.problem.outputs)
        leaf_bytes = pattern_size + 8 * outputs * self.width
        count = min(trail.budget, _LEAF_BYTES // leaf_bytes + 1)
        if not (pattern_size or self.wants_maps):
            count = 0
        # Maps are told apart by their shadows. With fractions, those are taken afterwards.
        forms = outputs if self.wants_cells or (self.wants_maps and exact) else 0
        form_shadows = outputs if self.wants_maps and not exact else 0
        rows = 2 * len(trail.path) + _LEAF_BYTES // 8 // self.width if self.wants_cells else 0
        return Leaves(
            patterns=np.empty((count, pattern_size), self.problem.pattern_type),
            maps=np.empty((count, forms, self.width), object if exact else np.float64),
            map_shadows=np.empty((count, form_shadows, self.width), np.int64),
            ends=np.zeros(count + 1, np.int64),
            rows=np.empty((rows, self.width + 1)),
        )

    def _read(self, leaves: Leaves, count: int, exact: bool, rest: list[Task]) -> Found:
        patterns, maps = leaves.patterns[:count], leaves.maps[:count]
        found = Found(total=count, patterns=set(), maps=set(), cells=[], rest=rest)
        if self.problem.repeats:
            found.patterns.update(self.problem.pattern_digests(patterns))
        if self.wants_maps:
            found.maps.update(digests(shadows(maps) if exact else leaves.map_shadows[:count]))
        if self.wants_cells:
            rows = np.split(leaves.rows, leaves.ends[1 : count + 1])
            found.cells.extend(zip(patterns, rows, maps.astype(float), strict=False))
        return found

    def _rest(self, task: Task, net: Any, trail: Trail, outcome: Outcome) -> list[Task]:
        """Return what remains of a task after its walk."""
        if outcome.ending == FINISHED:
            return []
        if outcome.ending == FULL:  # perhaps while it was still replaying the task's path
            path = trail.path[: max(outcome.depth, len(task.path))].tobytes()
            return [task._replace(path=path, slots=2 * task.slots)]
        stopped = task._replace(path=trail.path[: outcome.depth].tobytes())
        if outcome.ending == PAUSED:
            return [stopped._replace(budget=min(2 * task.budget, LAST_BUDGET))]
        method = Method.SIMPLEX if outcome.ending == CROWDED else Method.FRACTIONS
        branch = stopped._replace(method=method, floor=len(stopped.path))
        return [*stopped.after_branch(), self.problem.retry(branch, net, outcome)]


def explore(
    search: Search, submit: Any = None, workers: int = 1
) -> Generator[tuple[Found, float], None, None]:
    """Yield each task's result and the share done. `submit(task)` returns a future."""
    waiting = [search.first]
    running: dict[Future[Found], Task] = {}
    retried: list[Task] = []
    slow_tasks = 0
    try:
        while waiting or running:
            # The first task runs here, since it is often the only one.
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
                if task.forced is not None and not task.path:
                    if any(_covers(earlier, task) for earlier in retried):
                        continue
                    retried.append(task)
                if task.method == Method.FRACTIONS:
                    if slow_tasks == _SLOW_TASKS:
                        warnings.warn(_SLOW, stacklevel=3)
                    slow_tasks += 1
                waiting += task.halves() if submit and len(waiting) < 2 * workers else [task]
            waiting.sort(key=lambda task: task.share)
            left = sum(task.share for task in [*waiting, *running.values()])
            yield found, 1 - min(left, 1)
    finally:
        for future in running:
            future.cancel()


def _covers(earlier: Task, task: Task) -> bool:
    """Whether one task with a forced beginning finds every pattern that another would."""
    return (task.forced or b"").startswith(earlier.forced or b"") and task.slots <= earlier.slots
