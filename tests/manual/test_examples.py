"""Every example runs as a script, and its own assertions hold."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "examples"
LIBRARIES = ("digits", "networks")  # which the examples import
EXAMPLES = sorted(path.stem for path in FOLDER.glob("*.py") if path.stem not in LIBRARIES)


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_asserts_its_results(name):
    tree = ast.parse((FOLDER / f"{name}.py").read_text(encoding="utf-8"))
    assert any(isinstance(node, ast.Assert) for node in ast.walk(tree))


@pytest.mark.parametrize("name", [own for own in EXAMPLES if own != "resnet18"])  # it downloads
def test_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.delenv("PYTHONOPTIMIZE", raising=False)  # which would skip the assertions
    command = [sys.executable, FOLDER / f"{name}.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-2000:]
    assert result.stdout
