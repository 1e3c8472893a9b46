"""Runs an srm-sim export on Lava's fixed-point simulation. It needs NumPy and Lava, not srm-sim.

    python network.pyz samples.npy outputs.npz
    python standalone.py network.net samples.npy outputs.npz

The samples may be an .npz file with an array for each input. --spikes also saves every spike.
"""

import argparse
import dataclasses
import json
import sys
import types
import zipfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np


def encode(coding: dict[str, Any], batches: Any) -> Any:
    """Return the (samples, steps, *port shape) input spikes for a dict of batches by input."""
    parts = []
    for port in coding["inputs"]:
        values = np.reshape(batches[port["name"]], (-1, int(np.prod(port["shape"]))))
        steps = np.rint(values * np.array(port["gain"]) + port["origin"])
        parts.append(np.where(values == np.inf, 0, np.clip(steps, port["first"], port["last"])))
    steps = np.hstack([*parts, np.tile(coding["clock"], (len(parts[0]), 1))])
    steps = steps[:, coding.get("lines", slice(None))]
    return np.stack([steps == step for step in range(1, coding["period"] + 1)], axis=1)


def decode(output: dict[str, Any], spikes: Any) -> Any:
    """Return one output's values for its layer's (samples, steps, *port shape) spikes."""
    spikes = np.reshape(spikes, (*spikes.shape[:2], -1))[..., output.get("neurons", slice(None))]
    steps = np.where(spikes.any(axis=1), spikes.argmax(axis=1) + 1, np.inf)
    values = ((steps - output["origin"]) / output["gain"]).reshape(-1, *output["shape"])
    if output["head"] in ("softmax", "log_softmax"):
        axes = tuple(axis + 1 for axis in output["axes"])
        values = values - np.logaddexp.reduce(values, axes, keepdims=True)
    heads: Any = {"softmax": np.exp, "tanh": np.tanh, "sigmoid": lambda v: 1 / (1 + np.exp(-v))}
    return heads.get(output["head"], np.asarray)(values)


def import_lava() -> None:
    """Make Lava importable on Python 3.11 and later."""
    plain = dataclasses.dataclass

    def hashable(kind: Any = None, **options: Any) -> Any:
        if kind is None:
            return lambda kind: hashable(kind, **options)
        return plain(kind, **options | {"unsafe_hash": kind.__name__.endswith("Encoder")})

    with mock.patch("dataclasses.dataclass", hashable):
        import lava.magma.compiler.var_model  # noqa: F401


def import_netx() -> Any:
    """Return `lava.lib.dl.netx`, without the training code that it would import."""
    import_lava()
    for name in ("lava.lib.dl.netx.sequential_modules", "lava.lib.dl.slayer.neuron.rf"):
        blank = sys.modules.setdefault(name, types.ModuleType(name))
        vars(blank).setdefault("__file__", f"{name}/left_out.py")
        vars(blank).setdefault("neuron_params", None)
    from lava.lib.dl import netx

    return netx


