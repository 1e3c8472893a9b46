"""Train spiking networks from scratch with exact gradients: Yin-Yang, and 5,000 MNIST digits."""

import numpy as np
import torch
from torch import nn

import srm
from srm.nn import FirstSpikeScores, LatencyEncoder, SpikingLinear, silence_penalty, to_model
from srm_cli.demo import digits


def yin_yang(count, seed):
    """Balanced points (x, y, 1 − x, 1 − y) of Kriener et al. (2022): yin, yang and the dots."""
    points = np.random.default_rng(seed).random((40 * count, 2))
    points = points[np.linalg.norm(points - 0.5, axis=1) < 0.5]
    left, right = (np.linalg.norm(points - [x, 0.5], axis=1) for x in (0.25, 0.75))
    yin = (left <= 0.25) | ((points[:, 1] > 0.5) & (right > 0.25))
    labels = np.where(np.minimum(left, right) < 0.1, 2, yin)
    chosen = np.concatenate([np.flatnonzero(labels == k)[: count // 3] for k in range(3)])
    return np.hstack([points, 1 - points])[chosen], labels[chosen]


def train(network, x, labels, epochs, rate, batch=64):
    """Adam on the cross-entropy, with a rate that rises and falls once."""
    x, labels = torch.tensor(x, dtype=torch.float32), torch.tensor(labels)
    optimiser = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, epochs * -(-len(x) // batch))
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(batch):
            loss = nn.functional.cross_entropy(network(x[rows]), labels[rows])
            optimiser.zero_grad()
            (loss + silence_penalty(network)).backward()
            optimiser.step()
            schedule.step()
    return network.eval()


def spiking(inputs, hidden, outputs, duration=2.0, threshold=0.3, tau=0.15):
    layers = SpikingLinear(inputs, hidden, clock=0.0), SpikingLinear(hidden, outputs, threshold)
    return nn.Sequential(LatencyEncoder(duration=duration), *layers, FirstSpikeScores(tau))


def accuracy(scores, labels):
    return (np.asarray(scores).argmax(axis=1) == labels).mean()


def learn_yin_yang(seed, hidden=120):
    torch.manual_seed(seed)
    model = to_model(train(spiking(4, hidden, 3, 1.0, 1.0, 0.1), *yin_yang(5000, 0), 60, 0.01))
    x, labels = yin_yang(3000, 1)
    return model, accuracy(model(x), labels)


def learn_digits(seed):
    """Return the module, its accuracy from spikes, and that of a ReLU network of the same size."""
    train_x, train_y, x, labels = digits()
    torch.manual_seed(seed)
    module = train(spiking(784, 350, 10), train_x, train_y, 20, 0.007)
    relu = nn.Sequential(nn.Linear(784, 350), nn.ReLU(), nn.Linear(350, 10))
    theirs = train(relu, train_x, train_y, 20, 0.005)(torch.tensor(x).float()).detach()
    return module, accuracy(to_model(module)(x), labels), accuracy(theirs, labels)


if __name__ == "__main__":
    print(f"Yin-Yang: {learn_yin_yang(0)[1]:.1%}")
    model, _ = learn_yin_yang(1, hidden=40)  # few enough regions to draw
    corners = [[0, 0, 1, 1], [1, 0, 0, 1], [0, 1, 1, 0]]
    srm.plots.partition(model, through=corners).savefig("yin_yang.png", dpi=90)
    print("MNIST: {:.1%} spiking, {:.1%} ReLU".format(*learn_digits(0)[1:]))
