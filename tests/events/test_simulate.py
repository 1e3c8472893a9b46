"""Exactness of `simulate`, against closed forms and independent simulators."""

import json

import numpy as np
import precise
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

import srm

SMOOTH = [srm.Exponential(2), srm.Exponential(5), srm.Alpha(5), srm.DoubleExponential(0.5, 3)]
SIZES = pytest.mark.parametrize("n", [1, 64], ids=["alone", "in epochs"])


def driven(cells, arrivals, duration, **options):
    """Give every neuron the same (time, weight, response) arrivals."""
    inputs = {f"in{k}": srm.Spikes([time], [0]) for k, (time, _, _) in enumerate(arrivals)}
    projections = [
        srm.Projection(name, "cells", np.full((cells.n, 1), weight), response=response)
        for name, (_, weight, response) in zip(inputs, arrivals, strict=True)
    ]
    net = srm.Network({"cells": cells} | dict.fromkeys(inputs, srm.Input(1)), projections)
    return srm.simulate(net, inputs, duration, **options)


def first_train(run):
    spikes = run.spikes["cells"]
    return spikes.times[spikes.neurons == 0]


@settings(max_examples=settings().max_examples // 4)
@given(st.integers(0, 2**32), st.booleans(), st.booleans())
def test_recurrent_networks_match_high_precision(seed, leaky, instant):
    rng = np.random.default_rng(seed)
    pause = rng.uniform(0.5, 2, 3)
    if leaky:
        tau = rng.choice([2.0, 5.0, 9.0], 3) if rng.random() < 0.5 else 5.0
        cells = srm.LIF(3, tau, rng.uniform(0.5, 1.5, 3), 1, 0, pause, rng.uniform(0, 1, 3))
    else:
        cells = srm.Neurons(3, rng.uniform(0.3, 1, 3), pause, -2 * srm.Exponential(3))
    responses = [*SMOOTH, srm.Step(), srm.Delta() if leaky else srm.Linear()]
    wiring = [
        (source, rng.normal(0.2, 0.6, (3, 3)), rng.uniform(0, 2, (3, 3)) * (not instant))
        for source in ("in", "in", "cells", "cells")
    ]
    inputs = {"in": srm.Spikes(rng.uniform(0, 6, 6), rng.integers(3, size=6))}
    kinds = rng.choice(responses, 4)

    def network(copies):
        group = cells
        for name in ("threshold", "refractory", *("tau", "rest", "initial") * leaky):
            group = vars(group) if group is cells else group
            value = getattr(cells, name)
            group = group | {name: np.tile(value, copies) if np.ndim(value) else value}
        projections = []
        for (source, *matrices), kind in zip(wiring, kinds, strict=True):
            layout = np.eye(copies) if source == "cells" else np.ones((copies, 1))
            matrices = [np.kron(layout, matrix) for matrix in matrices]
            projections.append(srm.Projection(source, "cells", *matrices, kind))
        return srm.Network(
            {"in": srm.Input(3), "cells": type(cells)(**group | {"n": 3 * copies})}, projections
        )

    expected = precise.simulate(network(1), inputs, 8)
    for copies in (1, 16):  # enough neurons run in epochs
        spikes = srm.simulate(network(copies), inputs, 8).spikes["cells"]
        for k, train in enumerate(spikes.trains(3 * copies)):
            wanted = [time for time, _, neuron in expected if neuron == k % 3]
            np.testing.assert_allclose(train, wanted, rtol=0, atol=1e-9)


@given(st.integers(0, 2**32))
def test_simulate_agrees_with_first_spikes(seed):
    rng = np.random.default_rng(seed)
    bump = srm.PiecewiseLinear([0.25, 1, 2], [0.5, 1.25, 0.5])
    responses = [*SMOOTH, srm.Linear(), srm.Linear(), srm.Linear(1.5), srm.Step(), bump]
    n = rng.choice([3, 40])
    populations = {
        "in": srm.Input(n),
        "clock": srm.Clock(rng.uniform(-1, 1, n)),
        "hidden": srm.Neurons(n, rng.uniform(0.2, 2, n), deadline=rng.choice([np.inf, 3])),
        "out": srm.Neurons(n, 1.0),
    }
    pairs = [("in", "hidden"), ("clock", "hidden"), ("hidden", "out"), ("in", "out")]
    net = srm.Network(
        populations,
        [
            srm.Projection(
                *pair,
                rng.normal(0.3, 1, (n, n)) / n**0.5,
                rng.random([(), (n,), (n, n)][rng.integers(3)])
                * (rng.integers(2) or pair == pairs[3]),
                rng.choice(responses),
            )
            for pair in pairs
        ],
    )
    times = np.where(rng.random(n) < 0.8, rng.uniform(0, 2, n), np.inf)
    run, first = srm.simulate(net, {"in": times}, 50), srm.first_spikes(net, {"in": times})
    for name in ("hidden", "out"):
        got = np.full(n, np.inf)
        got[run.spikes[name].neurons] = run.spikes[name].times
        np.testing.assert_allclose(got, np.where(first[name] < 50, first[name], np.inf), atol=1e-9)


def test_nest_reference_case(corpus):
    case = json.loads((corpus / "nest_precise_case.json").read_text())
    p, n, trains = case["params"], case["n_neurons"], case["input_spike_times"]
    resistance = p["tau_m"] / p["C_m"]
    rest = p["E_L"] + p["I_e"] * resistance
    cells = srm.LIF(n, p["tau_m"], rest, p["V_th"], p["V_reset"], p["t_ref"], case["v0"])
    projections = []
    for source, size, key in (("in", len(trains), "input"), ("cells", n, "recurrent")):
        for pre, post, weight, delay in case[f"{key}_synapses"]:
            weights = np.zeros((n, size))
            weights[int(post), int(pre)] = weight * resistance
            response = srm.Exponential(p["tau_syn_ex" if weight > 0 else "tau_syn_in"])
            projections.append(srm.Projection(source, "cells", weights, delay, response))
    net = srm.Network({"in": srm.Input(len(trains)), "cells": cells}, projections)
    senders = np.repeat(np.arange(len(trains)), [len(train) for train in trains])
    run = srm.simulate(net, {"in": srm.Spikes(np.concatenate(trains), senders)}, case["duration"])
    assert len(run.spikes["cells"]) == 273
    for ours, theirs in zip(run.spikes["cells"].trains(n), case["spike_times"], strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-9)


@SIZES
@pytest.mark.parametrize("margin", [1e-9, -1e-9])
def test_a_momentary_crossing_fires(n, margin):
    kernel = srm.Alpha(0.05) * 3 - srm.Exponential(0.7) + srm.DoubleExponential(1, 40) * 0.1
    peak = optimize.minimize_scalar(lambda s: -kernel(s), bounds=(0, 0.2), options={"xatol": 1e-12})
    run = driven(srm.Neurons(n, -peak.fun * (1 - margin)), [(1.0, 1.0, kernel)], 100)
    assert first_train(run) == pytest.approx([1 + peak.x] * (margin > 0), abs=1e-4)


@SIZES
@pytest.mark.parametrize("gap", [0, 1e-15, 1e-12, 1e-9])
def test_equal_time_constants(n, gap):
    times = np.linspace(0, 50, 11)
    options = {"potentials": {"cells": [0]}, "sample_times": times}
    run = driven(srm.LIF(n, 10.0), [(0.0, 1.0, srm.Exponential(10 + gap))], 50, **options)
    expected = times / 10 * np.exp(-times / 10)
    np.testing.assert_allclose(run.potentials["cells"][:, 0], expected, atol=1e-13 + gap)


@SIZES
def test_opposite_inputs_with_different_time_constants_do_not_cancel(n):
    arrivals = [(1.0, 8.0, srm.Exponential(10)), (1.0, -8.0, srm.Exponential(1))]
    root = optimize.brentq(lambda s: 8 * (np.exp(-s / 10) - np.exp(-s)) - 1, 0, 2, xtol=1e-15)
    assert first_train(driven(srm.Neurons(n, 1), arrivals, 9)) == pytest.approx([1 + root], 1e-13)


@SIZES
def test_arrivals_at_one_instant_are_summed_first(n):
    arrivals = [(1.0, 5.0, srm.Delta()), (1.0, -4.5, srm.Delta()), (2.0, 0.6, srm.Delta())]
    assert first_train(driven(srm.LIF(n, 100.0), arrivals, 9)).tolist() == [2.0]


@SIZES
def test_delta_is_dropped_while_refractory(n):
    arrivals = [(time, 2.0, srm.Delta()) for time in (1.0, 2.5, 3.0, 4.75)]
    assert first_train(driven(srm.LIF(n, 5.0, refractory=2), arrivals, 9)).tolist() == [1, 3]


@pytest.mark.parametrize(
    "cells",
    [srm.Neurons(3, 1, refractory=0), srm.LIF(3, 1, rest=1e300, reset=0, initial=0)],
    ids=["SRM", "LIF"],
)
def test_runaway_activity_names_the_neurons(cells):
    with pytest.raises(srm.LimitError, match=r"runaway.*'cells', neuron 0"):
        driven(cells, [(1.0, 2.0, srm.Step())], 10)


def test_too_many_spikes_name_the_busiest_neuron():
    net = srm.Network({"cells": srm.LIF(2, 1, rest=[2, 1e4], reset=0, initial=0)})
    with pytest.raises(srm.LimitError, match="neuron 1 of 'cells'"):
        srm.simulate(net, duration=1e3, max_spikes=1e5)


@SIZES
def test_intervals_do_not_drift(n):
    times = first_train(driven(srm.LIF(n, 10, rest=2, reset=0, refractory=1.7), [], 2e4))
    np.testing.assert_allclose(np.diff(times), 1.7 + 10 * np.log(2), rtol=0, atol=1e-10)


def test_zero_delay_inhibition_picks_the_winners():
    cells = srm.LIF(3, 10, rest=2, reset=0, refractory=np.inf, initial=[0.5, 0.5, 0.5 - 1e-9])
    inhibition = srm.Projection("cells", "cells", np.full((3, 3), -9.0), 0.0, srm.Delta())
    run = srm.simulate(srm.Network({"cells": cells}, [inhibition]), duration=10)
    assert run.spikes["cells"].neurons.tolist() == [0, 1]


@SIZES
def test_stepwise_current(n):
    options = {"potentials": {"cells": [0]}, "sample_times": [40, 5]}
    current = {"cells": srm.Current([5, 20], [2, 0])}
    run = driven(srm.LIF(n, 10), [], 40, currents=current, **options)
    period = 10 * np.log(2)
    assert first_train(run) == pytest.approx([5 + period, 5 + 2 * period], 1e-13)
    left = 2 * (1 - np.exp(-(15 - 2 * period) / 10)) * np.exp(-2)
    assert run.potentials["cells"][:, 0] == pytest.approx([left, 0], 1e-12)


def test_poisson_spikes_have_the_right_statistics():
    from scipy import stats

    rates = np.array([0.0, 0.5, 2.0])
    net = srm.Network({"each": srm.Poisson(3, rates), "same": srm.Poisson(50, 0.1)})
    run = srm.simulate(net, duration=20000, seed=3)
    trains = run.spikes["each"].trains(3) + run.spikes["same"].trains(50)[::49]
    assert len(trains[0]) == 0
    for train, rate in zip(trains[1:], [0.5, 2, 0.1, 0.1], strict=True):
        assert stats.kstest(np.diff(train) * rate, "expon").pvalue > 1e-3
    other = srm.simulate(net, duration=100, seed=4).spikes["same"]
    assert not np.isin(other.times, run.spikes["same"].times).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"duration": None}, "needs a duration"),
        ({"duration": -1}, "duration must be"),
        ({"inputs": {"cells": [1, 2]}}, "not an Input"),
        ({"inputs": {"in": srm.Spikes([1], [5])}}, "neurons 0 to 1"),
        ({"inputs": {"in": srm.Spikes([-1], [0])}}, "already at 0"),
        ({"record": ["other"]}, "no population"),
        ({"currents": {"cells": [1, 2, 3]}}, "one per neuron"),
        ({"potentials": {"cells": [0]}, "sample_times": [11]}, "must lie in this run"),
    ],
)
def test_bad_arguments(arguments, message):
    net = srm.Network({"in": srm.Input(2), "cells": srm.LIF(2, 10)})
    with pytest.raises(srm.InputError, match=message):
        srm.simulate(net, **{"duration": 10} | arguments)


@pytest.mark.parametrize(
    "cells", [srm.Neurons(1, 2), srm.LIF(32, 1, threshold=2)], ids=["SRM", "LIF"]
)
def test_ended_responses_leave_nothing_behind(cells):
    bump, times = srm.PiecewiseLinear([0, 0.1, 0.3], [0, 1, 0]), 1e6 + np.arange(10_000)
    synapses = srm.Projection("in", "cells", np.ones((cells.n, 1)), response=bump)
    options = {"potentials": {"cells": [0]}, "sample_times": [2e6]}
    net = srm.Network({"in": srm.Input(1), "cells": cells}, [synapses])
    run = srm.simulate(net, {"in": srm.Spikes(times, 0 * times)}, 2e6, **options)
    assert abs(run.potentials["cells"].item()) < 1e-11


def test_a_run_ends_exactly_and_idles_cheaply():
    assert srm.simulate(srm.Network({"k": srm.Clock([-100, 0.2])}), duration=0.2).spikes[
        "k"
    ].times == [-100]
    assert len(driven(srm.Neurons(64, 1), [(1.0, 2.0, srm.Alpha(1))], 1e12).spikes["cells"]) == 64
