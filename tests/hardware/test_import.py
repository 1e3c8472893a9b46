"""Importing networks that were trained in steps, against the tools that wrote them."""

import itertools

import h5py
import nir
import numpy as np
import pytest
import snntorch
import torch
from snntorch.export_nir import export_to_nir
from torch import nn

import srm
import srm_hardware as hw
from srm_hardware.exchange.reading.verification import _runner

DT = 1e-4
ONE = np.ones(1)


def chain(*nodes, shape=(1,)):
    ends = nir.Input(np.array(shape)), nir.Output(np.array([1, 1, 1]))
    named = dict(
        zip(["in", *"abcdefg"[: len(nodes)], "out"], [ends[0], *nodes, ends[1]], strict=True)
    )
    return nir.NIRGraph(named, list(itertools.pairwise(named)), type_check=False)


def raster(*shape):
    return (np.random.default_rng(0).random((40, 8, *shape)) < 0.3).astype(float)


def strengthened(module, factor):
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            layer.weight.data = layer.weight.data * factor + 0.02 * factor
    return module


def check(net, source, x):
    result = hw.verify_import(net, source, x)
    assert result.different == 0, result
    assert not hw.verify_import(net, lambda x: 0 * _runner(source)(x), x).passed  # it is not silent


def snntorch_neurons(kind, shape, reset, **options):
    def each(low, high):
        return torch.linspace(low, high, int(np.prod(shape))).reshape(shape)

    options |= {"beta": each(0.6, 0.95), "threshold": each(0.8, 1.2), "init_hidden": True}
    if "Synaptic" in kind:
        options["alpha"] = each(0.3, 0.6)
    if kind.startswith("R"):
        options["linear_features"] = shape[0]
    return getattr(snntorch, kind)(reset_mechanism=reset, **options)


@pytest.mark.parametrize("analogue", [False, True])
@pytest.mark.parametrize(
    ("kind", "mechanism", "reset"),
    [
        ("Leaky", "subtract", "subtract"),
        ("Leaky", "zero", "zero"),
        ("Leaky", "none", "none"),
        ("Synaptic", "subtract", "subtract"),
        ("Synaptic", "zero", "zero next"),
        ("RLeaky", "subtract", "subtract"),
        ("RSynaptic", "subtract", "subtract"),
        ("RLeaky", "zero", "zero"),
    ],
)
def test_snntorch(kind, mechanism, reset, analogue):
    torch.manual_seed(0)
    hidden = snntorch_neurons(kind, (12,), mechanism)
    last = snntorch_neurons(kind.lstrip("R"), (4,), mechanism, output=True)
    source = strengthened(nn.Sequential(nn.Linear(9, 12), hidden, nn.Linear(12, 4), last), 2)
    net = hw.from_nir(export_to_nir(source, torch.zeros(1, 9), ignore_dims=[0]), reset=reset)
    x = raster(9) * (0.7 if analogue else 1)
    check(net, source, x)
    if mechanism == "subtract":
        wrong = hw.from_nir(export_to_nir(source, torch.zeros(1, 9), ignore_dims=[0]), reset="zero")
        assert not hw.verify_import(wrong, source, x).passed


def test_snntorch_convolutions_stay_convolutions():
    torch.manual_seed(0)
    source = nn.Sequential(
        *(nn.Conv2d(2, 4, 3, padding=1), snntorch_neurons("Leaky", (4, 8, 8), "subtract")),
        *(nn.AvgPool2d(2), nn.Conv2d(4, 3, 3), snntorch_neurons("Leaky", (3, 2, 2), "subtract")),
        *(nn.Flatten(), nn.Linear(12, 3), snntorch_neurons("Leaky", (3,), "subtract", output=True)),
    )
    graph = export_to_nir(strengthened(source, 2), torch.zeros(1, 2, 8, 8), ignore_dims=[0])
    with pytest.warns(hw.ResetWarning, match="snnTorch"):
        hw.from_nir(graph)
    net = hw.from_nir(graph, tool="snntorch", dt=1e-3)
    assert [isinstance(p.weights, srm.Convolution) for p in net.projections] == [True, True, False]
    check(net, source, raster(2, 8, 8))


