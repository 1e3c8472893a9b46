"""The walk over the activation regions of a network of ReLUs and max-pools.

It decides one layer after another. On entering a layer, it lists the neurons that cut the present
cell, and then branches on each of those. When a layer is decided, only the outputs that changed
since the last time are sent on to the later layers.
"""

from typing import Any

from srm.regions.cells.arithmetic import minus, plus, times
from srm.regions.cells.stack import fork, report, side, split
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
    Outcome,
    Trail,
)
from srm.regions.cells.trail import go_back, takes_second
from srm.regions.cells.vertices import lowest_bit, sides
from srm.regions.relu.tables import LINEAR, POOL, RECTIFIED, Net, Numbers
from srm.support.jit import Array, helper, kernel, signed, subroutine, unsigned
from srm.support.simd import LANES

_TOO_MANY = -3  # in place of a cell that has too many vertices


@helper
def _spread(net: Net, numbers: Numbers, neuron: int, axis: int, change: Any) -> None:
    """Add a change in one coefficient of a neuron's output to the registers that it feeds."""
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
    forms, sent = numbers.forms, numbers.sent
    pooled = net.kinds[layer] == POOL
    stop = net.layers[layer + 1] if every else net.crossing_ends[layer]
    for at in range(unsigned(net.layers[layer]), unsigned(stop)):
        neuron = unsigned(at if every else unsigned(net.crossing[at]))
        choice = net.pattern[neuron]
        register = unsigned(net.members[neuron] + choice * pooled)
        factor = 1 if choice | pooled else numbers.slopes[neuron]
        for axis in range(unsigned(len(forms))):
            value = times(factor, forms[axis, register])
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
    """Settle a doubt: work out the shadows of the cell's rows from their notes, and test again."""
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
    """Return the side of one register minus another."""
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
    """Decide a neuron, unless it cuts the cell. Return its side."""
    if net.kinds[layer] == POOL:
        return _try_pool(net, cells, cell, layer, neuron)
    where = _compare(net, cells, cell, layer, (net.members[unsigned(neuron)], NO_ROW))
    net.pattern[unsigned(neuron)] = where == ABOVE
    return where


@subroutine
def _where_largest(net: Net, cells: Cells, cell: int, layer: int, neuron: int, winner: int) -> int:
    """Return the part of a cell in which a member is the first of the largest."""
    net.pattern[neuron] = winner
    largest = net.members[neuron] + winner
    for member in range(net.members[neuron], net.members[neuron + 1]):
        where = ABOVE if member == largest else _compare(net, cells, cell, layer, (largest, member))
        if where == DOUBT:
            return UNKNOWN
        if where == BELOW or (where == ZERO and member < largest):
            return EMPTY
        if where == BOTH:
            if not split(cells, cell, _size(net, (largest, member)), (largest, member)):
                return _TOO_MANY
            cell += 2
    return cell


@helper
def _list_by_vertices(net: Net, cells: Cells, cell: int, layer: int) -> int:
    """Decide `LANES` ReLUs at a time. Return the end of the list of those that remain."""
    end = net.layers[layer]
    stop = net.layers[layer + 1]
    for start in range(net.layers[layer], stop, LANES):
        count = min(stop - start, LANES)
        above, unclear = sides(cells, cell, net.numbers.forms, net.sizes, net.members[start], count)
        for k in range(count):
            net.pattern[unsigned(start + k)] = above >> k & 1
        while unclear:
            neuron = start + signed(lowest_bit(unclear))
            unclear &= unclear - 1
            net.crossing[end] = neuron
            end += net.numbers.slopes[neuron] != 1  # a slope of 1 has no kink
    return end


@helper
def _enter(net: Net, cells: Cells, cell: int, layer: int) -> None:
    """Decide the neurons of a layer that do not cut the cell, and list the rest."""
    end = net.layers[layer]
    if cells.by_vertices and net.kinds[layer] == RECTIFIED:
        end = _list_by_vertices(net, cells, cell, layer)
    elif net.kinds[layer] != LINEAR:
        for neuron in range(net.layers[layer], net.layers[layer + 1]):
            if net.numbers.slopes[neuron] == 1:
                continue
            if _try(net, cells, cell, layer, neuron) in (BOTH, DOUBT):
                net.crossing[end] = neuron
                end += 1
    net.crossing_ends[layer] = end


