"""The walk over the causal patterns of single-spike neurons with linear responses.

A neuron's *causal set* is the synapses whose spikes arrive before it fires. The walk decides one
neuron after another, each in these phases:

1. `_enter`: bounds on the times in the present cell decide most synapses, and often all.
2. `_separate`: with one more coordinate, a *free time*, "arrives before it" is a flat cut. Cutting
   by each undecided arrival gives every set that could be causal.
3. `_check`: keep the part of the cell where the neuron would fire after exactly that set.
   Or `_silence`: suppose that it never fires.
4. `_next_peak` and `_sum_peak`: the potential can have a *peak* only where inhibition arrives. Keep
   the part where every earlier peak stays below the threshold.

Each phase takes one step, and writes what comes next into `place`, a record of type `PLACE`.
"""

import numpy as np

from srm.regions.cells.stack import duplicate, fork, report, split
from srm.regions.cells.tables import (
    ABOVE,
    BELOW,
    BOTH,
    DOUBT,
    EMPTY,
    FINISHED,
    FULL,
    PAUSED,
    UNKNOWN,
    UNSURE,
    Cells,
    Leaves,
    Outcome,
    Trail,
)
from srm.regions.cells.trail import go_back, takes_second
from srm.regions.spiking.bounds import decide_by_bounds
from srm.regions.spiking.conditions import (
    compare,
    contributes,
    copy_headroom,
    order_of_peak,
    reduce_headroom,
    reset_headroom,
    slope_side,
    where_below_threshold,
    where_causal,
    where_within_bounds,
)
from srm.regions.spiking.forms import fire, mark, size_of, synapses
from srm.regions.spiking.tables import EARLIEST, FREE, LATEST, SPIKE, Net
from srm.support.jit import Row, helper, kernel, subroutine

_ENTER, _SEPARATE, _CHECK, _SILENCE, _NEXT_PEAK, _SUM_PEAK = range(6)
_STEPS = 1 << 15  # before a pause


@helper
def _branch(trail: Trail, place: Row) -> bool:
    """Choose between the two cells just made: first cell + 2, and later cell + 1.

    Both go on from `place`. Return whether the first is taken now.
    """
    choice = place.depth
    place.depth += 1
    place.cell += 1
    trail.saved[choice] = place
    if takes_second(trail, choice):
        return False
    place.cell += 1
    return True


@helper
def _enter(net: Net, cells: Cells, trail: Trail, place: Row) -> None:
    """Settle the neuron by bounds alone if possible, or else choose how to go on."""
    cell, neuron = place.cell, place.neuron
    if neuron > 0 and cell != net.entry_cells[neuron - 1]:
        net.serial[0] += 1
    net.entry_cells[neuron] = cell
    undecided = decide_by_bounds(net, cells, cell, neuron)
    may_fire = net.earliest[mark(net, neuron, EARLIEST)] < np.inf
    must_fire = net.latest[mark(net, neuron, LATEST)] < np.inf
    if not may_fire:
        net.fires[neuron] = False
        place.neuron += 1
    elif must_fire and not undecided:
        fire(net, cells, neuron)
        place.neuron += 1
    elif mark(net, neuron, SPIKE) <= len(net.forced):
        _follow_forced(net, cells, place)
    else:
        _begin_choices(net, cells, trail, place, must_fire)
        if undecided and place.phase == _SEPARATE:
            place.cell = where_within_bounds(net, cells, place.cell, neuron, FREE)


@helper
def _follow_forced(net: Net, cells: Cells, place: Row) -> None:
    """Take the neuron's causal set from the forced pattern. An empty one means silence."""
    place.phase = _SILENCE
    for synapse in synapses(net, place.neuron):
        net.causal[synapse] = net.forced[synapse]
        if net.forced[synapse]:
            place.phase = _CHECK
    place.cell = duplicate(cells, place.cell, place.cell + 1)


