"""Commands for neuromorphic hardware: export and report."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from srm_cli.console import (
    Divide,
    Force,
    Json,
    LabelColumn,
    Picture,
    Samples,
    SrmFile,
    Threads,
    check_free,
    load_model,
    print_json,
    progress_bar,
    refuse,
    save_picture,
)

Calibration = Annotated[Path | None, typer.Option(help="Samples that set each neuron's range.")]
Steps = Annotated[int, typer.Option(help="Steps per window.")]
Bits = Annotated[int, typer.Option(help="Bits per weight.")]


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
    steps: Steps = 64,
    weight_bits: Bits = 8,
    dt: Annotated[float | None, typer.Option(help="A Network's step of time.")] = None,
    divide: Divide = 1,
    label_column: LabelColumn = None,
    force: Force = False,
) -> None:
    """Quantise a model or network and write it for Lava, netx or NIR.

    A Network without --calibration goes to NIR unquantised.
    """
    import srm
    import srm_hardware as hw
    from srm_cli.samples import read_for

    output = output or file.with_suffix(_SUFFIXES[to])
    check_free(output, force)
    thing: Any = srm.load(file)
    if isinstance(thing, srm.Model) and not calibration:
        raise refuse("a model needs --calibration, a file of typical samples")
    if to == Target.nir and not calibration:
        hw.to_nir(thing, output, dt=dt)
    else:
        x = read_for(thing, calibration, label_column, divide) if calibration else None
        thing = hw.quantize(thing, x, steps, weight_bits=weight_bits, dt=dt)
        getattr(hw, f"to_{to}")(thing, output)
    print(f"Wrote {output}: {str(thing).splitlines()[0]}{')' * isinstance(thing, srm.Network)}")


def report(
    file: SrmFile,
    samples: Samples,
    calibration: Calibration = None,
    steps: Steps = 64,
    weight_bits: Bits = 8,
    picture: Picture = None,
    divide: Divide = 1,
    label_column: LabelColumn = None,
    threads: Threads = None,
    as_json: Json = False,
    force: Force = False,
) -> None:
    """Estimate a model's cores, energy and agreement on Loihi. --picture draws a sweep.

    Without --calibration, every fifth sample is set aside for it.
    """
    import numpy as np

    import srm_hardware as hw
    from srm_cli.samples import read_for

    check_free(picture, force)
    model = load_model(file)
    x = read_for(model, samples, label_column, divide)
    if calibration:
        typical = read_for(model, calibration, label_column, divide)
    else:
        typical = {name: batch[::5] for name, batch in x.items()}
        x = {name: np.delete(batch, slice(None, None, 5), 0) for name, batch in x.items()}
    program = hw.quantize(model, typical, steps, weight_bits=weight_bits)
    with progress_bar("Emulating") as progress:
        result = hw.report(program, model, x, threads, progress=progress)
    if as_json:
        print_json(result.as_dict())
    else:
        print(result)
    if picture:
        save_picture(hw.sweep(model, typical, x, threads=threads).plot(), picture)
