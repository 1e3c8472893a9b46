"""Reading a table of samples: one per row, perhaps beside labels."""

from pathlib import Path

from srm import InputError
from srm.support.checks import Array
from srm_cli.csv_tables import Table, find_column, has_index, read_table
from srm_cli.file_options import SampleOptions
from srm_cli.table_layout import LABEL_NAMES, find_layout, is_text


def read_sample_table(path: Path, size: int | None, options: SampleOptions) -> Array:
    """Return a row of values for each sample. `size` is their number, if it is known."""
    layout = find_layout(path, options)
    table = read_table(layout)
    columns = list(range(has_index(layout), layout.width))
    if options.label_column == ["none"]:
        columns = list(range(layout.width))
        labels = set()
    elif options.label_column:
        labels = {find_column(layout, choice, "--label-column") for choice in options.label_column}
    else:
        labels = _evident_labels(table, columns, size)
    features = [column for column in columns if column not in labels]
    if size not in (None, len(features)) or not features:
        raise _misfit(table, len(features), size or 1)
    values = table.numbers(features)
    table.note_left_out(features)
    return values


def _evident_labels(table: Table, columns: list[int], size: int | None) -> set[int]:
    """Return the columns that are named as labels, or that hold text and nothing else."""
    names = [name.lower() for name in table.layout.names]
    labels = {column for column, name in enumerate(names) if name in LABEL_NAMES}
    if len(columns) == size:
        return labels
    for column in table.cells.select_dtypes(exclude=["number", "bool"]):
        words = table.cells[column].dropna().unique()
        if len(words) and all(is_text(str(word).strip()) for word in words):
            labels.add(column)
    remaining = [column for column in columns if column not in labels]
    if names.count("y") == 1 and len(remaining) != size and not LABEL_NAMES.intersection(names):
        is_coordinate = {"x", "z"}.intersection(names) and not (size == 1 and len(remaining) == 2)
        is_at_an_end = names.index("y") in remaining[:1] + remaining[-1:]
        if is_at_an_end and not is_coordinate:
            labels.add(names.index("y"))
    return labels


def _misfit(table: Table, count: int, size: int) -> InputError:
    path, width = table.layout.path, table.layout.width
    besides = " besides its labels and index" if count < width else ""
    message = f"{path} has {count} columns{besides}, but a sample has {size} values"
    if count > size:
        message += "; name each column to leave out with --label-column first, last or NAME"
    elif width >= size:
        message += "; --label-column says which to leave out, and may be none"
    return InputError(message)
