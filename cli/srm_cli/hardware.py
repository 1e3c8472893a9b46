"""Commands for neuromorphic hardware: export and report."""

import sys
import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from srm_cli.console import (
    Force,
    Json,
    Picture,
    Reset,
    Samples,
    SrmFile,
    Threads,
    check_free,
    check_picture,
    is_nir,
    load,
    print_json,
    progress_bar,
    refuse,
    refuse_unused,
    save_picture,
)
from srm_cli.file_options import SampleOptions


class CodeName(StrEnum):
    latency = "latency"
    rate = "rate"
    graded = "graded"


class DecisionName(StrEnum):
    argmax = "argmax"
    argmin = "argmin"


Calibration = Annotated[Path | None, typer.Option(help="Samples that set each neuron's range.")]
Steps = Annotated[
    int | None, typer.Option(help="Steps per window. Default: the cheapest that keep the answers.")
]
Bits = Annotated[int | None, typer.Option(help="Bits per weight. Default: 8.")]
Code = Annotated[
    CodeName | None,
    typer.Option(help="How values travel. Default: the cheaper of latency and rate."),
]
Decision = Annotated[
    DecisionName | None,
    typer.Option(help="Check only which output is the largest, or the smallest."),
]
Tolerance = Annotated[
    float | None,
    typer.Option(
        help="An output's error over its spread. Default: 0.1. "
        "With --decision, the share of decisions that may differ. Default: 0.02."
    ),
]


class Target(StrEnum):
    lava = "lava"
    netx = "netx"
    nir = "nir"


_SUFFIXES = {Target.lava: ".pyz", Target.netx: ".net", Target.nir: ".nir"}


def export(
    file: SrmFile,
    to: Annotated[Target, typer.Option(help="The format.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: beside FILE.")
    ] = None,
    calibration: Calibration = None,
    steps: Steps = None,
    code: Code = None,
    decision: Decision = None,
    tolerance: Tolerance = None,
    weight_bits: Bits = None,
    dt: Annotated[float | None, typer.Option(help="A Network's step of time.")] = None,
    reset: Reset = None,
    force: Force = False,
    *,
    reading: SampleOptions,
) -> None:
    """Quantise a model or network and write it for Lava, netx or NIR.

    If no program keeps the answers, nothing is written. A Network goes to NIR unquantised, unless
    it has an option for quantising, such as --calibration or --steps.
    """
    import srm
    import srm_hardware as hw
    from srm.support import checks
    from srm_cli.samples import read_for

    reading.check_used(calibration)
    if dt is not None:
        checks.number(dt, "--dt", "finite and > 0")
    output = output or file.with_suffix(_SUFFIXES[to])
    check_free(output, force)
    thing = load(file, reset=reset, **({"dt": dt} if is_nir(file) else {}))
    dt = None if is_nir(file) else dt
    is_leaky = bool(getattr(thing, "network", thing).names(srm.LIF, srm.Stepped))
    if isinstance(thing, srm.Model) and not calibration and not is_leaky:
        raise refuse("a model needs --calibration, a file of typical samples")
    if is_leaky:
        refuse_unused("on LIF or Stepped neurons, which set the step", calibration=calibration)
    elif dt is not None:
        refuse_unused("with --dt, which sets the step", steps=steps)
    settings = _given(
        steps=steps, code=code, decision=decision, tolerance=tolerance, weight_bits=weight_bits
    )
    if to == Target.nir and isinstance(thing, srm.Network) and not (calibration or settings):
        hw.to_nir(thing, output, dt=dt)
    else:
        x = read_for(thing, calibration, reading) if calibration else None
        thing = _quantize(thing, x, dt=dt, **settings)
        getattr(hw, f"to_{to}")(thing, output)
    print(f"Wrote {output}: {str(thing).splitlines()[0]}{')' * isinstance(thing, srm.Network)}")


def _given(**options: Any) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value is not None}
    return {name: getattr(value, "value", value) for name, value in given.items()}


def _quantize(thing: Any, calibration: Any, **settings: Any) -> Any:
    """Call `quantize`, and print its warnings without a line of source code."""
    import srm_hardware as hw

    with warnings.catch_warnings(record=True, action="default") as caught:
        program = hw.quantize(thing, calibration, **settings)
    for warning in caught or ():
        print(f"warning: {warning.message}", file=sys.stderr)
    return program


def report(
    file: SrmFile,
    samples: Samples,
    calibration: Calibration = None,
    steps: Steps = None,
    code: Code = None,
    decision: Decision = None,
    tolerance: Tolerance = None,
    weight_bits: Bits = None,
    compare: Annotated[bool, typer.Option(help="Search the other codes too.")] = True,
    picture: Picture = None,
    threads: Threads = None,
    as_json: Json = False,
    force: Force = False,
    *,
    reading: SampleOptions,
) -> None:
    """Estimate the cores, energy and agreement of a model or network on Loihi.

    --picture draws a sweep, which varies one setting at a time from 64 steps and 8 bits.
    Without --calibration, every fifth sample is set aside for it.
    """
    import numpy as np

    import srm_hardware as hw
    from srm_cli.samples import read_for

    reading.check_used(samples, calibration)
    check_picture(picture, force)
    model = load(file)
    x = read_for(model, samples, reading)
    if calibration:
        typical = read_for(model, calibration, reading)
    else:
        typical = {name: batch[::5] for name, batch in x.items()}
        x = {name: np.delete(batch, slice(None, None, 5), 0) for name, batch in x.items()}
    passing = _given(decision=decision, tolerance=tolerance)
    settings = _given(steps=steps, code=code, weight_bits=weight_bits)
    program = _quantize(model, typical, **settings, **passing)
    with progress_bar("Emulating") as progress:
        result = hw.report(
            program, model, x, threads, compare=compare, progress=progress, **passing
        )
    if as_json:
        print_json(result.as_dict())
    else:
        print(result)
    if picture:
        curves = hw.sweep(model, typical, x, code=program.code, decision=decision, threads=threads)
        save_picture(curves.plot(), picture)
