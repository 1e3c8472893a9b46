"""Exact conversion of piecewise-linear PyTorch and ONNX networks to spiking models."""

from typing import Any

from srm import Model
from srm.errors import require
from srm_converters.conversion import convert
from srm_converters.reports import LayerReport, Report, report
from srm_converters.tracing import ConversionError
from srm_converters.verification import Verification, verify

__all__ = [
    "ConversionError",
    "LayerReport",
    "Report",
    "Verification",
    "convert",
    "report",
    "tunable",
    "verify",
]


def tunable(
    model: Model,
    calibration: Any,
    steps: int | None = None,
    weight_bits: int | None = None,
    jitter: float = 0.0,
) -> Any:
    """Return a converted model as a `torch.nn.Module` to fine-tune. Its `to_model()` goes back.

    With `steps` and `weight_bits` it rounds as `srm_hardware.quantize` will, and in training mode
    each spike moves by noise of `jitter` steps.
    """
    require("torch", "torch")
    from srm_converters.tuning import Tunable

    return Tunable(model, calibration, steps, weight_bits, jitter)
