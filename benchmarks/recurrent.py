"""Recurrent networks against Brian2's C++ standalone mode and NEST's precise models.

The peers get our connectivity through the exporters, and only their run loops are timed.
NEST gets the longest step that rounds nothing, which is its fastest, and not its usual 0.1 ms. Name
workloads as arguments to run only those; --quick leaves out NEST and the million neurons.
"""

import resource
import sys
import tempfile
import warnings
from functools import partial

from harness import Scoreboard, apart, duration, seconds

import srm
import srm_hardware as hw

sys.path.append(f"{sys.path[0]}/../examples")
import networks

# The network, the simulated ms (and for NEST), and the targets against Brian2 and NEST.
WORKLOADS = {
    "cuba": (networks.cuba, {}, 5000, 1000, 3, 30),
    "cuba-0.1ms": (networks.cuba, {"delay": 0.1}, 5000, 1000, 2, 20),
    "cuba-random": (networks.cuba, {"random": True}, 5000, 1000, 2, 15),
    "brunel": (networks.brunel, {}, 1000, 100, 2, 50),
    "brunel-poisson": (networks.brunel, {"poisson": True}, 1000, 100, 2, 50),
    "sparse": (networks.sparse_inhibitory, {}, 1000, 300, 3, 30),
}


def ours(network, span, threads=1):
    """Return the best seconds per simulated second."""
    runs = (srm.Simulator(network, threads=threads) for _ in range(3))
    return min(seconds(lambda run=run: run.run(span)) for run in runs) * 1000 / span


def time_brian2(name):
    import brian2

    build, settings, span = WORKLOADS[name][:3]
    warnings.simplefilter("ignore", hw.RoundingWarning)
    with tempfile.TemporaryDirectory() as folder:
        brian2.set_device("cpp_standalone", directory=folder)
        hw.to_brian2(build(**settings), dt=0.1).run(span * brian2.ms)
        times = [brian2.device._last_run_time]
        for _ in range(2):
            brian2.device.run()
            times.append(brian2.device._last_run_time)
    return min(times) * 1000 / span


def time_nest(name, resolution=None):
    import nest

    build, settings, _, span = WORKLOADS[name][:4]
    exported = hw.to_nest(build(**settings), resolution=resolution)
    exported.run(exported.resolution)  # which sorts the connections
    return seconds(lambda: nest.Simulate(span)) * 1000 / span


def cost_per_event(n):
    """Return the seconds per synaptic event of the sparse network, and the peak memory."""
    simulator = srm.Simulator(networks.sparse_inhibitory(n), threads=1)
    simulator.run(100)
    runs = []
    elapsed = seconds(lambda: runs.append(simulator.run(500)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return elapsed / (100 * len(runs[0].spikes["cells"])), peak


def main():
    quick = "--quick" in sys.argv
    srm.simulate(networks.cuba(), duration=1)
    with Scoreboard("Recurrent networks: seconds per simulated second") as board:
        if not quick:
            (usual, _), (large, peak) = (apart(cost_per_event, n) for n in (100_000, 1_000_000))
            board.within("a million neurons, per event", large, "100,000", usual, 3)
            board.note("a million neurons, memory", f"{peak / 1e9:.2f} GB", "< 4", peak < 4e9)
        for name in [name for name in sys.argv if name in WORKLOADS] or WORKLOADS:
            build, settings, span, _, brian_target, nest_target = WORKLOADS[name]
            brian = apart(time_brian2, name)
            network = build(**settings)
            alone = ours(network, span)
            board.faster(name, alone, "Brian2 C++", brian, brian_target)
            if name in ("brunel", "sparse"):
                board.faster(f"{name}, two threads", ours(network, span, 2), "one", alone, 1.5)
            if not quick:
                board.faster(name, alone, "NEST precise", apart(time_nest, name), nest_target)
            if not quick and name in ("cuba", "cuba-random"):
                usual = apart(partial(time_nest, resolution=0.1), name)
                board.faster(name, alone, "NEST at 0.1 ms", usual)
            print(name, duration(alone), file=sys.stderr)


if __name__ == "__main__":
    main()
