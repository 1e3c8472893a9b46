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


@pytest.mark.parametrize(
    "text",
    [
        "0.5,0.25,1\n0,0.75,0.125",
        "\ufeffa,b,c\r\n0.5,0.25,1\r\n\r\n0,0.75,0.125\r\n,,\r\n",
        "My samples;;\n\na;b;c\n0,5;0,25;1\n0;0,75;0,125\n",
        "Run 7\n0.5\t0.25\t1\n0\t0.75\t0.125\n",
        "# made by savetxt\n5e-01 0.25  1\n0 0.75 0.125\n",
        '"a","Label","b","c"\n"0.5","1","0.25","1"\n"0","0","0.75","0.125"\n',
        "cat,0.5,0.25,1\ndog,0,0.75,0.125\n",
        "0.5, 0.25, 1, 7,\n0, 0.75, 0.125, 3,\n",
        ",a,b,c\n0,0.5,0.25,1\n1,0,0.75,0.125\n",
        ",0,1,2\n0,0.5,0.25,1\n1,0,0.75,0.125\n",
        ",0,1,2,label\n0,0.5,0.25,1,4\n1,0,0.75,0.125,2\n",
        'a,b,c\n"0,5","0,25",1\n0,"0,75","0,125"\n',
    ],
)
def test_tables_as_people_save_them(converted, text):
    Path("x.csv").write_bytes(text.encode())
    np.testing.assert_allclose(outputs(converted("run net.srm x.csv --json")), Y, atol=1e-12)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("0,1,2\n0.5,0.25,1.0\n", "data or column numbers"),
        ("40,41,42\n0.5,0.25,1.0\n", "data or column numbers"),
        ("0,1,2,3\n4,2,3,1\n", "data or column numbers"),
        ("1,0,1,0\n0,0,1,1\n", "--label-column"),
        ("0.5,0.5\n", "2 columns, but a sample has 3"),
        ("0.5,,1\n0,0,0\n", "column 2 of data row 1 is empty"),
        ("0.5,oops,1\n0,0,0\n", "'oops'"),
        ("0,0,0\n0,0,0,0,0\n0,0,0\n", "not a regular table"),
        ("0,0,0\n0,9,0\n", "sample 1: "),
    ],
)
def test_doubtful_tables_are_refused(converted, text, message):
    Path("x.csv").write_text(text)
    assert message in converted("run net.srm x.csv")[0]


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
