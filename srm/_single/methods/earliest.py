"""Neurons that fire at their first arrival, as those of a converted max-pool do."""

import numpy as np

from srm._single.arrivals import Arrivals
from srm._single.layer import Method, Traits
from srm._single.wiring import Wiring
from srm.support.jit import Array, kernel, unsigned


class Earliest(Method):
    """The minimum of the arrivals. A neuron without synapses never fires."""

    @staticmethod
    def applies(traits: Traits) -> bool:
        return traits.any_step_fires and not traits.decimal_synapse_delays

    def fire(self, arrivals: Arrivals, out: Array, may_decline: bool) -> int:
        if self.layer.incoming:
            _fill_earliest(self.layer.wiring, arrivals.joined, out)
        else:
            out.fill(np.inf)
        return 0


@kernel
def _fill_earliest(wiring: Wiring, arrivals: Array, out: Array) -> None:
    starts, columns, delays = wiring.starts, wiring.columns, wiring.delays
    for sample in range(len(out)):
        for neuron in range(out.shape[1]):
            first = np.inf
            for projection in range(len(wiring.rows)):
                row = wiring.rows[projection, neuron]
                shift = wiring.shifts[projection, neuron]
                for k in range(starts[row], starts[row + 1]):
                    first = min(first, arrivals[sample, unsigned(shift + columns[k])] + delays[k])
            out[sample, neuron] = first
