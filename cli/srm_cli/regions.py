"""The regions command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from srm_cli.console import (
    Force,
    Json,
    Picture,
    Scheduler,
    Threads,
    check_picture,
    cluster,
    load,
    print_json,
    progress_bar,
    refuse,
    refuse_unused,
    save_picture,
)
from srm_cli.file_options import SampleOptions


def regions(
    file: Annotated[Path, typer.Argument(help="A .srm or an ONNX file.")],
    box: Annotated[
        tuple[float, float] | None,
        typer.Option(help="Bounds on each input, or on a slice. Default: the model's range."),
    ] = None,
    through: Annotated[
        Path | None, typer.Option(help="Two or three samples, for the line or plane through them.")
    ] = None,
    maps: Annotated[bool, typer.Option("--maps", help="Also count distinct output maps.")] = False,
    sample: Annotated[
        int | None, typer.Option(help="Only bound the count with this many samples.")
    ] = None,
    budget: Annotated[
        float | None, typer.Option(help="Give up after this many cells. Default: 1e8.")
    ] = None,
    picture: Picture = None,
    threads: Threads = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
    force: Force = False,
    *,
    reading: SampleOptions,
) -> None:
    """Count the linear regions of a spiking network, or of a ReLU network, exactly."""
    import numpy as np

    import srm
    from srm_cli.samples import read_for

    reading.check_used(through)
    if sample is not None:
        refuse_unused("with --sample", threads=threads, scheduler=scheduler, budget=budget)
    if scheduler:
        refuse_unused("with --scheduler", threads=threads)
    check_picture(picture, force)
    thing, points = _open(file), None
    if through:
        batches = read_for(thing, through, reading).values()
        counts = sorted({len(batch) for batch in batches})
        if counts not in ([2], [3]):
            found = " and ".join(map(str, counts))
            raise refuse(f"{through} must hold two or three samples, not {found}")
        points = np.hstack([batch.reshape(len(batch), -1) for batch in batches])
    if file.suffix.lower() == ".onnx" and not (box or through):
        raise refuse("an ONNX file has no input range; give --box LOW HIGH or --through")
    if sample is not None and maps:
        raise refuse("--maps needs the exact count; leave out --sample")
    limit: Any = {} if budget is None else {"budget": budget}
    # The picture comes first, so that a domain that cannot be drawn is refused before the count.
    figure = srm.plots.partition(thing, box, through=points, **limit) if picture else None
    if sample is not None:
        count = srm.regions.sample_regions(thing, box, sample, through=points)
    else:
        with progress_bar("Counting") as progress, cluster(scheduler) as executor:
            count = srm.count_regions(
                thing,
                box,
                threads,
                through=points,
                maps=maps,
                executor=executor,
                progress=progress,
                **limit,
            )
    if as_json:
        print_json(
            count._asdict()
            | {"upper_bound": count.upper_bound if count.upper_bound < 10**300 else None}
        )
    else:
        print(count)
    if picture:
        save_picture(figure, picture)


def _open(file: Path) -> Any:
    """The regions of a converted model do not depend on the range that it was converted for."""
    from srm_converters import convert

    return convert(file, input_range=(-1, 1)) if file.suffix.lower() == ".onnx" else load(file)
