"""The records of a Tecplot file in text form: its variables, and the header and place of each zone."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from typedflow.data.faults import damaged, file_head, unreadable
from typedflow.data.formats.meshes.text_files import numbers
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

_KIND = "a Tecplot file in text form"
_RECORDS = rb"(?:ZONE|TITLE|VARIABLES|FILETYPE|TEXT|GEOMETRY|CUSTOMLABELS|DATASETAUXDATA|VARAUXDATA)\b"
_GAP = rb"(?:[\s,\x1a\0]|#.*)*+"
_QUOTED = rb""""(?:\\"|[^"\n])*"|'[^'\n]*'"""
_VALUE = rb"(%s|\([^)]*\)|\[[^\]]*\]|[^\s,]+)" % _QUOTED
_RECORD = re.compile(rb"%s(%s)" % (_GAP, _RECORDS), re.IGNORECASE)
_NEXT_RECORD = re.compile(rb"\n[ \t]*+(?=[A-Z])%s" % _RECORDS, re.IGNORECASE)
_ASSIGNED = re.compile(rb"\s*=?\s*%s" % _VALUE)
_SETTING = re.compile(rb"%s(AUXDATA\s+)?([A-Z_][\w.]*)\s*=\s*%s" % (_GAP, _VALUE), re.IGNORECASE)
# A name without quotes cannot be told from a record or a value that it looks like.
_NAME = re.compile(
    rb"%s(%s|(?!%s|[-+.\d]|nan\b)[^\s,\"]+)" % (_GAP, _QUOTED, _RECORDS),
    re.IGNORECASE,
)
_BLANK = re.compile(_GAP)
_NUMBER = re.compile(rb"[-+.\d]")


@dataclass
class ZoneRecord:
    path: Path
    number: int
    """Its number from 1, by which other zones refer to it."""
    variables: list[str]
    """The names of the variables as the file has them, with any quotes."""
    settings: dict[str, str] = field(default_factory=dict)
    aux: dict[str, str] = field(default_factory=dict)
    start: int = 0
    end: int = 0
    """Its values lie between `start` and `end`."""

    @property
    def title(self) -> str:
        return self.settings.get("T", f"zone{self.number - 1:05}")

    @property
    def time(self) -> float | None:
        """Its SOLUTIONTIME, or None for a zone that holds at all times."""
        if "SOLUTIONTIME" not in self.settings or self.count("STRANDID", default=1) == 0:
            return None
        return float(numbers(self.path, self.settings["SOLUTIONTIME"].encode() + b" 0")[0])

    def word(self, *keys: str) -> str:
        """The setting under any of its spellings, in capitals."""
        return next((self.settings[key].upper() for key in keys if key in self.settings), "")

    def count(self, *keys: str, default: int | None = None) -> int:
        if not (given := self.word(*keys)) and default is not None:
            return default
        if not re.fullmatch(r"[-+]?\d{1,18}" if keys == ("STRANDID",) else r"\+?\d{1,18}", given):
            raise self.fault(f"gives no count for {keys[0]}")
        return int(given)

    def sets(self, key: str) -> Iterator[tuple[int, str]]:
        """Of a setting such as ([1-3,5]=2, [4]), each variable's place from 0, and its value."""
        for members, value in re.findall(r"\[([^\]]*)\]\s*(?:=\s*(\w+))?", self.word(key)):
            for first, last in re.findall(r"(\d+)(?:\s*-\s*(\d+))?", members):
                # Writers give ranges that reach past the last variable.
                for place in range(max(int(first), 1), min(int(last or first), len(self.variables)) + 1):
                    yield place - 1, value

    def fault(self, evidence: str) -> DataError:
        return damaged(self.path, f"the zone {quoted(self.title)} {evidence}")

    def unsupported(self, feature: str) -> DataError:
        return DataError(
            f"{self.path}: the zone {quoted(self.title)} has {feature}, which is not read. "
            "Export it without that, or in another format."
        )


@dataclass
class TecplotFile:
    text: bytes
    zones: list[ZoneRecord] = field(default_factory=list)
    aux: dict[str, str] = field(default_factory=dict)


def read_records(path: Path) -> TecplotFile:
    if file_head(path).startswith((b"#!TDV", b"#!SZPLT")):
        raise DataError(f"{path}: is a binary Tecplot file, and only text is read. Export it as ASCII.")
    text = path.read_bytes().removeprefix(BOM_UTF8)
    records = TecplotFile(text := text if b"\n" in text else text.replace(b"\r", b"\n"))
    variables: list[str] = []
    # Some writers open with a title that has no keyword.
    at = bare.end() if (bare := re.match(rb'\s*"[^"\n]*"', text)) else 0
    while (at := _past_blank(text, at)) < len(text):
        if record := _RECORD.match(text, at):
            kind, at = record[1].upper(), record.end()
        elif variables and not records.zones and _NUMBER.match(text, at):
            kind = b"ZONE"
        else:
            line, word = text.count(b"\n", 0, at) + 1, _decoded(text[at : at + 30].split()[0])
            raise DataError(
                f"{unreadable(path, _KIND)} Line {line} has {quoted(word)}, which starts no record."
            )
        if kind == b"ZONE":
            if not variables:
                raise DataError(f"{path}: names no variables. Add a line VARIABLES = ... before its zones.")
            records.zones.append(zone := ZoneRecord(path, len(records.zones) + 1, variables))
            while setting := _SETTING.match(text, at):
                if not setting[1] and _RECORD.match(text, at):
                    break
                name, value, at = _decoded(setting[2]), unquoted(_decoded(setting[3])), setting.end()
                (zone.aux if setting[1] else zone.settings)[name if setting[1] else name.upper()] = value
            zone.start, zone.end = _past_blank(text, at), (at := _next_record(text, at))
        elif kind == b"VARIABLES":
            variables, at = [], text.find(b"=", at, at + 80) + 1 or at
            while variable := _NAME.match(text, at):
                variables, at = [*variables, _decoded(variable[1])], variable.end()
        elif kind == b"DATASETAUXDATA" and (setting := _SETTING.match(text, at)):
            records.aux[_decoded(setting[2])], at = unquoted(_decoded(setting[3])), setting.end()
        elif kind in (b"TITLE", b"FILETYPE") and (given := _ASSIGNED.match(text, at)):
            if kind == b"FILETYPE" and b"SOLUTION" in given[1].upper():
                raise DataError(
                    f"{path}: is a solution whose grid is in another file. Export both as one, FILETYPE=FULL."
                )
            at = given.end() if _RECORD.match(text, given.end()) else _next_record(text, at)
        else:
            at = _next_record(text, at)
    if not records.zones:
        raise damaged(path, "it has no zone") if variables else unreadable(path, _KIND)
    return records


def unquoted(value: str) -> str:
    return value[1:-1].replace('\\"', '"') if value[0] in "\"'" else value


def _decoded(text: bytes) -> str:
    return text.decode(errors="replace")


def _past_blank(text: bytes, at: int) -> int:
    return blank.end() if (blank := _BLANK.match(text, at)) else at


def _next_record(text: bytes, at: int) -> int:
    return found.start() if (found := _NEXT_RECORD.search(text, at)) else len(text)
