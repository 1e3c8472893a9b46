"""The layout of a table, from its first lines: separator, title, header and decimal mark."""

import csv
import itertools
import re
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TextIO

from srm import InputError
from srm_cli.console import note
from srm_cli.file_options import DecimalMark, TableOptions

LABEL_NAMES = {"label", "labels", "class", "target", "digit"}
GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+"  # such as 1,234, once a mark is filled in

_HEAD = 50  # lines that the layout is taken from
_NUMBER = re.compile(r"[-+]?([.,]?\d[\d.,]*(e[-+]?\d+)?|inf|infinity)|true|false", re.IGNORECASE)
_MISSING = re.compile(r"|-?nan|<?n/?a>?|null|none|missing|[-?.]+|#.*[!?]|#n/a", re.IGNORECASE)
# A damaged number, such as <0.1, '2' or 5kg, must fit none of these.
_TEXT = re.compile(
    r"""[\W_]*[^\W\d_].*                            # a letter comes before any digit
    | \d+[-/:]\w+[-/:]\d.* | \d{4}-\d\d | \d+:\d\d  # a date or a time of day
    | .*\.[a-z]{2}\w+                               # the name of a file
    | \d+(st|nd|rd|th)\b.*                          # an ordinal
    | \d+[-_][a-z].* | [\da-f]{8}[-\da-f]*          # an identifier, such as 7_cat or a hash
    """,
    re.IGNORECASE | re.VERBOSE,
)
_SYMBOLS_AND_DIGITS = re.compile(r"\W*\d[\W\d]*")
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?[,;]*')  # as Excel reads it
_SPACED_CELL = re.compile(r'"[^"]*"|\S+(?: [(\[].*?[)\]])?')  # "time (ms)" is one cell


class Line(NamedTuple):
    number: int  # counted from 1, as in an editor
    text: str


@dataclass(frozen=True)
class Layout:
    """What a reader must know about a table."""

    path: Path
    separator: str  # " " stands for any run of spaces and tabs
    decimal: str
    thousands: str | None
    names: list[str]  # one for each column, or none if there is no header
    header_is_comment: bool
    width: int
    padded_width: int  # with the empty cells that spreadsheets add at the right
    first_line: int  # where the rows start


def open_text(path: Path) -> TextIO:
    """Open a table for reading."""
    return path.open(encoding="utf-8-sig", errors="replace")


def numbered_lines(path: Path, first: int = 1) -> Iterator[Line]:
    """Yield a file's lines from line `first` on."""
    with open_text(path) as file:
        for number, text in itertools.islice(enumerate(file, 1), first - 1, None):
            yield Line(number, text.rstrip("\n"))


def is_blank(text: str) -> bool:
    """Whether a line holds nothing but separators."""
    return not text.strip(" \t,;")


def is_text(cell: str) -> bool:
    """Whether a cell is text, and so neither a number, a damaged one nor a missing one."""
    return bool(_TEXT.fullmatch(cell)) and not _is_value(cell)


def split(text: str, separator: str) -> list[str]:
    """Return a line's cells."""
    if separator == " ":
        return [cell.strip('"') for cell in _SPACED_CELL.findall(text)]
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def find_layout(path: Path, options: TableOptions) -> Layout:
    """Return a table's layout, or refuse with the option that settles a doubt about it."""
    comment, lines = _read_head(path, options.skip_lines or 0)
    if lines and (declared := _SEPARATOR_HINT.fullmatch(lines[0].text)):
        separator = declared[1]
        comment, lines = _read_head(path, lines[0].number)
    else:
        separator = _find_separator(lines or comment, options.decimal)
    if not lines and not comment:
        raise InputError(f"{path} is empty")
    rows = [_trimmed(split(line.text, separator)) for line in lines]
    title = _title_length(rows, separator)
    lines, rows = lines[title:], rows[title:]

    has_header = options.header
    if has_header is None and rows:
        has_header = _starts_with_header(rows, f"{path}, line {lines[0].number}")
    padded_width = max((len(split(line.text, separator)) for line in lines), default=0)
    names: list[str] = []
    if has_header and rows:
        names = rows[0]
        first_line = lines[0].number + 1
    else:
        first_line = lines[0].number if lines else comment[0].number + 1
        if comment and options.header is None:
            names = _names_in_comment(comment[0].text, separator, rows)
    width = len(names or (rows[0] if rows else []))
    decimal = _find_decimal(path, first_line, separator, options.decimal)
    _note_title(path, options.skip_lines or 0, lines[0].number if lines else first_line)
    return Layout(
        path=path,
        separator=separator,
        decimal=decimal,
        thousands={".": ",", ",": "."}[decimal] if options.decimal else None,
        names=names,
        header_is_comment=bool(names) and not has_header,
        width=width,
        padded_width=max(padded_width, width) + 1,
        first_line=first_line,
    )


