import tracemalloc
from math import inf

import numpy as np
import pytest
import rational
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import srm

seeds = st.integers(0, 2**32 - 1)
RESPONSES = [
    srm.Linear(),
    srm.Step(),
    srm.Linear(1.5),
    srm.PiecewiseLinear([0.5, 1, 3], [1, 2, -1]),
]


def layer(weights, threshold=1.0, **synapses):
    weights = weights if hasattr(weights, "shape") else np.atleast_2d(weights)
    targets, sources = weights.shape
    return srm.Network(
        {"in": srm.Input(sources), "out": srm.Neurons(targets, threshold)},
        [srm.Projection("in", "out", weights, **synapses)],
    )


def assert_exact(network, times):
    result = srm.first_spikes(network, {"in": times})
    for row, sample in enumerate(times):
        for name, expected in rational.first_spikes(network, {"in": sample}).items():
            np.testing.assert_allclose(result[name][row], expected, rtol=1e-10, atol=1e-11)


def numbers(rng, low, high, shape, ties):
    """Halves, which tie and cancel all the time, or generic values."""
    return rng.integers(2 * low, 2 * high + 1, shape) / 2 if ties else rng.uniform(low, high, shape)


def random_projection(rng, source, target, shape, ties, responses):
    weights = numbers(rng, -2, 2, shape, ties)
    delays = numbers(rng, 0, 2, [(), shape[1:], shape][rng.integers(3)], ties)
    if rng.random() < 0.4:
        weights = sparse.csr_array(weights * (rng.random(shape) < rng.choice([0.05, 0.5])))
    return srm.Projection(source, target, weights, delays, responses[rng.integers(len(responses))])


def random_network(rng, widths, ties, responses):
    populations = {"in": srm.Input(widths[0]), "clock": srm.Clock(numbers(rng, 0, 6, 2, ties))}
    projections = []
    for depth, n in enumerate(widths[1:]):
        name, previous = f"layer{depth}", f"layer{depth - 1}" if depth else "in"
        for source, group in populations.items():
            if source == previous or rng.random() < 0.3:
                shape = (n, group.n)
                projections.append(random_projection(rng, source, name, shape, ties, responses))
        thresholds = (0.5 + numbers(rng, 0, 2, n, ties)) * rng.choice([1, 1, 8, 512])
        deadlines = np.where(rng.random(n) < 0.2, numbers(rng, 1, 8, n, ties), inf)
        populations[name] = srm.Neurons(n, thresholds, deadline=deadlines)
    return srm.Network(populations, projections)


def random_times(rng, shape, ties):
    silent = rng.random(shape) < rng.choice([0, 0, 0.3, 0.95])
    return np.where(silent, inf, numbers(rng, -1, 3, shape, ties))


@given(seeds, st.integers(1, 40), st.integers(1, 27), st.booleans())
def test_linear_layers_match_exact_arithmetic(seed, sources, targets, ties):
    rng = np.random.default_rng(seed)
    network = random_network(rng, [sources, targets], ties, RESPONSES[:1])
    assert_exact(network, random_times(rng, (1, sources), ties))


@given(seeds, st.integers(1, 14), st.booleans())
def test_mixed_responses_match_exact_arithmetic(seed, sources, ties):
    rng = np.random.default_rng(seed)
    network = random_network(rng, [sources, 3], ties, RESPONSES)
    assert_exact(network, random_times(rng, (2, sources), ties))


@given(seeds, st.lists(st.integers(1, 5), min_size=3, max_size=5), st.integers(1, 4))
def test_deep_graphs_match_exact_arithmetic(seed, widths, kinds):
    rng = np.random.default_rng(seed)
    network = random_network(rng, widths, False, RESPONSES[:kinds])
    assert_exact(network, random_times(rng, (3, widths[0]), False))


@given(seeds, st.sampled_from([0.5, 4, 500]), st.integers(1, 2), st.sampled_from(RESPONSES[:2]))
def test_convolutions_match_exact_arithmetic(seed, threshold, groups, response):
    rng = np.random.default_rng(seed)
    kernel = numbers(rng, -2, 2, (2 * groups, 2, 2, 3), ties=True)
    stride, padding = rng.integers(1, 3, 2), rng.integers(0, 2, (2, 2))
    weights = srm.Convolution(kernel, (2 * groups, 3, 3), stride, padding, (2, 1), groups)
    network = layer(weights, threshold, response=response, delays=rng.integers(3, size=18 * groups))
    assert_exact(network, random_times(rng, (2, 18 * groups), ties=True))


