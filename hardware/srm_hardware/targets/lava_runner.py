"""Running a saved export in a Python that has Lava."""

import contextlib
import os
import subprocess
import sys
import tempfile
import warnings
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import srm
from srm._model.coding import as_batches
from srm.support import checks
from srm.support.checks import Array
from srm.support.writing import PathLike, write_arrays
from srm_hardware.errors import OverflowWarning
from srm_hardware.programs.program import Program
from srm_hardware.targets import standalone

LAVA_SETUP = (
    "pip install --no-deps --ignore-requires-python "
    'lava-nc==0.10.0 lava-dl==0.6.0 "asteval<0.10" networkx'
)


class RunsInLava(ABC):
    """An export that Lava can run. A subclass writes the file, and this class runs it."""

    def __init__(self, program: Program) -> None:
        self._program = program

    @property
    def program(self) -> Program:
        """The program that was exported."""
        return self._program

    @abstractmethod
    def save(self, path: PathLike) -> None:
        """Write a file that `standalone.run` reads."""

    def _columns(self, layer: str) -> slice | list[int]:
        """Return where the layer's neurons are in Lava's flattened port."""
        return slice(None)

    def run(self, x: Any, *, python: PathLike | None = None, timeout: float | None = None) -> Any:
        """Feed samples to Lava, and return what `program(x)` does. `python` must have Lava."""
        results = self._run(x, python, timeout, every_spike=False)
        outputs = tuple(results.values())
        return outputs[0] if len(outputs) == 1 else outputs

    def spikes(
        self, x: Any, *, python: PathLike | None = None, timeout: float | None = None
    ) -> dict[str, srm.Spikes]:
        """As `run`, but return what `program.spikes(x)` does."""
        spikes = {}
        for name, sent in self._sent(x, python, timeout).items():
            steps, neurons = np.nonzero(np.concatenate(sent))
            spikes[name] = srm.Spikes(steps + 1, neurons)
        return spikes

    def payloads(
        self, x: Any, *, python: PathLike | None = None, timeout: float | None = None
    ) -> dict[str, Array]:
        """As `run`, but return what `program.payloads(x)` does."""
        if self.program.code != "graded":
            raise srm.InputError(f"spikes in the {self.program.code} code have no payloads")
        return {name: sent.sum(axis=1) for name, sent in self._sent(x, python, timeout).items()}

    def _sent(self, x: Any, python: Any, timeout: float | None) -> dict[str, Array]:
        """Return each layer's (samples, steps, neurons) spikes or payloads."""
        results = self._run(x, python, timeout, every_spike=True)
        sent = {}
        for k, name in enumerate(self.program.layers):
            port = results[f"spikes{k}"]
            sent[name] = port.reshape(*port.shape[:2], -1)[..., self._columns(name)]
        return sent

    def _run(
        self, x: Any, python: Any, timeout: float | None, every_spike: bool
    ) -> dict[str, Array]:
        if timeout is not None:
            timeout = checks.number(timeout, "timeout, in seconds,", "finite and > 0")
        python = sys.executable if python is None else python
        if not isinstance(python, str | os.PathLike):
            raise srm.InputError(f"python must be the path of an interpreter, not {python!r}")
        batches = as_batches(x, [port.encoder for port in self.program.ports])
        self.program.encode(batches)  # refuses samples out of range
        with tempfile.TemporaryDirectory() as folder:
            export, samples, outputs = (Path(folder, n) for n in ("export", "x.npz", "y.npz"))
            self.save(export)
            write_arrays(batches, samples)
            command = [python, standalone.__file__, export, samples, outputs]
            if every_spike:
                command.append("--spikes")
            _call(command, timeout)
            with np.load(outputs) as file:
                results = dict(file)
        if "warning" in results:
            warnings.warn(str(results.pop("warning")), OverflowWarning, stacklevel=3)
        return results


def _call(command: list[Any], timeout: float | None) -> None:
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:  # in its own session, so that Ctrl-C leaves the ending of its processes to us
            process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        except OSError as error:
            raise srm.InputError(f"cannot run python={command[0]!r}: {error}") from error
        try:
            failed = process.wait(timeout)
        except subprocess.TimeoutExpired as error:
            raise srm.LimitError(f"Lava did not finish in {timeout:g} seconds") from error
        finally:
            if process.poll() is None:
                _kill_tree(psutil.Process(process.pid))
                process.wait()
        log.seek(0)
        report = log.read()[-2000:]
    if failed and "No module named" in report:
        raise missing_lava(report.splitlines()[-1])
    if failed:
        raise srm.SRMError(f"Lava failed:\n{report}")


def _kill_tree(process: psutil.Process) -> None:
    """End a process and its descendants, since Lava starts one for each of its own."""
    with contextlib.suppress(psutil.NoSuchProcess):
        process.suspend()  # so that it starts no more
        for child in process.children():
            _kill_tree(child)
        process.kill()


def missing_lava(cause: Any) -> srm.MissingExtraError:
    return srm.MissingExtraError(f"this needs Lava ({cause}); set it up with: {LAVA_SETUP}")
