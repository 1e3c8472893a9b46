"""First spike times of feed-forward networks, for whole batches."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from srm import checks
from srm._layer import Layer
from srm.checks import Array
from srm.cluster import map_batches
from srm.errors import InputError
from srm.network import Network, as_network
from srm.parallel import Progress, run_in_chunks, wants_cuda
from srm.populations import Clock, Input, Neurons

_CHUNK_NEURONS = 1 << 18  # spike times per chunk, so that a chunk stays in the cache
_CHUNK_SAMPLES = 1024


class Plan:
    """A network prepared to fire one chunk of samples after another."""

    def __init__(self, network: Network) -> None:
        populations, incoming = network.populations, network.canonical().incoming()
        senders = {projection.source for projection in network.projections}
        self.inputs = {name: populations[name].n for name in network.names(Input)}
        self.clocks: dict[str, Array] = {}
        self.layers: dict[str, Layer] = {}
        for name in network.order():
            population = populations[name]
            if isinstance(population, Clock):
                self.clocks[name] = population.times[None]
            elif isinstance(population, Neurons):
                if name in senders and np.isfinite(population.refractory).any():
                    raise InputError(
                        f"population {name!r} can fire more than once, which first_spikes would "
                        "ignore; use srm.simulate, or refractory=inf"
                    )
                self.layers[name] = Layer(population, incoming[name], populations)
            elif not isinstance(population, Input):
                kind = type(population).__name__
                raise InputError(f"population {name!r} is {kind}, which needs srm.simulate")
        self.chunk = min(max(_CHUNK_NEURONS // network.neuron_count, 1), _CHUNK_SAMPLES)

    def fire(self, inputs: Mapping[str, Array], count: int, out: Mapping[str, Array]) -> dict:
        """Return every population's spike times. Those named in `out` are written there."""
        times = dict(inputs)
        for name, ticks in self.clocks.items():
            times[name] = ticks.repeat(count, axis=0)
        for name, layer in self.layers.items():
            times[name] = out[name] if name in out else np.empty((count, len(layer.thresholds)))
            layer.fire(times, times[name])
        return times


_plans: WeakKeyDictionary[Network, Plan] = WeakKeyDictionary()


def plan_for(network: Network) -> Plan:
    """Return the network's plan, which is kept for as long as the network lives."""
    plan = _plans.get(as_network(network))
    if plan is None:
        plan = _plans[network] = Plan(network)
    return plan


def batch_size(batches: Mapping[str, Array]) -> int:
    """Return the number of samples, which all inputs must agree on."""
    sizes = {name: len(batch) for name, batch in batches.items()}
    if len(set(sizes.values())) > 1:
        raise InputError(f"the inputs differ in their number of samples: {sizes}")
    return next(iter(sizes.values()), 1)


def first_spikes(
    network: Network,
    inputs: Mapping[str, Any],
    threads: int | None = None,
    *,
    record: Iterable[str] | None = None,
    device: str | None = None,
    executor: Any = None,
    progress: Progress | None = None,
) -> dict[str, Array]:
    """Return the exact time of each neuron's first spike, or inf if it never fires.

    `inputs` maps each `Input` population to spike times of shape (batch, n), with inf for no
    spike. Times of shape (n,) are one sample, and give results without a batch axis. The result
    has the populations named in `record`, by default all. `threads` defaults to every core.
    `device="cuda"` or CUDA tensors use a GPU; `executor` spreads the samples over other machines.
    """
    plan = plan_for(network)
    if not isinstance(inputs, Mapping) or set(inputs) != set(plan.inputs):
        raise InputError(f"inputs must be a dict with spike times for {list(plan.inputs)}")
    on_gpu = wants_cuda(device, inputs, executor)
    given = {name: _as_times(inputs[name], name, n, on_gpu) for name, n in plan.inputs.items()}
    batches = {name: times if times.ndim == 2 else times[None] for name, times in given.items()}
    count = batch_size(batches)
    names = network.populations if record is None else checks.names(record)
    sizes = {name: network.population(name).n for name in names}
    checks.memory(
        8 * count * sum(sizes[n] for n in sizes if n in plan.layers), "the recorded times"
    )
    if on_gpu:
        result = dict(zip(sizes, _on_gpu(network, batches, list(sizes), progress), strict=True))
    elif executor is not None and count:
        parts = map_batches(partial(_part, network, sizes), batches, count, executor, progress)
        result = dict(zip(sizes, parts, strict=True))
    else:
        result = _on_threads(plan, batches, sizes, threads, progress)
    if given and all(times.ndim == 1 for times in given.values()):
        return {name: times[0] for name, times in result.items()}
    return result


def _on_threads(
    plan: Plan,
    batches: Mapping[str, Array],
    sizes: Mapping[str, int],
    threads: int | None,
    progress: Progress | None,
    first: int = 0,
) -> dict[str, Array]:
    count = batch_size(batches)
    out = {name: np.empty((count, n)) for name, n in sizes.items() if name in plan.layers}

    def work(rows: slice) -> None:
        chunk = {
            name: _checked(batch[rows], first + rows.start, name) for name, batch in batches.items()
        }
        plan.fire(chunk, rows.stop - rows.start, {name: out[name][rows] for name in out})

    run_in_chunks(work, count, plan.chunk, threads, progress)
    known = {**batches, **plan.clocks}
    return {
        name: out[name] if name in out else np.broadcast_to(known[name], (count, n))
        for name, n in sizes.items()
    }


def _part(network: Network, sizes: Mapping[str, int], task: tuple[int, Any]) -> list[Array]:
    return list(_on_threads(plan_for(network), task[1], sizes, 1, None, task[0]).values())


def _on_gpu(
    network: Network, batches: Mapping[str, Any], names: list[str], progress: Progress | None
) -> list[Any]:
    from srm._gpu import run

    coding = 0.0, 1.0, -np.finfo(np.float64).max, np.inf
    inputs = {name: (batch, coding) for name, batch in batches.items()}
    results, faulty = run(network, inputs, [(name, 0.0, 1.0) for name in names], {}, progress)
    if faulty is not None:  # the CPU's check names the cause
        for name, batch in batches.items():
            _checked(checks.real_array(batch[faulty][None], name), faulty, name)
    return results


def _as_times(values: Any, name: str, n: int, on_gpu: bool) -> Array:
    times = checks.stays(values, f"the spike times of {name!r}", on_gpu)
    if times.ndim not in (1, 2) or times.shape[-1] != n:
        raise InputError(
            f"the spike times of {name!r} must have shape (batch, {n}), not {times.shape}"
        )
    return times


def _checked(chunk: Array, first: int, name: str) -> Array:
    times = checks.for_kernels(chunk)
    if not times.min() > -np.inf:
        sample, neuron = np.argwhere(~(times > -np.inf))[0]
        raise InputError(
            f"the spike time of {name!r} neuron {neuron} in sample {first + sample} is "
            f"{times[sample, neuron]}; use a finite time, or inf for no spike"
        )
    return times
