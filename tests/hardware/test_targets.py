"""Exports, run in the real Lava and netx."""

import contextlib
import importlib.util
import subprocess
import sys

import numpy as np
import programs
import psutil
import pytest

import srm
import srm_hardware as hw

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


@needs_lava
def test_a_lava_export_runs_by_itself(tmp_path):
    program, x = programs.program("leaky")
    hw.to_lava(program, tmp_path / "network.pyz")
    np.save(tmp_path / "x.npy", x)
    subprocess.run([sys.executable, "network.pyz", "x.npy", "y.npz"], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "y.npz")["output0"], program(x), rtol=1e-12)


def test_netx_refuses_before_writing(tmp_path):
    with pytest.raises(hw.ExportError, match=r"chain.*relu2"):
        hw.to_netx(programs.program("residual")[0], tmp_path / "network.net")
    assert not list(tmp_path.iterdir())


def test_export_arguments_that_cannot_be_obeyed_are_refused():
    program, x = programs.program("deep")
    for call, cause in [
        (lambda: hw.to_lava(program).run(x, timeout=-1), "timeout"),
        (lambda: hw.to_lava(program).run(x, python="no such python"), "python"),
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
