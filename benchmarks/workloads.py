"""The rows of features.py, on shapes that nothing is tuned for.

A row takes a size, a generator and a folder. It returns the work, and perhaps a peer's: PyTorch's
sort and cumsum for a layer, and the source in float64 for a converted network.
"""

import itertools
import sys

import numpy as np
import torch
from peers import sort_and_cumsum
from torch import nn

import srm
import srm_hardware as hw
from srm import connect, explain
from srm_converters import convert, tunable, verify

sys.path.append(f"{sys.path[0]}/../tests/helpers")
from layered import spiking


def count(usual, size):
    return max(round(usual * size), 1)


def layer(inputs, outputs, batch, times=lambda x: x, delays=False, response=None):
    def row(size, rng, _):
        weights = rng.normal(2 / inputs, inputs**-0.5, (outputs, inputs))
        lags = rng.random(weights.shape) if delays else 0.0
        synapses = srm.Projection("in", "out", weights, lags, response or srm.Linear())
        net = srm.Network({"in": srm.Input(inputs), "out": srm.Neurons(outputs, 0.3)}, [synapses])
        x = times(rng.random((count(batch, size), inputs)))
        given = [torch.tensor(np.array(own, float)) for own in (x.clip(0, 1e9), weights, 0.3, lags)]
        rivals = [] if response else [lambda: sort_and_cumsum(*given[: 3 + delays])]
        return lambda: srm.first_spikes(net, {"in": x}, 1, record="out"), *rivals

    return row


def one_sample(size, rng, _):
    net, x = spiking([(rng.random((count(300, size), 300)), 0.0, 1.0)]), rng.random(300)
    return lambda: srm.first_spikes(net, {"0": x}, 1)


def deep(size, rng, _):
    net = spiking([(rng.normal(1 / 17, 0.2, (17, 17)) + 0.02, 0.0, 1.0) for _ in range(100)])
    x = rng.random((count(300, size), 17))
    return lambda: srm.first_spikes(net, {"0": x}, 1, record="100")


def very_sparse(size, rng, _):
    n = count(50_000, size)
    synapses = srm.Projection("in", "out", connect.fixed_in_degree(n, n, 3, seed=0))
    net, x = (
        srm.Network({"in": srm.Input(n), "out": srm.Neurons(n, 0.3)}, [synapses]),
        rng.random((8, n)),
    )
    return lambda: srm.first_spikes(net, {"in": x}, 1, record="out")


def mlp(*widths):
    pairs = itertools.pairwise(widths)
    return nn.Sequential(*(part for pair in pairs for part in (nn.Linear(*pair), nn.ReLU())))[:-1]


def depthwise():
    convolutions = [nn.Conv2d(3, 21, 3), nn.Conv2d(21, 21, 3, groups=21), nn.Conv2d(21, 5, 1)]
    return nn.Sequential(*(part for own in convolutions for part in (own, nn.ReLU())))


def pooled():
    return nn.Sequential(nn.Conv2d(3, 7, 5), nn.LeakyReLU(), nn.MaxPool2d(3), nn.Conv2d(7, 5, 3))


def converted(make, shape, batch, construction="compact"):
    def row(size, rng, _):
        source, x = make().double(), rng.random((count(batch, size), *shape))
        model = convert(source, shape, (0, 1), construction=construction)
        tensor = torch.tensor(x)
        return lambda: model(x, 1), torch.no_grad()(lambda: source(tensor))

    return row


def recurrent(n, rng, delays=1.0, tau=20.0, eta=None, noise=False):
    weights = connect.fixed_in_degree(
        n, n, min(50, n), lambda r, k: r.normal(-0.05, 0.1, k), seed=0
    )
    delays = (
        connect.on_synapses(weights, rng.uniform(*delays, weights.nnz))
        if np.ndim(delays)
        else delays
    )
    cells = srm.Neurons(n, 1, 2, eta) if eta else srm.LIF(n, tau, 1.1, 1, 0, 2, rng.random(n))
    groups, projections = (
        {"cells": cells},
        [srm.Projection("cells", "cells", weights, delays, srm.Exponential(5))],
    )
    if eta or noise:
        groups["noise"] = srm.Poisson(n, 0.2)
        projections.append(
            srm.Projection("noise", "cells", connect.one_to_one(n, 0.4), 1.0, srm.Alpha(2))
        )
    return srm.Network(groups, projections)


