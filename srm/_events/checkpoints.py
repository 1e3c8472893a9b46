"""Checkpoints: a simulation as plain data. docs/formats.md lists the entries.

The model's state says all that there is to say, to any engine. But this engine rounds differently
depending on where it began, and a chaotic network would amplify that. So a checkpoint also has
notes with which the same engine goes on bit for bit. They are used only if they describe exactly
the same state.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from srm._events.engine import Engine
from srm._events.groups import Group
from srm._events.groups.driver import enqueue_all
from srm._events.sources import Sources
from srm._network.spikes import Spikes
from srm.errors import InputError
from srm.stimuli import Current
from srm.support.rounding import earliest


def describe(engine: Engine, sources: Sources) -> dict[str, Any]:
    """Return the entries of a checkpoint, but for the network and the seed."""
    groups = engine.groups
    under_way = engine.spikes_under_way()
    return {
        "time": engine.now,
        "state": {name: group.state(engine.now) for name, group in groups.items()},
        "under_way": {name: train for name, train in under_way.items() if len(train[0])},
        "spikes": {name: train for name, train in sources.spikes.items() if len(train[0])},
        "currents": {name: steps for name, steps in sources.currents.items() if len(steps[0])},
        "rounding": {name: _notes(engine, group) for name, group in groups.items()},
    }


def _notes(engine: Engine, group: Group) -> dict[str, Any]:
    """Return views of the arrays that decide how a group's later results are rounded."""
    index = engine.index_of[group.name]
    return group.working_state() | {
        "next_pass": engine.ports(group.name)["next_pass"][:1],
        "next_review": engine.traffic.groups["next_review"][index : index + 1],
    }


def restore(engine: Engine, sources: Sources, saved: Mapping[str, Any]) -> None:
    """Put a checkpoint into a new engine for the same network, built at the checkpoint's time."""
    for name, group in engine.groups.items():
        group.restore(saved["state"][name])
        _follow_notes(engine, group, saved["state"][name], saved.get("rounding", {}).get(name, {}))
        enqueue_all(engine.traffic, engine.index_of[name], group.cells)
    under_way = {}
    for name, train in saved["under_way"].items():
        spikes = Spikes(*train)
        spikes.check_fit(sources.network, name)
        if len(spikes) != len(train[0]) or (spikes.times >= engine.now).any():
            raise InputError(f"the spikes under way from {name!r} are not in the past")
        under_way[name] = np.sort(train[0]), np.asarray(train[1])[np.argsort(train[0], stable=True)]
    engine.resume(under_way)
    trains = {name: Spikes(*train) for name, train in saved["spikes"].items()}
    currents = {name: Current(*steps) for name, steps in saved["currents"].items()}
    sources.add(trains, currents, engine.now)


def _follow_notes(
    engine: Engine, group: Group, state: Mapping[str, Any], notes: Mapping[str, Any]
) -> None:
    places = _notes(engine, group)
    layouts = [{name: (own.shape, own.dtype) for name, own in x.items()} for x in (places, notes)]
    if layouts[0] != layouts[1] or any(np.isnan(own).any() for own in notes.values()):
        return
    before = {name: own.copy() for name, own in places.items()}
    for values in (notes, before):
        for name, place in places.items():
            place[...] = values[name]
        engine.ports(group.name)["next_pass"] = values["next_pass"]
        if group.check_working_state() and _agrees(engine.now, group, state, values):
            break


def _agrees(now: float, group: Group, state: Mapping[str, Any], notes: Mapping[str, Any]) -> bool:
    """Whether notes that were just applied give the stored state, with nothing overdue."""
    overdue = min(notes["next_pass"][0], notes["next_review"][0]) < now
    overdue |= notes["due"].min() < earliest(earliest(now))
    reviewed = (notes["next_review"][0] < np.inf) == (group.first_review < np.inf)
    same = all(np.array_equal(own, state[name]) for name, own in group.state(now).items())
    return bool(same and reviewed and not overdue)
