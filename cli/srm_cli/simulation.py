"""The simulate command."""

from pathlib import Path
from typing import Annotated

import typer

from srm_cli.console import (
    Force,
    Json,
    Picture,
    SrmFile,
    Threads,
    check_free,
    print_json,
    progress_bar,
    refuse,
    save_picture,
)


def simulate(
    file: SrmFile,
    duration: Annotated[float, typer.Option(help="In the network's unit of time.")],
    spikes: Annotated[
        Path | None, typer.Option("--input", help="CSV of input spikes: neuron, time.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="CSV of spikes.")] = None,
    record: Annotated[
        list[str] | None, typer.Option(help="A population to keep. Default: all but Poisson.")
    ] = None,
    picture: Picture = None,
    seed: int = 0,
    threads: Threads = None,
    as_json: Json = False,
    force: Force = False,
) -> None:
    """Simulate any network in continuous time, and count or save its spikes."""
    import srm
    from srm.tables import render

    check_free(output, force)
    check_free(picture, force)
    if output and output.suffix.lower() != ".csv":
        raise refuse(f"the output must be a .csv file, not {output}")
    thing = srm.load(file)
    network, inputs = getattr(thing, "network", thing), {}
    if spikes:
        from srm_cli.spike_tables import read_spikes  # pandas is slow to import

        inputs = read_spikes(spikes, network.names(srm.Input))
    names = record or [n for n in network.populations if n not in network.names(srm.Poisson)]
    with progress_bar("Simulating") as progress:
        run = srm.simulate(
            network, inputs, duration, threads, seed=seed, record=names, progress=progress
        )
    if output:
        run.to_csv(output)
    if picture:
        save_picture(srm.plots.raster(run.spikes), picture)
    facts = {n: {"spikes": len(train), "rate": run.rate(n)} for n, train in run.spikes.items()}
    if as_json:
        print_json({"duration": duration, "populations": facts})
    else:
        rows = [[n, f"{own['spikes']:,}", f"{own['rate']:.4g}"] for n, own in facts.items()]
        print(render(["population", "spikes", "per neuron and unit of time"], rows))