@subroutine
def _report(net: Net, cells: Cells, cell: int, leaves: Leaves, index: int) -> bool:
    """Write a final cell's results. Return whether there is room for another."""
    _send(net, net.numbers, len(net.kinds) - 1, True)
    if leaves.map_shadows.shape[1]:
        _send_shadows(net, len(net.kinds))
    for axis in range(len(net.numbers.sent)):
        for k in range(leaves.maps.shape[1]):
            leaves.maps[index, k, axis] = net.numbers.sent[axis, net.outputs[k]]
        for k in range(leaves.map_shadows.shape[1]):
            leaves.map_shadows[index, k, axis] = net.shadows.sent[axis, net.outputs[k]]
    return report(cells, cell, net.pattern, leaves, index)


@helper
def _save(trail: Trail, depth: int, cell: int, layer: int, position: int, member: int) -> None:
    """Note where the second branch of a choice begins."""
    saved = trail.saved[unsigned(depth)]
    saved.cell = cell
    saved.layer = layer
    saved.position = position
    saved.member = member


@subroutine
def _walk(net: Net, cells: Cells, cell: int, trail: Trail, leaves: Leaves) -> Outcome:
    # The place is in local variables, and not in a record, since this loop is the count's hot spot.
    layer = position = member = depth = found = 0
    last_layer = len(net.kinds) - 1
    reporting = len(leaves.ends) > 1
    unsent = 0  # the first layer that has not been sent since it was entered
    while cell + 2 * net.widest + 4 < len(cells.rows):
        layer_done = position == net.crossing_ends[layer]

        if cell == EMPTY or (layer_done and layer == last_layer):  # the end of a branch
            room_for_more = True
            if cell != EMPTY:
                if reporting:
                    room_for_more = _report(net, cells, cell, leaves, found)
                found += 1
            depth = go_back(trail, depth)
            if not depth:
                return Outcome(FINISHED, depth, found, layer)
            if found >= trail.budget or not room_for_more:
                return Outcome(PAUSED, depth, found, layer)
            saved = trail.saved[unsigned(depth - 1)]
            cell, layer, position, member = saved.cell, saved.layer, saved.position, saved.member
            net.shadowed[0] = min(net.shadowed[0], layer)
            if not member:  # a ReLU's second branch is the inactive one
                net.pattern[net.crossing[unsigned(position)]] = 0
                position += 1
            continue

        if layer_done:
            _send(net, net.numbers, layer, layer >= unsent)
            layer += 1
            unsent = layer
            position = net.layers[layer]
            _enter(net, cells, cell, layer)
            continue

        neuron = net.crossing[unsigned(position)]
        where = BOTH if member else _try(net, cells, cell, layer, neuron)
        if where == DOUBT:
            return Outcome(UNSURE, depth, found, layer)
        if where != BOTH:
            position += 1
        elif net.kinds[layer] == POOL:  # either this member is the largest, or a later one is
            if net.members[neuron] + member + 1 < net.members[neuron + 1]:
                fork(cells, cell)
                _save(trail, depth, cell + 1, layer, position, member + 1)
                depth += 1
                if takes_second(trail, depth - 1):
                    cell += 1
                    member += 1
                    continue
                cell += 2
            cell = _where_largest(net, cells, cell, layer, neuron, member)
            if cell in (UNKNOWN, _TOO_MANY):
                return Outcome(UNSURE if cell == UNKNOWN else CROWDED, depth, found, layer)
            position += 1
            member = 0
        elif layer == last_layer and position + 1 == net.crossing_ends[layer] and not reporting:
            found += 2  # the last cut's two parts are counted without being made
            cell = EMPTY
        else:
            pair = net.members[neuron], NO_ROW
            if not split(cells, cell, _size(net, pair), pair):
                return Outcome(CROWDED, depth, found, layer)
            _save(trail, depth, cell + 1, layer, position, 0)
            active = not takes_second(trail, depth)
            net.pattern[neuron] = active
            cell += 2 if active else 1
            depth += 1
            position += 1
    return Outcome(FULL, depth, found, layer)


@kernel
def walk(net: Net, cells: Cells, root: int, trail: Trail, leaves: Leaves) -> Outcome:
    """Replay the trail from the root cell, and walk on from there."""
    return _walk(net, cells, root, trail, leaves)  # a subroutine has no reference counting