@helper
def _begin_choices(net: Net, cells: Cells, trail: Trail, place: Row, must_fire: bool) -> None:
    """Begin to separate the arrivals. If the neuron may stay silent, that is a second branch."""
    final_slope = ABOVE if must_fire else slope_side(net, cells, place.neuron, False)
    place.synapse = net.starts[place.neuron]
    if final_slope == DOUBT:
        place.cell = UNKNOWN
    elif final_slope == ABOVE:
        place.cell = duplicate(cells, place.cell, place.cell + 1)
        place.phase = _SEPARATE
    else:
        fork(cells, place.cell)
        place.phase = _SILENCE
        if _branch(trail, place):
            place.phase = _SEPARATE


@helper
def _separate(net: Net, cells: Cells, trail: Trail, place: Row) -> None:
    """Decide whether the next synapse's spike arrives before the free time."""
    synapse = place.synapse
    if synapse == mark(net, place.neuron, SPIKE):
        place.phase = _CHECK
        return
    place.synapse += 1
    if not net.undecided[synapse]:
        return
    free = mark(net, place.neuron, FREE)
    order = compare(net, cells, place.cell, free, synapse)
    if order == BOTH:
        split(cells, place.cell, size_of(net, free) + size_of(net, synapse), (0, 0))
        order = ABOVE if _branch(trail, place) else BELOW
    net.causal[synapse] = order == ABOVE
    if order == DOUBT:
        place.cell = UNKNOWN


@helper
def _check(net: Net, cells: Cells, place: Row) -> None:
    """Keep the part of the cell where the candidate set is causal, but for earlier peaks."""
    place.cell = where_causal(net, cells, place.cell, place.neuron)
    place.peak = net.starts[place.neuron]
    place.phase = _NEXT_PEAK


@helper
def _silence(net: Net, place: Row) -> None:
    """Suppose that the neuron never fires, so that all its peaks have to be checked."""
    net.fires[place.neuron] = False
    for synapse in synapses(net, place.neuron):
        net.causal[synapse] = False
    place.peak = net.starts[place.neuron]
    place.phase = _NEXT_PEAK


@helper
def _next_peak(net: Net, place: Row) -> None:
    """Find the next inhibitory arrival that needs a check. After the last, the neuron is done."""
    neuron = place.neuron
    for peak in range(place.peak, mark(net, neuron, SPIKE)):
        if net.undecided[peak] and net.numbers.weights[peak] < 0 and contributes(net, neuron, peak):
            reset_headroom(net.numbers, neuron)
            reset_headroom(net.shadows, neuron)
            place.peak = peak
            place.synapse = net.starts[neuron]
            place.phase = _SUM_PEAK
            return
    place.neuron += 1
    place.phase = _ENTER


@helper
def _sum_peak(net: Net, cells: Cells, trail: Trail, place: Row) -> None:
    """Add the next synapse to the peak if it arrives earlier. After the last, check the peak."""
    neuron, peak, synapse = place.neuron, place.peak, place.synapse
    if synapse == mark(net, neuron, SPIKE):
        place.cell = where_below_threshold(net, cells, place.cell, neuron, peak)
        place.peak += 1
        place.phase = _NEXT_PEAK
        return
    place.synapse += 1
    order = order_of_peak(net, cells, place.cell, neuron, peak, synapse)
    if order == BOTH:
        split(cells, place.cell, size_of(net, peak) + size_of(net, synapse), (0, 0))
        copy_headroom(net, -1, place.depth)
        order = ABOVE if _branch(trail, place) else BELOW
    if order == ABOVE:
        reduce_headroom(net, net.numbers, peak, synapse, cells.test)
        if cells.tolerance:
            reduce_headroom(net, net.shadows, peak, synapse, cells.test_shadows)
    elif order == DOUBT:
        place.cell = UNKNOWN


