"""The causal patterns of a network of single-spike neurons with linear responses.

With one more coordinate, a free time, "arrives before it" is a flat cut. Those cuts give the sets
that could be causal. Each is then checked on the cell itself: the neuron must fire after exactly
those arrivals, and its potential must stay below the threshold at each inhibitory one.
"""

import numpy as np

from srm.regions.cells.arithmetic import minus, times
from srm.regions.cells.stack import choose, duplicate, fork, go_back, report, side, split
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
    ZERO,
    Cells,
    Leaves,
    Trail,
)
from srm.regions.spiking.forms import (
    EARLIEST,
    FREE,
    LATEST,
    OWN,
    Net,
    Numbers,
    bound,
    fire,
    mark,
    size_of,
    synapses,
    total_weight,
    write_gap,
)
from srm.support.jit import Array, helper, kernel, subroutine
from srm.support.references import by_reference

_ENTER, _SEPARATE, _CHECK, _SILENCE, _NEXT_PEAK, _ORDER = range(6)
MAY_JUMP = 1  # the note on a row across which a firing time may jump
_WORK = 1 << 15  # steps before a pause


@subroutine
def _compare(net: Net, cells: Cells, cell: int, later: int, earlier: int) -> int:
    write_gap(net, net.numbers, later, earlier, cells.test)
    if cells.tolerance:
        write_gap(net, net.shadows, later, earlier, cells.test_shadows)
    return side(cells, cell, size_of(net, later) + size_of(net, earlier), True)


@subroutine
def _part_above(cells: Cells, cell: int, where: int, size: float, note: int) -> int:
    if where == BOTH:
        split(cells, cell, size, (note, note))
        return cell + 2
    return cell if where == ABOVE else UNKNOWN if where == DOUBT else EMPTY


@subroutine
def _require(net: Net, cells: Cells, cell: int, later: int, earlier: int) -> int:
    """Return the part of a cell in which one time is later. An arrival may tie with the spike."""
    if cell < 0:
        return cell
    where = _compare(net, cells, cell, later, earlier)
    where = ABOVE if where == ZERO and net.undecided[later] else where
    note = MAY_JUMP * int(net.numbers.weights[later] < 0)
    return _part_above(cells, cell, where, size_of(net, later) + size_of(net, earlier), note)


@subroutine
def _within_bounds(net: Net, cells: Cells, cell: int, neuron: int, which: int) -> int:
    own, earliest, latest = (
        mark(net, neuron, which),
        mark(net, neuron, EARLIEST),
        mark(net, neuron, LATEST),
    )
    if net.bounds[earliest, 0] > -np.inf:
        cell = _require(net, cells, cell, own, earliest)
    return _require(net, cells, cell, latest, own) if net.bounds[latest, 0] < np.inf else cell


@subroutine
def _slope_side(net: Net, cells: Cells, neuron: int, causal_only: bool) -> int:
    slope, size = total_weight(net, net.numbers, neuron, causal_only), 0.0
    for synapse in synapses(net, neuron):
        size += abs(net.numbers.weights[synapse])
    if cells.tolerance and abs(slope) <= size * cells.tolerance:
        return DOUBT if total_weight(net, net.shadows, neuron, causal_only) else BELOW
    return ABOVE if slope > 0 else BELOW


@subroutine
def _where_causal(net: Net, cells: Cells, top: int, neuron: int) -> int:
    """Return the part of the neuron's cell in which its causal set is a crossing from below."""
    where = _slope_side(net, cells, neuron, True)
    if where != ABOVE:
        return UNKNOWN if where == DOUBT else EMPTY
    fire(net, cells, neuron)
    cell, own = duplicate(cells, net.entries[neuron], top + 1), mark(net, neuron, OWN)
    for synapse in synapses(net, neuron):
        if net.undecided[synapse]:
            later, earlier = (own, synapse) if net.causal[synapse] else (synapse, own)
            cell = _require(net, cells, cell, later, earlier)
    return _within_bounds(net, cells, cell, neuron, OWN)


@helper
def _set_causal(net: Net, neuron: int, pattern: Array) -> bool:
    """Copy a neuron's causal set from a pattern, or clear it. Return whether it has members."""
    members = 0
    for synapse in synapses(net, neuron):
        net.causal[synapse] = synapse < len(pattern) and pattern[synapse]
        members += int(net.causal[synapse])
    return members > 0


