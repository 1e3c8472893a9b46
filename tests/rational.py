"""First spikes in exact rational arithmetic, straight from the definition. Slow and plain."""

import itertools
from fractions import Fraction
from math import inf

import numpy as np
from scipy import sparse

import srm


def corners(response):
    """The response as straight lines between (time, value) points; None if it never ends."""
    if isinstance(response, srm.PiecewiseLinear):
        points = zip(response.times, response.values, strict=True)
        return [(Fraction(time), Fraction(value)) for time, value in points]
    if isinstance(response, srm.Linear) and response.duration < inf:
        return [(0, 0), (Fraction(response.duration),) * 2]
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


def first_crossing(spikes, threshold):
    """`spikes` lists (arrival, weight, response). The potential is straight between knots."""

    def potential(time):
        return sum(weight * value(response, time - at) for at, weight, response in spikes)

    knots = sorted({at + s for at, _, response in spikes for s, _ in corners(response) or [(0, 0)]})
    for left, right in itertools.pairwise([*knots, inf]):
        if potential(left) >= threshold:
            return left
        step = Fraction(1) if right == inf else Fraction(right - left) / 3
        near, far = potential(left + step), potential(left + 2 * step)
        slope, start = (far - near) / step, 2 * near - far
        if start > threshold or (start == threshold and slope >= 0):
            return left
        if slope > 0 and left + (threshold - start) / slope < right:
            return left + (threshold - start) / slope
    return inf


def dense(matrix):
    return matrix.tocsr().toarray() if hasattr(matrix, "tocsr") else np.asarray(matrix)


def exact(time):
    return inf if time == inf else Fraction(time)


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
                weights = dense(projection.weights)
                delays = np.broadcast_to(dense(projection.delays), weights.shape)
                for j, i in zip(*sparse.coo_array(weights).coords, strict=True):
                    if times[projection.source][i] < inf:
                        arrival = times[projection.source][i] + Fraction(delays[j, i])
                        spikes[j].append((arrival, Fraction(weights[j, i]), projection.response))
            limits = zip(population.each("threshold"), population.each("deadline"), strict=True)
            times[name] = [
                min(first_crossing(own, Fraction(threshold)), exact(deadline))
                for own, (threshold, deadline) in zip(spikes, limits, strict=True)
            ]
    return {name: np.array([float(time) for time in own]) for name, own in times.items()}
