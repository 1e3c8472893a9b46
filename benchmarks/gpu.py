"""The CUDA path against PyTorch on the same card. It needs an NVIDIA GPU."""

from harness import Scoreboard, race  # isort: skip

import torch
from peers import sort_and_cumsum
from torch import nn

from srm.nn import SpikingLinear
from srm_converters import convert


def waited(work):
    return lambda: (work(), torch.cuda.synchronize())


with Scoreboard(torch.cuda.get_device_name(), ("torch",)) as board, torch.no_grad():
    layer, times = SpikingLinear(784, 512).cuda(), torch.rand(256, 784, device="cuda")
    peer = waited(lambda: sort_and_cumsum(times, layer.weight, layer.threshold))
    ours, theirs = race(waited(lambda: layer(times)), peer)
    board.faster("784 to 512, batch 256", ours, "sort and cumsum", theirs, 20)

    source = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10)).double()
    model, x = convert(source, input_range=(0, 1)), torch.rand(10_000, 784).double().cuda()
    source.cuda()
    ours, theirs = race(waited(lambda: model(x)), waited(lambda: source(x)))
    board.within("converted MLP", ours, "its source", theirs, 2)
