"""Checking a stepped network's program on recordings, by how often its outputs fire."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

import srm
from srm_hardware.programs.program import Program
from srm_hardware.search.fidelity import Criterion, Fidelity, Judge


class Recordings(NamedTuple):
    """The inputs of some samples, and a duration that covers all."""

    inputs: list[Mapping[str, srm.Spikes]]
    duration: float

    @classmethod
    def of(cls, network: Any, calibration: Any) -> "Recordings":
        names = network.names(srm.Input)
        given = calibration if isinstance(calibration, list | tuple) else []
        inputs = [{names[0]: own} if isinstance(own, srm.Spikes) else own for own in given]
        dicts = all(isinstance(own, Mapping) for own in inputs)
        trains = [train for own in inputs for train in own.values()] if dicts else []
        if not trains or not all(isinstance(train, srm.Spikes) for train in trains):
            raise srm.InputError(
                "the calibration of Stepped neurons is a list with srm.Spikes for each sample; "
                "see Spikes.from_raster and Spikes.from_events"
            )
        dt = network.populations[network.names(srm.Stepped)[0]].dt
        last = max(train.times.max(initial=0) for train in trains)
        return cls(inputs, (np.ceil(last / dt - 1e-9) + 1) * dt)

    def fidelity(self, program: Program, criterion: Criterion) -> Fidelity:
        """Compare the counts of spikes. The largest is the decision, unless another is given."""
        network: Any = criterion.source
        exact = srm.simulate_batch(network, self.inputs, self.duration)
        runs = [program.simulate(inputs, self.duration) for inputs in self.inputs]
        counts = [
            np.stack([np.bincount(run[name].neurons, minlength=own.shape[1]) for run in runs])
            for name, own in exact.items()
        ]
        judge = Judge(criterion, [own.astype(float) for own in exact.values()])
        return judge.fidelity([own.astype(float) for own in counts])
