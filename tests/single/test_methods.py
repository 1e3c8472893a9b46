"""Every first-spike method, and the event engine, against exact arithmetic."""

from unittest import mock

import numpy as np
import pytest
import rational
from hypothesis import given, settings
from hypothesis import strategies as st
from random_layers import FAMILIES, Draw

import srm
from srm._single import methods

ON_CPU = [method for method in methods.METHODS if method.device == "cpu"]
DURATION = 1e4


def forced(method, network, times):
    """Fire every layer that a method applies to by that method. Also say if there was one."""
    with (
        mock.patch.object(methods, "METHODS", (method, methods.EventByEvent)),
        mock.patch.object(method, "fire", autospec=True, side_effect=method.fire) as fire,
    ):
        fresh = srm.Network(network.populations, network.projections)  # so that it has no plan yet
        return srm.first_spikes(fresh, {"in": times}), fire.called


def simulated(network, times):
    run = srm.simulate(network, {"in": times}, DURATION)
    first = {name: np.full(group.n, np.inf) for name, group in network.populations.items()}
    for name, spikes in run.spikes.items():
        first[name][spikes.neurons] = spikes.times
    return first


def assert_same(found, expected, label, until=np.inf):
    for name, times in expected.items():
        wanted = np.where(times < until, times, np.inf)
        np.testing.assert_allclose(found[name], wanted, 1e-9, 1e-9, err_msg=f"{label}: {name}")


def check(seed, grid, family, widths):
    draw = Draw(seed, grid)
    network, times = draw.network(widths, family), draw.times(widths[0])
    expected = rational.first_spikes(network, {"in": times})
    assert_same(srm.first_spikes(network, {"in": times}), expected, "first_spikes")
    assert_same(simulated(network, times), expected, "simulate", DURATION)
    for method in ON_CPU:
        assert_same(forced(method, network, times)[0], expected, method.__name__)


@pytest.mark.parametrize("grid", [None, 2, 5, 10], ids=["any", "halves", "fifths", "tenths"])
@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=settings().max_examples // 4)
@given(st.integers(0, 2**32))
def test_all_agree_with_exact_arithmetic(family, grid, seed):
    rng = np.random.default_rng(seed)
    wide = family != "any" and rng.random() < 0.25  # enough events for buckets
    widths = [rng.integers(34, 50), 3] if wide else rng.integers(1, 5, rng.integers(2, 5))
    check(seed, grid, family, list(map(int, widths)))


@pytest.mark.parametrize("method", ON_CPU, ids=lambda method: method.__name__)
def test_each_method_is_reached_by_those_networks(method):
    draws = [(Draw(seed, 10), family) for seed in range(12) for family in FAMILIES]
    used = [
        forced(method, draw.network([3, 2], family), draw.times(3))[1] for draw, family in draws
    ]
    assert sum(used) >= 2
