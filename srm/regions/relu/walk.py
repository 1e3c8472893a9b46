"""The activation regions of a network of ReLUs and maxima.

A unit has one *register*, the form of its input, and a maximum has one for each of its members.
When a layer is decided, only the outputs that changed since the last time are sent on.
"""

from typing import Any, NamedTuple

from srm.regions.cells.arithmetic import minus, plus, times
from srm.regions.cells.stack import choose, fork, go_back, report, side, split
from srm.regions.cells.tables import (
    ABOVE,
    BELOW,
    BOTH,
    CROWDED,
    DOUBT,
    EMPTY,
    FINISHED,
    FULL,
    NO_ROW,
    PAUSED,
    UNKNOWN,
    UNSURE,
    ZERO,
    Cells,
    Leaves,
    Trail,
)
from srm.regions.cells.vertices import lowest_bit, sides
from srm.support.jit import Array, helper, kernel, signed, subroutine, unsigned
from srm.support.references import by_reference
from srm.support.simd import LANES

LINEAR, BENT, POOL = range(3)  # kinds of layer
_TOO_MANY = -3  # vertices, in place of a cell


class Numbers(NamedTuple):
    """A network's values, as floats, shadows or fractions."""

    weights: Array
    slopes: Array  # (neurons,) below zero
    forms: Array  # (width, registers)
    sent: Array  # (width, neurons) each output, as the later registers have it


class Net(NamedTuple):
    """The wiring, and the decisions so far."""

    kinds: Array  # (layers,)
    layers: Array  # (layers + 1,) first neuron
    members: Array  # (neurons + 1,) first register
    starts: Array  # (neurons + 1,) first outgoing synapse
    targets: Array  # registers, ascending
    consecutive: Array  # (neurons,) whether its targets count up, so that a loop vectorises
    sizes: Array  # (registers,) with `LANES` to spare, as the forms have
    outputs: Array
    pattern: Array  # (neurons,) 1 if above zero, or the largest member
    crossing: Array  # from each layer's first neuron on, those that cut the cell it began with
    crossing_ends: Array  # (layers,)
    shadowed: Array  # (1,) the layers whose shadows are sent
    numbers: Numbers
    shadows: Numbers


@helper
def _spread(net: Net, numbers: Numbers, neuron: int, axis: int, change: Any) -> None:
    forms, weights = numbers.forms[axis], numbers.weights
    begin, stop = unsigned(net.starts[neuron]), unsigned(net.starts[1:][neuron])
    if net.consecutive[neuron]:
        first = unsigned(net.targets[begin])
        for k in range(stop - begin):
            forms[first + k] = plus(forms[first + k], times(change, weights[begin + k]))
    else:
        for k in range(begin, stop):
            forms[net.targets[k]] = plus(forms[net.targets[k]], times(change, weights[k]))


@subroutine
def _send(net: Net, numbers: Numbers, layer: int, every: bool) -> None:
    """Send on the changes of `every` neuron, or of those that cut the layer's cell."""
    forms, sent, pooled = numbers.forms, numbers.sent, net.kinds[layer] == POOL
    stop = net.layers[layer + 1] if every else net.crossing_ends[layer]
    for at in range(unsigned(net.layers[layer]), unsigned(stop)):
        neuron = unsigned(at if every else unsigned(net.crossing[at]))
        choice = net.pattern[neuron]
        own = unsigned(net.members[neuron] + choice * pooled)
        factor = 1 if choice | pooled else numbers.slopes[neuron]
        for axis in range(unsigned(len(forms))):
            value = times(factor, forms[axis, own])
            if value != sent[axis, neuron]:
                _spread(net, numbers, neuron, axis, minus(value, sent[axis, neuron]))
                sent[axis, neuron] = value


@subroutine
def _send_shadows(net: Net, stop: int) -> None:
    for layer in range(net.shadowed[0], stop):
        _send(net, net.shadows, layer, True)
    net.shadowed[0] = stop


