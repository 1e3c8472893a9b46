import pickle

import numpy as np
import pytest
import torch
from scipy import sparse

import srm
from srm._network.weights import fan_out, synapse_count

ONES = np.ones((2, 3))


def network(weights=ONES, source="in", target="out", **synapses):
    populations = {"in": srm.Input(3), "out": srm.Neurons(2, 1.0)}
    return srm.Network(populations, [srm.Projection(source, target, weights, **synapses)])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: srm.Neurons(2, 0), "threshold must be finite and > 0"),
        (lambda: srm.Neurons(2, [1, -1]), "found -1.0 at index 1"),
        (lambda: srm.Neurons(2, [1, 1, 1]), "one number or 2 of them"),
        (lambda: srm.Neurons(2, 1, deadline=np.nan), "deadline"),
        (lambda: srm.Input(0), "whole number ≥ 1"),
        (lambda: srm.Input(2.5), "whole number"),
        (lambda: srm.Input(2**40), "at most"),
        (lambda: srm.Clock([0, np.inf]), "finite"),
        (lambda: srm.Linear(0), "> 0"),
        (lambda: srm.PiecewiseLinear([1, 0], [0, 1]), "must increase"),
        (lambda: srm.Spikes([1, 2], [0]), "one neuron for each time"),
        (lambda: network(ONES.T), r"'in' -> 'out': weights must be .* \(2, 3\), not \(3, 2\)"),
        (lambda: network(ONES * np.nan), "weights of projection 'in' -> 'out' must be finite"),
        (lambda: network(ONES * 1j), "real numbers"),
        (lambda: network(sparse.csr_array(ONES * np.inf)), "must be finite"),
        (lambda: network(delays=-1), "delays .* must be finite and ≥ 0"),
        (lambda: network(delays=[1, 1]), "one per source"),
        (lambda: network(sparse.eye_array(2, 3), delays=sparse.csr_array(ONES)), "no synapse"),
        (lambda: network(response=srm.Linear), "response must be"),
        (lambda: network(source="typo"), "no population is named 'typo'"),
        (lambda: network(np.eye(3), target="in"), "Input cannot receive"),
        (lambda: srm.Convolution(np.ones((1, 2, 3)), (1, 9)), "does not fit"),
        (lambda: srm.Convolution(np.ones((1, 1, 3)), (1, 2)), "larger than"),
        (lambda: srm.Convolution(np.ones((1, 1, 1)), (1, 2), sources=[0, 2]), "from -1 to 1"),
        (lambda: srm.Convolution(np.ones((1, 1, 1)), (1, 2), targets=[0, 0]), "only once"),
    ],
)
def test_bad_parts_are_named(build, message):
    with pytest.raises(srm.SRMError, match=message):
        build()


def test_a_network_does_not_change():
    weights = ONES.copy()
    net = network(weights)
    weights[:] = 5
    assert (net.projections[0].weights == 1).all()
    with pytest.raises(ValueError, match="read-only"):
        net.projections[0].weights[0, 0] = 2
    with pytest.raises(TypeError):
        net.populations["more"] = srm.Input(1)


def test_size_depth_repr_and_pickling():
    net = pickle.loads(pickle.dumps(network(delays=0.5)))
    assert (net.neuron_count, net.synapse_count, net.depth) == (5, 6, 1)
    assert "'out': Neurons(2, threshold=1.0)" in repr(net)
    assert "'in' -> 'out', dense (2, 3), delays=0.5" in repr(net)


def test_convolution_is_pytorchs():
    rng = np.random.default_rng(0)
    kernel, x = (
        rng.normal(size=(6, 2, 3, 2)) * (rng.random((6, 2, 3, 2)) < 0.7),
        rng.random((4, 7, 6)),
    )
    weights = srm.Convolution(kernel, x.shape, (2, 1), (1, 2), (1, 2), groups=2)
    expected = torch.conv2d(torch.tensor(x), torch.tensor(kernel), None, (2, 1), (1, 2), (1, 2), 2)
    matrix = weights.tocsr().toarray()
    np.testing.assert_allclose(weights @ x.ravel(), expected.ravel(), atol=1e-14)
    np.testing.assert_allclose(matrix @ x.ravel(), expected.ravel(), atol=1e-14)
    np.testing.assert_array_equal(fan_out(weights), np.count_nonzero(matrix, axis=0))
    assert synapse_count(weights) == np.count_nonzero(matrix)


def test_work_beyond_the_machines_memory_is_refused_at_once():
    with pytest.raises(srm.LimitError, match="GB"):
        srm.simulate(srm.Network(dict.fromkeys("abcdefgh", srm.LIF(2**31 - 1, 1))), duration=1)
