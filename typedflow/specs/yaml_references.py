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

# As in OmegaConf, backslashes count only before `${`: two are one, and one more keeps the `${` as text.
_START = re.compile(r"(?<!\\)(\\*)\$\{")
_BRACE_OR_QUOTE = re.compile(r"""[{}]|(?<=[:,])\s*(?:'[^']*'|"[^"]*")""")
_ENVIRONMENT = re.compile(r"""oc\.env\s*:\s*['"]?(\w+)['"]?\s*(?:,(.*))?""", re.DOTALL)
_TO_A_KEY = re.compile(r"\$\{([^:]*)\}")

_Place = tuple[str, ...]


class _Unresolved(ConfigError):
    pass


def resolve_references(document: dict[str, object], foreign_keys: Collection[str]) -> dict[str, object]:
    expander = _Expander(document, foreign_keys)
    return {_unescaped(key): expander.expand(value, (key,), 1) for key, value in document.items()}


def escaped(text: str) -> str:
    """What to write so that `text` is read back as it is."""
    return _START.sub(lambda start: start[1] * 2 + "\\${", text)


def _unescaped(key: str) -> str:
    return _START.sub(lambda start: "\\" * (len(start[1]) // 2) + "${", key)


def _end_of_reference(text: str, start: int) -> int | None:
    """The place after the brace that closes the reference whose content begins at `start`."""
    open_braces = 1
    for mark in _BRACE_OR_QUOTE.finditer(text, start):
        open_braces += {"{": 1, "}": -1}.get(mark[0], 0)
        if not open_braces:
            return mark.end()
    return None


def _unresolved(place: _Place, target: str, cause: str) -> _Unresolved:
    reason = f"cannot resolve {quoted('${' + target + '}')}. {cause}"
    return _Unresolved(f"{'.'.join(place)}: {reason}")._at(*place)


class _Expander:
    def __init__(self, document: dict[str, object], foreign_keys: Collection[str]) -> None:
        self._document = document
        self._foreign_keys = foreign_keys
        self._values = 0
        self._characters = 0

    def expand(self, value: object, place: _Place, depth: int) -> object:
        self._count(place, depth, len(place[-1]) + (len(value) if isinstance(value, str) else 0))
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

    def _count(self, place: _Place, depth: int, characters: int, values: int = 1) -> None:
        self._characters += characters
        self._values += values
        if self._characters > MAX_CHARACTERS:
            raise ConfigError(f"the text expands to more than the limit of {MAX_CHARACTERS:,} characters.")
        if self._values > MAX_VALUES:
            raise ConfigError(TOO_MANY_VALUES)
        if depth > MAX_DEPTH:
            raise ConfigError(
                f"{'.'.join(place)}: refers to itself, or nests deeper than the limit of {MAX_DEPTH} levels."
            )._at(*place)

    def _text(self, text: str, place: _Place, depth: int) -> object:
        """The text with its references filled in. One that is the whole text keeps its value's type."""
        parts, done = [], 0
        while start := _START.search(text, done):
            backslashes, is_escaped = divmod(len(start[1]), 2)
            parts.append(text[done : start.start()] + "\\" * backslashes)
            if is_escaped:
                parts.append("${")
                done = start.end()
                continue
            end = _end_of_reference(text, start.end())
            if end is None:
                reason = f"cannot resolve {quoted(text)}: a brace is left open."
                raise _Unresolved(f"{'.'.join(place)}: {reason}")._at(*place)
            value = self._follow(text[start.end() : end - 1].strip(), place, depth + 1)
            if (start.end(), end) == (len("${"), len(text)):
                return value
            parts.append(str(value))
            done = end
        return "".join([*parts, text[done:]])

    def _follow(self, target: str, place: _Place, depth: int) -> object:
        self._count(place, depth, 0, values=0)
        variable = _ENVIRONMENT.fullmatch(target)
        if not variable:
            return self.expand(*self._find(target, place, depth), depth)
        name, default = variable.groups()
        if name in os.environ:
            self._count(place, depth, len(os.environ[name]), values=0)
            return os.environ[name]
        if default is None:
            raise _unresolved(place, target, f"The environment variable {name} is not set.")
        default = default.strip()
        if default.lower() == "null":
            return None
        in_quotes = len(default) > 1 and default[0] == default[-1] in "'\""
        value = self._text(default[1:-1] if in_quotes else default.replace("\\,", ","), place, depth)
        return None if value is None else str(value)

    def _find(self, target: str, place: _Place, depth: int) -> tuple[object, _Place]:
        """The value that a reference names, as it is written, and where it stands."""
        if ":" in target.partition("${")[0]:
            raise _unresolved(place, target, "Only ${some.key} and ${oc.env:NAME} are filled in.")
        path = str(self._text(target, place, depth))
        dots = len(path) - len(path.lstrip("."))
        names = (*place[:-dots], *re.findall(r"[^.\[\]]+", path))
        if not names:
            raise _unresolved(place, target, "It names no key.")
        found: object = self._document
        at: _Place = ()
        for name in names:
            hops = depth
            while isinstance(found, str) and (onward := _TO_A_KEY.fullmatch(found)):
                hops += 1
                self._count(at, hops, len(found))
                found, at = self._find(onward[1].strip(), at, hops)
            if isinstance(found, list) and re.fullmatch("[0-9]{1,6}", name) and int(name) < len(found):
                found = found[int(name)]
            elif isinstance(found, dict) and name in found:
                found = found[name]
            else:
                fix = did_you_mean(name, found if isinstance(found, dict) else ())
                cause = f"This file has no key {quoted(name)} there.{fix or ' Write the value itself.'}"
                raise _unresolved(place, target, cause)
            at = (*at, name)
        return found, at
