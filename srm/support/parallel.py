"""Running independent pieces of work on threads."""

import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from srm.errors import InputError
from srm.support import checks

_LOAD = Path("/proc/loadavg")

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


def map_in_order(
    work: Callable[[Task], Result], tasks: Iterable[Task], threads: int
) -> Iterator[Result]:
    """Yield each task's result."""
    if threads == 1:
        yield from map(work, tasks)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from in_order(lambda task: pool.submit(work, task), tasks, threads)


def in_order(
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
    check_progress(progress)
    pieces = -(-count // chunk)
    slices = (slice(count * k // pieces, count * (k + 1) // pieces) for k in range(pieces))
    threads = max(min(thread_count(threads), pieces), 1)
    for done, _ in enumerate(map_in_order(work, slices, threads), 1):
        if progress:
            progress(done / pieces)