def _read_head(path: Path, skipped: int) -> tuple[list[Line], list[Line]]:
    """Return the last of the opening comments, if any, and the first filled lines below it."""
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    comment: list[Line] = []
    lines: list[Line] = []
    for line in numbered_lines(path, skipped + 1):
        if "\0" in line.text:
            raise InputError(f"{path} is not UTF-8 text; save it as UTF-8 CSV, .npy or .npz")
        if not lines and _is_comment(line.text):
            comment = [Line(line.number, line.text.lstrip("# \t"))]
        elif not is_blank(line.text):
            lines.append(line)
        if len(lines) == _HEAD:
            break
    return comment, lines


def _note_title(path: Path, skipped: int, top: int) -> None:
    """Name what is left out above line `top`: a title, or a row of empty cells, may be data."""
    above = itertools.islice(numbered_lines(path), skipped, top - 1)
    for number, text in above:
        if text.strip(" ") and not _is_comment(text) and not _SEPARATOR_HINT.fullmatch(text):
            note(f"left out line {number} of {path}, above the table: {text[:60]!r}")


def _is_comment(text: str) -> bool:
    """A row may start with # too, as "#N/A,0.5" and "#1,0,2.5" do."""
    if re.match(r"\s*#+(\s|$)", text):
        return True
    cells = _trimmed(re.split(r"[,;\t]", text))
    return text.startswith("#") and not any(map(_is_value, cells))


def _find_separator(lines: list[Line], decimal: DecimalMark | None) -> str:
    """Return the mark that most rows have, outside quotes. Without one, spaces separate."""
    texts = [re.sub(r'"[^"]*"', "0", line.text) for line in lines]
    rows = [text for text in texts if re.search(r"(^|[;,\t])\s*[-+.]?\d", text)] or texts[-1:]
    commas_are_decimal = decimal == "comma" and not any('"' in line.text for line in lines)
    marks = ";\t" if commas_are_decimal else ";\t,"
    counts = {mark: sum(mark in row for row in rows) for mark in marks}
    best = max(counts, key=counts.__getitem__)
    return best if 2 * counts[best] >= len(rows) else " "


def _trimmed(cells: list[str]) -> list[str]:
    while len(cells) > 1 and not cells[-1]:
        cells = cells[:-1]
    return cells


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _MISSING.fullmatch(cell))


def _has_number(row: list[str]) -> bool:
    return any(map(_NUMBER.fullmatch, row))


def _is_names(row: list[str]) -> bool:
    """Whether a row is mostly text, and has no values, not even damaged ones such as <0.1."""
    cells = row if row[0] else row[1:]  # an index has no name
    others = [cell for cell in cells if not is_text(cell)]
    has_value = any(_is_value(cell) or _SYMBOLS_AND_DIGITS.fullmatch(cell) for cell in others)
    return 2 * len(others) < len(cells) and not has_value


def _title_length(rows: list[list[str]], separator: str) -> int:
    """Count the opening lines that can be neither a row nor the header."""
    if not rows:
        return 0
    width = statistics.mode(map(len, [*filter(_has_number, reversed(rows))] or rows[-1:]))
    opening = list(itertools.takewhile(lambda row: len(row) != width and is_text(row[0]), rows))
    if len(opening) < len(rows) and _is_names(rows[len(opening)]):
        return len(opening)

    def is_phrase(row: list[str]) -> bool:
        return len(row) == 1 or (separator == " " and not _has_number(row))

    return len(list(itertools.takewhile(is_phrase, opening)))


