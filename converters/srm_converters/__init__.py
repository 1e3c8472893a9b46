"""Exact conversion of piecewise-linear PyTorch and ONNX networks to spiking models."""

from srm_converters.conversion.pipeline import convert
from srm_converters.errors import ConversionError
from srm_converters.reports import LayerReport, Report, report
from srm_converters.tuning import tunable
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
