"""Exports, run in the real Lava and netx."""

import contextlib
import functools
import importlib.util
import subprocess
import sys

import numpy as np
import programs
import psutil
import pytest
import torch
from torch import nn

import srm
import srm_hardware as hw
from srm_converters import convert

needs_lava = pytest.mark.skipif(not importlib.util.find_spec("lava"), reason="Lava is not set up")


def listed(spikes):
    return {name: (own.times.tolist(), own.neurons.tolist()) for name, own in spikes.items()}


@needs_lava
@pytest.mark.parametrize("kind", ["deep", "conv", "residual", "single", "lif"])
def test_lava_gives_the_emulators_spikes(kind):
    program, x = programs.program(kind)
    expected = program.spikes(x)
    assert all(map(len, expected.values()))
    assert listed(hw.to_lava(program).spikes(x, timeout=300)) == listed(expected)


@needs_lava
@pytest.mark.parametrize("kind", ["deep", "conv", "leaky", "plain lif"])
def test_netx_gives_the_emulators_spikes(kind, tmp_path):
    program, x = programs.program(kind)
    exported = hw.to_netx(program, tmp_path / "network.net")
    assert listed(exported.spikes(x, timeout=300)) == listed(program.spikes(x))
    assert [layer["type"] for layer in exported.fields].count("conv") == 4 * (kind == "conv")


