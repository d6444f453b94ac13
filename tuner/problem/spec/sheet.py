"""Reads CSV as spreadsheets save it: any usual separator, title rows, empty rows and empty columns."""

import csv
import io
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from tuner.system.errors import InputError
from tuner.system.files import read_text

_HEADER_WITHIN = 50
_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$)")
"""A spreadsheet's error, such as #REF!, is no comment."""


@dataclass(frozen=True)
class Sheet:
    """The named columns of a CSV file, as text."""

    columns: list[str]
    header_line: int
    rows: list[tuple[int, list[str]]]
    """Each row's line number and cells."""


def column_key(name: str) -> str:
    """A column's name in a form that ignores letter case and tells no space from `-` or `_`."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def with_decimal_points(cells: Sequence[str]) -> Sequence[str]:
    """A column's cells, with points for commas if its commas are decimal.

    One cell such as 0,25 shows that they are. 1,250 alone could be either.
    """
    commas = [cell for cell in cells if re.fullmatch(r"[+-]?\d+,\d+([eE][+-]?\d+)?", cell)]
    decimal = any(not re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell) for cell in commas)
    return [cell.replace(",", ".") for cell in cells] if decimal else cells


def read_sheet(
    path: Path,
    expected: Collection[str],
    limit_mib: int,
    is_data: Callable[[Sequence[str], Sequence[str]], bool] = lambda header, cells: False,
) -> Sheet:
    """Reads a CSV file. Its header is the row that names the most `expected` columns, under any separator.

    A row that starts with # is a comment, unless it is under the header and `is_data` claims it.
    """
    text = read_text(path, limit_mib)
    separator, header_line = _find_header(path, text, expected)
    (_, header), *body = [row for row in _rows(path, text, separator) if row[0] >= header_line]
    named = [position for position, name in enumerate(header) if name]
    columns = [header[position] for position in named]
    for name in columns:
        if columns.count(name) > 1:
            raise InputError(f"{path}:{header_line}: the column '{name}' is there twice")
    rows = []
    for line, cells in body:
        if cells != header and (not _COMMENT.match(cells[0]) or is_data(header, cells)):
            cells += [""] * (len(header) - len(cells))
            row = [cells[position] for position in named]
            if sum(map(bool, row)) != sum(map(bool, cells)):
                raise InputError(f"{path}:{line}: a value stands in a column that has no name")
            rows.append((line, row))
    if not rows:
        raise InputError(f"{path}: no rows under the header")
    return Sheet(columns, header_line, rows)


def _find_header(path: Path, text: str, expected: Collection[str]) -> tuple[str, int]:
    """The separator and the header's line. Of rows that match alike, the first wins, then the widest."""
    wanted = set(map(column_key, expected))
    top = "".join(text.splitlines(True)[:_HEADER_WITHIN])
    candidates = []
    for separator in "|\t;,":
        # The empty row keeps the candidates from being none.
        for line, cells in [(0, [""]), *_rows(path, top, separator)]:
            if not _COMMENT.match(cells[0]):
                matches = len(wanted.intersection(map(column_key, cells)))
                candidates.append((matches, -line, len(cells), separator, line))
    matches, _, _, separator, line = max(candidates)
    if not matches:
        raise InputError(f"{path}: found no header row that names {', '.join(expected)} (in UTF-8)")
    return separator, line


def _rows(path: Path, text: str, separator: str) -> list[tuple[int, list[str]]]:
    """The line number and cells of each row that is not empty."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}:{reader.line_num}: not CSV in UTF-8: {error}") from error
    return [(line, cells) for line, cells in rows if any(cells)]
