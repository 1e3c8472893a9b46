"""Fitting one projection's weights to the levels that its source really sends.

Earlier rounding has changed those levels. A ridge regression moves the weights to make up for that.
They are then rounded one input at a time, and each rounding error is passed on to the weights of
correlated inputs, as in GPTQ (Frantar et al., arXiv 2210.17323).
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

import srm
from srm._network import weights as ops
from srm.support.checks import Array

_MOST_INPUTS = 2400  # of a neuron; the cost grows with their cube
_MOST_PATCHES = 1 << 13  # of a convolution, at which it is fitted
_RIDGE = 0.03  # of the inputs' mean variance, and more where samples are few
_BLOCK = 64  # inputs whose errors are passed on to the rest together


class _Problem(NamedTuple):
    """The neurons of one group, which all have the same inputs."""

    rows: slice  # of the weights
    inputs: Array  # (cases, inputs) centred levels
    errors: Array  # (cases, neurons) what the weights should add


def _problems(weights: ops.Weights, levels: Array, errors: Array) -> list[_Problem]:
    """Return one problem for a matrix, one for each group of a convolution, and else none."""
    if ops.fan_in(weights) > _MOST_INPUTS:
        return []
    if isinstance(weights, np.ndarray):
        return [_Problem(slice(None), levels - levels.mean(axis=0), errors)]
    if not isinstance(weights, srm.Convolution):
        return []
    layout, rng = weights.layout, np.random.default_rng(0)
    count = min(len(levels) * len(layout.sites), _MOST_PATCHES)
    cases = rng.choice(len(levels) * len(layout.sites), count, replace=False)
    samples, sites = np.divmod(cases[:, None], len(layout.sites))
    width, problems = len(weights.kernel) // weights.groups, []
    for group, shift in enumerate(layout.shifts):
        rows = slice(group * width, (group + 1) * width)
        sources = layout.cells[layout.sites[sites] + shift + layout.taps]
        targets = layout.targets[sites[:, 0], rows]
        patches = np.where(sources < 0, 0.0, levels[samples, sources])
        wanted = np.where(targets < 0, 0.0, errors[samples, targets])
        problems.append(_Problem(rows, patches - patches.mean(axis=0), wanted))
    return problems


def _as_matrix(weights: ops.Weights) -> Array:
    """Return a copy with a row for each neuron, or for each channel of a convolution."""
    if isinstance(weights, srm.Convolution):
        return weights.by_tap(weights.kernel).copy()
    return np.array(weights)


def _like(weights: ops.Weights, matrix: Array) -> ops.Weights:
    """Undo `_as_matrix`."""
    if not isinstance(weights, srm.Convolution):
        return matrix
    channels, inputs, *size = weights.kernel.shape
    return weights.with_kernel(np.moveaxis(matrix.reshape(channels, *size, inputs), -1, 1))


def _damped_covariance(inputs: Array) -> Array:
    covariance = inputs.T @ inputs
    typical = np.trace(covariance) / len(covariance) or 1.0
    covariance.flat[:: len(covariance) + 1] += typical * (_RIDGE + len(covariance) / len(inputs))
    return covariance


def refitted(weights: ops.Weights, levels: Array, errors: Array) -> ops.Weights:
    """Return weights that, on (samples, sources) levels, add the (samples, targets) `errors`."""
    if not (problems := _problems(weights, levels, errors)):
        return weights
    matrix = _as_matrix(weights)
    for rows, inputs, wanted in problems:
        matrix[rows] += np.linalg.solve(_damped_covariance(inputs), inputs.T @ wanted).T
    return _like(weights, matrix)


def rounded(weights: ops.Weights, levels: Array, top: int) -> ops.Weights:
    """Return whole weights within ±`top` whose sums on these levels change as little as can be."""
    problems = _problems(weights, levels, np.broadcast_to(0.0, (len(levels), weights.shape[0])))
    if not problems:
        return ops.transform(weights, lambda values: np.rint(values).clip(-top, top))
    matrix = _as_matrix(weights)
    for rows, inputs, _ in problems:
        matrix[rows] = _round_in_turn(matrix[rows].T.copy(), _damped_covariance(inputs), top).T
    return _like(weights, matrix)


def _round_in_turn(weights: Array, covariance: Array, top: int) -> Array:
    """Round (inputs, neurons) weights in place."""
    shares = linalg.cholesky(np.linalg.inv(covariance))
    shares /= shares.diagonal()[:, None].copy()
    for first in range(0, len(weights), _BLOCK):
        stop = min(first + _BLOCK, len(weights))
        errors = np.empty((stop - first, weights.shape[1]))
        for k in range(first, stop):
            whole = np.rint(weights[k]).clip(-top, top)
            errors[k - first] = weights[k] - whole
            weights[k] = whole
            weights[k + 1 : stop] -= shares[k, k + 1 : stop, None] * errors[k - first]
        weights[stop:] -= shares[first:stop, stop:].T @ errors
    return weights
