"""First spikes straight from the definition. Slow and plain.

Every number counts as the decimal that it prints as. Piecewise-linear responses are followed in
exact fractions, and decaying ones in 40 digits.
"""

import itertools
from fractions import Fraction
from math import inf

import mpmath as mp
import numpy as np
import precise
from scipy import sparse

import srm
from srm.responses import Mixture

DECAYING = (srm.Exponential, srm.Alpha, srm.DoubleExponential)


def exact(number):
    return inf if number == inf else Fraction(repr(float(number)))


def plain_parts(weight, response):
    """Split a scaled or summed response into (weight, plain response) pairs."""
    if not isinstance(response, Mixture):
        return [(weight, response)]
    parts = zip(response.responses, response.factors, strict=True)
    return [pair for part, factor in parts for pair in plain_parts(weight * exact(factor), part)]


def corners(response):
    """The response as straight lines between (time, value) points; None if it never ends."""
    if isinstance(response, srm.PiecewiseLinear):
        points = zip(response.times, response.values, strict=True)
        return [(exact(time), exact(value)) for time, value in points]
    if isinstance(response, srm.Linear) and response.duration < inf:
        return [(0, 0), (exact(response.duration),) * 2]
    return None


def value(response, s):
    points = corners(response)
    if s < 0:
        return 0
    if points is None:
        return 1 if isinstance(response, srm.Step) else s
    for (left, low), (right, high) in itertools.pairwise(points):
        if left <= s <= right:
            return low + (high - low) * (s - left) / (right - left)
    return 0


def real(number):
    number = Fraction(number)
    return mp.mpf(number.numerator) / number.denominator


def curved_crossing(left, right, start, slope, decaying):
    """Find where a line plus decaying responses first reaches 0, from `left` up to `right`."""
    terms = [
        (real(weight) * size, power, rate, real(left - at))
        for at, weight, response in decaying
        for size, power, rate in precise.shape(response)
    ]

    def excess(s):
        decays = (size * (s + age) ** p * mp.exp(-r * (s + age)) for size, p, r, age in terms)
        return real(start) + real(slope) * s + sum(decays)

    if excess(0) >= -1e-30:
        return left
    length = min(real(right - left), 200) if right < inf else 200
    grid = [length * (mp.mpf(k) / 30) ** (1 if length < 3 else 4) for k in range(31)]
    values = [excess(s) for s in grid]
    for k in range(1, len(grid)):
        low, high = grid[k - 1], grid[k]
        if -0.05 < max(values[k - 1], values[k]) < 0:
            high = precise.bisect(lambda s: excess(s + 1e-20) < excess(s), low, high, 25)
        if excess(high) > 1e-30:
            return left + exact(precise.bisect(lambda s: excess(s) >= 0, low, high, 60))
    return left - start / slope if length == 200 and slope > 0 else inf


def first_crossing(spikes, threshold):
    """`spikes` lists (arrival, weight, response). Between knots, only decays are not straight."""
    spikes = [(at, *part) for at, *given in spikes for part in plain_parts(*given)]
    straight = [spike for spike in spikes if not isinstance(spike[2], DECAYING)]

    def excess(time):
        return sum(w * value(response, time - at) for at, w, response in straight) - threshold

    knots = sorted({at + s for at, _, response in spikes for s, _ in corners(response) or [(0, 0)]})
    for left, right in itertools.pairwise([*knots, inf]):
        step = Fraction(1) if right == inf else Fraction(right - left) / 3
        near, far = excess(left + step), excess(left + 2 * step)
        slope, start = (far - near) / step, 2 * near - far
        decaying = [own for own in spikes if isinstance(own[2], DECAYING) and own[0] <= left]
        if decaying:
            if (
                excess(left) != start
                and curved_crossing(left, left, excess(left), 0, decaying) < inf
            ):
                return left
            if (spike := curved_crossing(left, right, start, slope, decaying)) < right:
                return spike
        elif excess(left) >= 0 or start > 0 or (start == 0 and slope >= 0):
            return left
        elif slope > 0 and left - start / slope < right:
            return left - start / slope
    return inf


def synapses(projection):
    """List each synapse's target, source, weight and delay, from the stored arrays."""
    weights, delays = projection.weights, projection.delays
    if isinstance(weights, srm.Convolution):
        if np.ndim(delays) > 1:
            delays = weights.with_kernel(delays).tocsr().toarray()
        weights = weights.tocsr()
    entries = sparse.coo_array(weights)
    if sparse.issparse(delays):
        return zip(*entries.coords, entries.data, delays.data, strict=True)
    delays = np.broadcast_to(delays, weights.shape)[entries.coords]
    return zip(*entries.coords, entries.data, delays, strict=True)


def first_spikes(network, inputs):
    """Spike times of every population, for one sample."""
    times = {name: [exact(time) for time in sample] for name, sample in inputs.items()}
    for name in network.order():
        population = network.populations[name]
        if isinstance(population, srm.Clock):
            times[name] = [exact(time) for time in population.times]
        elif isinstance(population, srm.Neurons):
            spikes = [[] for _ in range(population.n)]
            for projection in network.incoming()[name]:
                for target, source, weight, delay in synapses(projection):
                    if (sent := times[projection.source][source]) < inf and weight:
                        arrival = sent + exact(delay)
                        spikes[target].append((arrival, exact(weight), projection.response))
            limits = zip(population.each("threshold"), population.each("deadline"), strict=True)
            times[name] = [
                min(first_crossing(own, exact(threshold)), exact(deadline))
                for own, (threshold, deadline) in zip(spikes, limits, strict=True)
            ]
    return {name: np.array([float(time) for time in own]) for name, own in times.items()}
