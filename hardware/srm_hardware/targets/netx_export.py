"""Export to the HDF5 files that `lava.lib.dl.netx` loads."""

import json
from typing import Any, BinaryIO

import numpy as np

from srm._network import weights as ops
from srm.errors import require
from srm.support.writing import PathLike
from srm_hardware.errors import ExportError
from srm_hardware.programs.coding import coding_of
from srm_hardware.programs.fields import MAX_BIAS, MAX_WEIGHT
from srm_hardware.programs.graded import PAYLOAD_BITS
from srm_hardware.programs.program import Layer, Program
from srm_hardware.targets.hdf5 import write_hdf5
from srm_hardware.targets.lava_runner import RunsInLava
from srm_hardware.targets.netx_chain import Link, as_chain


class NetxExport(RunsInLava):
    """A program as netx's layers. `run` and `spikes` go through the real loader."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        links, plane, relays = as_chain(program)
        size = program.lines[program.ports[0].encoder.population]
        places = int(np.prod(plane))
        clock = {relay: line for line, relay in enumerate(sorted(set(relays)))}
        # The file's input is the sample, then a channel of clock spikes for each relay.
        clock_lines = np.array([size + clock[relay] for relay in relays], int)
        lines = np.append(np.arange(size), clock_lines.repeat(places))
        lines = lines.reshape(-1, *plane)
        self.fields: list[dict[str, Any]] = []
        if plane:
            self.fields.append({"type": "input", "shape": lines.shape})
        for link, before in zip(links, [None, *links], strict=False):
            if before and before.image and not link.image:
                self.fields.append({"type": "flatten"})
            self.fields.append(_layer_fields(program, link))
        neurons = {link.name: _places(link, program.layers[link.name].size) for link in links}
        self.coding: dict[str, Any] = coding_of(program) | _schedule(program)
        self.coding["clock"] = [relay.step for relay in clock]
        if program.code == "graded":
            self.coding["clock_payloads"] = [relay.payload for relay in clock]
        self.coding["layers"] = neurons
        self.coding["lines"] = lines.T.tolist()
        for output in self.coding["outputs"]:
            output["neurons"] = neurons[output["name"]]

    def _columns(self, layer: str) -> list[int]:
        return self.coding["layers"][layer]

    def save(self, path: PathLike) -> None:
        """Write the file. Its dataset `coding` is JSON."""
        write_hdf5(path, self._fill)

    def _fill(self, stream: BinaryIO) -> None:
        h5py = require("h5py", "hardware")
        with h5py.File(stream, "w") as file:
            file["coding"] = json.dumps(self.coding)
            for index, fields in enumerate(self.fields):
                for key, value in fields.items():
                    options = {"compression": "gzip"} if np.size(value) > 1000 else {}
                    file.create_dataset(f"layer/{index}/{key}", data=value, **options)


def _schedule(program: Program) -> dict[str, Any]:
    """Give each sample its whole period. `loader` holds the arguments of netx's `Network`."""
    interval = program.period if program.resets else None
    loader = {"reset_interval": interval}
    starts = dict.fromkeys(program.layers, 1)
    if program.code == "graded":
        loader = {"input_message_bits": PAYLOAD_BITS, "spike_exp": 0}
    elif program.code == "rate":  # netx resets each layer a step after the one before it
        starts = {name: step for step, name in enumerate(program.layers, 1)}
    return {"interval": interval, "starts": starts, "windows": {}, "loader": loader}


def _places(link: Link, size: int) -> list[int]:
    """Return where each of the layer's own neurons is in Lava's flattened port."""
    return np.arange(np.prod(link.shape)).reshape(link.shape[::-1]).T.ravel()[:size].tolist()


def _neuron_fields(program: Program, layer: Layer) -> dict[str, Any]:
    if program.code != "graded":
        return {
            "type": "CUBA",
            "iDecay": layer.current_decay,
            "vDecay": layer.voltage_decay,
            "vThMant": layer.threshold,
        }
    # A sigma-delta neuron that starts from 0 sends its sum once, divided by 64.
    fields = {"type": "SDNN", "vThMant": layer.threshold}
    return fields | {"sigma_output": True} if layer.readout else fields


def _layer_fields(program: Program, link: Link) -> dict[str, Any]:
    layer = program.layers[link.name]
    image = link.image
    bias = layer.bias * 2.0 ** (layer.bias_exponent - 6)
    if np.any(layer.initial) or np.any(bias % 1) or np.any(abs(bias) > MAX_BIAS):
        raise ExportError(
            f"netx has no initial voltage, and only a coarse bias, which {link.name!r} needs; "
            "use to_lava"
        )
    if not link.weights.max() > 0:
        raise ExportError(f"netx misreads a layer without positive weights, as {link.name!r} is")
    fields: dict[str, Any] = {
        "type": "conv" if image else "dense",
        "shape": link.shape,
        "weight": link.weights.astype(np.int32 if image else np.int16),
    }
    fields |= {f"neuron/{key}": value for key, value in _neuron_fields(program, layer).items()}
    if np.any(bias):
        fields["bias"] = np.full(layer.size, bias, np.int32).reshape(link.shape).T
    if link.delays is not None:
        fields["delay"] = link.delays
    if image:
        fields |= {"stride": image.stride, "dilation": image.dilation, "groups": 1}
        fields["padding"] = [before for before, _ in image.padding]
    if loops := [p for p in program.feeds(link.name) if p.source == link.name]:
        weights = sum(ops.to_dense(p.weights) for p in loops)
        delayed = link.delays is not None or any(p.stored_delays().any() for p in loops)
        if delayed or np.abs(weights).max() > MAX_WEIGHT:
            raise ExportError(
                f"netx takes recurrent weights only in 8 bits and without delays, but "
                f"{link.name!r} needs more, as do all neurons that fire just once; use to_lava"
            )
        fields |= {"type": "dense_rec", "weight_rec": np.asarray(weights, np.int16)}
    return fields
