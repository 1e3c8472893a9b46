"""The report's energy against SANA-FE, a simulator of chips that runs the program's own neurons."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import srm_hardware as hw
from srm_converters import convert

sanafe = pytest.importorskip("sanafe")
FACTOR = 1.6  # docs/hardware.md states it


def sanafe_run(program, sample):
    """Run one sample on SANA-FE's Loihi, with a core for each layer and each source of the host."""
    chip = sanafe.load_arch(str(Path(sanafe.__file__).parent / "examples" / "loihi.yaml"))
    cores = iter([core for tile in chip.tiles for core in tile.cores])
    network, groups = sanafe.Network(), {}
    steps, lines = program.input_spikes(program.encode(sample))
    trains = np.zeros((sum(program.lines.values()), program.period + 1), int)
    trains[lines, steps[0]] = 1
    trains = iter(trains[:, 1:].tolist())
    for name, size in program.lines.items():
        groups[name] = network.create_neuron_group(name, size)
        for index, line in enumerate(groups[name]):
            spikes = {"spikes": next(trains)}
            line.set_attributes(soma_hw_name=f"loihi_inputs[{index}]", model_attributes=spikes)
    for name, layer in program.layers.items():
        soma = {
            "threshold": layer.threshold,
            "input_decay": 1 - layer.current_decay / 4096,
            "leak_decay": 1 - layer.voltage_decay / 4096,
            "reset_mode": "hard",
        }
        groups[name] = network.create_neuron_group(name, layer.size, soma, soma_hw_name="loihi_lif")
    for projection in program.projections:
        targets, sources, weights, delays = projection.synapses()
        assert not delays.any()
        pairs = np.c_[sources, targets].tolist()
        source, target = groups[projection.source], groups[projection.target]
        source.connect_neurons_sparse(target, {"weight": weights.tolist()}, pairs)
    for group in groups.values():
        group.map_to_core(next(cores))
    simulator = sanafe.SpikingChip(chip)
    simulator.load(network)
    return simulator.sim(program.period)


@pytest.mark.parametrize(("code", "steps"), [("latency", 8), ("latency", 64), ("rate", 7)])
def test_energy_agrees_with_sanafe(code, steps):
    torch.manual_seed(0)
    model = convert(nn.Sequential(nn.Linear(100, 60), nn.ReLU(), nn.Linear(60, 10)), None, (0, 1))
    x = np.random.default_rng(0).random((200, 100))
    program = hw.quantize(model, x, steps, code=code)
    program = replace(program, interval=None)  # SANA-FE runs a lone sample, for the whole period
    report, theirs = hw.report(program, model, x[:1]), sanafe_run(program, x[:1])
    assert theirs["spikes"] == pytest.approx(report.synaptic_operations, rel=0.02)
    assert 1 / FACTOR < theirs["energy"]["total"] / sum(report.energy.values()) < FACTOR
