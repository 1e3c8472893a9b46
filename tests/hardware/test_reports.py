"""Reports, and the commands that print them."""

import json

import layered
import numpy as np
import programs

import srm
import srm_hardware as hw


def test_report_counts():
    model, x = programs.converted("deep")
    program = hw.quantize(model, x[:200], 16)
    report, spikes = hw.report(program, model, x[200:]), program.spikes(x[200:])
    assert report.spikes == sum(map(len, spikes.values())) / 100
    assert report.cores == {"Loihi 1": 8, "Loihi 2": 8} and report.chips["Loihi 1"] == 1
    assert report.neuron_updates == 2 * (9 + 8 + 7 + 3) * program.period
    assert sum(report.energy.values()) > 52e-12 * report.neuron_updates
    assert report.agreement.low < report.agreement.value <= report.agreement.high
    assert "Davies" in str(report)


def test_commands(command, tmp_path):
    model, x = programs.converted("deep")
    srm.save(model, "net.srm")
    np.save("x.npy", x)
    assert "--calibration" in command("export net.srm --to lava")[0]
    for target, file in (("lava", "net.pyz"), ("netx", "net.net"), ("nir", "net.nir")):
        assert command(f"export net.srm --to {target} --calibration x.npy")[0] == 0
        assert (tmp_path / file).exists()
    code, output = command("report net.srm x.npy --json --picture sweep.png")
    assert code == 0 and json.loads(output)["samples"] == 240


def test_a_lone_output_agrees_by_its_sign():
    model, x = (
        layered.relu([([[1, -1]], [5]), ([[1]], [-5])]),
        np.random.default_rng(0).random((500, 2)),
    )
    assert 0.6 < hw.report(hw.quantize(model, x, 2), model, x).agreement.value < 0.95
