"""Converted models against their source in float64, and against snnTorch's rate code.

--quick leaves out ResNet-18, whose weights are downloaded.
"""

from harness import QUICK, Scoreboard, duration, race  # isort: skip

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from onnx import load, numpy_helper
from peers import RateCoded
from torch import nn

import srm
from srm_cli.demo import digits, train_relu_network
from srm_converters import convert, verify

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "examples"))
import resnet18  # noqa: E402
from digits import accuracy, train  # noqa: E402

# The rate code gets the fewest steps at which it makes these shares of the source's predictions.
AGREEMENTS = (0.99, 0.999)
MOST_STEPS = 256

RESNET_RUN = """
import time, resnet18, srm_converters
source, x = resnet18.pretrained(), resnet18.photograph("chelsea")[None]
start = time.perf_counter()
model = srm_converters.convert(source, x.shape[1:], resnet18.INPUT_RANGE)
print(time.perf_counter() - start)
model(x.repeat(8, axis=0))
print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""


def lenet():
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)),
    )


class CifarResnet(nn.Module):
    """The corpus's cifar_resnet_2b as a module, since ONNX Runtime has no float64 convolution."""

    def __init__(self, path):
        super().__init__()
        graph = load(path).graph
        self.nodes = list(graph.node)
        self.values = {t.name: torch.tensor(numpy_helper.to_array(t)) for t in graph.initializer}
        self.values = {name: value.double() for name, value in self.values.items()}
        self.dtype_marker = nn.Parameter(torch.zeros((), dtype=torch.float64))

    def forward(self, x):
        values = self.values | {"x": x}
        for node in self.nodes:
            args, ints = (
                [values[name] for name in node.input],
                {a.name: a.ints for a in node.attribute},
            )
            if node.op_type == "Conv":
                y = nn.functional.conv2d(*args, stride=[*ints["strides"]], padding=ints["pads"][:2])
            else:
                others = {"Relu": torch.relu, "Add": torch.add, "Gemm": nn.functional.linear}
                y = others.get(node.op_type, nn.Flatten())(*args)
            values[node.output[0]] = y
        return y


def against_source(board, name, source, x, bounds, chunks):
    """PyTorch gets the best of several batch sizes."""
    source = source.double().eval()
    model, tensor = convert(source, x.shape[1:], bounds), torch.tensor(x)
    ours, *theirs = race(
        lambda: model(x, threads=1),
        *(lambda n=n: [source(part) for part in tensor.split(n)] for n in chunks),
        rounds=5,
    )
    board.within(f"{name}, {len(x):,} samples", ours, "source in float64", min(theirs), 1.5)
    board.note(f"{name}, relative error", f"{verify(model, source, x).max_error:.1e}")
    return model


def against_rate_code(board, name, model, source, calibration, x, labels):
    """snnTorch gets the better of two batch sizes."""
    peer, tensor = RateCoded(source, calibration), torch.tensor(x).float()
    predictions = source(torch.tensor(x)).argmax(dim=1).numpy()
    assert accuracy(model(x), predictions) == 1
    timed, wanted = tensor[:250], list(AGREEMENTS)
    for steps, scores in enumerate(peer.scores(tensor, MOST_STEPS), start=1):
        agreement = accuracy(scores, predictions)
        if agreement < wanted[0] and steps < MOST_STEPS:
            continue

        def rate_code(batch, steps=steps):
            return [list(peer.scores(part, steps)) for part in timed.split(batch)]

        ours, *theirs = race(
            lambda: model(x, threads=1), lambda: rate_code(50), lambda: rate_code(250), rounds=3
        )
        notes = (
            f"snnTorch makes {agreement:.1%} of the source's predictions, we make all; "
            f"accuracy {accuracy(scores, labels):.1%} against {(predictions == labels).mean():.1%}"
        )
        work, rival = f"{name}, per sample", f"snnTorch, {steps} steps"
        board.faster(work, ours / len(x), rival, min(theirs) / len(timed), 50, notes)
        wanted = [share for share in wanted if share > agreement]
        if not wanted:
            return


def cold_start(board, model, x):
    with tempfile.TemporaryDirectory() as folder:
        srm.save(model, Path(folder, "model.srm"))
        np.save(Path(folder, "x.npy"), x[:1])
        program = "import srm, numpy; srm.load('model.srm')(numpy.load('x.npy'))"
        commands = {
            "Python": [sys.executable, "-c", program],
            "srm run": [Path(sys.executable).with_name("srm"), "run", "model.srm", "x.npy"],
        }
        for name, command in commands.items():
            (best,) = race(lambda c=command: subprocess.check_output(c, cwd=folder), rounds=3)
            board.note(f"New process to first result, {name}", duration(best), "about 1 s")


def dense(board, train_x, train_y, test_x, labels):
    with torch.enable_grad():
        source = train_relu_network(train_x, train_y)
    x, name = np.tile(np.vstack([train_x, test_x]), (2, 1)), "784-256-128-10"
    model = against_source(board, name, source, x, (0, 1), (256, 10_000))
    against_rate_code(board, name, model, source, train_x[:1000], test_x, labels)
    one = torch.tensor(x[:1])
    ours, theirs = race(lambda: model(x[:1], threads=1), lambda: source(one))
    board.within(f"{name}, one sample", ours, "source in float64", theirs, 5)
    two, single = race(*(lambda n=n: model(x, threads=n) for n in (2, 1)))
    board.faster(f"{name}, two threads", two, "one thread", single, 1.8)
    cold_start(board, model, x)


def convolutional(board, train_x, train_y, test_x, labels):
    train_x, images = (own.reshape(-1, 1, 28, 28) for own in (train_x, test_x))
    torch.manual_seed(0)
    with torch.enable_grad():
        source = train(lenet(), train_x, train_y, epochs=5, rate=0.01)
    model = against_source(board, "LeNet", source, images, (0, 1), (32, 1000))
    against_rate_code(board, "LeNet", model, source, train_x[:1000], images, labels)
    if corpus := os.environ.get("SRM_CORPUS"):
        source = CifarResnet(Path(corpus, "models", "cifar_resnet_2b.onnx"))
        x = np.random.default_rng(0).uniform(-2, 2, (500, 3, 32, 32))
        against_source(board, "cifar_resnet_2b", source, x, (-2, 2), (32, 500))


def large(board):
    x = np.stack([resnet18.photograph(name) for name in resnet18.PHOTOGRAPHS])
    against_source(board, "ResNet-18", resnet18.pretrained(), x, resnet18.INPUT_RANGE, (1, 4))
    output = subprocess.check_output([sys.executable, "-c", RESNET_RUN], cwd=ROOT / "examples")
    elapsed, peak = map(float, output.split())
    board.note("ResNet-18, conversion", duration(elapsed), "seconds")
    board.note("ResNet-18, peak memory", f"{peak / 1e6:.2f} GB", "< 2 GB", peak < 2e6)


if __name__ == "__main__":
    mnist = digits()
    with Scoreboard("Converted models", ("torch", "snntorch")) as board, torch.no_grad():
        dense(board, *mnist)
        convolutional(board, *mnist)
        if not QUICK:
            large(board)
