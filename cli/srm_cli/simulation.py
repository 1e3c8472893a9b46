"""The simulate command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from srm_cli.console import (
    Force,
    Json,
    Picture,
    Scheduler,
    SrmFile,
    Threads,
    check_free,
    cluster,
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
    seeds: Annotated[int, typer.Option(min=1, help="Run this many seeds, from --seed on.")] = 1,
    scheduler: Scheduler = None,
    threads: Threads = None,
    as_json: Json = False,
    force: Force = False,
) -> None:
    """Simulate any network in continuous time, and count or save its spikes."""
    import srm
    from srm.tables import render

    paths = [output] if output else []
    if output and seeds > 1:
        paths = [output.with_stem(f"{output.stem}-{seed + k}") for k in range(seeds)]
    for path in (*paths, picture):
        check_free(path, force)
    if output and output.suffix.lower() != ".csv":
        raise refuse(f"the output must be a .csv file, not {output}")
    thing = srm.load(file)
    network, inputs = getattr(thing, "network", thing), {}
    if spikes:
        from srm_cli.spike_tables import read_spikes  # pandas is slow to import

        inputs = read_spikes(spikes, network.names(srm.Input))
    names = record or [n for n in network.populations if n not in network.names(srm.Poisson)]
    options: Any = {"inputs": inputs, "duration": duration, "record": names}
    with progress_bar("Simulating") as progress, cluster(scheduler) as executor:
        if seeds == 1 and not executor:
            runs = [srm.simulate(network, threads=threads, seed=seed, progress=progress, **options)]
        else:
            variants = [{"seed": seed + k} for k in range(seeds)]
            runs = srm.simulate_many(
                network, variants, threads, executor=executor, progress=progress, **options
            )
    for run, path in zip(runs, paths, strict=False):
        run.to_csv(path)
    if picture:
        save_picture(srm.plots.raster(runs[0].spikes), picture)
    facts = [
        {"seed": seed + k, "population": name, "spikes": len(train), "rate": run.rate(name)}
        for k, run in enumerate(runs)
        for name, train in run.spikes.items()
    ]
    if as_json:
        print_json(facts)
    else:
        rows = [
            [f"{f['population']}", f"{f['seed']}", f"{f['spikes']:,}", f"{f['rate']:.4g}"]
            for f in facts
        ]
        print(render(["population", "seed", "spikes", "per neuron and unit of time"], rows))
