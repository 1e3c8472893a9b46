"""A slow simulator in 40-digit arithmetic, straight from the definitions of the responses.

Between events it scans the potential on a fine grid, refines every local maximum, and bisects.
"""

import copy
import functools

import mpmath as mp
import numpy as np

import srm

mp.mp.dps = 40
GRID = 12  # points per stretch of at most half a unit of time


def shape(response):
    """The response as (size, power, rate) terms. Its definition is in docs/model.md."""
    if isinstance(response, srm.Exponential):
        return [(1, 0, 1 / mp.mpf(response.tau))]
    if isinstance(response, srm.Alpha):
        return [(mp.e / response.tau, 1, 1 / mp.mpf(response.tau))]
    if isinstance(response, srm.DoubleExponential):
        rise, decay = mp.mpf(response.rise), mp.mpf(response.decay)
        top = mp.log(decay / rise) * rise * decay / (decay - rise)
        size = 1 / (mp.exp(-top / decay) - mp.exp(-top / rise))
        return [(size, 0, 1 / decay), (-size, 0, 1 / rise)]
    if isinstance(response, srm.responses.Mixture):
        parts = zip(response.responses, response.factors, strict=True)
        return [(f * size, *rest) for part, f in parts for size, *rest in shape(part)]
    return {srm.Linear(): [(1, 1, 0)], srm.Step(): [(1, 0, 0)], srm.Delta(): []}[response]


def convolved(power, rate, leak, s):
    """∫ leak·exp(−leak·(s − x))·x^power·exp(−rate·x) dx from 0 to s."""
    gap = leak - rate
    if abs(gap) < 1e-30:
        return leak * mp.exp(-leak * s) * s ** (power + 1) / (power + 1)
    flat = (mp.exp(-rate * s) - mp.exp(-leak * s)) / gap
    return leak * ((s * mp.exp(-rate * s) - flat) / gap if power else flat)


class Cell:
    def __init__(self, group, k):
        self.lif = isinstance(group, srm.LIF)
        for name in ["threshold", "refractory", *["tau", "rest", "reset", "initial"] * self.lif]:
            setattr(self, name, mp.mpf(group.each(name)[k]))
        self.v = self.initial if self.lif else 0
        self.terms, self.time, self.free_at = {}, mp.mpf(0), -1

    def potential(self, time):
        s = time - self.time
        if not self.lif:
            return sum(size * s**p * mp.exp(-rate * s) for (p, rate), size in self.terms.items())
        if time <= self.free_at:
            return self.v
        charge = sum(size * convolved(*key, 1 / self.tau, s) for key, size in self.terms.items())
        return self.rest + (self.v - self.rest) * mp.exp(-s / self.tau) + charge

    def move(self, time):
        if self.time < self.free_at < time:
            self.move(self.free_at)
        self.v, s, old = self.potential(time), time - self.time, self.terms
        self.terms, self.time = {}, time
        for (power, rate), size in old.items():
            self.add(size * mp.exp(-rate * s), power, rate)
            self.add(size * mp.exp(-rate * s) * s * power, 0, rate)

    def add(self, size, power, rate):
        self.terms[power, rate] = self.terms.get((power, rate), 0) + size

    def receive(self, time, weight, response):
        self.move(time)
        if response == srm.Delta() and time >= self.free_at:
            self.v += weight
        for size, power, rate in shape(response):
            self.add(weight * size, power, rate)

    def crossing(self, start, stop):
        if self.free_at > stop:
            return mp.inf
        self.move(max(start, self.free_at))
        excess = functools.cache(lambda time: self.potential(time) - self.threshold)
        if excess(self.time) >= 0:
            return self.time
        grid = mp.linspace(self.time, stop, GRID) if stop > self.time else []
        for k in range(1, len(grid)):
            left, right = grid[k - 1], grid[k]
            if -0.02 < excess(right) < 0 or -0.02 < excess(left) < 0:
                top = bisect(lambda t: excess(t + 1e-20) < excess(t), left, right, 20)
                right = top if excess(top) >= 0 else right
            if excess(right) >= 0:
                return bisect(lambda t: excess(t) >= 0, left, right, 55)
        return mp.inf


def bisect(test, left, right, steps):
    for _ in range(steps):
        middle = (left + right) / 2
        left, right = (left, middle) if test(middle) else (middle, right)
    return right


def simulate(network, inputs, duration):
    """Return sorted (time, population, neuron) for the simulated populations."""
    groups = {name: network.populations[name] for name in network.names(srm.LIF, srm.Neurons)}
    cells = {(name, k): Cell(group, k) for name, group in groups.items() for k in range(group.n)}
    flying, spikes, now = [], [], mp.mpf(0)

    def send(time, name, neuron):
        for p in (p for p in network.projections if p.source == name):
            delays = np.broadcast_to(p.delays, p.weights.shape)
            for k in np.flatnonzero(p.weights[:, neuron]):
                event = (p.target, k), p.weights[k, neuron], p.response
                flying.append((mp.mpf(time) + delays[k, neuron], *event))

    for name, train in inputs.items():
        for time, neuron in zip(train.times, train.neurons, strict=True):
            send(time, name, neuron)
    while now < duration:
        for event in [event for event in flying if event[0] <= now]:
            flying.remove(event)
            cells[event[1]].receive(now, *event[2:])
        stop = min([now + 0.5, *(event[0] for event in flying)])
        due = {key: copy.copy(cell).crossing(now, stop) for key, cell in cells.items()}
        now = min(stop, *due.values())
        for (name, k), cell in cells.items():
            if due[name, k] == now < min(stop, duration):
                cell.move(now)
                cell.v, cell.free_at = cell.reset if cell.lif else 0, now + cell.refractory
                if eta := getattr(groups[name], "after_spike", None):
                    cell.receive(now, 1, eta)
                spikes.append((float(now), name, k))
                send(now, name, k)
    return spikes
