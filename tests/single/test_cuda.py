"""The CUDA kernels: run on a GPU or in the simulator, and compiled to PTX."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import programs
import pytest
from numba import cuda

import srm
from srm._linear.state import CHANNEL
from srm._single.cuda import kernels as gpu
from srm._single.plan import plan_for


def test_the_kernels_agree_with_the_cpu():
    simulated = {"NUMBA_ENABLE_CUDASIM": "0" if cuda.is_available() else "1"}
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("simulated_gpu.py")]
    result = subprocess.run(command, env=os.environ | simulated, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-3000:]


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_the_kernels_compile_to_ptx(kind, monkeypatch):
    device = SimpleNamespace(compute_capability=(8, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)
    table, row, order, flags = (
        np.zeros((2, 2), kind),
        np.zeros(2, kind),
        np.zeros((2, 2), np.int32),
        np.zeros(2, np.int8),
    )
    wiring = plan_for(programs.single_spike_network()[0]).layers["out"].layer.wiring
    layer = (table,) * 5
    arguments = {
        gpu.rank: (table, order),
        gpu.sweep: (table, order, table, row, table),
        gpu.leap: (wiring, table, row, table),
        gpu.find_shares: (layer, 0.1, table),
        gpu.to_synapses: (layer, table, table, table),
        gpu.to_times: (layer, table, table),
    }
    if kind == np.float64:
        arguments |= {
            gpu.encode: (table, table, table, flags),
            gpu.decode: (table, table, table),
            gpu.fill: (row, table),
            gpu.gather: (table, np.zeros(2, int), row, np.zeros(2, bool), table),
            gpu.finish: (table, row, 0.0, 1.0, flags),
            gpu.hop: (wiring, np.zeros(1, CHANNEL), table, row, table),
        }
    for kernel, values in arguments.items():
        ptx, _ = cuda.compile_ptx(kernel.py_func, tuple(map(numba.typeof, values)), cc=(8, 0))
        assert ".entry" in ptx


@pytest.mark.skipif(cuda.is_available(), reason="there is a GPU")
def test_asking_for_cuda_without_a_gpu():
    model, x = programs.converted("deep")
    with pytest.raises(srm.SRMError, match="no GPU"):
        model(x, device="cuda")
    with pytest.raises(srm.InputError, match="'cpu' or 'cuda'"):
        model(x, device="gpu")
