"""The cortical microcircuit of Potjans and Diesmann (2014), for srm and by hand for Brian2.

Times are in ms and potentials in mV. A constant current stands for the background spikes. `scale`
shrinks both the populations and each neuron's number of inputs. Weights grow by 1/√scale, and a
further current restores the mean input (van Albada, Helias and Diesmann 2015).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

import srm

# Each list has the excitatory and then the inhibitory population of layers 2/3, 4, 5 and 6.
FULL_SIZES = np.array([20683, 5834, 21915, 5479, 4850, 1065, 14395, 2948])
FULL_RATES = np.array([0.903, 2.965, 4.414, 5.876, 7.569, 8.633, 1.105, 7.829]) / 1000
BACKGROUND_INPUTS = np.array([1600, 1500, 2100, 1900, 2000, 1900, 2900, 2100])
BACKGROUND_RATE = 0.008
PROBABILITIES = np.array(  # that a pair is connected, as (target, source)
    [
        [0.1009, 0.1689, 0.0437, 0.0818, 0.0323, 0.0, 0.0076, 0.0],
        [0.1346, 0.1371, 0.0316, 0.0515, 0.0755, 0.0, 0.0042, 0.0],
        [0.0077, 0.0059, 0.0497, 0.1350, 0.0067, 0.0003, 0.0453, 0.0],
        [0.0691, 0.0029, 0.0794, 0.1597, 0.0033, 0.0, 0.1057, 0.0],
        [0.1004, 0.0622, 0.0505, 0.0057, 0.0831, 0.3726, 0.0204, 0.0],
        [0.0548, 0.0269, 0.0257, 0.0022, 0.0600, 0.3158, 0.0086, 0.0],
        [0.0156, 0.0066, 0.0211, 0.0166, 0.0572, 0.0197, 0.0396, 0.2252],
        [0.0364, 0.0010, 0.0034, 0.0005, 0.0277, 0.0080, 0.0658, 0.1443],
    ]
)
IS_EXCITATORY = np.arange(8) % 2 == 0
TAU_MEMBRANE, TAU_SYNAPSE, REFRACTORY = 10.0, 0.5, 2.0
RESET, THRESHOLD = -65.0, -50.0
WEIGHT = 87.8085 * TAU_MEMBRANE / 250  # an excitatory current of 87.8 pA, onto 250 pF


class Circuit(NamedTuple):
    rest: np.ndarray  # per neuron, with the constant currents
    initial: np.ndarray
    sources: np.ndarray  # per synapse, in rising order, which is Brian2's fastest
    targets: np.ndarray
    weights: np.ndarray
    delays: np.ndarray


def draw(scale):
    """Return the neurons and synapses, which are the same on every call."""
    rng = np.random.default_rng(1)
    sizes = np.round(scale * FULL_SIZES).astype(int)
    bounds = np.r_[0, sizes.cumsum()]
    # Pairs are drawn with replacement, so it takes this many synapses to reach the probabilities.
    full_counts = np.log1p(-PROBABILITIES) / np.log1p(-1 / np.outer(FULL_SIZES, FULL_SIZES))
    mean_weights = np.tile(np.where(IS_EXCITATORY, WEIGHT, -4 * WEIGHT), (8, 1))
    mean_weights[0, 2] *= 2  # from layer 4 to layer 2/3, between the excitatory populations

    background = WEIGHT * BACKGROUND_INPUTS * BACKGROUND_RATE
    recurrent = (mean_weights * full_counts) @ FULL_RATES / FULL_SIZES
    rest = RESET + TAU_SYNAPSE * (background + (1 - np.sqrt(scale)) * recurrent)

    blocks = []
    for source, counts in enumerate(np.round(scale**2 * full_counts).astype(int).T):
        onto = np.repeat(np.arange(8), counts)  # each synapse's target population
        sources = rng.integers(bounds[source], bounds[source + 1], len(onto), np.int32)
        targets = rng.integers(bounds[onto], bounds[onto + 1], dtype=np.int32)
        weights = mean_weights[onto, source] / np.sqrt(scale) * rng.normal(1, 0.1, len(onto))
        mean_delay = 1.5 if IS_EXCITATORY[source] else 0.75
        delays = np.maximum(mean_delay * rng.normal(1, 0.5, len(onto)), 0.1)
        order = np.argsort(sources, kind="stable")
        blocks.append([column[order] for column in (sources, targets, weights, delays)])
    initial = np.minimum(rng.normal(-63, 5, sizes.sum()), THRESHOLD - 0.01)
    return Circuit(np.repeat(rest, sizes), initial, *map(np.concatenate, zip(*blocks, strict=True)))


def for_srm(scale=0.3):
    circuit = draw(scale)
    n = len(circuit.rest)
    cells = srm.LIF(n, TAU_MEMBRANE, circuit.rest, THRESHOLD, RESET, REFRACTORY, circuit.initial)
    weights = sparse.coo_array((circuit.weights, (circuit.targets, circuit.sources)), (n, n))
    delays = srm.connect.on_synapses(weights, circuit.delays)
    synapses = srm.Projection("cells", "cells", weights, delays, srm.Exponential(TAU_SYNAPSE))
    return srm.Network({"cells": cells}, [synapses])


def for_brian2(scale=0.3):
    """Return a Brian2 network of one group and one set of synapses, with a spike monitor."""
    import brian2

    circuit = draw(scale)
    equations = f"""
        dv/dt = (rest - v + current) / ({TAU_MEMBRANE} * ms) : 1 (unless refractory)
        dcurrent/dt = -current / ({TAU_SYNAPSE} * ms) : 1
        rest : 1 (constant)
    """
    cells = brian2.NeuronGroup(
        len(circuit.rest),
        equations,
        method="exact",
        threshold=f"v >= {THRESHOLD}",
        reset=f"v = {RESET}",
        refractory=REFRACTORY * brian2.ms,
    )
    cells.rest = circuit.rest
    cells.v = circuit.initial
    synapses = brian2.Synapses(cells, cells, "w : 1 (constant)", on_pre="current_post += w")
    synapses.connect(i=circuit.sources, j=circuit.targets)
    synapses.w = circuit.weights
    synapses.delay = circuit.delays * brian2.ms
    return brian2.Network(cells, synapses, brian2.SpikeMonitor(cells))