@helper
def _counts(net: Net, neuron: int, synapse: int) -> bool:
    """Whether a spike adds to the potential before the neuron fires, or at all if it does not."""
    return net.causal[synapse] if net.fires[neuron] else net.fires[net.sources[synapse]]


@helper
def _set_peak(numbers: Numbers, neuron: int) -> None:
    for k in range(numbers.peaks.shape[1]):
        numbers.peaks[-1, k] = numbers.thresholds[neuron] if k == 0 else 0


@helper
def _copy_peak(net: Net, source: int, target: int) -> None:
    for k in range(net.numbers.peaks.shape[1]):
        net.numbers.peaks[target, k] = net.numbers.peaks[source, k]
        net.shadows.peaks[target, k] = net.shadows.peaks[source, k]


@helper
def _lower_peak(net: Net, numbers: Numbers, peak: int, synapse: int, gap: Array) -> None:
    write_gap(net, numbers, peak, synapse, gap)
    for k in range(numbers.peaks.shape[1]):
        numbers.peaks[-1, k] = minus(
            numbers.peaks[-1, k], times(numbers.weights[synapse], gap[0, k])
        )


@subroutine
def _where_below_threshold(net: Net, cells: Cells, cell: int, neuron: int, peak: int) -> int:
    size = float(net.numbers.thresholds[neuron])
    for synapse in synapses(net, neuron):
        if _counts(net, neuron, synapse):
            size += abs(net.numbers.weights[synapse]) * (size_of(net, synapse) + size_of(net, peak))
    for k in range(cells.rows.shape[1]):
        cells.test[0, k], cells.test_shadows[0, k] = (
            net.numbers.peaks[-1, k],
            net.shadows.peaks[-1, k],
        )
    return _part_above(cells, cell, side(cells, cell, size, True), size, MAY_JUMP)


@helper
def _order(net: Net, cells: Cells, cell: int, neuron: int, peak: int, synapse: int) -> int:
    """Place a peak's arrival against another that counts towards it."""
    matters = (
        synapse != peak and net.numbers.weights[synapse] != 0 and _counts(net, neuron, synapse)
    )
    if not matters or net.bounds[synapse, 0] > net.bounds[peak, 1]:
        return BELOW
    if net.bounds[synapse, 1] < net.bounds[peak, 0]:
        return ABOVE
    return _compare(net, cells, cell, peak, synapse)


@subroutine
def _report(net: Net, cells: Cells, cell: int, leaves: Leaves, index: int) -> bool:
    for axis in range(cells.rows.shape[1]):
        for k, neuron in enumerate(net.outputs):
            if leaves.maps.shape[1]:
                silent = np.inf if axis == 0 else 0
                leaves.maps[index, k, axis] = (
                    net.numbers.forms[neuron, axis] if net.fires[neuron] else silent
                )
            if leaves.map_shadows.shape[1]:
                leaves.map_shadows[index, k, axis] = (
                    net.shadows.forms[neuron, axis] if net.fires[neuron] else -1
                )
    return report(cells, cell, net.causal, leaves, index)


