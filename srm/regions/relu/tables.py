"""The data of the walk over activation regions.

A *register* holds the form of a value that is compared. A ReLU has one, for its input, and a pool
has one for each of its members. The inputs count as a first, linear layer.
"""

from typing import NamedTuple

import numpy as np

from srm.support.jit import Array, record

LINEAR, RECTIFIED, POOL = range(3)  # kinds of layer

# Where a second branch begins. As `np.record`, its fields are attributes in uncompiled code too.
_PLACE_FIELDS = record(
    cell=np.int64,
    layer=np.int64,
    position=np.int64,  # in `Net.crossing`
    member=np.int64,  # the pool's next candidate for the largest; 0 for a ReLU
)
PLACE = np.dtype((np.record, _PLACE_FIELDS))


class Numbers(NamedTuple):
    """A network's values, as floats, shadows or fractions."""

    weights: Array  # (synapses,)
    slopes: Array  # (neurons,) of the activation below zero
    forms: Array  # (width, registers + LANES), padded so that vector loads stay inside
    sent: Array  # (width, neurons) each output, as it was last added to the later registers


class Net(NamedTuple):
    """The wiring, and the decisions so far. Synapses are sorted by source, then by target."""

    kinds: Array  # (layers,)
    layers: Array  # (layers + 1,) each layer's first neuron
    members: Array  # (neurons + 1,) each neuron's first register
    starts: Array  # (neurons + 1,) each neuron's first outgoing synapse
    targets: Array  # (synapses,) registers
    consecutive: Array  # (neurons,) whether its targets count up by one, so that a loop vectorises
    sizes: Array  # (registers + LANES,) the magnitude that a form's rounding error is relative to
    outputs: Array  # neurons
    widest: int  # the most members in a pool
    pattern: Array  # (neurons,) 1 if a ReLU is active, or a pool's largest member
    # (neurons,) from each layer's first neuron on, a list of those that may cut the cell in which
    # the layer was entered.
    crossing: Array
    crossing_ends: Array  # (layers,) where each of those lists ends
    shadowed: Array  # (1,) how many layers have sent their shadows, which happens only on a doubt
    numbers: Numbers  # floats or fractions
    shadows: Numbers
