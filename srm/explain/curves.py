"""Judging a relevance map."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from srm.errors import InputError
from srm.explain.masking import Basis, checked_sample
from srm.explain.scoring import Scores, evaluate
from srm.support import checks
from srm.support.checks import Array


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
    """Judge a map by keeping its most relevant inputs, from none to all.

    Args:
        scores: A function from a batch to a row of scores per sample.
        x: One sample, without a batch axis.
        relevance: The map to judge.
        wavelet: An orthogonal wavelet such as "haar", to work on an image's coefficients.
        bounds: The range of the inputs, and of the noise that replaces them.
        seed: The seed of the noise.

    Returns:
        A `Curve`. The faster its distortion falls, the better the map.

    Example:
        >>> curve = srm.explain.distortion_curve(lambda batch: batch, [0.9, 0.1], [1, 0])
        >>> float(curve.agreement[-1])
        1.0
    """
    x, bounds, rng = checked_sample(x, bounds, seed)
    if (relevance := checks.constant(relevance, "relevance")).size != x.size:
        raise InputError(f"the map has {relevance.size} values, but the input {x.size}")
    if relevance.squeeze().shape not in ((x.size,), x.squeeze().shape):
        raise InputError(f"the map has shape {relevance.shape}, but the input {x.shape}")
    ranks = np.lexsort((rng.random(x.size), -relevance.ravel())).argsort().reshape(x.shape)
    original = special.softmax(evaluate(scores, x[None]).ravel())
    noise = rng.uniform(*bounds, (64, *x.shape))
    shares = np.linspace(0, 1, 51)
    basis = Basis(wavelet, x.shape)
    batches = (basis.blend(x, ranks < share * x.size, noise).clip(*bounds) for share in shares)
    chances = special.softmax([evaluate(scores, batch) for batch in batches], 2)
    distortion = ((chances[..., original.argmax()] - original.max()) ** 2).mean(axis=1) / 2
    return Curve(shares, distortion, (chances.argmax(axis=2) == original.argmax()).mean(axis=1))