@subroutine
def _report(net: Net, cells: Cells, cell: int, leaves: Leaves, index: int) -> bool:
    """Write a final cell's results. Return whether there is room for another."""
    for axis in range(cells.rows.shape[1]):
        never = np.inf if axis == 0 else 0
        for k, neuron in enumerate(net.outputs):
            fires = net.fires[neuron]
            if leaves.maps.shape[1]:
                leaves.maps[index, k, axis] = net.numbers.forms[neuron, axis] if fires else never
            if leaves.map_shadows.shape[1]:
                shadow = net.shadows.forms[neuron, axis] if fires else -1
                leaves.map_shadows[index, k, axis] = shadow
    return report(cells, cell, net.causal, leaves, index)


@helper
def _skip_same_pattern(net: Net, trail: Trail, place: Row) -> None:
    """Drop the choices among the last neuron's peaks, which all lead to the pattern just found."""
    while place.depth > trail.floor:
        latest = trail.saved[place.depth - 1]
        if latest.neuron != len(net.entry_cells) - 1 or latest.phase != _SUM_PEAK:
            return
        place.depth -= 1
        trail.path[place.depth] = 0


@helper
def _resume(net: Net, trail: Trail, place: Row) -> None:
    """Move to the second branch of the latest choice."""
    choice = place.depth - 1
    trail.saved[-1] = trail.saved[choice]  # which is `place`
    copy_headroom(net, choice, -1)
    net.serial[0] += 1
    if place.phase == _SEPARATE:
        net.causal[place.synapse - 1] = False


@helper
def _has_room(net: Net, cells: Cells, place: Row) -> bool:
    """Whether the stack has two slots for every cut that one step may make."""
    fan_in = mark(net, place.neuron, SPIKE) - net.starts[place.neuron]
    return place.cell + 2 * fan_in + 16 <= len(cells.rows)


@helper
def _end_branch(net: Net, trail: Trail, leaves: Leaves, place: Row) -> None:
    """Go back to the latest choice that has a branch left. The depth is 0 if there is none."""
    if place.cell != EMPTY and not len(leaves.rows):  # only patterns are wanted, not the cells
        _skip_same_pattern(net, trail, place)
    place.depth = go_back(trail, place.depth)


@subroutine
def _walk(net: Net, cells: Cells, root: int, trail: Trail, leaves: Leaves) -> Outcome:
    place = trail.saved[-1]  # no choice needs this slot; it is all zeros, so the phase is _ENTER
    place.cell = root
    found = steps = 0
    while place.cell != UNKNOWN:
        steps += 1
        if place.cell == EMPTY or place.neuron == len(net.entry_cells):
            room_for_more = True
            if place.cell != EMPTY:
                room_for_more = _report(net, cells, place.cell, leaves, found)
                found += 1
            _end_branch(net, trail, leaves, place)
            if not place.depth:
                return Outcome(FINISHED, place.depth, found, place.neuron)
            if not room_for_more or found >= trail.budget or steps > _STEPS + 4 * len(net.causal):
                return Outcome(PAUSED, place.depth, found, place.neuron)
            _resume(net, trail, place)
        elif not _has_room(net, cells, place):
            return Outcome(FULL, place.depth, found, place.neuron)
        elif place.phase == _ENTER:
            _enter(net, cells, trail, place)
        elif place.phase == _SEPARATE:
            _separate(net, cells, trail, place)
        elif place.phase == _CHECK:
            _check(net, cells, place)
        elif place.phase == _SILENCE:
            _silence(net, place)
        elif place.phase == _NEXT_PEAK:
            _next_peak(net, place)
        else:
            _sum_peak(net, cells, trail, place)
    return Outcome(UNSURE, place.depth, found, place.neuron)


@kernel
def walk(net: Net, cells: Cells, root: int, trail: Trail, leaves: Leaves) -> Outcome:
    """Replay the trail from the root cell, and walk on from there."""
    return _walk(net, cells, root, trail, leaves)  # a subroutine has no reference counting
