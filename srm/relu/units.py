"""Reading back what a converted model computes: affine maps, ReLUs and maxima of its values.

Inside its window, a neuron fires after all its inputs, so its time is affine in theirs.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from srm._model.model import Model
from srm._network.projection import Projection
from srm._network.weights import Weights, multiply, row_sums, transform
from srm.errors import InputError
from srm.populations import Clock, Input, Neurons
from srm.responses import Linear, Step
from srm.support.checks import Array, Values


class Unit(NamedTuple):
    """max(z, slope·z), for z = Σ weights @ source + bias. A slope of 1 is no activation."""

    terms: list[tuple[str, Weights]]
    bias: Array
    slope: Values

    def before(self, values: Mapping[str, Array]) -> Array:
        """Return z for each sample."""
        total = np.tile(self.bias, (len(next(iter(values.values()))), 1))
        for source, weights in self.terms:
            total += multiply(weights, values[source])
        return total

    def activate(self, z: Array) -> Array:
        """Return the values for z."""
        return np.maximum(z, self.slope * z)


class Maximum(NamedTuple):
    """For each row of `members`, the largest of the source's values that it marks."""

    source: str
    members: sparse.csr_array

    def apply(self, values: Array) -> Array:
        """Return each sample's maxima."""
        return np.maximum.reduceat(values[:, self.members.indices], self.members.indptr[:-1], 1)


class Units(NamedTuple):
    """Nodes by population, sources first. A value x is a spike at origin + gain·x."""

    nodes: dict[str, Unit | Maximum]
    codes: dict[str, tuple[float, float]]  # origin and gain, of the inputs too

    def values(self, times: Mapping[str, Array]) -> dict[str, Array]:
        """Return the values that spike times stand for."""
        return {n: (t - self.codes[n][0]) / self.codes[n][1] for n, t in times.items()}


def sources_of(node: Unit | Maximum) -> list[str]:
    """Return the populations that a node reads."""
    return [node.source] if isinstance(node, Maximum) else [source for source, _ in node.terms]


def is_converted(model: Model) -> bool:
    """Whether every neuron has a window, as `convert` gives them."""
    return set(model.network.names(Neurons)) <= set(model.windows)


def read_units(model: Model) -> Units:
    """Return the function of a converted model, with one unit for each "sfk" ReLU."""
    network, incoming = model.network, model.network.incoming()
    codes = {name: (window.origin, window.gain) for name, window in model.windows.items()}
    units = Units({}, codes)
    for name in network.order():
        if isinstance(network.populations[name], Neurons):
            units.nodes[name] = _read(model, name, incoming[name], units)
    for name in network.names(Input):
        codes.setdefault(name, (0.0, _sign(model, name)))
    needed = {decoder.population for decoder in model.decoders}
    for name, node in reversed(units.nodes.items()):
        needed.update(sources_of(node) if name in needed else ())
    return Units({name: node for name, node in units.nodes.items() if name in needed}, codes)


def _read(model: Model, name: str, incoming: list[Projection], units: Units) -> Unit | Maximum:
    populations, (origin, gain) = model.network.populations, units.codes[name]
    neurons = populations[name]
    feeds = [p for p in incoming if not isinstance(populations[p.source], Clock)]
    if [p.response for p in incoming] == [Step()] and gain < 0 and not np.any(feeds[0].delays):
        units.codes.setdefault(feeds[0].source, (origin, gain))
        return Maximum(feeds[0].source, sparse.csr_array(feeds[0].weights))
    if any(p.response != Linear() or np.ndim(p.delays) for p in incoming):
        raise _foreign(name)
    if _is_gate(neurons, feeds):
        (source, _), *_ = units.nodes[feeds[0].source].terms  # type: ignore[union-attr]
        return units.nodes[source]._replace(slope=0.0)  # type: ignore[call-arg]
    clocks = {float(np.min(populations[p.source].times)): p for p in incoming if p not in feeds}  # type: ignore[attr-defined]
    late = clocks.pop(origin, None)  # which makes a ReLU leak
    deadline = neurons.each("deadline")
    cut = (deadline == origin).all() and gain < 0
    total = sum(row_sums(p.weights) for p in incoming if p is not late)
    if (
        len(clocks) != 1
        or not np.allclose(total, 1, atol=1e-6)
        or not (cut or (deadline == np.inf).all())
    ):
        raise _foreign(name)
    (base,) = clocks  # when the spike of a value 0 arrives
    for p in feeds:
        if (
            units.codes.setdefault(p.source, (base - p.delays, _sign(model, p.source)))[0]
            + p.delays
            != base
        ):
            raise _foreign(name)
    thresholds = neurons.each("threshold")
    stored: Any = model.windows[name].bias
    exact = np.shape(stored) == thresholds.shape and np.all(
        origin - base + gain * stored == thresholds
    )
    terms = [(p.source, _scaled(p.weights, units.codes[p.source][1] / gain)) for p in feeds]
    slope = 0.0 if cut else 1 / (1 + row_sums(late.weights)) if late else 1.0
    return Unit(terms, stored if exact else (thresholds - (origin - base)) / gain, slope)


def _sign(model: Model, name: str) -> float:
    return next((float(np.sign(np.min(e.gain))) for e in model.encoders if e.population == name), 0)


def _is_gate(neurons: object, feeds: list[Projection]) -> bool:
    """Whether this is the last of an "sfk" ReLU's three layers."""
    if len(feeds) != 1 or not sparse.issparse(weights := feeds[0].weights):
        return False
    halves = weights.nnz == weights.shape[0] and (weights.diagonal() == -0.5).all()  # type: ignore[union-attr]
    return bool(halves and np.all(neurons.threshold == feeds[0].delays))  # type: ignore[attr-defined]


def _scaled(weights: Weights, factor: float) -> Weights:
    return transform(weights, lambda values: values * factor)


def _foreign(name: str) -> InputError:
    return InputError(
        f"population {name!r} is not wired as convert wires it; pass model.network instead"
    )
