"""Options and output that the commands share."""

import json
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

Reset = Annotated[
    str | None, typer.Option(help="How the neurons of a .nir file reset, such as zero or subtract.")
]
SrmFile = Annotated[Path, typer.Argument(help="A .srm file.")]
Samples = Annotated[Path, typer.Argument(help="Samples as .npy, .npz or CSV, one per row.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Force = Annotated[bool, typer.Option("--force", help="Overwrite an existing file.")]
Picture = Annotated[Path | None, typer.Option(help="Where a plot goes: .png, .pdf or .svg.")]
Threads = Annotated[int | None, typer.Option(min=1, help="Default: every core.")]
Scheduler = Annotated[str | None, typer.Option(help="The address of a Dask scheduler to work on.")]


def refuse(message: str) -> Exception:
    """Return the error for something that the user must change."""
    from srm import InputError

    return InputError(message)


def refuse_unused(when: str, **options: Any) -> None:
    """Refuse any of the options that was given, since it would have no effect."""
    for name, value in options.items():
        if value is not None:
            flag = f"--{'no-' * (value is False)}{name.replace('_', '-')}"
            raise refuse(f"{flag} has no effect {when}; leave it out")


def note(message: str) -> None:
    """Tell the user something beside the result, which has stdout to itself."""
    print(f"note: {message}", file=sys.stderr)


def check_free(path: Path | None, force: bool) -> None:
    """Refuse, before any work is done, to overwrite a file unasked."""
    if path and path.is_dir():
        raise refuse(f"{path} is a folder; name a file")
    if path and path.exists() and not force:
        raise refuse(f"{path} exists; pass --force to overwrite it")
    if path and not path.parent.is_dir():
        raise refuse(f"there is no folder {path.parent}")


def load(path: Path, **choices: Any) -> Any:
    """Load a .srm file, or import a .nir file. `choices` are options that only NIR takes."""
    if is_nir(path):
        import srm_hardware as hw

        return hw.from_nir(path, **choices)
    import srm

    refuse_unused("without a .nir file", **choices)
    return srm.load(path)


def is_nir(path: Path) -> bool:
    """Whether a file is named as a NIR graph."""
    return path.suffix.lower() == ".nir"


def load_model(path: Path) -> Any:
    """Load a file that must hold a Model."""
    import srm

    model = load(path)
    if not isinstance(model, srm.Model):
        raise refuse(f"{path} holds a Network; this command needs a Model, as `srm convert` makes")
    return model


def check_picture(path: Path | None, force: bool) -> None:
    """Refuse, before any work is done, a picture that could not be written."""
    if path is None:
        return
    from matplotlib.backend_bases import FigureCanvasBase

    check_free(path, force)
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise refuse(f"--picture must be a file such as .png, .pdf or .svg, not {path}")


def save_picture(figure: Any, path: Path) -> None:
    """Write a figure in the format that the path's suffix names."""
    import matplotlib.pyplot as plt

    from srm.support.writing import replacing

    with replacing(path) as draft:
        figure.savefig(draft, dpi=110)
    plt.close(figure)


@contextmanager
def cluster(address: str | None) -> Iterator[Any]:
    """Yield a Dask client, or None without an address."""
    from srm.errors import require

    with require("distributed", "dask").Client(address) if address else nullcontext() as client:
        yield client


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None] | None]:
    """Yield a function that takes the share done, or None where stderr is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=None)
        yield lambda share: bar.update(task, completed=share, total=1)


def print_json(data: Any) -> None:
    """Print strict JSON, in which inf (no spike) becomes null."""
    print(json.dumps(_plain(data), allow_nan=False))


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
