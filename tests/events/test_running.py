"""A simulation among other things: errors, forks, busy threads, and many populations."""

import copy
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from collections import deque

import numpy as np
import pytest
from mixed import INPUTS, busy_network, joined

import srm
from srm._events import scheduler
from srm.support.parallel import insistent_interrupt


@pytest.mark.parametrize("least_delay", [0.5, 0.0])
@pytest.mark.parametrize("threads", [1, 2])
def test_an_error_in_progress_leaves_the_simulator_usable(threads, least_delay):
    net = busy_network(least_delay=least_delay)
    simulator = srm.Simulator(net, threads=threads)
    with pytest.raises(ZeroDivisionError):
        simulator.run(1e7, INPUTS, progress=lambda share: 1 / 0)
    runs = [simulator.interrupted, simulator.run(20)]
    assert joined(runs) == joined([srm.simulate(net, INPUTS, simulator.time)])


def test_too_many_spikes_lose_none():
    net = busy_network()
    simulator = srm.Simulator(net)
    with pytest.raises(srm.LimitError, match="more than 100 spikes"):
        simulator.run(1e7, max_spikes=100, record="cells")
    runs = [simulator.interrupted, simulator.run(20)]
    assert joined(runs) == joined([srm.simulate(net, None, simulator.time, record="cells")])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_simulator_goes_on():
    simulator, context = (
        srm.Simulator(busy_network(), threads=2),
        multiprocessing.get_context("fork"),
    )
    simulator.run(10)
    results = context.Queue()
    child = context.Process(target=lambda: results.put(joined([simulator.run(30)])), daemon=True)
    child.start()
    assert results.get(timeout=60) == joined([simulator.run(30)])


def test_a_copied_simulator_goes_on_by_itself():
    simulator = srm.Simulator(busy_network(), threads=2)
    simulator.run(10)
    twin = copy.deepcopy(simulator)
    assert joined([twin.run(30)]) == joined([simulator.run(30)])


@pytest.mark.parametrize("failing", [0, 1], ids=["leader", "helper"])
def test_one_thread_failing_does_not_hang_the_other(failing, monkeypatch):
    simulator, advance = srm.Simulator(busy_network(), threads=2), scheduler.advance
    simulator.run(0)
    left = threading.Event()

    def fail(traffic, probes, stop, board, thread):
        if thread == failing:
            time.sleep(0.01)
            raise MemoryError
        time.sleep(0.05)
        advance(traffic, probes, stop, board, thread)
        left.set()

    monkeypatch.setattr(scheduler, "advance", fail)
    with pytest.raises(MemoryError):
        simulator.run(50)
    assert left.wait(30)


def test_the_leader_does_the_share_of_a_helper_that_never_runs(monkeypatch):
    net, advance = busy_network(), scheduler.advance
    expected = joined([srm.simulate(net, INPUTS, 50, threads=1)])
    monkeypatch.setattr(scheduler, "advance", lambda *given: given[-1] or advance(*given))
    assert joined([srm.simulate(net, INPUTS, 50, threads=3)]) == expected


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_ends_the_first_compilation(tmp_path):
    program = """
import signal, srm
signal.signal(signal.SIGINT, signal.default_int_handler)
simulator = srm.Simulator(srm.Network({"c": srm.LIF(40, 10)}))
print(flush=True)
simulator.run(20)"""
    options = {"env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, "text": True}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **options, **pipes) as child:
        child.stdout.readline()
        time.sleep(0.5)
        child.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in child.stderr.read()
    assert not list(tmp_path.rglob("scheduler.advance*"))  # it ended before that was compiled


def test_a_ctrl_c_that_falls_into_a_finaliser_is_repeated():
    class Interrupted:
        def __del__(self):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), insistent_interrupt():
        Interrupted()
        for _ in range(500):
            time.sleep(0.01)


def test_a_small_population_takes_little_memory():
    count = 500
    cells = {"0": srm.Input(4)} | {str(k + 1): srm.Neurons(4, 1.0) for k in range(count)}
    net = srm.Network(cells, [srm.Projection(str(k), str(k + 1), np.eye(4)) for k in range(count)])
    srm.simulate(net, {"0": np.zeros(4)}, 1)
    tracemalloc.start()
    run = srm.simulate(net, {"0": np.zeros(4)}, count + 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert run.spikes[str(count)].times.tolist() == [count] * 4 and peak < 30_000 * count


@pytest.mark.parametrize("duration", [200, 1e9, 1e30])
def test_a_burst_is_no_runaway_however_long_the_run(duration):
    pulse = srm.Projection("i", "c", [[2.0]], 0.0, srm.PiecewiseLinear([0, 100], [1, 1]))
    net = srm.Network({"i": srm.Clock([5.0]), "c": srm.Neurons(1, 1.0, refractory=0.1)}, [pulse])
    assert len(srm.simulate(net, duration=duration).spikes["c"]) == 1001


def test_unknown_arguments_and_wrong_units_are_named():
    net = srm.Network({"cell": srm.LIF(1, 10)})
    ms = pytest.importorskip("quantities").ms
    for call, cause in [
        (lambda: srm.simulate(net, duration=1, dt=0.1), "no argument 'dt'"),
        (lambda: srm.simulate_many(net, [{"sed": 1}], duration=1), "no argument 'sed'"),
        (lambda: srm.simulate_many(net, [{"threads": 1}], duration=1), "one thread"),
        (lambda: srm.simulate(net, duration=1).to_neo("mV"), "one of time"),
        (lambda: srm.Clock(deque([1 * ms])), "has a unit"),
    ]:
        with pytest.raises(srm.InputError, match=cause):
            call()
