"""`quantize`: from a model or a network to an integer program that keeps its answers."""

import warnings
from typing import Any

import numpy as np

import srm
from srm.support.checks import Array, batch_size
from srm_hardware.errors import FidelityError, FidelityWarning, OverflowWarning
from srm_hardware.lowering import stepped
from srm_hardware.lowering.builder import Builder, checked_steps, largest_weight
from srm_hardware.programs.bundles import check_size
from srm_hardware.programs.program import Program
from srm_hardware.search import samples
from srm_hardware.search.cheapest import Choice, Search, Trial
from srm_hardware.search.fidelity import Criterion, Decision, Judge, class_numbers
from srm_hardware.search.recordings import Recordings
from srm_hardware.search.samples import Batches, at_most, exact_outputs, take

STEPS = 64  # where there is no search
LEAST_SAMPLES = 100  # from which half can be kept apart and still show something
_SEARCHED_SAMPLES = 2000
_CHECKED_SAMPLES = 256
_NEEDS_SAMPLES = "decision and tolerance need calibration samples to be checked on"


def quantize(
    model: srm.Model | srm.Network,
    calibration: Any = None,
    steps: int | None = None,
    *,
    code: str | None = None,
    decision: Decision = None,
    tolerance: float | None = None,
    weight_bits: int = 8,
    output_steps: int | None = None,
    dt: float | None = None,
) -> Program:
    """Return the cheapest integer program for Loihi that keeps the model's answers.

    Programs are fitted to half of the calibration samples, and checked on the other half. One
    passes if each output's error is within 10% of that output's spread, and the top choice agrees
    on 98%, averaged over the classes. If none does, a `FidelityError` gives the best figure.

    With `steps` or `dt` there is no search, and a program that fails gives a `FidelityWarning`.
    Nor is there one for `LIF` neurons, which get 64 steps and need no calibration.

    `Stepped` neurons keep their steps. Their calibration is a list of `Spikes`, on which the output
    that fires most must agree.

    Args:
        model: A `Model` or a `Network`.
        calibration: Some hundreds of typical samples. A `Network`'s are input spike times.
        steps: The levels of a converted model's values. For other neurons that fire once, the
            steps of a sample; for `LIF`, those of the shortest membrane time constant.
        code: How a converted model's values travel: "latency", "rate", or Loihi 2's "graded". By
            default the cheaper of the first two, or with `steps` the latency code.
        decision: "argmax", "argmin", or a function from a batch of outputs to their classes. Only
            this is then checked.
        tolerance: The limit of the error, as a share of the spread. With a `decision`, the share
            of decisions that may differ, by default 0.02.
        weight_bits: The bits of a weight, from 2 to 8.
        output_steps: The steps of an output's window in the latency code; by default 4 × `steps`,
            and at most 256.
        dt: In place of `steps`, the length of a step in a network's unit of time.

    Returns:
        A `Program`, which is called like a model.

    Example:
        >>> import srm_hardware as hw
        >>> wire = srm.Projection("in", "out", [[1.0]])
        >>> net = srm.Network({"in": srm.Input(1), "out": srm.Neurons(1, 1.0)}, [wire])
        >>> program = hw.quantize(net, np.linspace(0, 1, 200)[:, None])
        >>> program([[0.0]]).round().tolist()
        [[1.0]]
    """
    if isinstance(model, srm.Network) and model.names(srm.Stepped):
        others = {"steps": steps, "code": code, "output_steps": output_steps, "dt": dt}
        if given := [name for name, value in others.items() if value is not None]:
            raise srm.InputError(f"Stepped neurons keep their own steps; leave out {given[0]}")
        criterion = Criterion(model, decision, tolerance)
        if decision is None and criterion.has_choice:
            criterion = Criterion(model, "argmax", tolerance)
        if calibration is None and (decision is not None or tolerance is not None):
            raise srm.InputError(_NEEDS_SAMPLES)
        return _stepped_program(criterion, calibration, weight_bits)
    builder = Builder(model, code=code, weight_bits=weight_bits, output_steps=output_steps, dt=dt)
    criterion = Criterion(model, decision, tolerance)
    steps = checked_steps(steps, "steps")
    if steps is not None and dt is not None:
        raise srm.InputError("steps and dt both set the length of a step; give only one")
    choice = Choice(code or "latency", steps or STEPS, steps or STEPS)
    if calibration is None:
        if decision is not None or tolerance is not None:
            raise srm.InputError(_NEEDS_SAMPLES)
        return builder.program(choice, None)
    batches = samples.batches_of(model, calibration, "calibration")
    if steps is not None or dt is not None or samples.is_leaky(model):
        program = builder.program(choice, batches)
        if fault := _fault(program, criterion, at_most(batches, _CHECKED_SAMPLES)):
            warnings.warn(fault, FidelityWarning, stacklevel=2)
        return program
    best = best_trial(builder, criterion, batches)
    count = batch_size(batches)
    if not best.fidelity.passes:
        raise FidelityError(
            f"no program keeps the answers. At best, in the {best.choice.code} code with "
            f"{best.choice.steps} steps, {best.fidelity}. {_remedy(builder, criterion, count)}"
        )
    if count < LEAST_SAMPLES:
        message = (
            f"{count} calibration samples are too few to keep any apart, so the program has "
            f"{best.choice.steps} steps and was checked only on the samples that it was fitted to; "
            f"give at least {LEAST_SAMPLES}"
        )
        warnings.warn(message, FidelityWarning, stacklevel=2)
    return best.program


