"""Converted models against their source in float64, and against snnTorch's rate code."""

from harness import Scoreboard, duration, race  # isort: skip

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from onnx import load, numpy_helper
from peers import rate_coded
from torch import nn

import srm
from srm_cli.demo import digits, train_relu_network
from srm_converters import convert, verify

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "examples"))
import resnet18  # noqa: E402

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


def against_rate_code(board, name, model, source, x):
    peer, few = rate_coded(source, steps=128), torch.tensor(x[:250]).float()
    ours, theirs = race(lambda: model(x, threads=1), lambda: peer(few), rounds=3)
    board.faster(f"{name}, per sample", ours / len(x), "snnTorch, 128 steps", theirs / len(few), 50)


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


def dense(board):
    train_x, train_y, test_x, _ = digits()
    with torch.enable_grad():
        source = train_relu_network(train_x, train_y)
    x, name = np.tile(np.vstack([train_x, test_x]), (2, 1)), "784-256-128-10"
    model = against_source(board, name, source, x, (0, 1), (256, 10_000))
    against_rate_code(board, name, model, source, x)
    one = torch.tensor(x[:1])
    ours, theirs = race(lambda: model(x[:1], threads=1), lambda: source(one))
    board.within(f"{name}, one sample", ours, "source in float64", theirs, 5)
    two, single = race(*(lambda n=n: model(x, threads=n) for n in (2, 1)))
    board.faster(f"{name}, two threads", two, "one thread", single, 1.8)
    cold_start(board, model, x)
    return x


def convolutional(board, images):
    source = lenet()
    model = against_source(board, "LeNet", source, images, (0, 1), (32, 1000))
    against_rate_code(board, "LeNet", model, source, images)
    if corpus := os.environ.get("SRM_CORPUS"):
        source = CifarResnet(Path(corpus, "models", "cifar_resnet_2b.onnx"))
        x = np.random.default_rng(0).uniform(-2, 2, (500, 3, 32, 32))
        against_source(board, "cifar_resnet_2b", source, x, (-2, 2), (32, 500))
    x = np.stack([resnet18.photograph(name) for name in resnet18.PHOTOGRAPHS])
    against_source(board, "ResNet-18", resnet18.pretrained(), x, resnet18.INPUT_RANGE, (1, 4))
    output = subprocess.check_output([sys.executable, "-c", RESNET_RUN], cwd=ROOT / "examples")
    elapsed, peak = map(float, output.split())
    board.note("ResNet-18, conversion", duration(elapsed), "seconds")
    board.note("ResNet-18, peak memory", f"{peak / 1e6:.2f} GB", "< 2 GB", peak < 2e6)


if __name__ == "__main__":
    with Scoreboard("Converted models") as board, torch.no_grad():
        x = dense(board)
        convolutional(board, x[:1000].reshape(-1, 1, 28, 28))
