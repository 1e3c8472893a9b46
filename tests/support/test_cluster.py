"""Work on a real local Dask cluster and on a process pool gives the results of one process."""

import functools
import itertools
import json
import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import programs
import pytest
from distributed import Client, LocalCluster
from layered import relu, spiking
from mixed import busy_network, joined

import srm
from srm.support.parallel import map_tasks


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module", params=["dask", "processes", "threads"])
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("client")
        return
    spawn = multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(2, spawn)
        if request.param == "processes"
        else ThreadPoolExecutor(2) as pool
    ):
        yield pool


def many_regions():
    rng = np.random.default_rng(0)
    return relu(
        [(rng.normal(size=(n, m)), rng.normal(0, 0.3, n)) for m, n in [(3, 48), (48, 48), (48, 1)]]
    )


def test_datasets(executor):
    model, x = programs.converted("residual")
    np.testing.assert_allclose(model(x, executor=executor), model(x), rtol=0, atol=1e-13)
    with pytest.raises(srm.WindowError, match="sample 299") as refusal:
        model(np.vstack([x[:-1], x[-1:] + 5]), executor=executor)
    assert refusal.value.samples == (299,)
    net, times = programs.single_spike_network()
    theirs, ours = (srm.first_spikes(net, {"in": times}, executor=own) for own in (executor, None))
    np.testing.assert_allclose(theirs["out"], ours["out"], rtol=1e-13)


def test_sweeps(executor):
    net = busy_network()
    variants = [{"seed": 1}, {"seed": 2}, {"seed": 2, "parameters": {"cells": {"threshold": 0.95}}}]
    runs = srm.simulate_many(net, variants, executor=executor, duration=50)
    for run, seed in zip(runs, (1, 2, 2), strict=True):
        assert joined([run]) == joined([srm.simulate(run.network, duration=50, seed=seed)])
    assert runs[2].rate("cells") > runs[1].rate("cells") != runs[0].rate("cells")


def test_regions(executor):
    for thing in (many_regions(), spiking([(np.ones((1, 11)), 0.0, 1.0)])):
        assert srm.count_regions(thing, executor=executor) == srm.count_regions(thing, threads=1)


def test_a_worker_unpacks_the_function_once(executor):
    counter = functools.partial(next, itertools.count())  # unpacking it again would restart it
    counts = list(map_tasks(counter, range(40), 40, None, executor, None))
    assert counts.count(0) <= 2


def test_a_killed_worker_changes_nothing(client):
    def kill_once(share):
        if share > 0.2 and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    model, x = programs.converted("deep")
    for work in (
        lambda **own: model(x, **own).tolist(),
        lambda **own: srm.count_regions(many_regions(), **own),
    ):
        client.wait_for_workers(2)
        victims = list(client.run(os.getpid, on_error="ignore").values())[:1]
        assert work(executor=client, progress=kill_once) == work() and not victims


def test_commands_take_a_scheduler(client, command):
    model, x = programs.converted("deep")
    srm.save(model, "model.srm"), srm.save(busy_network(), "net.srm"), np.save("x.npy", x)
    for line in (
        "run model.srm x.npy",
        "simulate net.srm --duration 20 --seeds 2",
        "regions model.srm --box 0 0.3",
    ):
        here, there = (
            command(f"{line} --json{more}")
            for more in ("", f" --scheduler {client.scheduler.address}")
        )
        assert there[0] == 0 and json.loads(here[1]) == json.loads(there[1])
