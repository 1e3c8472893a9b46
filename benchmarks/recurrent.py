"""Recurrent networks against Brian2's C++ standalone mode and NEST's precise models.

In each comparison, both simulators get the same network and warm-up, and then simulate the same
three spans, one after another. The median span counts, and the firing rates must agree. Only the
run loops are timed, and every neuron's spikes are recorded. Brian2 steps by 0.1 ms. NEST gets the
longest step that rounds nothing, which is its fastest.

Name workloads as arguments to run only those; "million" is the million neurons. --quick leaves out
NEST and the million neurons.
"""

import math
import resource
import statistics
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from harness import ARGUMENTS, QUICK, Scoreboard, apart, seconds

# isort: split
import microcircuit
import numpy as np

import srm
import srm_hardware as hw

sys.path.append(f"{sys.path[0]}/../examples")
import networks

WARM_UP = 100  # ms
REPEATS = 3
RATE_TOLERANCE = 0.1  # relative; the networks are chaotic, and Brian2 rounds to its step


class Workload(NamedTuple):
    build: Callable  # returns the srm.Network
    span: float  # simulated ms of one repeat, against Brian2
    target: float | None = None  # how many times as fast as Brian2 we aim to be
    nest_span: float | None = None  # the same against NEST, which is too slow for long spans
    nest_target: float | None = None
    by_hand: Callable | None = None  # returns the network for Brian2, in place of the exporter
    two_threads: bool = False  # whether to time two threads against one


class Result(NamedTuple):
    cost: float  # seconds per simulated second
    rate: float  # Hz per neuron, after the warm-up


def cuba_by_hand():
    """CUBA as a user of Brian2 would write it, to show that the exporter costs Brian2 nothing."""
    import brian2

    equations = """
        dv/dt = (ge + gi - (v + 49)) / (20 * ms) : 1 (unless refractory)
        dge/dt = -ge / (5 * ms) : 1
        dgi/dt = -gi / (10 * ms) : 1
    """
    cells = brian2.NeuronGroup(
        4000, equations, "exact", threshold="v > -50", reset="v = -60", refractory=5 * brian2.ms
    )
    network = networks.cuba()
    cells.v = network.populations["cells"].initial
    objects = [cells, brian2.SpikeMonitor(cells)]
    for projection, effect in zip(network.projections, ("ge += 1.62", "gi -= 9"), strict=True):
        sources, targets = projection.weights.T.tocsr().nonzero()
        objects.append(brian2.Synapses(cells, cells, on_pre=effect, delay=1 * brian2.ms))
        objects[-1].connect(i=sources, j=targets)
    return brian2.Network(objects)


WORKLOADS = {
    "cuba": Workload(networks.cuba, span=3000, target=3, nest_span=1000, nest_target=30),
    "cuba-by-hand": Workload(networks.cuba, span=3000, by_hand=cuba_by_hand),
    "cuba-0.1ms": Workload(
        partial(networks.cuba, delay=0.1), span=3000, target=2, nest_span=1000, nest_target=20
    ),
    "cuba-random": Workload(
        partial(networks.cuba, random=True), span=3000, target=2, nest_span=1000, nest_target=15
    ),
    "brunel": Workload(
        networks.brunel, span=300, target=2, nest_span=30, nest_target=50, two_threads=True
    ),
    "brunel-poisson": Workload(
        partial(networks.brunel, poisson=True), span=300, target=2, nest_span=30, nest_target=50
    ),
    "sparse": Workload(
        networks.sparse_inhibitory,
        span=500,
        target=3,
        nest_span=100,
        nest_target=30,
        two_threads=True,
    ),
    "microcircuit": Workload(microcircuit.for_srm, span=300, by_hand=microcircuit.for_brian2),
}


def summarise(times, span, spikes, neurons):
    """`times` has each repeat's seconds, and `spikes` counts those of all repeats."""
    return Result(
        cost=1000 * statistics.median(times) / span, rate=1000 * spikes / neurons / (REPEATS * span)
    )


def neuron_count(network):
    return sum(network.populations[name].n for name in network.names(srm.LIF))


def time_srm(network, span, threads=1):
    simulator = srm.Simulator(network, threads=threads)
    advance = partial(simulator.run, record=network.names(srm.LIF))
    advance(WARM_UP)
    runs = []
    times = [seconds(lambda: runs.append(advance(span))) for _ in range(REPEATS)]
    spikes = sum(len(own) for run in runs for own in run.spikes.values())
    return summarise(times, span, spikes, neuron_count(network))


