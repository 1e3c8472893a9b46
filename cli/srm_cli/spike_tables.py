"""Reading a table of spikes: a time and a neuron per row, and perhaps a population."""

import itertools
import re
from fractions import Fraction
from pathlib import Path

import numpy as np

import srm
from srm import InputError
from srm.support.checks import Array
from srm_cli.console import note, refuse_unused
from srm_cli.csv_tables import Table, column_name, find_column, has_index, read_table
from srm_cli.file_options import SpikeOptions
from srm_cli.table_layout import Layout, find_layout, numbered_lines

_SECONDS = {  # by the ways to spell a unit
    "h|hours?": Fraction(3600),
    "min|minutes?": Fraction(60),
    "s|secs?|seconds?": Fraction(1),
    "ms|msecs?|milliseconds?": Fraction(1, 10**3),
    "[uµμ]s|[uµμ]secs?|microseconds?": Fraction(1, 10**6),
    "ns|nsecs?|nanoseconds?": Fraction(1, 10**9),
}
_UNIT = rf"[ _/(\[]+(?:in[ _])?({'|'.join(_SECONDS)})[)\]]?"
# A setting, as in "simulated time (s): 10" or "time (s) = 10", says nothing about the column.
_UNIT_IN_TITLE = rf"\btimes?{_UNIT}(?![\w)\]]|\s*[:=])"
# The names of each kind of column. A later pattern counts only if no name fits an earlier one.
_NAMES = {
    "time": [rf"(t|(spike[ _]?)?time(s|[ _]?stamps?)?)({_UNIT})?"],
    "neuron": [r"(neuron|sender|cell|unit|node)s?([ _]?(ids?|index))?", "i|g?id|index"],
    "population": ["populations?|pop"],
}


def read_spikes(path: Path, network: srm.Network, options: SpikeOptions) -> dict[str, srm.Spikes]:
    """Return the spikes of each of the network's inputs."""
    if not network.names(srm.Input):
        raise InputError("--input needs a network with an Input population")
    layout = find_layout(path, options)
    keep_populations = options.population_column != "none"
    population = (
        _named(layout, "population", options.population_column) if keep_populations else None
    )
    table = read_table(layout, [] if population is None else [population])
    if keep_populations and population is None:
        population = _column_of_names(table, network)
    time, neuron = _time_and_neuron(table, population, options)
    times, neurons = table.numbers([time, neuron]).T
    times = _in_network_unit(times, layout, time, options.time_unit)

    spikes = {}
    for name, own in _rows_by_input(table, population, network, options.skip_population).items():
        size = network.population(name).n
        wrong = own & ((neurons < 0) | (neurons >= size) | (neurons != np.floor(neurons)))
        if wrong.any():
            raise table.fault(wrong.argmax(), neuron, f"a neuron of {name!r}: 0 to {size - 1}")
        spikes[name] = srm.Spikes(times[own], neurons[own])
    table.note_left_out(column for column in (time, neuron, population) if column is not None)
    return spikes


def _named(layout: Layout, kind: str, choice: str | None) -> int | None:
    """Return the column of a kind that the user chose, or else that the header names."""
    if choice is not None:
        return find_column(layout, choice, f"--{kind}-column")
    for pattern in _NAMES[kind]:
        found = [k for k, name in enumerate(layout.names) if re.fullmatch(pattern, name.lower())]
        if len(found) > 1:
            names = " and ".join(column_name(layout, column) for column in found)
            raise InputError(f"{layout.path} has columns {names}; choose with --{kind}-column")
        if found:
            return found[0]
    return None


def _column_of_names(table: Table, network: srm.Network) -> int | None:
    """Return the column of text that names populations of the network, if there is one."""
    texts = table.cells.select_dtypes(exclude=["number", "bool"])
    found = [
        column
        for column in texts
        if any(_populations_written_as(str(text), network) for text in texts[column].unique())
    ]
    if len(found) > 1:
        raise InputError(
            f"several columns of {table.layout.path} name populations; "
            "choose with --population-column"
        )
    return found[0] if found else None


