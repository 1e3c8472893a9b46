"""Stepped neurons, against a plain loop over the steps."""

import numpy as np
import pytest
from scipy import sparse

import srm
from srm._network.weights import to_dense
from srm.populations.stepped import RESETS

STEPS = 120


def plain_loop(net, raster, dt):
    """Return (steps, neurons) spike counts and potentials, for populations in firing order."""
    spikes, potentials = {"in": raster}, {}
    cells = {name: net.populations[name] for name in net.names(srm.Stepped)}
    spikes |= {name: np.zeros((len(raster), own.n)) for name, own in cells.items()}
    potentials = {name: np.zeros((len(raster), own.n)) for name, own in cells.items()}
    currents = dict.fromkeys(cells, 0.0)
    matrices = [(p, to_dense(p.weights), round(p.delays / dt)) for p in net.projections]
    for k in range(len(raster)):
        for name, own in cells.items():
            onto = [(p, w, lag) for p, w, lag in matrices if p.target == name and k >= lag]
            arrived = sum(w @ spikes[p.source][k - lag] for p, w, lag in onto)
            currents[name] = own.synaptic_decay * currents[name] + arrived + own.bias
            v = own.decay * potentials[name][k - 1] + currents[name] + own.drift
            if own.reset.endswith("next"):
                v = reset(own, v, spikes[name][k - 1])
            fired = np.floor(v / own.threshold).clip(0) if own.bursts else v > own.threshold
            if own.reset in ("zero", "subtract"):
                v = reset(own, v, fired)
            spikes[name][k], potentials[name][k] = fired, np.maximum(v, own.floor)
    return spikes, potentials


def reset(cells, v, spikes):
    lowered = cells.reset_to if "zero" in cells.reset else v - spikes * cells.threshold
    return np.where(spikes > 0, lowered, v)


def random_network(seed):
    rng = np.random.default_rng(seed)
    dt = rng.choice([1e-4, 1.0, 1 / 3])

    def some(n, *options):
        low, high = options[rng.integers(len(options))]
        return rng.uniform(low, high, n if rng.random() < 0.5 and low < high else None)

    def cells(n):
        return srm.Stepped(
            n,
            dt,
            some(n, (1, 1), (0.5, 1), (0, 0)),
            some(n, (0.5, 1.5)),
            synaptic_decay=some(n, (0, 0), (0.2, 0.9)),
            bias=some(n, (0, 0), (-0.03, 0.02)),
            drift=some(n, (0, 0), (0, 0), (-0.02, 0.02)),
            reset=RESETS[seed % len(RESETS)],
            reset_to=some(n, (0, 0), (-0.3, 0.3)),
            floor=rng.choice([-np.inf, -0.4]),
            bursts=bool(seed % 3 == 0 and seed % 5 != 4),
        )

    image = srm.Convolution(rng.normal(0.1, 0.5, (4, 1, 3, 2)), (2, 5, 4), (2, 1), 1, groups=2)
    wires = [
        ("in", "image", image, 0),
        ("in", "image", rng.normal(0, 0.1, (60, 40)), 3),
        ("image", "loop", rng.normal(0.01, 0.2, (32, 60)), 0),
        ("loop", "loop", rng.normal(-0.03, 0.05, (32, 32)), 1),
        ("loop", "image", sparse.csr_array(-0.05 * (rng.random((60, 32)) < 0.2)), 2),
        ("loop", "last", sparse.eye_array(32, format="csr") * 0.7, 0),
        ("in", "same", sparse.eye_array(40, format="csr") * 0.7, 0),
    ]
    sizes = {"image": 60, "loop": 32, "last": 32, "same": 40}
    net = srm.Network(
        {"in": srm.Input(40)} | {name: cells(n) for name, n in sizes.items()},
        [srm.Projection(a, b, w, lag * dt, srm.Delta()) for a, b, w, lag in wires],
    )
    raster = rng.poisson(0.3, (STEPS, 40)) * (rng.random((STEPS, 1)) < 0.15)
    return net, raster, dt


@pytest.mark.parametrize("seed", range(30))
def test_spikes_and_potentials_equal_a_plain_loop(seed):
    net, raster, dt = random_network(seed)
    spikes, potentials = plain_loop(net, raster, dt)
    run = srm.simulate(
        net,
        {"in": srm.Spikes.from_raster(raster, dt)},
        STEPS * dt,
        potentials=dict.fromkeys(potentials, slice(None)),
        sample_times=np.arange(STEPS) * dt,
    )
    assert spikes["loop"].any()
    for name, expected in potentials.items():
        assert np.array_equal(run.spikes[name].to_raster(expected.shape, dt), spikes[name])
        np.testing.assert_allclose(run.potentials[name], expected, 1e-9, 1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_chunks_and_checkpoints_change_nothing(seed, tmp_path):
    net, raster, dt = random_network(seed)
    inputs = {"in": srm.Spikes.from_raster(raster, dt)}
    whole = srm.simulate(net, inputs, STEPS * dt).spikes
    simulator, runs = srm.Simulator(net), []
    for end in (10, 10.5, 47, 83.2, STEPS):
        runs.append(simulator.run(None, None if runs else inputs, until=end * dt))
        simulator.save(tmp_path / "checkpoint.srm")
        simulator = srm.Simulator.load(tmp_path / "checkpoint.srm")
    for name, spikes in whole.items():
        for field in ("times", "neurons"):
            parts = [getattr(run.spikes[name], field) for run in runs]
            assert np.array_equal(np.concatenate(parts), getattr(spikes, field))


def test_silence_costs_nothing():
    wire = srm.Projection("in", "cells", np.full((1000, 2), 0.6), response=srm.Delta())
    net = srm.Network({"in": srm.Input(2), "cells": srm.Stepped(1000, 1.0, 0.9)}, [wire])
    inputs = {"in": srm.Spikes([0, 1e11 - 0.5, 1e11 + 1], [0, 0, 1])}
    spikes = srm.simulate(net, inputs, 1e12).spikes["cells"]
    assert spikes.times.tolist() == [1e11 + 1] * 1000


def test_stepped_and_continuous_neurons_drive_each_other():
    cells = {"lif": srm.LIF(1, 10, rest=2, reset=0, initial=0), "stepped": srm.Stepped(1, 1.0)}
    wires = [("lif", "stepped", 1.5), ("stepped", "lif", 2.0)]
    net = srm.Network(cells, [srm.Projection(a, b, [[w]], 0.25, srm.Delta()) for a, b, w in wires])
    spikes = srm.simulate(net, duration=9.5).spikes
    assert spikes["stepped"].times.tolist() == [8, 9]
    np.testing.assert_allclose(spikes["lif"].times, [10 * np.log(2), 8.25, 9.25])


def test_a_burst_without_bound_is_refused():
    cell = srm.Stepped(2, 1.0, bias=1, reset="subtract", bursts=True)
    loop = srm.Projection("cell", "cell", np.full((2, 2), 2.0), 1.0, srm.Delta())
    with pytest.raises(srm.LimitError, match=r"runaway.*'cell'"):
        srm.simulate(srm.Network({"cell": cell}, [loop]), duration=100)
