"""Training layers, fine-tuning and explanations."""

import copy
import math
import pickle

import numpy as np
import programs
import pytest
import torch
from torch import nn

import srm
import srm_hardware as hw
from srm import explain
from srm.nn import (
    FirstSpikeScores,
    LatencyEncoder,
    SpikingConv2d,
    SpikingLinear,
    first_spike_loss,
    silence_penalty,
    to_model,
)
from srm_converters import tunable

LAYERS = {
    "dense": (lambda: SpikingLinear(40, 3), (40,)),
    "delays and clock": (lambda: SpikingLinear(5, 4, delays=True, clock=0.2), (5,)),
    "conv": (lambda: SpikingConv2d(2, 3, (3, 2), stride=(2, 1), padding=1), (2, 4, 3)),
    "grouped": (lambda: SpikingConv2d(2, 4, 2, dilation=2, groups=2, delays=True), (2, 4, 4)),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("kind", LAYERS)
def test_gradcheck_for_inputs_and_every_parameter(kind):
    make, shape = LAYERS[kind]
    layer, x = make().double(), (3 * torch.rand(2, *shape)).double().requires_grad_()
    layer.least_slope, names = 1e-9, [name for name, _ in layer.named_parameters()]

    def fire(x, *values):
        spikes = torch.func.functional_call(layer, dict(zip(names, values, strict=True)), x)
        return spikes.where(spikes < 20, 0)

    assert torch.autograd.gradcheck(fire, (x, *layer.parameters()))


@pytest.mark.parametrize("kind", LAYERS)
def test_a_module_becomes_a_model(kind, tmp_path):
    make, shape = LAYERS[kind]
    layer, x = make(), torch.rand(20, *shape).double()
    last = SpikingLinear(layer(x)[0].numel(), 3)
    module = nn.Sequential(
        LatencyEncoder(duration=2), layer, nn.Flatten(), last, FirstSpikeScores()
    ).double()
    srm.save(to_model(module, shape), tmp_path / "net.srm")
    model = srm.load(tmp_path / "net.srm")
    fired = module[:-1](x).isfinite()
    np.testing.assert_allclose(model(x)[fired], module(x)[fired].detach(), rtol=1e-9)
    np.testing.assert_allclose(
        copy.deepcopy(module).float()(x).detach()[fired], model(x)[fired], rtol=1e-3
    )
    assert srm.count_regions(model, through=x[:2]).patterns > 1


def test_silent_neurons_give_no_nan_and_come_back():
    network = nn.Sequential(SpikingLinear(6, 8, delays=True), SpikingLinear(8, 3))
    with torch.no_grad():
        network[0].weight.copy_(-network[0].weight.abs())
    x = torch.rand(16, 6).where(torch.rand(16, 6) < 0.9, math.inf).requires_grad_()
    assert network(x).isinf().all()
    optimiser = torch.optim.Adam(network.parameters(), 0.03)
    for _ in range(80):
        optimiser.zero_grad()
        (first_spike_loss(network(x), torch.arange(16) % 3) + silence_penalty(network)).backward()
        assert all(own.grad.isfinite().all() for own in (x, *network.parameters()))
        optimiser.step()
    assert network(x).isfinite().all()


def test_gradients_stay_bounded_near_a_flat_slope():
    layer = SpikingLinear(2, 1).double()
    with torch.no_grad():
        layer.weight.copy_(torch.tensor([[1.0, 1e-9 - 1]], dtype=torch.float64))
    spike = layer(torch.tensor([0.0, 0.5]))
    spike.backward()
    assert spike > 1e8 and 0 < layer.weight.grad.abs().max() < 1 / layer.least_slope**2


def gradients(layer, x):
    x = x.clone().requires_grad_()
    layer.zero_grad()
    spikes = layer(x)
    (spikes.where(spikes.isfinite(), 0).square().sum() + silence_penalty(layer)).backward()
    return [spikes.detach(), x.grad, *(own.grad for own in layer.parameters())]


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: SpikingLinear(200, 100), (2000, 200)),
        (lambda: SpikingLinear(300, 600, delays=True, clock=0.0), (100, 300)),
        (lambda: SpikingConv2d(8, 32, 3, padding=1), (32, 8, 20, 20)),
    ],
    ids=["many samples", "many neurons", "conv"],
)
def test_gradients_do_not_depend_on_threads(make, shape, request, monkeypatch):
    threads = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(threads))
    layer, x, results = make(), torch.rand(shape), []
    with torch.no_grad():
        layer.weight[::7] = -layer.weight[::7].abs()  # silent, for the penalty
    for count in (1, 2, 3, 7):
        torch.set_num_threads(count)
        results.append(gradients(layer, x))
    assert all(torch.equal(*pair) for own in results for pair in zip(own, results[0], strict=True))
    chunked = gradients(layer.double(), x.double())
    monkeypatch.setattr("srm.nn.function._MOST_CHUNKS", 1)
    torch.testing.assert_close(gradients(layer, x.double()), chunked)


