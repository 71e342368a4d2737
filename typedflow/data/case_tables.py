"""Tables with a row for each case."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from typedflow.data.formats.tables import Table, read_table
from typedflow.data.layout import Layout
from typedflow.data.names import CaseNames
from typedflow.data.stamps import Stamp, file_stamp
from typedflow.schema.errors import DataError
from typedflow.schema.wording import listed, quoted

# A table, the rows of each case, and the cases.
_Indexed: TypeAlias = tuple[Table, Mapping[str, list[int]], CaseNames]
# Each table is read once for all its keys, and for the layouts of all splits.
_tables: dict[Hashable, tuple[Stamp, _Indexed]] = {}


def table_values(layout: Layout, case: str, key: str) -> NDArray[np.float64]:
    """The values of a key whose source is a table."""
    source, path = layout.source(key), layout.file(case, key)
    column = source.key or ""
    names = tuple(
        name for each in layout.sources.values() if each.table == source.table for name in each.arrays
    )
    place, stamp = (path, column, names, layout.tabled_cases), file_stamp(path.stat())
    if (known := _tables.get(place)) is None or known[0] != stamp:
        known = _tables[place] = stamp, _indexed(*place)
    table, rows, cases = known[1]
    row = _row_of(case, table, column, rows.get(case, []), cases)
    values = np.concatenate([table.numbers(name, source.decimal, [row]) for name in source.arrays])
    for name, value in zip(source.arrays, values, strict=True):
        if not np.isfinite(value):
            raise DataError(
                f"{path}, line {table.lines[row]}, column {quoted(name)}: is {value}. "
                'Fill it in, or name the case under "dataset.exclude".'
            )
    return values


def _indexed(path: Path, column: str, names: tuple[str, ...], every_case: tuple[str, ...]) -> _Indexed:
    table = read_table(path, [column, *names])
    keys = table.keys(column)
    cases = CaseNames(every_case, keys)
    rows: dict[str, list[int]] = {}
    for row, text in enumerate(keys):
        for case in cases.named(text):
            rows.setdefault(case, []).append(row)
    return table, rows, cases


def _row_of(case: str, table: Table, column: str, rows: list[int], cases: CaseNames) -> int:
    if not rows:
        keys = table.keys(column)
        if unsure := next((key for key in keys if case in cases.holding(key)), None):
            raise DataError(
                f"{table.path}: has no row for the case. It is not {quoted(unsure)}, as its name has several "
                f"numbers or a minus sign. Write its whole name in the column {quoted(column)}."
            )
        raise DataError(
            f"{table.path}: has no row for the case. The column {quoted(column)} has {listed(keys)}. "
            'Add a row with the case\'s name or number, or name the case under "dataset.exclude".'
        )
    texts = table.keys(column, rows)
    if unsigned := next((text for text in texts if cases.may_lack_sign(text, case)), None):
        raise DataError(
            f"{table.path}: has negative keys, so {quoted(unsigned)} may not be the case's row: the dash in "
            f"its name could be a minus sign. Write the cases' whole names in the column {quoted(column)}."
        )
    if len(rows) > 1:
        lines = ", ".join(str(table.lines[row]) for row in rows[:20])
        raise DataError(f"{table.path}: has {len(rows)} rows for the case, on lines {lines}. Keep one.")
    (text,) = texts
    if len(meant := cases.named(text)) > 1:
        raise DataError(
            f"{table.path}, line {table.lines[rows[0]]}: {quoted(text)} could be any of the cases "
            f"{listed(meant)}. Write their whole names in the column {quoted(column)}."
        )
    return rows[0]
