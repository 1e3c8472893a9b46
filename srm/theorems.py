"""Theorems of Singh, Fono and Kutyniok, "Expressivity of Spiking Neural Networks", as functions."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from srm._model.coding import Decoder, Encoder, time_codings
from srm._model.model import Model
from srm._network import weights as ops
from srm._network.network import Network, as_network
from srm._network.projection import Projection
from srm.errors import InputError, LimitError, require
from srm.populations import Clock, Input, Neurons
from srm.responses import Linear
from srm.support import checks
from srm.support.checks import Array

MAX_WEIGHTS = 2**26


def minimum_error(inputs: int, weight: float = 1.0, threshold: float = 1.0) -> float:
    """Find the largest error of `minimum`, over all inputs.

    Args:
        inputs: The number of inputs, d.
        weight: The weight w of every synapse.
        threshold: The neuron's threshold θ.

    Returns:
        (d − 1)·θ / (2·d·w). Some inputs have exactly this error.

    Example:
        >>> srm.theorems.minimum_error(2, weight=10)
        0.025
    """
    threshold = checks.number(threshold, "threshold", "finite and > 0")
    wait = threshold / checks.number(weight, "weight", "finite and > 0")
    return (checks.integer(inputs, "inputs") - 1) * wait / (2 * inputs)


def minimum(inputs: int, weight: float = 1.0, threshold: float = 1.0) -> Model:
    """Build one spiking neuron that computes the minimum of its inputs, to within `minimum_error`.

    Args:
        inputs: The number of inputs.
        weight: The weight of every synapse. A larger one gives a smaller error.
        threshold: The neuron's threshold.

    Returns:
        A model from `inputs` numbers to one.

    Example:
        >>> smallest = srm.theorems.minimum(2, weight=10)
        >>> smallest([[3.0, 7.0]]).round(3)
        array([3.025])
    """
    middle = -minimum_error(inputs, weight, threshold) + threshold / weight
    synapses = Projection("in", "out", np.full((1, inputs), weight))
    network = Network({"in": Input(inputs), "out": Neurons(1, threshold)}, [synapses])
    return Model(network, [Encoder("in", (inputs,))], [Decoder("out", (), origin=middle)])


def to_relu(network: Network, form: str = "deep") -> Any:
    """Build a ReLU network that computes the firing times of a spiking network exactly.

    Args:
        network: Single-spike `Neurons` with `Linear()` responses, no deadline and no negative
            weight.
        form: For a neuron with d inputs, "deep" has d + 1 affine layers and O(2^d) neurons, and
            takes d up to 12. "shallow" has ⌈log₂ d⌉ + 1 layers and far more neurons, and takes d
            up to 5.

    Returns:
        A float64 `torch.nn.Sequential` from the input times to the last layers' firing times.

    Example:
        >>> import torch
        >>> populations = {"in": srm.Input(2), "out": srm.Neurons(1, threshold=1.0)}
        >>> net = srm.Network(populations, [srm.Projection("in", "out", [[1.0, 1.0]])])
        >>> srm.theorems.to_relu(net)(torch.tensor([0.0, 0.5], dtype=torch.float64)).item()
        0.75
    """
    if form not in ("deep", "shallow"):
        raise InputError(f"form must be 'deep' or 'shallow', not {form!r}")
    network = as_network(network).canonical()
    groups: Any = network.populations
    encoders, decoders = time_codings(network)
    names = [encoder.population for encoder in encoders]
    stack = _Stack(sum(groups[name].n for name in names))
    times = dict(zip(names, _blocks(stack.identity(), [groups[n].n for n in names]), strict=True))
    done: set[str] = set()
    for name, incoming in ((name, network.incoming()[name]) for name in network.order()):
        if isinstance(groups[name], Clock):
            times[name] = sparse.csr_array(groups[name].times[:, None]) @ stack.one()
        elif name not in times:
            minima, signs = _as_minima(name, groups[name], incoming, times, stack, form)
            times = {
                n: t
                for n, t in times.items()
                if _is_needed(network, n, {*times, *done, name}, decoders)
            }
            done.add(name)
            counts = [block.shape[0] for block in times.values()]
            forms = stack.minima(
                sparse.vstack([*times.values(), minima[0]], "csr"), [1] * sum(counts) + minima[1]
            )
            *kept, smallest = _blocks(forms, [*counts, len(minima[1])])
            times = dict(zip(times, kept, strict=True)) | {name: signs @ smallest}
    return stack.finish(sparse.vstack([times[decoder.population] for decoder in decoders]))


def _is_needed(network: Network, name: str, done: Any, decoders: list[Decoder]) -> bool:
    waiting = any(p.source == name and p.target not in done for p in network.projections)
    return waiting or any(decoder.population == name for decoder in decoders)


def _blocks(rows: sparse.csr_array, counts: list[int]) -> list[sparse.csr_array]:
    return [rows[a:b] for a, b in itertools.pairwise(np.cumsum([0, *counts]))]


def _as_minima(
    name: str, neurons: Any, incoming: list[Projection], times: Any, stack: "_Stack", form: str
) -> tuple[tuple[sparse.csr_array, list[int]], sparse.csr_array]:
    """Write firing times as signed sums of minima: the forms, their groups' sizes, the signs."""
    plain = isinstance(neurons, Neurons) and np.all(neurons.deadline == np.inf)
    if not plain or any(
        p.response != Linear() or (ops.stored(p.weights) < 0).any() for p in incoming
    ):
        raise InputError(
            f"{name!r} must be Neurons with Linear() responses, no deadline and no inhibition"
        )
    if np.any(neurons.refractory < np.inf):
        raise InputError(f"{name!r} has a finite refractory period, but must fire only once")
    listed = [(times[p.source], *p.synapses()) for p in incoming]
    rows, sizes, signs = [], list[int](), []
    for neuron, threshold in enumerate(neurons.each("threshold")):
        source_times, weights, delays = [], np.zeros(0), np.zeros(0)
        for forms, targets, sources, all_weights, all_delays in listed:
            chosen = targets == neuron
            source_times.append(forms[sources[chosen]])
            weights = np.append(weights, all_weights[chosen])
            delays = np.append(delays, all_delays[chosen])
        if not len(weights):
            raise InputError(f"neuron {neuron} of {name!r} has no input, so it never fires")
        if len(weights) > (most := 12 if form == "deep" else 5):
            raise LimitError(
                f"the {form} form takes {most} inputs per neuron; {name!r} has {len(weights)}"
            )
        # Without inhibition, a neuron fires at the earliest of the times that each non-empty set
        # of its inputs would give if it were the causal set.
        sets = np.arange(1, 2 ** len(weights))
        shares = (sets[:, None] >> np.arange(len(weights)) & 1) * weights
        total = shares.sum(axis=1, keepdims=True)
        firing = sparse.csr_array(shares / total) @ sparse.vstack(source_times)
        firing += sparse.csr_array((threshold + shares @ delays[:, None]) / total) @ stack.one()
        groups = [list(sets)] if form == "deep" else list(_chains(sets[-1]))
        rows += [firing[np.concatenate(groups) - 1]]
        sizes += map(len, groups)
        signs.append([[1 if form == "deep" else (-1) ** (len(weights) - len(g)) for g in groups]])
    return (sparse.vstack(rows, "csr"), sizes), sparse.csr_array(
        sparse.block_diag(signs, dtype=float)
    )


