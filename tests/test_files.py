import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import srm
from srm import files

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
    loaded = srm.load(Path(__file__).parent / "stored" / "model-v1.srm")
    assert repr(loaded.network) == repr(every_part().network)
    np.testing.assert_allclose(loaded(X), every_part()(X), rtol=1e-12)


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
        patch.setattr(files, "VERSION", 2)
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
