"""Replacing part of a sample with noise, value by value or in a wavelet basis."""

from typing import Any, NamedTuple

import numpy as np

from srm.errors import InputError, require
from srm.support import checks
from srm.support.checks import Array


class Basis(NamedTuple):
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


def checked_sample(
    x: Any, bounds: Any, seed: int
) -> tuple[Array, tuple[float, float], np.random.Generator]:
    """Check the arguments that all maps take."""
    x, bounds = checks.constant(x, "x"), checks.constant(bounds, "bounds")
    if bounds.shape != (2,) or not bounds[0] < bounds[1]:
        raise InputError(f"bounds must be (low, high), with low < high, not {bounds.tolist()}")
    if x.min() < bounds[0] or x.max() > bounds[1]:
        raise InputError(f"x runs from {x.min():g} to {x.max():g}; pass bounds that hold it")
    return x, (bounds[0], bounds[1]), np.random.default_rng(checks.integer(seed, "seed", 0))
