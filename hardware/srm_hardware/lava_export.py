"""Export to stock Lava processes, and running an export in a Python that has Lava."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import srm
from srm._model.coding import as_batches
from srm.support import checks
from srm.support.checks import Array
from srm.support.writing import PathLike, replacing, write_arrays
from srm_hardware import standalone
from srm_hardware.coding import coding_of
from srm_hardware.program import Program, in_bytes, is_plain_image

LAVA_SETUP = (
    "pip install --no-deps --ignore-requires-python "
    'lava-nc==0.10.0 lava-dl==0.6.0 "asteval<0.10" networkx'
)


class LavaExport:
    """A program as the arguments of Lava's processes. Making and saving it needs no Lava."""

    def __init__(self, program: Program) -> None:
        self._program, self.arrays = program, dict[str, Array]()
        self.coding = coding_of(program)
        parts = [part for projection in program.projections for part in in_bytes(projection)]
        self.description = {
            "coding": self.coding,
            "lines": program.lines,
            "layers": {name: self._layer(name) for name in program.layers},
            "connections": [self._connection(*part) for part in parts],
        }

    @property
    def program(self) -> Program:
        """The program that was exported."""
        return self._program

    def _store(self, values: Any, kind: type) -> str:
        key = str(len(self.arrays))
        self.arrays[key] = np.asarray(values).astype(kind)
        return key

    def _layer(self, name: str) -> dict[str, Any]:
        layer, period = self.program.layers[name], self.program.period
        settings = {
            "shape": [layer.size],
            "vth": layer.threshold,
            "du": layer.current_decay - 1,
            "dv": layer.voltage_decay,
            "bias_mant": self._store(np.full(layer.size, layer.bias), np.int16),
            "bias_exp": layer.bias_exponent,
            "v": self._store(np.full(layer.size, layer.initial), np.int32),
        }
        return settings | (
            {"reset_interval": period, "reset_offset": 1} if self.program.resets else {}
        )

    def _connection(self, projection: srm.Projection, exponent: int) -> dict[str, Any]:
        weights: Any = projection.weights
        delayed = projection.stored_delays().any()
        given: dict[str, Any] = {"source": projection.source, "target": projection.target}
        if is_plain_image(weights) and not delayed and not exponent:
            geometry = {key: getattr(weights, key) for key in ("input_shape", "stride", "dilation")}
            geometry["padding"] = [before for before, _ in weights.padding]
            kernel = self._store(weights.kernel, np.int8)
            return given | {"weights": kernel, "conv": geometry, "groups": weights.groups}
        if isinstance(weights, np.ndarray):
            delays = np.broadcast_to(projection.delays, weights.shape)
        else:
            *places, weights, delays = projection.synapses()
            given |= {"places": self._store(places, np.int32), "shape": projection.weights.shape}
        given |= {"delays": self._store(delays, np.int8)} if delayed else {}
        return given | {"weights": self._store(weights, np.int8), "exponent": exponent}

    def build(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Create the processes here. Return the neurons by layer, and each input's ports."""
        try:
            return standalone.build(self.description, self.arrays)
        except ModuleNotFoundError as error:
            raise _no_lava(error) from error

    def save(self, path: PathLike) -> None:
        """Write a file that Python runs without srm-sim: `python file samples.npy outputs.npz`."""
        with replacing(path) as draft:
            write_arrays(
                self.arrays | {"description": np.array(json.dumps(self.description))}, draft
            )
            with zipfile.ZipFile(draft, "a") as archive:
                archive.write(standalone.__file__, "__main__.py")

    def run(self, x: Any, *, python: PathLike | None = None, timeout: float | None = None) -> Any:
        """Feed samples to Lava, and return what `program(x)` does. `python` must have Lava."""
        results = self._run(x, False, python, timeout)
        outputs = tuple(results.values())
        return outputs[0] if len(outputs) == 1 else outputs

    def spikes(
        self, x: Any, *, python: PathLike | None = None, timeout: float | None = None
    ) -> dict[str, srm.Spikes]:
        """As `run`, but return what `program.spikes(x)` does."""
        results, spikes = self._run(x, True, python, timeout), {}
        for k, name in enumerate(self.program.layers):
            fired = np.concatenate(results[f"spikes{k}"])
            own = self.coding.get("layers", {}).get(name, slice(None))
            steps, neurons = np.nonzero(fired.reshape(len(fired), -1)[:, own])
            spikes[name] = srm.Spikes(steps + 1, neurons)
        return spikes

    def _run(self, x: Any, spikes: bool, python: Any, timeout: float | None) -> dict[str, Array]:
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
            _call([*command, *["--spikes"] * spikes], timeout)
            with np.load(outputs) as results:
                return dict(results)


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
        raise _no_lava(report.splitlines()[-1])
    if failed:
        raise srm.SRMError(f"Lava failed:\n{report}")


def _kill_tree(process: psutil.Process) -> None:
    """End a process and its descendants, since Lava starts one for each of its own."""
    with contextlib.suppress(psutil.NoSuchProcess):
        process.suspend()  # so that it starts no more
        for child in process.children():
            _kill_tree(child)
        process.kill()


def _no_lava(cause: Any) -> srm.MissingExtraError:
    return srm.MissingExtraError(f"this needs Lava ({cause}); set it up with: {LAVA_SETUP}")
