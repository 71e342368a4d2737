"""From YAML's parser events to plain values.

PyYAML's own loaders keep the last of two equal keys, obey tags, read `1e-5` as text and `010` as 8.
"""

import re
from collections.abc import Iterator

import yaml

from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import quoted

MAX_DEPTH = 32
MAX_VALUES = 100_000
TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels."
TOO_MANY_VALUES = f"more than the limit of {MAX_VALUES:,} values, counting each use of an alias or reference."

_WORDS: dict[str, object] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
# A leading zero keeps a scalar as text: it may be a folder's name, and models read digits in text anyway.
_INTEGER = re.compile(r"[-+]?(0|[1-9](_?[0-9]){0,99})")
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_FLOAT = re.compile(rf"[-+]?(?=.*[.eE])({_DIGITS}(\.({_DIGITS})?)?|\.{_DIGITS})([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|nan)", re.IGNORECASE)


def parse_document(text: str) -> object:
    """The one document of `text`. An alias is the same object as its anchor, so nothing is expanded yet."""
    return _Builder(events_of(text)).document()


def events_of(text: str) -> Iterator[yaml.Event]:
    events: Iterator[yaml.Event] = yaml.parse(
        text, yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
    )
    return events


def is_number(text: str) -> bool:
    return isinstance(_plain_scalar(text), int | float)


def _plain_scalar(text: str) -> object:
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text):
        return float(text)
    if _NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    return _WORDS.get(text, text)


def _fault(event: yaml.Event, cause: str) -> ConfigError:
    return ConfigError(f"line {_line(event)}: {cause}")._at(line=_line(event))


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 1


class _Builder:
    def __init__(self, events: Iterator[yaml.Event]) -> None:
        self._events = events
        self._anchors: dict[str | None, object] = {}
        self._merged = 0

    def document(self) -> object:
        found = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._value(next(self._events), 0)
                if found is None:
                    found = value
                elif value is not None:
                    raise _fault(event, "a second document starts here. Keep one in each file.")
        return found

    def _value(self, event: yaml.Event, depth: int) -> object:
        if depth > MAX_DEPTH:
            raise _fault(event, TOO_DEEP)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _fault(event, f"*{event.anchor} has no finished anchor before it. Quote a pattern.")
            return self._anchors[event.anchor]
        assert isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent)
        if event.tag is not None:
            tag = event.tag.replace("tag:yaml.org,2002:", "!!")
            raise _fault(event, f"YAML tags such as {quoted(tag)} are not allowed. Write a plain value.")
        value: object
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style else _plain_scalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(child, depth + 1) for child in self._children()]
        else:
            value = self._mapping(depth + 1)
        self._anchors[event.anchor] = value
        return value

    def _children(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, depth: int) -> dict[str, object]:
        mapping: dict[str, object] = {}
        lines: dict[str, int] = {}
        for event in self._children():
            parsed = self._value(event, depth)
            key = event.value if isinstance(event, yaml.ScalarEvent) else parsed
            if not isinstance(key, str):
                raise _fault(event, "a key must be a name.")
            if key in lines:
                raise _fault(
                    event, f"key {quoted(key)} is given twice, first on line {lines[key]}. Keep one."
                )
            lines[key] = _line(event)
            value = self._value(next(self._events), depth)
            if key == "<<" and not getattr(event, "style", None):
                self._merge(event, value, mapping)
            else:
                mapping[key] = value
        return mapping

    def _merge(self, event: yaml.Event, bases: object, mapping: dict[str, object]) -> None:
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                raise _fault(event, "`<<` merges mappings only.")
            self._merged += len(base)
            if self._merged > MAX_VALUES:
                raise _fault(event, TOO_MANY_VALUES)
            for key, value in base.items():
                mapping.setdefault(key, value)