def simulation(varied=False, **settings):
    def row(size, rng, _):
        n = count(2000, size)
        net = recurrent(n, rng, tau=rng.uniform(15, 25, n) if varied else 20.0, **settings)
        return lambda: srm.simulate(net, duration=200, threads=1)

    return row


def chunks(size, rng, _):
    simulator = srm.Simulator(recurrent(100, rng), threads=1)
    return lambda: [simulator.run(1) for _ in range(count(300, size))]


def checkpoint(size, rng, folder):
    simulator = srm.Simulator(recurrent(count(5000, size), rng), threads=1)
    return lambda: (simulator.save(folder / "state"), srm.Simulator.load(folder / "state"))


def with_model(action):
    """A 101-n-10 network, its model, its program, and 200 samples."""

    def row(size, rng, folder):
        source, x = mlp(101, count(300, size), 10), rng.random((200, 101))
        model = convert(source, input_range=(0, 1))
        given = {"source": source, "model": model, "x": x, "path": folder / "file"}
        given["program"] = hw.quantize(model, x, 16)
        return lambda: action(**given)

    return row


def training(make, shape, batch):
    def row(size, rng, _):
        module, x = make(), torch.rand(count(batch, size), *shape, requires_grad=True)
        return lambda: module(x).clamp(max=9).sum().backward()

    return row


def regions(action, dimensions=2, is_spiking=False, width=30):
    """The number of regions grows about as the size."""

    def row(size, rng, _):
        torch.manual_seed(0)
        n = max(round(width * size ** (1 / dimensions)), 2)
        if is_spiking:
            thing = spiking([(rng.uniform(0.2, 1, (n, 3)), rng.random((n, 3)), 0.3)])
        else:
            thing = convert(mlp(dimensions, n, n, 2), input_range=(-1, 1))
        return lambda: action(thing, (-1, 1))

    return row


def explanation(size, rng, _):
    n = count(300, size)
    module, x = nn.Sequential(srm.nn.SpikingLinear(n, 30), srm.nn.FirstSpikeScores()), rng.random(n)
    return lambda: explain.distortion_curve(module, x, explain.rate_distortion(module, x, steps=30))


def counted(thing, box):
    return srm.count_regions(thing, box, 1)


