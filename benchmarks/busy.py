"""The default number of threads against one thread, beside other busy processes."""

from harness import Scoreboard, seconds  # isort: skip

import statistics
import subprocess
import sys
from contextlib import ExitStack

import srm
from srm.support.parallel import thread_count

sys.path.append(f"{sys.path[0]}/../examples")
import networks

WORKLOADS = {
    "sparse, 10,000 neurons": (lambda: networks.sparse_inhibitory(10_000), 3000),
    "Brunel with Poisson drive": (lambda: networks.brunel(poisson=True), 40),
}


def typical(network, span, rounds=5):
    """Return the median seconds with the default threads and with one. They take turns."""
    times = {None: [], 1: []}
    for _ in range(rounds):
        for threads, own in times.items():
            simulator = srm.Simulator(network, threads=threads)
            own.append(seconds(lambda simulator=simulator: simulator.run(span)))
    return map(statistics.median, times.values())


if __name__ == "__main__":
    with Scoreboard("Default threads on a busy machine") as board:
        for name, (build, span) in WORKLOADS.items():
            network = build()
            srm.simulate(network, duration=1)
            for per_core in (0, 0.5, 1, 2):
                with ExitStack() as stack:
                    for _ in range(round(per_core * thread_count(None))):
                        rival = subprocess.Popen([sys.executable, "-c", "while True: pass"])
                        stack.callback(rival.kill)
                    default, one = typical(network, span)
                board.within(f"{name}, {per_core} busy per core", default, "one thread", one, 1.5)
