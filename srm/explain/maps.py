"""Relevance maps: how much each value of a sample matters to the decision."""

from typing import Any

import numpy as np
from scipy import special

from srm.errors import InputError, require
from srm.explain.masking import Basis, checked_sample
from srm.explain.scoring import Scores, evaluate, logits
from srm.support import checks
from srm.support.checks import Array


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

    Args:
        module: The classifier.
        x: One sample, without a batch axis.
        sparsity: The price of keeping inputs. A higher one keeps fewer.
        steps: The number of optimiser steps.
        wavelet: An orthogonal wavelet such as "haar", to work on an image's coefficients.
        bounds: The range of the inputs, and of the noise that replaces them.
        seed: The seed of the noise.

    Returns:
        The mask, in the shape of `x`.

    Example:
        >>> import torch
        >>> srm.explain.rate_distortion(torch.nn.Linear(2, 2), [0.9, 0.5], steps=5).shape
        (2,)
    """
    torch = require("torch", "torch")
    sparsity = checks.number(sparsity, "sparsity", "finite and ≥ 0")
    x, bounds, rng = checked_sample(x, bounds, seed)
    if not isinstance(module, torch.nn.Module):
        raise InputError("rate_distortion needs a torch module; for a Model, use tunable or rise")
    basis = Basis(wavelet, x.shape)
    like = next(module.parameters())
    original = special.softmax(evaluate(module, x[None]).ravel())
    mask = torch.ones(x.shape, dtype=torch.float64)
    optimiser = torch.optim.Adam([mask], lr=0.03)
    for _ in range(checks.integer(steps, "steps")):
        noise = rng.uniform(*bounds, (32, *x.shape))
        blend = torch.tensor(basis.blend(x, mask.numpy(), noise)).to(like).requires_grad_()
        chances = logits(module, blend.clamp(*bounds)).softmax(1)[:, original.argmax()]
        pull = (
            torch.autograd.grad(((chances - original.max()) ** 2).mean() / 2, blend)[0]
            .cpu()
            .numpy()
        )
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
    """Return the mean of random masks, weighted by the decision's probability (Petsiuk et al.).

    Args:
        scores: A function from a batch to a row of scores per sample.
        x: One sample, without a batch axis.
        masks: How many random masks to try.
        wavelet: An orthogonal wavelet such as "haar", to work on an image's coefficients.
        bounds: The range of the inputs, and of the noise that replaces them.
        seed: The seed of the noise.

    Returns:
        Each value's relevance, in the shape of `x`.

    Example:
        >>> int(srm.explain.rise(lambda batch: 9 * batch[:, 1], [0.5, 1.0]).argmax())
        1
    """
    x, bounds, rng = checked_sample(x, bounds, seed)
    basis = Basis(wavelet, x.shape)
    decision = evaluate(scores, x[None]).argmax()
    total, kept = np.zeros(x.shape), np.zeros(x.shape)
    for start in range(0, checks.integer(masks, "masks"), 250):
        shape = (min(250, masks - start), *x.shape)
        chosen = rng.random(shape) < 0.5
        batch = basis.blend(x, chosen, rng.uniform(*bounds, shape)).clip(*bounds)
        total += np.tensordot(special.softmax(evaluate(scores, batch), 1)[:, decision], chosen, 1)
        kept += chosen.sum(axis=0)
    return total / np.maximum(kept, 1)
