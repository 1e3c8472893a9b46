"""Each argument of a network or a simulation is obeyed, or refused by name."""

import copy
import pickle

import numpy as np
import pytest
from scipy import sparse

import srm

NET = srm.Network({"in": srm.Input(2), "c": srm.LIF(4, 10, [1.5, 2, 3, 4], reset=0, initial=0)})


def first(*projections, inputs=1):
    """Return the first spikes for inputs at time 0, on which both engines must agree."""
    size = projections[0].weights.shape[0]
    net = srm.Network({"i": srm.Input(inputs), "o": srm.Neurons(size, 1.0)}, projections)
    fired = srm.first_spikes(net, {"i": np.zeros(inputs)})["o"]
    spikes = srm.simulate(net, {"i": np.zeros(inputs)}, 1e9).spikes["o"]
    np.testing.assert_allclose(spikes.times, fired[spikes.neurons], rtol=1e-14)
    assert len(spikes) == np.isfinite(fired).sum()
    return fired.tolist()


@pytest.mark.parametrize("form", ["coo", "csr", "csc"])
def test_values_on_synapses_follow_the_stored_order(form):
    weights = sparse.coo_array(([1.0, 2.0, 4.0], ([2, 1, 0], [0, 1, 0])), (3, 2)).asformat(form)
    delays = srm.connect.on_synapses(weights, 10 * weights.data)
    assert first(srm.Projection("i", "o", weights, delays), inputs=2) == [40.25, 20.5, 11]


def test_edges_that_repeat_a_pair_stay_apart(tmp_path):
    weights = sparse.coo_array(([0.5, 1.0, 0.25], ([0, 1, 0], [0, 0, 0])), (2, 1))
    edges = srm.Projection("i", "o", weights, srm.connect.on_synapses(weights, [2.0, 5.0, 1.0]))
    net = srm.Network({"i": srm.Input(1), "o": srm.Neurons(2, 1.0)}, [edges])
    srm.save(net, tmp_path / "net.srm")
    for kept in (net, srm.load(tmp_path / "net.srm"), pickle.loads(pickle.dumps(net))):
        assert first(*kept.projections) == [3, 6] and kept.synapse_count == 3
        assert abs(kept.projections[0].weights).toarray().tolist() == [[0.75], [1]]
    with pytest.raises(srm.InputError, match="a pair is repeated"):
        srm.Projection("i", "o", weights, sparse.csr_array([[3.0], [5.0]]))
    (summed,) = srm.Projection("i", "o", weights).canonical()
    assert summed.weights.data.tolist() == [0.75, 1]


def test_a_projection_that_is_listed_twice_counts_twice():
    twice = srm.Projection("i", "o", np.full((1, 40), 1 / 80), np.zeros((1, 40)))
    assert first(twice, twice, inputs=40) == pytest.approx([1])


def test_ended_ramps_leave_no_slope():
    rng = np.random.default_rng(0)
    response = srm.Linear(2) + srm.Exponential(2)
    synapses = srm.Projection("i", "o", rng.normal(0, 1e-3, (500, 60)), rng.random(60), response)
    assert set(first(synapses, inputs=60)) == {np.inf}


@pytest.mark.parametrize("outlier", [1e15, 1e100])
@pytest.mark.parametrize("delays", [0.0, np.zeros((30, 40))])
def test_a_far_later_input_changes_no_earlier_spike(outlier, delays):
    rng = np.random.default_rng(0)
    synapses = srm.Projection("i", "o", rng.random((30, 40)), delays)
    net = srm.Network({"i": srm.Input(40), "o": srm.Neurons(30, 3.0)}, [synapses])
    times = rng.uniform(-1, 1, (2, 39))[[0, 0]]
    fired = srm.first_spikes(net, {"i": np.column_stack([times, [np.inf, outlier]])})["o"]
    np.testing.assert_allclose(fired[1], fired[0], atol=1e-12)


def test_a_spike_at_the_largest_times_does_not_crash_the_next_layer():
    cells = {
        "i": srm.Input(1),
        "a": srm.Neurons(40, np.geomspace(1, 1.7e308, 40)),
        "b": srm.Neurons(1, 1),
    }
    wide = srm.Projection("a", "b", np.ones((1, 40)), np.zeros((1, 40)))
    net = srm.Network(cells, [srm.Projection("i", "a", np.ones((40, 1))), wide])
    assert srm.first_spikes(net, {"i": [0]})["b"] == [2]


def test_neurons_are_chosen_by_mask_slice_or_list():
    whole = srm.simulate(NET, duration=50, potentials={"c": range(4)}, sample_times=[1, 2])
    for chosen in (np.arange(4) >= 2, slice(2, None), [2, 3]):
        options = {"record": {"c": chosen}, "potentials": {"c": chosen}, "sample_times": [1, 2]}
        run = srm.simulate(NET, duration=50, **options)
        kept = whole.spikes["c"].neurons >= 2
        np.testing.assert_array_equal(run.spikes["c"].times, whole.spikes["c"].times[kept])
        np.testing.assert_array_equal(run.potentials["c"], whole.potentials["c"][:, 2:])
        assert run.rate("c") == kept.sum() / 2 / 50 and list(run.spikes) == ["c"]


