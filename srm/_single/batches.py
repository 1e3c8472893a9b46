"""`first_spikes`: checking a batch, and sending it to threads, a cluster or a GPU."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from srm._network.network import Network
from srm._single.plan import Plan, Readout, TimeCode, plan_for
from srm.errors import InputError
from srm.support import checks
from srm.support.checks import Array, batch_size
from srm.support.parallel import Progress, map_batches, run_in_chunks, wants_cuda
from srm.support.rounding import MAX_MAGNITUDE, first_unusable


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
    """Find each neuron's first spike exactly, for a whole batch of inputs.

    Args:
        network: A feed-forward network of `Input`, `Clock` and `Neurons`.
        inputs: For each `Input`, (batch, n) spike times with inf for no spike. Times of shape (n,)
            are one sample, and give results without a batch axis.
        threads: How many to use; by default, every core.
        record: The names of the populations to return; by default, all.
        device: "cuda" runs on a GPU, as CUDA tensors do by themselves.
        executor: A Dask client or an `Executor`, to spread the samples over.
        progress: A function that is called with the share done.

    Returns:
        By population, (batch, n) spike times, with inf for a neuron that never fires.

    Example:
        >>> populations = {"in": srm.Input(2), "out": srm.Neurons(1, threshold=1)}
        >>> net = srm.Network(populations, [srm.Projection("in", "out", [[1, 1]])])
        >>> srm.first_spikes(net, {"in": [[0, 0.5], [0, np.inf]]})["out"].tolist()
        [[0.75], [1.0]]
    """
    plan = plan_for(network)
    if not isinstance(inputs, Mapping) or set(inputs) != set(plan.inputs):
        raise InputError(f"inputs must be a dict with spike times for {list(plan.inputs)}")
    on_gpu = wants_cuda(device, inputs, executor, threads)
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
    from srm._single.cuda_plan import run

    codes = dict.fromkeys(batches, TimeCode(0.0, 1.0, -MAX_MAGNITUDE, np.inf))
    results, faulty = run(network, batches, codes, list(map(Readout, names)), {}, progress)
    if faulty is not None:  # the CPU's check names the cause
        for name, batch in batches.items():
            _checked(checks.real_array(batch[faulty][None], name), faulty, name)
    return results


def _as_times(values: Any, name: str, n: int, on_gpu: bool) -> Array:
    times = checks.array_or_cuda_tensor(values, f"the spike times of {name!r}", on_gpu)
    if isinstance(times, np.ndarray):
        checks.times(times, f"the spike times of {name!r}")
    if times.ndim not in (1, 2) or times.shape[-1] != n:
        raise InputError(
            f"the spike times of {name!r} must have shape (batch, {n}), not {times.shape}"
        )
    return times


def _checked(chunk: Array, first: int, name: str) -> Array:
    times = checks.for_kernels(chunk)
    if (place := first_unusable(times.reshape(-1))) >= 0:
        sample, neuron = divmod(place, times.shape[1])
        raise InputError(
            f"the spike time of {name!r} neuron {neuron} in sample {first + sample} is "
            f"{times[sample, neuron]}; use a time within ±{MAX_MAGNITUDE:g}, or inf for no spike"
        )
    return times
