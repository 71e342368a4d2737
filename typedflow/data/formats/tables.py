"""CSV files, as solvers write them and as spreadsheets save them.

The same rules hold for files within a case, for tables of cases and for the lists of splits.

- Text is UTF-8, with or without a byte order mark, or UTF-16. Other encodings serve if the names are ASCII.
- The delimiter is a comma, a semicolon, a tab, a bar or a run of spaces.
- The header is among the first 100 rows, below any titles. It may start with "#", and may be repeated. A name
  that it lacks is looked for in any letter case.
- Empty rows and columns are passed over, and so is a column that repeats another's name and cells.
- "1.234" and "1,234" follow the decimal mark that the column's other numbers prove, or else the table's.
  Where none does, "1.234" is a decimal unless semicolons divide the table. Any other such number is refused.
"""

import csv
import io
import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from typedflow.data.config.dataset import DecimalMark
from typedflow.data.faults import file_head
from typedflow.data.formats.decimals import MARKS, is_number, number, shown_marks
from typedflow.data.formats.protocol import Reader, StoredArray
from typedflow.schema.errors import DataError
from typedflow.schema.wording import did_you_mean, listed, quoted

# The comma comes late, since it also stands in the numbers of files that another sign divides.
_DELIMITERS = "\t;|, "
# The rows that show the delimiter, the header and the decimal mark.
_FIRST_ROWS = 100
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_Row = tuple[int, list[str]]
"""A line's number, and its cells."""


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    lines: list[int]
    """The line of the file on which each row ends."""
    columns: dict[str, list[str]]
    uneven: dict[int, int]
    """The rows whose cells cannot be matched with the header, and how many cells they have."""
    delimiter: str
    marks: set[DecimalMark]
    """The decimal marks that the first rows prove."""
    ambiguous: set[str] = field(default_factory=set)
    """The names of several columns that differ. Fluent may write its coordinates twice."""

    def texts(self, name: str) -> list[str]:
        """A column's cells, without the spaces around them."""
        if name in self.ambiguous:
            raise DataError(f"{self.path}: has several columns named {quoted(name)}. Rename all but one.")
        if name not in self.columns:
            fix = did_you_mean(name, self.header)
            if "\N{REPLACEMENT CHARACTER}" in "".join(self.header):
                fix = " The file is not UTF-8. Save it as CSV UTF-8."
            raise DataError(f"{self.path}: has no column {quoted(name)}, only {listed(self.header)}.{fix}")
        return self.columns[name]

    def keys(self, name: str, rows: Sequence[int] | None = None) -> list[str]:
        """A column of names or numbers, each number with a decimal point and no groups of digits."""
        cells = self.texts(name)
        mark = next(iter(self.marks)) if len(self.marks) == 1 else "."
        texts = cells if rows is None else [cells[row] for row in rows]
        # "1.10" may be a case's name, and stays as it is.
        values = [
            number(text, mark) if "," in text or ("." in text and mark == ",") else None for text in texts
        ]
        return [text if value is None else f"{value:.15g}" for text, value in zip(texts, values, strict=True)]

    def numbers(
        self, name: str, decimal: DecimalMark | None = None, rows: Sequence[int] | None = None
    ) -> NDArray[np.float64]:
        """A column's values in `rows`, or in all. Other rows may hold anything."""
        cells = self.texts(name)
        chosen = range(len(cells)) if rows is None else rows
        for row in sorted(self.uneven.keys() & set(chosen) if self.uneven else ()):
            raise DataError(
                f"{self.path}, line {self.lines[row]}: has {self.uneven[row]} cells, but the header has "
                f"{len(self.header)}. Give each column one name and one value, and put quotes around a cell "
                f"that holds {quoted(self.delimiter)}."
            )
        mark = decimal or self._column_marks[name]
        texts = [cells[row] for row in chosen]
        # Python's own reading is quick, but takes "1_2" for 12.
        if mark == "." and "_" not in "".join(texts):
            with suppress(ValueError):
                return np.array(texts, np.float64)
        return np.array([self._number(name, row, mark, decimal) for row in chosen], np.float64)

    @cached_property
    def _column_marks(self) -> dict[str, DecimalMark | None]:
        return {name: self._mark(cells) for name, cells in self.columns.items()}

    def _mark(self, cells: list[str]) -> DecimalMark | None:
        shown = shown_marks(cells[:_FIRST_ROWS]) or self.marks
        if shown:
            return next(iter(shown)) if len(shown) == 1 else None
        # Semicolons are the custom where "1.234" is a thousand and more.
        has_commas = any("," in cell for cell in cells)
        return None if self.delimiter == ";" or has_commas else "."

    def _number(self, name: str, row: int, mark: DecimalMark | None, given: DecimalMark | None) -> float:
        text = self.columns[name][row]
        if mark and (value := number(text, mark)) is not None:
            return value
        values = [value for each in MARKS if (value := number(text, each)) is not None]
        place = f"{self.path}, line {self.lines[row]}, column {quoted(name)}"
        if not text:
            raise DataError(f"{place}: the cell is empty. Fill it in.")
        if given or not values:
            form = f" with the decimal mark {quoted(given)}" if values else ""
            raise DataError(f"{place}: {quoted(text)} is no number{form}. Write a plain one, without a unit.")
        if values[0] < values[-1] or values[0] > values[-1]:
            raise DataError(
                f"{place}: {quoted(text)} could be {values[0]:g} or {values[-1]:g}. "
                'Add `decimal: "."` or `decimal: ","` to this key under "dataset.fields".'
            )
        return values[0]


