"""Every public feature at a small size, a usual one and ten times that: time, memory and growth.

Each row runs in a process of its own, on one thread. Growth is the last time over the usual one, so
10 is linear. Name parts of row titles as arguments to run only those.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import ARGUMENTS, added_memory, apart, duration, print_table, race, seconds

# isort: split
import numpy as np
from workloads import COMMANDS, FEATURES

SIZES = (0.01, 1, 10)
PEAK = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"


def measure(title):
    """Return the time at each size, the last memory, and the peer's time at the usual size."""
    times, peer = [], None
    with tempfile.TemporaryDirectory() as folder:
        for size in SIZES:
            work = FEATURES[title](size, np.random.default_rng(0), Path(folder))
            work, *rival = work if isinstance(work, tuple) else [work]
            memory = added_memory(work)
            times.append(min(seconds(work) for _ in range(1 if size > 1 else 3)))
            peer = race(*rival, rounds=2)[0] if rival and size == 1 else peer
    return times, memory, peer


def run_python(code, folder=None, **variables):
    """Return a new interpreter's time and peak memory."""
    command, reports = [sys.executable, "-c", f"{PEAK}\n{code}"], []
    options = {"cwd": folder, "env": os.environ | variables, "check": True}
    time = seconds(lambda: reports.append(subprocess.run(command, capture_output=True, **options)))
    return time, 1024 * int(reports[0].stdout.split(b"VmHWM:")[1].split()[0])


def measure_command(title):
    with tempfile.TemporaryDirectory() as folder:
        results = []
        for size in (SIZES[0], *SIZES):
            line = COMMANDS[title](size, np.random.default_rng(0), Path(folder))
            code = f"import sys, srm_cli; sys.argv[1:] = {line.split()}; srm_cli.main()"
            results.append(run_python(code, folder))
    return [time for time, _ in results[1:]], results[-1][1], None


def start_up():
    """Yield rows for importing, and for each compiled part's first run with and without a cache."""
    yield "import srm", *run_python("import srm")
    calls = {
        "first_spikes": "srm.theorems.minimum(3)([[0, 1, 2]])",
        "simulate": "srm.simulate(srm.Network({'a': srm.LIF(1, 1)}), duration=1)",
        "count_regions": "srm.count_regions(srm.theorems.minimum(3))",
    }
    for name, call in calls.items():
        with tempfile.TemporaryDirectory() as cache:
            for state in ("compiling", "cached"):
                yield f"{name}, {state}", *run_python(f"import srm; {call}", NUMBA_CACHE_DIR=cache)


def main():
    def chosen(titles):
        return [title for title in titles if any(part in title for part in ARGUMENTS or [""])]

    rows = []
    for title in chosen([*FEATURES, *COMMANDS]):
        times, memory, peer = apart(measure if title in FEATURES else measure_command, title)
        against = f"{peer / times[1]:.2f}x" if peer else ""
        rows.append(
            [
                title,
                *map(duration, times),
                f"{times[2] / times[1]:.1f}",
                f"{memory / 1e6:.0f}",
                against,
            ]
        )
        print(*rows[-1], sep=" | ", file=sys.stderr)
    for title, time, memory in start_up() if chosen(["start-up"]) else ():
        rows.append([title, duration(time), "", "", "", f"{memory / 1e6:.0f}", ""])
    header = ["Feature", "Small", "Usual", "Ten times", "Growth", "MB", "As fast as the peer"]
    print_table("Every feature", header, rows, ("torch",))


if __name__ == "__main__":
    main()
