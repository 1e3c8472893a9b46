"""The graded code, for Loihi 2: a level is the payload of one spike, and a layer takes one step.

A neuron sends its sum, divided by 64, if that reaches the layer's threshold. Weights are whole
numbers, so precise ones make the payloads grow from layer to layer. The layers share the growth
that 16 bits allow.
"""

import math

import numpy as np
from scipy import sparse

import srm
from srm._network import weights as ops
from srm.relu.graph import Unit
from srm.support.checks import Array
from srm_hardware.errors import ExportError
from srm_hardware.lowering.staircase import Signal, Staircase, Sums, Term
from srm_hardware.programs.fields import MAX_DELAY, MAX_WIDE_WEIGHT
from srm_hardware.programs.graded import CLOCK_PAYLOAD, DIVISOR, MAX_PAYLOAD, MAX_SUM
from srm_hardware.programs.program import Layer

_TOP_PAYLOAD = MAX_PAYLOAD / 3  # on the calibration samples
_SPREAD = 2  # how much larger than the median a neuron's payloads may be


class GradedCode(Staircase):
    """A neuron is silent below half a step of its own range."""

    code = "graded"
    max_steps = 4096
    readout_range = MAX_SUM // 3

    def input_levels(self, pivot: int) -> tuple[int, int]:
        return -pivot, 1

    def readout_layer(self, sums: Sums) -> Layer:
        return Layer(len(sums.groups), 0, first=sums.last_input + 1, readout=True)

    def schedule(self) -> tuple[int, int]:
        return self.last_step, 1

    def connect(self, term: Term, target: str, last_input: int) -> None:
        """An earlier source waits, since a neuron sends as soon as anything arrives."""
        delay = last_input - term.source.last_step
        if delay > MAX_DELAY:
            raise ExportError(f"a connection onto {target!r} skips more than {MAX_DELAY} layers")
        self.wiring.projections.append(
            srm.Projection(term.source.layer, target, term.weights, delay)
        )

    def _allowed_payload(self, name: str, sums: Sums) -> float:
        """Share the growth that is left, so that all layers' weights are about equally precise.

        At one precision, a layer's growth goes as the square root of its number of inputs.
        """
        before = max([1.0, *(np.abs(term.source.levels).max() for term in sums.terms)])
        nodes = self.units.nodes
        after = list(nodes)[list(nodes).index(name) + 1 :]
        later = [nodes[name], *(nodes[own] for own in after if own not in self.outputs)]
        needs = np.sqrt([_fan_in(node) for node in later if isinstance(node, Unit)])
        spare = math.log(_TOP_PAYLOAD / before) - np.log(needs).sum()
        return min(before * needs[0] * math.exp(spare / len(needs)), _TOP_PAYLOAD)

    def add_layer(self, name: str, sums: Sums, top: Array) -> Signal:
        step = sums.last_input
        highest = sums.largest(np.maximum(sums.wanted.max(axis=0), top))
        bias = np.abs(sums.wanted[0] - sum(term.sums()[0] for term in sums.terms))
        loads = [
            self.finest_unit(sums),
            highest / (DIVISOR * self._allowed_payload(name, sums)),
            2 * bias / (CLOCK_PAYLOAD * MAX_WIDE_WEIGHT),
            np.abs(sums.wanted).max(axis=0) / 2**22,
        ]
        unit = sums.largest(np.max(loads, axis=0))
        unit = np.maximum(unit, top / (_SPREAD * np.median(top / unit)))
        whole = self.round_weights(sums, unit, sums.wanted > 0)
        # Half a level more turns the neuron's rounding down into rounding to the nearest.
        pulse = np.rint((whole.bias + DIVISOR / 2) / CLOCK_PAYLOAD)
        threshold = max(int(np.quantile(top / unit, 0.25) / DIVISOR / (2 * self.steps)), 1)
        self.wiring.layers[name] = Layer(len(top), threshold, first=step + 1)
        self.wiring.pulse(name, step, pulse)
        for term in whole.terms:
            self.connect(term, name, step)
        sent = sum((term.sums() // DIVISOR for term in whole.terms), 0 * whole.sums + pulse)
        sent[sent < threshold] = 0
        return Signal(name, step + 1, self.steps, 0 * top, DIVISOR * unit, sent)

    def add_maximum(self, name: str, source: Signal, members: sparse.csr_array) -> tuple[str, int]:
        """Halve the candidates in each step, by max(a, b) = relu(a − b) + b."""
        if source.levels.min() < 0:
            raise ExportError(f"{name!r} pools signed inputs, which the graded code cannot")
        counts = np.diff(members.indptr)
        same = sparse.eye_array(members.shape[1], format="csr")
        picks = (members.indptr[:-1] + np.minimum(k, counts - 1) for k in range(counts.max()))
        candidates = [same[members.indices[places]] for places in picks]
        layer, step, size = source.layer, source.last_step, len(counts)
        while True:
            last = len(candidates) == 1
            pairs = list(zip(candidates[::2], candidates[1::2], strict=False))
            odd = candidates[2 * len(pairs) :]
            rows = [part for a, b in pairs for part in (a - b, b)] + odd
            target = name if last else self.wiring.fresh(f"{name}.pairs")
            self.wiring.layers[target] = Layer(size * len(rows), 1, first=step + 1)
            weights = DIVISOR * sparse.vstack(rows, format="csr")
            self.wiring.projections.append(srm.Projection(layer, target, weights))
            layer, step = target, step + 1
            if last:
                return layer, step
            blocks = [
                sparse.eye_array(size, size * len(rows), k=size * k) for k in range(len(rows))
            ]
            sums = [blocks[2 * k] + blocks[2 * k + 1] for k in range(len(pairs))]
            candidates = [own.tocsr() for own in sums + blocks[2 * len(pairs) :]]


def _fan_in(unit: Unit) -> int:
    return max(sum(ops.fan_in(weights) for _, weights in unit.terms), 1)
