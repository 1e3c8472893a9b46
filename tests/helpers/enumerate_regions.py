"""Plain depth-first region enumerators on SciPy's HiGHS. The benchmark times them too."""

import numpy as np
from scipy.optimize import linprog


def is_open(rows, low, high):
    """Whether all forms, with their constant first, are positive somewhere in the box."""
    rows = np.array(rows, float)
    lengths = np.linalg.norm(rows[:, 1:], axis=1)
    if (rows[lengths < 1e-9, 0] <= 1e-9).any():
        return False
    rows = rows[lengths >= 1e-9] / lengths[lengths >= 1e-9, None]
    goal, bounds = -np.eye(rows.shape[1])[-1], [(low, high)] * (rows.shape[1] - 1) + [(None, 1)]
    return (
        -linprog(goal, np.c_[-rows[:, 1:], np.ones(len(rows))], rows[:, 0], bounds=bounds).fun
        > 1e-7
    )


def relu_patterns(layers, low, high):
    """Yield the activation patterns of hidden (weights, bias) layers."""

    def walk(depth, z, rows, signs):
        neuron = len(signs) - sum(len(bias) for _, bias in layers[:depth])
        if neuron == len(z):
            if depth + 1 == len(layers):
                yield signs
            else:
                weights, bias = layers[depth + 1]
                z = weights @ (z * np.array(signs[-len(z) :])[:, None])
                yield from walk(depth + 1, z + np.outer(bias, np.eye(1, z.shape[1])), rows, signs)
        elif np.abs(z[neuron]).max() < 1e-9:
            yield from walk(depth, z, rows, (*signs, 0))
        else:
            for sign in (1, 0):
                if is_open(more := [*rows, z[neuron] * (2 * sign - 1)], low, high):
                    yield from walk(depth, z, more, (*signs, sign))

    return walk(0, np.c_[layers[0][1], layers[0][0]], [], ())


def causal_patterns(layers, low, high):
    """Yield each cell's pattern for (weights, delays, thresholds) layers, arrival by arrival."""
    one = np.eye(1, layers[0][0].shape[1] + 1)[0]

    def later(a, b, strictly):
        return [] if np.abs(a - b).max() < 1e-9 and not strictly else [a - b]

    def fire(arrivals, weights, threshold, rows, arrived):
        """Yield (rows, causal set, time), given that it has not fired before the last arrival."""
        waiting, slope = [k for k in arrivals if k not in arrived], weights[arrived].sum()
        time = (
            (threshold * one + sum(weights[k] * arrivals[k] for k in arrived)) / slope
            if slope > 1e-9
            else None
        )
        if time is not None:
            more = [*rows, *(row for k in waiting for row in later(arrivals[k], time, False))]
            if is_open([one, *more], low, high):
                yield more, frozenset(arrived), time
        elif not waiting:
            yield rows, frozenset(), None
        for k in waiting:
            more = [
                row for j in waiting if j != k for row in later(arrivals[j], arrivals[k], j < k)
            ]
            more = [*rows, *more, *([] if time is None else [time - arrivals[k]])]
            if is_open([one, *more], low, high):
                yield from fire(arrivals, weights, threshold, more, [*arrived, k])

    def walk(depth, inputs, times, rows, pattern):
        if depth == len(layers):
            yield pattern
            return
        weights, delays, thresholds = layers[depth]
        if (n := len(times)) == len(weights):
            yield from walk(depth + 1, times, [], rows, pattern)
            return
        arrivals = {k: t + delays[n, k] * one for k, t in enumerate(inputs) if t is not None}
        for more, causal, time in fire(arrivals, weights[n], thresholds[n], rows, []):
            yield from walk(depth, inputs, [*times, time], more, (*pattern, causal))

    return walk(0, list(np.eye(len(one))[1:]), [], [], ())