@pytest.mark.parametrize("scale", [2.0**-7, 2.0**-30, 2.0**-90])
@pytest.mark.parametrize("kind", LAYERS)
def test_gradients_scale_with_the_threshold(kind, scale):
    make, shape = LAYERS[kind]
    layer, x = make(), torch.rand(8, *shape)
    with torch.no_grad():
        layer.weight[0] = -layer.weight[0].abs()
        small = copy.deepcopy(layer)
        small.weight *= scale
        small.threshold *= scale
    scaled = gradients(small, x)
    scaled[2:4] = [own * scale for own in scaled[2:4]]
    torch.testing.assert_close(scaled, gradients(layer, x), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("threshold", [1e-20, 1e-7, 0.01, 1, 1e9])
def test_a_new_layer_has_exact_gradients(threshold):
    for layer in (SpikingLinear(1, 1, threshold), SpikingConv2d(1, 1, 1, threshold=threshold)):
        spike, to_input, _, to_threshold = gradients(layer, torch.zeros(1, 1, 1))
        assert [spike.item(), to_input.item()] == pytest.approx([1, 2], rel=1e-5)
        assert to_threshold.item() * threshold == pytest.approx(2, rel=1e-5)


def test_a_given_least_slope_is_absolute():
    layer = SpikingLinear(1, 1, 0.01, least_slope=0.02)
    assert gradients(layer, torch.zeros(1, 1))[1].item() == pytest.approx(2 / 4)


class Late(SpikingLinear):
    def forward(self, times):
        return super().forward(times) + 1


def hooked(module):
    module.register_forward_hook(lambda module, inputs, output: output + 1)
    return module


TIMES = torch.tensor([[0.0, 1.0]])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: SpikingLinear(2, 2, delays=0.5), "delays"),
        (lambda: SpikingLinear(True, 2, clock=0.0), "in_features"),
        (lambda: SpikingLinear(2, 2, 1e-50), "threshold"),
        (lambda: SpikingConv2d(1, 1, (3, 3, 3)), "kernel_size"),
        (lambda: SpikingLinear(2, 2)(TIMES > 0), "bool"),
        (lambda: setattr(SpikingLinear(2, 2), "least_slope", 0), "least_slope"),
        (lambda: first_spike_loss(TIMES, torch.tensor([0]), tau=-1), "tau"),
        (lambda: first_spike_loss(TIMES, torch.tensor([-100])), "labels"),
        (lambda: FirstSpikeScores()(TIMES * math.nan), "NaN"),
        (lambda: to_model(Late(2, 2)), "own forward"),
        (lambda: to_model(hooked(nn.Sequential(SpikingLinear(2, 2)))), "hook"),
        (lambda: to_model(nn.Sequential(nn.Flatten(0), SpikingLinear(2, 2))), "start_dim"),
        (lambda: to_model(SpikingLinear(2, 2), (3, 2)), "input_shape"),
        (lambda: tunable(*programs.converted("deep"), steps=0), "steps"),
        (lambda: tunable(*programs.converted("deep"), 8, weight_bits=0), "weight_bits"),
        (lambda: tunable(*programs.converted("deep"))(torch.zeros(6, 2)), "shape"),
        (lambda: explain.rise(lambda x: (x, x), [0, 1]), "row per sample"),
        (lambda: explain.rise(lambda x: x * np.nan, [0, 1]), "scores"),
        (lambda: explain.rise(np.exp, [0, 1], bounds=(0, 1, 2)), "bounds"),
        (lambda: explain.rise(np.exp, np.eye(2), wavelet=""), "wavelet"),
        (lambda: explain.rate_distortion(nn.Linear(2, 2), [0, 1], -1), "sparsity"),
        (lambda: explain.distortion_curve(np.exp, np.eye(2, 3), np.eye(3, 2)), "shape"),
    ],
)
def test_arguments_that_cannot_be_obeyed_are_refused(call, cause):
    with pytest.raises(srm.InputError, match=cause):
        call()


def test_to_model_follows_the_modules_settings():
    coder, x = LatencyEncoder(), torch.rand(5, 1, 4, 4).double()
    coder.low, coder.duration = -1.0, 4.0
    assert coder(torch.tensor(-1.0)) == 4
    for last, shape in ((SpikingConv2d(1, 2, 2), (2, 9)), (SpikingConv2d(1, 1, 2), (1, 9))):
        module = nn.Sequential(coder, last, nn.Flatten(2)).double()
        assert module(x).shape[1:] == shape
        np.testing.assert_allclose(to_model(module, (1, 4, 4))(x), module(x).detach())


