"""A run's cost, by the definitions of NeuroBench (Yik et al., arXiv 2304.04640)."""

from typing import NamedTuple

import numpy as np

from srm._events.groups.stepped.neuron import first_step_from
from srm._events.runs import Run
from srm._network import weights as ops
from srm._network.projection import Projection
from srm._network.recordings import steps_of
from srm.errors import InputError
from srm.populations import Stepped
from srm.support import checks
from srm.support.checks import Array


class Metrics(NamedTuple):
    """NeuroBench's figures for one run."""

    effective_acs: int  # accumulates: non-zero weights that were met by a single spike in a step
    effective_macs: int  # the same, in steps in which a source sent several spikes
    dense: int  # the operations of a dense simulator, which visits every weight at every step
    activation_sparsity: float  # the share of the neurons' steps without a spike
    connection_sparsity: float  # the share of the weights that are 0
    parameters: int  # the weights, where a convolution's kernel counts once


def metrics(run: Run, dt: float | None = None) -> Metrics:
    """Return NeuroBench's metrics of a run that recorded all spikes.

    Args:
        run: The run.
        dt: The step by which spikes are counted. `Stepped` neurons supply their own.

    Returns:
        The operations of the whole run, and the sparsities.

    Example:
        >>> wire = srm.Projection("in", "out", [[0.6], [0.0]], response=srm.Delta())
        >>> net = srm.Network({"in": srm.Input(1), "out": srm.Stepped(2, dt=1)}, [wire])
        >>> result = srm.metrics(srm.simulate(net, {"in": srm.Spikes([0, 1], [0, 0])}, 5))
        >>> result.effective_acs, result.dense, result.activation_sparsity
        (2, 10, 0.9)
    """
    if not isinstance(run, Run):
        raise InputError(f"metrics takes the Run that simulate returns, not {type(run).__name__}")
    network, dt = run.network, _step(run, dt)
    if partial := [n for n in network.populations if n not in run.spikes or n in run.recorded]:
        raise InputError(f"metrics needs all spikes, but those of {partial} were not all recorded")
    steps = first_step_from(run.end, dt) - first_step_from(run.start, dt)
    active = {name: _activations(run, name, dt) for name in network.populations}
    operations = np.zeros(2)
    for projection in network.projections:
        neurons, multiplies = active[projection.source]
        operations += np.bincount(multiplies, ops.fan_out(projection.weights)[neurons], 2)
    spiking = {
        name: own.n
        for name, own in network.populations.items()
        if own.receives_spikes and not getattr(own, "is_readout", False)
    }
    fired = sum(len(active[name][0]) for name in spiking)
    sizes = [_sizes(projection) for projection in network.projections]
    nonzero, weights, dense = np.sum([(0, 0, 0), *sizes], axis=0).tolist()
    return Metrics(
        effective_acs=int(operations[0]),
        effective_macs=int(operations[1]),
        dense=dense * steps,
        activation_sparsity=1 - fired / max(sum(spiking.values()) * steps, 1),
        connection_sparsity=1 - nonzero / max(weights, 1),
        parameters=weights,
    )


def _step(run: Run, dt: float | None) -> float:
    if dt is not None:
        return checks.number(dt, "dt", "finite and > 0")
    own = {cells.dt for cells in run.network.populations.values() if isinstance(cells, Stepped)}
    if len(own) != 1:
        raise InputError("NeuroBench counts by steps, and this network has no single one; give dt")
    return own.pop()


def _activations(run: Run, name: str, dt: float) -> tuple[Array, Array]:
    """List each neuron once per step in which it fired, with whether any fired twice in it."""
    spikes, size = run.spikes[name], run.network.populations[name].n
    steps = np.unique(steps_of(spikes.times, dt), return_inverse=True)[1]
    places, counts = np.unique(steps * size + spikes.neurons, return_counts=True)
    steps, neurons = np.divmod(places, size)
    return neurons, np.isin(steps, steps[counts > 1]).astype(int)


def _sizes(projection: Projection) -> tuple[int, int, int]:
    """Return the non-zero weights, all weights, and the operations of one dense step."""
    weights = projection.weights
    nonzero = int(np.count_nonzero(ops.stored(weights)))
    if not isinstance(weights, ops.Convolution):
        return nonzero, weights.shape[0] * weights.shape[1], weights.shape[0] * weights.shape[1]
    full = weights.with_kernel(np.ones(weights.kernel.shape))
    return nonzero, weights.kernel.size, ops.synapse_count(full)