@helper
def _write_gap(forms: Array, first: int, second: int, out: Array, row: int) -> None:
    """Write one register minus another. Either may be NO_ROW, for zero."""
    for axis in range(unsigned(len(forms))):
        value = forms[axis, unsigned(first)] if first != NO_ROW else 0
        out[row, axis] = minus(value, forms[axis, unsigned(second)]) if second != NO_ROW else value


@subroutine
def _side_by_shadows(net: Net, cells: Cells, cell: int, layer: int, pair: tuple[int, int]) -> int:
    _send_shadows(net, layer)
    row = cell
    while row != NO_ROW:
        if max(cells.notes[row, 0], cells.notes[row, 1]) != NO_ROW:
            _write_gap(
                net.shadows.forms, cells.notes[row, 0], cells.notes[row, 1], cells.shadows, row
            )
        row = cells.parents[row]
    _write_gap(net.shadows.forms, pair[0], pair[1], cells.test_shadows, 0)
    return side(cells, cell, _size(net, pair), True)


@helper
def _size(net: Net, pair: tuple[int, int]) -> float:
    return net.sizes[unsigned(pair[0])] + (net.sizes[pair[1]] if pair[1] != NO_ROW else 0.0)


@helper
def _compare(net: Net, cells: Cells, cell: int, layer: int, pair: tuple[int, int]) -> int:
    """Place one register minus another."""
    _write_gap(net.numbers.forms, pair[0], pair[1], cells.test, 0)
    where = side(cells, cell, _size(net, pair), False)
    return _side_by_shadows(net, cells, cell, layer, pair) if where == DOUBT else where


@subroutine
def _try_pool(net: Net, cells: Cells, cell: int, layer: int, neuron: int) -> int:
    """Find the member that is largest in the whole cell. Return BOTH if there may be none."""
    first = best = net.members[neuron]
    for member in range(first + 1, net.members[neuron + 1]):
        where = _compare(net, cells, cell, layer, (member, best))
        if where in (BOTH, DOUBT):
            return where
        best = member if where == ABOVE else best
    net.pattern[neuron] = best - first
    return ABOVE


@helper
def _try(net: Net, cells: Cells, cell: int, layer: int, neuron: int) -> int:
    """Decide a neuron, unless it cuts the cell."""
    if net.kinds[layer] == POOL:
        return _try_pool(net, cells, cell, layer, neuron)
    where = _compare(net, cells, cell, layer, (net.members[unsigned(neuron)], NO_ROW))
    net.pattern[unsigned(neuron)] = where == ABOVE
    return where


@subroutine
def _where_largest(net: Net, cells: Cells, cell: int, layer: int, neuron: int, winner: int) -> int:
    """Return the part of a cell in which a member is the first of the largest."""
    net.pattern[neuron], own = winner, net.members[neuron] + winner
    for member in range(net.members[neuron], net.members[neuron + 1]):
        where = ABOVE if member == own else _compare(net, cells, cell, layer, (own, member))
        if where == DOUBT:
            return UNKNOWN
        if where == BELOW or (where == ZERO and member < own):
            return EMPTY
        if where == BOTH:
            if not split(cells, cell, _size(net, (own, member)), (own, member)):
                return _TOO_MANY
            cell += 2
    return cell


@helper
def _enter(net: Net, cells: Cells, cell: int, layer: int) -> None:
    """Decide most of a layer's neurons at once, and list the rest."""
    first = end = net.layers[layer]
    stop = net.layers[layer + 1] if net.kinds[layer] != LINEAR else first
    if cells.by_vertices and net.kinds[layer] == BENT:
        for start in range(first, stop, LANES):
            count = min(stop - start, LANES)
            above, others = sides(
                cells, cell, net.numbers.forms, net.sizes, net.members[start], count
            )
            for k in range(count):
                net.pattern[unsigned(start + k)] = above >> k & 1
            while others:
                net.crossing[end] = start + signed(lowest_bit(others))
                end, others = (
                    end + (net.numbers.slopes[net.crossing[end]] != 1),
                    others & others - 1,
                )
    else:
        for neuron in range(first, stop):
            if net.numbers.slopes[neuron] != 1 and _try(net, cells, cell, layer, neuron) in (
                BOTH,
                DOUBT,
            ):
                net.crossing[end], end = neuron, end + 1
    net.crossing_ends[layer] = end


