"""The rate code: level k is k spikes, in the last k steps of its layer's window.

A neuron sums its inputs in its current u, far below the threshold. Clock spikes then lift u by one
level at each step. From the step at which u passes the threshold, the neuron fires at every step,
until a last clock spike ends the window. So it counts exactly, whatever order its inputs had. And
as the spikes of a lower level are among those of a higher one, a maximum is a plain "or".
"""

import numpy as np
from scipy import sparse

import srm
from srm._network import weights as ops
from srm.support.checks import Array
from srm_hardware.lowering.leak import KEEP, LEAST_DECAY
from srm_hardware.lowering.staircase import Signal, Staircase, Sums, Term
from srm_hardware.programs.fields import MAX_THRESHOLD, MAX_WIDE_WEIGHT, UNITY, power_of_two
from srm_hardware.programs.program import Layer

_HEADROOM = 1.5  # of the threshold, over the largest partial sum of the calibration samples
_PULSE_BUDGET = 14_000  # for each of the two parts of a clock's weight
_PARTIAL_SUMS = 3  # steps of a window at which they are measured


class RateCode(Staircase):
    """Each layer has a window of `steps` steps, which begins as its last input arrives."""

    code = "rate"
    max_steps = 256  # beyond this, the least leak of u blurs the levels
    readout_range = MAX_THRESHOLD // 3

    def input_levels(self, pivot: int) -> tuple[int, int]:
        return 0, self.input_steps

    def readout_layer(self, sums: Sums) -> Layer:
        busy = sums.first_input + 1, sums.last_input + 1
        return Layer(len(sums.groups), MAX_THRESHOLD, current_decay=UNITY, readout=True, busy=busy)

    def schedule(self) -> tuple[int, int]:
        spans = (layer.busy for layer in self.wiring.layers.values() if layer.busy)
        longest = max(last - first + 1 for first, last in spans)
        return power_of_two(self.last_step), power_of_two(longest)

    def add_maximum(self, name: str, source: Signal, members: sparse.csr_array) -> tuple[str, int]:
        busy = source.last_step - source.steps + 2, source.last_step + 1
        self.wiring.layers[name] = Layer(members.shape[0], 1, current_decay=UNITY, busy=busy)
        self.wiring.projections.append(srm.Projection(source.layer, name, 2 * members))
        return name, source.last_step + 1

    def add_layer(self, name: str, sums: Sums, top: Array) -> Signal:
        steps, begins = self.steps, sums.last_input
        sums = sums._replace(terms=[_with_leak(term, begins) for term in sums.terms])
        reach = _HEADROOM * sum((_highest_partial_sum(term) for term in sums.terms), 0 * top)
        bias = np.abs(sums.wanted[0] - sum(term.sums()[0] for term in sums.terms))
        extent = np.max([reach, top + bias, sums.wanted.max(axis=0)], axis=0)
        unit = sums.largest(np.maximum(self.finest_unit(sums), extent / _PULSE_BUDGET))
        per_level = np.maximum(np.floor(top / steps / unit), 1)
        unit = np.maximum(top / steps / per_level, unit)
        whole = self.round_weights(sums, unit, sums.wanted > 0)
        threshold = int((reach / unit).max()) + 1
        # At each step, the clock brings u to where a sum half a level lower would just fire.
        firing_level = threshold * KEEP + 0.5  # v keeps a 4096th of what it was
        lifted = np.zeros(len(top))
        for step in range(steps):
            least_sum = per_level * (steps - step - 0.5) - whole.bias
            pulse = np.rint(firing_level - least_sum * KEEP**step - lifted * KEEP)
            lifted = lifted * KEEP + pulse
            self.wiring.pulse(name, begins + step, pulse)
        excess = 2 * sums.largest(np.maximum(sums.wanted.max(axis=0), top) / unit)
        self.wiring.pulse(name, begins + steps, -np.ceil(excess).clip(max=MAX_WIDE_WEIGHT))
        self.wiring.layers[name] = Layer(
            len(top),
            threshold,
            current_decay=LEAST_DECAY,
            voltage_decay=UNITY - 1,
            first=begins + 1,
            busy=(sums.first_input + 1, begins + steps + 1),
        )
        for term in whole.terms:
            self.connect(term, name, begins)
        sent = np.floor((whole.sums + whole.bias) / per_level + 0.5).clip(0, steps)
        return Signal(name, begins + steps, steps, 0 * top, per_level * unit, sent)


def _with_leak(term: Term, begins: int) -> Term:
    """Make up for what u loses, on average, between a term's spikes and the window."""
    source, weights = term
    kept = KEEP ** (begins - source.last_step + source.steps / 4)
    stronger = ops.transform(weights, lambda values: values / kept)
    return Term(source._replace(levels=source.levels * kept), stronger)


def _highest_partial_sum(term: Term) -> Array:
    """Return the most that a term has added to each neuron, at any step of its window."""
    steps, highest = term.source.steps, np.zeros(term.weights.shape[0])
    for left in np.unique(np.arange(_PARTIAL_SUMS) * steps // _PARTIAL_SUMS):
        so_far = np.maximum(term.source.levels - left, 0)
        highest = np.maximum(highest, ops.multiply(term.weights, so_far).max(axis=0))
    return highest
