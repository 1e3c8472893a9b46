"""Options that say how to read a file. Every command that reads one takes the whole group."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from srm_cli.console import refuse_unused


class DecimalMark(StrEnum):
    point = "point"
    comma = "comma"


class TimeUnit(StrEnum):
    s = "s"
    ms = "ms"
    us = "us"
    ns = "ns"


def _option(text: str, *flags: str, **settings: Any) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel="Reading files", **settings)


def is_numpy(path: Path) -> bool:
    """Whether a file holds NumPy arrays. Any other is read as a table."""
    return path.suffix.lower() in (".npy", ".npz")


@dataclass(frozen=True)
class TableOptions:
    """How a table is written. None stands for an option that was not given."""

    header: Annotated[
        bool | None, _option("Whether the first row names the columns.", "--header/--no-header")
    ] = None
    skip_lines: Annotated[int | None, _option("Lines to skip at the top.", min=0)] = None
    decimal: Annotated[
        DecimalMark | None, _option("The decimal mark. The other one may group thousands.")
    ] = None


@dataclass(frozen=True)
class SampleOptions(TableOptions):
    """Which numbers of a file are the samples."""

    label_column: Annotated[
        list[str] | None,
        _option("A column to leave out: its name or number, first, last or none. May be repeated."),
    ] = None
    array: Annotated[str | None, _option("The array of an .npz file that holds the samples.")] = (
        None
    )
    divide: Annotated[float | None, _option("Divide the samples by this, such as 255.")] = None

    def check_used(self, *paths: Path | None) -> None:
        """Refuse an option that applies to none of the files that a command will read."""
        files = [path for path in paths if path]
        if not files:
            refuse_unused("without a file of samples", **vars(self))
        if all(map(is_numpy, files)):
            for_tables = vars(self) | {"array": None, "divide": None}
            refuse_unused("on .npy and .npz files", **for_tables)
        if not any(path.suffix.lower() == ".npz" for path in files):
            refuse_unused("without an .npz file", array=self.array)


@dataclass(frozen=True)
class SpikeOptions(TableOptions):
    """Which columns and rows of a table are the input spikes."""

    time_column: Annotated[str | None, _option("The times' column, by name or number.")] = None
    neuron_column: Annotated[str | None, _option("The neurons' column.")] = None
    population_column: Annotated[str | None, _option("The populations' column, or none.")] = None
    skip_population: Annotated[
        list[str] | None, _option("A population whose rows to leave out. May be repeated.")
    ] = None
    time_unit: Annotated[
        TimeUnit | None, _option("The network's unit, to which the header's unit is converted.")
    ] = None


def with_file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer an option for each field of the command's `reading` parameter, if it has one."""
    parameters = dict(inspect.signature(command).parameters)
    if "reading" not in parameters:
        return command
    group: Any = parameters.pop("reading").annotation
    for field in fields(group):
        parameters[field.name] = inspect.Parameter(
            field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=field.type
        )

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        reading = group(**{field.name: arguments.pop(field.name) for field in fields(group)})
        command(**arguments, reading=reading)

    wrapper.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    wrapper.__annotations__ = {name: each.annotation for name, each in parameters.items()}
    return wrapper
