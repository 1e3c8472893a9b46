"""Train spiking networks from scratch with exact gradients: Yin-Yang, and 5,000 MNIST digits."""

import numpy as np
import torch
from digits import accuracy, load_digits, train
from torch import nn

import srm
from srm.nn import FirstSpikeScores, LatencyEncoder, SpikingLinear, to_model


def yin_yang(count, seed):
    """Balanced points (x, y, 1 − x, 1 − y) of Kriener et al. (2022): yin, yang and the dots."""
    points = np.random.default_rng(seed).random((40 * count, 2))
    points = points[np.linalg.norm(points - 0.5, axis=1) < 0.5]
    left, right = (np.linalg.norm(points - [x, 0.5], axis=1) for x in (0.25, 0.75))
    yin = (left <= 0.25) | ((points[:, 1] > 0.5) & (right > 0.25))
    labels = np.where(np.minimum(left, right) < 0.1, 2, yin)
    chosen = np.concatenate([np.flatnonzero(labels == k)[: count // 3] for k in range(3)])
    return np.hstack([points, 1 - points])[chosen], labels[chosen]


def spiking(inputs, hidden, outputs, duration=2.0, threshold=0.3, tau=0.15):
    layers = SpikingLinear(inputs, hidden, clock=0.0), SpikingLinear(hidden, outputs, threshold)
    return nn.Sequential(LatencyEncoder(duration=duration), *layers, FirstSpikeScores(tau))


def learn_yin_yang(seed, hidden=120):
    """Return the trained model, and its accuracy on new points."""
    torch.manual_seed(seed)
    module = spiking(4, hidden, 3, duration=1.0, threshold=1.0, tau=0.1)
    model = to_model(train(module, *yin_yang(5000, 0), epochs=60, rate=0.01))
    x, labels = yin_yang(3000, 1)
    return model, accuracy(model(x), labels)


def learn_digits(seed):
    """Return the module, its accuracy from spikes, and that of a ReLU network of the same size."""
    train_x, train_y, x, labels = load_digits()
    torch.manual_seed(seed)
    module = train(spiking(784, 350, 10), train_x, train_y, epochs=20, rate=0.007)
    relu = nn.Sequential(nn.Linear(784, 350), nn.ReLU(), nn.Linear(350, 10))
    train(relu, train_x, train_y, epochs=20, rate=0.005)
    relu_scores = relu(torch.tensor(x).float()).detach()
    return module, accuracy(to_model(module)(x), labels), accuracy(relu_scores, labels)


if __name__ == "__main__":
    _, on_yin_yang = learn_yin_yang(0)
    print(f"Yin-Yang: {on_yin_yang:.1%}")
    model, _ = learn_yin_yang(1, hidden=40)  # few enough regions to draw
    corners = [[0, 0, 1, 1], [1, 0, 0, 1], [0, 1, 1, 0]]
    srm.plots.partition(model, through=corners).savefig("yin_yang.png", dpi=90)
    _, from_spikes, from_relus = learn_digits(0)
    print(f"MNIST: {from_spikes:.1%} spiking, {from_relus:.1%} ReLU")

    assert on_yin_yang > 0.97
    assert from_spikes > 0.92
    assert from_spikes > from_relus - 0.015
