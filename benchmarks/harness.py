"""Timing and tables for the benchmarks. Import this first: it limits libraries to one thread."""

import os

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

import contextlib
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from rich.console import Console
from rich.table import Table


def race(*contenders, rounds=7, least=0.05):
    """Return each contender's best seconds per call. They take turns, so noise hits all alike."""
    repeats = []
    for contender in contenders:
        contender()
        repeats.append(max(1, int(least / seconds(contender))))
    times = [
        [seconds(c, n) for c, n in zip(contenders, repeats, strict=True)] for _ in range(rounds)
    ]
    return [min(column) for column in zip(*times, strict=True)]


def seconds(work, repeats=1):
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    return (time.perf_counter() - start) / repeats


def apart(function, argument):
    """Call a function in a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, argument).result()


def added_memory(work):
    """Return the bytes by which work raises this process's peak of memory. It needs Linux."""

    def kilobytes(key):
        return int(Path("/proc/self/status").read_text().split(f"{key}:")[1].split()[0])

    with contextlib.suppress(OSError):  # else an earlier peak counts too
        Path("/proc/self/clear_refs").write_text("5")
    before = kilobytes("VmRSS")
    work()
    return 1024 * (kilobytes("VmHWM") - before)


def duration(value):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if value >= size:
            return f"{value / size:.3g} {unit}"
    return f"{value * 1e9:.3g} ns"


class Scoreboard:
    """Rows of measured ratios beside their targets, printed on leaving the `with` block."""

    def __init__(self, title):
        self.table = Table(
            "Work", "Ours", "Against", "Theirs", "Ratio", "Target", "", title=title, box=None
        )

    def faster(self, work, ours, peer, theirs, target=None):
        met = target and theirs / ours >= target
        self._add(work, ours, peer, theirs, f"{theirs / ours:,.2f}x faster", "≥", target, met)

    def within(self, work, ours, peer, theirs, target=None):
        met = target and ours / theirs <= target
        self._add(work, ours, peer, theirs, f"{ours / theirs:,.2f}x the time", "≤", target, met)

    def note(self, work, figure, target="", met=None):
        self.table.add_row(work, figure, "", "", "", target, _verdict(met))

    def _add(self, work, ours, peer, theirs, ratio, sign, target, met):
        goal = f"{sign} {target}" if target else ""
        self.table.add_row(work, duration(ours), peer, duration(theirs), ratio, goal, _verdict(met))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        Console(width=150).print(self.table)


def _verdict(met):
    return "" if met is None else "met" if met else "NOT MET"
