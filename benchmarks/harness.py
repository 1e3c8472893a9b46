"""Timing and tables for the benchmarks. Import this first: it limits libraries to one thread.

Given --markdown, a benchmark also prints its table as Markdown, without the targets.
"""

import os

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

import contextlib
import multiprocessing
import platform
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.table import Table

QUICK = "--quick" in sys.argv
ARGUMENTS = [word for word in sys.argv[1:] if word not in ("--quick", "--markdown")]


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


def apart(function, *arguments):
    """Call a function in a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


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


class Row(NamedTuple):
    work: str
    ours: str
    peer: str = ""
    theirs: str = ""
    ratio: str = ""
    notes: str = ""
    target: str = ""  # with whether it was met; only the console shows it


class Scoreboard:
    """Rows of measurements, printed on leaving the `with` block.

    `libraries` names the distributions, besides NumPy and Numba, whose versions matter.
    """

    def __init__(self, title, libraries=()):
        self.title = title
        self.libraries = libraries
        self.rows = []

    def faster(self, work, ours, peer, theirs, target=None, notes=""):
        """Add two times, with how many times faster we are. Below 1, we are slower."""
        ratio = theirs / ours
        goal = judged(f"≥ {target}", ratio >= target) if target else ""
        text = f"{ratio:,.2f}x as fast"
        self.rows.append(Row(work, duration(ours), peer, duration(theirs), text, notes, goal))

    def within(self, work, ours, peer, theirs, target=None, notes=""):
        """Add two times, with ours as a multiple of theirs."""
        ratio = ours / theirs
        goal = judged(f"≤ {target}", ratio <= target) if target else ""
        text = f"{ratio:,.2f}x the time"
        self.rows.append(Row(work, duration(ours), peer, duration(theirs), text, notes, goal))

    def note(self, work, figure, target="", met=None, *, peer="", theirs="", notes=""):
        """Add a figure that has no ratio."""
        self.rows.append(Row(work, figure, peer, theirs, "", notes, judged(target, met)))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        header = [field.capitalize() for field in Row._fields]
        print_table(self.title, header, self.rows, self.libraries)


def judged(target, met):
    return target if met is None else f"{target}: {'met' if met else 'NOT MET'}"


def print_table(title, header, rows, libraries=()):
    """Print a table for the console, and with --markdown once more, without its targets."""
    table = Table(*header, title=title, box=None)
    for row in rows:
        table.add_row(*row)
    Console(width=200).print(table)
    if "--markdown" not in sys.argv:
        return
    shown = [k for k, name in enumerate(header) if name != "Target" and any(row[k] for row in rows)]
    print(f"\n## {title}\n\n{describe_machine(libraries)}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(row[k] for k in shown), "|")


def describe_machine(libraries):
    """Return the processor's name and the libraries' versions. It needs Linux."""
    processor = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", processor)
    parts = [name[1] if name else platform.machine()]
    parts += ["AVX-512"] if "avx512f" in processor else ["AVX2"] if "avx2" in processor else []
    parts.append(f"{len(os.sched_getaffinity(0))} cores")
    versions = [f"{own} {metadata.version(own)}" for own in ("numpy", "numba", *libraries)]
    return f"{', '.join(parts)}. Python {platform.python_version()}, {', '.join(versions)}."
