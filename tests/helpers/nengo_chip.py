"""A program on nengo-loihi's emulator of Loihi 1, after that library's own validation."""

from collections import defaultdict

import numpy as np
from nengo_loihi.block import Axon, LoihiBlock, Synapse
from nengo_loihi.builder import Model
from nengo_loihi.builder.discretize import bias_to_manexp, discretize_weights
from nengo_loihi.builder.validate import validate_model
from nengo_loihi.emulator import EmulatorInterface
from nengo_loihi.hardware.allocators import Greedy
from nengo_loihi.hardware.validate import validate_board
from nengo_loihi.inputs import SpikeInput

from srm_hardware.programs.program import Layer
from srm_hardware.programs.synapses import by_delay, in_bytes


class Chip:
    """One core for each layer. Construction fails if nengo-loihi refuses a field."""

    def __init__(self, program, layers=None):
        self.program = program
        self.layers = layers or program.layers
        self.model = Model()
        self.sources = {}  # by name and delay
        for name, size in program.lines.items():
            self.sources[name, 0] = SpikeInput(size)
            self.model.add_input(self.sources[name, 0])
        for name, layer in self.layers.items():
            self.sources[name, 0] = self._add_block(layer)
        for projection in program.projections:
            for part, exponent in in_bytes(projection):
                for delay, weights in by_delay(part).items():
                    source = self._delayed(part.source, int(delay))
                    connect(source, self.sources[part.target, 0], weights.toarray(), exponent)
        validate_model(self.model)
        validate_board(Greedy()(self.model, n_chips=1))

    def _add_block(self, layer):
        block = LoihiBlock(layer.size)
        cells = block.compartment
        cells.decay_u = np.full(layer.size, layer.current_decay - 1, np.int32)
        cells.decay_v = np.full(layer.size, layer.voltage_decay, np.int32)
        cells.vth = np.full(layer.size, 64 * layer.threshold, np.int32)
        mantissa, exponent = bias_to_manexp(
            np.full(layer.size, layer.bias * 2**layer.bias_exponent)
        )
        cells.bias = (mantissa << exponent).astype(np.int32)
        cells.refract_delay[:] = 1
        cells.scale_u = False
        cells.vmin, cells.vmax = 1 - 2**23, 2**23 - 1
        self.model.add_block(block)
        return block

    def _delayed(self, name, delay):
        """That emulator has no delays, so a row of relay neurons stands for each step of one."""
        if (name, delay) not in self.sources:
            before = self._delayed(name, delay - 1)
            relays = self._add_block(Layer(before.n_neurons, 1, current_decay=4096))
            connect(before, relays, 2 * np.eye(before.n_neurons), 0)
            self.sources[name, delay] = relays
        return self.sources[name, delay]

    def run(self, sample):
        """Return each layer's spikes as (step, neuron), and its last voltages, for one sample."""
        steps, lines = self.program.input_spikes(self.program.encode(sample[None]))
        first = 0
        for name, size in self.program.lines.items():
            own = (lines >= first) & (lines < first + size) & (steps[0] > 0)
            self.sources[name, 0].spikes.clear()
            for step in np.unique(steps[0, own]):
                self.sources[name, 0].add_spikes(step, lines[own & (steps[0] == step)] - first)
            first += size
        with np.errstate(invalid="ignore"):  # it starts its integer arrays as NaN
            emulator = EmulatorInterface(self.model, seed=0)
        cells = emulator.compartment
        cells.strict = True  # an overflow is an error
        spans = {name: emulator.block_info.slices[self.sources[name, 0]] for name in self.layers}
        for name, layer in self.layers.items():
            cells.voltage[spans[name]] = layer.initial
        spikes = defaultdict(list)
        for step in range(1, self.program.period + 1):
            emulator.step()
            for name, span in spans.items():
                spikes[name] += [(step, k) for k in np.flatnonzero(cells.spiked[span])]
        return spikes, {name: cells.voltage[span] for name, span in spans.items()}


def connect(source, target, weights, exponent):
    """Add 8-bit weights. With both signs a mantissa is even, so the exponent is one less."""
    # nengo-loihi clips such a mantissa at -254, so -128 takes a synapse that only inhibits.
    lowest = weights == -128
    add_synapse(source, target, 2 * weights * ~lowest, weight_exp=exponent - 1, fanout_type=1)
    if lowest.any():
        add_synapse(source, target, weights * lowest, weight_exp=exponent, fanout_type=3)


def add_synapse(source, target, mantissas, **settings):
    synapse = Synapse(source.n_neurons)
    synapse.set_weights(np.ascontiguousarray(mantissas.T, np.float32))
    synapse.format(**settings)
    synapse.weights = [discretize_weights(synapse.synapse_cfg, row) for row in synapse.weights]
    target.add_synapse(synapse)
    axon = Axon(source.n_neurons)
    axon.target = synapse
    source.add_axon(axon)
