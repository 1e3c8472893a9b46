"""The real Brian2 and the real NEST, run through the exporters."""

import numpy as np
import programs
import pytest
from scipy import sparse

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


def test_scaled_and_repeated_projections_keep_their_spikes():
    brian2, _ = pytest.importorskip("brian2"), pytest.importorskip("nest")
    brian2.prefs.codegen.target = "numpy"
    net, inputs = small_network(srm.Exponential(3), 0.3)
    ours, respelled = srm.simulate(net, inputs, 40).spikes["cells"], programs.respelled(net)
    assert distance(ours, hw.to_nest(respelled, inputs, 0.125).run(40)["cells"]) < 1e-9
    exports = [hw.to_brian2(own, inputs) for own in (net, respelled)]
    for exported in exports:
        exported.run(40 * brian2.ms)
    assert distance(*(exported.spikes()["cells"] for exported in exports)) == 0


def test_nest_keeps_the_delay_of_each_repeated_pair():
    pytest.importorskip("nest")
    net, inputs = small_network(srm.Exponential(3), 0.3)
    edges = sparse.coo_array(([0.9, 0.2, 0.5], ([0, 0, 0], [1, 1, 1])), (6, 6))
    delays = srm.connect.on_synapses(edges, [1.3, 4.7, 2.1])
    repeated = srm.Projection("in", "cells", edges, delays, srm.Exponential(3))
    net = srm.Network(net.populations, [*net.projections, repeated])
    theirs = hw.to_nest(net, inputs, 0.125).run(100)["cells"]
    assert distance(srm.simulate(net, inputs, 100).spikes["cells"], theirs) < 1e-9


def test_nest_runs_for_durations_between_its_steps():
    pytest.importorskip("nest")
    net = srm.Network({"cell": srm.LIF(1, 10, rest=2, reset=0, refractory=1, initial=0)})
    exported = hw.to_nest(net, resolution=1)  # it fires at 6.93 and 14.86
    assert [len(exported.run(span)["cell"]) for span in (6.5, 0.25, 0.2, 7.8, 0.2)] == [
        0,
        0,
        1,
        1,
        2,
    ]


def test_times_with_the_wrong_units_are_refused():
    brian2, _ = pytest.importorskip("brian2"), pytest.importorskip("nest")
    net, inputs = small_network(srm.Delta(), 0.1)
    for call, cause in [
        (lambda: hw.to_brian2(net, inputs, 0.1 * brian2.ms), "dt"),
        (lambda: hw.to_brian2(net, {"in": np.ones(6) * brian2.ms}), "spike times"),
        (lambda: hw.to_brian2(net, inputs).run(10), "duration"),
        (lambda: hw.to_brian2(net, np.ones(6)), "inputs"),
        (lambda: hw.to_nest(net, inputs, 0.1 * brian2.ms), "resolution"),
        (lambda: hw.to_nest(net, inputs, 0), "resolution"),
        (lambda: hw.to_nest(net, inputs, 1 / 3), "resolution"),
        (lambda: hw.to_nest(net, inputs, threads=1.5), "threads"),
        (lambda: hw.to_nest(net, inputs).run(10 * brian2.ms), "duration"),
    ]:
        with pytest.raises(srm.InputError, match=cause):
            call()
