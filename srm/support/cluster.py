"""Running one function on many tasks: on threads, a `concurrent.futures` executor, or Dask."""

import pickle
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future, InvalidStateError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from srm.errors import InputError
from srm.support.checks import Array
from srm.support.parallel import Progress, check_progress, in_order, thread_count

_TASK_BYTES = 1 << 23
_KEPT = 4  # functions that a worker holds on to
_held: dict[str, Callable[[Any], Any]] = {}  # on a worker


class Workers(NamedTuple):
    """`submit(task)` returns a future. It is None if the caller should do the work itself."""

    submit: Callable[[Any], Future[Any]] | None
    size: int


@contextmanager
def workers_for(
    function: Callable[[Any], Any], threads: int | None, executor: Any
) -> Iterator[Workers]:
    """Provide workers for a function. Other processes receive it once each, not with each task."""
    if executor is not None and threads is not None:
        raise InputError("choose either threads or an executor, which has its own workers")
    if executor is None:
        size = thread_count(threads)
        with ThreadPoolExecutor(size) as pool:
            yield Workers((lambda task: pool.submit(function, task)) if size > 1 else None, size)
    elif hasattr(executor, "get_executor"):  # a Dask client
        with warnings.catch_warnings():
            # Unlike scattered data, a task's result is made again if its workers die.
            warnings.filterwarnings("ignore", "Sending large graph")
            payload = executor.submit(bytes, pickle.dumps(function), pure=False)
        submit = partial(executor.get_executor(pure=False).submit, _call, uuid.uuid4().hex, payload)
        yield Workers(submit, 2 * max(sum(executor.nthreads().values()), 1))
    elif isinstance(executor, Executor):
        size = getattr(executor, "_max_workers", None) or thread_count(None)
        if isinstance(executor, ThreadPoolExecutor):
            yield Workers(lambda task: executor.submit(function, task), size)
        else:
            yield Workers(_Courier(executor, pickle.dumps(function)).submit, size)
    else:
        raise InputError(f"executor must be a Dask client or an Executor, not {executor!r}")


def map_tasks(
    function: Callable[[Any], Any],
    tasks: Iterable[Any],
    count: int,
    threads: int | None,
    executor: Any,
    progress: Progress | None,
) -> Iterator[Any]:
    """Yield the results of `count` tasks, in order."""
    check_progress(progress)
    with workers_for(function, threads, executor) as (submit, size):
        results = in_order(submit, tasks, size) if submit else map(function, tasks)
        for done, result in enumerate(results, 1):
            if progress:
                progress(done / count)
            yield result


def map_batches(
    function: Callable[[Any], list[Array]],
    batches: Mapping[str, Array],
    count: int,
    executor: Any,
    progress: Progress | None,
) -> list[Array]:
    """Call a function on (first sample, part of each batch) elsewhere, and join its results."""
    size = sum(batch[:1].nbytes for batch in batches.values()) + 1
    chunk = max(min(_TASK_BYTES // size, count // 16), 1)
    starts = range(0, max(count, 1), chunk)
    tasks = ((k, {name: batch[k : k + chunk] for name, batch in batches.items()}) for k in starts)
    parts = map_tasks(function, tasks, len(starts), None, executor, progress)
    return list(map(np.concatenate, zip(*parts, strict=True)))


class _NotHeld(Exception):
    """The worker does not have the function yet."""


def _call(key: str, payload: bytes | None, task: Any) -> Any:
    if (function := _held.get(key)) is None:
        if payload is None:
            raise _NotHeld
        function = _held[key] = pickle.loads(payload)
        for old in list(_held)[:-_KEPT]:
            _held.pop(old, None)
    return function(task)


class _Courier:
    """Sends a task by itself, and again with the function to a worker that lacks that."""

    def __init__(self, executor: Executor, payload: bytes) -> None:
        self.executor, self.payload, self.key = executor, payload, uuid.uuid4().hex

    def submit(self, task: Any) -> Future[Any]:
        result: Future[Any] = Future()

        def send(payload: bytes | None) -> None:
            self.executor.submit(_call, self.key, payload, task).add_done_callback(finish)

        def settle(attempt: Future[Any]) -> None:
            try:
                result.set_result(attempt.result())
            except _NotHeld:
                send(self.payload)

        def finish(attempt: Future[Any]) -> None:
            try:
                settle(attempt)
            except BaseException as error:
                with suppress(InvalidStateError):  # the result was cancelled
                    result.set_exception(error)

        send(None)
        return result