@pytest.mark.parametrize("cells", ["LIFCell", "LIFBoxCell", "IAFCell"])
@pytest.mark.parametrize("last", ["LIFCell", "LIBoxCell"])
def test_norse(cells, last):
    norse = pytest.importorskip("norse.torch")
    torch.manual_seed(0)
    layers = nn.Conv2d(1, 3, 2), getattr(norse, cells)(), nn.Conv2d(3, 2, 2), getattr(norse, last)()
    source = strengthened(norse.SequentialState(*layers), 8)
    net = hw.from_nir(norse.to_nir(source, torch.zeros(1, 1, 4, 4)))
    check(net, source, raster(1, 4, 4))


@pytest.mark.parametrize("cells", ["IAFSqueeze", "LIFSqueeze"])
def test_sinabs(cells):
    sinabs = pytest.importorskip("sinabs")
    torch.manual_seed(0)
    options = {"batch_size": 1} | ({"tau_mem": 3.0} if cells == "LIFSqueeze" else {})
    first, second = (getattr(sinabs.layers, cells)(**options) for _ in range(2))
    layers = nn.Conv2d(2, 3, 3), first, sinabs.layers.SumPool2d(2), nn.Flatten(), nn.Linear(12, 3)
    source = strengthened(nn.Sequential(*layers, second), 6)
    net = hw.from_nir(sinabs.to_nir(source, torch.zeros(1, 2, 6, 6)), dt=1e-3)
    check(net, source, raster(2, 6, 6))


def readout(graph, steps=6, **options):
    inputs = {"in": srm.Spikes([0.0], [0])}
    (values,) = srm.simulate(hw.from_nir(graph, 1.0, **options), inputs, steps).readouts.values()
    return values[:, 0].tolist()


def test_readouts_delays_thresholds_and_nesting():
    leaky, counter = nir.LI(2 * ONE, 2 * ONE, 0 * ONE), nir.I(3 * ONE)
    assert readout(chain(leaky), 3) == [1, 0.5, 0.25]
    assert readout(chain(nir.CubaLI(2 * ONE, ONE, ONE, 0 * ONE, 2 * ONE)), 3) == [1, 0.5, 0.25]
    assert readout(chain(nir.Affine(ONE[None], ONE), nir.Delay(2 * ONE), counter)) == [
        0,
        0,
        6,
        9,
        12,
        15,
    ]
    trailing = chain(chain(leaky, nir.Threshold(0.3 * ONE)), nir.Affine(2 * ONE[None], ONE))
    assert list(hw.from_nir(trailing, 1).populations) == ["in", "a.a", "a.b", "b"]
    run = srm.simulate(hw.from_nir(trailing, 1), {"in": srm.Spikes([0.0], [0])}, 4)
    assert run.readouts["b"][:, 0].tolist() == [3, 3, 1, 1]
    no_leak = nir.LIF(np.inf * ONE, np.inf * ONE, 0 * ONE, 2.5 * ONE)
    graph = chain(nir.Affine(0 * ONE[None], ONE), no_leak, nir.Scale(2 * ONE), shape=(5, 7, 1))
    assert readout(graph, reset="zero") == [0, 0, 2, 0, 0, 2]


def test_refusals_name_their_cause(tmp_path):
    cells = nir.LIF(1e-3 * ONE, ONE, 0 * ONE, ONE)
    nir.write(tmp_path / "broken.nir", chain(cells))
    with h5py.File(tmp_path / "broken.nir", "a") as file:
        del file["node/nodes/a/type"]
    for graph, options, cause in [
        (tmp_path / "broken.nir", {}, "lacks the entry 'type'"),
        (chain(cells), {"dt": 0.01}, "longer than the tau of the NIR node 'a'"),
        (chain(nir.Delay(1.5e-4 * ONE), cells), {}, "no multiple of the step"),
        (chain(nir.Linear(np.ones((1, 3))), cells), {}, "'a' does not fit its input"),
        (chain(nir.I(ONE), cells), {}, "'a' sends its potential"),
        (chain(cells), {"reset": "soft"}, "reset is one of"),
        (chain(cells), {"reset": "zero", "continuous": True}, "reset is for steps"),
        (chain(cells, nir.Scale(ONE)), {"continuous": True}, "linear nodes before the Output"),
    ]:
        with pytest.raises(srm.InputError, match=cause):
            hw.from_nir(graph, **options)


