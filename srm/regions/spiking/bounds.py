"""Bounds on arrivals and firing times in a cell, which decide most synapses without a cut."""

import numpy as np

from srm.regions.cells.arithmetic import exactly, shadow_of
from srm.regions.cells.simplex import descend
from srm.regions.cells.tables import Cells
from srm.regions.spiking.forms import mark, synapses
from srm.regions.spiking.tables import EARLIEST, LATEST, Net
from srm.support.jit import helper, subroutine
from srm.support.sorting import sort_by_time

_MARGIN = 2.0**-14  # by which every bound is widened, so that no bound is a doubtful cut


@helper
def _bound_source(net: Net, cells: Cells, cell: int, source: int, reference: int) -> None:
    """Find the range of one source's time minus another's, unless that is known for this cell."""
    known = net.source_bounds[source]
    if known.serial == net.serial[0] and known.reference == reference:
        return
    forms = net.numbers.forms
    for k in range(forms.shape[1]):
        cells.test[0, k] = forms[source, k] - forms[reference, k]
    size = net.sizes[source] + net.sizes[reference]
    known.serial = net.serial[0]
    known.reference = reference
    known.earliest = descend(cells, cell, 1, size, True)[1] - _MARGIN * size
    known.latest = _MARGIN * size - descend(cells, cell, -1, size, True)[1]


@helper
def _bound_arrivals(net: Net, cells: Cells, cell: int, neuron: int) -> int:
    """Bound each arrival, and return the reference: the first of the sources that fire."""
    reference = -1
    for synapse in synapses(net, neuron):
        source = net.sources[synapse]
        if not net.fires[source]:
            continue
        if reference < 0:
            reference = source
        _bound_source(net, cells, cell, source, reference)
        delay = net.numbers.delays[synapse]
        net.earliest[synapse] = net.source_bounds[source].earliest + delay * (1 - _MARGIN)
        net.latest[synapse] = net.source_bounds[source].latest + delay * (1 + _MARGIN)
    return reference


@subroutine
def _extreme_firing_time(net: Net, neuron: int, soonest: bool) -> float:
    """Return the soonest that a neuron can fire, or else the latest.

    It fires soonest if excitation comes as early as it can, and inhibition as late.
    """
    weights = net.numbers.weights
    count = 0
    for synapse in synapses(net, neuron):
        early = (weights[synapse] > 0) == soonest
        time = net.earliest[synapse] if early else net.latest[synapse]
        if net.fires[net.sources[synapse]] and weights[synapse] and time < np.inf:
            if time == -np.inf:
                return -np.inf if soonest else np.inf
            net.sorted_times[count] = time
            net.sorted_synapses[count] = synapse
            count += 1
    sort_by_time(net.sorted_times, net.sorted_synapses, count)
    margin = _MARGIN if soonest else -_MARGIN
    headroom = net.numbers.thresholds[neuron] * (1 - margin)
    slope = 0.0
    for k in range(count):
        weight = weights[net.sorted_synapses[k]]
        slope += weight + margin * abs(weight)
        now = net.sorted_times[k]
        wait = net.sorted_times[k + 1] - now if k + 1 < count else np.inf
        if slope > 0 and slope * wait >= headroom:
            return now + headroom / slope
        if k + 1 < count:
            headroom -= slope * wait
    return np.inf


@helper
def _set_mark(net: Net, cells: Cells, index: int, reference: int, time: float) -> None:
    net.sources[index] = reference
    net.earliest[index] = net.latest[index] = time
    if abs(time) < np.inf:
        net.numbers.delays[index] = exactly(time)
        net.shadows.delays[index] = shadow_of(time, net.powers) if cells.tolerance else 0


@subroutine
def decide_by_bounds(net: Net, cells: Cells, cell: int, neuron: int) -> int:
    """Decide the synapses that surely arrive before or after the spike. Return how many remain."""
    reference = _bound_arrivals(net, cells, cell, neuron)
    earliest = _extreme_firing_time(net, neuron, True)
    latest = _extreme_firing_time(net, neuron, False)
    _set_mark(net, cells, mark(net, neuron, EARLIEST), reference, earliest)
    _set_mark(net, cells, mark(net, neuron, LATEST), reference, latest)
    remaining = 0
    for synapse in synapses(net, neuron):
        may_count = net.fires[net.sources[synapse]] and earliest < np.inf
        surely_before = may_count and net.latest[synapse] < earliest
        net.causal[synapse] = surely_before
        net.undecided[synapse] = may_count and not surely_before and net.earliest[synapse] <= latest
        remaining += int(net.undecided[synapse])
    return remaining
