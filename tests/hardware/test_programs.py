"""The emulator, and what it counts."""

from dataclasses import replace

import numpy as np
import programs
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import srm
import srm_hardware as hw
from srm._network.weights import to_sparse
from srm_converters import convert
from srm_hardware.programs.program import Layer, Port


@pytest.mark.filterwarnings("ignore::srm_hardware.OverflowWarning")
@given(st.integers(0, 2**32))
def test_emulator_follows_the_integer_rules_at_the_extremes(seed):
    rng = np.random.default_rng(seed)
    decays = [rng.choice([low, 2, 700, low + 4095]) for low in (1, 0)]
    layer = Layer(3, rng.choice([50, 2**17 - 1]), *decays, rng.integers(-4095, 4096, 3), 7)
    weights, delays = rng.integers(-32000, 32000, (3, 9)), rng.integers(0, 4, (3, 9))
    clock = sorted(rng.choice(np.arange(1, 20), 9, replace=False))
    pulses = srm.Projection("clock", "cells", weights, delays)
    program = hw.Program(
        [Port(srm.Encoder("in", (1,)), 1, 1)], {"cells": layer}, [pulses], [], 64, clock
    )
    u, v, expected = np.zeros(3, int), np.zeros(3, int), []
    for step in range(1, 65):
        arrived = (weights * (clock + delays + 1 == step)).sum(axis=1)
        u = np.trunc(u * (1 - decays[0] / 4096)) + 64 * arrived
        u = (u + 2**23 - 1) % 2**24 - 2**23 + 1
        v = np.clip(
            np.trunc(v * (1 - decays[1] / 4096)) + u + layer.bias * 128, 1 - 2**23, 2**23 - 1
        )
        expected += [(step, k) for k in np.flatnonzero(v > 64 * layer.threshold)]
        v[v > 64 * layer.threshold] = 0
    spikes = program.spikes([[0]])["cells"]
    assert list(zip(spikes.times, spikes.neurons, strict=True)) == expected


def test_overflow_and_early_firing_are_reported():
    model, x = programs.converted("deep")
    program = hw.quantize(model, x / 20, 64)
    assert not any(program.emulate(x / 20).early.values())
    assert sum(program.emulate(x).early.values()) > 50
    name, layer = next(iter(program.layers.items()))
    sinking = replace(program, layers={**program.layers, name: replace(layer, bias=-4095)})
    with pytest.warns(hw.OverflowWarning, match=name):
        sinking(x)


def test_jitter_adds_error():
    model, x = programs.converted("deep")
    program, exact = hw.quantize(model, x), model(x)
    errors = [np.abs(program.emulate(x, jitter=j).outputs[0] - exact).mean() for j in (0, 2, 8)]
    assert errors[0] < errors[1] / 2 < errors[2] / 4


@pytest.mark.parametrize("groups", [1, 2])
def test_a_shared_kernel_gives_the_spikes_of_its_listed_synapses(groups):
    torch.manual_seed(0)
    wide = nn.Conv2d(4, 32, (3, 2), stride=(2, 1), padding=1, groups=groups)
    source = nn.Sequential(wide, nn.ReLU(), nn.Conv2d(32, 16, 2), nn.ReLU(), nn.Conv2d(16, 1, 1))
    x = np.random.default_rng(0).uniform(0, 1, (60, 4, 7, 5))
    shared = hw.quantize(convert(source, x.shape[1:], (0, 1)), x, 8, code="rate")
    listed = [replace(p, weights=to_sparse(p.weights)) for p in shared.projections]
    listed = replace(shared, projections=listed)
    assert len(shared._machine.tables.weights) < len(listed._machine.tables.weights) / 2
    ours, theirs = shared.spikes(x), listed.spikes(x)
    assert sum(map(len, ours.values())) > 1000
    assert all(np.array_equal(ours[name].times, theirs[name].times) for name in ours)
    assert np.array_equal(shared(x), listed(x))
