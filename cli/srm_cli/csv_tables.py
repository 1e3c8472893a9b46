"""Reading a table's rows. Each is kept, with its line number, or refused."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from srm import InputError
from srm.support.checks import Array
from srm_cli.console import note
from srm_cli.table_layout import GROUPED, Layout, is_blank, numbered_lines, open_text, split

# Before 3.1, pandas rounds the last digits unless it is asked not to. Since then it never does.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EVERY_DIGIT: Any = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}


@dataclass(frozen=True)
class Table:
    """The `cells` have line numbers for an index, and their columns are numbered from 0."""

    layout: Layout
    cells: pd.DataFrame

    def numbers(self, columns: Sequence[int]) -> Array:
        """Return columns as floats, or name the first cell that is not a number."""
        cells = self.cells[list(columns)]
        for column in cells.select_dtypes(exclude=["number", "bool"]):
            cells = cells.copy(deep=False)
            cells[column] = [self._parse(str(cell)) for cell in cells[column]]
        values = cells.to_numpy(float)
        if np.isnan(values).any():
            row, place = np.argwhere(np.isnan(values))[0]
            raise self.fault(row, columns[place], "a number")
        return values

    def _parse(self, cell: str) -> float:
        """Read a cell of a column that pandas left as text. What is no number becomes NaN."""
        decimal, thousands = self.layout.decimal, self.layout.thousands
        cell = cell.strip()
        if cell in ("True", "False"):
            return float(cell == "True")
        if thousands and re.fullmatch(GROUPED.format(thousands), cell.partition(decimal)[0]):
            whole, mark, fraction = cell.partition(decimal)
            cell = whole.replace(thousands, "") + mark + fraction
        if "_" in cell or (decimal == "," and "." in cell):
            return np.nan
        try:
            return float(cell.replace(decimal, "."))
        except ValueError:
            return np.nan

    def fault(self, row: int, column: int, wanted: str) -> InputError:
        """Return the error for a cell that is not what is `wanted`."""
        line = next(numbered_lines(self.layout.path, self.cells.index[row]))
        cell = split(line.text, self.layout.separator)[column]
        found = f"holds {cell!r}, which is not {wanted}" if cell else "is empty"
        if wanted == "a number" and re.fullmatch(r"[-+]?\d*[.,][\d.,]+", cell):
            found += "; --decimal point or --decimal comma says how numbers are written"
        place = f"{self.layout.path}, line {line.number}"
        return InputError(f"{place}: column {column_name(self.layout, column)} {found}")

    def note_left_out(self, used: Iterable[int]) -> None:
        """Tell the user of every column but those that are `used`."""
        unused = sorted(set(self.cells.columns) - set(used))
        if unused:
            names = ", ".join(column_name(self.layout, column) for column in unused)
            note(f"left out column{'s' * (len(unused) > 1)} {names} of {self.layout.path}")


def column_name(layout: Layout, column: int) -> str:
    """Return a column's number and name, for a message."""
    name = layout.names[column] if layout.names else ""
    return f"{column + 1} ({name!r})" if name else str(column + 1)


def has_index(layout: Layout) -> bool:
    """Whether the first column holds the row names that pandas and R write."""
    return layout.names[:1] in ([""], ["Unnamed: 0"])


def find_column(layout: Layout, choice: str, option: str) -> int:
    """Return the column that the user chose: by name, or else as first, last or a number."""
    exact = [k for k, name in enumerate(layout.names) if name == choice]
    named = exact or [k for k, name in enumerate(layout.names) if name.lower() == choice.lower()]
    if len(named) > 1:
        raise InputError(f"{layout.path} has several columns {choice!r}; give {option} a number")
    places = {str(k + 1): k for k in range(layout.width)}
    places |= {"first": int(has_index(layout)), "last": layout.width - 1}
    if not named and choice.lower() not in places:
        raise InputError(
            f"{layout.path} has no column {choice!r}; give {option} a name from the header, "
            f"first, last, or a number from 1 to {layout.width}"
        )
    return named[0] if named else places[choice.lower()]


def read_table(layout: Layout, text_columns: Iterable[int] = ()) -> Table:
    """Return every row that is not blank. `text_columns` keep their spelling, such as 01."""
    with open_text(layout.path) as file:
        for _ in range(layout.first_line - 1):
            file.readline()
        try:
            cells = pd.read_csv(
                file,
                sep=r"\s+" if layout.separator == " " else layout.separator,
                decimal=layout.decimal,
                names=range(layout.padded_width),
                dtype=dict.fromkeys(text_columns, object) or None,
                keep_default_na=False,  # "NA" may be a name
                na_values=[""],
                skip_blank_lines=False,  # so that rows can be counted as lines
                skipinitialspace=True,
                low_memory=False,
                **_EVERY_DIGIT,
            )
        except pd.errors.ParserError as error:
            raise _irregular(layout) from error
    cells.index = pd.RangeIndex(layout.first_line, layout.first_line + len(cells))
    if cells.iloc[:, layout.width :].notna().any(axis=None) or _spans_lines(cells):
        raise _irregular(layout)
    cells = cells.iloc[:, : layout.width]
    return Table(layout, _without_blank_rows(cells, layout) if cells.size else cells)


def _spans_lines(cells: pd.DataFrame) -> bool:
    """Whether a stray quote has made one cell of several rows."""
    texts = cells.select_dtypes(exclude=["number", "bool"])
    return any("\n" in str(text) for column in texts for text in texts[column].unique())


def _without_blank_rows(cells: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Drop blank rows, and refuse short ones: pandas fills up both with NaN."""
    suspects = set(cells.index[cells.iloc[:, -1].isna()])
    if not suspects:
        return cells
    blank = []
    for line in numbered_lines(layout.path, layout.first_line):
        if line.number not in suspects:
            continue
        if is_blank(line.text):
            blank.append(line)
        elif len(split(line.text, layout.separator)) < layout.width:
            raise _irregular(layout)
    cells = cells.drop(index=[line.number for line in blank])
    # A spreadsheet writes an empty row as ",,", but so does pandas a row of NaN.
    gaps = [line.number for line in blank if line.text.strip(" ")]
    if gaps:
        note(f"left out {len(gaps):,} row(s) of empty cells of {layout.path}, from line {gaps[0]}")
    return cells


def _irregular(layout: Layout) -> InputError:
    """Return the error that names the first line that does not fit the table."""
    start = f"{layout.path} is not a regular table"
    for number, text in numbered_lines(layout.path, layout.first_line):
        cells = split(text, layout.separator)
        if text.count('"') % 2:
            return InputError(f"{start}: line {number} leaves a quote open: {text[:60]!r}")
        if not is_blank(text) and (len(cells) < layout.width or any(cells[layout.width :])):
            return InputError(
                f"{start}: line {number} has {len(cells)} cells, not {layout.width}: "
                f"{text[:60]!r}. If the table starts below a title, pass --skip-lines N"
            )
    return InputError(f"{start}: its lines end in different numbers of separators")
