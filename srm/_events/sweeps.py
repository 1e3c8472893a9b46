"""Many simulations of one network: over seeds, parameters and inputs."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from srm._events.runs import Run
from srm._events.simulator import simulate
from srm._network.network import Network, as_network
from srm.errors import InputError
from srm.support.parallel import Progress, map_tasks


def simulate_many(
    network: Network,
    variants: Iterable[Mapping[str, Any]],
    threads: int | None = None,
    *,
    executor: Any = None,
    progress: Progress | None = None,
    **shared: Any,
) -> list[Run]:
    """Simulate one network many times, with other seeds, parameters or inputs.

    Args:
        network: The network.
        variants: A dict for each run, with arguments of `simulate`. It may also have `parameters`,
            as {population: {name: value}}, and `change`, a function from the network to another.
        threads: How many runs to make at a time, each on one thread; by default, one per core.
        executor: A Dask client or an `Executor`, to spread the runs over.
        progress: A function that is called with the share done.
        **shared: Arguments of `simulate` for all runs.

    Returns:
        A `Run` for each variant.

    Example:
        >>> net = srm.Network({"cell": srm.LIF(1, tau=10)})
        >>> variants = [{"currents": {"cell": current}} for current in (1.5, 3)]
        >>> [len(run.spikes["cell"]) for run in srm.simulate_many(net, variants, duration=100)]
        [9, 24]
    """
    variants = list(variants)
    if not all(isinstance(variant, Mapping) for variant in variants):
        raise InputError("each variant must be a dict, such as {'seed': 1}")
    if any("threads" in variant for variant in variants):
        raise InputError("each variant runs on one thread; give threads to simulate_many itself")
    work = partial(_simulate, as_network(network), shared)
    runs = map_tasks(work, variants, len(variants), threads, executor, progress)
    return [
        replace(run, network=_varied(network, own)) for run, own in zip(runs, variants, strict=True)
    ]


def _varied(network: Network, variant: Mapping[str, Any]) -> Network:
    for name, parameters in variant.get("parameters", {}).items():
        network = network.with_population(name, **parameters)
    return variant["change"](network) if "change" in variant else network


def _simulate(network: Network, shared: dict[str, Any], variant: Mapping[str, Any]) -> Run:
    own = {key: value for key, value in variant.items() if key not in ("parameters", "change")}
    run = simulate(_varied(network, variant), threads=1, **shared | own)
    return replace(run, network=None)  # type: ignore[arg-type]  # so that it is not sent back
