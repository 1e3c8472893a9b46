"""NIR files, run in the real snnTorch and Norse."""

import errno
import signal
from pathlib import Path

import nir
import nir_readers
import numpy as np
import programs
import pytest
import torch
from torch import nn

import srm
import srm_hardware as hw
from srm_converters import convert

UNIT = 0.01  # seconds, which makes the readers' step 0.01 of a network's time
DT = 0.01
every_reader = pytest.mark.parametrize("reader", nir_readers.READERS)
binary_codes = pytest.mark.parametrize("code", ["latency", "rate"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "network.nir"


def assert_same_but_for_rounding(given, emulated, exact):
    """Loihi rounds its leaks and the readers do not, which now and then moves a spike by a step."""
    assert np.isclose(given, emulated, rtol=1e-6).mean() > 0.9
    assert np.linalg.norm(given - emulated) < np.linalg.norm(emulated - exact) / 2


@every_reader
@binary_codes
@pytest.mark.parametrize("kind", programs.SOURCES)
def test_a_converted_program(kind, code, reader, path):
    (program, _), (model, x) = programs.program(kind, code), programs.converted(kind)
    hw.to_nir(program, path)
    assert_same_but_for_rounding(nir_readers.outputs(reader, path, x)[0], program(x), model(x))


def test_long_ramps_make_up_for_loihis_rounding(path):
    model, x = programs.converted("leaky")
    program = hw.quantize(model, x, 64, code="latency")
    hw.to_nir(program, path)
    given = nir_readers.outputs("snntorch", path, x)[0]
    assert np.linalg.norm(given - model(x)) < 1.1 * np.linalg.norm(program(x) - model(x))


@every_reader
def test_a_program_with_delays_and_neurons_that_fire_once(reader, path):
    program, x = programs.program("single")[0], programs.single_spike_network()[1][:100]
    hw.to_nir(program, path)
    given, expected = nir_readers.outputs(reader, path, x)[0], program(x)
    assert np.isclose(given, expected).mean() > 0.97


@every_reader
@pytest.mark.parametrize("kind", ["lif", "plain lif"])
def test_a_recurrent_program_with_leaks_and_bias(kind, reader, path):
    program, x = programs.program(kind)[0], np.random.default_rng(0).uniform(0, 20, (100, 6))
    hw.to_nir(program, path)
    assert np.isclose(nir_readers.outputs(reader, path, x)[0], program(x)).mean() > 0.97


class TwoHeads(nn.Module):
    """Both outputs read an image, and those images differ in size."""

    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(2, 4, 3, padding=1, groups=2)
        self.second = nn.Conv2d(4, 3, (1, 3), dilation=(1, 2), padding=(0, 2))
        self.early, self.late = nn.Linear(4 * 8 * 6, 2), nn.Linear(3 * 4 * 3, 3)

    def forward(self, x):
        x = self.first(x).relu()
        y = self.second(nn.functional.max_pool2d(x, 2)).relu()
        return self.late(y.flatten(1)), self.early(x.flatten(1))


@every_reader
@binary_codes
def test_convolutions_stay_convolutions_behind_a_pooling(code, reader, path):
    torch.manual_seed(0)
    x = np.random.default_rng(0).uniform(0, 1, (200, 2, 8, 6))
    model = convert(TwoHeads(), (2, 8, 6), (0, 1))
    program = hw.quantize(model, x, 8, code=code)
    graph = hw.to_nir(program, path)
    matrices = [node.weight for node in graph.nodes.values() if isinstance(node, nir.Linear)]
    assert max(len(own) for own in matrices if own.any()) <= 5  # only those of the two heads
    given = nir_readers.outputs(reader, path, x)
    for outputs in zip(given, program(x), model(x), strict=True):
        assert_same_but_for_rounding(*outputs)


def fired_in(reader, net, path, steps, duration):
    """Return the output spikes of a network whose input lines each spike at one step."""
    hw.to_nir(net, path, unit=UNIT)
    spikes = steps[:, None] == np.arange(round(duration / DT))[:, None]
    lines = nir_readers.coding_in(path).get("lines", slice(None))
    silent = np.zeros((*spikes.shape[:2], int(lines != slice(None))), bool)
    return nir_readers.run(reader, path, np.dstack([spikes, silent])[:, :, lines])


def assert_first_spikes(fired, exact, steps):
    np.testing.assert_array_equal(fired.sum(axis=1), np.isfinite(exact))
    times = np.where(fired.any(axis=1), fired.argmax(axis=1) * DT, np.inf)
    np.testing.assert_allclose(times, exact, atol=steps * DT)


@every_reader
@pytest.mark.parametrize("response", [srm.Linear(), srm.Step()])
def test_single_spike_layers_fire_once_and_on_time(response, reader, path):
    rng = np.random.default_rng(0)
    populations = {
        "in": srm.Input(6),
        "out": srm.Neurons(3, 1.0),  # listed before its sources
        "first": srm.Neurons(5, rng.uniform(0.5, 2, 5)),
        "second": srm.Neurons(4, 1.0),
    }
    projections = [
        srm.Projection("in", "first", rng.normal(0.8, 0.5, (5, 6)), 0.0, response),
        srm.Projection("first", "second", rng.uniform(0.2, 0.6, (4, 5)), 0.25, response),
        srm.Projection("second", "out", rng.uniform(0.2, 0.6, (3, 4)), 0.0, response),
        srm.Projection(
            "in", "out", rng.normal(0, 0.05, (3, 6)), rng.integers(9, size=(3, 6)) * DT, response
        ),
    ]
    net, steps = srm.Network(populations, projections), rng.integers(100, size=(10, 6))
    exact = srm.first_spikes(net, {"in": steps * DT})["out"]
    assert np.isfinite(exact).mean() > 0.9
    assert_first_spikes(
        fired_in(reader, net, path, steps, 6), exact, 3 * (response == srm.Linear()) + 1e-6
    )


@every_reader
def test_a_jump_right_onto_the_threshold_fires(reader, path):
    wire = srm.Projection("in", "out", [[0.1, 0.2], [0.1, 0.19]], response=srm.Step())
    net = srm.Network({"in": srm.Input(2), "out": srm.Neurons(2, 0.3)}, [wire])
    assert_first_spikes(fired_in(reader, net, path, np.array([[2, 5]]), 0.1), [[0.05, np.inf]], 0.1)


@every_reader
@pytest.mark.parametrize(
    "image",
    [
        srm.Convolution(np.ones((2, 2, 3, 2)), (2, 5, 4), padding=((0, 1), (1, 0))),
        srm.Convolution(np.ones((2, 1, 2, 2)), (2, 5, 4), stride=(2, 1), dilation=(1, 2), groups=2),
        srm.Convolution(np.ones((3, 2, 3)), (2, 20), stride=2, padding=1),
        srm.Convolution(
            np.ones((2, 2, 3, 3)), (2, 5, 4), sources=np.arange(40).reshape(20, 2).T.ravel()
        ),
        srm.Convolution(np.ones((2, 2, 2, 2)), (2, 5, 4), padding=1),  # larger than its input
    ],
)
def test_an_unquantised_convolution(image, reader, path):
    rng = np.random.default_rng(0)
    image = image.with_kernel(rng.uniform(0.3, 1, image.kernel.shape))
    size = image.shape[0]
    populations = {"in": srm.Input(40), "extra": srm.Input(2), "image": srm.Neurons(size, 1.0)}
    projections = [
        srm.Projection("in", "image", image),
        srm.Projection("extra", "image", rng.uniform(0, 1, (size, 2))),
        srm.Projection("image", "out", rng.uniform(0, 4 / size, (3, size))),
        srm.Projection("in", "out", rng.uniform(0, 0.02, (3, 40))),
    ]
    net = srm.Network(populations | {"out": srm.Neurons(3, 1.0)}, projections)
    steps = rng.integers(100, size=(5, 42))
    exact = srm.first_spikes(net, {"in": steps[:, :40] * DT, "extra": steps[:, 40:] * DT})["out"]
    assert_first_spikes(fired_in(reader, net, path, steps, 3), exact, 2)
    node = nir.read(path).nodes[nir_readers.coding_in(path)["nodes"]["image"]]
    assert node.r.shape[:2] == image.output_shape[:2]
    read = sum(p.weights for p in hw.from_nir(path).incoming()["image"]).toarray()
    np.testing.assert_allclose(read[:, :40] / node.r.max(), DT * image.tocsr().toarray())


@every_reader
@pytest.mark.parametrize("response", [srm.Delta(), srm.Exponential(0.5)])
def test_leaky_layers_keep_their_reset_rest_and_thresholds(response, reader, path):
    rng = np.random.default_rng(2)
    populations = {
        "in": srm.Input(6),
        "first": srm.LIF(
            3, [1, 2, 3], rest=-60, threshold=[-58, -57, -59], reset=-63, initial=-59.5
        ),
        "second": srm.LIF(2, 2, rest=1.5, reset=[-1, 0.5], initial=0),
    }
    projections = [
        srm.Projection("in", "first", rng.uniform(2, 7, (3, 6)), 0.0, response),
        srm.Projection("first", "first", rng.uniform(-0.5, 0, (3, 3)), 0.2, response),
        srm.Projection("first", "second", rng.uniform(0.2, 0.5, (2, 3)), 0.0, response),
    ]
    net, steps = srm.Network(populations, projections), np.array([[40, 130, 250, 330, 470, 560]])
    fired = fired_in(reader, net, path, steps, 8)[0]
    exact = srm.simulate(net, {"in": steps[0] * DT}, 8).spikes["second"].trains(2)
    assert min(map(len, exact)) > 1
    for own, expected in zip(fired.T, exact, strict=True):
        np.testing.assert_allclose(np.flatnonzero(own) * DT, expected, atol=6 * DT)


@every_reader
def test_a_cycle_through_two_layers(reader, path):
    jump = srm.Delta()
    populations = {"in": srm.Input(1), **{name: srm.LIF(1, 1.0) for name in ("a", "b", "out")}}
    wires = [("in", "a", 0), ("a", "b", 0.05), ("b", "a", 0.07), ("b", "out", 0)]
    net = srm.Network(populations, [srm.Projection(s, t, [[2]], d, jump) for s, t, d in wires])
    fired = fired_in(reader, net, path, np.array([[3]]), 0.5)
    assert np.flatnonzero(fired).tolist() == [8, 20, 32, 44]


@every_reader
def test_no_reader_silently_drops_a_delay_too_long_for_a_register(reader, path):
    wire = srm.Projection("in", "out", [[1.0]], 5000 * DT)
    hw.to_nir(
        srm.Network({"in": srm.Input(1), "out": srm.Neurons(1, 1.0)}, [wire]), path, unit=UNIT
    )
    with pytest.raises((KeyError, ValueError), match=r"[dD]elay"):
        nir_readers.READERS[reader](nir.read(path))
    assert hw.from_nir(path).projections[0].delays == pytest.approx(5000 * DT * UNIT)


def test_what_cannot_be_made_right_is_refused(path):
    def alone(cells):
        wire = srm.Projection("in", "out", np.ones((2, 1)), response=srm.Delta())
        return srm.Network({"in": srm.Input(1), "out": cells}, [wire])

    for thing, cause in [
        (programs.program("deep", "graded")[0], "payloads"),
        (alone(srm.LIF(2, 1.0, refractory=2)), "refractory"),
        (alone(srm.LIF(2, 1e-5)), "shorter than the step"),
    ]:
        with pytest.raises(hw.ExportError, match=cause):
            hw.to_nir(thing, path)
    assert not path.exists()


def test_a_full_disk_leaves_the_old_file(path, monkeypatch):
    def fill_up(draft, data):
        with draft.open("wb") as stream:
            stream.write(data[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    path.write_text("old")
    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(srm.SRMError, match="No space"):
        hw.to_nir(programs.program("deep")[0], path)
    assert path.read_text() == "old" and list(path.parent.iterdir()) == [path]


def test_ctrl_c_leaves_the_old_file(path, monkeypatch):
    def interrupted(stream, graph, write=nir.write):
        signal.raise_signal(signal.SIGINT)
        write(stream, graph)

    path.write_text("old")
    monkeypatch.setattr(nir, "write", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            hw.to_nir(programs.program("deep")[0], path)
    finally:
        signal.signal(signal.SIGINT, before)
    assert path.read_text() == "old" and list(path.parent.iterdir()) == [path]