def time_brian2(workload):
    import brian2

    warnings.simplefilter("ignore", hw.RoundingWarning)
    brian2.set_device("cpp_standalone", build_on_run=False)
    brian2.seed(0)
    network = workload.by_hand() if workload.by_hand else hw.to_brian2(workload.build(), dt=0.1)
    network.run(WARM_UP * brian2.ms, namespace={})
    # The repeats are written in C++, since each `run` in Python would compile everything again.
    repeat = f"""
        {network.name}.run({workload.span / 1000}, NULL, 10.0);
        std::ofstream("times.txt", std::ios::app) << Network::_last_run_time << std::endl;
    """
    brian2.device.insert_code("main", repeat * REPEATS)
    monitors = [own for own in network.objects if isinstance(own, brian2.SpikeMonitor)]
    with tempfile.TemporaryDirectory() as folder:
        brian2.device.build(folder)
        times = np.loadtxt(Path(folder, "times.txt"))
        spikes = sum(np.count_nonzero(own.t[:] >= WARM_UP * brian2.ms) for own in monitors)
    return summarise(times, workload.span, spikes, sum(len(own.source) for own in monitors))


def time_nest(workload):
    import nest

    network = workload.build()
    exported = hw.to_nest(network)
    exported.run(WARM_UP)
    with nest.RunManager():  # which prepares once, outside the timing
        times = [seconds(lambda: nest.Run(workload.nest_span)) for _ in range(REPEATS)]
    spikes = sum(np.count_nonzero(own.times >= WARM_UP) for own in exported.spikes().values())
    return summarise(times, workload.nest_span, spikes, neuron_count(network))


def compare(board, name, workload):
    """Add a workload's rows, and return those whose firing rates disagree."""
    disagreements = []

    def add(work, span, ours, peer, theirs, target):
        notes = f"{REPEATS} × {span:,} ms; {ours.rate:.3g} Hz against {theirs.rate:.3g} Hz"
        board.faster(work, ours.cost, peer, theirs.cost, target, notes)
        print(*board.rows[-1], sep=" | ", file=sys.stderr)
        if not (ours.rate > 0 and math.isclose(ours.rate, theirs.rate, rel_tol=RATE_TOLERANCE)):
            disagreements.append(f"{work} against {peer}: {notes}")

    brian = apart(time_brian2, workload)
    network = workload.build()
    alone = time_srm(network, workload.span)
    peer = "Brian2 C++, by hand" if workload.by_hand else "Brian2 C++"
    add(name, workload.span, alone, peer, brian, workload.target)
    if workload.two_threads:
        paired = time_srm(network, workload.span, threads=2)
        add(f"{name}, two threads", workload.span, paired, "one thread", alone, 1.5)
    if workload.nest_span and not QUICK:
        ours, theirs = time_srm(network, workload.nest_span), apart(time_nest, workload)
        add(name, workload.nest_span, ours, "NEST precise", theirs, workload.nest_target)
    return disagreements


def cost_per_event(n):
    """Return the seconds per synaptic event of the sparse network, and the peak memory."""
    result = time_srm(networks.sparse_inhibitory(n), span=150)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return result.cost / (result.rate * n * 100), peak  # a spike reaches 100 neurons


def a_million_neurons(board):
    usual, _ = apart(cost_per_event, 100_000)
    large, peak = apart(cost_per_event, 1_000_000)
    board.within("a million neurons, per event", large, "100,000 neurons", usual, 3)
    board.note("a million neurons, memory", f"{peak / 1e9:.2f} GB", "< 4", peak < 4e9)


def main():
    names = ARGUMENTS or [*WORKLOADS] + ([] if QUICK else ["million"])
    if unknown := set(names) - {*WORKLOADS, "million"}:
        sys.exit(f"unknown workloads {sorted(unknown)}; choose from {[*WORKLOADS, 'million']}")
    srm.simulate(networks.cuba(), duration=1)  # so that no later process compiles
    disagreements = []
    title = "Recurrent networks: seconds per simulated second"
    with Scoreboard(title, ("brian2", "nest-simulator")) as board:
        for name in names:
            if name == "million":
                a_million_neurons(board)
            else:
                disagreements += compare(board, name, WORKLOADS[name])
    assert not disagreements, f"the firing rates disagree: {disagreements}"


if __name__ == "__main__":
    main()
