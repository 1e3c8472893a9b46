"""Seeded random torch modules, built from every operation that converts."""

import torch
from torch import nn
from torch.nn import functional as F


def pick(rng, *options):
    return options[rng.integers(len(options))]


def convolution(rng, x):
    channels, axes = x.shape[1], x.ndim - 2
    groups = pick(rng, 1, 1, channels)
    kind = pick(rng, "Conv", "Conv", "ConvTranspose")
    extra = {"padding_mode": pick(rng, "zeros", "replicate", "circular")} if kind == "Conv" else {}
    stride = rng.integers(1, 3, axes).tolist()
    if kind != "Conv":
        extra["output_padding"] = [int(rng.integers(s)) for s in stride]
    return getattr(nn, f"{kind}{axes}d")(
        channels,
        groups * int(rng.integers(1, 4)),
        rng.integers(1, 4, axes).tolist(),
        stride=stride,
        padding=rng.integers(0, 3, axes).tolist(),
        dilation=rng.integers(1, 3, axes).tolist(),
        groups=groups,
        bias=pick(rng, True, False),
        **extra,
    )


def batch_norm(rng, x):
    layer = getattr(nn, f"BatchNorm{x.ndim - 2}d")(x.shape[1])
    for tensor in (layer.weight, layer.bias, layer.running_mean):
        nn.init.normal_(tensor)
    layer.running_var.uniform_(0.5, 2)
    return layer


def pooling(rng, x):
    axes, kind = x.ndim - 2, pick(rng, "Max", "Avg")
    if rng.random() < 0.3:
        return getattr(nn, f"Adaptive{kind}Pool{axes}d")(rng.integers(1, 4, axes).tolist())
    extra = (
        {"dilation": pick(rng, 1, 2)}
        if kind == "Max"
        else {"count_include_pad": pick(rng, True, False)}
    )
    return getattr(nn, f"{kind}Pool{axes}d")(
        pick(rng, 2, 3), pick(rng, 1, 2), pick(rng, 0, 1), ceil_mode=pick(rng, True, False), **extra
    )


def activation(rng, x):
    learned = nn.PReLU(x.shape[1])
    nn.init.uniform_(learned.weight, *pick(rng, (0.1, 0.9), (-1, 2)))
    return pick(
        rng,
        *(nn.ReLU(), F.relu, nn.LeakyReLU(0.125), learned, nn.ReLU6(), torch.abs, nn.Dropout()),
        lambda x: x.clamp(-0.25, 0.5),
        lambda x: x.clamp(max=0.25),
    )


def movement(rng, x):
    pads = rng.integers(0, 3, 2 * (x.ndim - 2)).tolist()
    factors = torch.randn(x.shape[pick(rng, 1, -1) :])
    return pick(
        rng,
        lambda x: F.pad(x, pads),
        lambda x: F.pad(x, pads, value=0.5),
        lambda x: x.transpose(1, -1),
        lambda x: x.reshape(x.size(0), x.size(2), x.size(1), *x.shape[3:]),
        lambda x: x[..., ::2],
        lambda x: x[:, 1:],
        lambda x: x.flip(-1),
        lambda x: F.interpolate(x, scale_factor=2),
        lambda x: 1.5 - x * factors.to(x.dtype) / 2,
        lambda x: x.mean(dim=1, keepdim=True),
        lambda x: x.amax(dim=-1, keepdim=True),
        nn.Linear(x.shape[-1], 3),
    )


JOINS = [torch.add, torch.sub, torch.maximum, torch.minimum, lambda a, b: torch.cat([a, b], 1)]


class RandomGraph(nn.Module):
    """Each step reads the last value, and a join also reads an earlier one of the same shape."""

    def __init__(self, rng, shape, length):
        super().__init__()
        torch.manual_seed(int(rng.integers(2**31)))
        self.layers, self.steps = nn.ModuleList(), []
        values = [torch.randn(2, *shape)]
        while len(self.steps) < length:
            x = values[-1]
            twins = [k for k, v in enumerate(values[:-1]) if v.shape == x.shape]
            if twins and rng.random() < 0.5:
                step, reads = pick(rng, *JOINS), [-1, pick(rng, *twins)]
            else:
                make = pick(rng, convolution, batch_norm, pooling, activation, activation, movement)
                step, reads = make(rng, x), [-1]
            step = step.eval() if isinstance(step, nn.Module) else step
            try:
                y = step(*(values[k] for k in reads))
            except RuntimeError:  # such as a kernel larger than its input
                continue
            if 0 < y.numel() < 2000 and y.isfinite().all():
                self.layers.append(step if isinstance(step, nn.Module) else nn.Identity())
                self.steps.append((None if isinstance(step, nn.Module) else step, reads))
                values.append(y)

    def forward(self, x):
        values = [x]
        for layer, (function, reads) in zip(self.layers, self.steps, strict=True):
            values.append((function or layer)(*(values[k] for k in reads)))
        return values[-1] + 1