def _starts_with_header(rows: list[list[str]], place: str) -> bool:
    """Whether the first row names the columns."""
    first, below = rows[0], rows[1:]
    words = [cell for cell in first if is_text(cell)]
    names_label = bool(LABEL_NAMES.intersection(map(str.lower, words)))
    counts_up = _counts_up(first)
    if counts_up and (not first[0] or names_label):
        return True
    if counts_up and first[0] == "0" and len(first) > 3 and not words and _has_no_integers(below):
        note(f"{place} numbers the columns and is not a row; --no-header makes it one")
        return True
    if _is_names(first):
        if len(first) > 1 and len(set(first)) == 1:
            note(f"{place} is read as the header, though it calls every column {first[0]!r}")
        return True
    if counts_up or names_label or _is_integers_above_fractions(first, below):
        raise InputError(f"{place} could be data or a header; pass --header or --no-header")
    columns = zip(first, below[0] if below else first, strict=False)
    odd = [cell for cell, lower in columns if _is_value(lower) and not _is_value(cell)]
    if odd:
        raise InputError(
            f"{place} could be a header, or a row in which {odd[0]!r} is not a number; "
            "pass --header or --no-header, or --skip-lines N for a title"
        )
    return False


def _counts_up(first: list[str]) -> bool:
    """Whether a row counts up, as the header does that pandas writes for unnamed columns."""
    cells = [cell for cell in first if cell and not is_text(cell)]
    if not cells or not cells[0].isdecimal():
        return False
    start = int(cells[0])
    if cells != [str(start + k) for k in range(len(cells))]:
        return False
    return start == 0 or len(cells) > 10  # short runs such as 1,2,3 are common data


def _is_integers_above_fractions(first: list[str], below: list[list[str]]) -> bool:
    """Whether a row could number the columns, as 3,1,2 does, and is unlike the rows below."""
    columns = [k for k, cell in enumerate(first) if cell and not is_text(cell)]
    cells = [first[k] for k in columns]
    if len(cells) < 2 or len(set(cells)) < len(cells) or not all(map(str.isdecimal, cells)):
        return False
    unlike = sum(_has_no_integers([[row[k]] for row in below if k < len(row)]) for k in columns)
    return 2 * unlike > len(columns)  # not all of them: a column of labels may be whole


def _has_no_integers(rows: list[list[str]]) -> bool:
    return bool(rows) and not any(cell.lstrip("-").isdecimal() for row in rows for cell in row)


def _names_in_comment(text: str, separator: str, rows: list[list[str]]) -> list[str]:
    """Return the names in a comment that has one for each column, as np.savetxt and NEST write."""
    for mark in (separator, ",", " "):
        names = _trimmed(split(text, mark))
        fits = len(names) == len(rows[0]) if rows else len(names) > 1 or mark == " "
        if fits and not _has_number(names):
            return names
    return []


def _find_decimal(path: Path, first_line: int, separator: str, given: DecimalMark | None) -> str:
    """Return the mark of the first number in which it cannot be grouping thousands."""
    if given:
        return "," if given == "comma" else "."
    # Semicolons go with decimal commas, so there it is the point that may group thousands.
    usual, other = ",." if separator == ";" else ".,"
    lines = itertools.islice(numbered_lines(path, first_line), None if separator == ";" else _HEAD)
    doubt = None
    for line, cell in _marked_numbers(lines, separator):
        if usual in cell and other not in cell:
            return usual
        if usual not in cell and not re.fullmatch(GROUPED.format(other), cell):
            return other
        doubt = doubt or f"{path}, line {line}: {cell!r} may have a mark between thousands"
    if doubt:
        raise InputError(f"{doubt}; pass --decimal point or --decimal comma")
    return usual


def _marked_numbers(lines: Iterable[Line], separator: str) -> Iterator[tuple[int, str]]:
    for line in lines:
        if "." in line.text or "," in line.text:
            for cell in split(line.text, separator):
                if ("." in cell or "," in cell) and _NUMBER.fullmatch(cell):
                    yield line.number, cell
