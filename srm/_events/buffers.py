"""Laying out the ports and their buffers, in proportion to what each part needs."""

from collections.abc import Sequence

import numpy as np

from srm._events import tables
from srm._events.logs import SpikeLogs
from srm._events.routes import Incoming, Synapses
from srm._events.tables import ARRIVAL, ENTRY, NONE, Traffic
from srm._events.tapes import DIRECT_ROOM
from srm._events.tournament import empty_trees
from srm.support.jit import Array

_TAPE_ROOM = 1 << 13  # at first, and 16 times that where each synapse has an entry of its own
_LEAST_ROOM = 64
_RARE_DELAY = 1 / 64  # of a route's longest delay


def _starts(lengths: Array) -> Array:
    """Place stretches of these lengths one after another."""
    return np.cumsum(lengths).reshape(lengths.shape) - lengths


def new_ports(bounds: Array, routes: Array, incoming: Sequence[Incoming], start: float) -> Array:
    """Return the (workers, populations) ports. Worker k owns the neurons from `bounds[k]` on."""
    ports = np.zeros(bounds[1:].shape, tables.PORT)
    ports["worker"], ports["group"] = np.indices(ports.shape)
    ports["low"], ports["high"] = bounds[:-1], bounds[1:]
    sizes = ports["high"] - ports["low"]
    ends = np.searchsorted(routes["target"], np.arange(ports.shape[1] + 1))
    ports["first_route"], ports["stop_route"] = ends[:-1], ends[1:]
    ports["due"] = ports["next_pass"] = np.where(bounds[-1] > 0, start, np.inf)
    ports["delivered"] = np.nextafter(start, -np.inf)
    ports["furthest"] = -np.inf
    ports["tape_end"] = ports["direct_end"] = np.inf
    ports["tape_span"] = 1.0
    ports["direct_route"] = NONE
    ports["outbox_room"] = 2 * sizes + _LEAST_ROOM * (sizes > 0)
    room = np.zeros(ports.shape[1], np.int64)
    most = np.full(ports.shape[1], _TAPE_ROOM)
    owners = (own for own in incoming for _ in own.shapes)
    for index, (route, own) in enumerate(zip(routes, owners, strict=True)):
        target, from_outside = route["target"], bounds[-1, route["source"]] == 0
        if from_outside and not (route["onset"] or route["late"]) and own.is_one_to_one():
            ports["direct_route"][:, target] = index
        if route["least_delay"] < _RARE_DELAY * route["longest_delay"]:
            ports["far_sighted"][:, target] = True
        if route["staggered"]:
            most[target] = 16 * _TAPE_ROOM
        room[target] += _LEAST_ROOM + 8 * len(own.columns.neurons)
    ports["tape_room"] = np.maximum(np.minimum(room, most), 1)
    ports["tape_start"] = _starts(ports["tape_room"])
    ports["direct_start"] = _starts(DIRECT_ROOM * (ports["direct_route"] != NONE))
    ports["outbox_start"] = _starts(ports["outbox_room"])
    ports["first_neuron"] = _starts(np.maximum(sizes, 1))
    return ports


def new_traffic(ports: Array, synapses: Synapses, logs: SpikeLogs) -> Traffic:
    """Return traffic in which nothing has happened yet."""
    workers, populations = ports.shape
    neurons = int(np.maximum(ports["high"] - ports["low"], 1).sum())
    staggered = synapses.routes["staggered"].any()
    return Traffic(
        control=np.zeros(1, tables.CONTROL),
        groups=np.zeros(populations, tables.GROUP),
        ports=ports,
        workers=np.zeros(workers, tables.WORKER),
        agendas=empty_trees(workers, 2 << max(populations - 1, 4).bit_length()),
        queues=empty_trees(2 * neurons),
        disturbed=np.empty(neurons, np.int64),
        outgoing=logs.outgoing,
        logs=logs.table,
        log_times=logs.times,
        log_neurons=logs.neurons,
        news=np.empty(populations, np.int64),
        seen=np.zeros((workers, len(synapses.routes) + 8), np.int64),
        hints=np.zeros((workers, tables.HINTS * staggered), np.int64),
        tapes=np.empty(ports["tape_room"].sum(), ARRIVAL),
        direct=np.empty(DIRECT_ROOM * (ports["direct_route"] != NONE).sum(), ENTRY),
        outboxes=np.empty(ports["outbox_room"].sum(), ENTRY),
        fired_groups=np.empty((workers, populations + 8), np.int64),
        **_sorting_room(ports),
        **synapses._asdict(),
    )


def _sorting_room(ports: Array) -> dict[str, Array]:
    room = ports["tape_room"].max()
    return {
        "spare_tapes": np.empty((len(ports), room), ARRIVAL),
        "buckets": np.empty((len(ports), 2 * room + 1), np.uint32),
    }


def with_longer_tape(traffic: Traffic, port: Array) -> Traffic:
    """Give a port, whose tape is finished, one that is four times as long."""
    tapes = _with_room(traffic.tapes, traffic.ports, port, "tape")
    return traffic._replace(tapes=tapes, **_sorting_room(traffic.ports))


def with_larger_outbox(traffic: Traffic, port: Array) -> Traffic:
    """Give a port an outbox that is four times as large, with the same spikes."""
    return traffic._replace(outboxes=_with_room(traffic.outboxes, traffic.ports, port, "outbox"))


def _with_room(pool: Array, ports: Array, port: Array, buffer: str) -> Array:
    """Move a port's buffer behind all others, into a pool that doubles when it is full."""
    start, room = f"{buffer}_start", f"{buffer}_room"
    old = pool[port[start] :][: port[room]]
    used = int((ports[start] + ports[room]).max())
    port[start], port[room] = used, 4 * len(old)
    if used + port[room] > len(pool):
        larger = np.empty(2 * (used + port[room]), pool.dtype)
        larger[:used] = pool[:used]
        pool = larger
    pool[used:][: len(old)] = old
    return pool
