"""Batches of samples for a model or a network, and the exact outputs that they give."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import srm
from srm._model.coding import as_batches, time_codings
from srm.support import checks
from srm.support.checks import Array, batch_size
from srm_hardware.programs.program import Program

Source = srm.Model | srm.Network
Batches = Mapping[str, Array]  # by input


def network_of(source: Any) -> srm.Network:
    """Return a model's network, or the network itself."""
    if not isinstance(source, Source):
        raise srm.InputError(
            f"this takes a Model or Network, not {type(source).__name__}; call convert first"
        )
    return source.network if isinstance(source, srm.Model) else source


def codings_of(source: Source) -> tuple[Sequence[srm.Encoder], Sequence[srm.Decoder]]:
    """Return a model's codings, or for a network those that take spike times as they are."""
    if isinstance(source, srm.Model):
        return source.encoders, source.decoders
    return time_codings(source)


def is_leaky(source: Source) -> bool:
    """Whether it has neurons that can fire again and again."""
    return bool(network_of(source).names(srm.LIF))


def batches_of(source: Source, x: Any, name: str) -> Batches:
    """Return samples as a batch for each input. `name` says what they are for."""
    if not network_of(source).names(srm.Input):
        raise srm.InputError(f"this network has no Input, so it takes no {name}")
    batches = as_batches(x, codings_of(source)[0])
    if not batch_size(batches):
        raise srm.InputError(f"the batch of {name} is empty; give at least one sample")
    return batches


def take(batches: Batches, rows: Any) -> Batches:
    """Return some of the samples."""
    return {name: batch[rows] for name, batch in batches.items()}


def at_most(batches: Batches, most: int) -> Batches:
    """Return evenly spaced samples."""
    count = batch_size(batches)
    return take(batches, np.linspace(0, count - 1, min(count, most)).astype(int))


def spike_times(source: Source, batches: Batches) -> dict[str, Array]:
    """Return the samples' input spike times."""
    if isinstance(source, srm.Model):
        return source.encode(batches)
    return {name: checks.times(batch, f"input {name!r}") for name, batch in batches.items()}


def exact_outputs(
    source: Source, batches: Batches, threads: int | None = None, program: Program | None = None
) -> list[Array]:
    """Return the outputs. Those of leaky neurons are their first spikes in `program`'s period."""
    if is_leaky(source):
        assert program is not None
        spikes = _first_leaky_spikes(source, batches, program)
    elif isinstance(source, srm.Model):
        return source.outputs(batches, threads)
    else:
        spikes = srm.first_spikes(source, spike_times(source, batches), threads=threads)
    return [decoder.decode(spikes[decoder.population]) for decoder in codings_of(source)[1]]


def leaky_runs(source: Source, batches: Batches, program: Program) -> Iterator[srm.Run]:
    """Simulate each sample for as long as the program does."""
    network, times = network_of(source), spike_times(source, batches)
    origin, gain = max(program.timing.values())
    for row in range(batch_size(batches)):
        inputs = {name: own[row] for name, own in times.items()}
        yield srm.simulate(network, inputs, (program.period - origin) / gain, threads=1)


def _first_leaky_spikes(source: Source, batches: Batches, program: Program) -> dict[str, Array]:
    count, populations = batch_size(batches), network_of(source).populations
    names = [decoder.population for decoder in codings_of(source)[1]]
    firsts = {name: np.full((count, populations[name].n), np.inf) for name in names}
    for row, run in enumerate(leaky_runs(source, batches, program)):
        for name, first in firsts.items():
            np.minimum.at(first[row], run.spikes[name].neurons, run.spikes[name].times)
    return firsts
