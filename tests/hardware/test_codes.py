"""The rate code and the graded code."""

import numpy as np
import programs
import pytest

import srm
import srm_hardware as hw


@pytest.mark.parametrize("code", ["rate", "graded"])
@pytest.mark.parametrize("construction", ["compact", "sfk"])
@pytest.mark.parametrize("kind", programs.SOURCES)
def test_error_shrinks_with_more_levels(kind, construction, code):
    model, x = programs.converted(kind, construction)
    exact, errors = model(x[200:]), []
    for steps in (4, 64):
        result = hw.quantize(model, x[:200], steps, code=code).emulate(x[200:])
        assert not any(result.overflows.values())
        errors.append(np.abs(result.outputs[0] - exact).mean() / exact.std(axis=0).mean())
    assert errors[1] < min(0.1, errors[0] / 2)


def test_rate_coded_spikes_fill_the_end_of_their_window():
    model, x = programs.converted("deep", "compact")
    program = hw.quantize(model, x[:200], 8, code="rate")
    spikes = program.spikes(x[:1])
    for name, layer in program.layers.items():
        assert bool(len(spikes[name])) != layer.readout
        for neuron in np.unique(spikes[name].neurons):
            steps = spikes[name].times[spikes[name].neurons == neuron]
            assert steps.tolist() == list(range(layer.first + 8 - len(steps), layer.first + 8))


def test_graded_layers_take_one_step_and_zeros_are_silent():
    model, x = programs.converted("deep", "compact")
    program = hw.quantize(model, x[:200], 16, code="graded")
    assert program.period == len(program.layers) + 1
    counts = program.emulate(x).spikes
    for name, payloads in program.payloads(x).items():
        assert counts[name] == np.count_nonzero(payloads) < 0.9 * payloads.size


def test_codes_are_refused_where_they_do_not_apply():
    model, x = programs.converted("deep", "compact")
    with pytest.raises(srm.InputError, match="at most 256 steps"):
        hw.quantize(model, x, 300, code="rate")
    with pytest.raises(srm.InputError, match="'phase'"):
        hw.quantize(model, x, 8, code="phase")
    with pytest.raises(srm.InputError, match="converted model"):
        hw.quantize(*programs.single_spike_network(), 8, code="rate")
