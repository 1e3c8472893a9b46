import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import srm

X = np.array([[0.5, 0.25, 1.0], [0.0, 0.75, 0.125]])
Y = np.maximum(X @ [[1, -1], [2, 0], [-1, 3]], 0)


def write_onnx(path, weights="1, -1, 2, 0, -1, 3"):
    text = f"""<ir_version: 8, opset_import: ["": 13]>
        net (float[N, 3] x) => (float[N, 2] y) <float[3, 2] w = {{{weights}}}> {{
        z = MatMul(x, w)
        y = Relu(z) }}"""
    onnx.save(onnx.parser.parse_model(text), path)


@pytest.fixture
def converted(command):
    write_onnx("net.onnx")
    np.save("x.npy", X)
    assert command("convert net.onnx --input-range 0 1")[0] == 0
    return command


def outputs(result):
    assert result[0] == 0
    return json.loads(result[1])["outputs"]["output"]


def test_run_prints_and_writes(converted):
    np.savez("x.npz", X * 255, [1, 2])
    np.testing.assert_allclose(
        outputs(converted("run net.srm x.npz --divide 255 --json")), Y, atol=1e-12
    )
    assert "1.375" in converted("run net.srm x.npy")[1]
    converted("run net.srm x.npy -o y.csv")
    np.testing.assert_allclose(np.loadtxt("y.csv", delimiter=","), Y, atol=1e-12)


def test_a_sample_out_of_range_is_named(converted):
    Path("x.csv").write_text("0,0,0\n0,9,0\n")
    assert "sample 1: " in converted("run net.srm x.csv")[0]


@pytest.mark.parametrize(
    ("line", "option"),
    [
        ("run net.srm x.npy --label-column last", "--label-column"),
        ("run net.srm x.npy --no-header", "--no-header"),
        ("run net.srm x.npy --array x", "--array"),
        ("run net.srm x.npy --device cuda --threads 1", "--threads"),
        ("run net.srm x.npy --scheduler inproc://unused --threads 1", "--threads"),
        ("info net.srm --divide 255", "--divide"),
        ("info net.srm --threads 1", "--threads"),
        ("verify net.srm net.onnx --divide 1", "--divide"),
        ("verify net.srm net.onnx --tolerance -1", "--tolerance"),
        ("convert net.onnx --input-range 0 1 --force --skip-lines 0", "--skip-lines"),
        ("regions net.srm --divide 2", "--divide"),
        ("regions net.srm --sample 9 --threads 1", "--threads"),
        ("regions net.srm --sample 9 --budget 5", "--budget"),
        ("regions net.srm --sample 9 --scheduler inproc://unused", "--scheduler"),
        ("simulate net.srm --duration 1 --time-column 1", "--time-column"),
        ("export net.srm --to lava --calibration x.npy --dt 0", "--dt"),
        ("export net.srm --to lava --calibration x.npy --dt 1 --steps 8", "--steps"),
        ("export leaky.srm --to lava --calibration x.npy", "--calibration"),
        ("simulate missing.srm --duration 1 --picture p.txt", "--picture"),
        ("regions missing.srm --picture p.txt", "--picture"),
        ("report missing.srm x.npy --picture p", "--picture"),
        ("demo --picture p.txt", "--picture"),
    ],
)
def test_an_option_that_cannot_be_obeyed_is_refused(converted, line, option):
    srm.save(leaky_network(), "leaky.srm")
    assert converted(line)[0].startswith(f"error: {option} ")


def leaky_network():
    synapses = srm.Projection("in", "out", [[0.3, 0.5, 0.9]], 0.0, srm.Delta())
    return srm.Network({"in": srm.Input(3), "out": srm.LIF(1, tau=10)}, [synapses])


def test_export_to_nir_obeys_weight_bits(command):
    nir = pytest.importorskip("nir")
    srm.save(leaky_network(), "net.srm")
    levels = []
    for options in ("", "--weight-bits 2"):
        assert command(f"export net.srm --to nir --force {options}")[0] == 0
        nodes = nir.read("net.nir").nodes.values()
        levels += [len(np.unique(node.weight)) for node in nodes if hasattr(node, "weight")]
    assert levels[0] == 3 and levels[1] < 3