def test_neo_gets_the_recorded_neurons_and_the_potentials():
    options = {"record": {"c": [1]}, "potentials": {"c": [3, 0]}, "sample_times": [2, 1]}
    run = srm.simulate(NET, duration=20, **options)
    segment = run.to_neo()
    (train,), (signal,) = segment.spiketrains, segment.irregularlysampledsignals
    assert train.annotations["neuron"] == 1 and signal.array_annotations["neuron"].tolist() == [
        3,
        0,
    ]
    assert signal.times.rescale("ms").magnitude.tolist() == [1, 2]
    np.testing.assert_array_equal(signal.rescale("mV").magnitude, run.potentials["c"][::-1])


def test_a_later_current_joins_the_steps_that_are_still_to_come():
    simulator = srm.Simulator(srm.Network({"c": srm.Neurons(2, 99)}))
    simulator.run(10, currents={"c": srm.Current([5, 30, 40], [1, 3, 4])})
    later = {"c": srm.Current([20, 40], [[2, 7], [5, 5]])}
    run = simulator.run(40, currents=later, potentials={"c": [1]}, sample_times=[15, 25, 35, 45])
    assert run.potentials["c"].ravel().tolist() == [1, 7, 3, 5]


def test_units_are_refused():
    import brian2
    import quantities

    for build in (
        lambda: srm.LIF(1, 20 * brian2.ms),
        lambda: srm.Clock([1 * brian2.ms, 2 * brian2.ms]),
        lambda: srm.Spikes(np.array([0.5]) * quantities.s, [0]),
        lambda: srm.simulate(NET, duration=1 * quantities.s),
        lambda: srm.simulate(NET, duration=1, currents={"c": 1 * brian2.mV}),
        lambda: srm.Exponential(5)(2 * brian2.ms),
    ):
        with pytest.raises(srm.InputError, match="has a unit"):
            build()
    assert srm.LIF(1, 20 * brian2.ms / brian2.ms).tau == 20


def onto_lif(projection):
    return srm.Network(NET.populations, [projection])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: onto_lif(srm.Projection("in", "c", np.ones((4, 2)))), "name the response"),
        (lambda: onto_lif(copy.deepcopy(srm.Projection("in", "c", np.ones((4, 2))))), "name the"),
        (lambda: srm.Neurons(1, 1, after_spike=-srm.Exponential(5)), "fires only once"),
        (lambda: setattr(srm.Simulator(NET), "network", NET), "cannot be assigned"),
        (lambda: srm.simulate(NET, {"in": [2e6, 3e6]}, 100), "none falls within"),
        (lambda: srm.simulate(NET, None, 1, currents={"c": srm.Current([5], [1])}), "none falls"),
        (lambda: srm.simulate(NET, {"in": [0, 1.7e308]}, 9), "inf is never"),
        (lambda: srm.simulate(NET, {"in": [True, False]}, 9), "not True and False"),
        (lambda: srm.simulate(NET, {"in": np.ma.array([0, 1], mask=[0, 1])}, 9), "masked"),
        (lambda: srm.simulate(NET, None, 9, record={"c": [True]}), "a mask of 4"),
        (lambda: srm.simulate(NET, None, True), "must be a number"),
        (lambda: srm.Spikes([1, 2], [True, False]), "not a mask"),
        (lambda: srm.Spikes([1, 2], [0, 5]).trains(2), "number of trains"),
        (lambda: NET.with_population("c", tua=3), "no parameter 'tua'"),
        (lambda: srm.Simulator(srm.Network({"n": srm.Neurons(1, 1, deadline=-1)})), "deadline"),
        (
            lambda: srm.first_spikes(srm.Network({"i": srm.Input(1)}), {"i": [1.7e308]}),
            "inf for no",
        ),
        (
            lambda: srm.first_spikes(
                srm.Network({"i": srm.Input(1)}), {"i": [0]}, record={"i": [0]}
            ),
            "list of names",
        ),
        (lambda: srm.simulate_many(NET, [{}], 2, executor=object(), duration=1), "either threads"),
        (lambda: first(srm.Projection("i", "o", [[1e200]])), "weights .* must be within"),
        (lambda: srm.connect.one_to_one(2**32), "at most"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(call, message):
    with pytest.raises(srm.SRMError, match=message):
        call()


def test_max_spikes_holds_for_poisson_spikes_too():
    net = srm.Network({"p": srm.Poisson(1000, 1.0)})
    with pytest.raises(srm.LimitError, match="'p' has more than 100,000"):
        srm.simulate(net, duration=150, max_spikes=1e5).spikes["p"]
    run = srm.simulate(net, duration=150, max_spikes=1e5, record={"p": [7]})
    assert set(run.spikes["p"].neurons) == {7}
