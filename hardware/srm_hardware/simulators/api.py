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
    """Return a `brian2.Network`, reading times as ms. After `run`, `spikes()` has the result.

    Args:
        network: The network to rebuild.
        inputs: The spikes of each `Input`, by name.
        dt: Brian2's step, in ms.

    Returns:
        The network, with `groups` and `monitors` by population, and `notes` on what differs.

    Example:
        >>> import srm_hardware as hw
        >>> net = srm.Network({"cell": srm.LIF(1, tau=10, rest=2, reset=0, refractory=1)})
        >>> list(hw.to_brian2(net).groups)
        ['cell']
    """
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

    Args:
        network: The network to rebuild.
        inputs: The spikes of each `Input`, by name.
        resolution: NEST's step, in ms.
        threads: How many threads to use.

    Returns:
        The export, with `nodes` and `recorders` by population, and `notes` on what differs.

    Example:
        >>> import srm_hardware as hw
        >>> net = srm.Network({"cell": srm.LIF(1, tau=10, rest=2, reset=0, refractory=1)})
        >>> export = hw.to_nest(net)  # doctest: +SKIP
        >>> spikes = export.run(100)  # doctest: +SKIP
    """
    require("nest", "nest")
    from srm_hardware.simulators.nest_simulator import NestNetwork

    if resolution is not None:
        resolution = checks.number(resolution, "resolution, in ms,", "finite and > 0")
    threads = checks.integer(threads, "threads")
    return NestNetwork(as_network(network).canonical(), inputs, resolution, threads)
