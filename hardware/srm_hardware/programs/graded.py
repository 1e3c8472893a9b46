"""Lava's fixed-point graded neurons, bit for bit.

All of a neuron's input arrives in one step. Each projection's sum is divided by 64 and rounded
down. If their total reaches the layer's threshold, the neuron sends it as a spike's payload. It
keeps nothing for the next step. A readout sends its sums undivided, whatever their sign.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import srm
from srm._network import weights as ops
from srm.support.checks import Array
from srm_hardware.programs.kernel import TALLY

DIVISOR = 64
CLOCK_PAYLOAD = 64  # so that a clock's weight of 1 adds one level
PAYLOAD_BITS = 16  # with the sign
MAX_PAYLOAD = 2 ** (PAYLOAD_BITS - 1) - 1
MAX_SUM = 2**23 - 1


class GradedMachine:
    """A graded program's layers, in the order in which they send."""

    def __init__(self, layers: Mapping[str, Any], projections: Sequence[srm.Projection]) -> None:
        self.layers = layers
        self._incoming = {
            name: [(p, ops.fan_out(p.weights)) for p in projections if p.target == name]
            for name in layers
        }

    def run(self, payloads: Mapping[str, Array]) -> tuple[dict[str, Array], Array]:
        """Take the (samples, lines) payloads of the host's spikes, with 0 for no spike.

        Returns each layer's payloads, or a readout's sums, and the tallies.
        """
        sent = {name: own.astype(np.float64) for name, own in payloads.items()}
        samples = len(next(iter(sent.values())))
        tallies = np.zeros(len(self.layers), TALLY)
        for tally, (name, layer) in zip(tallies, self.layers.items(), strict=True):
            sums = np.zeros((samples, layer.size))  # whole numbers, which float64 holds exactly
            for projection, fan_out in self._incoming[name]:
                spikes = sent[projection.source]
                added = ops.multiply(projection.weights, spikes)
                sums += added if layer.readout else np.floor(added / DIVISOR)
                tally["overflows"] += np.count_nonzero(np.abs(added) > MAX_SUM)
                tally["arrivals"] += np.count_nonzero(spikes, axis=0) @ fan_out
            tally["updates"] = sums.size
            if not layer.readout:
                sums[sums < layer.threshold] = 0
                tally["spikes"] = np.count_nonzero(sums)
                tally["overflows"] += np.count_nonzero(sums > MAX_PAYLOAD)
            sent[name] = sums
        return sent, tallies
