"""Why a network decided as it did: causal traces, and maps of the inputs that matter.

The maps take a function from a batch to scores, of which the largest is the decision. Inputs that a
map drops are replaced by uniform noise within `bounds`.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from srm._network.network import Network, as_network
from srm.errors import InputError, require
from srm.responses import Response, has_impulse
from srm.support import checks
from srm.support.checks import Array
from srm.support.rounding import SAME_TIME

Scores = Callable[[Any], Any]


def causal_trace(
    network: Network, spikes: Mapping[str, Any], population: str, neuron: int
) -> dict[str, Array]:
    """Return, by population, the neurons whose spikes arrived in time to shape one spike.

    `spikes` is one sample's times from `first_spikes` or `Model.spikes`.
    """
    network = as_network(network).canonical()
    size = network.population(population).n
    if not isinstance(spikes, Mapping):
        raise InputError(f"spikes must be a dict by population, not {type(spikes).__name__}")
    times = {
        name: checks.times(spikes.get(name, ()), f"the spikes of {name!r}").ravel()
        for name in network.populations
    }
    if any(len(times[name]) != group.n for name, group in network.populations.items()):
        raise InputError("a trace needs one sample's spike times of every population")
    marked, incoming = (
        {name: np.zeros(len(own), bool) for name, own in times.items()},
        network.incoming(),
    )
    marked[population][checks.indices(neuron, "neuron", 0, size)] = True
    for name in reversed(network.order()):
        marked[name] &= np.isfinite(times[name])
        for projection in incoming[name] if marked[name].any() else ():
            targets, sources, _, delays = projection.synapses()
            own = marked[name][targets]
            arrivals = times[projection.source][sources[own]] + delays[own]
            acts = _has_begun(projection.response, arrivals, times[name][targets[own]])
            marked[projection.source][sources[own][acts]] = True
    return {name: np.flatnonzero(own) for name, own in marked.items() if own.any()}


def _has_begun(response: Response, arrivals: Array, spikes: Array) -> Array:
    """Whether each arrival's response starts before its target's spike, or jumps right then."""
    onset = min((term.onset for term in response.terms()), default=0.0)
    jumps = has_impulse(response) or response(onset) != 0
    tie = SAME_TIME * np.abs(spikes)
    return arrivals + onset <= spikes + tie if jumps else arrivals + onset < spikes - tie


class _Basis(NamedTuple):
    """An orthogonal transform of the last two axes, or none."""

    wavelet: str | None
    shape: tuple[int, ...]

    def _split(self, values: Array) -> tuple[Array, Any]:
        pywt = require("pywt", "explain")
        if self.wavelet not in pywt.wavelist(kind="discrete"):
            raise InputError(f"wavelet must be a name such as 'haar', not {self.wavelet!r}")
        level = min((n & -n).bit_length() - 1 for n in self.shape[-2:])
        if len(self.shape) < 2 or not level or not pywt.Wavelet(self.wavelet).orthogonal:
            raise InputError(
                "wavelets need an image of even height and width, and an orthogonal kind"
            )
        parts = pywt.wavedec2(values, self.wavelet, "periodization", min(level, 3))
        return pywt.coeffs_to_array(parts, axes=(-2, -1))

    def analyse(self, values: Array) -> Array:
        return values if self.wavelet is None else self._split(values)[0]

    def blend(self, x: Array, masks: Array, noise: Array) -> Array:
        """Keep the masked coefficients of x, and take the others from the noise."""
        if self.wavelet is None:
            return noise + masks * (x - noise)
        pywt, (change, slices) = require("pywt", "explain"), self._split(x - noise)
        parts = pywt.array_to_coeffs(masks * change, slices, "wavedec2")
        return noise + pywt.waverec2(parts, self.wavelet, "periodization")


@contextmanager
def _in_eval_mode(module: Any) -> Iterator[None]:
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode


def _by_sample(scores: Any, count: int) -> Any:
    """Return a row of scores for each sample."""
    if isinstance(scores, tuple | Mapping) or tuple(np.shape(scores))[:1] != (count,):
        raise InputError("the function must return one array of scores, with a row per sample")
    return (
        scores.reshape(count, -1) if hasattr(scores, "reshape") else np.reshape(scores, (count, -1))
    )


def _logits(module: Any, batch: Any) -> Any:
    """A lone score competes with 0."""
    with _in_eval_mode(module):
        scores = _by_sample(module(batch), len(batch))
    return scores if scores.shape[1] > 1 else scores * scores.new_tensor([0, 1])


def _evaluate(scores: Scores, batch: Array) -> Array:
    if hasattr(scores, "parameters"):
        torch = require("torch", "torch")
        with torch.no_grad():
            return checks.real_array(
                _logits(scores, torch.tensor(batch).to(next(scores.parameters()))), "scores"
            )
    values = checks.constant(_by_sample(scores(batch), len(batch)), "the scores", "a number")
    values = np.nan_to_num(values)  # a silent output's is infinite
    return values if values.shape[1] > 1 else values * [0, 1]


def _prepare(
    x: Any, bounds: Any, seed: int
) -> tuple[Array, tuple[float, float], np.random.Generator]:
    """Check the arguments that all maps take."""
    x, bounds = checks.constant(x, "x"), checks.constant(bounds, "bounds")
    if bounds.shape != (2,) or not bounds[0] < bounds[1]:
        raise InputError(f"bounds must be (low, high), with low < high, not {bounds.tolist()}")
    if x.min() < bounds[0] or x.max() > bounds[1]:
        raise InputError(f"x runs from {x.min():g} to {x.max():g}; pass bounds that hold it")
    return x, (bounds[0], bounds[1]), np.random.default_rng(checks.integer(seed, "seed", 0))


def rate_distortion(
    module: Any,
    x: Any,
    sparsity: float = 2.0,
    *,
    wavelet: str | None = None,
    bounds: tuple[float, float] = (0, 1),
    steps: int = 200,
    seed: int = 0,
) -> Array:
    """Return a mask from 0 to 1 over one input's values, or over its wavelet coefficients.

    It minimises the expected distortion ½(p(x) − p(masked x))², where p is the decision's
    probability, plus `sparsity` times the mask's mean (Macdonald et al.; CartoonX, Kolek et al.).
    `module` must be a torch module, since this follows gradients.
    """
    torch, sparsity = (
        require("torch", "torch"),
        checks.number(sparsity, "sparsity", "finite and ≥ 0"),
    )
    x, bounds, rng = _prepare(x, bounds, seed)
    if not isinstance(module, torch.nn.Module):
        raise InputError("rate_distortion needs a torch module; for a Model, use tunable or rise")
    basis, like = _Basis(wavelet, x.shape), next(module.parameters())
    own = special.softmax(_evaluate(module, x[None]).ravel())
    mask = torch.ones(x.shape, dtype=torch.float64)
    optimiser = torch.optim.Adam([mask], lr=0.03)
    for _ in range(checks.integer(steps, "steps")):
        noise = rng.uniform(*bounds, (32, *x.shape))
        blend = torch.tensor(basis.blend(x, mask.numpy(), noise)).to(like).requires_grad_()
        chances = _logits(module, blend.clamp(*bounds)).softmax(1)[:, own.argmax()]
        pull = torch.autograd.grad(((chances - own.max()) ** 2).mean() / 2, blend)[0].cpu().numpy()
        gradient = (basis.analyse(pull) * basis.analyse(x - noise)).sum(axis=0)
        mask.grad = torch.tensor(gradient + sparsity / x.size)
        optimiser.step()
        mask.clamp_(0, 1)
    return mask.numpy()


def rise(
    scores: Scores,
    x: Any,
    masks: int = 4000,
    *,
    wavelet: str | None = None,
    bounds: tuple[float, float] = (0, 1),
    seed: int = 0,
) -> Array:
    """Return the mean of random masks, weighted by the decision's probability (Petsiuk et al.)."""
    x, bounds, rng = _prepare(x, bounds, seed)
    basis, decision = _Basis(wavelet, x.shape), _evaluate(scores, x[None]).argmax()
    total, kept = np.zeros(x.shape), np.zeros(x.shape)
    for start in range(0, checks.integer(masks, "masks"), 250):
        shape = (min(250, masks - start), *x.shape)
        chosen = rng.random(shape) < 0.5
        batch = basis.blend(x, chosen, rng.uniform(*bounds, shape)).clip(*bounds)
        total += np.tensordot(special.softmax(_evaluate(scores, batch), 1)[:, decision], chosen, 1)
        kept += chosen.sum(axis=0)
    return total / np.maximum(kept, 1)