def read_table(path: Path, columns: Collection[str] | None = None) -> Table:
    """A CSV file with the `columns` named, or with all. Titles and empty rows are passed over."""
    if file_head(path).startswith(_WORKBOOKS):
        raise DataError(f"{path}: is a workbook or an archive, not a CSV file. Save the sheet as CSV UTF-8.")
    content = path.read_bytes()
    text = content.decode(json.detect_encoding(content), errors="replace")
    delimiter = max(_DELIMITERS, key=lambda each: _likeness_to_delimiter(text, each, columns or ()))
    rows = _rows(text, delimiter)
    try:
        first = list(islice(rows, _FIRST_ROWS))
        if not first:
            raise DataError(f"{path}: has no rows. Write or copy it again.")
        place = max(range(len(first)), key=lambda place: _likeness_to_header(first[place][1], columns or ()))
        body = first[place + 1 :]
        marks = shown_marks(cell for _, cells in body for cell in cells)
        table = Table(path, _names(first[place][1]), [], {}, {}, delimiter, marks)
        _fill(table, chain(body, rows), columns)
    except csv.Error as error:
        raise DataError(f"{path}: is no CSV file ({error}). Look for a quote that is not closed.") from None
    return table


def _rows(text: str, delimiter: str) -> Iterator[_Row]:
    lines: Iterator[str] = io.StringIO(text, newline=None)
    if delimiter == " ":
        lines = map(str.strip, lines)
    reader = csv.reader(chain(lines, ["\n"]), delimiter=delimiter, skipinitialspace=True)
    for given in reader:
        if any(cells := [cell.strip() for cell in given]):
            yield reader.line_num, cells
    # An open quote takes all later rows into its cell, and the empty line that was added too.
    if given:
        raise csv.Error("it ends within a cell")


def _likeness_to_delimiter(text: str, delimiter: str, wanted: Collection[str]) -> tuple[int, bool, int]:
    """How many wanted names it sets apart, and how many of the first rows it cuts into equally many cells."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(cells for _, cells in islice(_rows(text[: 1 << 20], delimiter), _FIRST_ROWS))
    names = max((_wanted_names(cells, wanted) for cells in rows), default=0)
    widths = Counter(map(len, rows))
    alone = widths.pop(1, 0)
    even = most if (most := max(widths.values(), default=0)) >= alone else 0
    # Spaces also follow commas, and divide the words of a title.
    return names, even > 0 and delimiter != " ", even


def _wanted_names(cells: list[str], wanted: Collection[str]) -> int:
    names = {name.casefold() for name in _names(cells)}
    return sum(name.casefold() in names for name in wanted)


def _likeness_to_header(cells: list[str], wanted: Collection[str]) -> tuple[int, int]:
    return _wanted_names(cells, wanted), sum(bool(name) and not is_number(name) for name in _names(cells))


def _places(header: list[str], name: str) -> list[int]:
    """The columns of a name as it is written, or else in any letter case."""
    exact = [place for place, each in enumerate(header) if each == name]
    return exact or [place for place, each in enumerate(header) if each.casefold() == name.casefold()]


def _names(cells: list[str]) -> list[str]:
    """NumPy and OpenFOAM write the header as a comment."""
    first = cells[0].removeprefix("#").strip()
    return [first or cells[0], *cells[1:]]


def _fill(table: Table, rows: Iterator[_Row], wanted: Collection[str] | None) -> None:
    header = table.header
    if table.delimiter == " " and header[0] == "#":
        del header[0]
    while header and not header[-1]:
        header.pop()
    names = filter(None, header) if wanted is None else wanted
    places = {name: found[0] for name in names if (found := _places(header, name))}
    repeats = [(name, place) for name in places for place in _places(header, name)[1:]]
    table.columns.update({name: [] for name in places})
    for line, cells in rows:
        if cells[: len(header)] == header or cells[0].startswith("# "):
            continue
        if any(cells[len(header) :]) or len(cells) < len(header):
            table.uneven[len(table.lines)] = len(cells)
        table.lines.append(line)
        for name, place in places.items():
            table.columns[name].append(cells[place] if place < len(cells) else "")
        for name, place in repeats:
            if cells[place : place + 1] != table.columns[name][-1:]:
                table.ambiguous.add(name)


class CsvReader(Reader):
    """A table with a row for each point, or with one row for a case's own values."""

    def arrays(self, block: Sequence[str] = ()) -> list[StoredArray]:
        table = self._table
        numeric = [name for name, cells in table.columns.items() if any(map(is_number, cells[:_FIRST_ROWS]))]
        return [StoredArray(name, 1, len(table.lines)) for name in numeric]

    def array(self, name: str | None, block: Sequence[str] = ()) -> object:
        if name is None:
            raise DataError(
                f'{self.path}: has the columns {listed(self._table.header)}. Choose with "array".'
            )
        return self._table.numbers(name, self.options.decimal)

    @cached_property
    def _table(self) -> Table:
        return read_table(self.path, self.options.wanted)