def _stepped_program(criterion: Criterion, calibration: Any, weight_bits: int) -> Program:
    """Only the weights and decays are rounded, so there is nothing to search for."""
    network: Any = criterion.source
    top_weight = largest_weight(weight_bits)
    check_size(network.projections)
    if calibration is None:
        return stepped.lower(network, 0.0, top_weight)
    recordings = Recordings.of(network, calibration)
    program = stepped.lower(network, recordings.duration, top_weight)
    fidelity = recordings.fidelity(program, criterion)
    if not fidelity.passes:
        raise FidelityError(
            f"with weights of {weight_bits} bits, {fidelity}. You can train with rounded weights, "
            "raise the tolerance, or leave out the calibration to build the program all the same"
        )
    return program


def best_trial(builder: Builder, criterion: Criterion, batches: Batches) -> Trial:
    """Search the builder's codes. Too few samples cannot justify fewer than `STEPS` steps."""
    enough = batch_size(batches) >= LEAST_SAMPLES
    spaced = at_most(batches, min(2 * builder.most_samples, _SEARCHED_SAMPLES))
    exact = exact_outputs(builder.source, spaced)
    fitted = checked = np.arange(batch_size(spaced))
    if enough:  # each class goes half to each side
        by_class = np.argsort(class_numbers(criterion.decisions(exact)), kind="stable")
        fitted, checked = np.sort(by_class[1::2]), np.sort(by_class[::2])
    fitting = take(spaced, fitted)
    if not builder.converted:
        fitting = _with_extremes(builder, fitting, batches)
    judge = Judge(criterion, [output[checked] for output in exact])
    search = Search(lambda choice: builder.program(choice, fitting), judge, take(spaced, checked))
    if enough:
        return search.run(builder.codes, least_steps=2)
    return search.run(builder.codes[-1:], least_steps=STEPS)


def _with_extremes(builder: Builder, fitting: Batches, batches: Batches) -> Batches:
    """Add the samples with the first and the last input spike, which the period must cover."""
    rows: list[Array] = []
    for times in samples.spike_times(builder.source, batches).values():
        fired = np.ma.masked_invalid(times.reshape(len(times), -1))
        rows += [fired.min(axis=1).argmin(), fired.max(axis=1).argmax()]
    fitting = at_most(fitting, max(builder.most_samples - len(rows), 1))
    return {name: np.concatenate([fitting[name], batches[name][rows]]) for name in batches}


def _fault(program: Program, criterion: Criterion, batches: Batches) -> str | None:
    """Say why a program fails on some of its calibration samples, if it does."""
    try:
        exact = exact_outputs(criterion.source, batches, program=program)
        with warnings.catch_warnings(action="ignore", category=OverflowWarning):
            outputs = program.emulate(batches).outputs
    except srm.WindowError as refusal:
        return f"the program could not be checked on its calibration samples: {refusal}"
    fidelity = Judge(criterion, exact).fidelity(outputs)
    if fidelity.passes:
        return None
    remedy = "Use shorter steps"
    if not samples.is_leaky(criterion.source):
        remedy = "Leave out steps and dt to search for one that does"
    return f"this program does not keep the answers: {fidelity}. {remedy}"


def _remedy(builder: Builder, criterion: Criterion, count: int) -> str:
    remedies = []
    if criterion.decision is None:
        remedies.append("pass decision='argmax', 'argmin' or a function if only a choice matters")
    if count < _SEARCHED_SAMPLES:
        remedies.append(f"give more than {count} calibration samples")
    if builder.weight_bits < 8:
        remedies.append("allow more weight_bits")
    if builder.output_steps:
        remedies.append("leave out output_steps")
    if builder.converted and builder.codes != ("graded",):
        remedies.append("try code='graded' on Loihi 2")
    remedies.append("raise the tolerance")
    return f"You can {'; '.join(remedies)}; or give steps to build a program all the same"
