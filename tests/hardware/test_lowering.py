"""Lowering to integers."""

import corpus as samples
import numpy as np
import programs
import pytest
import torch
from torch import nn

import srm
import srm_hardware as hw
from srm._network.weights import stored
from srm_cli import demo
from srm_converters import convert
from srm_hardware.programs.synapses import in_bytes


@pytest.mark.parametrize("construction", ["compact", "sfk"])
@pytest.mark.parametrize("kind", programs.SOURCES)
def test_error_shrinks_with_more_steps(kind, construction):
    model, x = programs.converted(kind, construction)
    exact, errors = model(x[200:]), []
    for steps in (8, 128):
        program = hw.quantize(model, x[:200], steps)
        result = program.emulate(x[200:])
        assert not any(result.overflows.values())
        errors.append(np.abs(result.outputs[0] - exact).mean() / exact.std(axis=0).mean())
        for projection in program.projections:
            parts = [(stored(p.weights), e) for p, e in in_bytes(projection)]
            assert all(w.min() >= -128 and w.max() <= 127 for w, _ in parts)
            assert (sum(w * 2**e for w, e in parts) == stored(projection.weights)).all()
    assert errors[1] < min(0.06, errors[0] / 3)


def test_single_spike_network_keeps_its_times():
    net, x = programs.single_spike_network()
    exact = srm.first_spikes(net, {"in": x})["out"]
    program = hw.quantize(net, x, 128)
    error, step = program(x) - exact, 1 / program.timing["out"][1]
    assert np.abs(error).max() < 1.5 * step and abs(error.mean()) < step / 5


@pytest.mark.parametrize(("response", "scale"), [(srm.Exponential(3), 1.0), (srm.Delta(), 0.2)])
def test_leaky_network_keeps_its_spikes(response, scale):
    net, _ = programs.leaky_network(response, scale)
    inputs = {"in": srm.Spikes(np.arange(1, 200, 2.0), np.arange(100) % 6)}
    exact = srm.simulate(net, inputs, 200).spikes["cells"]
    rounded = hw.quantize(net, dt=0.05).simulate(inputs, 200)["cells"]
    assert len(exact) > 30 and len(rounded) == pytest.approx(len(exact), rel=0.06)
    np.testing.assert_allclose(rounded.times[:3], exact.times[:3], atol=0.15)


def test_refusals_name_their_cause():
    net, _ = programs.leaky_network()
    with pytest.raises(hw.ExportError, match=r"refractory.*'cells'"):
        hw.quantize(net.with_population("cells", refractory=2))
    with pytest.raises(
        hw.ExportError, match=r"too short: a delay of projection 'in' -> 'cells'.*0 to 62"
    ):
        hw.quantize(net, dt=0.01)
    with pytest.raises(hw.ExportError, match="Alpha"):
        hw.quantize(programs.leaky_network(srm.Alpha(2))[0])
    program, x = programs.program("deep")
    with pytest.raises(srm.WindowError, match="sample"):
        program(x + 5)


@pytest.mark.parametrize(
    "name", ["demo", "mnist_eran_3x50", "mnist_keras_maxpool", "mnist_zoo_cntk"]
)
def test_mnist_accuracy(corpus, name):
    train_x, train_y, *_ = demo.digits()
    source = (
        demo.train_relu_network(train_x, train_y)
        if name == "demo"
        else corpus / f"models/{name}.onnx"
    )
    model, (x, labels) = convert(source, input_range=(0, 1)), samples.mnist(corpus)

    def accuracy(run):
        return (run(x).reshape(-1, 10).argmax(axis=1) == labels).mean()

    exact = accuracy(model)
    assert accuracy(hw.quantize(model, train_x[:1000], 64)) >= exact - 0.003
    assert accuracy(hw.quantize(model, train_x[:1000], 16)) >= exact - 0.01


def relative_error(model, x, steps):
    return hw.report(hw.quantize(model, x[::2], steps), model, x[1::2]).relative_error


def test_long_windows_and_large_offsets_stay_accurate():
    torch.manual_seed(0)
    source, x = (
        nn.Sequential(nn.Linear(300, 40), nn.ReLU(), nn.Linear(40, 1)),
        torch.rand(1000, 300).numpy(),
    )
    model = convert(source, input_range=(0, 1))
    assert relative_error(model, x, 4096) < 1.2 * relative_error(model, x, 64) < 0.1
    assert relative_error(convert(source, input_range=(999, 1000)), x + 999.0, 64) < 0.1


def test_the_leak_does_not_spoil_a_long_output_window():
    model, x = programs.converted("deep")
    error = hw.quantize(model, x, 64, output_steps=4096)(x) - model(x)
    assert np.abs(error).mean() < 0.06 * model(x).std(axis=0).mean()


