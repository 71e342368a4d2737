"""Where each key and each value is written in a YAML text, and which of them a fault is blamed on."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import yaml

from typedflow.schema.errors import Blame
from typedflow.specs.model import FLAT_KEYS
from typedflow.specs.yaml_values import MAX_DEPTH, events_of

_SHORT_FORMS: dict[tuple[str, ...], str] = {("domains", *parts): key for key, parts in FLAT_KEYS.items()}


class Word(NamedTuple):
    """A key or a single value. Lines and columns count from 0, and leave out its quotes."""

    # The keys and list positions that lead to it. Those of a key end with that key.
    keys: tuple[str, ...]
    text: str
    is_key: bool
    start: tuple[int, int]
    end: tuple[int, int]


@dataclass
class _Open:
    """A mapping or a list whose end is still to come."""

    keys: tuple[str, ...]
    is_mapping: bool
    children: int = 0
    latest_key: str = ""


def words_in(text: str) -> list[Word]:
    """The keys and values of a text. Of invalid YAML, those before the first fault."""
    words: list[Word] = []
    with suppress(yaml.YAMLError):
        for word in _words(events_of(text)):
            words.append(word)
    return words


def _words(events: Iterator[yaml.Event]) -> Iterator[Word]:
    holders: list[_Open] = []
    for event in events:
        if isinstance(event, yaml.CollectionEndEvent):
            holders.pop()
        if not isinstance(event, yaml.NodeEvent):
            continue
        if len(holders) > MAX_DEPTH:
            return
        text = event.value if isinstance(event, yaml.ScalarEvent) else ""
        keys: tuple[str, ...] = ()
        is_key = False
        if holders:
            holder = holders[-1]
            if is_key := holder.is_mapping and not holder.children % 2:
                holder.latest_key = text
            keys = (*holder.keys, holder.latest_key if holder.is_mapping else str(holder.children))
            holder.children += 1
        if isinstance(event, yaml.CollectionStartEvent):
            holders.append(_Open(keys, isinstance(event, yaml.MappingStartEvent)))
        elif (start := event.start_mark) and (end := event.end_mark):
            quote = getattr(event, "style", None) in ("'", '"')
            yield Word(keys, text, is_key, (start.line, start.column + quote), (end.line, end.column - quote))


def blamed_word(words: Sequence[Word], blame: Blame) -> Word | None:
    """The blamed word, or else the nearest to where it would be. None for a fault of the whole file."""
    keys = _as_written(words, blame.keys)
    below = [each for each in words if each.keys[: len(keys)] == keys]
    if named := [each for each in below if each.text == blame.word]:
        return min(named, key=lambda each: len(each.keys))
    if not keys:
        return None
    values = [each for each in below if not each.is_key and each.start < each.end]
    # Its value if that is a single one, else its key; an entry of a list has only its first value.
    own = [each for each in (*values, *below) if each.keys == keys and each.start < each.end]
    return (own or values or below)[0]


def _as_written(words: Sequence[Word], keys: tuple[str, ...]) -> tuple[str, ...]:
    """Those of the keys that the text has. A shorthand leaves some out, such as a lone entry's position."""
    places = {each.keys[:length] for each in words for length in range(len(each.keys) + 1)}
    found: tuple[str, ...] = ()
    for at, key in enumerate(keys):
        for spelling in (key, _SHORT_FORMS.get(keys[at : at + 3])):
            if spelling is not None and (*found, spelling) in places:
                found = (*found, spelling)
                break
    return found
