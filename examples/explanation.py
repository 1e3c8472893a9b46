"""Explain one digit: the spikes that caused the decision, and the pixels that keep it."""

import numpy as np
import torch
from digits import load_digits, train
from training import spiking

import srm
from srm import explain


def curves(module, x):
    """Return the rate-distortion map of one input, and the curves of four orders of its pixels."""
    given = torch.tensor(x[None], dtype=torch.float32, requires_grad=True)
    maps = {
        "rate-distortion": explain.rate_distortion(module, x),
        "RISE": explain.rise(module, x),
        "gradient": torch.autograd.grad(module(given).log_softmax(1).max(), given)[0].abs(),
        "random": np.random.default_rng(0).random(x.shape),
    }
    results = {name: explain.distortion_curve(module, x, own) for name, own in maps.items()}
    return maps["rate-distortion"], results


if __name__ == "__main__":
    train_x, train_y, x, labels = load_digits()
    torch.manual_seed(0)
    module = train(spiking(784, 100, 10), train_x, train_y, epochs=8, rate=0.007)
    model = srm.nn.to_model(module)
    decision = model(x[:1]).argmax()
    trace = explain.causal_trace(model.network, model.spikes(x[:1]), "output", decision)
    causes = {name: len(spikes) for name, spikes in trace.items()}
    print(f"Spikes that led to the decision for {decision}:", causes)
    mask, results = curves(module, x[0])
    needed = {name: curve.needed for name, curve in results.items()}
    print("Share of pixels needed:", needed)
    figure = srm.plots.relevance(x[0].reshape(28, 28), mask.reshape(28, 28), results)
    figure.savefig("explanation.png")

    assert decision == labels[0]
    assert causes["output"] == 1
    assert 0 < causes["layer1"] < 50, "most of the 100 hidden neurons fire too late to matter"
    assert needed["rate-distortion"] < 0.2 < needed["random"]
