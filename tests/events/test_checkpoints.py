"""Checkpoints hold the model's state, and those of version 1 go on with their own spikes."""

from pathlib import Path

import numpy as np
import pytest
from mixed import CURRENTS, INPUTS, busy_network, joined

import srm
from srm._model import files

STORED = Path(__file__).parents[1] / "stored"


def assert_close(spikes, times, neurons):
    np.testing.assert_array_equal(spikes.neurons, neurons)
    np.testing.assert_allclose(spikes.times, times, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("name", "duration"), [("mixed", 50), ("corners", 10)])
def test_version_1_goes_on_with_the_spikes_that_version_1_gave(name, duration, tmp_path):
    srm.Simulator.load(STORED / f"{name}-v1.srm").save(tmp_path / "again.srm")
    for path in (STORED / f"{name}-v1.srm", tmp_path / "again.srm"):
        run = srm.Simulator.load(path).run(duration)
        for population, spikes in np.load(STORED / f"{name}-v1-spikes.npz").items():
            assert_close(run.spikes[population], *spikes)


@pytest.fixture
def saved(tmp_path):
    simulator = srm.Simulator(busy_network())
    options = {"potentials": {"cells": range(300)}, "sample_times": [33.3]}
    run = simulator.run(33.3, INPUTS, currents=CURRENTS, **options)
    simulator.save(tmp_path / "state.srm")
    return simulator, run, files.read(tmp_path / "state.srm")[0]["checkpoint"]


def reloaded(checkpoint, folder):
    files.write({"checkpoint": checkpoint}, folder / "edited.srm")
    return srm.Simulator.load(folder / "edited.srm")


def test_the_models_state_is_enough(saved, tmp_path):
    simulator, run, checkpoint = saved
    np.testing.assert_allclose(checkpoint["state"]["cells"]["v"], run.potentials["cells"][0])
    del checkpoint["rounding"]
    resumed, expected = reloaded(checkpoint, tmp_path).run(40), simulator.run(40)
    assert len(expected.spikes["cells"]) > 200
    for name, spikes in expected.spikes.items():
        assert_close(resumed.spikes[name], spikes.times, spikes.neurons)


def test_the_state_overrules_the_notes_on_rounding(saved, tmp_path):
    checkpoint = saved[2]
    checkpoint["state"]["cells"]["v"][:] = -5
    with_notes = reloaded(checkpoint, tmp_path).run(40)
    del checkpoint["rounding"]
    assert joined([with_notes]) == joined([reloaded(checkpoint, tmp_path).run(40)])
    assert with_notes.spikes["cells"].times[0] > 36
