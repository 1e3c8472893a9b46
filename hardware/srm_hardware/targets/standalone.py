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
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

STRAYS = (
    "values far beyond the calibrated range made neurons fire outside their windows, so the "
    "samples ran one at a time, not in a pipeline; calibrate on inputs like these"
)


class SampleError(ValueError):
    """Samples that the program does not accept."""


class Traces(NamedTuple):
    """What was recorded of each layer."""

    spikes: dict[str, Any]  # or their payloads
    sums: dict[str, Any]  # of the readouts


def encode(coding: dict[str, Any], batches: Any) -> Any:
    """Return the (samples, steps, *port shape) input spikes for a dict of batches by input.

    They are booleans, or in the graded code payloads.
    """
    rounded = np.hstack([_rounded(port, batches) for port in coding["inputs"]])[:, None]
    steps = np.arange(1, coding["period"] + 1)[:, None]
    clock = steps == np.array(coding["clock"], int)
    if coding["code"] == "graded":
        spikes = rounded * (steps == 1)
        clock = clock * np.array(coding["clock_payloads"], int)
    elif coding["code"] == "rate":
        window = coding["inputs"][0]["last"]
        spikes = (steps > window - rounded) & (steps <= window)
    else:
        spikes = steps == rounded
    spikes = np.concatenate([spikes, np.tile(clock, (len(spikes), 1, 1))], axis=2)
    return spikes[:, :, coding.get("lines", slice(None))]


def _rounded(port: dict[str, Any], batches: Any) -> Any:
    """Return an input's (samples, lines) steps, counts or payloads, with 0 for no spike."""
    name, shape = port["name"], tuple(port["shape"])
    if name not in batches:
        raise SampleError(f"the samples have no array for the input {name!r}")
    values = np.asarray(batches[name], float)
    if not values.ndim or not values.size or values[0].size != np.prod(shape):
        raise SampleError(f"input {name!r} takes samples of shape {shape}, not {values.shape[1:]}")
    values = values.reshape(len(values), -1)
    rounded = np.rint(values * np.array(port["gain"]) + port["origin"])
    accepted = (values >= port["low"]) & (values <= port["high"])
    silent = np.zeros_like(accepted)
    if not port["clipped"]:
        silent = values == np.inf
        accepted &= (rounded >= port["first"]) & (rounded <= port["last"])
    for sample, line in np.argwhere(~accepted & ~silent)[:1]:
        raise SampleError(
            f"sample {sample}: input {name!r} holds {values[sample, line]} at position {line}, "
            "outside the range that the program was made for"
        )
    return np.where(silent, 0, np.clip(rounded, port["first"], port["last"])).astype(int)


def decode(output: dict[str, Any], results: Any) -> Any:
    """Return one output's values for its layer's (samples, steps, *port shape) spikes.

    A readout has its (samples, *port shape) sums in place of those.
    """
    neurons = output.get("neurons", slice(None))
    if output["readout"]:
        numbers = np.reshape(results, (len(results), -1))[:, neurons]
        if output["floor"] is not None:
            numbers = np.maximum(numbers, output["floor"])
    else:
        spikes = np.reshape(results, (*results.shape[:2], -1))[..., neurons]
        numbers = np.where(spikes.any(axis=1), spikes.argmax(axis=1) + 1, np.inf)
    values = (numbers - output["origin"]) / output["gain"]
    if output["head"]:
        values = _head(output, values.reshape(len(values), *(output["shape"] or [1])))
    return values.reshape(len(values), *output["shape"])


def _head(output: dict[str, Any], values: Any) -> Any:
    """Apply an output's last function with the same calls as srm-sim, so that every bit agrees."""
    from scipy import special

    if "softmax" in output["head"]:
        return getattr(special, output["head"])(values, tuple(axis + 1 for axis in output["axes"]))
    return {"tanh": np.tanh, "sigmoid": special.expit}[output["head"]](values)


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
    layers = {name: _neurons(given, arrays) for name, given in description["layers"].items()}
    entries = {name: list[Any]() for name in description["lines"]}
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


def _neurons(given: dict[str, Any], arrays: Any) -> Any:
    from lava.proc.graded.process import GradedReluVec, GradedVec
    from lava.proc.lif.process import LIF, LIFReset

    kinds = {kind.__name__: kind for kind in (LIF, LIFReset, GradedReluVec, GradedVec)}
    settings = given | {key: arrays[given[key]] for key in ("bias_mant", "v") if key in given}
    settings["shape"] = tuple(settings["shape"])
    return kinds[settings.pop("process")](**settings)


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
    return kind(
        **matrices,
        weight_exp=given["exponent"] - 1,
        sign_mode=SignMode.MIXED,
        num_message_bits=given["payload_bits"],
    )


def _source(spikes: Any) -> Any:
    from lava.proc.io.source import RingBuffer

    return RingBuffer(data=np.moveaxis(spikes, 0, -1).astype(np.int32)).s_out


