"""The simulate command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from srm_cli.console import (
    Force,
    Json,
    Picture,
    Reset,
    Scheduler,
    SrmFile,
    Threads,
    check_free,
    check_picture,
    cluster,
    load,
    print_json,
    progress_bar,
    refuse,
    refuse_unused,
    save_picture,
)
from srm_cli.file_options import SpikeOptions


def simulate(
    file: SrmFile,
    duration: Annotated[float, typer.Option(help="In the network's unit of time.")],
    spikes: Annotated[
        Path | None,
        typer.Option("--input", help="Spikes as a CSV of neuron and time, or a file of events."),
    ] = None,
    sensor: Annotated[
        str | None, typer.Option(help="The events' polarities, height and width, as in 2,34,34.")
    ] = None,
    dt: Annotated[float | None, typer.Option(help="The step of a .nir file.")] = None,
    reset: Reset = None,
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
    *,
    reading: SpikeOptions,
) -> None:
    """Simulate any network, from a .srm or a .nir file, and count or save its spikes."""
    import srm
    from srm.support.text_tables import render
    from srm_cli.event_files import holds_events, read_event_file

    if not spikes:
        refuse_unused("without --input", sensor=sensor, **vars(reading))
    if scheduler:
        refuse_unused("with --scheduler", threads=threads)
    paths = _for_each_seed(output, seed, seeds)
    pictures = _for_each_seed(picture, seed, seeds)
    for path in paths:
        check_free(path, force)
    for path in pictures:
        check_picture(path, force)
    if output and output.suffix.lower() != ".csv":
        raise refuse(f"the output must be a .csv file, not {output}")
    thing = load(file, dt=dt, reset=reset)
    network, inputs = getattr(thing, "network", thing), {}
    if spikes and holds_events(spikes):
        refuse_unused("on a file of events", **vars(reading))
        inputs = read_event_file(spikes, network, sensor)
    elif spikes:
        refuse_unused("on a table of spikes", sensor=sensor)
        from srm_cli.spike_tables import read_spikes  # pandas is slow to import

        inputs = read_spikes(spikes, network, reading)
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
    for run, path in zip(runs, pictures, strict=False):
        save_picture(srm.plots.raster(run.spikes), path)
    facts: list[dict[str, Any]] = [
        {"seed": seed + k, "population": name, "spikes": len(train), "rate": run.rate(name)}
        for k, run in enumerate(runs)
        for name, train in run.spikes.items()
    ]
    for fact in facts:
        if (readout := runs[fact["seed"] - seed].readouts.get(fact["population"])) is not None:
            fact["readout"] = readout
    if as_json:
        print_json(facts)
    else:
        rows = [
            [f"{f['population']}", f"{f['seed']}", f"{f['spikes']:,}", f"{f['rate']:.4g}"]
            for f in facts
        ]
        print(render(["population", "seed", "spikes", "per neuron and unit of time"], rows))
        for name, readout in runs[0].readouts.items():
            print(f"The readout {name!r}, summed over its steps: {readout.sum(axis=0).round(4)}")


def _for_each_seed(path: Path | None, first: int, count: int) -> list[Path]:
    """Return a file for each run. Those of several runs have the seed in their names."""
    if path is None:
        return []
    if count == 1:
        return [path]
    return [path.with_stem(f"{path.stem}-{seed}") for seed in range(first, first + count)]
