"""Causal traces."""

import pytest

import srm
from srm import explain


def test_causal_trace():
    populations = {"in": srm.Input(3), "hidden": srm.Neurons(2, 1.0), "out": srm.Neurons(1, 1.0)}
    first = srm.Projection("in", "hidden", [[1, 1, 0], [0, 0, 1]])
    net = srm.Network(populations, [first, srm.Projection("hidden", "out", [[1, 1]])])
    trace = explain.causal_trace(net, srm.first_spikes(net, {"in": [0, 5, 3]}), "out", 0)
    assert {name: own.tolist() for name, own in trace.items()} == {
        "in": [0],
        "hidden": [0],
        "out": [0],
    }


@pytest.mark.parametrize(
    ("response", "causes"),
    [
        (2 * srm.Linear(), [0]),
        (0 * srm.Linear(), []),
        (2 * srm.Step(), [0, 1]),
        (srm.PiecewiseLinear((5, 6), (0, 1)), []),
    ],
)
def test_a_trace_holds_the_responses_that_have_begun(response, causes):
    synapses = srm.Projection("in", "out", [[1, 1, 1]], 0.2, response)
    net = srm.Network({"in": srm.Input(3), "out": srm.Neurons(1, 1.0)}, [synapses])
    trace = explain.causal_trace(net, {"in": [0, 0.1, 1], "out": [0.1 + 0.2]}, "out", 0)
    assert list(trace.get("in", [])) == causes
