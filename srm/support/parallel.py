"""Running independent pieces of work on threads, a `concurrent.futures` executor, or Dask."""

import functools
import os
import pickle
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from srm.errors import InputError
from srm.support import checks
from srm.support.checks import Array

_LOAD = Path("/proc/loadavg")
_TASK_BYTES = 1 << 23  # the most input that one task carries to another process

Task = TypeVar("Task")
Result = TypeVar("Result")
Progress = Callable[[float], object]  # called with the share of the work that is done


def thread_count(threads: int | None) -> int:
    """Return `threads`, or by default the number of cores that this process may use."""
    if threads is not None:
        return checks.integer(threads, "threads")
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def idle_cores() -> int:
    """Return how many cores are free for this process right now, counting its own.

    Only Linux tells how many threads are running. Elsewhere, all cores count as free.
    """
    cores = thread_count(None)
    if sys.platform != "linux" or not _LOAD.exists():
        return cores
    running = int(_LOAD.read_text().split()[3].partition("/")[0])
    return max(min(cores, (os.cpu_count() or cores) - running + 1), 1)


@contextmanager
def insistent_interrupt() -> Iterator[None]:
    """Repeat a Ctrl-C that Python drops because it fell into a finaliser or a callback of LLVM."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    usual = sys.unraisablehook

    def repeat(dropped: Any) -> None:
        if dropped.exc_type is KeyboardInterrupt:
            threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()
        else:
            usual(dropped)

    sys.unraisablehook = repeat
    try:
        yield
    finally:
        sys.unraisablehook = usual


@contextmanager
def deferred_interrupt() -> Iterator[list[Any]]:
    """Hold Ctrl-C back until the block ends. The list that this yields then has an entry."""
    caught: list[Any] = []
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield caught
        return
    signal.signal(signal.SIGINT, lambda *details: caught.append(details))
    try:
        yield caught
    finally:
        signal.signal(signal.SIGINT, handler)
    if caught:
        handler(*caught[0])


class Workers(NamedTuple):
    """Whatever runs one function on many tasks."""

    submit: Callable[[Any], Future[Any]] | None  # starts a task; None if the caller should run it
    size: int  # how many tasks keep the workers busy


@contextmanager
def workers_for(
    function: Callable[[Any], Any], threads: int | None, executor: Any
) -> Iterator[Workers]:
    """Provide workers for a function: the executor's, or else threads of this process."""
    if executor is not None and threads is not None:
        raise InputError("choose either threads or an executor, which has its own workers")
    if executor is None:
        size = thread_count(threads)
        if size == 1:
            yield Workers(None, size)
        else:
            with ThreadPoolExecutor(size) as pool:
                yield _pool_workers(function, pool)
    elif hasattr(executor, "get_executor"):
        yield _dask_workers(function, executor)
    elif isinstance(executor, Executor):
        yield _pool_workers(function, executor)
    else:
        raise InputError(f"executor must be a Dask client or an Executor, not {executor!r}")


def _dask_workers(function: Callable[[Any], Any], client: Any) -> Workers:
    """Make the function a result on the cluster, on which every task depends.

    Dask copies a result once to each worker that needs it. If the workers that hold it die, Dask
    computes it again, which it could not do for scattered data.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # which advises scattering
        remote_function = client.submit(pickle.loads, pickle.dumps(function), pure=False)
    submit = functools.partial(client.get_executor(pure=False).submit, _call, remote_function)
    threads = max(sum(client.nthreads().values()), 1)
    return Workers(submit, size=2 * threads)  # so that no worker waits for its next task


def _pool_workers(function: Callable[[Any], Any], pool: Executor) -> Workers:
    size = getattr(pool, "_max_workers", None) or thread_count(None)
    if isinstance(pool, ThreadPoolExecutor):
        return Workers(lambda task: pool.submit(function, task), size)
    pickled = pickle.dumps(function)
    return Workers(lambda task: pool.submit(_call_pickled, pickled, task), size)


def _call(function: Callable[[Task], Result], task: Task) -> Result:
    return function(task)


# A process unpacks a function once, and so keeps the tables that it builds on its first task.
_unpickle_once = functools.lru_cache(maxsize=2)(pickle.loads)


def _call_pickled(function: bytes, task: Any) -> Any:
    return _unpickle_once(function)(task)


def map_in_order(
    work: Callable[[Task], Result], tasks: Iterable[Task], threads: int | None, executor: Any = None
) -> Iterator[Result]:
    """Yield each task's result."""
    with workers_for(work, threads, executor) as (submit, size):
        yield from _in_order(submit, tasks, size) if submit else map(work, tasks)


def _in_order(
    submit: Callable[[Task], Future[Result]], tasks: Iterable[Task], workers: int
) -> Iterator[Result]:
    """Yield each task's result. Few tasks are queued at a time, so Ctrl-C is answered soon."""
    queued: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            queued.append(submit(task))
            if len(queued) > 4 * workers:
                yield queued.popleft().result()
        while queued:
            yield queued.popleft().result()
    finally:
        for future in queued:
            future.cancel()


def wants_cuda(device: Any, given: Any, executor: Any, threads: int | None) -> bool:
    """Whether a call asks for a GPU: by `device`, or by passing tensors that are on one."""
    if device is not None and str(device) not in ("cpu", "cuda"):
        raise InputError(
            f"device must be 'cpu' or 'cuda', not {device!r}; tensors choose among GPUs"
        )
    if isinstance(given, Mapping):
        given = list(given.values())
    parts = given if isinstance(given, list | tuple) else [given]
    wanted = any(getattr(part, "is_cuda", False) for part in parts)
    if device is not None:
        wanted = str(device) == "cuda"
    if wanted + (executor is not None) + (threads is not None) > 1:
        raise InputError("choose one of threads, an executor and a GPU")
    return wanted


def check_progress(progress: Any) -> None:
    """Refuse a `progress` that cannot be called."""
    if progress is not None and not callable(progress):
        raise InputError("progress must be a function, which is called with the share done")


def run_in_chunks(
    work: Callable[[slice], object],
    count: int,
    chunk: int,
    threads: int | None,
    progress: Progress | None = None,
) -> None:
    """Call `work` on equal slices of range(count), none longer than `chunk`."""
    pieces = -(-count // chunk)
    slices = (slice(count * k // pieces, count * (k + 1) // pieces) for k in range(pieces))
    threads = max(min(thread_count(threads), pieces), 1)
    for _ in map_tasks(work, slices, pieces, threads, None, progress):
        pass


def map_tasks(
    function: Callable[[Any], Any],
    tasks: Iterable[Any],
    count: int,
    threads: int | None,
    executor: Any,
    progress: Progress | None,
) -> Iterator[Any]:
    """Yield the results of `count` tasks in order, and report the progress."""
    check_progress(progress)
    for done, result in enumerate(map_in_order(function, tasks, threads, executor), 1):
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
    sample_bytes = sum(batch[:1].nbytes for batch in batches.values()) + 1
    chunk = max(min(_TASK_BYTES // sample_bytes, count // 16), 1)
    starts = range(0, max(count, 1), chunk)
    tasks = ((k, {name: batch[k : k + chunk] for name, batch in batches.items()}) for k in starts)
    parts = map_tasks(function, tasks, len(starts), None, executor, progress)
    return list(map(np.concatenate, zip(*parts, strict=True)))
