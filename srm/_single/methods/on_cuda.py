"""The methods for a GPU. Their arrivals are (inputs, samples), and results (neurons, samples).

Each is given a layer's tables on the device: `thresholds`, and whichever it needs of `weights`
(inputs, neurons), `wiring` and `channels`. CUDA is imported only when one of them fires.
"""

import math
from typing import Any

from srm._single.layer import Method, Traits

_MAX_SORTED = 4096  # inputs of a neuron, beyond which sorting by rank does not pay


class CudaSweep(Method):
    """Dense layers, whose neurons share one sort for each sample."""

    device = "cuda"

    @staticmethod
    def applies(traits: Traits) -> bool:
        shared_order = traits.dense and not traits.synapse_delays
        return traits.ramps and shared_order and traits.fan_in <= _MAX_SORTED

    def fire(self, arrivals: Any, out: Any, may_decline: bool = False) -> int:
        from srm._single.cuda.device import empty_indices, kernels, launch

        layer, order = self.layer, empty_indices(arrivals.shape[::-1], beside=arrivals)
        launch(kernels.rank, math.prod(order.shape), arrivals, order)
        threads = math.prod(out.shape)
        launch(kernels.sweep, threads, arrivals, order, layer.weights, layer.thresholds, out)
        return 0


class CudaLeaps(Method):
    """Any wiring, without sorting: leaps over the spans in which a neuron cannot fire."""

    device = "cuda"

    @staticmethod
    def applies(traits: Traits) -> bool:
        return not traits.decays

    def fire(self, arrivals: Any, out: Any, may_decline: bool = False) -> int:
        from srm._single.cuda.device import kernels, launch

        layer = self.layer
        launch(kernels.leap, math.prod(out.shape), layer.wiring, arrivals, layer.thresholds, out)
        return 0


class CudaEventByEvent(Method):
    """Any response, from each instant to the next."""

    device = "cuda"

    @staticmethod
    def applies(traits: Traits) -> bool:
        return True

    def fire(self, arrivals: Any, out: Any, may_decline: bool = False) -> int:
        from srm._single.cuda.device import kernels, launch

        layer, threads = self.layer, math.prod(out.shape)
        launch(kernels.hop, threads, layer.wiring, layer.channels, arrivals, layer.thresholds, out)
        return 0
