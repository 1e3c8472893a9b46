"""Times and potentials that differ only by rounding are equal, in both engines."""

import itertools
import math
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import srm
from srm.support import rounding

SIZES = pytest.mark.parametrize("n", [1, 64], ids=["alone", "in epochs"])
JUMP = srm.Delta()


def first_in_both(weights, times, response, threshold=1.0, delays=0.0, duration=1e7):
    """Return one neuron's first spike, on which both engines must agree."""
    populations = {"in": srm.Input(len(weights)), "out": srm.Neurons(1, threshold)}
    net = srm.Network(populations, [srm.Projection("in", "out", [weights], delays, response)])
    first = srm.first_spikes(net, {"in": times})["out"][0]
    simulated = srm.simulate(net, {"in": times}, duration).spikes["out"].times
    assert simulated.tolist() == pytest.approx([first] * int(first < duration), rel=1e-13)
    return first


@given(st.integers(-(10**14), 10**14), st.integers(1, 10**7), st.integers(-8, 0), st.integers(0, 6))
def test_decimals_add_exactly(time, delay, exponent, coarser):
    time, delay = Decimal(time).scaleb(exponent), Decimal(delay).scaleb(exponent + coarser)
    assert rounding.add_decimal(float(time), float(delay)) == float(time + delay)


def test_which_delays_are_decimals():
    assert all(map(rounding.has_decimal, [0.1, 3 * 0.1, 1e-4, 1234.567, np.array([1.0, 2.2])]))
    assert not any(map(rounding.has_decimal, [0.0, 1.5, 1 / 3, 2.0**-20, math.inf, math.pi]))


@pytest.mark.parametrize(("count", "weight"), [(10, 0.1), (1000, 0.001), (10_000, 0.0001)])
def test_decimal_steps_reach_the_threshold(count, weight):
    assert first_in_both([weight] * count, np.arange(count), srm.Step()) == count - 1


def test_a_near_miss_is_no_tie():
    assert first_in_both([0.1] * 10, np.arange(10), srm.Step(), 1 + 1e-11) == math.inf


@pytest.mark.parametrize("start", [0, 1000, 100_000])
@pytest.mark.parametrize("silent", [0, 7, 50])
def test_a_ramp_that_touches_the_threshold_fires(start, silent):
    for first in np.arange(1, 10) / 10:
        times = [round(start + first, 1), round(start + first + 0.3, 1), *[math.inf] * silent]
        weights = [1, -2, *[1] * silent]
        assert first_in_both(weights, times, srm.Linear(), 0.3) == pytest.approx(times[1], 1e-13)
        assert first_in_both(weights, times, srm.Linear(), 0.3 + 1e-6) == math.inf


def test_a_peak_at_the_threshold_fires_and_an_asymptote_does_not():
    assert first_in_both([1.0], [0.3], srm.Alpha(0.7)) == pytest.approx(1.0, abs=1e-9)
    assert first_in_both([1.0, 0.0], [0, 90], srm.Step() - srm.Exponential(2)) == math.inf


@SIZES
def test_a_membrane_that_relaxes_to_its_threshold_never_fires(n):
    steps = srm.Projection("in", "cells", np.full((n, 10), 0.1), 0.0, srm.Step())
    net = srm.Network({"in": srm.Clock(np.zeros(10)), "cells": srm.LIF(n, 1)}, [steps])
    assert not len(srm.simulate(net, duration=2000).spikes["cells"])
    net = srm.Network({"cells": srm.LIF(n, 1, rest=0.1, threshold=0.3)})
    assert not len(srm.simulate(net, duration=2000, currents={"cells": 0.2}).spikes["cells"])


def test_inhibition_at_the_same_decimal_time_counts_first():
    assert first_in_both([2, -2], [0.3, 0.1], srm.Step(), delays=[0, 0.2]) == math.inf
    assert first_in_both([2, -2], [0.3, 0.1 + 0.2], srm.Step()) == math.inf


