import functools
import json
import operator
import os
import random
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import srm
from srm._model import files

X = np.array([[0.0, 0.25, 1.0, 0.5]])


def every_part():
    """A model that holds each kind of stored value."""
    matrix = sparse.csr_array([[1.0, 0, 2], [0, 3, 0]])
    network = srm.Network(
        {
            "[b]in\n": srm.Input(4),
            "clock": srm.Clock([0.5]),
            "maps": srm.Neurons(3, [1, 2, 3], deadline=[9, np.inf, 9]),
            "out": srm.Neurons(2, 5),
        },
        [
            srm.Projection("[b]in\n", "maps", srm.Convolution([[[1, 2]]], (1, 4)), [0, 1, 0, 1]),
            srm.Projection("maps", "out", matrix, matrix / 4, srm.Linear(30)),
            srm.Projection("clock", "out", [[1], [-1]], response=srm.Step()),
        ],
    )
    return srm.Model(
        network,
        [srm.Encoder("[b]in\n", (4,), 1, -1, 0, 1)],
        [srm.Decoder("out", (2,), head="softmax")],
        {"maps": srm.Window(0, np.inf, 9, -1, proven=False)},
    )


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "model.srm"
    srm.save(every_part(), path)
    return path


def test_models_and_networks_come_back_whole(saved, tmp_path):
    model, loaded = every_part(), srm.load(saved)
    np.testing.assert_array_equal(loaded(X), model(X))
    assert loaded.windows == model.windows
    srm.save(model.network, str(tmp_path / "network"))
    assert repr(srm.load(tmp_path / "network")) == repr(model.network)


def test_a_version_1_file_opens():
    loaded = srm.load(Path(__file__).parents[1] / "stored" / "model-v1.srm")
    assert repr(loaded.network) == repr(every_part().network)
    np.testing.assert_allclose(loaded(X), every_part()(X), rtol=1e-12)


@pytest.mark.parametrize("construction", ["compact", "sfk"])
def test_a_converted_version_1_model_gives_its_outputs_and_regions(construction):
    model = srm.load(Path(__file__).parents[1] / "stored" / f"{construction}-v1.srm")
    np.testing.assert_allclose(model([[1.0, -2.0]]), [[0.40130365478194, -0.29084521814618]])
    assert srm.count_regions(model).patterns == 31


@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255), st.booleans())
def test_damage_is_reported_or_harmless(saved, share, bits, truncate):
    content = bytearray(saved.read_bytes())
    content[int(share * len(content))] ^= bits
    damaged = saved.with_name("damaged.srm")
    damaged.write_bytes(content[: int(share * len(content))] if truncate else content)
    try:
        np.testing.assert_array_equal(srm.load(damaged)(X), every_part()(X))
    except srm.SRMError as error:
        assert "damaged.srm" in str(error)


def test_newer_foreign_and_missing_files(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(files, "VERSION", files.VERSION + 1)
        srm.save(every_part(), tmp_path / "newer")
    safetensors.numpy.save_file({"weight": X}, tmp_path / "foreign")
    for name, message in {"newer": "upgrade", "foreign": "not one that", "none": "no file"}.items():
        with pytest.raises(srm.SRMError, match=message):
            srm.load(tmp_path / name)


@pytest.mark.parametrize("failure", [OSError(28, "No space left"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch, failure):
    def fail(_):
        raise failure

    path = tmp_path / "model.srm"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises((srm.SRMError, KeyboardInterrupt)):
        srm.save(every_part(), path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_version_1_networks_and_checkpoints_open():
    stored = Path(__file__).parents[1] / "stored"
    resumed, fresh = srm.Simulator.load(stored / "checkpoint-v1.srm"), small_simulator()
    assert repr(srm.load(stored / "network-v1.srm")) == repr(fresh.network)
    ours, theirs = (simulator.run(30).spikes["cells"] for simulator in (resumed, fresh))
    assert len(ours) > 20 and ours.neurons.tolist() == theirs.neurons.tolist()
    np.testing.assert_allclose(ours.times, theirs.times, atol=1e-9)


def small_simulator():
    """A simulator with spikes under way and input still to come."""
    ring = sparse.csr_array(np.roll(np.eye(32), 1, axis=0) * np.linspace(-1, 1, 32))
    populations = {
        "in": srm.Input(1),
        "noise": srm.Poisson(1, 0.0),
        "cells": srm.LIF(32, 10, 1.5, reset=0, refractory=1, initial=np.linspace(0, 0.9, 32)),
        "out": srm.Neurons(1, 1, 2, -srm.Exponential(5)),
    }
    projections = [
        srm.Projection("in", "cells", np.full((32, 1), 0.1), 2.0, srm.Delta()),
        srm.Projection("cells", "cells", ring, abs(ring) * 4, srm.Alpha(2)),
        srm.Projection("cells", "out", np.ones((1, 32)), 1.0, srm.DoubleExponential(1, 3)),
    ]
    simulator = srm.Simulator(srm.Network(populations, projections))
    simulator.run(
        10, {"in": srm.Spikes([9, 20], [0, 0])}, currents={"cells": srm.Current([15], [0.2])}
    )
    return simulator


def places(data, path=()):
    """Yield the path to every value in JSON data."""
    children = (
        data.items()
        if isinstance(data, dict)
        else enumerate(data)
        if isinstance(data, list)
        else ()
    )
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", ["model", "checkpoint"])
@settings(max_examples=4 * settings().max_examples)
@given(st.integers(0, 2**32))
def test_a_forged_file_with_a_right_checksum_is_refused_or_runs(saved, kind, seed):
    """With NUMBA_BOUNDSCHECK=1, an index that slipped through would raise IndexError."""
    rng, forged = random.Random(seed), saved.with_name("forged.srm")
    with safetensors.safe_open(
        Path(__file__).parents[1] / "stored" / f"{kind}-v1.srm", "numpy"
    ) as file:
        metadata, tensors = file.metadata(), {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    content = json.loads(metadata["content"])
    if rng.random() < 0.5:
        *parents, last = rng.choice(list(places(content)))
        values = [
            -1,
            0,
            3,
            2**40,
            0.5,
            "0",
            "os.system",
            None,
            [],
            {"array": "1"},
            {"float": "nan"},
        ]
        functools.reduce(operator.getitem, parents, content)[last] = rng.choice(values)
    elif (tensor := tensors[key := rng.choice(sorted(tensors))]).size and rng.random() < 0.7:
        odd = [-1, 0, 7, 100, 2**30] + [np.nan, np.inf, -np.inf] * (tensor.dtype.kind == "f")
        tensor.flat[rng.randrange(tensor.size)] = np.array(rng.choice(odd)).astype(tensor.dtype)
    else:
        tensors[key] = rng.choice([tensor[1:], tensor[None], tensor.astype(np.int8)])
    metadata["content"] = json.dumps(content)
    metadata["crc32"] = files._checksum(metadata["content"], tensors)
    safetensors.numpy.save_file(tensors, forged, metadata)
    try:
        if kind == "model":
            assert srm.load(forged)(X).shape[0] == 1
        else:
            run = srm.Simulator.load(forged).run(5, max_spikes=1e5)
            assert (run.spikes["cells"].neurons < 32).all()
    except srm.SRMError as error:
        assert str(error)
