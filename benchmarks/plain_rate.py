"""The usual rate-coded conversion, as the baseline that a program's energy is compared with.

Each layer is scaled by the 99.9th percentile of its activations, v starts at half the threshold,
and a spike subtracts the threshold (Rueckauer et al. 2017). It gets its best case: exact weights,
no delay between layers, outputs that are read from the voltage, and pooling that passes on the
largest running count.
"""

import itertools

import numpy as np

from srm._network import weights as ops
from srm.relu.graph import Maximum
from srm.relu.units import read_units

SYNAPTIC_OPERATION, ACTIVE_UPDATE = 23.6e-12, 81e-12  # joules, as in the deployment report


def plain_rate_code(model, calibration, x):
    """After each step, yield the outputs before any softmax, and the joules per sample so far."""
    units = read_units(model)
    typical = units.values(model.encode(calibration))
    scales = {name: np.abs(values).max() for name, values in typical.items()}
    for name, node in units.nodes.items():
        if isinstance(node, Maximum):
            typical[name], scales[name] = node.apply(typical[node.source]), scales[node.source]
        else:
            typical[name] = node.activate(node.before(typical))
            scales[name] = np.percentile(typical[name], 99.9)
    inputs, output = units.values(model.encode(x)), model.decoders[0].population
    voltages = dict.fromkeys(typical, 0.5)
    counts = dict.fromkeys(typical, 0.0)
    operations = total = 0.0
    neurons = sum(typical[name].shape[1] for name in units.nodes)

    def integrate(name, drive):
        voltages[name] = voltages[name] + drive / scales[name]
        fired = (voltages[name] >= 1).astype(float)
        voltages[name] -= fired
        return fired

    for steps in itertools.count(1):
        spikes = {name: integrate(name, values) for name, values in inputs.items()}
        for name, node in units.nodes.items():
            if isinstance(node, Maximum):
                counts[node.source] = counts[node.source] + spikes[node.source]
                spikes[name] = node.apply(counts[node.source]) - counts[name]
                counts[name] = counts[name] + spikes[name]
                operations += spikes[node.source].sum(axis=0) @ ops.fan_out(node.members)
                continue
            drive = node.before({own: spikes[own] * scales[own] for own, _ in node.terms})
            operations += sum(spikes[own].sum(axis=0) @ ops.fan_out(w) for own, w in node.terms)
            if name == output:
                total += drive
            else:
                spikes[name] = integrate(name, drive)
        updates = neurons * steps
        yield total / steps, operations / len(x) * SYNAPTIC_OPERATION + updates * ACTIVE_UPDATE
