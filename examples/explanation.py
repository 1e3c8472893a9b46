"""Explain one digit: the spikes that caused the decision, and the pixels that keep it."""

import numpy as np
import torch
from training import spiking, train

import srm
from srm import explain
from srm_cli.demo import digits


def curves(module, x):
    """Return the rate-distortion map of one input, and the curves of four orders of its pixels."""
    given = torch.tensor(x[None], dtype=torch.float32, requires_grad=True)
    maps = {
        "rate-distortion": explain.rate_distortion(module, x),
        "RISE": explain.rise(module, x),
        "gradient": torch.autograd.grad(module(given).log_softmax(1).max(), given)[0].abs(),
        "random": np.random.default_rng(0).random(x.shape),
    }
    return maps["rate-distortion"], {
        n: explain.distortion_curve(module, x, own) for n, own in maps.items()
    }


if __name__ == "__main__":
    train_x, train_y, x, _ = digits()
    torch.manual_seed(0)
    module = train(spiking(784, 100, 10), train_x, train_y, 8, 0.007)
    model = srm.nn.to_model(module)
    trace = explain.causal_trace(
        model.network, model.spikes(x[:1]), "output", model(x[:1]).argmax()
    )
    print("Spikes that led to the decision:", {name: len(own) for name, own in trace.items()})
    mask, results = curves(module, x[0])
    print("Share of pixels needed:", {name: curve.needed for name, curve in results.items()})
    srm.plots.relevance(x[0].reshape(28, 28), mask.reshape(28, 28), results).savefig(
        "explanation.png"
    )