@pytest.mark.parametrize("per_synapse", [False, True])
@pytest.mark.parametrize(
    ("weights", "times", "expected"),
    [
        ([3, -2, -2, 2], [0, 0.45, 0.45, 2], 1 / 3),  # crosses, falls back, and crosses again
        ([1, -1, 1], [0, 1, 2], 1),  # touching the threshold fires
        ([1, -1, 1], [0, 0.75, 2], 2.25),
        ([1, -1], [0, 0.5], inf),
        ([0.1, 0.7, -0.1, -0.7], [0, 0.1, 0.2, 0.3], inf),  # the float sum is not 0
        ([0.1, 0.2, -0.3], [0, 0, 0], inf),  # nor is the exact sum of these binary numbers
        ([3, -5], [0, 1e15], 1 / 3),  # a far later spike costs no digits
        ([1, 1], [inf, inf], inf),
    ],
)
def test_known_crossings(weights, times, expected, per_synapse):
    delays = np.zeros((1, len(weights))) if per_synapse else 0
    fired = srm.first_spikes(layer(weights, delays=delays), {"in": times})["out"]
    assert fired == pytest.approx([expected], rel=1e-14)


def test_simultaneous_steps_are_summed_before_the_test():
    network = layer([2, -2, 1], response=srm.Step())
    assert srm.first_spikes(network, {"in": [[1, 1, 5], [1, 2, 5]]})["out"].tolist() == [[5], [1]]


def test_kernel_shaped_delays_equal_the_expanded_ones():
    rng = np.random.default_rng(0)
    weights = srm.Convolution(rng.normal(size=(3, 4, 3, 3)), (4, 5, 5), padding=1)
    delays = rng.uniform(0.1, 1, weights.kernel.shape)
    expanded = layer(weights.tocsr(), delays=weights.with_kernel(delays).tocsr())
    times = {"in": rng.random((4, 100))}
    np.testing.assert_allclose(
        srm.first_spikes(layer(weights, delays=delays), times)["out"],
        srm.first_spikes(expanded, times)["out"],
    )


@pytest.mark.parametrize("outlier", [0.5, 1e9, inf])
def test_the_vector_sweep_equals_its_scalar_twin_on_a_wide_layer(outlier):
    rng = np.random.default_rng(0)
    weights, times = rng.normal(size=(101, 700)), rng.random((40, 700))
    times[:, 3] = outlier
    shared = srm.first_spikes(layer(weights), {"in": times})["out"]
    single = srm.first_spikes(layer(weights, delays=0 * weights), {"in": times})["out"]
    assert 0.2 < (shared < 1).mean() < 0.8
    np.testing.assert_allclose(shared, single, rtol=1e-9)


def test_threads_batching_and_memory_layout_do_not_change_the_result():
    rng = np.random.default_rng(0)
    network = layer(rng.normal(size=(50, 300)))
    times = rng.random((3000, 300), np.float32)
    expected = srm.first_spikes(network, {"in": times.astype(float)}, threads=1)["out"]
    fired = srm.first_spikes(network, {"in": np.asfortranarray(times)}, threads=3)["out"]
    np.testing.assert_array_equal(fired, expected)
    np.testing.assert_array_equal(srm.first_spikes(network, {"in": times[7]})["out"], expected[7])
    assert srm.first_spikes(network, {"in": times[:0]})["out"].shape == (0, 50)


def test_working_memory_does_not_grow_with_the_batch():
    rng = np.random.default_rng(0)
    network = layer(rng.normal(size=(1, 200)))

    def peak(count):
        times = rng.random((count, 200), np.float32)
        tracemalloc.start()
        srm.first_spikes(network, {"in": times}, threads=1)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used - 8 * count

    peak(10)
    assert peak(80_000) < 1.1 * peak(8_000)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"in": [[0, 0], [0, np.nan]]}, "neuron 1 in sample 1 is nan"),
        ({"in": [[0, -inf]]}, "is -inf"),
        ({"in": [[0, 0, 0]]}, r"shape \(batch, 2\)"),
        ({"in": [["a", "b"]]}, "real numbers"),
        ({"other": [[0, 0]]}, r"spike times for \['in'\]"),
    ],
)
def test_bad_inputs_are_named(inputs, message):
    with pytest.raises(srm.SRMError, match=message):
        srm.first_spikes(layer([1, 1]), inputs)


def test_a_cycle_is_named():
    network = srm.Network({"a": srm.Neurons(1, 1)}, [srm.Projection("a", "a", [[1]])])
    with pytest.raises(srm.SRMError, match="'a' -> 'a' is a cycle"):
        srm.first_spikes(network, {})
