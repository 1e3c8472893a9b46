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
