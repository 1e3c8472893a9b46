"""Models that are easily spoilt by rounding keep their answers, on samples not used to fit them."""

import corpus as samples
import numpy as np
import pytest
import torch
from torch import nn

import srm
import srm_hardware as hw
from srm_converters import convert, tunable


def worst_error(program, model, x):
    exact = model(x)
    return (np.sqrt(np.mean((program(x) - exact) ** 2, axis=0)) / exact.std(axis=0)).max()


def agreement(program, model, x):
    ours, exact = (run(x).reshape(len(x), -1).argmax(axis=1) for run in (program, model))
    return np.mean([(ours[exact == choice] == choice).mean() for choice in np.unique(exact)])


def digits(corpus, model):
    images = np.random.default_rng(0).permutation(samples.mnist(corpus)[0])
    return images.reshape(-1, *model.encoders[0].shape)


def test_a_trained_spiking_network_on_mnist(corpus):
    model = srm.load(corpus / "models/mnist_spiking_conv.srm")
    x = digits(corpus, model)
    program = hw.quantize(model, x[:300])
    assert worst_error(program, model, x[-1000:]) < 0.1
    assert agreement(program, model, x[-1000:]) >= 0.98


def test_late_hidden_spikes_take_no_steps_from_the_outputs():
    populations = {"in": srm.Input(1), "hidden": srm.Neurons(2, [1, 8]), "out": srm.Neurons(1, 1)}
    projections = [
        srm.Projection("in", "hidden", np.ones((2, 1))),
        srm.Projection("hidden", "out", np.ones((1, 2))),
    ]
    x = np.linspace(0, 1, 200)[:, None]
    program = hw.quantize(srm.Network(populations, projections), x, 64)
    assert program.timing["out"].gain == pytest.approx(64 / 3, rel=0.01)
    np.testing.assert_allclose(program(x), x + 2, atol=0.06)


def test_late_excitation_does_not_fire_a_neuron_again():
    synapses = srm.Projection("in", "out", [[0.1, 1.0]])
    net = srm.Network({"in": srm.Input(2), "out": srm.Neurons(1, 0.1)}, [synapses])
    program = hw.quantize(net, [[0, 0], [1, 1]], dt=0.1)
    assert len(program.simulate({"in": [0, 50]}, 400)["out"]) == 1


@pytest.mark.parametrize("code", [None, "latency"])
def test_a_small_output_beside_a_large_one(code):
    torch.manual_seed(0)
    source = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 2)).double()
    source[2].weight.data[0] *= 1e6
    source[2].bias.data[0] *= 1e6
    model, x = convert(source, input_range=(0, 1)), np.random.default_rng(0).random((2000, 2))
    assert worst_error(hw.quantize(model, x[:1000], code=code), model, x[1000:]) < 0.1


def test_leaky_relus_in_the_sfk_construction_on_mnist(corpus):
    path = corpus / "models/mnist_leaky_5x20.onnx"
    model = convert(path, input_range=(0, 1), construction="sfk")
    x = digits(corpus, model)
    program = hw.quantize(model, x[:1000])
    assert worst_error(program, model, x[-2000:]) < 0.1
    assert agreement(program, model, x[-2000:]) >= 0.98


@pytest.mark.parametrize("code", ["latency", "rate", "graded"])
@pytest.mark.parametrize("construction", ["compact", "sfk"])
def test_leaky_relus_that_are_pooled_or_returned(construction, code):
    torch.manual_seed(0)
    source = nn.Sequential(
        nn.Conv1d(1, 2, 3), nn.PReLU(2), nn.MaxPool1d(2), nn.Flatten(), nn.Linear(6, 2), nn.PReLU()
    )
    x = np.random.default_rng(0).uniform(-1, 1, (600, 1, 8))
    model = convert(source, (1, 8), (-1, 1), construction=construction)
    assert worst_error(hw.quantize(model, x[:400], code=code), model, x[400:]) < 0.1


@pytest.mark.parametrize("construction", ["compact", "sfk"])
@pytest.mark.parametrize("slopes", [[0.25], [0.1, 0.2, 0.3, 0.4], [-0.3, 0, 1.5, 0.4]])
def test_tuning_rounds_a_prelu_as_the_chip_does(slopes, construction):
    torch.manual_seed(0)
    source = nn.Sequential(nn.Linear(6, 4), nn.PReLU(len(slopes)), nn.Linear(4, 3))
    source[1].weight.data = torch.tensor(slopes)
    x = np.random.default_rng(0).uniform(-1, 1, (400, 6))
    model = convert(source, input_range=(-1, 1), construction=construction)
    module = tunable(model, x, steps=8, weight_bits=4).eval()
    with pytest.warns(hw.FidelityWarning):  # so few steps are coarse
        program = hw.quantize(module.to_model(), x, 8, weight_bits=4)
    assert np.isclose(module(x).detach().numpy(), program(x), atol=1e-9).mean() > 0.95
    assert worst_error(hw.quantize(tunable(model, x, 64, 8).to_model(), x, 64), model, x) < 0.1


def test_advisories_that_need_more_bits_are_refused(corpus):
    model = convert(corpus / "models/acasxu_1_1.onnx", input_range=(-0.5, 0.68))
    x = np.random.default_rng(0).uniform(-0.5, 0.5, (300, *model.encoders[0].shape))
    with pytest.raises(hw.FidelityError, match="decision agrees on"):
        hw.quantize(model, x, decision="argmin", code="latency")
