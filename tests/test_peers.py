"""The real Brian2 and the real NEST, run through the exporters."""

import numpy as np
import pytest

import srm
import srm_hardware as hw


def small_network(response, scale, delays=1.0, cells=None):
    rng = np.random.default_rng(2)
    cells = cells or srm.LIF(6, 10, rng.uniform(1.1, 1.5, 6), 1, 0, 2, rng.random(6))
    projections = [
        srm.Projection(source, "cells", rng.normal(mean, scale, (6, 6)), delays, response)
        for source, mean in (("in", scale), ("cells", 0))
    ]
    inputs = {"in": srm.Spikes(np.arange(1, 40, 3.0), np.arange(13) % 6)}
    return srm.Network({"in": srm.Input(6), "cells": cells}, projections), inputs


def distance(ours, theirs):
    pairs = list(zip(ours.trains(6), theirs.trains(6), strict=True))
    assert len(ours) > 10 and all(len(a) == len(b) for a, b in pairs)
    return max(np.abs(a - b).max(initial=0) for a, b in pairs)


@pytest.mark.parametrize("delays", [1.0, np.random.default_rng(0).uniform(1, 3, (6, 6))])
@pytest.mark.parametrize(
    ("response", "scale"), [(srm.Exponential(3), 0.3), (srm.Alpha(2), 0.1), (srm.Delta(), 0.05)]
)
def test_nest_gives_our_spikes(response, scale, delays):
    pytest.importorskip("nest")
    net, inputs = small_network(response, scale, delays)
    theirs = hw.to_nest(net, inputs, resolution=0.125).run(100)["cells"]
    assert distance(srm.simulate(net, inputs, 100).spikes["cells"], theirs) < 1e-9


@pytest.mark.parametrize(
    ("response", "cells"),
    [
        (srm.Exponential(10), None),
        (srm.DoubleExponential(1, 4), srm.Neurons(6, 0.3, 1.0, -0.8 * srm.Exponential(6))),
    ],
    ids=["LIF", "SRM"],
)
def test_brian2_converges_to_our_spikes(response, cells):
    brian2 = pytest.importorskip("brian2")
    brian2.prefs.codegen.target = "numpy"
    net, inputs = small_network(response, 0.25, cells=cells)
    ours, errors = srm.simulate(net, inputs, 25).spikes["cells"], []
    for dt in (0.02, 0.002):
        exported = hw.to_brian2(net, inputs, dt)
        exported.run(25 * brian2.ms)
        errors.append(distance(ours, exported.spikes()["cells"]))
    assert errors[1] < min(errors[0] / 4, 0.05)


def test_rounding_is_stated_and_the_inexpressible_is_refused():
    pytest.importorskip("brian2"), pytest.importorskip("nest")
    with pytest.warns(hw.RoundingWarning, match="delays"):
        hw.to_brian2(*small_network(srm.Delta(), 0.1, 1.234))
    with pytest.raises(hw.ExportError, match="delay"):
        hw.to_nest(*small_network(srm.Delta(), 0.1, 0.0))
    with pytest.raises(hw.ExportError, match="Step"):
        hw.to_nest(*small_network(srm.Step(), 0.1))
