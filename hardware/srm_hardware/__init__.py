"""Export to other simulators and to neuromorphic hardware. A target is imported on first use."""

from collections.abc import Mapping
from typing import Any

import srm
from srm.errors import require
from srm.network import as_network
from srm_hardware.peers import ExportError, RoundingWarning

__all__ = ["ExportError", "RoundingWarning", "to_brian2", "to_nest"]


def to_brian2(
    network: srm.Network, inputs: Mapping[str, Any] | None = None, dt: float = 0.1
) -> Any:
    """Return a `brian2.Network`, reading times as ms. After `run`, `spikes()` has the result."""
    require("brian2", "brian2")
    from srm_hardware.brian import BrianNetwork

    return BrianNetwork(as_network(network), inputs, srm.checks.number(dt, "dt", "finite and > 0"))


def to_nest(
    network: srm.Network,
    inputs: Mapping[str, Any] | None = None,
    resolution: float | None = None,
    threads: int = 1,
) -> Any:
    """Reset NEST's kernel and build the network there, reading times as ms.

    The result's `run(duration)` returns the spikes. The default `resolution` is the longest that
    rounds nothing.
    """
    require("nest", "nest")
    from srm_hardware.nest_simulator import NestNetwork

    return NestNetwork(as_network(network), inputs, resolution, threads)
