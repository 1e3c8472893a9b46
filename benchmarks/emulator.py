"""The integer emulator against Lava's CPU simulation and snnTorch, and quantised accuracy.

Accuracy needs the public models and samples in SRM_CORPUS.
"""

import os
import sys
from pathlib import Path

from harness import Scoreboard, race, seconds

# isort: split
import torch

import srm_hardware as hw
from srm_cli import demo
from srm_converters import convert

sys.path.append(f"{sys.path[0]}/../tests/helpers")
import corpus


def speed(board, name, program, x):
    module = hw.to_snntorch(program)
    assert (module(x).numpy() == program(x)).all()
    ours, theirs = race(lambda: program(x, threads=1), lambda: module(x), rounds=2)
    board.faster(name, ours / len(x), "snnTorch", theirs / len(x), 2)
    lava = hw.to_lava(program)
    few, more = (seconds(lambda n=n: lava.run(x[:n])) for n in (1, 4))  # leaves out the start-up
    board.faster(name, ours / len(x), "Lava", (more - few) / 3, 100)


def accuracy(board, name, model, calibration, x, labels, targets):
    def percent(run):
        return 100 * (run(x).reshape(len(x), -1).argmax(axis=1) == labels).mean()

    exact = percent(model)
    for steps, target in zip((64, 16), targets, strict=True):
        own = percent(hw.quantize(model, calibration, steps))
        goal = (f"≥ {exact - target:.2f}", own >= exact - target) if target else ()
        board.note(f"{name}, {steps} steps", f"{own:.2f}% (source {exact:.2f}%)", *goal)


def main():
    torch.set_num_threads(1)
    train_x, train_y, x, _ = demo.digits()
    sources = {"demo": demo.train_relu_network(train_x, train_y)}
    if folder := os.environ.get("SRM_CORPUS"):
        names = "mnist_eran_3x50", "mnist_keras_maxpool", "mnist_zoo_cntk"
        sources |= {name: Path(folder, f"models/{name}.onnx") for name in names}
    models = {name: convert(source, input_range=(0, 1)) for name, source in sources.items()}
    with Scoreboard("The emulator: time per sample at 64 steps, and accuracy") as board:
        for name in sorted({"demo", "mnist_zoo_cntk"} & set(models)):
            speed(board, name, hw.quantize(models[name], train_x[:1000]), x[:64])
        for name, model in models.items() if folder else ():
            accuracy(board, name, model, train_x[:1000], *corpus.mnist(Path(folder)), (0.3, 1))
        if folder:
            images, labels = corpus.cifar(Path(folder))
            images = (images - corpus.CIFAR_MEAN) / corpus.CIFAR_DEVIATION
            model = convert(Path(folder, "models/cifar_resnet_2b.onnx"), None, corpus.CIFAR_RANGE)
            accuracy(board, "cifar_resnet_2b", model, images[:30], images[30:], labels[30:], (0, 0))


if __name__ == "__main__":
    main()
