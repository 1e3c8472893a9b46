"""Commands for neuromorphic hardware: export and report."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from srm_cli.console import (
    Force,
    Json,
    Picture,
    Samples,
    SrmFile,
    Threads,
    check_free,
    check_picture,
    load_model,
    print_json,
    progress_bar,
    refuse,
    refuse_unused,
    save_picture,
)
from srm_cli.file_options import SampleOptions

Calibration = Annotated[Path | None, typer.Option(help="Samples that set each neuron's range.")]
Steps = Annotated[int | None, typer.Option(help="Steps per window. Default: 64.")]
Bits = Annotated[int | None, typer.Option(help="Bits per weight. Default: 8.")]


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
    weight_bits: Bits = None,
    dt: Annotated[float | None, typer.Option(help="A Network's step of time.")] = None,
    force: Force = False,
    *,
    reading: SampleOptions,
) -> None:
    """Quantise a model or network and write it for Lava, netx or NIR.

    A Network goes to NIR unquantised, unless it has --calibration, --steps or --weight-bits.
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
    thing: Any = srm.load(file)
    is_leaky = bool(getattr(thing, "network", thing).names(srm.LIF))
    if isinstance(thing, srm.Model) and not calibration and not is_leaky:
        raise refuse("a model needs --calibration, a file of typical samples")
    if is_leaky:
        refuse_unused("on LIF neurons, whose time constants set the step", calibration=calibration)
    elif dt is not None:
        refuse_unused("with --dt, which sets the step", steps=steps)
    settings = _given(steps=steps, weight_bits=weight_bits)
    if to == Target.nir and isinstance(thing, srm.Network) and not (calibration or settings):
        hw.to_nir(thing, output, dt=dt)
    else:
        x = read_for(thing, calibration, reading) if calibration else None
        thing = hw.quantize(thing, x, dt=dt, **settings)
        getattr(hw, f"to_{to}")(thing, output)
    print(f"Wrote {output}: {str(thing).splitlines()[0]}{')' * isinstance(thing, srm.Network)}")


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def report(
    file: SrmFile,
    samples: Samples,
    calibration: Calibration = None,
    steps: Steps = None,
    weight_bits: Bits = None,
    picture: Picture = None,
    threads: Threads = None,
    as_json: Json = False,
    force: Force = False,
    *,
    reading: SampleOptions,
) -> None:
    """Estimate a model's cores, energy and agreement on Loihi.

    --picture draws a sweep, which varies one setting at a time from 64 steps and 8 bits.
    Without --calibration, every fifth sample is set aside for it.
    """
    import numpy as np

    import srm_hardware as hw
    from srm_cli.samples import read_for

    reading.check_used(samples, calibration)
    check_picture(picture, force)
    model = load_model(file)
    x = read_for(model, samples, reading)
    if calibration:
        typical = read_for(model, calibration, reading)
    else:
        typical = {name: batch[::5] for name, batch in x.items()}
        x = {name: np.delete(batch, slice(None, None, 5), 0) for name, batch in x.items()}
    program = hw.quantize(model, typical, **_given(steps=steps, weight_bits=weight_bits))
    with progress_bar("Emulating") as progress:
        result = hw.report(program, model, x, threads, progress=progress)
    if as_json:
        print_json(result.as_dict())
    else:
        print(result)
    if picture:
        save_picture(hw.sweep(model, typical, x, threads=threads).plot(), picture)
