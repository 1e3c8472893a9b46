"""The forms of a spiking network: arrivals, firing times, and bounds on them in a cell.

Each neuron's synapses are followed by four *marks*, which like synapses are a source plus a delay:
its own firing time, a free time, and the earliest and the latest that it can fire.
"""

from typing import Any, NamedTuple

import numpy as np

from srm.regions.cells.arithmetic import exactly, minus, over, plus, shadow_of, times
from srm.regions.cells.simplex import descend
from srm.regions.cells.tables import Cells
from srm.support.jit import Array, helper, subroutine
from srm.support.sorting import sort_by_time

OWN, FREE, EARLIEST, LATEST, MARKS = range(5)
_MARGIN = 2.0**-14  # by which every bound is widened, so that no bound is a doubtful cut


class Numbers(NamedTuple):
    """A network's values, as floats, shadows or fractions."""

    weights: Array
    delays: Array
    thresholds: Array
    forms: Array  # (sources, width) spike times: the neurons, then inputs, clocks and the free time
    peaks: Array  # (slots + 1, width) the threshold minus a potential: at each choice, and now last


class Net(NamedTuple):
    """The wiring, and the decisions so far."""

    starts: Array  # (neurons + 1,)
    sources: Array
    outputs: Array
    sizes: Array  # (sources,)
    fires: Array  # (sources,)
    causal: Array  # (synapses,)
    undecided: Array  # (synapses,) whether its bounds leave it open
    bounds: Array  # (synapses, 2) from a reference time
    known: Array  # (sources, 4) the cell's serial number, the reference, and the bounds from it
    entries: Array  # (neurons,) the cell in which each was taken up
    sorted_times: Array
    sorted_synapses: Array
    powers: Array
    numbers: Numbers
    shadows: Numbers


@helper
def synapses(net: Net, neuron: int) -> range:
    """Return a neuron's synapses. Its marks begin at the end of these."""
    return range(net.starts[neuron], net.starts[neuron + 1] - MARKS)


@helper
def mark(net: Net, neuron: int, which: int) -> int:
    """Return the index of one of a neuron's marks."""
    return net.starts[neuron + 1] - MARKS + which


@helper
def write_gap(net: Net, numbers: Numbers, later: int, earlier: int, out: Array) -> None:
    """Write one arrival minus another to row 0."""
    first, second = numbers.forms[net.sources[later]], numbers.forms[net.sources[earlier]]
    for k in range(len(first)):
        out[0, k] = minus(first[k], second[k])
    out[0, 0] = plus(out[0, 0], minus(numbers.delays[later], numbers.delays[earlier]))


@helper
def size_of(net: Net, synapse: int) -> float:
    """Return the magnitude that an arrival's rounding error is relative to."""
    return net.sizes[net.sources[synapse]] + abs(net.numbers.delays[synapse])


@helper
def total_weight(net: Net, numbers: Numbers, neuron: int, causal_only: bool) -> Any:
    """Return the slope once the causal spikes, or all, have arrived."""
    total = 0 * numbers.thresholds[neuron]
    for synapse in synapses(net, neuron):
        if net.causal[synapse] if causal_only else net.fires[net.sources[synapse]]:
            total = plus(total, numbers.weights[synapse])
    return total


@helper
def _write_firing_time(net: Net, numbers: Numbers, neuron: int) -> None:
    own = numbers.forms[neuron]
    for k in range(len(own)):
        own[k] = numbers.thresholds[neuron] if k == 0 else 0
    for synapse in synapses(net, neuron):
        if net.causal[synapse]:
            weight, source = numbers.weights[synapse], numbers.forms[net.sources[synapse]]
            own[0] = plus(own[0], times(weight, numbers.delays[synapse]))
            for k in range(len(own)):
                own[k] = plus(own[k], times(weight, source[k]))
    inverse = over(1, total_weight(net, numbers, neuron, True))
    for k in range(len(own)):
        own[k] = times(own[k], inverse)


