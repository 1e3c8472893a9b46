"""Fine-tuning a converted model in torch, with the hardware's rounding in the loop."""

from typing import Any

from srm import Model
from srm.errors import require


def tunable(
    model: Model,
    calibration: Any,
    steps: int | None = None,
    weight_bits: int | None = None,
    jitter: float = 0.0,
) -> Any:
    """Return a converted model as a `torch.nn.Module` to fine-tune.

    With `steps` and `weight_bits`, the module rounds as `srm_hardware.quantize` will. With
    `steps`, each leaky ReLU or PReLU becomes two ReLUs, as on the chip, and is tuned as those.

    Args:
        model: A model from `convert`.
        calibration: A batch of typical inputs, which sets each neuron's range of values.
        steps: The time steps in a layer's window. By default, values are not rounded.
        weight_bits: The bits that weights are rounded to. It needs `steps`.
        jitter: The standard deviation, in steps, of noise on each spike in training mode.
            It needs `steps`.

    Returns:
        A module. `module(x)` gives the outputs before any head such as a softmax,
        `module.with_penalty(x)` adds a penalty on early spikes, and `module.to_model()` returns
        the tuned spiking model.

    Example:
        >>> import torch
        >>> from srm_converters import convert, tunable
        >>> x = torch.rand(16, 3)
        >>> module = tunable(convert(torch.nn.Linear(3, 2), input_range=(0, 1)), x, steps=8)
        >>> module(x).sum().backward()
        >>> module.to_model()(x).shape
        (16, 2)
    """
    require("torch", "torch")
    from srm_converters.tuning.module import Tunable

    return Tunable(model, calibration, steps, weight_bits, jitter)
