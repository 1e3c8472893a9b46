"""Imported networks against snnTorch, Sinabs and SpikingJelly, each at its best batch size.

The networks and recordings are in SRM_CORPUS. A peer gets its frames ready-made, and we get spikes.
--quick takes 100 of the 1,100 recordings. SpikingJelly is left out unless it is installed.
"""

from harness import QUICK, Scoreboard, apart, race, seconds  # isort: skip

import importlib.util
import itertools
import os
import resource
from pathlib import Path

import nir
import numpy as np
import sinabs
import snntorch
import torch
from torch import nn

import srm
import srm_hardware as hw

CORPUS = Path(os.environ["SRM_CORPUS"])
STEPS, SENSOR = 300, (2, 34, 34)


def nmnist():
    """Return the first 300 ms of each recording, and the labels."""
    recordings, labels = [], []
    for part in ("test",) if QUICK else ("test", "train"):
        stored = dict(np.load(CORPUS / f"events/nmnist_{part}.npz"))
        for begin, end in itertools.pairwise(stored["starts"]):
            kept = stored["t"][begin:end] < 1000 * STEPS
            events = {field: stored[field][begin:end][kept] for field in "txyp"}
            recordings.append(srm.Spikes.from_events(events, SENSOR, dt=1e-3))
        labels += stored["labels"].tolist()
    return recordings, np.array(labels)


def torch_layer(node):
    if isinstance(node, nir.SumPool2d):
        return nn.AvgPool2d(2, divisor_override=1)
    if isinstance(node, nir.Flatten):
        return nn.Flatten()
    outputs, inputs, *size = node.weight.shape
    if size:
        layer = nn.Conv2d(inputs, outputs, size, tuple(node.stride), tuple(node.padding))
    else:
        layer = nn.Linear(inputs, outputs)
    layer.weight.data, layer.bias.data = torch.tensor(node.weight), torch.tensor(node.bias)
    return layer


def cnn(neurons):
    nodes = nir.read(CORPUS / "nir/cnn_sinabs.nir").nodes
    chain = [nodes[str(k)] for k in range(13)]
    return nn.Sequential(*(neurons() if isinstance(n, nir.IF) else torch_layer(n) for n in chain))


def in_sinabs(frames):
    """Return the output counts for (samples, steps, ...) frames."""
    module = cnn(lambda: sinabs.layers.IAFSqueeze(batch_size=len(frames)))
    return lambda: (
        sinabs.reset_states(module),
        module(frames.flatten(0, 1)).reshape(len(frames), STEPS, -1).sum(dim=1),
    )[1]


def step_by_step(module, reset, frames):
    steps = frames.swapaxes(0, 1).contiguous()
    return lambda: (reset(module), sum(module(step) for step in steps))[1]


def reset_snntorch(module):
    for part in module.modules():
        if hasattr(part, "reset_mem"):
            part.reset_mem()


def in_snntorch(frames):
    """Its neurons fire at most once per step, which is less work."""
    return step_by_step(cnn(lambda: snntorch.Leaky(1.0, init_hidden=True)), reset_snntorch, frames)


def in_spikingjelly(frames):
    from spikingjelly.activation_based import functional, neuron

    return step_by_step(
        cnn(lambda: neuron.IFNode(v_reset=None)).eval(), functional.reset_net, frames
    )


def frames_of(recordings):
    rasters = [own.to_raster((STEPS, *SENSOR), 1e-3).astype(np.float32) for own in recordings]
    return torch.tensor(np.stack(rasters))


def best_of(prepare, samples, sizes):
    """Return the least seconds per sample, and the batch size that gives it."""
    runs = {size: prepare(samples[:size]) for size in sizes}
    return min((race(run, rounds=1)[0] / size, size) for size, run in runs.items())


def one_step(board, name, net):
    """Time a call that has next to nothing to simulate."""
    (idle,) = race(lambda: srm.simulate(net, {"input": srm.Spikes([0], [0])}, 1e-4))
    board.note(f"{name}, a call with one step", f"{1000 * idle:.2f} ms", "< 1 ms", idle < 1e-3)


