"""The constructions, on networks of Linear and ReLU layers."""

import itertools

import numpy as np
import pytest
import rational
import torch
from torch import nn

import srm
from srm_converters import convert, report, verify

constructions = pytest.mark.parametrize("construction", ["compact", "sfk"])


def mlp(*widths, he=False):
    torch.manual_seed(0)
    layers = []
    for inputs, outputs in itertools.pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
        if he:
            nn.init.kaiming_normal_(layers[-2].weight)
    return nn.Sequential(*layers[:-1]).double().requires_grad_(False)


def error(model, source, x):
    expected = source(torch.tensor(x)).numpy()
    return np.abs(model(x) - expected).max() / np.abs(expected).max()


@constructions
@pytest.mark.parametrize("he", [False, True])
@pytest.mark.parametrize("bounds", [(0, 1), (-3, 5), (0, 255), (1e-4, 2e-4), (1e3, 1e3 + 1)])
@pytest.mark.parametrize(
    ("widths", "limit"),
    [((7, 3), 1e-9), ((784, 256, 256, 256, 256, 10), 1e-9), ((64,) * 21 + (5,), 1e-7)],
)
def test_outputs_match_the_source(widths, limit, bounds, he, construction):
    source = mlp(*widths, he=he)
    model = convert(source, input_range=bounds, construction=construction)
    x = np.random.default_rng(1).uniform(*bounds, (100, widths[0]))
    assert error(model, source, x) <= limit


@constructions
@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_layers_of_very_different_scale(factor, construction):
    source = mlp(20, 30, 30, 4)
    source[0].weight *= factor
    source[0].bias *= factor
    source[2].weight /= factor
    model = convert(source, input_range=(0, 1), construction=construction)
    assert error(model, source, np.random.default_rng(0).random((50, 20))) <= 1e-9


def test_features_of_very_different_scale():
    source, spans = mlp(3, 16, 2), np.array([1e7, 1, 1e-5])
    source[0].weight /= torch.tensor(spans)
    x = np.random.default_rng(0).random((50, 3)) * spans
    for settings in ({"input_range": (0, spans)}, {"calibration": x}):
        assert error(convert(source, **settings), source, x) <= 1e-9


@pytest.mark.parametrize(("depth", "width"), [(1, 1), (1, 4), (2, 3), (5, 8), (21, 2)])
def test_sfk_has_the_theorems_size(depth, width):
    network = convert(mlp(*[width] * depth, 1), input_range=(-1, 2), construction="sfk").network
    assert network.neuron_count == depth * width + 1 + depth * (2 * width + 3) - (2 * width + 2)
    assert network.depth == 3 * depth - 2
    assert all(projection.response == srm.Linear() for projection in network.projections)
    assert all(network.populations[name].deadline == np.inf for name in network.names(srm.Neurons))


def test_compact_has_one_neuron_per_unit():
    network = convert(mlp(5, 7, 6, 2), input_range=(0, 1)).network
    assert [network.populations[name].n for name in network.names(srm.Neurons)] == [7, 6, 2]


@constructions
def test_a_lowered_threshold_fires_early_as_the_reference_says(construction):
    model = convert(mlp(40, 33, 3), input_range=(0, 1), construction=construction)
    name = model.network.names(srm.Neurons)[0]
    thresholds = model.network.populations[name].each("threshold")
    thresholds[4] = 1e-4
    network = model.network.with_population(name, threshold=thresholds)
    x = np.random.default_rng(0).random((8, 40))
    inputs = model.encode(x)["input"]
    fired = srm.first_spikes(network, {"input": inputs})
    assert (fired[name][:, 4] < inputs.max(axis=1)).any()
    for row, sample in enumerate(inputs):
        for other, expected in rational.first_spikes(network, {"input": sample}).items():
            np.testing.assert_allclose(fired[other][row], expected, rtol=1e-11)
    with pytest.raises(srm.WindowError, match=f"'{name}' fired outside its time window"):
        srm.Model(network, model.encoders, model.decoders, model.windows)(x)


def test_shallow_windows_are_proven_and_hold_at_the_corners():
    source = mlp(10, 32, 32, 3, he=True)
    model = convert(source, input_range=(-1, 1))
    assert all(window.proven for window in model.windows.values())
    assert error(model, source, np.array(list(itertools.product([-1.0, 1.0], repeat=10)))) < 1e-10


def test_deep_windows_are_calibrated():
    windows = list(convert(mlp(*[64] * 21, he=True), input_range=(0, 1)).windows.values())
    assert windows[0].proven
    assert not windows[-1].proven


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([[0, 0, 0], [0, 1.5, 0]], r"sample 1: .* 1.5 at position 1, outside .*\[0, 1\]"),
        ([[0, np.nan, 0]], "sample 0: .* NaN"),
        ([[0, 0]], r"shape \(batch, 3\)"),
        ([0, 0, 0], r"pass x\[None\]"),
    ],
)
def test_bad_samples_are_named(x, message):
    with pytest.raises(srm.SRMError, match=message):
        convert(mlp(3, 4, 2), input_range=(0, 1))(x)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "pass input_range"),
        ({"input_range": (1, 0)}, "low ≤ high"),
        ({"input_range": (0, np.nan)}, "must be a number"),
        ({"input_range": (0, np.inf)}, "pass calibration"),
        ({"input_range": (0, 1), "construction": "rate"}, "'compact' or 'sfk'"),
        ({"input_range": (0, 1), "input_shape": (4,)}, "cannot trace"),
        ({"input_range": (0, 1), "calibration": np.full((2, 3), 255)}, "outside input_range"),
        ({"calibration": np.zeros((0, 3))}, "no samples"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(srm.SRMError, match=message):
        convert(mlp(3, 4, 2), **settings)


def test_nan_weights_are_refused():
    source = mlp(3, 4, 2)
    source[0].weight[0, 0] = torch.nan
    with pytest.raises(srm.SRMError, match="NaN"):
        convert(source, input_range=(0, 1))


def test_verify_tells_the_source_from_another_network():
    source, x = mlp(6, 8, 3), np.random.default_rng(0).random((30, 6))
    model = convert(source, input_range=(0, 1))
    same, other = verify(model, source, x), verify(model, mlp(6, 9, 3), x)
    assert (same.passed, same.agreement) == (True, 1)
    assert same.max_error == pytest.approx(error(model, source, x), rel=0.01)
    assert not other.passed
    assert "FAILED" in str(other)


def test_the_report_counts_every_spike():
    source, x = mlp(6, 8, 3), np.random.default_rng(0).random((30, 6))
    model = convert(source, input_range=(0, 1))
    result = report(model, x)
    hidden = next(layer for layer in result.layers if layer.name == "relu1")
    assert hidden.deadline_spikes == pytest.approx((source[0](torch.tensor(x)) <= 0).sum() / 30)
    assert (hidden.synapses, hidden.operations, hidden.window) == (56, 56, "proven")
    spikes = result.total("early_spikes") + result.total("deadline_spikes")
    assert spikes == pytest.approx(model.network.neuron_count)
