"""A sheet as a table of text, and as the labels of the pipeline's picture."""

import textwrap
from collections.abc import Iterable, Iterator

from typedflow.core.runtime.leaves import dotted
from typedflow.inspection.recording import Station
from typedflow.inspection.sheet import KeyLine, Section, Sheet
from typedflow.pictures.labels import Label, Row, printable
from typedflow.schema.wording import counted
from typedflow.support.tables import columns

_HEADING = ("stage and key", "dtype", "shape", "min", "max", "mean", "spread", "NaN", "ms", "")
_ALARM_WIDTH = 72


def as_table(sheet: Sheet) -> str:
    root = sheet.root
    rows = [_HEADING, _title("input"), *_rows(sheet.input.whole(), 0)]
    for station in root.children if root.is_composite else [root]:
        rows += _station_rows(sheet, station, 0)
    if root.is_composite:
        section = sheet.sections[root]
        rows += [_title("output", _milliseconds(root)), *_rows(section.whole(), 0, section.absence)]
    alarms = [f"! {each}" for each in sheet.alarms]
    table = columns([[printable(cell) for cell in row] for row in rows], "<<<>>>>>><")
    return "\n".join([*table, *[""] * bool(alarms), *map(printable, alarms)])


def _station_rows(sheet: Sheet, station: Station, depth: int) -> Iterator[tuple[str, ...]]:
    section = sheet.sections[station]
    yield _title("  " * depth + station.name + _call_count(station), _milliseconds(station))
    for child in station.children if station.calls else ():
        yield from _station_rows(sheet, child, depth + 1)
    # The stages of a composite have shown what it changes.
    if not (station.is_composite and station.calls):
        lines, remark = section.changes()
        yield from _rows(lines, depth, remark)


def _title(text: str, milliseconds: str = "") -> tuple[str, ...]:
    return (text, *[""] * (len(_HEADING) - 3), milliseconds, "")


def _rows(lines: Iterable[KeyLine], depth: int, remark: str = "") -> Iterator[tuple[str, ...]]:
    indent = "  " * (depth + 1)
    for line in lines:
        name, summary = f"{indent}{line.change.value:1} {_key(line)}", line.summary
        if summary is None:
            yield _title(name)
            continue
        nans = str(summary.nans) if summary.nans or summary.least is not None else ""
        mark = "!" if line.stands_out else "not read" * summary.is_unread
        yield (name, summary.dtype, summary.shape, *summary.numbers(), nans, "", mark)
    if remark:
        yield _title(f"{indent}  ({remark})")


def _key(line: KeyLine) -> str:
    return dotted(line.key) if line.key else "(value)"


def _call_count(station: Station) -> str:
    return f" ({counted(len(station.calls), 'call')})" if len(station.calls) > 1 else ""


def _milliseconds(station: Station) -> str:
    return f"{station.seconds * 1000:.2f}" if station.calls else ""


class PictureValues:
    """What the picture shows in place of the types."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self._stations = {each.path: each for each in sheet.root.walk()}

    def caption(self, path: str) -> str:
        station = self._stations[path]
        return f"{_milliseconds(station)} ms{_call_count(station)}" if station.calls else ""

    def entering(self) -> Label:
        section = self._sheet.input
        return _label(section, section.whole(), "")

    def leaving(self, path: str, port: str | None, whole: bool) -> Label:
        station = self._stations[path]
        section = self._sheet.sections[station]
        if station.is_composite:
            section = section._replace(alarms=())
        if port is not None:
            lines = [each._replace(key=each.key[1:]) for each in section.whole() if each.key[:1] == (port,)]
            return _label(
                section if lines else Section([]), lines, "" if lines else section.absence or "no outputs"
            )
        if not whole:
            return _label(section, *section.changes())
        return _label(section, section.lines, section.absence)


def _label(section: Section, lines: Iterable[KeyLine], remark: str) -> Label:
    alarms = [part for each in section.alarms for part in textwrap.wrap(f"! {each}", _ALARM_WIDTH)]
    return Label("", tuple(map(_row, lines)), remark, tuple(alarms))


def _row(line: KeyLine) -> Row:
    if (summary := line.summary) is None:
        return Row(line.change, _key(line), "")
    least, greatest, mean, spread = summary.numbers()
    values = (
        "not read" if summary.is_unread else least if least == greatest else f"{least} to {greatest}",
        f"mean {mean} ± {spread}" if mean and least != greatest else "",
        " ".join([f"{summary.nans} NaN"] * bool(summary.nans) + ["!"] * line.stands_out),
    )
    return Row(line.change, _key(line), f"{summary.dtype} {summary.shape}".strip(), values, line.stands_out)
