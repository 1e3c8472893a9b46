"""The changing part of a machine as plain arrays, which do not depend on the number of threads.

Nothing in a snapshot is an address: restoring checks each value and rebuilds the queues.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from srm import checks
from srm._engine.events import tables
from srm._engine.events.tournament import enter_all
from srm._events.machine import Machine, Train
from srm.checks import Array
from srm.errors import InputError

_CELL_FIELDS = ("deadline", "drive", "anchor", "free_at", "burst_start", "burst", "task")
_PART_FIELDS = ("origin", "end", "level")
_COUNTS = ("passes", "predictions", "spikes", "arrivals")


def _owned(machine: Machine, number: int) -> tuple[Array, Array]:
    """Return the cell and the item of each of a worker's leaves."""
    parts, firsts = machine.neurons.parts[number], machine.neurons.groups["first_cell"]
    neurons = np.concatenate(list(map(np.arange, parts["low"], parts["high"])))
    groups = np.repeat(np.arange(len(parts)), parts["high"] - parts["low"])
    return firsts[groups] + neurons, groups << 32 | neurons


def take(machine: Machine) -> dict[str, Any]:
    """Describe a machine that is between runs."""
    neurons, dues = machine.neurons, np.empty(len(machine.neurons.cells))
    for worker in machine.workers:
        cells, _ = _owned(machine, worker.number)
        dues[cells] = worker.dues["time"][len(worker.dues) // 2 :][: len(cells)]
    return {
        "states": neurons.states,
        "bars": neurons.bars,
        "dues": dues,
        "next_level": neurons.groups["level"],
        "review": neurons.groups["review"],
        **{name: neurons.cells[name] for name in _CELL_FIELDS},
        **{name: neurons.parts[name][0] for name in _PART_FIELDS},
        **{name: neurons.parts[name].sum(axis=0) for name in _COUNTS},
        "under_way": machine.under_way(),
    }


def restore(machine: Machine, saved: Mapping[str, Any], sizes: list[int]) -> None:
    """Put a snapshot into a new machine for the same network, built at the snapshot's time."""
    neurons, dues = machine.neurons, np.empty(len(machine.neurons.cells))
    places = {
        "states": neurons.states,
        "bars": neurons.bars,
        "dues": dues,
        "next_level": neurons.groups["level"],
        "review": neurons.groups["review"],
        **{name: neurons.cells[name] for name in _CELL_FIELDS},
        **{name: neurons.parts[name] for name in _PART_FIELDS},
        **{name: neurons.parts[name][0] for name in _COUNTS},
    }
    for name, place in places.items():
        if saved[name].shape != place.shape[-1:] or saved[name].dtype != place.dtype:
            raise InputError(f"its {name} do not fit its network")
        checks.check(saved[name], name, "a number")
        place[...] = saved[name]
    _check(machine, dues)
    for worker in machine.workers:
        cells, items = _owned(machine, worker.number)
        leaves = np.flatnonzero(dues[cells] < np.inf)
        enter_all(worker.dues, leaves, dues[cells[leaves]], items[leaves])
    trains = [_train(train, n) for train, n in zip(saved["under_way"], sizes, strict=True)]
    machine.extend_logs(dict(enumerate(trains)))
    for worker in machine.workers:
        worker.seen[:] = neurons.groups["log_count"][machine.synapses.routes["source"]]
    neurons.parts["beyond"] = np.where(machine.sizes, machine.now, np.inf)


def _check(machine: Machine, dues: Array) -> None:
    groups, parts, cells = machine.neurons.groups, machine.neurons.parts[0], machine.neurons.cells
    unframed = groups["longest"] == 0
    top = np.where(unframed, tables.UNFRAMED, tables.LEVELS - 1)
    levels = np.stack([groups["level"], parts["level"]])
    future = np.concatenate([dues, parts["end"], groups["review"], cells["deadline"]])
    sound = (
        ((levels >= tables.UNFRAMED) & (levels <= top)).all()
        and (groups["review"][unframed] == np.inf).all()
        and (future >= machine.now).all()
        and (cells["task"] <= tables.RELEASE).all()
        and (cells["free_at"] >= dues)[(cells["task"] == tables.RELEASE) & (dues < np.inf)].all()
        and np.isfinite(
            machine.neurons.bars[(cells["task"] == tables.RECHECK) & (dues < np.inf)]
        ).all()
    )
    if not sound:
        raise InputError("its state is not one that a simulation can reach")


def _train(train: Any, size: int) -> Train:
    times, neurons = train
    times = checks.constant(times, "spike times")
    neurons = checks.indices(neurons, "the neurons of spikes", 0, size)
    if times.shape != neurons.shape or (np.diff(times) < 0).any():
        raise InputError("its spikes are out of order")
    return times, neurons