@SIZES
@pytest.mark.parametrize("period", [0.1, 0.3, 1 / 3, 2.2])
def test_a_spike_at_the_end_of_the_refractory_period_counts(n, period):
    synapses = srm.Projection("in", "cells", np.full((n, 1), 2.0), 1.1, JUMP)
    net = srm.Network({"in": srm.Input(1), "cells": srm.LIF(n, 10, refractory=period)}, [synapses])
    spikes = srm.Spikes(np.arange(1, 301) * period, np.zeros(300))
    assert len(srm.simulate(net, {"in": spikes}, 1000).spikes["cells"]) == 300 * n


@pytest.mark.parametrize("start", [1.0, math.pi / 100])
@pytest.mark.parametrize("delay", [1.1, 1.2, 1.3, 0.7 / 3])
def test_a_loop_as_long_as_the_refractory_period_keeps_going(start, delay):
    cells = {
        "i": srm.Clock([start]),
        "a": srm.LIF(1, 10, refractory=2 * delay),
        "b": srm.LIF(1, 10),
    }
    net = srm.Network(
        cells, [srm.Projection(*pair, [[2.0]], delay, JUMP) for pair in ("ia", "ab", "ba")]
    )
    expected = math.ceil((2000.05 - start - delay) / (2 * delay))
    assert len(srm.simulate(net, duration=2000.05).spikes["a"]) == expected


@pytest.mark.parametrize("start", [0.0, math.pi / 100])
def test_long_chains_of_decimal_delays_do_not_drift_apart(start):
    """One neuron fires every 0.1 and one every 0.7. The second vetoes the first's effect."""
    cells = {"i": srm.Clock([start])} | dict.fromkeys(("fast", "slow", "out"), srm.LIF(1, 10))
    wiring = [("i", "fast", 2, 0), ("i", "slow", 2, 0), ("fast", "fast", 2, 0.1)]
    wiring += [("slow", "slow", 2, 0.7), ("fast", "out", 2, 0.3), ("slow", "out", -2, 0.3)]
    projections = [srm.Projection(a, b, [[w]], delay, JUMP) for a, b, w, delay in wiring]
    run = srm.simulate(srm.Network(cells, projections), duration=start + 7000.25)
    assert len(run.spikes["out"]) == 70_000 - 10_000
    assert run.spikes["fast"].times[70_000] == pytest.approx(start + 7000, abs=1e-11)


def test_a_deep_chain_of_decimal_delays_does_not_drift():
    depth = 600
    cells = {"0": srm.Input(1)} | {str(k + 1): srm.Neurons(1, 1) for k in range(depth)}
    chain = [srm.Projection(str(k), str(k + 1), [[1]], 0.1, srm.Step()) for k in range(depth)]
    net = srm.Network(cells, chain)
    assert srm.first_spikes(net, {"0": [0.0]})[str(depth)] == [60.0]
    assert srm.simulate(net, {"0": [0.0]}, 99).spikes[str(depth)].times == [60.0]


@pytest.mark.parametrize("order", [("in", "relay", "out"), ("out", "relay", "in")])
@pytest.mark.parametrize("time", [0.0, 0.3])
def test_a_jump_through_a_neuron_without_delay_is_summed_too(order, time):
    cells = {name: srm.Input(1) if name == "in" else srm.Neurons(1, 1) for name in order}
    wiring = [("in", "relay", 1), ("in", "out", 1), ("relay", "out", -1)]
    net = srm.Network(cells, [srm.Projection(a, b, [[w]], 0.0, srm.Step()) for a, b, w in wiring])
    assert srm.first_spikes(net, {"in": [time]})["out"] == [math.inf]
    assert not len(srm.simulate(net, {"in": [time]}, 9).spikes["out"])


