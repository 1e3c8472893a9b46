"""Programs as snnTorch modules."""

from dataclasses import replace

import numpy as np
import programs
import pytest
import torch

import srm
import srm_hardware as hw
from srm._network.weights import fan_out


@pytest.mark.parametrize("code", ["latency", "rate", "graded"])
@pytest.mark.parametrize("kind", programs.SOURCES)
def test_the_module_gives_a_converted_programs_outputs(kind, code):
    program, x = programs.program(kind, code)[0], programs.converted(kind)[1][:40]
    np.testing.assert_array_equal(hw.to_snntorch(program)(x), program(x))


@pytest.mark.parametrize("kind", ["single", "lif", "plain lif"])
def test_the_module_gives_a_hand_built_programs_outputs(kind):
    program, x = programs.program(kind)
    module = hw.to_snntorch(program)
    for batch in (x, x[::-1], x[:1]):  # no state is left from the call before
        np.testing.assert_array_equal(module(batch), program(batch))


@pytest.mark.parametrize("seed", range(4))
def test_leaks_round_as_on_loihi(seed):
    """With a threshold of a few weights, a 64th of a weight often decides a spike's step."""
    program, _ = programs.program("plain lif")
    rng = np.random.default_rng(seed)
    layer = replace(
        program.layers["cells"],
        threshold=12,
        current_decay=int(rng.integers(1, 900)),
        voltage_decay=int(rng.integers(1, 900)),
        bias=rng.integers(-9, 9, 5),
        bias_exponent=0,
        initial=rng.integers(-900, 900, 5),
    )
    wire = srm.Projection("in", "cells", rng.integers(-1, 3, (5, 6)))
    program = replace(program, layers={"cells": layer}, projections=[wire])
    x = rng.uniform(0, 15, (200, 6))
    assert len(np.unique(program(x))) > 4
    np.testing.assert_array_equal(hw.to_snntorch(program)(x), program(x))


def test_samples_out_of_range_are_refused():
    program, x = programs.program("deep")
    with pytest.raises(srm.InputError, match="range"):
        hw.to_snntorch(program)(x + 5)


def test_neurobench_counts_the_modules_operations():
    pytest.importorskip("neurobench")
    from neurobench.benchmarks import Benchmark
    from neurobench.metrics.workload import SynapticOperations
    from neurobench.models import TorchModel

    program, x = programs.program("conv", "rate")
    data = torch.utils.data.TensorDataset(torch.tensor(x), torch.zeros(len(x)))
    loader = torch.utils.data.DataLoader(data, len(x))
    model = TorchModel(hw.to_snntorch(program))
    counted = Benchmark(model, loader, [], [], [[], [SynapticOperations]]).run(quiet=True)
    counts = program.encode(x).sum(axis=0)[: -len(program.clock)]
    senders = {name: spikes.neurons for name, spikes in program.spikes(x).items()}
    senders["input"] = np.arange(len(counts)).repeat(counts)
    senders["clock"] = np.tile(np.arange(len(program.clock)), len(x))
    arrivals = sum(fan_out(p.weights)[senders[p.source]].sum() for p in program.projections)
    assert counted["SynapticOperations"]["Effective_ACs"] == arrivals / len(x)
