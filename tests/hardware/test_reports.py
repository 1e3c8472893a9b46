"""Reports, and the commands that print them."""

import json
from dataclasses import replace

import layered
import numpy as np
import programs
import pytest
import torch

import srm
import srm_hardware as hw
from srm_converters import convert
from srm_hardware.reports.chips import CHIPS, count_cores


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
        assert command(f"export net.srm --to {target} --calibration x.npy --steps 16")[0] == 0
        assert (tmp_path / file).exists()
    code, output = command("report net.srm x.npy --steps 16 --json --picture sweep.png")
    assert code == 0 and json.loads(output)["samples"] == 240


def test_a_lone_output_agrees_by_its_sign():
    model, x = (
        layered.relu([([[1, -1]], [5]), ([[1]], [-5])]),
        np.random.default_rng(0).random((500, 2)),
    )
    assert 0.6 < hw.report(hw.quantize(model, x, 2), model, x).agreement.value < 0.95


def test_export_writes_only_what_passes(command, tmp_path):
    model, x = programs.converted("leaky")
    srm.save(model, "net.srm")
    np.save("x.npy", x)
    line = "export net.srm --to nir --calibration x.npy"
    error, output = command(f"{line} --tolerance 0.0001")
    assert "no program keeps the answers" in error and not output
    assert not (tmp_path / "net.nir").exists()
    code, output = command(f"{line} --decision argmin --tolerance 0.3 --code latency")
    assert code == 0 and "Wrote" in output and "latency" in output


def test_report_and_sweep_follow_the_decision(command):
    model, x = programs.converted("leaky")
    program = hw.quantize(model, x, 3, code="rate")
    for decision, decide in (("argmin", np.argmin), ("argmax", np.argmax)):
        agreement = (decide(program(x), axis=1) == decide(model(x), axis=1)).mean()
        assert hw.report(program, model, x, decision=decision).agreement.value == agreement
        sweep = hw.sweep(model, x, x, code="rate", decision=decision, steps=[3], weight_bits=[])
        assert sweep.curves["steps per window"][3].value == agreement
    srm.save(model, "net.srm")
    np.save("x.npy", x)
    output = command("report net.srm x.npy --code graded --steps 8 --decision argmin --json")[1]
    report = json.loads(output)
    assert report["code"] == "graded" and report["fidelity"]["error_limit"] is None


def test_the_report_compares_the_source_and_the_codes():
    model = layered.relu([([[1, 0], [-1, -1]], [0, 0]), ([[1, 1], [2, 1]], [0, 0])])
    x = np.random.default_rng(0).uniform(0.1, 1, (200, 2))
    program = hw.quantize(model, x, 7, code="rate")
    report = hw.report(program, model, x)
    assert report.source_operations == 3 + 2  # one weight is 0, and one neuron is always silent
    assert report.neuron_updates == report.neurons * program.interval
    assert list(report.codes) == ["rate", "latency", "graded"]
    assert report.codes["graded"].passes
    assert report.codes["graded"].energy < report.codes["rate"].energy
    assert all(code in str(report) for code in report.codes)
    assert list(hw.report(program, model, x, compare=False).codes) == ["rate"]


@pytest.mark.parametrize("make", [programs.single_spike_network, programs.leaky_network])
def test_the_report_takes_a_network(make, command):
    net, x = make()
    report = hw.report(hw.quantize(net, x, 256), net, x)
    assert report.fidelity.error < 0.2 and report.agreement.value >= 0.75
    assert 0.5 < report.synaptic_operations / report.source_operations < 2
    srm.save(net, "net.srm")
    np.save("x.npy", x)
    assert "energy" in command("report net.srm x.npy --calibration x.npy --steps 64")[1]


def test_cores_are_counted_without_listing_a_convolution(monkeypatch):
    torch.manual_seed(0)
    layers = torch.nn.Conv2d(4, 16, 3, padding=1, groups=2), torch.nn.ReLU()
    source = torch.nn.Sequential(*layers, torch.nn.Conv2d(16, 1, 3))
    x = np.random.default_rng(0).random((8, 4, 24, 24))
    program = hw.quantize(convert(source, x.shape[1:], (0, 1)), x, 8, code="graded")
    few_axons = CHIPS["Loihi 1"]._replace(axons=1000)

    def is_convolution(projection):
        return isinstance(projection.weights, srm.Convolution)

    # The last layer has one channel, so a list of its synapses puts it in the same order.
    last = list(filter(is_convolution, program.projections))[-1]
    listed = [
        replace(p, weights=p.weights.tocsr()) if p is last else p for p in program.projections
    ]
    expected = count_cores(replace(program, projections=listed), few_axons)
    monkeypatch.delattr(srm.Convolution, "tocsr")
    assert count_cores(program, few_axons) == expected > count_cores(program, CHIPS["Loihi 1"])
