"""Expanding aliases and `${...}` references, within limits.

The syntax is OmegaConf's. Its resolver is not used: it has no bound on expansion, and it calls whatever
functions the process has registered.
"""

import os
import re
from collections.abc import Collection

from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import did_you_mean, quoted
from typedflow.specs.yaml_values import MAX_DEPTH, MAX_VALUES, TOO_MANY_VALUES

MAX_CHARACTERS = 1 << 22

_REFERENCE = re.compile(r"(\\?)\$\{([^${}]*)(\}?)")
_ENVIRONMENT = re.compile(r"oc\.env:\s*(\w+)\s*(?:,(.*))?")

_Place = tuple[str, ...]


class _Unresolved(ConfigError):
    pass


def resolve_references(document: dict[str, object], foreign_keys: Collection[str]) -> dict[str, object]:
    expander = _Expander(document, foreign_keys)
    return {_unescaped(key): expander.expand(value, (key,), 1) for key, value in document.items()}


def _unescaped(key: str) -> str:
    return key.replace(r"\${", "${")


class _Expander:
    def __init__(self, document: dict[str, object], foreign_keys: Collection[str]) -> None:
        self._document = document
        self._foreign_keys = foreign_keys
        self._values = 0
        self._characters = 0

    def expand(self, value: object, place: _Place, depth: int) -> object:
        self._values += 1
        self._count_characters(len(place[-1]) + (len(value) if isinstance(value, str) else 0))
        if self._values > MAX_VALUES:
            raise ConfigError(TOO_MANY_VALUES)
        if depth > MAX_DEPTH:
            raise ConfigError(
                f"{'.'.join(place)}: refers to itself, or nests deeper than the limit of {MAX_DEPTH} levels."
            )
        if isinstance(value, dict):
            return {
                _unescaped(key): self.expand(each, (*place, key), depth + 1) for key, each in value.items()
            }
        if isinstance(value, list):
            return [self.expand(each, (*place, str(at)), depth + 1) for at, each in enumerate(value)]
        if not isinstance(value, str):
            return value
        try:
            return self._text(value, place, depth)
        except _Unresolved:
            if place[-1] in self._foreign_keys:
                return value
            raise

    def _count_characters(self, more: int) -> None:
        self._characters += more
        if self._characters > MAX_CHARACTERS:
            raise ConfigError(f"the text expands to more than the limit of {MAX_CHARACTERS:,} characters.")

    def _text(self, text: str, place: _Place, depth: int) -> object:
        if whole := _REFERENCE.fullmatch(text):
            return self._follow(whole, place, depth)
        return _REFERENCE.sub(lambda part: str(self._follow(part, place, depth)), text)

    def _follow(self, reference: re.Match[str], place: _Place, depth: int) -> object:
        escape, target, closed = reference.groups()
        if escape:
            return reference[0][1:]
        start = f"{'.'.join(place)}: cannot resolve {quoted(reference[0])}"
        target = target.strip()
        if closed and (variable := _ENVIRONMENT.fullmatch(target)):
            name, default = variable.groups()
            if name not in os.environ and default is None:
                raise _Unresolved(f"{start}: the environment variable {name} is not set.")
            text = os.environ[name] if name in os.environ else default.strip().strip("'\"")
            self._count_characters(len(text))
            return text
        if not closed or ":" in target:
            raise _Unresolved(f"{start}. Only ${{some.key}} and ${{oc.env:NAME}} are filled in.")
        dots = len(target) - len(target.lstrip("."))
        steps = (*place[:-dots], *re.findall(r"[^.\[\]]+", target))
        found: object = self._document
        for step in steps:
            if isinstance(found, list) and re.fullmatch("[0-9]{1,6}", step) and int(step) < len(found):
                found = found[int(step)]
            elif isinstance(found, dict) and step in found:
                found = found[step]
            else:
                fix = (
                    did_you_mean(step, found if isinstance(found, dict) else ()) or " Write the value itself."
                )
                raise _Unresolved(f"{start}: this file has no key {quoted(step)} there.{fix}")
        if not steps:
            raise _Unresolved(f"{start}: it names no key.")
        return self.expand(found, steps, depth + 1)