class Curve(NamedTuple):
    """With each share of the inputs kept: the distortion, and how often the decision stays."""

    shares: Array
    distortion: Array
    agreement: Array

    @property
    def needed(self) -> float:
        """The least share from which on the decision stays nine times in ten."""
        return float(self.shares[np.flatnonzero(self.agreement < 0.9).max(initial=-1) + 1])


def distortion_curve(
    scores: Scores,
    x: Any,
    relevance: Any,
    *,
    wavelet: str | None = None,
    bounds: tuple[float, float] = (0, 1),
    seed: int = 0,
) -> Curve:
    """Judge a map by keeping its most relevant inputs, from none to all."""
    x, bounds, rng = _prepare(x, bounds, seed)
    if (relevance := checks.constant(relevance, "relevance")).size != x.size:
        raise InputError(f"the map has {relevance.size} values, but the input {x.size}")
    if relevance.squeeze().shape not in ((x.size,), x.squeeze().shape):
        raise InputError(f"the map has shape {relevance.shape}, but the input {x.shape}")
    ranks = np.lexsort((rng.random(x.size), -relevance.ravel())).argsort().reshape(x.shape)
    own, noise = (
        special.softmax(_evaluate(scores, x[None]).ravel()),
        rng.uniform(*bounds, (64, *x.shape)),
    )
    shares, basis = np.linspace(0, 1, 51), _Basis(wavelet, x.shape)
    batches = (basis.blend(x, ranks < share * x.size, noise).clip(*bounds) for share in shares)
    chances = special.softmax([_evaluate(scores, batch) for batch in batches], 2)
    distortion = ((chances[..., own.argmax()] - own.max()) ** 2).mean(axis=1) / 2
    return Curve(shares, distortion, (chances.argmax(axis=2) == own.argmax()).mean(axis=1))