FEATURES = {
    "layer 1 wide": layer(501, 1, 2000),
    "layer 3 wide": layer(3, 3, 100_000),
    "layer of odd widths": layer(77, 131, 500),
    "layer, mostly silent": layer(501, 131, 100, lambda x: np.where(x < 0.03, 30 * x, np.inf)),
    "layer, all ties": layer(501, 131, 100, np.zeros_like),
    "layer, float32 and strided": layer(77, 131, 500, lambda x: np.asfortranarray(x, np.float32)),
    "layer, synapse delays": layer(77, 131, 200, delays=True),
    "layer, alpha response": layer(77, 131, 20, response=srm.Alpha(1)),
    "layer, one sample": one_sample,
    "100 layers": deep,
    "very sparse layer": very_sparse,
    "model, 3 wide": converted(lambda: mlp(3, 3, 3, 1), (3,), 100_000),
    "model, 100 layers": converted(lambda: mlp(*[17] * 101), (17,), 500),
    "model, sfk": converted(lambda: mlp(101, 203, 57, 3), (101,), 2000, "sfk"),
    "model, depthwise": converted(depthwise, (3, 23, 23), 50),
    "model, leaky and pooled": converted(pooled, (3, 31, 31), 50),
    "model, sfk and pooled": converted(pooled, (3, 31, 31), 20, "sfk"),
    "convert": with_model(lambda source, **_: convert(source, input_range=(0, 1))),
    "verify": with_model(lambda model, source, x, **_: verify(model, source, x)),
    "save and load": with_model(lambda model, path, **_: (srm.save(model, path), srm.load(path))),
    "simulate": simulation(),
    "simulate, zero delays": simulation(delays=0.0),
    "simulate, delays from 0 to 5": simulation(delays=(0, 5)),
    "simulate, per-neuron tau": simulation(varied=True),
    "simulate, Poisson": simulation(noise=True),
    "simulate, after-spike kernel": simulation(eta=-2 * srm.Exponential(10)),
    "simulate, short chunks": chunks,
    "checkpoint": checkpoint,
    "connect": lambda size, *_: (
        lambda: connect.by_probability(count(10_000, size), 5000, 0.02, seed=0)
    ),
    "quantize": with_model(lambda model, x, **_: hw.quantize(model, x, 64)),
    "quantize, searching": with_model(lambda model, x, **_: hw.quantize(model, x, tolerance=0.5)),
    "emulate": with_model(lambda program, x, **_: program(x, 1)),
    "report": with_model(lambda program, model, x, **_: hw.report(program, model, x, 1)),
    "to_lava": with_model(lambda program, path, **_: hw.to_lava(program, path)),
    "to_netx": with_model(lambda program, path, **_: hw.to_netx(program, path)),
    "to_nir, from_nir": with_model(
        lambda program, path, **_: (hw.to_nir(program, path), hw.from_nir(path))
    ),
    "to_snntorch": with_model(lambda program, **_: hw.to_snntorch(program)),
    "tunable": with_model(lambda model, x, **_: tunable(model, x, 8, 4)(x).sum().backward()),
    "train, odd widths": training(lambda: srm.nn.SpikingLinear(77, 131), (77,), 256),
    "train, depthwise": training(
        lambda: srm.nn.SpikingConv2d(16, 16, 3, groups=16), (16, 13, 13), 32
    ),
    "explain": explanation,
    "regions, ReLU in 2-D": regions(counted, width=100),
    "regions, ReLU in 6-D": regions(counted, 6, width=10),
    "regions, spiking": regions(counted, is_spiking=True),
    "regions, listed": regions(lambda *given: sum(1 for _ in srm.regions.iter_regions(*given))),
    "regions, Lipschitz": regions(srm.regions.lipschitz_constant),
}


def command(line):
    """A command on a 101-300-10 model, 2,000 samples, and a recurrent network."""

    def row(size, rng, folder):
        source, x = mlp(101, 300, 10), rng.random((count(2000, size), 101))
        torch.onnx.export(source, torch.zeros(1, 101), folder / "net.onnx", dynamo=False)
        srm.save(convert(source, input_range=(0, 1)), folder / "model.srm")
        srm.save(recurrent(count(2000, size), rng), folder / "cells.srm")
        np.save(folder / "x.npy", x), np.save(folder / "plane.npy", x[:3])
        np.savetxt(folder / "x.csv", x, "%.6f", ",")
        return line.format(reach=size**0.5)

    return row


COMMANDS = {
    f"srm {line.split()[0]}{', CSV' * ('x.csv' in line)}": command(line)
    for line in (
        "convert net.onnx --calibration x.npy --steps 64 --force",
        "verify model.srm net.onnx x.npy",
        "run model.srm x.npy -o y.npy --force",
        "run model.srm x.csv -o y.csv --force",
        "info model.srm x.npy",
        "simulate cells.srm --duration 200 -o spikes.csv --force",
        "export model.srm --to lava --calibration x.npy --steps 64 --force",
        "report model.srm x.npy --steps 64 --no-compare",
        "regions model.srm --through plane.npy --box 0 {reach}",
    )
}