def whole_network(reset, synaptic_decay=0.0):
    """Return a network whose weights and decays Loihi holds exactly."""
    rng = np.random.default_rng(0)
    shapes = {("in", "loop"): (12, 9), ("loop", "loop"): (12, 12), ("loop", "out"): (4, 12)}
    wires = []
    for (source, target), shape in shapes.items():
        weights = 2 * rng.integers(-20, 34 if source != target else 12, shape) / 127
        weights[0, 0] = -1
        wires.append(srm.Projection(source, target, weights, DT * (source == target), srm.Delta()))
    options = {"synaptic_decay": synaptic_decay, "reset": reset, "bias": 4 / 127}
    cells = {name: srm.Stepped(n, DT, 0.75, **options) for name, n in (("loop", 12), ("out", 4))}
    return srm.Network({"in": srm.Input(9)} | cells, wires)


@pytest.mark.parametrize(
    "options", [("zero", 0.5), ("zero",), ("subtract",), ("subtract next",)], ids=str
)
def test_exports_keep_the_spikes(options, tmp_path):
    net = whole_network(*options)
    recordings = [srm.Spikes.from_raster(own, DT) for own in raster(9).swapaxes(0, 1)]
    program = hw.quantize(net, recordings, tolerance=0.2)
    hw.to_nir(net, tmp_path / "network.nir")
    back, differing, total = hw.from_nir(tmp_path / "network.nir"), 0, 0
    for spikes in recordings:
        exact, again = (
            srm.simulate(own, {own.names(srm.Input)[0]: spikes}, 40 * DT).spikes["out"]
            for own in (net, back)
        )
        rounded = program.simulate({"in": spikes}, 40 * DT)["out"]
        exact, again, rounded = (own.to_raster((40, 4), DT) for own in (exact, again, rounded))
        assert np.array_equal(exact, again)
        differing, total = differing + (exact != rounded).sum(), total + exact.sum()
    assert total > 100 and differing < 0.05 * total


def test_what_loihi_lacks_is_refused():
    with pytest.raises(hw.ExportError, match=r"'loop'.*bursts"):
        hw.quantize(whole_network("subtract").with_population("loop", bursts=True))
    with pytest.raises(hw.ExportError, match="beside a synaptic current"):
        hw.to_nir(whole_network("subtract", 0.5))
    with pytest.raises(srm.InputError, match="leave out steps"):
        hw.quantize(whole_network("zero"), steps=8)


@pytest.mark.parametrize(
    ("name", "reset"),
    [
        ("snn_leaky_zero", "zero"),
        ("snn_leaky_subtract", "subtract"),
        ("snn_syn_zero", "zero next"),
        ("rsnn", "zero"),
    ],
)
def test_trained_snntorch_files_give_every_count(corpus, name, reset):
    stored = np.load(corpus / f"nir/{name}.npz")
    recordings = [srm.Spikes.from_raster(own, DT) for own in stored["s"].swapaxes(0, 1)]
    net = hw.from_nir(corpus / f"nir/{name}.nir", reset=reset)
    (counts,) = srm.simulate_batch(net, recordings, len(stored["s"]) * DT).values()
    assert np.array_equal(counts, stored["ref"])


@pytest.mark.parametrize(
    ("name", "hidden"), [("braille_noDelay_bias_zero", "lif1.lif"), ("braille_nested", "lif1.lif1")]
)
def test_braille_network_gives_its_published_activity(corpus, name, hidden):
    net = hw.from_nir(corpus / f"nir/{name}.nir", reset="zero")
    spikes = srm.Spikes.from_raster(np.load(corpus / "nir/braille_sample.npy"), DT)
    ours = srm.simulate(net, {"input": spikes}, 256 * DT).spikes[hidden].to_raster((256, 38), DT)
    assert np.array_equal(ours, np.load(corpus / "nir/braille_bias_zero_activity.npy"))


def test_published_cnn_classifies_event_recordings(corpus):
    stored = dict(np.load(corpus / "events/nmnist_test.npz"))
    recordings = [
        srm.Spikes.from_events({k: stored[k][a:b] for k in "txyp"}, (2, 34, 34), dt=1e-3)
        for a, b in itertools.pairwise(stored["starts"])
    ]
    net = hw.from_nir(corpus / "nir/cnn_sinabs.nir", dt=1e-3)
    counts = srm.simulate_batch(net, recordings, 0.34)["12"]
    assert np.mean(counts.argmax(axis=1) == stored["labels"]) >= 0.98
