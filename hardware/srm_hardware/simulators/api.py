"""The public functions of the simulators. Each imports its simulator on first use."""

from collections.abc import Mapping
from typing import Any

import srm
from srm._network.network import as_network
from srm.errors import require
from srm.support import checks


def to_brian2(
    network: srm.Network, inputs: Mapping[str, Any] | None = None, dt: float = 0.1
) -> Any:
    """Return a `brian2.Network`, reading times as ms. After `run`, `spikes()` has the result."""
    require("brian2", "brian2")
    from srm_hardware.simulators.brian import BrianNetwork

    dt = checks.number(dt, "dt, in ms,", "finite and > 0")
    return BrianNetwork(as_network(network).canonical(), inputs, dt)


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
    from srm_hardware.simulators.nest_simulator import NestNetwork

    if resolution is not None:
        resolution = checks.number(resolution, "resolution, in ms,", "finite and > 0")
    threads = checks.integer(threads, "threads")
    return NestNetwork(as_network(network).canonical(), inputs, resolution, threads)
