"""The real Brian2, on the networks that test our own engines."""

import numpy as np
import pytest
from random_layers import FAMILIES, Draw

import srm
import srm_hardware as hw

brian2 = pytest.importorskip("brian2")
brian2.prefs.codegen.target = "numpy"


def run_in_brian2(net, inputs, dt, duration):
    exported = hw.to_brian2(net, inputs, dt)
    exported.run(duration * brian2.ms)
    return exported.spikes()


@pytest.mark.filterwarnings("ignore::srm_hardware.RoundingWarning")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("family", FAMILIES)
def test_random_layers_fire_within_a_step_of_their_crossing(family, seed):
    """Given Brian2's own spikes of a layer's sources, the layer is exact but for the grid."""
    draw, dt, duration = Draw(seed, grid=10), 0.01, 6
    net = draw.network([5, 5, 4], family)
    theirs = run_in_brian2(net, {"in": srm.Spikes.of(draw.times(5))}, dt, duration)
    firsts = {name: np.full(own.n, np.inf) for name, own in net.populations.items()}
    for name, spikes in theirs.items():
        assert len(np.unique(spikes.neurons)) == len(spikes)
        firsts[name][spikes.neurons] = spikes.times.round(9)
    for name in net.names(srm.Neurons):
        incoming = [p for p in net.projections if p.target == name]
        sources = {p.source: srm.Input(len(firsts[p.source])) for p in incoming}
        alone = srm.Network({**sources, name: net.populations[name]}, incoming)
        exact = srm.first_spikes(alone, {source: firsts[source] for source in sources})[name]
        lateness = np.minimum(firsts[name], duration) - np.minimum(exact, duration)
        assert np.all((lateness > -1e-9) & (lateness < dt + 1e-9))


@pytest.mark.parametrize("delay", [0.0, 0.1, 1.0])
@pytest.mark.parametrize(("weight", "times"), [(1.0, [1, 11, 21]), (1.5, [1, 1.1, 1.2, 1.3])])
def test_jumps_are_neither_lost_nor_late(weight, times, delay):
    cells = {"second": srm.LIF(1, 10), "first": srm.LIF(1, 10), "in": srm.Input(1)}
    wires = [("in", "first", weight, delay), ("first", "second", weight, delay)]
    wires.append(("second", "first", 0.5, 0.3))
    net = srm.Network(cells, [srm.Projection(a, b, [[w]], d, srm.Delta()) for a, b, w, d in wires])
    inputs = {"in": srm.Spikes(times, np.zeros(len(times), int))}
    ours, theirs = srm.simulate(net, inputs, 30).spikes, run_in_brian2(net, inputs, 0.1, 30)
    assert len(ours["second"]) >= len(times)
    np.testing.assert_allclose(theirs["second"].times, ours["second"].times)


@pytest.mark.parametrize("refractory", [np.inf, 1e8, [np.inf, 2.0]])
def test_long_refractory_periods_and_large_parameters_are_kept(refractory):
    net = srm.Network({"cells": srm.LIF(2, 10, 4e12, 1e12, 0, refractory, initial=0)})
    ours, theirs = srm.simulate(net, duration=12).spikes, run_in_brian2(net, None, 0.01, 12)
    assert len(ours["cells"]) >= 2
    np.testing.assert_allclose(theirs["cells"].times, ours["cells"].times, atol=0.04)


def test_a_step_too_long_to_integrate_is_refused():
    wire = srm.Projection("in", "out", [[1.0]], response=srm.Linear() + srm.Exponential(0.01))
    with pytest.raises(hw.ExportError, match=r"'out'.*0\.01"):
        hw.to_brian2(srm.Network({"in": srm.Input(1), "out": srm.Neurons(1, 1.0)}, [wire]))
