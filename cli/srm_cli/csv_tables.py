"""Reading CSV tables as spreadsheets and scripts really save them."""

import csv
import itertools
from pathlib import Path

import numpy as np
import pandas as pd

from srm import InputError
from srm.checks import Array

_PEEK = 50  # lines searched for the first row of numbers
_LABEL_NAMES = {"label", "labels", "class", "target", "y", "digit"}


def read_table(path: Path) -> pd.DataFrame:
    """Return the rows below any title, with the header's names if there is one."""
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = [line.strip("\r\n") for line in itertools.islice(file, _PEEK)]
    filled = [line for line in lines if line.strip(" \t,;")]
    if not filled:
        raise InputError(f"{path} is empty")
    separator = next((mark for mark in ";\t," if mark in filled[-1]), " ")
    rows = [_cells(line, separator) for line in lines]
    width = len(_cells(filled[-1], separator))
    start = next((k for k, row in enumerate(rows) if _is_data(row, width)), None)
    if start is None:
        raise InputError(f"{path} has no rows of numbers; save it as UTF-8 CSV, .npy or .npz")
    header = next((row for row in reversed(rows[:start]) if row), None)
    if len(header or ()) != width and _is_numbered_header(rows[start:], path):
        header, start = rows[start], start + 1
    commas = any("," in cell and _is_number(cell) for row in rows[start:] for cell in row)
    try:
        table = pd.read_csv(
            path,
            sep=r"\s+" if separator == " " else separator,
            decimal="," if commas else ".",
            header=None,
            skiprows=start,
            skipinitialspace=True,
            encoding="utf-8-sig",
            encoding_errors="replace",
            low_memory=False,
        )
    except (pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        raise InputError(f"{path} is not a regular table: {error}".strip()) from error
    table = table.dropna(how="all")
    if table.iloc[:, -1].isna().all():  # every row ends with a separator
        table = table.iloc[:, :-1]
    if header and len(header) == table.shape[1]:
        table.columns = pd.Index(header)
        table = table if header[0] else table.iloc[:, 1:]  # an unnamed first column is an index
    return table


def _cells(line: str, separator: str) -> list[str]:
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]
    while cells and not cells[-1]:
        cells.pop()
    return [cell for cell in cells if cell] if separator == " " else cells


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def _is_data(row: list[str], width: int) -> bool:
    """Whether a row is numbers, or a full row of which at least half are."""
    numbers = sum(map(_is_number, row))
    if _LABEL_NAMES.intersection(map(str.lower, row)) and _counts_up([*filter(_is_number, row)]):
        return False  # numbered columns and a label
    return numbers > 0 and (numbers == len(row) or (len(row) == width and 2 * numbers >= width))


def _counts_up(cells: list[str]) -> bool:
    first = int(cells[0]) if cells and cells[0].isdecimal() else None
    return first is not None and cells == [str(first + k) for k in range(len(cells))]


def _is_numbered_header(rows: list[list[str]], path: Path) -> bool:
    """Whether the first row numbers the columns, as pandas does when they have no names."""
    indexed = not rows[0][0]
    names = rows[0][indexed:]
    if not _counts_up(names) or len(rows[0]) == 1:
        return False
    later = [cell for row in rows[1:] for cell in row]
    if indexed or not later:
        return indexed
    whole = [int(cell) for cell in later if cell.isdecimal()]
    like_pandas = names[0] == "0" and len(names) > 3
    if like_pandas and (not whole or max(whole) < len(names) // 2):
        return True
    if like_pandas or not whole:
        raise InputError(
            f"the first row of {path} could be data or column numbers; give the columns names"
        )
    return False


def as_numbers(table: pd.DataFrame, path: Path) -> Array:
    """Return a table as floats, or name the first cell that is not a number."""
    text = table.select_dtypes(exclude="number")
    faults = (
        table.isna().to_numpy()
        if text.empty
        else table.apply(pd.to_numeric, errors="coerce").isna().to_numpy()
    )
    if faults.any():
        row, column = np.argwhere(faults)[0]
        cell = table.iat[row, column]
        found = "is empty or NaN" if pd.isna(cell) else f"holds {cell!r}, which is not a number"
        raise InputError(f"{path}: column {column + 1} of data row {row + 1} {found}")
    return table.to_numpy(float)


def without_label(
    table: pd.DataFrame, size: int | None, label: str | None, path: Path
) -> pd.DataFrame:
    """Drop the label column, if the caller names it or the table leaves no doubt about it."""
    names = [str(name).lower() for name in table.columns]
    width = len(names)
    if label is not None:
        places = {"first": 0, "last": width - 1} | {name: k for k, name in enumerate(names)}
        if label.lower() not in places:
            raise InputError(f"{path} has no column {label!r}; use first, last or a header name")
        candidates = [places[label.lower()]]
    elif width == size:
        return table
    else:
        candidates = [k for k, name in enumerate(names) if name in _LABEL_NAMES]
        if size is None and not candidates:
            return table
        candidates = candidates or _label_like(table)
    if size not in (None, width - 1):
        raise InputError(f"{path} has {width} columns, but a sample has {size} values")
    if len(candidates) != 1:
        raise InputError(
            f"{path} has one column more than the {size} values of a sample; "
            "say which is the label with --label-column first or last"
        )
    return table.iloc[:, np.arange(width) != candidates[0]]


def _label_like(table: pd.DataFrame) -> list[int]:
    """Find the ends of the table that hold text, or that alone hold whole numbers."""
    kinds = [dtype.kind for dtype in table.dtypes]
    ends = [0, len(kinds) - 1]
    text = [k for k in ends if kinds[k] not in "iuf"]
    if text:
        return text
    values = table.to_numpy(float)
    fractional = (values != values.round()).any(axis=0)
    whole = ~fractional & (values > 1).any(axis=0)
    return [k for k in ends if whole[k]] if whole.sum() == 1 and fractional.any() else []
