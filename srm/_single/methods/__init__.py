"""The one table of first-spike methods, for the CPU, the GPU and `srm.nn`."""

from collections.abc import Mapping

import numpy as np

from srm._single.layer import Layer, Method, Traits
from srm._single.methods.buckets import Buckets
from srm._single.methods.earliest import Earliest
from srm._single.methods.event_by_event import EventByEvent
from srm._single.methods.few import FewInputs
from srm._single.methods.on_cuda import CudaEventByEvent, CudaLeaps, CudaSweep
from srm._single.methods.skip import SkipAhead
from srm._single.methods.sweep import Sweep
from srm.support.checks import Array

# The cheapest come first.
METHODS: tuple[type[Method], ...] = (
    Earliest,
    FewInputs,
    SkipAhead,
    Sweep,
    Buckets,
    EventByEvent,
    CudaSweep,
    CudaLeaps,
    CudaEventByEvent,
)


def methods_for(traits: Traits, device: str = "cpu") -> list[type[Method]]:
    """Return the methods that are exact for a layer, the cheapest first."""
    return [method for method in METHODS if method.device == device and method.applies(traits)]


class Firing:
    """Fires a layer on the CPU, by the cheapest method for the spikes at hand."""

    def __init__(self, layer: Layer) -> None:
        self.layer = layer
        kinds = methods_for(layer.traits)
        # Only between these two does the choice depend on the spikes.
        kinds = kinds[:2] if kinds[:2] == [SkipAhead, Sweep] else kinds[:1]
        self.methods = [kind(layer) for kind in kinds]
        self.finisher = Buckets(layer)  # for the neurons that a vector method leaves open

    def __call__(self, times: Mapping[str, Array], out: Array) -> None:
        """Fill `out` (samples, neurons) from the spike times of the earlier populations."""
        arrivals = self.layer.arrivals(times)
        for method in self.methods:
            left_open = method.fire(arrivals, out, may_decline=method is not self.methods[-1])
            if left_open is not None:
                break
        if left_open:
            self.finisher.finish(arrivals, out)
        if self.layer.deadline is not None:
            np.minimum(out, self.layer.deadline, out=out)
