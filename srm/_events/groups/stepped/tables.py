"""The tables of a stepped group.

Its neurons lie in *cells*, in an order that keeps the targets of one spike side by side.
"""

from typing import NamedTuple

from srm.populations.stepped import RESETS
from srm.support.jit import Array, record

BLOCK = 16  # cells that are updated, and that sleep, together
ZERO, SUBTRACT, ZERO_NEXT, SUBTRACT_NEXT, NO_RESET = range(len(RESETS))

_EACH = (float, BLOCK)

PARAMETERS = record(
    decay=_EACH,
    synaptic_decay=_EACH,
    bias=_EACH,
    drift=_EACH,
    threshold=_EACH,
    reset_to=_EACH,
    floor=_EACH,
    # Without input, v stays below max(v, ceiling) + tail·max(i − steady, 0).
    ceiling=_EACH,
    tail=_EACH,
    steady=_EACH,
)

STATE = record(
    v=_EACH,
    i=_EACH,
    spikes=_EACH,  # in the last step
    injected=_EACH,
    step=int,  # the first that these values have not been through
)

# A dense or convolutional projection, which the group applies itself. Its source is an image, with
# one position if it is dense. Each position has *taps*: where its channel's weights are added.
STENCIL = record(
    size=float,  # of the jump, for a weight of 1
    whole=bool,  # if not, the route lists its synapses, and the other fields are unused
    positions=int,
    first_position=int,  # in `Tables.tap_starts`
    first_weight=int,
    channel_weights=int,  # the number of weights of one source channel
    group_channels=int,  # the source channels that share their target channels
    width=int,  # the number of those target channels
)
TAP = record(cell="i4", weight="i4")  # both for the first channel

PROGRESS = record(
    step=int,  # the next that has not been done
    busy=bool,  # whether any block is awake
    driven=bool,  # whether a current is injected, so that no block sleeps
    firing=int,  # the length of `Tables.firing`
    unsent=int,  # their spikes, which still need room in the outbox
)


class Tables(NamedTuple):
    """What the kernels read."""

    progress: Array  # one PROGRESS
    dt: float
    reset: int
    bursts: int
    still: int  # whether nothing changes without input
    parameters: Array  # PARAMETERS by block, or one for all
    blocks: Array  # STATE
    awake: Array  # by block
    firing: Array  # the blocks that fired in the last step
    inbox: Array  # by cell: the input of the next step
    neuron_of: Array  # by cell
    cell_of: Array  # by neuron
    stencils: Array  # STENCIL by route
    tap_starts: Array  # by position
    taps: Array  # TAP
    weights: Array
