"""The data of the walk over causal patterns.

A *source* is anything with a spike time: the neurons, then the inputs, the clocks and the free
time. A synapse's arrival is its source's time plus a delay. Each neuron's synapses are followed by
four *marks*, which are stored in the same way, so that they can be compared with arrivals.
"""

from typing import NamedTuple

import numpy as np

from srm.support.jit import Array, record

# The marks: the neuron's firing time, the free time, and the earliest and latest it can fire.
SPIKE, FREE, EARLIEST, LATEST, MARKS = range(5)

# Where the walk is. As `np.record`, its fields are attributes in uncompiled code too.
_PLACE_FIELDS = record(
    cell=np.int64,  # or EMPTY or UNKNOWN
    depth=np.int64,  # choices made
    neuron=np.int64,  # the one being decided
    phase=np.int64,  # what is next for that neuron; see `walk`
    synapse=np.int64,  # the next one to compare
    peak=np.int64,  # the inhibitory synapse at whose arrival the potential is being checked
)
PLACE = np.dtype((np.record, _PLACE_FIELDS))

# Bounds on a source's time in one cell, which are kept while the cell stays the same.
_SOURCE_BOUNDS_FIELDS = record(
    serial=np.int64,  # of the cell
    reference=np.int64,  # the source from whose time they are measured
    earliest=np.float64,
    latest=np.float64,
)
SOURCE_BOUNDS = np.dtype((np.record, _SOURCE_BOUNDS_FIELDS))


class Numbers(NamedTuple):
    """A network's values, as floats, shadows or fractions."""

    weights: Array  # (synapses,)
    delays: Array  # (synapses,)
    thresholds: Array  # (neurons,)
    forms: Array  # (sources, width) spike times
    # (slots, width) the threshold minus the potential at a peak, as saved at each choice.
    # The last row is the one being summed.
    headroom: Array


class Net(NamedTuple):
    """The wiring, and the decisions so far. Synapses are sorted by target, and include marks."""

    starts: Array  # (neurons + 1,) each neuron's first synapse
    sources: Array  # (synapses,)
    outputs: Array  # neurons
    forced: Array  # the beginning of `causal`, to which the walk must keep
    sizes: Array  # (sources,) the magnitude that a time's rounding error is relative to
    fires: Array  # (sources,)
    causal: Array  # (synapses,) whether its spike arrives before its target fires: the pattern
    undecided: Array  # (synapses,) whether the bounds below leave that open
    earliest: Array  # (synapses,) bounds on its arrival, from the time of a reference source
    latest: Array  # (synapses,)
    source_bounds: Array  # (sources,) of SOURCE_BOUNDS
    serial: Array  # (1,) counts up whenever the walk is in another cell
    entry_cells: Array  # (neurons,) the cell in which the walk came to each
    sorted_times: Array  # room to sort one neuron's arrivals
    sorted_synapses: Array
    powers: Array  # `arithmetic.POWERS`
    numbers: Numbers  # floats or fractions
    shadows: Numbers
