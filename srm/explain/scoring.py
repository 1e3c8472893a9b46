"""Calling a torch module, or any other function, for its scores."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from srm.errors import InputError, require
from srm.support import checks
from srm.support.checks import Array

Scores = Callable[[Any], Any]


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


def logits(module: Any, batch: Any) -> Any:
    """A lone score competes with 0."""
    with _in_eval_mode(module):
        scores = _by_sample(module(batch), len(batch))
    return scores if scores.shape[1] > 1 else scores * scores.new_tensor([0, 1])


def evaluate(scores: Scores, batch: Array) -> Array:
    if hasattr(scores, "parameters"):
        torch = require("torch", "torch")
        with torch.no_grad():
            return checks.real_array(
                logits(scores, torch.tensor(batch).to(next(scores.parameters()))), "scores"
            )
    values = checks.constant(_by_sample(scores(batch), len(batch)), "the scores", "a number")
    values = np.nan_to_num(values)  # a silent output's is infinite
    return values if values.shape[1] > 1 else values * [0, 1]
