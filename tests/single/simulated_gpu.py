"""The CUDA path against the CPU's. test_cuda.py runs this on a GPU, or in Numba's simulator."""

import os
import sys

import numpy as np
import programs
import pytest
import rational
import torch
from random_layers import FAMILIES, Draw
from scipy import sparse

import srm
from srm._single import methods
from srm.nn import on_gpu
from srm.nn.function import FirstSpikes

pytestmark = pytest.mark.filterwarnings("ignore:divide by zero")  # as on a GPU, it gives inf
sys.setswitchinterval(
    1
)  # the simulator has a thread for each of a GPU's, which would fight over locks
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BUMP = srm.PiecewiseLinear([0.25, 1, 2], [0.5, 1.25, 0.5])


@pytest.mark.parametrize(
    "response",
    [srm.Linear(), srm.Linear(1.5), srm.Step(), BUMP, srm.Alpha(1) - 0.2 * srm.Exponential(3)],
)
@pytest.mark.parametrize("wiring", ["dense", "delays", "sparse", "convolution", "ties"])
def test_first_spikes(response, wiring):
    rng = np.random.default_rng(0)
    weights, delays, times = rng.normal(0.3, 1, (8, 18)), rng.random(18), rng.uniform(0, 3, (4, 18))
    if wiring == "delays":
        delays = rng.random((8, 18))
    elif wiring == "sparse":
        weights = sparse.csr_array(weights * (rng.random((8, 18)) < 0.3))
    elif wiring == "convolution":
        weights = srm.Convolution(rng.normal(0.3, 1, (2, 1, 3, 3)), (2, 3, 3), 2, 1, groups=2)
    elif wiring == "ties":
        weights, delays, times = weights.round(), np.zeros((8, 18)), times.round()
    times[rng.random(times.shape) < 0.2], times[3] = np.inf, np.inf
    populations = {
        "in": srm.Input(18),
        "clock": srm.Clock([0.5]),
        "out": srm.Neurons(8, 1.3, deadline=[2] + [np.inf] * 7),
        "alone": srm.Neurons(1, 1, deadline=4),
    }
    clock = srm.Projection("clock", "out", np.full((8, 1), -0.25), 0.5, response)
    net = srm.Network(populations, [srm.Projection("in", "out", weights, delays, response), clock])
    ours, expected = (srm.first_spikes(net, {"in": times}, device=d) for d in ("cuda", "cpu"))
    for name in populations:
        np.testing.assert_allclose(ours[name], expected[name], rtol=1e-11)
    with pytest.raises(srm.InputError, match="sample 1 is nan"):
        srm.first_spikes(net, {"in": times[:2] * [[1], [np.nan]]}, device="cuda")


@pytest.mark.parametrize("method", [own for own in methods.METHODS if own.device == "cuda"])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_method_against_exact_arithmetic(method, family, monkeypatch):
    monkeypatch.setattr(
        methods, "METHODS", (method, methods.CudaEventByEvent, methods.EventByEvent)
    )
    for seed in range(int(os.environ.get("SRM_GPU_SEEDS", "2"))):
        draw = Draw(seed, [10, 2, 5, None][seed % 4])
        network, times = draw.network([4, 3], family), draw.times(4)
        fired = srm.first_spikes(network, {"in": times}, device="cuda")
        for name, expected in rational.first_spikes(network, {"in": times}).items():
            np.testing.assert_allclose(fired[name], expected, 1e-9, 1e-9, err_msg=f"seed {seed}")


@pytest.mark.parametrize("kind", ["deep", "residual", "leaky"])
def test_converted_models(kind):
    model, x = programs.converted(kind)
    np.testing.assert_allclose(model(x[:2], device="cuda"), model(x[:2]), atol=1e-12)
    batch = {"input": torch.tensor(x[:2], device=DEVICE).float()}
    (outputs,) = model._on_gpu(batch, None)
    assert outputs.device.type == DEVICE
    np.testing.assert_allclose(outputs.cpu(), model(x[:2]), atol=1e-6)
    with pytest.raises(srm.WindowError, match=r"sample 1.*range"):
        model(np.stack([x[0], x[1] + 5]), device="cuda")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("delayed", [False, True])
def test_training_passes(dtype, delayed):
    torch.manual_seed(0)
    times = (3 * torch.rand(5, 9)).where(torch.rand(5, 9) < 0.8, torch.inf)
    given = [
        own.to(dtype).requires_grad_()
        for own in (times, torch.randn(6, 9) + 0.2, torch.rand(6) + 0.5, torch.rand(6, 9))
    ][: 3 + delayed]
    expected, upstream = (
        FirstSpikes.apply(*given, *[None] * (not delayed), 0.02),
        torch.randn(5, 6).to(dtype),
    )
    there = [own.detach().to(DEVICE) for own in given]
    spikes = on_gpu.forward(*there, *[None] * (not delayed))
    torch.testing.assert_close(spikes.cpu(), expected)
    layer = *there[:2], there[3] if delayed else there[1][:0], spikes, upstream.to(DEVICE)
    for ours, wanted in zip(
        on_gpu.backward(layer, 0.02, True),
        torch.autograd.grad(expected, given, upstream),
        strict=False,
    ):
        torch.testing.assert_close(ours.cpu(), wanted, rtol=1e-4, atol=1e-5)
    assert expected.isinf().any()