def test_populations_in_a_loop_without_delay_fire_together():
    cells = {"i": srm.Clock([0.3, 0.1 + 0.2]), "a": srm.LIF(1, 10), "b": srm.LIF(1, 10)}
    wiring = [("i", "a", [[2, 0]]), ("i", "b", [[0, 2]]), ("a", "b", [[-9]]), ("b", "a", [[-9]])]
    net = srm.Network(cells, [srm.Projection(*own, 0.0, JUMP) for own in wiring])
    run = srm.simulate(net, duration=1)
    assert len(run.spikes["a"]) == len(run.spikes["b"]) == 1


def test_decimal_durations_add_up_exactly():
    simulator = srm.Simulator(srm.Network({"in": srm.Input(1), "tick": srm.Clock([0.3])}))
    runs = [simulator.run(0.1, {"in": [k / 10]}) for k in range(10)]
    assert simulator.time == 1.0
    assert [len(run.spikes["tick"]) for run in runs].index(1) == 3


@pytest.mark.parametrize("seed", range(6))
def test_a_network_in_tenths_has_the_spikes_of_one_in_whole_numbers(seed, tmp_path):
    """Whole numbers have no rounding, so they are the reference. Threads and chunks vary too."""
    rng, n = np.random.default_rng(seed), 80
    weights = srm.connect.by_probability(n, n, 0.2, lambda r, k: r.integers(-4, 6, k), seed=seed)
    delays, pauses = rng.integers(seed % 2, 12, weights.nnz), rng.integers(1, 9, n)
    kicks = rng.integers(0, 3000, 2000), rng.integers(n, size=2000)

    def simulator(unit, threads):
        cells = srm.LIF(n, 30 / unit, threshold=10 / unit, refractory=pauses / unit)
        lags = srm.connect.on_synapses(weights, delays / unit)
        loop = srm.Projection("cells", "cells", weights / unit, lags, JUMP)
        drive = srm.Projection("in", "cells", np.eye(n) * 10 / unit, 3 / unit, JUMP)
        made = srm.Simulator(
            srm.Network({"in": srm.Input(n), "cells": cells}, [loop, drive]), 0, threads
        )
        made.run(0, {"in": srm.Spikes(kicks[0] / unit, kicks[1])})
        return made

    expected, tenths, parts = simulator(1, 1).run(3000).spikes["cells"], simulator(10, 2), []
    for _ in range(10):
        parts.append(tenths.run(30).spikes["cells"])
        tenths.save(tmp_path / "state.srm")
        tenths = srm.Simulator.load(tmp_path / "state.srm", 3)
    assert len(expected) > 1000
    np.testing.assert_array_equal(np.concatenate([p.neurons for p in parts]), expected.neurons)
    np.testing.assert_array_equal(np.concatenate([p.times for p in parts]), expected.times / 10)


@pytest.mark.parametrize("start", [0, 0.7, 100.1, -0.5])
def test_responses_that_end_in_one_instant_end_together(start):
    """Inhibition hides the excitation until both end, whichever rounding puts first."""
    for long, short in itertools.combinations(range(9, 0, -1), 2):
        wires = [
            srm.Projection(name, "cell", [[weight]], 0, srm.PiecewiseLinear([0, span / 10], [1, 1]))
            for name, weight, span in (("inhibits", -1, long), ("excites", 1.5, short))
        ]
        cells = {"inhibits": srm.Input(1), "excites": srm.Input(1), "cell": srm.Neurons(1, 1.0)}
        times = {"inhibits": [start], "excites": [round(start + (long - short) / 10, 1)]}
        net = srm.Network(cells, wires)
        assert srm.first_spikes(net, times)["cell"] == np.inf
        assert not len(srm.simulate(net, times, 200).spikes["cell"])


def test_an_arrival_counts_as_a_refractory_period_ends_at_time_zero():
    wire = srm.Projection("in", "cell", [[2]], 0, srm.Delta())
    net = srm.Network({"in": srm.Input(1), "cell": srm.LIF(1, 10, refractory=1)}, [wire])
    run = srm.Simulator(net, start=-3).run(10, {"in": srm.Spikes([-1, 0], [0, 0])})
    assert run.spikes["cell"].times.tolist() == [-1, 0]