@subroutine
def fire(net: Net, cells: Cells, neuron: int) -> None:
    """Give a neuron the firing time of its causal set."""
    _write_firing_time(net, net.numbers, neuron)
    if cells.tolerance:
        _write_firing_time(net, net.shadows, neuron)
    spread = float(net.numbers.thresholds[neuron]) ** 2
    for synapse in synapses(net, neuron):
        spread += net.causal[synapse] * (net.numbers.weights[synapse] * size_of(net, synapse)) ** 2
    size = spread**0.5 / total_weight(net, net.numbers, neuron, True)
    for value in net.numbers.forms[neuron]:
        size = max(size, abs(value))
    net.sizes[neuron], net.fires[neuron] = size, True


@helper
def _bound_source(
    net: Net, cells: Cells, cell: int, serial: int, source: int, reference: int
) -> None:
    known, forms = net.known[source], net.numbers.forms
    if known[0] != serial or known[1] != reference:
        for k in range(forms.shape[1]):
            cells.test[0, k] = forms[source, k] - forms[reference, k]
        size = net.sizes[source] + net.sizes[reference]
        known[0], known[1] = serial, reference
        known[2] = descend(cells, cell, 1, size, True)[1] - _MARGIN * size
        known[3] = _MARGIN * size - descend(cells, cell, -1, size, True)[1]


@subroutine
def _first_reach(net: Net, neuron: int, eager: bool) -> float:
    """Return when the neuron fires if each spike comes at its best, or worst, bound."""
    count, weights, lean = 0, net.numbers.weights, _MARGIN if eager else -_MARGIN
    for synapse in synapses(net, neuron):
        time = net.bounds[synapse, int((weights[synapse] > 0) != eager)]
        if net.fires[net.sources[synapse]] and weights[synapse] and time < np.inf:
            if time == -np.inf:
                return -np.inf if eager else np.inf
            net.sorted_times[count], net.sorted_synapses[count] = time, synapse
            count += 1
    sort_by_time(net.sorted_times, net.sorted_synapses, count)
    gap, slope = net.numbers.thresholds[neuron] * (1 - lean), 0.0
    for k in range(count):
        weight, now = weights[net.sorted_synapses[k]], net.sorted_times[k]
        slope += weight + lean * abs(weight)
        wait = net.sorted_times[k + 1] - now if k + 1 < count else np.inf
        if slope > 0 and slope * wait >= gap:
            return now + gap / slope
        gap -= slope * wait if k + 1 < count else 0.0
    return np.inf


@subroutine
def bound(net: Net, cells: Cells, cell: int, serial: int, neuron: int) -> int:
    """Decide the synapses that surely arrive before or after the spike. Return how many remain."""
    reference = -1
    remaining = 0
    for synapse in synapses(net, neuron):
        source = net.sources[synapse]
        if net.fires[source]:
            reference = source if reference < 0 else reference
            _bound_source(net, cells, cell, serial, source, reference)
            for end in range(2):
                widened = net.numbers.delays[synapse] * (1 + (2 * end - 1) * _MARGIN)
                net.bounds[synapse, end] = net.known[source, 2 + end] + widened
    earliest, latest = _first_reach(net, neuron, True), _first_reach(net, neuron, False)
    for which, time in ((EARLIEST, earliest), (LATEST, latest)):
        at = mark(net, neuron, which)
        net.sources[at], net.bounds[at, 0] = reference, time
        if abs(time) < np.inf:
            net.numbers.delays[at] = exactly(time)
            net.shadows.delays[at] = shadow_of(time, net.powers) if cells.tolerance else 0
    for synapse in synapses(net, neuron):
        arrives = net.fires[net.sources[synapse]] and earliest < np.inf
        net.causal[synapse] = arrives and net.bounds[synapse, 1] < earliest
        net.undecided[synapse] = (
            arrives and not net.causal[synapse] and net.bounds[synapse, 0] <= latest
        )
        remaining += int(net.undecided[synapse])
    return remaining
