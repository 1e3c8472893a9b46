"""Region counts, against closed forms, stored counts and plain enumerators."""

import itertools
import json
import math
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import enumerate_regions as plain
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from layered import relu, spiking
from torch import nn

import srm
from srm import regions, theorems
from srm.regions import search
from srm.regions.arguments import prepare
from srm.regions.cells.tables import UNSURE, Outcome
from srm.regions.relu.problem import ReluProblem
from srm.regions.tasks import Method, Task
from srm_converters import convert

fewer = settings(max_examples=settings().max_examples // 2)


def test_stored_spiking_counts(corpus):
    for case in json.loads((corpus / "regions/srm_counts.json").read_text())["cases"]:
        net = spiking([(own["W"], own["D"], own["theta"]) for own in case["layers"]])
        count = srm.count_regions(net, case["domain"], maps=True)
        assert (count.patterns, count.maps) == (
            case["causal_patterns"],
            case["distinct_output_maps"],
        )
        assert count.patterns <= count.upper_bound
        masks = {
            tuple(sum(1 << k for _, k in own) for sets in region.pattern.values() for own in sets)
            for region in regions.iter_regions(net, case["domain"])
        }
        assert masks == set(map(tuple, case["pattern_masks"]))
        assert case["closed_form_on_all_of_Rd"] in (None, srm.count_regions(net).patterns)


def test_stored_relu_counts(corpus):
    for case in json.loads((corpus / "regions/relu_counts.json").read_text())["nets"]:
        arrays = np.load(corpus / "regions" / case["file"])
        model = relu([(arrays[f"W{k}"], arrays[f"b{k}"]) for k in range(len(arrays) // 2)])
        for threads in (1, 2):
            assert srm.count_regions(model, (-1, 1), threads).patterns == case["regions"]


@pytest.mark.parametrize(("d", "equal"), [(1, True), (2, True), (9, True), (12, False), (16, True)])
def test_one_neuron(d, equal):
    weights = np.ones((1, d)) if equal else np.random.default_rng(d).uniform(0.1, 2, (1, d))
    assert srm.count_regions(spiking([(weights, 0.0, 1.0)])).patterns == 2**d - 1


@pytest.mark.parametrize(("d", "m"), [(3, 4), (4, 3), (5, 2)])
def test_shared_weights(d, m):
    weights = np.tile(np.random.default_rng(d).uniform(0.1, 2, d), (m, 1))
    count = srm.count_regions(spiking([(weights, 0.0, 0.3 * np.arange(1, m + 1))]))
    assert count.patterns == (m + 1) ** d - m**d


@pytest.mark.parametrize("weights", [[3, -2, -2, 2, 1, -1, 2], [0.1, 0.2, -0.3, 1, -1.0]])
def test_signed_neuron(weights):
    sums = [
        math.fsum(own)
        for k in range(len(weights))
        for own in itertools.combinations(weights, k + 1)
    ]
    expected = sum(total > 0 for total in sums) + (sums[-1] <= 0)
    assert srm.count_regions(spiking([([weights], 0.0, 1.0)])).patterns == expected


def degenerate(rng, shape, values):
    drawn = rng.choice(values, shape).astype(float)
    drawn[-1] = (
        drawn[0] * rng.choice([1, -1, 2]) if rng.random() < 0.3 and min(values) < 0 else drawn[-1]
    )
    return drawn


@fewer
@given(st.integers(0, 2**32))
def test_spiking_networks_match_the_plain_enumerator(seed):
    rng = np.random.default_rng(seed)
    sizes = [(2, 3, 2), (3, 2, 1), (4, 1), (2, 2, 2, 1), (3, 2)][rng.integers(5)]
    layers = [
        (
            degenerate(rng, (n, m), [-1, 0, 1, 1, 2]),
            rng.integers(0, 2, (n, m)) * rng.integers(2),
            rng.integers(1, 3, n),
        )
        for m, n in itertools.pairwise(sizes)
    ]
    net, bound = spiking(layers), rng.choice([1, 3, np.inf])
    expected, found = set(plain.causal_patterns(layers, -bound, bound)), set()
    for region in regions.iter_regions(net, (-bound, bound)):
        found.add(
            tuple(frozenset(k for _, k in own) for sets in region.pattern.values() for own in sets)
        )
        # Where a potential just touches its threshold, rounding decides whether it fires.
        nudged = spiking([(weights, delays, theta - 1e-12) for weights, delays, theta in layers])
        exact = srm.first_spikes(nudged, {"0": region.point})[str(len(layers))]
        np.testing.assert_allclose(region(region.point), exact, atol=1e-8)
    assert found == expected
    count = srm.count_regions(net, (-bound, bound))
    assert count.patterns == len(expected) <= count.upper_bound


@fewer
@given(st.integers(0, 2**32))
def test_each_map_agrees_with_first_spikes(seed):
    rng = np.random.default_rng(seed)
    net = spiking(
        [(rng.normal(0.5, 1, (n, m)), rng.random((n, m)), 1.0) for m, n in [(3, 3), (3, 2)]]
    )
    for region in itertools.islice(regions.iter_regions(net, (-2, 2)), 0, None, 7):
        exact, around = (
            srm.first_spikes(net, {"0": region.point})["2"],
            regions.region_at(net, region.point),
        )
        np.testing.assert_allclose([region(region.point), around(region.point)], [exact] * 2, 1e-8)
        assert (
            around.pattern == region.pattern
            and (around.normals @ region.point < around.limits + 1e-9).all()
        )


@fewer
@given(st.integers(0, 2**32))
def test_relu_networks_match_the_plain_enumerator(seed):
    rng = np.random.default_rng(seed)
    sizes = [(1, 5, 4), (2, 4, 4), (2, 3, 3, 3), (3, 4, 3), (4, 4, 2), (5, 3, 3)][rng.integers(6)]
    both = [degenerate(rng, (n, m + 1), [-2, -1, 0, 0, 1, 2]) for m, n in itertools.pairwise(sizes)]
    layers, bound = [(own[:, 1:], own[:, 0]) for own in both], rng.choice([1, 2, np.inf])
    construction = rng.choice(["compact", "sfk"])
    model = relu([*layers, (np.ones((1, sizes[-1])), [0])], construction=construction)
    expected = len(list(plain.relu_patterns(layers, -bound, bound)))
    assert srm.count_regions(model, (-bound, bound)).patterns == expected


@pytest.mark.parametrize("bounds", [(-1, 1), (-np.inf, np.inf)])
def test_ties_and_slivers_are_decided_exactly(bounds):
    def count(*rows):
        rows = np.array(rows)
        return srm.count_regions(
            relu([(rows[:, 1:], rows[:, 0]), ([[1] * len(rows)], [0])]), bounds
        ).patterns

    assert count([0.1, 1, 0], [-0.1, -1, 0], [0.2, 2, 0]) == 2
    assert count([0.1, 1, 0], [np.nextafter(0.1, 1), 1, 0], [0, 0, 1]) == 6
    assert count([0.125, 1, 0], [0.25, 0, 1], [0.375, 1, 1]) == 6
    assert count([0.1, 1, 0], [0.2, 0, 1], [0.3, 1, 1]) == 7  # since 0.1 + 0.2 ≠ 0.3


def test_a_spiking_sliver():
    twins = [(np.ones((2, 2)), 0.0, [0.1, np.nextafter(0.1, 1)])]
    assert srm.count_regions(spiking(twins), (-1, 1)).patterns == 5


def test_a_cell_with_very_many_faces():
    angles = np.arange(200) * 2 * np.pi / 200 + 0.01
    weights = np.c_[np.cos(angles), np.sin(angles)][np.random.default_rng(0).permutation(200)]
    model = relu([(weights, np.full(200, -0.5)), (np.ones((1, 200)), [0])])
    cells = list(regions.iter_regions(model, (-0.6, 0.6)))
    assert len({region.pattern["relu1"].tobytes() for region in cells}) == len(cells)
    assert srm.count_regions(model, (-0.6, 0.6)).patterns == len(cells)
    assert regions.sample_regions(model, (-0.6, 0.6), 20_000).patterns < len(cells)


@pytest.mark.parametrize("activation", [nn.ReLU(), nn.LeakyReLU(0.25)])
def test_a_plane_through_a_convolutional_network(activation):
    torch.manual_seed(0)
    source = nn.Sequential(
        nn.Conv2d(1, 2, 3), activation, nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 3)
    ).double()
    model, images = convert(source, (1, 6, 6), (-1, 2)), np.random.default_rng(0).random((3, 36))
    images[:, :18] = 0
    cells = list(regions.iter_regions(model, through=images))
    assert srm.count_regions(model, through=images).patterns == len(cells)
    assert 0.7 * len(cells) < regions.sample_regions(model, through=images).patterns
    points = np.random.default_rng(1).random((200, 2))
    inside = np.array([(points @ cell.normals.T < cell.limits).all(axis=1) for cell in cells])
    assert (inside.sum(axis=0) == 1).all()
    x = images[0] + points @ (images[1:] - images[0])
    expected = source(torch.tensor(x).view(-1, 1, 6, 6)).detach()
    np.testing.assert_allclose(
        [cells[k](p) for k, p in zip(inside.argmax(0), points, strict=True)], expected, atol=1e-12
    )
    np.testing.assert_allclose(regions.region_at(model, x[0])(x[0]), expected[0], atol=1e-12)


def test_distinct_maps_merge_regions():
    count = srm.count_regions(
        relu([([[1], [-1], [1]], [0, 0, -0.5]), ([[1, -1, 0]], [0])]), maps=True
    )
    assert (count.patterns, count.maps) == (3, 1)


def test_lipschitz_constant():
    model = relu([([[3, 4], [1, 0]], [0, -2]), ([[1, 9]], [0])])
    assert regions.lipschitz_constant(model) == pytest.approx(5)
    assert regions.lipschitz_constant(model, (-5, 5), np.inf) == pytest.approx(16)
    assert regions.lipschitz_constant(model, through=[[0, 0], [0, 0.5]]) == pytest.approx(4)
    assert regions.lipschitz_constant(
        spiking([([[1, 2, 3]], 0.0, 1.0)]), norm=np.inf
    ) == pytest.approx(1)
    assert regions.lipschitz_constant(
        spiking([([[2, -1]], 0.0, 1.0)]), norm=np.inf
    ) == pytest.approx(3)
    assert regions.lipschitz_constant(spiking([([[1, -1, 1]], 0.0, 1.0)])) == math.inf


def test_budget_and_memory():
    rng = np.random.default_rng(0)
    model = relu(
        [(rng.normal(size=(n, m)), rng.normal(0, 0.3, n)) for m, n in [(3, 64), (64, 64), (64, 1)]]
    )
    with pytest.raises(srm.LimitError, match="more than 1,000 cells"):
        srm.count_regions(model, budget=1000)
    shares = []
    tracemalloc.start()
    assert srm.count_regions(model, progress=shares.append).patterns > 200_000
    assert tracemalloc.get_traced_memory()[1] < 10e6 and shares[-1] == 1
    tracemalloc.stop()


@pytest.mark.parametrize("d", [1, 2, 5])
def test_the_minimum_bound_holds_and_is_attained(d):
    x = np.vstack([np.zeros(d), 9 * np.arange(d), np.random.default_rng(0).normal(size=(999, d))])
    errors, bound = theorems.minimum(d, 2, 3)(x) - x.min(axis=1), theorems.minimum_error(d, 2, 3)
    assert bound == (d - 1) * 3 / (4 * d) and np.abs(errors).max() <= bound + 1e-14
    assert errors[:2] == pytest.approx([-bound, bound])


@pytest.mark.parametrize("form", ["deep", "shallow"])
@pytest.mark.parametrize("sizes", [(2, 1), (3, 1), (5, 1), (3, 3, 2)])
def test_reverse_networks(sizes, form):
    rng, d = np.random.default_rng(0), sizes[0]
    net = spiking(
        [
            (rng.uniform(0.1, 2, (n, m)), rng.random((n, m)), 1.0)
            for m, n in itertools.pairwise(sizes)
        ]
    )
    module, x = theorems.to_relu(net, form), rng.normal(0, 2, (500, d))
    exact = srm.first_spikes(net, {"0": x})[str(len(sizes) - 1)]
    np.testing.assert_allclose(module(torch.tensor(x)).detach(), exact, atol=1e-9, rtol=0)
    if len(sizes) == 2:
        widths = [layer.out_features for layer in module[::2]]
        assert len(widths) <= (d if form == "deep" else math.ceil(math.log2(d + 1))) + 1
        assert form == "shallow" or sum(widths) <= 3 * 2**d


def test_command(command):
    torch.manual_seed(0)
    source = nn.Sequential(nn.Linear(2, 6), nn.ReLU(), nn.Linear(6, 2))
    torch.onnx.export(source, torch.zeros(1, 2), "net.onnx", dynamo=False)
    code, output = command("regions net.onnx --box -2 2 --json --picture regions.png")
    layer = [value.detach().double().numpy() for value in source[0].parameters()]
    assert code == 0 and json.loads(output)["patterns"] == len(
        list(plain.relu_patterns([layer], -2, 2))
    )
    srm.save(spiking([(np.ones((1, 3)), 0.0, 1.0)]), "net.srm")
    assert command("regions net.srm")[1].startswith("Exactly 7 causal patterns")
    assert "lower bound" in command("regions net.srm --box 0 1 --sample 100")[1]


def test_very_small_and_very_large_boxes():
    cones = relu([([[1, 0], [0, 1], [1, 1]], [0, 0, 0]), ([[1, 1, 1]], [0])])
    for size in (1e-15, 1e90):
        points = [region.point for region in regions.iter_regions(cones, (-size, size))]
        assert len({(x > 0, y > 0, x + y > 0) for x, y in points}) == 6
    assert (
        regions.lipschitz_constant(spiking([([[1, -2, 3]], 0.0, 1.0)]), (-1e12, 1e12)) == math.inf
    )


def test_a_doubt_on_the_way_to_a_piece_does_not_widen_it(monkeypatch):
    rng = np.random.default_rng(0)
    model = relu([(rng.normal(size=(6, 2)), rng.normal(0, 0.3, 6)), (np.ones((1, 6)), [0])])
    piece = Task(Method.SIMPLEX, b"\1", floor=1)

    def count():
        walker = search.Search(*prepare(model, None, None))
        walker.first = piece
        return sum(found.total for found, _ in search.explore(walker))

    def doubtful(*_):
        return Outcome(UNSURE, depth=0, found=0, stage=0)

    expected, doubtful.py_func = count(), ReluProblem.walk.py_func
    assert 0 < expected < srm.count_regions(model).patterns
    monkeypatch.setattr(ReluProblem, "walk", staticmethod(doubtful))
    assert count() == expected


def test_scaled_and_repeated_projections_keep_their_regions():
    populations = {"in": srm.Input(2), "out": srm.Neurons(1, 1.0)}
    half = srm.Projection("in", "out", [[0.25, 0.5]], response=2 * srm.Linear())
    net = srm.Network(populations, [half, half])
    assert srm.count_regions(net, maps=True)[1:3] == (3, 3)
    np.testing.assert_allclose(regions.region_at(net, [0, 0.5])([0, 0.5]), [2 / 3])
    module = theorems.to_relu(net)
    np.testing.assert_allclose(module(torch.tensor([[0, 0.5]]).double()).detach(), [[2 / 3]])


def test_arguments_that_cannot_be_obeyed_are_refused():
    populations = {"in": srm.Input(2), "out": srm.Neurons(1, 1.0)}
    net = srm.Network(populations, [srm.Projection("in", "out", [[1, 2]])])
    for call, cause in [
        (lambda: srm.count_regions(net, {0: (2, 3), 1: (2, 3)}), "domain"),
        (lambda: srm.count_regions(net, threads=2, executor=ThreadPoolExecutor()), "threads"),
        (lambda: regions.lipschitz_constant(net, norm=True), "norm"),
        (lambda: srm.count_regions(net, maps="no"), "maps"),
        (lambda: srm.count_regions(net, through={(0, 0), (1, 2)}), "through"),
        (lambda: theorems.to_relu(net.with_population("out", refractory=1)), "refractory"),
    ]:
        with pytest.raises(srm.InputError, match=cause):
            call()