def event_camera_cnn(board):
    recordings, labels = nmnist()
    net = hw.from_nir(CORPUS / "nir/cnn_sinabs.nir", dt=1e-3)
    ours = srm.simulate_batch(net, recordings, STEPS * 1e-3)["12"]
    parts = [recordings[k : k + 10] for k in range(0, len(recordings), 10)]
    theirs = np.concatenate([in_sinabs(frames_of(part))() for part in parts])
    same = ours.argmax(axis=1) == theirs.argmax(axis=1)
    equal, right = (ours == theirs).all(axis=1), ours.argmax(axis=1) == labels
    board.note("N-MNIST, classes as in Sinabs", f"{same.sum():,} of {len(labels):,}")
    board.note("N-MNIST, all counts as in Sinabs", f"{equal.sum():,} of {len(labels):,}")
    board.note("N-MNIST, accuracy", f"{right.mean():.2%}")
    one_step(board, "N-MNIST CNN", net)
    some, frames = recordings[:64], frames_of(recordings[:64])
    cost = race(lambda: srm.simulate_batch(net, some, STEPS * 1e-3, threads=1), rounds=3)[0] / 64
    peers = {"Sinabs": in_sinabs, "snnTorch": in_snntorch}
    if importlib.util.find_spec("spikingjelly"):
        peers["SpikingJelly"] = in_spikingjelly
    for name, prepare in peers.items():
        best, size = best_of(prepare, frames, (4, 16, 64))
        board.faster("N-MNIST CNN, per recording", cost, f"{name}, batch {size}", best, 5)


def braille_in_snntorch(frames):
    nodes = nir.read(CORPUS / "nir/braille_noDelay_bias_zero.nir").nodes

    def neurons(kind, node, **options):
        decays = (1 - 1e-4 / float(tau[0]) for tau in (node.tau_syn, node.tau_mem))
        return kind(*decays, reset_mechanism="zero", init_hidden=True, **options)

    loop = neurons(snntorch.RSynaptic, nodes["lif1.lif"], linear_features=38)
    loop.recurrent = torch_layer(nodes["lif1.w_rec"])
    last = neurons(snntorch.Synaptic, nodes["lif2"])
    module = nn.Sequential(torch_layer(nodes["fc1"]), loop, torch_layer(nodes["fc2"]), last)
    return step_by_step(module, reset_snntorch, frames)


def braille(board):
    sample = np.load(CORPUS / "nir/braille_sample.npy")
    rasters = np.stack([np.roll(sample, k, axis=0) for k in range(4096)])
    recordings = [srm.Spikes.from_raster(raster, 1e-4) for raster in rasters[:1024]]
    net = hw.from_nir(CORPUS / "nir/braille_noDelay_bias_zero.nir", reset="zero next")
    cost = race(lambda: srm.simulate_batch(net, recordings, 0.0256, threads=1), rounds=3)[0] / 1024
    best, size = best_of(braille_in_snntorch, torch.tensor(rasters).float(), (256, 1024, 4096))
    board.faster("Braille, per recording", cost, f"snnTorch, batch {size}", best, 10)
    one_step(board, "Braille", net)


def large_stream():
    """Return the seconds and the peak bytes for a 1280 × 720 camera and two convolutions."""
    rng, shape = np.random.default_rng(0), (2, 720, 1280)
    first = srm.Convolution(rng.normal(0.1, 0.3, (8, 2, 5, 5)), shape, stride=2, padding=2)
    second = srm.Convolution(rng.normal(0, 0.2, (16, 8, 3, 3)), first.output_shape, 2, 1)
    cells = {
        "a": srm.Stepped(first.shape[0], 1e-3, 0.9),
        "b": srm.Stepped(second.shape[0], 1e-3, 0.9),
    }
    wires = [("in", "a", first), ("a", "b", second)]
    projections = [srm.Projection(*wire, response=srm.Delta()) for wire in wires]
    simulator = srm.Simulator(srm.Network({"in": srm.Input(first.shape[1])} | cells, projections))

    def stream():
        for spikes in srm.stream_events(CORPUS / "events/evt2.raw", shape):
            simulator.run(None, {"in": spikes}, until=spikes.times[-1], record=["b"])

    return seconds(stream), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


if __name__ == "__main__":
    duration, memory = apart(large_stream)
    with Scoreboard("Imported networks") as scores, torch.no_grad():
        event_camera_cnn(scores)
        braille(scores)
        figure = f"{memory / 1e9:.2f} GB, {duration:.2f} s"
        scores.note("A 1280 × 720 stream", figure, "< 2 GB", memory < 2e9)
