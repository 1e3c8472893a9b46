"""The event loop's data. Each worker thread owns one part of each group of neurons."""

from typing import Any, NamedTuple

import numpy as np

from srm._engine.jit import Array

Row = Any  # one record of a table

FIRE, RECHECK, RELEASE = range(3)  # what is due for a neuron
DONE, BLOCKED, RESUMED, RUNAWAY = range(4)  # a worker's window; BLOCKED asks for larger buffers
UNFRAMED = -1  # the level of a group whose neurons each keep their own time
LEVELS = 14  # an epoch at level k lasts `longest` / 2^k
SEGMENTS, ORDERS = 16, 8  # a kick is a piecewise polynomial in the time since the epoch began


def _table(floats: str, integers: str = "", flags: str = "", size: int = 8) -> np.dtype:
    kinds = (("f8", floats), ("i8", integers), ("u1", flags))
    fields = np.dtype([(name, kind) for kind, names in kinds for name in names.split()], align=True)
    padded = -(-fields.itemsize // size) * size
    formats = [fields[name] for name in fields.names or ()]
    layout: Any = {"names": fields.names, "formats": formats, "itemsize": padded}
    return np.dtype(layout, align=True)


# A neuron. Its state is that at time `anchor`, unless its group is framed.
CELL = _table(
    "leak threshold rest reset refractory deadline drive anchor free_at burst_start",
    flags="burst task dirty",
)
# A population. Spike number k of its log is at index k + `log_shift`.
GROUP = _table(
    "longest review",
    "first_cell first_state width first_channel stop_channel frames level"
    " log_shift log_count log_limit",
)
# One worker's neurons of a group, their epoch, and the work since the last review.
PART = _table(
    "origin end", "low high first_leaf level passes predictions spikes arrivals", size=128
)
# The terms of one projection that share an onset. `delay` is the least; `weight` is for all
# synapses unless they have their own, at their index plus `weight_shift`.
ROUTE = _table(
    "weight delay onset",
    "source target first_row weight_shift delay_shift table",
    "late weighted staggered",
)
# One worker's progress on a route: the next spike, and its tree of spikes in flight.
LANE = _table("", "cursor first_flight flights")
FLIGHT = _table("sent", "next stop")
DESK = _table("last reached next", "status fired dirty work culprit", size=128)
CONTROL = _table("now end floor lookahead least_interval", "running sample")


class Synapses(NamedTuple):
    """Rows of synapses by route, source and worker, and what they deliver."""

    routes: Array
    starts: Array
    targets: Array
    weights: Array
    delays: Array  # ascending within a row
    kicks: Array  # (routes, width) the change of state for weight 1
    framed_kicks: Array  # (tables, SEGMENTS, ORDERS, padded width) the same at an epoch's origin
    gains: Array  # (tables, LEVELS, 2) least and greatest effect on the potential in an epoch


class Neurons(NamedTuple):
    """Everything about the neurons."""

    groups: Array
    parts: Array  # (workers, groups)
    channels: Array
    cells: Array
    states: Array
    bars: Array  # the threshold, from where the potential rests; inf while refractory
    frames: Array  # (framed groups, LEVELS, width, 3) see `epochs`


class Mail(NamedTuple):
    """What the workers share."""

    control: Array
    desks: Array
    barrier: Array
    outboxes: Array  # (workers, room) entries of the spikes in this window
    log_times: Array
    log_neurons: Array


class Worker(NamedTuple):
    """What one thread keeps to itself. An item for a neuron is group << 32 | neuron."""

    number: int
    dues: Array  # a tree over its neurons
    agenda: Array  # a tree over the groups' epochs, then the routes
    lanes: Array
    flight_trees: Array
    flights: Array
    dirty: Array  # items of the neurons that need a new prediction
    scratch: Array  # (width + 1, padded width)


class Probes(NamedTuple):
    """Potentials to sample."""

    times: Array
    items: Array
    values: Array  # (times, items)