def _record(
    coding: dict[str, Any], layers: dict[str, Any], steps: int, stateful: Sequence[Any] = ()
) -> Traces:
    """Run the network, and return the layers' (steps, *port shape) traces.

    The `stateful` variables are set to 0 after each period.
    """
    from lava.magma.core.run_conditions import RunSteps
    from lava.magma.core.run_configs import Loihi2SimCfg
    from lava.proc.io.sink import Read, RingBuffer

    sinks, readers = {}, {}
    for name, neurons in layers.items():
        sinks[name] = RingBuffer(shape=neurons.s_out.shape, buffer=steps)
        neurons.s_out.connect(sinks[name].a_in)
    readouts = {output["name"] for output in coding["outputs"] if output["readout"]}
    for name in readouts if coding["code"] == "rate" else ():
        readers[name] = Read(buffer=steps)
        readers[name].connect_var(layers[name].v)
    stretch = coding["period"] if stateful else steps
    leaders = []  # one for each part of the network that is not connected to the others
    try:
        for sink in sinks.values():
            if sink.runtime is not None:
                continue
            leaders.append(sink)
            for _ in range(steps // stretch):
                sink.run(RunSteps(stretch), Loihi2SimCfg(select_tag="fixed_pt"))
                for variable in stateful:
                    variable.set(np.zeros(variable.shape, np.int32))
        spikes = {name: _collected(sink) for name, sink in sinks.items()}
        sums = {name: _collected(reader) >> 6 for name, reader in readers.items()}
    finally:
        for leader in leaders:
            leader.stop()
    if coding["code"] != "graded":
        return Traces({name: trace != 0 for name, trace in spikes.items()}, sums)
    # A graded readout sends its sums to the host, and those do not count as spikes.
    sums = {name: spikes[name] for name in readouts}
    return Traces(spikes | {name: np.zeros_like(trace) for name, trace in sums.items()}, sums)


def _collected(sink: Any) -> Any:
    return np.moveaxis(sink.data.get(), -1, 0).astype(np.int32)


def _run_processes(path: Path, coding: dict[str, Any], spikes: Any, names: list[str]) -> Traces:
    with np.load(path) as arrays:
        description = json.loads(arrays["description"].item())
        for name, settings in description["layers"].items():
            if "reset_interval" in settings:  # a run outside the pipeline has another schedule
                settings["reset_interval"] = coding["reset_interval"]
                settings["reset_offset"] = coding["starts"][name]
        layers, entries = build(description, arrays)
    ends = np.cumsum(list(description["lines"].values()))
    for ports, line_spikes in zip(entries.values(), np.split(spikes, ends, axis=1), strict=False):
        for port in ports:
            connect(_source(line_spikes), port)
    return _record(coding, {name: layers[name] for name in names}, len(spikes))


def _run_netx(path: Path, coding: dict[str, Any], spikes: Any, names: list[str]) -> Traces:
    network = import_netx().hdf5.Network(str(path), **coding["loader"])
    _source(spikes).connect(network.inp)
    blocks = zip(coding["layers"], network.layers, strict=True)
    layers = {name: block.neuron for name, block in blocks}
    stateful = [  # of sigma-delta neurons, which have no reset
        getattr(neurons, key)
        for neurons in layers.values()
        for key in ("sigma", "act", "residue")
        if hasattr(neurons, key)
    ]
    return _record(coding, {name: layers[name] for name in names}, len(spikes), stateful)


def _run_samples(path: Path, coding: dict[str, Any], spikes: Any, names: list[str]) -> Traces:
    """Run (samples, steps, *port shape) spikes, with a new sample after each interval.

    Returns each layer's spikes in that form, and each readout's (samples, *port shape) sums.
    """
    period, interval = coding["period"], coding["interval"]
    begins = interval * np.arange(len(spikes))
    stream = np.zeros((begins[-1] + period, *spikes.shape[2:]), spikes.dtype)
    for step in range(period):
        stream[begins + step] += spikes[:, step]
    runner = _run_processes if zipfile.is_zipfile(path) else _run_netx
    recorded = runner(path, coding, stream, names)
    traces = Traces({}, {})
    for name, trace in recorded.spikes.items():
        start = coding["starts"][name] - 1
        own = np.arange(start, min(start + interval, period))  # the steps that it gives a sample
        traces.spikes[name] = np.zeros((len(spikes), period, *trace.shape[1:]), trace.dtype)
        traces.spikes[name][:, own] = trace[begins[:, None] + own]
        if name in recorded.sums:
            traces.sums[name] = recorded.sums[name][begins + own[-1]]
    return traces


def _has_strays(coding: dict[str, Any], traces: Traces) -> bool:
    """Whether a spike fell outside its layer's window, where it can reach another sample."""
    return any(
        traces.spikes[name][:, : first - 1].any() or traces.spikes[name][:, last:].any()
        for name, (first, last) in coding["windows"].items()
    )


def _one_at_a_time(coding: dict[str, Any]) -> dict[str, Any]:
    """Give each sample its whole period, and an empty one in which its last spikes die out."""
    period = coding["period"]
    starts = dict.fromkeys(coding["starts"], 1)
    return coding | {"interval": 2 * period, "reset_interval": period, "starts": starts}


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
    needed = {*(output["name"] for output in coding["outputs"]), *coding["windows"]}
    names = [name for name in coding["starts"] if every_spike or name in needed]
    results = {}
    if coding["interval"]:
        runs = [_run_samples(path, coding, spikes, names)]
        if _has_strays(coding, runs[0]):
            runs = [_run_samples(path, _one_at_a_time(coding), spikes, names)]
            results["warning"] = np.array(STRAYS)
    else:  # neurons without a reset need a new run for each sample
        alone = coding | {"interval": coding["period"]}
        runs = [_run_samples(path, alone, sample[None], names) for sample in spikes]
    for k, output in enumerate(coding["outputs"]):
        parts = [(own.sums if output["readout"] else own.spikes)[output["name"]] for own in runs]
        results[f"output{k}"] = decode(output, np.concatenate(parts))
    for k, name in enumerate(names if every_spike else ()):
        results[f"spikes{k}"] = np.concatenate([own.spikes[name] for own in runs])
    return results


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
    try:
        results = run(given.export, np.load(given.samples), given.spikes)
    except SampleError as error:
        sys.exit(str(error))
    if "warning" in results:
        print(results["warning"], file=sys.stderr)
    np.savez(given.outputs, **results)


if __name__ == "__main__":
    main()