def test_each_seed_has_its_files(command):
    srm.save(srm.Network({"noise": srm.Poisson(2, 1.0)}), "net.srm")
    line = (
        "simulate net.srm --duration 9 --record noise --seed 4 --seeds 2 -o s.csv --picture p.png"
    )
    assert command(line)[0] == 0
    for pattern in ("s-{}.csv", "p-{}.png"):
        assert Path(pattern.format(4)).read_bytes() != Path(pattern.format(5)).read_bytes()
    assert "exists" in command(line)[0]


def test_verify_draws_no_samples_from_an_infinite_range(converted):
    model = srm.load("net.srm")
    encoders = [dataclasses.replace(model.encoders[0], high=np.inf)]
    srm.save(srm.Model(model.network, encoders, model.decoders), "open.srm")
    assert "pass a file of samples" in converted("verify open.srm net.onnx")[0]


def test_a_slice_needs_two_or_three_samples(converted):
    Path("x.csv").write_text("a,b,c\n")
    assert "two or three samples, not 0" in converted("regions net.srm --through x.csv")[0]
    assert converted("regions net.srm --through x.npy")[0] == 0


def test_one_of_several_arrays_is_chosen(converted):
    np.savez("x.npz", x_train=X, x_test=X[::-1])
    assert "--array" in converted("run net.srm x.npz")[0]
    result = outputs(converted("run net.srm x.npz --array x_train --json"))
    np.testing.assert_allclose(result, Y, atol=1e-12)


def test_info(converted):
    facts = json.loads(converted("info net.srm x.npy --json")[1])
    assert (facts["neurons"], facts["depth"], facts["inputs"]) == (6, 1, {"input": [3]})
    assert facts["layers"][-1]["deadline_spikes"] == 0.5
    assert "proven" in converted("info net.srm")[1]


def test_verify_exits_with_1_on_a_mismatch(converted):
    write_onnx("other.onnx", "1, -1, 2, 0, -1, 3.01")
    assert converted("verify net.srm net.onnx")[0] == 0
    assert converted("verify net.srm other.onnx x.npy")[0] == 1


def test_calibration_and_no_overwriting(converted):
    before = Path("net.srm").read_bytes()
    np.savetxt("x.csv", X, delimiter=",")
    assert "--force" in converted("convert net.onnx --calibration x.csv")[0]
    assert Path("net.srm").read_bytes() == before
    assert converted("convert net.onnx --calibration x.csv --construction sfk --force")[0] == 0
    np.testing.assert_allclose(srm.load("net.srm")(X), Y, atol=1e-9)


def test_a_network_runs_on_spike_times(command):
    populations = {"in": srm.Input(1), "[red]out": srm.Neurons(2, 1)}
    srm.save(srm.Network(populations, [srm.Projection("in", "[red]out", [[2], [-1]])]), "net.srm")
    Path("t.csv").write_text("1\ninf\n")
    assert json.loads(command("run net.srm t.csv --json")[1])["outputs"] == {
        "[red]out": [[1.5, None], [None, None]]
    }
    assert "[red]out" in command("run net.srm t.csv")[1]


def test_a_second_process_compiles_nothing(converted):
    program = """
import numba.core.event, numpy, srm
with numba.core.event.install_recorder("numba:compile") as recorder:
    srm.load("net.srm")(numpy.load("x.npy"))
print(len(recorder.buffer))
"""
    counts = [subprocess.check_output([sys.executable, "-c", program]) for _ in range(2)]
    assert int(counts[1]) == 0


def test_nir_graphs_run_on_event_files(command):
    nir = pytest.importorskip("nir")
    cells = nir.IF(r=np.ones(1), v_threshold=np.ones(1))
    nir.write("net.nir", nir.NIRGraph.from_list(nir.Linear(np.full((1, 8), 0.7)), cells))
    np.savez("events.npz", t=1000 * np.arange(6) + 300, x=[0, 1] * 3, y=[1] * 6, p=[0] * 6)
    np.save("raster.npy", np.eye(6, 8))
    simulate = "simulate net.nir --dt 1e-3 --duration 6e-3 --json --input"
    for options, count in [("events.npz --sensor 2,2,2", 3), ("raster.npy --reset subtract", 4)]:
        assert json.loads(command(f"{simulate} {options}")[1])[-1]["spikes"] == count
    assert "--sensor" in command(f"{simulate} events.npz")[0]
    assert command("info net.nir")[0] == command("export net.nir --to lava")[0] == 0
    assert Path("net.pyz").exists()
