import numpy as np
import pytest
import torch

import srm
from srm_converters import convert, plots


@pytest.fixture
def fired():
    network = srm.Network(
        {"$in": srm.Input(4), "out": srm.Neurons(1, 1.0)},
        [srm.Projection("$in", "out", [[1, -2, 3, 1]], delays=0.5)],
    )
    return network, srm.first_spikes(network, {"$in": [0, 0.5, 1, np.inf]})


def test_the_raster_has_a_dot_per_spike(fired):
    figure = srm.plots.raster(fired[1])
    figure.canvas.draw()
    assert [axes.lines[0].get_xdata().tolist() for axes in figure.axes] == [[0, 0.5, 1], [2]]


def test_the_potential_meets_the_threshold_at_the_spike(fired):
    marker = srm.plots.potential(*fired, "out", 0).axes[0].lines[2]
    np.testing.assert_allclose(marker.get_xydata(), [[2, 1]])


@pytest.mark.parametrize("construction", ["compact", "sfk"])
def test_decoded_activations_lie_on_the_diagonal(construction):
    nn = torch.nn
    source = nn.Sequential(nn.Conv1d(1, 2, 3), nn.ReLU(), nn.MaxPool1d(2), nn.Linear(3, 2))
    model = convert(source, (1, 8), (-2, 3), construction=construction)
    figure = plots.activations(model, source, torch.rand(5, 1, 8))
    assert len(figure.axes) >= 3
    for axes in figure.axes:
        np.testing.assert_allclose(*axes.collections[0].get_offsets().T, atol=1e-10)


def test_rates_use_the_given_bin_width():
    run = srm.simulate(srm.Network({"clock": srm.Clock([1, 9.5])}), None, 10)
    values, edges, _ = srm.plots.rates(run, 3).axes[0].patches[0].get_data()
    assert edges.tolist() == [0, 3, 6, 9, 10] and values.tolist() == [1 / 6, 0, 0, 1 / 2]
    with pytest.raises(srm.LimitError, match="bin_width"):
        srm.plots.rates(run, 1e-9)


def test_a_potential_sums_scaled_and_repeated_projections():
    synapses = srm.Projection("in", "out", [[1], [1]], response=2 * srm.Linear())
    net = srm.Network({"in": srm.Input(1), "out": srm.Neurons(2, 1.0)}, [synapses, synapses])
    spikes = {"in": [0], "out": [0.25, 0.25]}
    times, values = srm.plots.potential(net, spikes, "out", 0, (0, 1)).axes[0].lines[0].get_data()
    assert values == pytest.approx(4 * times)
    with pytest.raises(srm.InputError, match="one index"):
        srm.plots.potential(net, spikes, "out", [0, 1])
    with pytest.raises(srm.InputError, match="span"):
        srm.plots.potential(net, spikes, "out", 0, (0, 1, 5))


@pytest.mark.parametrize("receives", [True, False])
def test_an_unknown_model_has_a_raster_but_no_rebuilt_potential(receives):
    class Resonator(srm.Population):
        receives_spikes = receives

    spikes = {"new": [0.5]}
    assert srm.plots.raster(spikes).axes[0].lines[0].get_xdata().tolist() == [0.5]
    with pytest.raises(srm.InputError, match="'new' is Resonator"):
        srm.plots.potential(srm.Network({"new": Resonator(1)}), spikes, "new", 0)