@subroutine
def _walk(
    net: Net, cells: Cells, cell: int, trail: Trail, leaves: Leaves, forced: Array
) -> tuple[int, int, int, int]:
    count, phase = len(net.entries), _ENTER
    neuron = at = peak = depth = found = serial = 0
    for step in range(1 << 62):
        if cell == UNKNOWN:
            return UNSURE, depth, found, neuron
        if cell == EMPTY or neuron == count:
            go_on = cell == EMPTY or _report(net, cells, cell, leaves, found)
            found += cell != EMPTY
            # Unless the cells are wanted, one is enough for the last neuron's causal set.
            last = (count - 1, _ORDER) if cell != EMPTY and not len(leaves.rows) else (-1, -1)
            while (
                depth > trail.floor
                and (trail.saved[depth - 1, 1], trail.saved[depth - 1, 2]) == last
            ):
                depth -= 1
                trail.path[depth] = 0
            depth = go_back(trail, depth)
            if not depth:
                return FINISHED, depth, found, neuron
            if not go_on or found >= trail.budget or step > _WORK + 4 * len(net.causal):
                return PAUSED, depth, found, neuron
            cell, neuron, phase, at, peak = trail.saved[depth - 1]
            _copy_peak(net, depth - 1, -1)
            serial += 1
            if phase == _SEPARATE:
                net.causal[at - 1] = False
            continue
        begin, stop = net.starts[neuron], mark(net, neuron, OWN)
        if cell + 2 * (stop - begin) + 16 > len(cells.rows):
            break
        where = ABOVE
        if phase == _ENTER:
            serial += neuron > 0 and cell != net.entries[neuron - 1]
            remaining, net.entries[neuron] = bound(net, cells, cell, serial, neuron), cell
            earliest, latest = net.bounds[stop + EARLIEST, 0], net.bounds[stop + LATEST, 0]
            if earliest == np.inf:
                net.fires[neuron], neuron = False, neuron + 1
            elif not remaining and latest < np.inf:
                fire(net, cells, neuron)
                neuron += 1
            elif stop <= len(forced):
                phase = _CHECK if _set_causal(net, neuron, forced) else _SILENCE
                cell = duplicate(cells, cell, cell + 1)
            else:
                where = ABOVE if latest < np.inf else _slope_side(net, cells, neuron, False)
                second = False
                if where == BELOW:  # it may stay silent
                    fork(cells, cell)
                    second, depth = choose(trail, depth, cell, (neuron, _SILENCE, 0, 0)), depth + 1
                    cell += 2 - second
                else:
                    cell = duplicate(cells, cell, cell + 1)
                phase, at = _SILENCE if second else _SEPARATE, begin
                if remaining and not second:
                    cell = _within_bounds(net, cells, cell, neuron, FREE)
        elif phase == _SEPARATE and at < stop:
            if net.undecided[at]:
                where = _compare(net, cells, cell, stop + FREE, at)
                if where == BOTH:
                    split(cells, cell, size_of(net, stop + FREE) + size_of(net, at), (0, 0))
                    second, depth = (
                        choose(trail, depth, cell, (neuron, phase, at + 1, 0)),
                        depth + 1,
                    )
                    cell, where = cell + 2 - second, BELOW if second else ABOVE
                net.causal[at] = where == ABOVE
            at += 1
        elif phase in (_SEPARATE, _CHECK):
            cell, phase, peak = _where_causal(net, cells, cell, neuron), _NEXT_PEAK, begin
        elif phase == _SILENCE:
            net.fires[neuron], phase, peak = _set_causal(net, neuron, forced[:0]), _NEXT_PEAK, begin
        elif phase == _NEXT_PEAK:
            if peak == stop:
                neuron, phase = neuron + 1, _ENTER
            elif (
                net.undecided[peak] and net.numbers.weights[peak] < 0 and _counts(net, neuron, peak)
            ):
                _set_peak(net.numbers, neuron)
                _set_peak(net.shadows, neuron)
                phase, at = _ORDER, begin
            else:
                peak += 1
        elif at < stop:
            where = _order(net, cells, cell, neuron, peak, at)
            if where == BOTH:
                split(cells, cell, size_of(net, peak) + size_of(net, at), (0, 0))
                _copy_peak(net, -1, depth)
                second, depth = choose(trail, depth, cell, (neuron, phase, at + 1, peak)), depth + 1
                cell, where = cell + 2 - second, BELOW if second else ABOVE
            if where == ABOVE:
                _lower_peak(net, net.numbers, peak, at, cells.test)
                if cells.tolerance:
                    _lower_peak(net, net.shadows, peak, at, cells.test_shadows)
            at += 1
        else:
            cell, phase, peak = (
                _where_below_threshold(net, cells, cell, neuron, peak),
                _NEXT_PEAK,
                peak + 1,
            )
        cell = UNKNOWN if where == DOUBT else cell
    return FULL, depth, found, neuron


@kernel
def walk(
    net: Net, cells: Cells, cell: int, trail: Trail, leaves: Leaves, forced: Array
) -> tuple[int, int, int, int]:
    """Walk on from the trail. Return how that ended, the depth, the cells found and the neuron.

    `forced` is the beginning of a pattern, to which the walk keeps.
    """
    return _walk(
        by_reference(net),
        by_reference(cells),
        cell,
        by_reference(trail),
        by_reference(leaves),
        forced,
    )
