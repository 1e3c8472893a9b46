"""Rasters, events, camera files, batches of recordings, readouts and metrics."""

import numpy as np
import pytest
import torch
from scipy import sparse

import srm

EVENTS = np.array(
    [(3, 1, 0, 999), (0, 2, 1, 1000), (3, 1, 0, 1000), (1, 0, 1, 2500)],
    [("x", "u1"), ("y", "u1"), ("p", "?"), ("t", "u4")],
)


def small_network(rng):
    cells = {
        "in": srm.Input(7),
        "hidden": srm.Stepped(5, 0.1, rng.uniform(0.5, 1, 5), synaptic_decay=0.5, bias=0.02),
        "out": srm.Stepped(3, 0.1, 0.9, np.inf),
    }
    wires = [
        ("in", "hidden", rng.normal(0.2, 0.4, (5, 7)), 0),
        ("hidden", "hidden", sparse.diags_array(rng.normal(0, 0.3, 5)), 0.1),
        ("hidden", "out", rng.normal(0, 1, (3, 5)), 0.2),
    ]
    return srm.Network(cells, [srm.Projection(*wire, srm.Delta()) for wire in wires])


def test_events_become_the_neurons_of_their_pixels():
    spikes = srm.Spikes.from_events(EVENTS, (2, 3, 4))
    assert spikes.neurons.tolist() == [7, 7, 20, 13]
    np.testing.assert_allclose(spikes.times, [999e-6, 1e-3, 1e-3, 2.5e-3])
    frames = srm.Spikes.from_events(EVENTS, (2, 3, 4), dt=1e-3).to_raster((3, 2, 3, 4), 1e-3)
    assert np.argwhere(frames).tolist() == [[0, 0, 1, 3], [1, 0, 1, 3], [1, 1, 2, 0], [2, 1, 0, 1]]
    assert srm.Spikes.from_events(EVENTS, (1, 3, 4)).neurons.tolist() == [7, 7, 8, 1]


def test_what_is_no_recording_is_refused():
    for call, cause in [
        (lambda: srm.Spikes.from_events(EVENTS, (4, 3, 2)), "sensor_size"),
        (lambda: srm.Spikes.from_events(EVENTS, (4,)), "have a y"),
        (lambda: srm.Spikes.from_events(np.zeros((3, 4)), (2, 3, 4)), "field 't'"),
        (lambda: srm.Spikes.from_raster([[0.5]], 1), "analogue"),
        (lambda: srm.Spikes.from_raster([1, 0], 1), "steps, neurons"),
        (lambda: srm.Spikes([5], [0]).to_raster((5, 1), 1), "do not fit"),
    ]:
        with pytest.raises(srm.InputError, match=cause):
            call()


@pytest.mark.parametrize("suffix", [".es", ".raw", ".dat", ".aedat4"])
def test_camera_files_stream_into_a_simulator(suffix, tmp_path):
    faery = pytest.importorskip("faery")
    rng, events = np.random.default_rng(0), np.zeros(50_000, faery.EVENTS_DTYPE)
    events["t"] = np.sort(rng.integers(7000, 60_000, len(events)))
    events["x"], events["y"], events["on"] = (rng.integers(n, size=len(events)) for n in (6, 4, 2))
    path = tmp_path / f"camera{suffix}"
    faery.events_stream_from_array(events, (6, 4)).to_file(path)
    events["t"] -= events["t"][0]
    expected = srm.Spikes.from_events(events, (2, 4, 6), dt=1e-3)
    whole = srm.read_events(path, (2, 4, 6), dt=1e-3)
    assert np.array_equal(whole.times, expected.times)
    assert np.array_equal(whole.neurons, expected.neurons)
    image = srm.Convolution(rng.uniform(0, 0.01, (2, 2, 3, 3)), (2, 4, 6))
    wire = srm.Projection("in", "cells", image, response=srm.Delta())
    net = srm.Network({"in": srm.Input(48), "cells": srm.Stepped(16, 1e-3, 0.9)}, [wire])
    simulator = srm.Simulator(net)
    pieces = srm.stream_events(path, (2, 4, 6), dt=1e-3)
    runs = [simulator.run(None, {"in": own}, until=own.times[-1]) for own in pieces]
    counts = sum(run.counts("cells") for run in runs)
    assert counts.min() > 5
    assert np.array_equal(counts, srm.simulate(net, {"in": whole}, simulator.time).counts("cells"))
    with pytest.raises(srm.InputError, match="cannot read"):
        srm.read_events(tmp_path / "missing.es", (2, 4, 6))


def test_a_batch_gives_what_its_samples_give_alone():
    rng = np.random.default_rng(0)
    net = small_network(rng)
    recordings = [srm.Spikes.from_raster(rng.random((30, 7)) < 0.2, 0.1) for _ in range(70)]
    recordings[3] = srm.Spikes([], [])
    answers = srm.simulate_batch(net, recordings, 3, record=["hidden", "out"])
    assert list(srm.simulate_batch(net, recordings[:1], 3)) == ["out"]
    assert answers["out"].shape == (70, 30, 3) and answers["hidden"].mean() > 3
    for k, spikes in enumerate(recordings):
        run = srm.simulate(net, {"in": spikes}, 3, potentials={"out": [1]}, sample_times=[2.95, 1])
        assert np.array_equal(answers["hidden"][k], run.counts("hidden"))
        np.testing.assert_allclose(answers["out"][k], run.readouts["out"], atol=1e-12)
        np.testing.assert_allclose(run.potentials["out"][:, 0], run.readouts["out"][[29, 10], 1])


def test_metrics_equal_those_of_neurobench():
    pytest.importorskip("neurobench")
    import snntorch
    from neurobench.benchmarks import Benchmark
    from neurobench.metrics.static import ConnectionSparsity
    from neurobench.metrics.workload import ActivationSparsity, SynapticOperations
    from neurobench.models import SNNTorchModel

    torch.manual_seed(0)
    image, dense = torch.nn.Conv2d(2, 3, 3, 1, 1, bias=False), torch.nn.Linear(48, 4, False)
    for layer in (image, dense):
        layer.weight.data = 4 * layer.weight.data * (layer.weight.data > -0.05)
    first, last = (snntorch.Leaky(0.5, init_hidden=True, output=own) for own in (False, True))
    module = torch.nn.Sequential(image, first, torch.nn.Flatten(), dense, last)
    x = (torch.rand(1, 20, 2, 4, 4) < 0.2).float()
    data = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, torch.zeros(1)))
    wanted = [[ConnectionSparsity], [ActivationSparsity, SynapticOperations]]
    theirs = Benchmark(SNNTorchModel(module), data, [], [], wanted).run(quiet=True)
    weights = srm.Convolution(image.weight.detach(), (2, 4, 4), padding=1), dense.weight.detach()
    cells = {
        name: srm.Stepped(n, 1, 0.5, reset="subtract next") for name, n in (("a", 48), ("b", 4))
    }
    wires = list(map(srm.Projection, ("in", "a"), "ab", weights, (0, 0), [srm.Delta()] * 2))
    net = srm.Network({"in": srm.Input(32)} | cells, wires)
    ours = srm.metrics(srm.simulate(net, {"in": srm.Spikes.from_raster(x[0], 1)}, 20))
    assert 0 < ours.effective_acs == theirs["SynapticOperations"]["Effective_ACs"]
    assert ours.dense == theirs["SynapticOperations"]["Dense"]
    assert ours.activation_sparsity == pytest.approx(theirs["ActivationSparsity"])
    assert ours.connection_sparsity == pytest.approx(theirs["ConnectionSparsity"], abs=1e-4)
