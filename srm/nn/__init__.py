"""PyTorch layers of single-spike neurons, with exact gradients. A time of inf is no spike."""

from srm.errors import require

require("torch", "torch")

from srm.nn.coding import FirstSpikeScores, LatencyEncoder, first_spike_loss  # noqa: E402
from srm.nn.export import to_model  # noqa: E402
from srm.nn.layers import SpikingConv2d, SpikingLinear, silence_penalty  # noqa: E402

__all__ = [
    "FirstSpikeScores",
    "LatencyEncoder",
    "SpikingConv2d",
    "SpikingLinear",
    "first_spike_loss",
    "silence_penalty",
    "to_model",
]
