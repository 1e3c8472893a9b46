"""`quantize` finds the cheapest program that keeps the answers, or says that none does."""

import warnings

import layered
import numpy as np
import programs
import pytest

import srm
import srm_hardware as hw
from srm_hardware.search.fidelity import Criterion, Judge

pytestmark = pytest.mark.filterwarnings("error::srm_hardware.FidelityWarning")


def classifier():
    """Return a model whose three outputs win equally often, and samples."""
    rng = np.random.default_rng(0)
    hidden = np.vstack([np.eye(3), rng.normal(0, 0.5, (5, 3))])
    last = np.hstack([np.eye(3), rng.normal(0, 0.1, (3, 5))])
    return layered.relu([(hidden, np.zeros(8)), (last, np.zeros(3))]), rng.random((3000, 3))


def energy(program, model, x):
    return sum(hw.report(program, model, x).energy.values())


@pytest.mark.parametrize("code", [None, "latency", "rate", "graded"])
def test_the_program_passes_on_fresh_samples(code):
    model, x = classifier()
    program = hw.quantize(model, x[:1000], code=code)
    ours, exact = program(x[1000:]), model(x[1000:])
    assert program.code in ([code] if code else ["rate", "latency"])
    assert (np.sqrt(np.mean((ours - exact) ** 2, axis=0)) < 0.1 * exact.std(axis=0)).all()
    assert (ours.argmax(axis=1) == exact.argmax(axis=1)).mean() > 0.98


def test_the_default_is_the_cheaper_binary_code_and_tolerance_saves_energy():
    model, x = classifier()

    def cost(**options):
        return energy(hw.quantize(model, x[:1000], **options), model, x[1000:])

    assert cost(tolerance=0.3) == min(cost(tolerance=0.3, code=c) for c in ("rate", "latency"))
    assert cost(tolerance=0.5) < cost() / 2


def test_a_small_output_counts_as_much_as_a_large_one():
    model = layered.relu([([[1, -1], [1, 1]], [0, 0]), ([[1e6, 1e6], [-1, 0.5]], [1e6, 0])])
    x = np.random.default_rng(0).random((3000, 2))
    errors = hw.quantize(model, x[:1000])(x) - model(x)
    assert (errors.std(axis=0) < 0.1 * model(x).std(axis=0)).all()


@pytest.mark.parametrize("decision", ["argmin", lambda y: y[:, 1] > y[:, 2] + 0.1])
def test_a_decision_is_kept(decision):
    model, x = classifier()
    decide = decision if callable(decision) else lambda y: y.argmin(axis=1)
    program = hw.quantize(model, x[:1000], decision=decision)
    assert (decide(program(x[1000:])) == decide(model(x[1000:]))).mean() > 0.98


def test_an_error_gives_the_best_figure_and_the_remedy():
    model, x = classifier()
    with pytest.raises(hw.FidelityError, match=r"error is \d+\.\d%.*decision=.*weight_bits"):
        hw.quantize(model, x[:200], weight_bits=2, tolerance=0.001)


def test_steps_are_obeyed_with_a_warning():
    model, x = classifier()
    with pytest.warns(hw.FidelityWarning, match="Leave out steps"):
        program = hw.quantize(model, x, 2)
    assert program.code == "latency" and program.ports[0].last - program.ports[0].first == 2
    hw.quantize(model, x, 16, decision="argmax", tolerance=0.2)


def test_the_search_obeys_output_steps_and_weight_bits():
    model, x = classifier()
    program = hw.quantize(model, x[:400], tolerance=0.5, output_steps=20, weight_bits=5)
    assert program.code == "latency" and len(np.unique(program(x)[:, 0])) <= 21
    inputs = program.ports[0].encoder.population
    [first] = (p.weights for p in program.projections if p.source == inputs)
    assert np.abs(first).max() / np.gcd.reduce(first.astype(int).ravel()) <= 15


def test_few_samples_get_no_cheap_program():
    model, x = classifier()
    with pytest.warns(hw.FidelityWarning, match="30 calibration samples are too few"):
        program = hw.quantize(model, x[:30], tolerance=0.5)
    assert program.ports[0].last - program.ports[0].first >= 64


def test_a_network_keeps_its_first_spike_and_its_silence():
    wires = [srm.Projection("in", "out", [[1.0, 0], [0, 1]])]
    net = srm.Network({"in": srm.Input(2), "out": srm.Neurons(2, 1.0)}, wires)
    x = np.random.default_rng(0).uniform(0, 1, (1500, 2))
    x[::7, 0] = np.inf
    x[0, 1] = -0.5  # the period must cover every calibration sample
    ours = hw.quantize(net, x[:500])(x[:500])
    np.testing.assert_allclose(ours, x[:500] + 1, atol=0.03)
    assert (ours.argmin(axis=1) == x[:500].argmin(axis=1)).mean() > 0.98


def test_leaky_neurons_need_no_calibration():
    net, _ = programs.leaky_network()
    with warnings.catch_warnings(action="error"):
        assert hw.quantize(net).period == hw.quantize(net, steps=64).period
    with pytest.raises(srm.InputError, match="need calibration"):
        hw.quantize(net, decision="argmin")


def test_rare_classes_and_missing_spikes_count():
    model, _ = classifier()
    exact = np.eye(3)[[0] * 98 + [1, 2]]
    judge = Judge(Criterion(model, "argmax"), [exact])
    assert judge.fidelity([np.eye(3)[[0] * 99 + [2]]]).disagreement == pytest.approx(1 / 3)
    times = np.random.default_rng(0).random((100, 3))
    silent = np.where(np.arange(100)[:, None] < 5, np.inf, times)
    assert Judge(Criterion(model), [silent]).fidelity([silent]).error == 0
    assert Judge(Criterion(model), [times]).fidelity([silent]).error > 0.2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"decision": "max"}, "decision is"),
        ({"decision": np.argmax}, "a class for each sample"),
        ({"tolerance": 0}, "tolerance"),
        ({"tolerance": 98}, "share below 1"),
        ({"code": "rate", "output_steps": 8}, "latency code"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(srm.InputError, match=cause):
        hw.quantize(*classifier(), **options)
