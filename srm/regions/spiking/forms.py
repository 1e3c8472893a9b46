"""The forms of a spiking network's arrivals and firing times."""

from typing import Any

from srm.regions.cells.arithmetic import minus, over, plus, times
from srm.regions.cells.tables import Cells
from srm.regions.spiking.tables import MARKS, Net, Numbers
from srm.support.jit import Array, helper, subroutine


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
    """Write (threshold + Σ weight·arrival) / Σ weight, over the causal synapses."""
    spike = numbers.forms[neuron]
    for k in range(len(spike)):
        spike[k] = numbers.thresholds[neuron] if k == 0 else 0
    for synapse in synapses(net, neuron):
        if net.causal[synapse]:
            weight = numbers.weights[synapse]
            source = numbers.forms[net.sources[synapse]]
            spike[0] = plus(spike[0], times(weight, numbers.delays[synapse]))
            for k in range(len(spike)):
                spike[k] = plus(spike[k], times(weight, source[k]))
    inverse = over(1, total_weight(net, numbers, neuron, True))
    for k in range(len(spike)):
        spike[k] = times(spike[k], inverse)


@subroutine
def fire(net: Net, cells: Cells, neuron: int) -> None:
    """Give a neuron the firing time of its causal set."""
    _write_firing_time(net, net.numbers, neuron)
    if cells.tolerance:
        _write_firing_time(net, net.shadows, neuron)
    # Rounding errors are taken to be independent, so their squares add up.
    spread = float(net.numbers.thresholds[neuron]) ** 2
    for synapse in synapses(net, neuron):
        spread += net.causal[synapse] * (net.numbers.weights[synapse] * size_of(net, synapse)) ** 2
    size = spread**0.5 / total_weight(net, net.numbers, neuron, True)
    for value in net.numbers.forms[neuron]:
        size = max(size, abs(value))
    net.sizes[neuron] = size
    net.fires[neuron] = True