def build(description: dict[str, Any], arrays: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the neuron processes by layer, and for each input the ports that its spikes go to."""
    import_lava()
    from lava.proc.lif.process import LIF, LIFReset

    layers = {}
    entries = {name: list[Any]() for name in description["lines"]}
    for name, given in description["layers"].items():
        settings = given | {key: arrays[given[key]] for key in ("bias_mant", "v")}
        settings["shape"] = tuple(settings["shape"])
        layers[name] = (LIFReset if "reset_interval" in settings else LIF)(**settings)
    for given in description["connections"]:
        process = _synapses(given, arrays)
        port = process.a_out.transpose((2, 1, 0)).flatten() if "conv" in given else process.a_out
        port.connect(layers[given["target"]].a_in)
        if given["source"] in layers:
            connect(layers[given["source"]].s_out, process.s_in)
        else:
            entries[given["source"]].append(process.s_in)
    return layers, entries


def connect(spikes: Any, port: Any) -> None:
    """Connect flat spikes to a port, which for a convolution is (width, height, channels)."""
    if len(port.shape) == 3:
        spikes = spikes.reshape(port.shape[::-1]).transpose((2, 1, 0))
    spikes.connect(port)


def _synapses(given: dict[str, Any], arrays: Any) -> Any:
    from lava.proc.conv.process import Conv
    from lava.proc.dense.process import DelayDense, Dense
    from lava.proc.sparse.process import DelaySparse, Sparse
    from lava.utils.weightutils import SignMode
    from scipy.sparse import csr_matrix

    weights = arrays[given["weights"]].astype(int)
    if "conv" in given:  # Lava convolves where PyTorch correlates
        settings = {key: tuple(value[::-1]) for key, value in given["conv"].items()}
        return Conv(
            weight=weights[..., ::-1, ::-1].transpose(0, 3, 2, 1),
            groups=given["groups"],
            **settings,
        )
    # Lava drops the last bit of signed weights, so double them and halve their sum.
    matrices = {"weights": 2 * weights}
    if "delays" in given:
        matrices["delays"] = arrays[given["delays"]].astype(int)
    kinds = Dense, DelayDense
    if "places" in given:
        kinds = Sparse, DelaySparse
        places = tuple(arrays[given["places"]])
        matrices = {k: csr_matrix((v, places), given["shape"]) for k, v in matrices.items()}
    kind = kinds["delays" in given]
    return kind(**matrices, weight_exp=given["exponent"] - 1, sign_mode=SignMode.MIXED)


def _source(spikes: Any) -> Any:
    from lava.proc.io.source import RingBuffer

    return RingBuffer(data=np.moveaxis(spikes, 0, -1).astype(np.int32)).s_out


def _record(ports: dict[str, Any], steps: int) -> dict[str, Any]:
    """Run the network, and return each port's (steps, *shape) spikes."""
    from lava.magma.core.run_conditions import RunSteps
    from lava.magma.core.run_configs import Loihi2SimCfg
    from lava.proc.io.sink import RingBuffer

    sinks = {name: RingBuffer(shape=port.shape, buffer=steps) for name, port in ports.items()}
    for name, port in ports.items():
        port.connect(sinks[name].a_in)
    leader = next(iter(sinks.values()))
    try:
        leader.run(RunSteps(steps), Loihi2SimCfg(select_tag="fixed_pt"))
        return {name: np.moveaxis(sink.data.get(), -1, 0) != 0 for name, sink in sinks.items()}
    finally:
        leader.stop()


def _run_processes(path: Path, spikes: Any, names: list[str] | None) -> dict[str, Any]:
    with np.load(path) as arrays:
        description = json.loads(arrays["description"].item())
        layers, entries = build(description, arrays)
    ends = np.cumsum(list(description["lines"].values()))
    for ports, line_spikes in zip(entries.values(), np.split(spikes, ends, axis=1), strict=False):
        for port in ports:
            connect(_source(line_spikes), port)
    return _record({name: layers[name].s_out for name in names or layers}, len(spikes))


def _run_netx(path: Path, spikes: Any, names: list[str] | None) -> dict[str, Any]:
    coding = read_coding(path)
    network = import_netx().hdf5.Network(str(path), reset_interval=coding["reset_interval"])
    _source(spikes).connect(network.inp)
    blocks = dict(zip(coding["layers"], network.layers, strict=True))
    return _record({name: blocks[name].neuron.s_out for name in names or blocks}, len(spikes))


def read_coding(path: Path) -> dict[str, Any]:
    """Return the coding that a Lava or a netx export carries."""
    if zipfile.is_zipfile(path):
        with np.load(path) as arrays:
            return json.loads(arrays["description"].item())["coding"]
    import h5py

    with h5py.File(path) as file:
        return json.loads(file["coding"][()])


def run(path: Path, batches: Any, every_spike: bool = False) -> dict[str, Any]:
    """Return arrays named output0, output1, ..., and with `every_spike` spikes0, ... by layer."""
    coding = read_coding(path)
    if isinstance(batches, np.ndarray):
        batches = {coding["inputs"][0]["name"]: batches}
    spikes = encode(coding, batches)
    runner = _run_processes if zipfile.is_zipfile(path) else _run_netx
    names = None if every_spike else [output["name"] for output in coding["outputs"]]
    # Neurons that reset take all samples in one run. Others need a new run for each.
    stretches = [np.concatenate(spikes)] if coding["reset_interval"] else spikes
    runs = [runner(path, stretch, names) for stretch in stretches]
    fired = {
        name: np.reshape([stretch[name] for stretch in runs], (*spikes.shape[:2], *first.shape[1:]))
        for name, first in runs[0].items()
    }
    results = {f"output{k}": decode(o, fired[o["name"]]) for k, o in enumerate(coding["outputs"])}
    return results | {f"spikes{k}": layer for k, layer in enumerate(fired.values()) if every_spike}


def main() -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("export", nargs="?", default=sys.argv[0], type=Path)
    parser.add_argument("samples", type=Path)
    parser.add_argument("outputs", type=Path)
    parser.add_argument("--spikes", action="store_true")
    given = parser.parse_args()
    if given.outputs.exists():
        sys.exit(f"{given.outputs} exists")
    np.savez(given.outputs, **run(given.export, np.load(given.samples), given.spikes))


if __name__ == "__main__":
    main()
