"""Export to stock Lava processes."""

import json
import zipfile
from typing import Any

import numpy as np

import srm
from srm.support.checks import Array
from srm.support.writing import PathLike, replacing, write_arrays
from srm_hardware.programs.coding import coding_of
from srm_hardware.programs.graded import DIVISOR, PAYLOAD_BITS
from srm_hardware.programs.program import Layer, Program
from srm_hardware.programs.synapses import in_bytes, is_plain_image
from srm_hardware.targets import standalone
from srm_hardware.targets.lava_runner import RunsInLava, missing_lava


class LavaExport(RunsInLava):
    """A program as the arguments of Lava's processes. Making and saving it needs no Lava."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.arrays: dict[str, Array] = {}
        self.coding = coding_of(program) | _schedule(program)
        parts = [part for projection in program.projections for part in in_bytes(projection)]
        self.description = {
            "coding": self.coding,
            "lines": program.lines,
            "layers": {name: self._layer(name) for name in program.layers},
            "connections": [self._connection(*part) for part in parts],
        }

    def _store(self, values: Any, kind: type) -> str:
        """Keep an array, and return the key by which the description refers to it."""
        key = str(len(self.arrays))
        self.arrays[key] = np.asarray(values).astype(kind)
        return key

    def _layer(self, name: str) -> dict[str, Any]:
        layer = self.program.layers[name]
        if self.program.code == "graded":
            return _graded_layer(layer)
        settings = {
            "process": "LIFReset" if self.program.resets else "LIF",
            "shape": [layer.size],
            "vth": layer.threshold,
            "du": layer.current_decay - 1,
            "dv": layer.voltage_decay,
            "bias_mant": self._store(np.full(layer.size, layer.bias), np.int16),
            "bias_exp": layer.bias_exponent,
            "v": self._store(np.full(layer.size, layer.initial), np.int32),
        }
        if self.program.resets:
            interval = self.coding["reset_interval"]
            settings["reset_interval"] = interval
            settings["reset_offset"] = self.coding["starts"][name] % interval
        return settings

    def _connection(self, projection: srm.Projection, exponent: int) -> dict[str, Any]:
        weights: Any = projection.weights
        delayed = projection.stored_delays().any()
        settings: dict[str, Any] = {"source": projection.source, "target": projection.target}
        graded = self.program.code == "graded"
        if graded and not self.program.layers[projection.target].readout:
            exponent -= DIVISOR.bit_length() - 1
        # Lava's Conv has no delays, and ignores its weight exponent.
        if is_plain_image(weights) and not (delayed or exponent or graded):
            geometry = {key: getattr(weights, key) for key in ("input_shape", "stride", "dilation")}
            geometry["padding"] = [before for before, _ in weights.padding]
            kernel = self._store(weights.kernel, np.int8)
            return settings | {"weights": kernel, "conv": geometry, "groups": weights.groups}
        if isinstance(weights, np.ndarray):
            delays = np.broadcast_to(projection.delays, weights.shape)
        else:
            *places, weights, delays = projection.synapses()
            settings |= {"places": self._store(places, np.int32), "shape": projection.weights.shape}
        settings |= {"delays": self._store(delays, np.int8)} if delayed else {}
        settings |= {"exponent": exponent, "payload_bits": PAYLOAD_BITS if graded else 0}
        return settings | {"weights": self._store(weights, np.int8)}

    def build(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Create the processes here. Return the neurons by layer, and each input's ports."""
        try:
            return standalone.build(self.description, self.arrays)
        except ModuleNotFoundError as error:
            raise missing_lava(error) from error

    def save(self, path: PathLike) -> None:
        """Write a file that Python runs without srm-sim: `python file samples.npy outputs.npz`."""
        with replacing(path) as draft:
            write_arrays(
                self.arrays | {"description": np.array(json.dumps(self.description))}, draft
            )
            with zipfile.ZipFile(draft, "a") as archive:
                archive.write(standalone.__file__, "__main__.py")


def _graded_layer(layer: Layer) -> dict[str, Any]:
    if layer.readout:  # it sends every sum but 0
        return {"process": "GradedVec", "shape": [layer.size], "vth": 0}
    return {"process": "GradedReluVec", "shape": [layer.size], "vth": layer.threshold - 1}


def _schedule(program: Program) -> dict[str, Any]:
    """Say how far apart samples are, and at which of a sample's steps each layer turns to it."""
    layers = program.layers
    if program.code == "graded":
        starts = {name: layer.first for name, layer in layers.items()}
        return {"interval": program.interval, "starts": starts, "windows": {}}
    interval = (program.interval or program.period) if program.resets else None
    starts = {name: layer.busy[0] if layer.busy else 1 for name, layer in layers.items()}
    windows = {  # a layer's last step of work ends its firing
        name: [layer.first, layer.busy[1] - 1]
        for name, layer in layers.items()
        if layer.busy and layer.first
    }
    return {"interval": interval, "reset_interval": interval, "starts": starts, "windows": windows}
