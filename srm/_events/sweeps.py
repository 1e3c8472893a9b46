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
    """Return a run for each variant, each simulated on one thread, here or by an `executor`.

    A variant is a dict of arguments of `simulate`, which add to the `shared` ones. It may also
    have `parameters`, as {population: {name: value}}, and `change`, a function of the network.
    """
    variants = list(variants)
    if not all(isinstance(variant, Mapping) for variant in variants):
        raise InputError("each variant must be a dict, such as {'seed': 1}")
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