@functools.cache
def pooled_program(code):
    """A chain with padding, both kinds of pooling and a ReLU at its end, on signed inputs."""
    torch.manual_seed(1)
    features = nn.Conv2d(1, 2, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(2, 2, 2)
    head = nn.ReLU(), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(2, 6), nn.ReLU()
    model = convert(nn.Sequential(*features, *head), (1, 6, 6), (-1, 1))
    x = np.random.default_rng(0).uniform(-1, 1, (200, 1, 6, 6))
    options = {"output_steps": 4} if code == "latency" else {}
    return hw.quantize(model, x, 4, code=code, **options), x[:3]


def assert_equal_to_emulator(exported, x):
    program = exported.program
    if program.code == "graded":
        np.testing.assert_equal(exported.payloads(x, timeout=300), program.payloads(x))
    else:
        assert listed(exported.spikes(x, timeout=300)) == listed(program.spikes(x))
    assert np.ptp(program(x), axis=0).any()
    np.testing.assert_array_equal(exported.run(x, timeout=300), program(x))


@needs_lava
@pytest.mark.filterwarnings("error::srm_hardware.OverflowWarning")
@pytest.mark.parametrize("code", ["rate", "graded"])
def test_lava_pipelines_samples(code):
    program, x = programs.program("residual", code)[0], programs.converted("residual")[1][2:7]
    exported = hw.to_lava(program)
    assert exported.coding["interval"] == program.interval < program.period
    assert_equal_to_emulator(exported, x)


@needs_lava
def test_spikes_outside_their_window_do_not_spoil_other_samples():
    model, x = programs.converted("deep")
    program = hw.quantize(model, x / 3, 8, code="rate")
    exported, x = hw.to_lava(program), np.sign(x[:8])
    with pytest.warns(hw.OverflowWarning, match="one at a time"):
        assert listed(exported.spikes(x, timeout=300)) == listed(program.spikes(x))


@needs_lava
@pytest.mark.parametrize("code", ["latency", "rate", "graded"])
def test_netx_keeps_pooling_as_convolutions(code, tmp_path):
    program, x = pooled_program(code)
    exported = hw.to_netx(program, tmp_path / "network.net")
    dense = [layer for layer in exported.fields if layer["type"] == "dense"]
    assert len(dense) <= (2 if code == "latency" else 1)
    assert_equal_to_emulator(exported, x)


@needs_lava
@pytest.mark.parametrize("code", ["rate", "graded"])
def test_netx_relays_the_clock_through_dense_layers(code, tmp_path):
    program, x = programs.program("deep", code)
    exported = hw.to_netx(program, tmp_path / "network.net")
    assert listed(exported.spikes(x, timeout=300)) == listed(program.spikes(x))


@needs_lava
def test_lava_runs_parts_that_are_not_connected():
    populations = {"in": srm.Input(1), "a": srm.Neurons(1, 1.0), "b": srm.Neurons(1, 0.5)}
    net = srm.Network(populations, [srm.Projection("in", name, [[1.0]]) for name in "ab"])
    x = [[0.0], [1.0]]
    program = hw.quantize(net, x, 8)
    np.testing.assert_allclose(hw.to_lava(program).run(x, timeout=300), program(x))


@pytest.mark.parametrize(
    ("kind", "value"), [("single", 1e3), ("single", -1e3), ("deep", 2), ("deep", np.nan)]
)
def test_the_file_refuses_what_the_program_refuses(kind, value, tmp_path):
    program, x = programs.program(kind)
    x = x.copy()
    x[1, 2] = value
    with pytest.raises(srm.SRMError):
        program(x)
    hw.to_lava(program, tmp_path / "network.pyz")
    np.save(tmp_path / "x.npy", x)
    command = [sys.executable, "network.pyz", "x.npy", "y.npz"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode and done.stderr.startswith("sample 1:") and "position 2" in done.stderr
    assert not (tmp_path / "y.npz").exists()


@needs_lava
@pytest.mark.parametrize("code", ["latency", "rate", "graded"])
def test_a_lava_export_runs_by_itself(code, tmp_path):
    program, x = programs.program("leaky", code)
    hw.to_lava(program, tmp_path / "network.pyz")
    np.save(tmp_path / "x.npy", x)
    subprocess.run([sys.executable, "network.pyz", "x.npy", "y.npz"], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npz")["output0"], program(x))


@pytest.mark.parametrize("code", ["rate", "graded"])
def test_pixels_that_never_change_leave_netx_its_convolutions(code, tmp_path):
    model, x = programs.converted("conv")
    x = x.copy()
    x[:, :, :3] = 0.4
    exported = hw.to_netx(hw.quantize(model, x, 8, code=code), tmp_path / "network.net")
    assert [layer["type"] for layer in exported.fields].count("conv") == 2


def test_netx_refuses_before_writing(tmp_path):
    with pytest.raises(hw.ExportError, match=r"chain.*relu2"):
        hw.to_netx(programs.program("residual")[0], tmp_path / "network.net")
    assert not list(tmp_path.iterdir())


def test_export_arguments_that_cannot_be_obeyed_are_refused():
    program, x = programs.program("deep")
    for call, cause in [
        (lambda: hw.to_lava(program).run(x, timeout=-1), "timeout"),
        (lambda: hw.to_lava(program).run(x, python="no such python"), "python"),
        (lambda: hw.to_lava(program).payloads(x), "no payloads"),
    ]:
        with pytest.raises(srm.InputError, match=cause):
            call()


def test_a_timeout_ends_every_process_without_process_groups(tmp_path, monkeypatch):
    monkeypatch.delattr("os.killpg", raising=False)
    script, record = tmp_path / "stuck.py", tmp_path / "pid"
    script.write_text(
        "import pathlib, subprocess, sys\n"
        "child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(60)'])\n"
        f"pathlib.Path({str(record)!r}).write_text(str(child.pid))\n"
        "child.wait()\n"
    )
    monkeypatch.setattr("srm_hardware.targets.standalone.__file__", str(script))
    program, x = programs.program("deep")
    with pytest.raises(srm.LimitError, match="2 seconds"):
        hw.to_lava(program).run(x, timeout=2)
    with contextlib.suppress(psutil.NoSuchProcess):
        child = psutil.Process(int(record.read_text()))
        psutil.wait_procs([child], 1)
        assert child.status() == psutil.STATUS_ZOMBIE
