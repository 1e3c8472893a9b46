"""One population of single-spike neurons with its synapses, and what a method must offer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from srm._linear.layout import StateLayout
from srm._network import weights as ops
from srm._network.convolution import Convolution
from srm._network.projection import Projection
from srm._single.arrivals import Arrivals, SharedDelays
from srm._single.wiring import Wiring, build_wiring, has_decimal_synapse_delays
from srm.populations import Clock, Neurons, Population
from srm.responses import Linear, Step
from srm.support.checks import Array

_FEW_CLOCKS = 4  # a Clock up to this size can be followed spike by spike
_DENSE_SHARE = 1 / 16  # a sparse matrix fuller than this is worth treating as a dense one


class Traits(NamedTuple):
    """What decides which methods can fire a layer. The defaults are those of dense ramps."""

    fan_in: int  # the most synapses of one neuron
    ramps: bool = True  # every response is `Linear()`
    decays: bool = False  # some response decays
    synapse_delays: bool = False  # so neurons see their spikes in different orders
    decimal_synapse_delays: bool = False
    dense: bool = True  # every projection is an array
    one_stencil: bool = True  # the weights are one full matrix, or one plain convolution
    driven: bool = True  # some source is not a small clock
    any_step_fires: bool = False  # every synapse is a step that reaches the threshold by itself


class Layer:
    """Neurons and their canonical projections. Tables are built when a method first needs them."""

    def __init__(
        self, neurons: Neurons, incoming: Sequence[Projection], sources: Mapping[str, Population]
    ) -> None:
        self.incoming = incoming
        self.thresholds = neurons.each("threshold")
        self.deadline = neurons.deadline if np.isfinite(neurons.deadline).any() else None
        self.layout = StateLayout.of(term for p in incoming for term in p.response.terms())
        self.shared_delays = [SharedDelays.of(projection) for projection in incoming]
        self.clock_arrivals = {
            projection: delays.added_to(np.array([source.times]))[0]
            for projection, delays in zip(incoming, self.shared_delays, strict=True)
            if isinstance(source := sources[projection.source], Clock) and source.n <= _FEW_CLOCKS
        }
        self.traits = Traits(
            fan_in=sum(ops.fan_in(p.weights) for p in incoming),
            ramps=all(p.response == Linear() for p in incoming),
            decays=bool(self.layout.channels["rate"].any()),
            synapse_delays=any(p.has_synapse_delays for p in incoming),
            decimal_synapse_delays=any(map(has_decimal_synapse_delays, incoming)),
            dense=all(isinstance(p.weights, np.ndarray) for p in incoming),
            one_stencil=_is_one_stencil([p.weights for p in incoming]),
            driven=len(self.clock_arrivals) < len(incoming),
            any_step_fires=all(
                p.response == Step() and (ops.stored(p.weights) >= self.thresholds.max()).all()
                for p in incoming
            ),
        )

    def arrivals(self, times: Mapping[str, Array]) -> Arrivals:
        """Return what reaches this layer, given the spike times of the earlier populations."""
        return Arrivals(self.incoming, self.shared_delays, times)

    @cached_property
    def wiring(self) -> Wiring:
        """The synapses, as the methods for one neuron at a time read them."""
        return build_wiring(self.incoming, self.layout)

    def dense_weights(self) -> Array:
        """Return the (neurons, joined arrivals) weights of a layer without a convolution."""
        return np.hstack([ops.to_dense(projection.weights) for projection in self.incoming])


def _is_one_stencil(parts: Sequence[ops.Weights]) -> bool:
    if convolutions := [part for part in parts if isinstance(part, Convolution)]:
        only = convolutions[0]
        reaches_all = (only.layout.targets >= 0).sum() == only.shape[0]
        return len(parts) == 1 and only.groups == 1 and bool(reaches_all)
    filled = sum(ops.stored(part).size for part in parts)
    return filled >= _DENSE_SHARE * sum(part.shape[0] * part.shape[1] for part in parts)


class Method(ABC):
    """One exact way to find a layer's first spikes. `srm._single.methods` lists them all."""

    device: ClassVar[str] = "cpu"

    def __init__(self, layer: Any) -> None:
        self.layer = layer  # a `Layer`, or on a GPU its tables there

    @staticmethod
    @abstractmethod
    def applies(traits: Traits) -> bool:
        """Whether this method is exact for such a layer."""

    @abstractmethod
    def fire(self, arrivals: Any, out: Any, may_decline: bool) -> int | None:
        """Write the firing times to `out`, and return how many are left open, as NaN.

        If `may_decline`, a method that would be slow on these spikes can return None instead.
        """