def _chains(top: int) -> Iterator[list[int]]:
    """Yield every strictly increasing chain of non-empty sets, as bits, that ends in `top`."""
    yield [top]
    for below in range(1, top):
        if below & top == below:
            yield from ([*chain, top] for chain in _chains(below))


class _Stack:
    """Hidden layers so far. A form is a row over the last layer's outputs and the constant 1."""

    def __init__(self, width: int) -> None:
        self.width, self.layers = width, list[sparse.csr_array]()

    def identity(self) -> sparse.csr_array:
        return sparse.eye_array(self.width, self.width + 1, format="csr")

    def one(self) -> sparse.csr_array:
        return sparse.eye_array(1, self.width + 1, k=self.width, format="csr")

    def minima(self, forms: sparse.csr_array, sizes: list[int]) -> sparse.csr_array:
        """Add layers that halve each group by min(a, b) = relu(a) − relu(−a) − relu(a − b)."""
        counts = np.array(sizes)
        while counts.max() > 1:
            place = np.arange(counts.sum()) - (np.cumsum(counts) - counts).repeat(counts)
            firsts = np.flatnonzero(place % 2 == 0)
            paired = (place + 1 < counts.repeat(counts))[firsts]
            a, same = forms[firsts], sparse.eye_array(len(firsts), format="csr")
            self.layers.append(sparse.vstack([a, -a, a[paired] - forms[firsts[paired] + 1]], "csr"))
            if np.prod(self.layers[-1].shape) > MAX_WEIGHTS:
                raise LimitError(f"a layer of the ReLU network would pass {MAX_WEIGHTS:,} weights")
            forms = sparse.hstack([same, -same, -same[:, paired], 0 * same[:, :1]], "csr")
            self.width, counts = forms.shape[1] - 1, (counts + 1) // 2
        return forms

    def finish(self, outputs: Any) -> Any:
        torch, parts = require("torch", "torch"), []
        for layer in [*self.layers, outputs]:
            matrix: Array = layer.toarray()
            linear = torch.nn.Linear(matrix.shape[1] - 1, len(matrix), device="meta")
            linear.weight, linear.bias = (
                torch.nn.Parameter(torch.tensor(part)) for part in (matrix[:, :-1], matrix[:, -1])
            )
            parts += [linear, torch.nn.ReLU()]
        return torch.nn.Sequential(*parts[:-1])
