"""The integer emulator against Lava's CPU simulation and snnTorch, and quantised accuracy.

Accuracy needs the public models and samples in SRM_CORPUS. --quick leaves out Lava.
"""

import os
import sys
from pathlib import Path

from harness import QUICK, Scoreboard, race, seconds

# isort: split
import torch
from peers import source_scores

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
    if QUICK:
        return
    lava = hw.to_lava(program)
    few, more = (seconds(lambda n=n: lava.run(x[:n])) for n in (1, 4))  # leaves out the start-up
    board.faster(name, ours / len(x), "Lava", (more - few) / 3, 100)


def accuracy(board, name, source, model, calibration, x, labels, allowed_losses):
    def percent(scores):
        return 100 * (scores.reshape(len(x), -1).argmax(axis=1) == labels).mean()

    theirs = percent(source_scores(source, x))
    peer = "source in PyTorch" if isinstance(source, torch.nn.Module) else "source in ONNX Runtime"
    for steps, loss in zip((64, 16), allowed_losses, strict=True):
        ours = percent(hw.quantize(model, calibration, steps, decision="argmax")(x))
        goal = (f"≥ {theirs - loss:.2f}", ours >= theirs - loss) if loss else ()
        work = f"{name}, accuracy at {steps} steps"
        board.note(work, f"{ours:.2f}%", *goal, peer=peer, theirs=f"{theirs:.2f}%")


def main():
    torch.set_num_threads(1)
    train_x, train_y, x, _ = demo.digits()
    sources = {"demo": demo.train_relu_network(train_x, train_y)}
    if folder := os.environ.get("SRM_CORPUS"):
        names = "mnist_eran_3x50", "mnist_keras_maxpool", "mnist_zoo_cntk"
        sources |= {name: Path(folder, f"models/{name}.onnx") for name in names}
    models = {name: convert(source, input_range=(0, 1)) for name, source in sources.items()}
    libraries = "torch", "snntorch", "lava-nc", "onnxruntime"
    with Scoreboard("The emulator: time per sample at 64 steps, and accuracy", libraries) as board:
        for name in sorted({"demo", "mnist_zoo_cntk"} & set(models)):
            speed(board, name, hw.quantize(models[name], train_x[:1000], 64), x[:64])
        if not folder:
            return
        test_set = corpus.mnist(Path(folder))
        for name, source in sources.items():
            accuracy(board, name, source, models[name], train_x[:1000], *test_set, (0.3, 1))
        images, labels = corpus.cifar(Path(folder))
        images = (images - corpus.CIFAR_MEAN) / corpus.CIFAR_DEVIATION
        source = Path(folder, "models/cifar_resnet_2b.onnx")
        model = convert(source, None, corpus.CIFAR_RANGE)
        test_set = images[30:], labels[30:]
        accuracy(board, source.stem, source, model, images[:30], *test_set, (None, None))


if __name__ == "__main__":
    main()
