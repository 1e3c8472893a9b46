"""NIR files that are read, whether we or others wrote them."""

import nir
import numpy as np
import programs
import pytest
import torch

import srm
import srm_hardware as hw


@pytest.mark.parametrize("response", [srm.Delta(), srm.Exponential(3)])
def test_a_network_survives_a_round_trip(response, tmp_path):
    net, x = programs.leaky_network(response, 0.3 if response == srm.Delta() else 2)
    hw.to_nir(net, tmp_path / "network.nir")
    back = hw.from_nir(tmp_path / "network.nir")
    ours, theirs = (
        srm.simulate(own, {own.names(srm.Input)[0]: x[0]}, 40).spikes["cells"]
        for own in (net, back)
    )
    assert len(ours) > 2 and ours.neurons.tolist() == theirs.neurons.tolist()
    np.testing.assert_allclose(ours.times, theirs.times, atol=1e-9)


def test_from_nir_composes_convolution_pooling_and_delay():
    rng = np.random.default_rng(0)
    kernel, delays = rng.integers(0, 3, (2, 1, 3, 3)), rng.integers(1, 4, 8) * 1.0
    image = nir.Conv2d((4, 4), kernel, 1, 1, 1, 1, np.zeros(2))
    pool = nir.SumPool2d(*np.array([[2, 2], [2, 2], [0, 0]]))
    cells = nir.IF(np.ones(8), np.full(8, 17.5))
    flat = nir.Flatten({"input": np.array([2, 2, 2])}, 0)
    net = hw.from_nir(nir.NIRGraph.from_list(image, pool, flat, nir.Delay(delays), cells), dt=1)
    picture = rng.random((1, 4, 4)) < 0.6
    run = srm.simulate(net, {"input": np.where(picture.ravel(), 1.0, np.inf)}, 10)
    sums = torch.conv2d(torch.tensor(picture * 1.0), torch.tensor(kernel * 1.0), padding=1)
    fires = (4 * torch.nn.functional.avg_pool2d(sums, 2)).numpy().ravel() > 17.5
    assert 0 < fires.sum() < 8
    assert [list(t) for t in run.spikes["if"].trains(8)] == [
        [1 + d] * int(f) for d, f in zip(delays, fires, strict=True)
    ]


def test_from_nir_bias_follows_the_equations():
    one = np.ones(1)
    cells = nir.CubaLIF(2 * one, 4 * one, 3 * one, 0 * one, 1 * one, w_in=0.5 * one)
    net = hw.from_nir(nir.NIRGraph.from_list(nir.Affine(one[None], one), cells), continuous=True)
    time = srm.simulate(net, {}, 20).spikes["cubalif"].times[0]
    assert 1.5 * (1 - 2 * np.exp(-time / 4) + np.exp(-time / 2)) == pytest.approx(1)
    with pytest.raises(srm.InputError, match=r"'li' \(LI\)"):
        hw.from_nir(nir.NIRGraph.from_list(nir.LI(one, one, one)), continuous=True)


def test_public_nir_files(corpus):
    reference = np.loadtxt(corpus / "nir/lif_exact.csv", delimiter=",")
    steps = np.flatnonzero(reference[:, 0])
    for continuous in (True, False):
        net = hw.from_nir(corpus / "nir/lif_norse.nir", continuous=continuous)
        run = srm.simulate(net, {"input": srm.Spikes(steps * 1e-4, 0 * steps)}, 0.1)
        _, spikes = run.spikes.values()
        np.testing.assert_allclose(spikes.times / 1e-4, [460, 510, 710, 760], atol=1)
    for name in ("two_lif_neurons", "lif_rockpool"):
        assert hw.from_nir(corpus / f"nir/{name}.nir").synapse_count


def test_nir_takes_scaled_and_repeated_projections():
    net, _ = programs.leaky_network()
    inputs = {"n0_input": srm.Spikes(np.arange(1, 40, 3.0), np.arange(13) % 6)}
    plain, respelled = (
        srm.simulate(hw.from_nir(hw.to_nir(own)), inputs, 50).spikes["cells"]
        for own in (net, programs.respelled(net))
    )
    assert len(plain) > 5
    np.testing.assert_allclose(respelled.times, plain.times)


def test_export_arguments_that_cannot_be_obeyed_are_refused():
    (program, _), (net, _) = programs.program("deep"), programs.leaky_network()
    for call, cause in [
        (lambda: hw.to_nir(program, dt=0.1), "dt"),
        (lambda: hw.to_nir(program, unit=1e-3), "unit"),
        (lambda: hw.to_nir(net, dt=0), "dt"),
        (lambda: hw.from_nir(hw.to_nir(net), dt=0), "dt"),
    ]:
        with pytest.raises(srm.InputError, match=cause):
            call()


@pytest.mark.parametrize("delays", [0.0, 0.004, 0.01, np.arange(5) / 7])
@pytest.mark.parametrize("response", [srm.Delta(), srm.Exponential(3)])
def test_what_only_serves_the_readers_is_not_read_back(response, delays, tmp_path):
    rng = np.random.default_rng(0)
    populations = {
        "in": srm.Input(5),
        "cells": srm.LIF(5, rng.uniform(5, 9, 5), 0.5, rng.uniform(1, 2, 5), -0.3, initial=0.8),
        "once": srm.LIF(5, 4, refractory=np.inf),
    }
    projections = [
        srm.Projection(source, target, rng.normal(size, 0.1, (5, 5)), delays, response)
        for source, target, size in [
            ("in", "cells", 1),
            ("cells", "cells", -0.1),
            ("cells", "once", 0.5),
        ]
    ]
    net = srm.Network(populations, projections)
    hw.to_nir(net, tmp_path / "network.nir", unit=0.01)
    back = hw.from_nir(tmp_path / "network.nir")
    assert sorted(back.populations) == ["cells", "n0_input", "once"]
    times, neurons = np.sort(rng.uniform(0, 30, 20)), rng.integers(5, size=20)
    ours = srm.simulate(net, {"in": srm.Spikes(times, neurons)}, 40).spikes
    theirs = srm.simulate(back, {"n0_input": srm.Spikes(times / 100, neurons)}, 0.4).spikes
    for name in ("cells", "once"):
        assert len(ours[name]) > 3
        for own, read in zip(ours[name].trains(5), theirs[name].trains(5), strict=True):
            np.testing.assert_allclose(read * 100, own, atol=1e-9)


@pytest.mark.parametrize("code", ["latency", "rate"])
@pytest.mark.parametrize("kind", programs.SOURCES)
def test_a_programs_file_reads_back_with_its_layers(kind, code, tmp_path):
    program, _ = programs.program(kind, code)
    hw.to_nir(program, tmp_path / "network.nir")
    back = hw.from_nir(tmp_path / "network.nir")
    spiking = {name: own.size for name, own in program.layers.items() if not own.readout}
    assert {name: back.populations[name].n for name in back.names(srm.LIF)} == spiking