def test_deep_layers_fire_from_the_start():
    times = nn.Sequential(*(SpikingLinear(64, 64) for _ in range(30)))(torch.rand(32, 64))
    assert times.isfinite().all() and 0.01 < times.std(dim=1).mean() < 10


def test_state_dict_pickle_and_loader_workers():
    layer, x = SpikingLinear(5, 4, delays=True), torch.rand(8, 5)
    other = SpikingLinear(5, 4, delays=True)
    other.load_state_dict(layer.state_dict())
    expected = layer(x).detach()
    assert torch.equal(pickle.loads(pickle.dumps(other))(x), expected)
    loader = torch.utils.data.DataLoader(
        x, 4, num_workers=1, collate_fn=lambda rows: layer(torch.stack(rows)).detach()
    )
    assert torch.equal(torch.cat(list(loader)), expected)
    assert layer(x[:0]).shape == (0, 4)
    with pytest.raises(srm.InputError, match="NaN"):
        layer(x * math.nan)


@pytest.fixture(scope="module")
def trained():
    """A network whose class depends on only the first two of 16 inputs."""
    torch.manual_seed(0)
    x = torch.rand(1000, 1, 4, 4)
    labels = (x[:, 0, 0, 0] > x[:, 0, 0, 1]).long()
    module = nn.Sequential(
        LatencyEncoder(),
        nn.Flatten(),
        SpikingLinear(16, 12),
        SpikingLinear(12, 2),
        FirstSpikeScores(),
    )
    optimiser = torch.optim.Adam(module.parameters(), 0.01)
    for _ in range(150):
        optimiser.zero_grad()
        (nn.functional.cross_entropy(module(x), labels) + silence_penalty(module)).backward()
        optimiser.step()
    return module.eval(), x.numpy(), labels.numpy()


def test_a_trained_model_exports(trained):
    module, x, labels = trained
    model = to_model(module, (1, 4, 4))
    assert (model(x).argmax(axis=1) == labels).mean() > 0.97
    assert (hw.quantize(model, x, 256)(x).argmax(axis=1) == labels).mean() > 0.95


def test_relevance_maps_find_the_inputs_that_matter(trained):
    module, x, _ = trained
    image = x[np.argmax(x[:, 0, 0, 0] - x[:, 0, 0, 1] > 0.3)]
    for relevance in (
        explain.rate_distortion(module, image, 0.05),
        explain.rise(to_model(module, (1, 4, 4)), image),
    ):
        assert relevance.argmax() in (0, 1)
        best, worst = (
            explain.distortion_curve(module, image, own) for own in (relevance, -relevance)
        )
        assert best.needed < 0.2 < worst.needed and best.distortion[-1] < 1e-12
    mask = explain.rate_distortion(module, image, 0.05, wavelet="haar")
    assert explain.distortion_curve(module, image, mask, wavelet="haar").needed < 0.3
    assert len(srm.plots.relevance(image, mask, {"map": best}).axes) == 3


@pytest.mark.parametrize("construction", ["compact", "sfk"])
@pytest.mark.parametrize("kind", programs.SOURCES)
def test_a_converted_model_becomes_a_module_and_back(kind, construction):
    model, x = programs.converted(kind, construction)
    module = tunable(model, x)
    head = model.decoders[0].apply_head
    np.testing.assert_allclose(head(module(x).detach().numpy()), model(x), atol=1e-9)
    outputs, penalty = module.with_penalty(torch.tensor(x))
    (outputs.square().mean() + penalty).backward()
    torch.optim.SGD(module.parameters(), 0.1).step()
    np.testing.assert_allclose(module.to_model()(x), head(module(x).detach().numpy()), atol=1e-9)
    assert (
        np.abs(module.to_model()(x) - model(x)).max() > 1e-4 and module.with_penalty(x)[1] < penalty
    )


@pytest.mark.parametrize("kind", ["deep", "conv", "residual"])
def test_rounding_in_the_loop_predicts_the_emulator(kind):
    model, x = programs.converted(kind)
    module = tunable(model, x, steps=8, weight_bits=4, jitter=0.5)
    assert not torch.equal(module(x), module(x))
    predicted = module.eval()(x).detach().numpy()
    emulated = hw.quantize(module.to_model(), x, 8, weight_bits=4)(x)
    assert np.isclose(predicted, emulated, atol=1e-9).mean() > 0.95
