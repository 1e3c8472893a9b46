"""Narrowing a cell to where a neuron behaves as supposed.

The functions named `where_…` return the part of a cell in which their condition holds: the cell
itself, a new cell further up the stack, EMPTY, or UNKNOWN.
"""

import numpy as np

from srm.regions.cells.arithmetic import minus, times
from srm.regions.cells.stack import duplicate, side, split
from srm.regions.cells.tables import ABOVE, BELOW, BOTH, DOUBT, EMPTY, UNKNOWN, ZERO, Cells
from srm.regions.problem import MAY_JUMP
from srm.regions.spiking.forms import fire, mark, size_of, synapses, total_weight, write_gap
from srm.regions.spiking.tables import EARLIEST, LATEST, SPIKE, Net, Numbers
from srm.support.jit import Array, helper, subroutine


@subroutine
def compare(net: Net, cells: Cells, cell: int, later: int, earlier: int) -> int:
    """Return the side of one arrival or mark minus another, which becomes the test form."""
    write_gap(net, net.numbers, later, earlier, cells.test)
    if cells.tolerance:
        write_gap(net, net.shadows, later, earlier, cells.test_shadows)
    return side(cells, cell, size_of(net, later) + size_of(net, earlier), True)


@subroutine
def slope_side(net: Net, cells: Cells, neuron: int, causal_only: bool) -> int:
    """Return ABOVE if the potential rises after the causal arrivals, or after all of them."""
    slope = total_weight(net, net.numbers, neuron, causal_only)
    size = 0.0
    for synapse in synapses(net, neuron):
        size += abs(net.numbers.weights[synapse])
    if cells.tolerance and abs(slope) <= size * cells.tolerance:
        return DOUBT if total_weight(net, net.shadows, neuron, causal_only) else BELOW
    return ABOVE if slope > 0 else BELOW


@subroutine
def _where_positive(cells: Cells, cell: int, test_side: int, size: float, note: int) -> int:
    if test_side == BOTH:
        split(cells, cell, size, (note, note))
        return cell + 2
    if test_side == DOUBT:
        return UNKNOWN
    return cell if test_side == ABOVE else EMPTY


@subroutine
def _where_later(net: Net, cells: Cells, cell: int, later: int, earlier: int) -> int:
    if cell < 0:
        return cell
    gap_side = compare(net, cells, cell, later, earlier)
    if gap_side == ZERO and net.undecided[later]:  # an arrival that ties with the spike is late
        gap_side = ABOVE
    note = MAY_JUMP if net.numbers.weights[later] < 0 else 0
    size = size_of(net, later) + size_of(net, earlier)
    return _where_positive(cells, cell, gap_side, size, note)


@subroutine
def where_within_bounds(net: Net, cells: Cells, cell: int, neuron: int, which: int) -> int:
    """Keep the part where a mark lies between the earliest and the latest firing time."""
    time = mark(net, neuron, which)
    earliest = mark(net, neuron, EARLIEST)
    latest = mark(net, neuron, LATEST)
    if net.earliest[earliest] > -np.inf:
        cell = _where_later(net, cells, cell, time, earliest)
    if net.latest[latest] < np.inf:
        cell = _where_later(net, cells, cell, latest, time)
    return cell


@subroutine
def where_causal(net: Net, cells: Cells, top: int, neuron: int) -> int:
    """Keep the part where the potential rises to the threshold after exactly the causal arrivals.

    This starts again from the neuron's entry cell, without the cuts by the free time. `top` is the
    last slot in use.
    """
    slope = slope_side(net, cells, neuron, True)
    if slope != ABOVE:
        return UNKNOWN if slope == DOUBT else EMPTY
    fire(net, cells, neuron)
    cell = duplicate(cells, net.entry_cells[neuron], top + 1)
    spike = mark(net, neuron, SPIKE)
    for synapse in synapses(net, neuron):
        if net.undecided[synapse]:
            later, earlier = (spike, synapse) if net.causal[synapse] else (synapse, spike)
            cell = _where_later(net, cells, cell, later, earlier)
    return where_within_bounds(net, cells, cell, neuron, SPIKE)


@helper
def contributes(net: Net, neuron: int, synapse: int) -> bool:
    """Whether a spike adds to the potential before the neuron fires, or at all if it does not."""
    return net.causal[synapse] if net.fires[neuron] else net.fires[net.sources[synapse]]


@helper
def order_of_peak(net: Net, cells: Cells, cell: int, neuron: int, peak: int, synapse: int) -> int:
    """Return ABOVE if a synapse adds to the potential before the peak, and BELOW if it does not."""
    if synapse == peak or net.numbers.weights[synapse] == 0:
        return BELOW
    if not contributes(net, neuron, synapse) or net.earliest[synapse] > net.latest[peak]:
        return BELOW
    if net.latest[synapse] < net.earliest[peak]:
        return ABOVE
    return compare(net, cells, cell, peak, synapse)


@helper
def reset_headroom(numbers: Numbers, neuron: int) -> None:
    """Begin a peak's headroom with the whole threshold."""
    for k in range(numbers.headroom.shape[1]):
        numbers.headroom[-1, k] = numbers.thresholds[neuron] if k == 0 else 0


@helper
def copy_headroom(net: Net, source: int, target: int) -> None:
    """Copy one row of the headroom to another."""
    for k in range(net.numbers.headroom.shape[1]):
        net.numbers.headroom[target, k] = net.numbers.headroom[source, k]
        net.shadows.headroom[target, k] = net.shadows.headroom[source, k]


@helper
def reduce_headroom(net: Net, numbers: Numbers, peak: int, synapse: int, gap: Array) -> None:
    """Subtract what a synapse has added to the potential by the peak. `gap` is overwritten."""
    write_gap(net, numbers, peak, synapse, gap)
    for k in range(numbers.headroom.shape[1]):
        added = times(numbers.weights[synapse], gap[0, k])
        numbers.headroom[-1, k] = minus(numbers.headroom[-1, k], added)


@subroutine
def where_below_threshold(net: Net, cells: Cells, cell: int, neuron: int, peak: int) -> int:
    """Keep the part where a peak's headroom, now fully summed, is positive."""
    size = float(net.numbers.thresholds[neuron])
    for synapse in synapses(net, neuron):
        if contributes(net, neuron, synapse):
            size += abs(net.numbers.weights[synapse]) * (size_of(net, synapse) + size_of(net, peak))
    for k in range(cells.rows.shape[1]):
        cells.test[0, k] = net.numbers.headroom[-1, k]
        cells.test_shadows[0, k] = net.shadows.headroom[-1, k]
    return _where_positive(cells, cell, side(cells, cell, size, True), size, MAY_JUMP)
