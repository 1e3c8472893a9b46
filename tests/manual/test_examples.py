"""Every example runs as a script."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.py"))
NOT_RUN = ("networks", "resnet18")  # a library for the others, and one that downloads weights


@pytest.mark.parametrize(
    "script", [p for p in EXAMPLES if p.stem not in NOT_RUN], ids=lambda p: p.stem
)
def test_example_runs(script, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    result = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]
    assert result.stdout and "False" not in result.stdout
