"""Commands on ONNX files: convert and verify."""

import dataclasses
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from srm_cli.console import (
    Force,
    Json,
    SrmFile,
    Threads,
    check_free,
    load_model,
    print_json,
    progress_bar,
    refuse,
)
from srm_cli.file_options import SampleOptions

_REPORTED = 256  # calibration samples on which the report counts spikes
OnnxFile = Annotated[Path, typer.Argument(help="An ONNX file.")]
InputRange = Annotated[
    tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="Of every input value.")
]
InputShape = Annotated[
    str | None, typer.Option(help="One sample's, such as 1,28,28, if the file leaves it open.")
]


def parse_shape(text: str | None) -> tuple[int, ...] | None:
    """Read sizes such as "1,28,28"."""
    if text is not None and not re.fullmatch(r"[(\[]?\d+([ ,x]+\d+)*,?[)\]]?", text):
        raise refuse(f"--input-shape must be sizes such as 1,28,28, not {text!r}")
    return tuple(map(int, re.findall(r"\d+", text))) if text else None


def convert(
    source: OnnxFile,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: the source's name, as .srm.")
    ] = None,
    input_range: InputRange = None,
    calibration: Annotated[Path | None, typer.Option(help="Samples as .npy, .npz or CSV.")] = None,
    input_shape: InputShape = None,
    construction: Annotated[str, typer.Option(help="compact or sfk")] = "compact",
    as_json: Json = False,
    force: Force = False,
    *,
    reading: SampleOptions,
) -> None:
    """Convert an ONNX network to a spiking model with the same outputs."""
    import srm
    import srm_converters

    reading.check_used(calibration)
    output = output or Path(f"{source.stem}.srm")
    check_free(output, force)
    if input_range is None and calibration is None:
        raise refuse("pass --input-range LOW HIGH, such as 0 1, or --calibration FILE")
    shape: Any = parse_shape(input_shape)
    samples = None
    if calibration:
        samples, shape = _read_calibration(source, shape, calibration, reading)
    with progress_bar("Converting"):
        model = srm_converters.convert(source, shape, input_range, samples, construction)
    srm.save(model, output)
    table = srm_converters.report(model, samples and {k: x[:_REPORTED] for k, x in samples.items()})
    if as_json:
        print_json({"file": str(output), **table.as_dict()})
    else:
        print(f"{table}\nWrote {output}: {model}")


def _read_calibration(
    source: Path, shape: Any, path: Path, reading: SampleOptions
) -> tuple[Any, Any]:
    """Return the samples, and the input shapes if the source or the caller fixes them."""
    import math

    from srm_cli.samples import read_samples
    from srm_converters.frontends.sources import open_source

    front = open_source(source)
    names = front.input_names(1 if shape else None)
    shapes = [shape] if shape else front.declared_shapes()
    if shapes is None:  # the samples will tell
        return read_samples(path, dict.fromkeys(names), reading), None
    sizes = dict(zip(names, map(math.prod, shapes), strict=True))
    return read_samples(path, sizes, reading), shapes


def verify(
    file: SrmFile,
    source: OnnxFile,
    samples: Annotated[
        Path | None, typer.Argument(help="Default: 100 drawn from the model's range.")
    ] = None,
    tolerance: Annotated[float | None, typer.Option(help="Share of the largest output.")] = None,
    threads: Threads = None,
    as_json: Json = False,
    *,
    reading: SampleOptions,
) -> None:
    """Compare a model's spikes with its ONNX source. Exits with 1 on a mismatch."""
    import srm_converters
    from srm.support import checks
    from srm_cli.samples import read_for

    reading.check_used(samples)
    if tolerance is not None:
        checks.number(tolerance, "--tolerance", "finite and ≥ 0")
    model = load_model(file)
    x = read_for(model, samples, reading) if samples else _draw_samples(model)
    with progress_bar("Simulating") as progress:
        result = srm_converters.verify(model, source, x, tolerance, threads, progress=progress)
    if as_json:
        print_json({**dataclasses.asdict(result), "passed": result.passed})
    else:
        print(result)
    raise typer.Exit(0 if result.passed else 1)


def _draw_samples(model: Any) -> dict[str, Any]:
    import numpy as np

    rng = np.random.default_rng(0)
    samples = {}
    for encoder in model.encoders:
        if not np.isfinite(encoder.high - encoder.low).all():
            raise refuse(
                f"input {encoder.population!r} has no finite range to draw samples from; "
                "pass a file of samples"
            )
        shape = (100, int(np.prod(encoder.shape)))
        samples[encoder.population] = rng.uniform(encoder.low, encoder.high, shape)
    return samples
