"""Commands on saved models and networks: run and info."""

from pathlib import Path
from typing import Annotated, Any

import typer

from srm_cli.console import (
    Force,
    Json,
    Samples,
    Scheduler,
    SrmFile,
    Threads,
    check_free,
    cluster,
    load,
    print_json,
    progress_bar,
    refuse_unused,
)
from srm_cli.file_options import SampleOptions

_SHOWN = 10  # rows and columns of a printed result


def run(
    file: SrmFile,
    samples: Samples,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help=".npy, .npz or .csv")
    ] = None,
    threads: Threads = None,
    device: Annotated[str, typer.Option(help="cpu or cuda")] = "cpu",
    scheduler: Scheduler = None,
    as_json: Json = False,
    force: Force = False,
    *,
    reading: SampleOptions,
) -> None:
    """Simulate a model on samples, or a feed-forward network on input spike times."""
    import srm
    from srm_cli import samples as files

    reading.check_used(samples)
    if device == "cuda":
        refuse_unused("with --device cuda", threads=threads, scheduler=scheduler)
    if scheduler:
        refuse_unused("with --scheduler", threads=threads)
    check_free(output, force)
    thing = load(file)
    names = _output_names(thing)
    files.check_output(output, len(names))
    x = files.read_for(thing, samples, reading)
    with progress_bar("Simulating") as progress, cluster(scheduler) as executor:
        options: Any = {"device": device, "executor": executor, "progress": progress}
        if isinstance(thing, srm.Model):
            outputs = dict(zip(names, thing.outputs(x, threads, **options), strict=True))
        else:
            outputs = srm.first_spikes(thing, x, threads, record=names, **options)
    if output:
        files.write_outputs(outputs, output)
    if as_json:
        print_json({"outputs": outputs})
    elif output:
        print(f"Wrote the outputs of {len(outputs[names[0]]):,} samples to {output}")
    else:
        for name, batch in outputs.items():
            _print_batch(name, batch, largest=isinstance(thing, srm.Model))


def _output_names(thing: Any) -> list[str]:
    if hasattr(thing, "decoders"):
        names = [decoder.population for decoder in thing.decoders]
        return [f"{n} ({k + 1})" if names.count(n) > 1 else n for k, n in enumerate(names)]
    from srm._model.coding import time_codings

    return [decoder.population for decoder in time_codings(thing)[1]]


def _print_batch(name: str, batch: Any, largest: bool) -> None:
    from srm.support.text_tables import render

    shown = [sample.ravel() for sample in batch[:_SHOWN]]
    width = min(len(shown[0]), _SHOWN) if shown else 0
    rows = [
        [str(k), str(row.argmax() if largest else row.argmin()), *(f"{v:.5g}" for v in row[:width])]
        for k, row in enumerate(shown)
    ]
    print(render([name, "largest" if largest else "first", *map(str, range(width))], rows))
    if batch.size > len(shown) * width:
        print(f"Part of a result of shape {batch.shape}; --output or --json gives all of it.")


def info(
    file: SrmFile,
    samples: Annotated[Path | None, typer.Argument(help="Samples to count spikes on.")] = None,
    threads: Threads = None,
    as_json: Json = False,
    *,
    reading: SampleOptions,
) -> None:
    """Describe a model or network, population by population."""
    import srm
    from srm_cli.console import load_model
    from srm_cli.samples import read_for
    from srm_converters import report

    reading.check_used(samples)
    if not samples:
        refuse_unused("without a file of samples", threads=threads)
    thing = load_model(file) if samples else load(file)
    network = getattr(thing, "network", thing)
    facts = {
        "kind": type(thing).__name__,
        "neurons": network.neuron_count,
        "synapses": network.synapse_count,
        "populations": {name: repr(group) for name, group in network.populations.items()},
        "projections": [repr(projection) for projection in network.projections],
    }
    text = repr(thing)
    if isinstance(thing, srm.Model):
        x = read_for(thing, samples, reading) if samples else None
        with progress_bar("Simulating") as progress:
            table = report(thing, x, threads, progress=progress)
        facts |= {"depth": network.depth, **table.as_dict()}
        for side, codings in (("inputs", thing.encoders), ("outputs", thing.decoders)):
            facts[side] = {coding.population: coding.shape for coding in codings}
        text += f"\n{table}"
    if as_json:
        print_json(facts)
    else:
        print(text)
