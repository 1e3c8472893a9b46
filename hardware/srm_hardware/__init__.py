"""Export to other simulators and to neuromorphic hardware. A target is imported on first use."""

from srm_hardware.errors import (
    ExportError,
    FidelityError,
    FidelityWarning,
    OverflowWarning,
    ResetWarning,
    RoundingWarning,
)
from srm_hardware.exchange.api import to_nir, to_snntorch
from srm_hardware.exchange.reading.api import from_nir
from srm_hardware.exchange.reading.verification import verify_import
from srm_hardware.lowering.quantization import quantize
from srm_hardware.programs.program import Program
from srm_hardware.reports.deployment import report
from srm_hardware.reports.sweeps import sweep
from srm_hardware.simulators.api import to_brian2, to_nest
from srm_hardware.targets.api import to_lava, to_netx

__all__ = [
    "ExportError",
    "FidelityError",
    "FidelityWarning",
    "OverflowWarning",
    "Program",
    "ResetWarning",
    "RoundingWarning",
    "from_nir",
    "quantize",
    "report",
    "sweep",
    "to_brian2",
    "to_lava",
    "to_nest",
    "to_netx",
    "to_nir",
    "to_snntorch",
    "verify_import",
]
