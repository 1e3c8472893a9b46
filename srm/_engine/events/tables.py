"""The event loop's data. Each worker thread owns one part of each group of neurons."""

from typing import Any, NamedTuple

import numpy as np

from srm._engine.jit import Array

Row = Any  # one record of a table

FIRE, RECHECK, RELEASE = range(3)  # what is due for a neuron
DONE, BLOCKED, RESUMED, RUNAWAY = range(4)  # a worker's window; BLOCKED asks for larger buffers
UNFRAMED = -1  # the level of a group whose neurons each keep their own time
NO_STREAM = -1
LEVELS = 14  # an epoch at level k lasts `longest` / 2^k
HINTS = 1 << 16
SEGMENTS = 16  # a kick is a piecewise polynomial in the time since the epoch began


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
# A population. `stream` is its one-to-one route from outside that needs no tape, or NO_STREAM.
# Spike number k of its log is at index k + `log_shift`.
GROUP = _table(
    "longest review",
    "first_cell first_state width first_channel stop_channel frames level"
    " first_route stop_route stream log_shift log_first log_count log_limit",
    "far_sighted",  # whether its least delay is so rare that tapes should reach beyond it
)
# One worker's neurons of a group: their epoch, their tape, and the work since the last review.
# Arrivals up to `done` are played. Those not on the tape come from `beyond` on, but for
# the stream, whose next log entry is `streamed`.
PART = _table(
    "origin end done beyond span streams_at",
    "streamed low high first_leaf level first_entry room read written"
    " passes predictions spikes arrivals",
    size=64,
)
# The terms of one projection that share an onset. `delay` is the least; `weight` is for all
# synapses unless they have their own, at their index plus `weight_shift`.
ROUTE = _table(
    "weight delay longest_delay onset",
    "source target first_row weight_shift delay_shift first_series first_gain",
    "late weighted staggered",
)
ARRIVAL = np.dtype([("time", "f8"), ("begin", "i8"), ("count", "u4"), ("route", "u4")], align=True)
DESK = _table("furthest reached next", "status fired dirty work culprit", size=128)
CONTROL = _table("now end lookahead least_interval", "running sample")


class Synapses(NamedTuple):
    """Rows of synapses by route, source and worker, and what they deliver."""

    routes: Array  # ordered by target
    starts: Array
    targets: Array
    weights: Array
    delays: Array  # ascending within a row
    kicks: Array  # (routes, width) the change of state for weight 1
    framed_kicks: Array  # the same at an epoch's origin, by route, segment and pair of slots
    gains: Array  # least and greatest effect on the potential in an epoch, by route and level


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
    agenda: Array  # a tree over its parts
    seen: Array  # (routes,) how many spikes the tapes know of
    hints: Array  # hashed by spike and route: the synapse that probably delivers next
    tapes: Array
    spare_tape: Array  # this and the next are for sorting
    buckets: Array
    dirty: Array  # items of the neurons that need a new prediction
    scratch: Array  # (width + 1, width)


class Probes(NamedTuple):
    """Potentials to sample."""

    times: Array
    items: Array
    values: Array  # (times, items)