def _time_and_neuron(table: Table, population: int | None, options: SpikeOptions) -> list[int]:
    """Find both columns by name. Without names, only the neurons may be whole numbers."""
    layout = table.layout
    time = _named(layout, "time", options.time_column)
    neuron = _named(layout, "neuron", options.neuron_column)
    columns = [k for k in range(has_index(layout), layout.width) if k != population]
    # A comment that names neither column is prose, and pandas' 0,1 are no names.
    is_unnamed = layout.header_is_comment or all(map(str.isdecimal, filter(None, layout.names)))
    if time is None and neuron is None and is_unnamed and len(columns) == 2:
        values = table.numbers(columns)
        is_whole = (values == np.floor(values)).all(axis=0)
        if is_whole.sum() == 1:
            time, neuron = columns[is_whole.argmin()], columns[is_whole.argmax()]
    if time is None or neuron is None:
        raise InputError(
            f"cannot tell which columns of {layout.path} are which; name them time and neuron in "
            "a header, or pass --time-column and --neuron-column"
        )
    if len({time, neuron, population}) < 3:
        raise InputError("--time-column, --neuron-column and --population-column must differ")
    return [time, neuron]


def _seconds(unit: str) -> Fraction:
    return next(length for spelling, length in _SECONDS.items() if re.fullmatch(spelling, unit))


def _stated_unit(layout: Layout, column: int) -> str | None:
    """Return the unit in the column's name, or in a title such as "Spike times (s)"."""
    name = layout.names[column].lower() if layout.names else ""
    if found := re.search(f"{_UNIT}$", f" {name}"):  # the name may be the unit alone
        return found[1]
    for line in itertools.islice(numbered_lines(layout.path), layout.first_line - 1):
        if found := re.search(_UNIT_IN_TITLE, line.text.lower()):
            return found[1]
    return None


def _in_network_unit(times: Array, layout: Layout, column: int, unit: str | None) -> Array:
    """Convert times whose unit the table states. A network does not record its own."""
    stated = _stated_unit(layout, column)
    if stated is None:
        refuse_unused(f"unless the header of {layout.path} states a unit", time_unit=unit)
        return times
    ratio = _seconds(stated) / _seconds(unit or "ms")
    if unit is None and ratio != 1:
        raise InputError(
            f"column {column_name(layout, column)} of {layout.path} is in {stated}; "
            "give the network's unit of time with --time-unit s, ms, us or ns"
        )
    return times * ratio.numerator / ratio.denominator


def _rows_by_input(
    table: Table, column: int | None, network: srm.Network, skipped: list[str] | None
) -> dict[str, Array]:
    """Return a mask of each input's rows. Those of the network's other populations are left out."""
    path, inputs = table.layout.path, network.names(srm.Input)
    if column is None:
        refuse_unused("without a column of populations", skip_population=skipped)
        if len(inputs) > 1 and len(table.cells):
            raise InputError(
                f"{path} needs a column that says which of {inputs} a spike belongs to; "
                "name it population in a header, or pass --population-column"
            )
        return {name: np.ones(len(table.cells), bool) for name in inputs}

    codes, owners = table.cells[column].factorize()
    if (codes < 0).any():
        raise table.fault(codes.argmin(), column, "a population")
    masks = {name: np.zeros(len(codes), bool) for name in inputs}
    left_out = []
    for code, text in enumerate(map(str, owners)):
        rows = codes == code
        names = _populations_written_as(text, network)
        if text in (skipped or ()) or (names and not set(names) & set(inputs)):
            left_out.append(text)
        elif len(names) == 1:
            masks[names[0]] |= rows
        else:
            wanted = f"exactly one of {inputs}; --skip-population NAME leaves its rows out"
            raise table.fault(rows.argmax(), column, wanted)
    if left_out and not skipped and not any(mask.any() for mask in masks.values()):
        raise InputError(f"{path} has spikes of {left_out[:5]}, none of {inputs}")
    if left_out:
        note(f"left out the rows of {', '.join(map(repr, left_out))} in {path}")
    return masks


def _populations_written_as(text: str, network: srm.Network) -> list[str]:
    """`Run.to_csv` puts a ' before a name that a spreadsheet would run as a formula."""
    return [name for name in network.populations if text.strip() in (name.strip(), f"'{name}")]
