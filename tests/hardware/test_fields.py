"""Programs hold only what a chip can, and an independent emulator gives the same spikes."""

import importlib
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import programs
import pytest

import srm
import srm_hardware as hw

BINARY = [(kind, code) for kind in programs.SOURCES for code in ("latency", "rate")]
BINARY += [(kind, "latency") for kind in ("single", "lif", "plain lif")]


@pytest.fixture(scope="module")
def chip():
    """The Makefile installs nengo-loihi in a folder of its own."""
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.syspath_prepend(Path(sys.prefix) / "nengo")
        pytest.importorskip("nengo_loihi")
        return importlib.import_module("nengo_chip").Chip


def assert_same_run(chip, program, samples):
    theirs = chip(program)
    for sample in samples:
        spikes, voltages = theirs.run(sample)
        assert any(spikes.values())
        for name, ours in program.spikes(sample[None]).items():
            assert sorted(zip(ours.times, ours.neurons, strict=True)) == spikes[name]
        for decoder in program.decoders:
            if program.layers[decoder.population].readout:
                sums = voltages[decoder.population][None] >> 6
                assert np.array_equal(program.decode(decoder, sums), program(sample[None]))


@pytest.mark.parametrize(("kind", "code"), BINARY)
def test_nengo_loihi_accepts_a_program_and_gives_its_spikes(chip, kind, code):
    assert_same_run(chip, *programs.program(kind, code))


@pytest.mark.parametrize("code", ["latency", "rate"])
def test_nengo_loihi_agrees_over_long_windows(chip, code):
    model, x = programs.converted("residual")
    assert_same_run(chip, hw.quantize(model, x, 128, code=code), x[:2])


def test_nengo_loihi_refuses_a_current_without_leak(chip):
    program, _ = programs.program("deep")
    with pytest.raises(AssertionError):
        chip(program, {n: replace(own, current_decay=0) for n, own in program.layers.items()})


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("current_decay", 0),
        ("current_decay", 4097),
        ("voltage_decay", 4096),
        ("threshold", 0),
        ("threshold", 2**17),
        ("bias", 4096),
        ("bias", 0.5),
        ("bias_exponent", 8),
        ("initial", 2**23),
    ],
)
def test_an_illegal_field_is_refused(field, value):
    program, _ = programs.program("deep")
    layers = {name: replace(layer, **{field: value}) for name, layer in program.layers.items()}
    with pytest.raises(hw.ExportError, match=f"{field.replace('_', ' ')}.*but Loihi"):
        replace(program, layers=layers)


def test_a_reset_interval_is_a_power_of_two():
    program, _ = programs.program("deep")
    with pytest.raises(hw.ExportError, match="power of two"):
        replace(program, period=program.period + 1)


@pytest.mark.parametrize(("membrane", "synapse"), [(10, 1e9), (1e-3, 1)])
def test_extreme_time_constants_give_legal_decays(membrane, synapse):
    net, _ = programs.leaky_network(srm.Exponential(synapse), rest=0)
    layer = hw.quantize(net.with_population("cells", tau=membrane), dt=0.02).layers["cells"]
    assert layer.current_decay >= 1 and layer.voltage_decay <= 4095