@pytest.mark.parametrize("seed", range(6))
def test_sources_that_cancel_do_not_fire_a_ramp_early(seed):
    torch.manual_seed(seed)
    source = nn.Sequential(nn.MaxPool2d(2), nn.Flatten(), nn.Linear(18, 3))
    model = convert(source, (2, 6, 6), (-1, 1), construction="sfk")
    assert relative_error(model, np.random.default_rng(0).uniform(-1, 1, (600, 2, 6, 6)), 64) < 0.12


def test_a_strong_neuron_does_not_silence_a_weak_one():
    synapses = srm.Projection("in", "out", np.ones((2, 1)))
    net = srm.Network({"in": srm.Input(1), "out": srm.Neurons(2, [1, 0.003])}, [synapses])
    np.testing.assert_allclose(hw.quantize(net, [[0], [1]])([[0]]), [[1, 0.003]], atol=0.07)
    with pytest.raises(hw.ExportError, match="too far apart"):
        hw.quantize(net.with_population("out", threshold=[1, 1e-7]), [[0], [1]])
    with pytest.raises(srm.InputError, match="calibration"):
        hw.quantize(net, dt=0.01)


def test_jumps_onto_the_threshold_fire():
    synapses = srm.Projection("in", "cells", [[1], [0.2], [50]], response=srm.Delta())
    net = srm.Network({"in": srm.Input(1), "cells": srm.LIF(3, 20)}, [synapses])
    inputs = {"in": srm.Spikes(np.arange(0, 400, 2.0), np.zeros(200))}
    spikes = hw.quantize(net).simulate(inputs, 400)["cells"]
    assert np.bincount(spikes.neurons) == pytest.approx([200, 28, 200], abs=3)
    with pytest.raises(srm.InputError, match="give dt"):
        hw.quantize(net.with_population("cells", tau=1e9))


def test_scaled_and_repeated_projections_keep_their_spikes():
    net, x = programs.single_spike_network()
    program = hw.quantize(programs.respelled(net), x, 128)
    error = program(x) - srm.first_spikes(net, {"in": x})["out"]
    assert np.abs(error).max() < 1.5 / program.timing["out"][1]
    net, x = programs.leaky_network()
    ours, exact = hw.quantize(programs.respelled(net), dt=0.05)(x), hw.quantize(net, dt=0.05)(x)
    assert np.isfinite(exact).any()
    np.testing.assert_allclose(ours, exact, atol=0.15)


def test_a_leaky_program_lasts_as_long_as_its_calibration():
    net, x = programs.leaky_network(rest=0)
    program, late = hw.quantize(net, x + 500, dt=0.125), x + 500
    np.testing.assert_allclose(program(late), program(x) + 500, atol=0.13)


def test_a_model_refuses_spike_times_outside_its_steps():
    net, x = programs.single_spike_network()
    model = srm.Model(net, [srm.Encoder("in", (6,))], [srm.Decoder("out", (3,))])
    program = hw.quantize(model, np.minimum(x, 1), 64)
    np.testing.assert_array_equal(program(x), hw.quantize(net, np.minimum(x, 1), 64)(x))
    for shift in (-1, 100):
        with pytest.raises(srm.WindowError, match="outside the program's steps"):
            program(x + shift)


def leaky():
    return programs.leaky_network()[0]


def deep_sweep(**options):
    model, x = programs.converted("deep")
    return hw.sweep(model, x, x[:2], **options)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: hw.quantize(*programs.converted("deep"), output_steps=0), "output_steps"),
        (lambda: hw.quantize(leaky(), output_steps=8), "output_steps"),
        (lambda: hw.quantize(leaky(), steps=64, dt=0.1), "steps and dt"),
        (lambda: hw.quantize(leaky(), np.zeros((2, 7))), "shape"),
        (lambda: hw.quantize(leaky()).simulate({"in": [1e6] * 6}, 10), "after the run"),
        (lambda: hw.quantize(leaky(), np.ones((2, 6), bool)), "True and False"),
        (lambda: hw.quantize(leaky())(np.ones((2, 6), bool)), "True and False"),
        (lambda: hw.quantize(leaky()).simulate([1] * 6, 10), "dict"),
        (lambda: programs.program("single")[0].simulate({"clock": [1]}, 10), "not an input"),
        (lambda: hw.report(programs.program("single")[0].layers, None, None), "Program"),
        (lambda: deep_sweep(steps=8), "steps"),
        (lambda: deep_sweep(labels=[0, -1]), "labels"),
    ],
)
def test_arguments_that_cannot_be_obeyed_are_refused(call, cause):
    with pytest.raises(srm.InputError, match=cause):
        call()
