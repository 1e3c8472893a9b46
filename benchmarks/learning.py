"""One training step against PyTorch's sort and cumsum and snnTorch, and the accuracy reached.

--quick leaves out the accuracy. Fine-tuning is measured on the test digits in SRM_CORPUS.
"""

import os
import sys
from pathlib import Path

from harness import QUICK, Scoreboard, apart, added_memory, race  # isort: skip

import numpy as np
import snntorch
import torch
from peers import sort_and_cumsum, source_scores
from torch import nn

from srm.nn import SpikingLinear, first_spike_loss
from srm_cli import demo
from srm_converters import convert

sys.path += [f"{sys.path[0]}/../{folder}" for folder in ("examples", "tests/helpers")]
import corpus
import digits
import explanation
import fine_tuning
import training as examples


def step_of(kind, delays=False, batch=128):
    """Return a function that takes one step of Adam on 784-350-10."""
    torch.manual_seed(0)
    x, labels = torch.rand(batch, 784), torch.randint(10, (batch,))
    layers = nn.Sequential(
        *(SpikingLinear(*pair, delays=delays) for pair in ((784, 350), (350, 10)))
    )
    if kind == "snnTorch":
        layers = nn.Sequential(
            nn.Linear(784, 350), snntorch.Leaky(0.9), nn.Linear(350, 10), snntorch.Leaky(0.9)
        )
    optimiser = torch.optim.Adam(layers.parameters(), 1e-5)

    def sorting():
        times = x
        for layer in layers:
            times = sort_and_cumsum(times, layer.weight, layer.threshold, layer.delay)
        return first_spike_loss(times, labels)

    def surrogate():
        hidden, output, counts = layers[1].reset_mem(), layers[3].reset_mem(), 0
        for spikes in trains:
            spikes, hidden = layers[1](layers[0](spikes), hidden)
            spikes, output = layers[3](layers[2](spikes), output)
            counts = counts + spikes
        return nn.functional.cross_entropy(counts, labels)

    trains = torch.bernoulli(x.expand(25, -1, -1)) if kind == "snnTorch" else None
    loss = {
        "ours": lambda: first_spike_loss(layers(x), labels),
        "sort": sorting,
        "snnTorch": surrogate,
    }[kind]

    def step():
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()

    return step


def memory_of(kind):
    step_of(kind, batch=2)()
    return added_memory(step_of(kind))


def speed(board):
    ours, sort, surrogate = race(*map(step_of, ("ours", "sort", "snnTorch")), rounds=3)
    board.faster("one step", ours, "sort and cumsum", sort, 50)
    board.faster("one step", ours, "snnTorch, 25 steps", surrogate, 3)
    ours, sort = race(step_of("ours", True), step_of("sort", True), rounds=2)
    board.faster("with per-synapse delays", ours, "sort and cumsum", sort, 15)
    ours, sort = (apart(memory_of, kind) / 1e6 for kind in ("ours", "sort"))
    goal = "≤ 1/20", ours <= sort / 20
    board.note("memory", f"{ours:.0f} MB", *goal, peer="sort and cumsum", theirs=f"{sort:.0f} MB")


def accuracy(board):
    shares = [examples.learn_yin_yang(seed)[1] for seed in range(3)]
    board.note(
        "Yin-Yang, three seeds", ", ".join(f"{s:.2%}" for s in shares), "≥ 97%", min(shares) >= 0.97
    )
    modules, ours, relu = zip(*map(examples.learn_digits, range(3)), strict=True)
    ours, relu = np.mean(ours), np.mean(relu)
    goal = "within 1", ours >= relu - 0.01
    board.note("MNIST, mean of three", f"{ours:.2%}", *goal, peer="ReLU", theirs=f"{relu:.2%}")
    train_x, train_y, x, _ = demo.digits()
    results = [explanation.curves(modules[0], digit)[1] for digit in x[:10]]
    for name in results[0]:
        board.note(
            f"pixels needed, {name}", f"{np.mean([own[name].needed for own in results]):.1%}"
        )
    if folder := os.environ.get("SRM_CORPUS"):
        sources = {"demo": demo.train_relu_network(train_x, train_y)}
        sources |= {n: Path(folder, f"models/{n}.onnx") for n in ("mnist_eran_3x50", "mnist_20x40")}
        x, labels = corpus.mnist(Path(folder))
        for name, source in sources.items():
            theirs = digits.accuracy(source_scores(source, x), labels)
            model = convert(source, input_range=(0, 1))
            programs = fine_tuning.rounded_and_tuned(model, train_x, steps=8, bits=4, rounds=4000)
            rounded, tuned = (digits.accuracy(program(x), labels) for program in programs)
            board.note(
                f"fine-tuned {name}",
                f"{tuned:.2%}",
                target="half back",
                met=tuned >= (theirs + rounded) / 2,
                peer="source",
                theirs=f"{theirs:.2%}",
                notes=f"{rounded:.2%} without tuning",
            )


if __name__ == "__main__":
    with Scoreboard("Training", ("torch", "snntorch", "onnxruntime")) as board:
        speed(board)
        if not QUICK:
            accuracy(board)
