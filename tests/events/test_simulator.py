"""Long runs: chunks, threads, checkpoints, Ctrl-C, recording, and random connections."""

import itertools
import os
import signal
import threading
import time
import tracemalloc

import numpy as np
import pytest
from mixed import CURRENTS, INPUTS, busy_network, joined

import srm
from srm import connect


@pytest.mark.parametrize("least_delay", [0.5, 0.0])
@pytest.mark.parametrize("threads", [(1, 1), (2, 2), (1, 3)])
def test_chunks_threads_and_checkpoints_give_the_same_spikes(threads, least_delay, tmp_path):
    net = busy_network(least_delay=least_delay)
    whole = srm.simulate(net, INPUTS, 100, threads=1, currents=CURRENTS, seed=5)
    assert len(whole.spikes["cells"]) > 500 and len(whole.spikes["varied"]) > 20
    simulator = srm.Simulator(net, seed=5, threads=threads[0])
    runs = [simulator.run(0, INPUTS, currents=CURRENTS)]
    for k, (start, end) in enumerate(itertools.pairwise([0, 0.125, 7, 20, 33.5, 34, 71, 100])):
        runs.append(simulator.run(end - start))
        if k % 2:
            simulator.save(tmp_path / "state.srm")
            simulator = srm.Simulator.load(tmp_path / "state.srm", threads[1])
    assert joined(runs) == joined([whole])


def test_input_can_be_fed_as_the_run_goes():
    net, train = busy_network(), INPUTS["in"]
    simulator = srm.Simulator(net)
    pieces = [
        srm.Spikes(train.times[own], train.neurons[own]) for own in (slice(8), slice(8, None))
    ]
    runs = [simulator.run(50, {"in": piece}) for piece in pieces]
    assert joined(runs) == joined([srm.simulate(net, INPUTS, 100)])


def test_sampling_does_not_change_the_spikes():
    net, times = busy_network(), np.linspace(0, 50, 77)
    run = srm.simulate(net, INPUTS, 50, potentials={"cells": [0, 299]}, sample_times=times)
    assert joined([run]) == joined([srm.simulate(net, INPUTS, 50)])
    assert run.potentials["cells"].shape == (77, 2) and (run.potentials["cells"] <= 1).all()


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_answers_soon_and_the_run_can_go_on(threads):
    net = busy_network(2000)
    simulator = srm.Simulator(net, threads=threads)
    runs = [simulator.run(1, INPUTS)]
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    start = time.perf_counter()
    with pytest.raises(KeyboardInterrupt):
        simulator.run(1e7, record=["cells"])
    assert time.perf_counter() - start < 10
    runs += [simulator.interrupted, simulator.run(20)]
    whole = srm.simulate(net, INPUTS, simulator.time, record=["cells"])
    runs[0] = type(whole)(net, 0, 1, {"cells": runs[0].spikes["cells"]}, None, None)
    assert joined(runs) == joined([whole])


def test_chunked_runs_use_flat_memory():
    simulator = srm.Simulator(busy_network())
    tracemalloc.start()
    sizes = [simulator.run(2000) and tracemalloc.get_traced_memory()[0] for _ in range(12)]
    tracemalloc.stop()
    assert max(sizes[6:]) < 1.3 * max(sizes[:6])


def test_one_instant_may_hold_very_many_spikes():
    n = 40_000
    populations = {"in": srm.Input(n), "relay": srm.Neurons(n, 1), "sum": srm.Neurons(1, n - 0.5)}
    projections = [
        srm.Projection("in", "relay", connect.one_to_one(n), 1.0, srm.Step()),
        srm.Projection("relay", "sum", np.ones((1, n)), 0.0, srm.Step()),
    ]
    run = srm.simulate(srm.Network(populations, projections), {"in": np.ones(n)}, 5)
    assert run.spikes["sum"].times.tolist() == [2.0]


def test_spikes_export(tmp_path):
    import pandas as pd

    run = srm.simulate(
        srm.Network({"=cells": srm.LIF(2, 10, rest=[2, 3], reset=0, initial=0)}), {}, 30
    )
    spikes = run.spikes["=cells"]
    run.to_csv(tmp_path / "spikes.csv")
    table = pd.read_csv(tmp_path / "spikes.csv", converters={"time": float})
    assert table.time.tolist() == spikes.times.tolist() and set(table.population) == {"'=cells"}
    trains = run.to_neo().spiketrains
    assert trains[1].magnitude.tolist() == spikes.trains(2)[1].tolist()
    assert trains[1].t_stop.rescale("s").item() == 0.03


def test_random_connections():
    matrix = connect.fixed_in_degree(200, 200, 50, seed=1, loops=False)
    assert (matrix.sum(axis=1) == 50).all() and matrix.max() == 1 and not matrix.diagonal().any()
    assert matrix.sum(axis=0).std() == pytest.approx((200 * 0.25 * 0.75) ** 0.5, rel=0.2)
    first, again, other = (connect.by_probability(500, 400, 0.1, seed=s) for s in (1, 1, 2))
    assert first.nnz == pytest.approx(20_000, abs=600)
    assert (first != again).nnz == 0 and (first != other).nnz > 30_000
    assert connect.by_probability(10**6, 10**6, 1e-7, seed=0).nnz == pytest.approx(1e5, rel=0.02)
    with pytest.raises(srm.LimitError):
        connect.by_probability(10**6, 10**6, 0.5, seed=0)