@subroutine
def _report(net: Net, cells: Cells, cell: int, leaves: Leaves, index: int) -> bool:
    _send(net, net.numbers, len(net.kinds) - 1, True)
    if leaves.map_shadows.shape[1]:
        _send_shadows(net, len(net.kinds))
    for axis in range(len(net.numbers.sent)):
        for k in range(leaves.maps.shape[1]):
            leaves.maps[index, k, axis] = net.numbers.sent[axis, net.outputs[k]]
        for k in range(leaves.map_shadows.shape[1]):
            leaves.map_shadows[index, k, axis] = net.shadows.sent[axis, net.outputs[k]]
    return report(cells, cell, net.pattern, leaves, index)


@subroutine
def _walk(
    net: Net, cells: Cells, cell: int, trail: Trail, leaves: Leaves, widest: int
) -> tuple[int, int, int, int]:
    last, reporting = len(net.kinds) - 1, len(leaves.ends) > 1
    layer = at = depth = found = member = 0
    unsent = net.crossing_ends[0] = 0  # the first layer that was not sent since it was entered
    while cell + 2 * widest + 4 < len(cells.rows):
        go_on = True
        if cell == EMPTY or (at == net.crossing_ends[layer] and layer == last):
            if cell != EMPTY:
                go_on = _report(net, cells, cell, leaves, found) if reporting else True
                found += 1
            depth = go_back(trail, depth)
            if not depth:
                return FINISHED, depth, found, layer
            if found >= trail.budget or not go_on:
                return PAUSED, depth, found, layer
            saved = trail.saved[unsigned(depth - 1)]
            cell, layer, at, member = saved[0], saved[1], saved[2], saved[3]
            net.shadowed[0] = min(net.shadowed[0], layer)
            if not member:
                net.pattern[net.crossing[unsigned(at)]], at = 0, at + 1
            continue
        if at == net.crossing_ends[layer]:
            _send(net, net.numbers, layer, layer >= unsent)
            layer, at, unsent = layer + 1, net.layers[layer + 1], layer + 1
            _enter(net, cells, cell, layer)
            continue
        neuron = net.crossing[unsigned(at)]
        where = BOTH if member else _try(net, cells, cell, layer, neuron)
        if where == DOUBT:
            return UNSURE, depth, found, layer
        if where != BOTH:
            at += 1
        elif net.kinds[layer] == POOL:
            if net.members[neuron] + member + 1 < net.members[neuron + 1]:
                fork(cells, cell)
                second, depth = choose(trail, depth, cell, (layer, at, member + 1, 0)), depth + 1
                cell, member = cell + 2 - second, member + second
                if second:
                    continue
            cell, at, member = _where_largest(net, cells, cell, layer, neuron, member), at + 1, 0
            if cell < EMPTY:
                return UNSURE if cell == UNKNOWN else CROWDED, depth, found, layer
        elif layer == last and at + 1 == net.crossing_ends[layer] and not reporting:
            found, cell = found + 2, EMPTY  # no need to make the two parts
        else:
            pair = net.members[neuron], NO_ROW
            if not split(cells, cell, _size(net, pair), pair):
                return CROWDED, depth, found, layer
            second, depth = choose(trail, depth, cell, (layer, at, 0, 0)), depth + 1
            net.pattern[neuron], cell, at = not second, cell + 2 - second, at + 1
    return FULL, depth, found, layer


@kernel
def walk(
    net: Net, cells: Cells, cell: int, trail: Trail, leaves: Leaves, widest: int
) -> tuple[int, int, int, int]:
    """Walk on from the trail. Return how that ended, the depth, the cells found and the layer.

    `widest` is the most members in a pool.
    """
    return _walk(
        by_reference(net),
        by_reference(cells),
        cell,
        by_reference(trail),
        by_reference(leaves),
        widest,
    )
