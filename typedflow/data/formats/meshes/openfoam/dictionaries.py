"""OpenFOAM's dictionaries, with their macros and included files."""

import os
import re
from pathlib import Path

from typedflow.data.faults import reading
from typedflow.data.formats.meshes.openfoam.streams import (
    EXPAND,
    KIND,
    WIDTHS,
    FoamStream,
    LazyList,
    existing,
)
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

Tokens = list[str | LazyList]
Dictionary = dict[str, "Tokens | Dictionary"]
"""A key that is a pattern keeps its quotes."""

# Patches of these types have the condition of that name.
CONSTRAINTS = ("cyclic", "cyclicSlip", "empty", "symmetry", "symmetryPlane", "wedge")

_LISTS = {f"List<{kind}>": kind for kind in WIDTHS}
_INCLUDES = ("#include", "#includeIfPresent", "#sinclude")
# Macros and included files can each double the one before.
_MOST_COPIED = 1_000_000
_MOST_INCLUDED = 100


class FoamFile:
    """A file whose header has been read. `stream` stands behind that."""

    def __init__(self, path: Path, case: Path, limit: int = -1) -> None:
        self.path = path
        self.stream = FoamStream(path, limit)
        self.included: list[Path] = []
        self._case = case
        self._copied = 0
        if self.stream.word() != "FoamFile":
            raise DataError(f"{path}: has no FoamFile header. If it is cut short, write or copy it again.")
        self.stream.expect("{")
        header = self.dictionary("}")
        self.kind = word(header, "class")
        self.stream.set_format(word(header, "format"), word(header, "arch"))

    def dictionary(self, end: str = "") -> Dictionary:
        """The entries up to the mark `end`, or to the end of the file."""
        found: Dictionary = {}
        with reading(self.path, KIND):
            self._read_into([found], self.stream, end)
        return found

    def _read_into(self, scopes: list[Dictionary], stream: FoamStream, end: str) -> None:
        while (key := stream.key()) != end:
            if key in ("", "{", "}", "(", ")"):
                raise stream.unexpected(key, "a key" if key else quoted(end))
            if key.startswith("#"):
                self._obey(key, scopes, stream)
            elif key.startswith("$"):
                if stream.peek() == "{" or not isinstance(named := _looked_up(key, scopes), dict):
                    raise DataError(f"{stream.path}: the macro {key} names no dictionary. {EXPAND}")
                self._merge(scopes[-1], named)
            elif key != ";" and stream.peek() == "{":
                stream.word()
                if not isinstance(inner := scopes[-1].get(key), dict):
                    inner = scopes[-1][key] = {}
                self._read_into([*scopes, inner], stream, "}")
            elif key != ";":
                scopes[-1][key] = self._tokens(scopes, stream)

    def _tokens(self, scopes: list[Dictionary], stream: FoamStream) -> Tokens:
        """An entry's tokens. A macro that names nothing stays, and is refused if the entry is needed."""
        tokens: Tokens = []
        depth = 0
        while (token := stream.word()) != ";" or depth:
            depth += (token == "{") - (token == "}")
            if not token or depth < 0:
                raise stream.unexpected(token, '";"')
            if token in _LISTS:
                tokens.append(stream.list_of(_LISTS[token]))
            elif token.startswith("$") and isinstance(named := _looked_up(token, scopes), list):
                self._count_copies(len(named))
                tokens += named
            else:
                tokens.append(token)
        return tokens

    def _merge(self, target: Dictionary, entries: Dictionary) -> None:
        self._count_copies(len(entries))
        for key, entry in list(entries.items()):
            if isinstance(entry, dict):
                if not isinstance(inner := target.get(key), dict):
                    inner = target[key] = {}
                self._merge(inner, entry)
            else:
                target[key] = entry

    def _count_copies(self, count: int) -> None:
        self._copied += count
        if self._copied > _MOST_COPIED:
            raise DataError(f"{self.path}: its macros give over {_MOST_COPIED:,} words. Simplify them.")

    def _obey(self, directive: str, scopes: list[Dictionary], stream: FoamStream) -> None:
        argument = stream.word()
        if directive in _INCLUDES:
            self._include(argument.strip('"'), scopes, stream, required=directive == "#include")
        elif (directive, argument) == ("#includeEtc", '"caseDicts/setConstraintTypes"'):
            self._merge(scopes[-1], {kind: {"type": [kind]} for kind in CONSTRAINTS})
        elif directive == "#remove":
            names = stream.text_until(b")").decode().split() if argument == "(" else [argument]
            for key in [key for key in scopes[-1] if any(matches(self.path, name, key) for name in names)]:
                del scopes[-1][key]
        elif (directive, argument) != ("#inputMode", "merge"):
            raise DataError(f"{stream.path}: only OpenFOAM can carry out {directive} {argument}. {EXPAND}")

    def _include(self, name: str, scopes: list[Dictionary], stream: FoamStream, required: bool) -> None:
        in_case = re.match(r"(?:<case>|\$FOAM_CASE|\$\{FOAM_CASE\}|<(constant|system)>)/(.*)", name)
        path = self._case / (in_case[1] or "") / in_case[2] if in_case else stream.path.parent / name
        if found := existing(Path(os.path.normpath(path))):
            self.included.append(found)
            if len(self.included) > _MOST_INCLUDED:
                raise DataError(f"{self.path}: includes over {_MOST_INCLUDED} files, or itself. {EXPAND}")
            if found.stat().st_size:
                self._read_into(scopes, FoamStream(found), "")
        elif required or "$" in (in_case[2] if in_case else name):
            raise DataError(f"{stream.path}: includes {quoted(name)}, which is missing. Copy that too.")


def words(entries: Dictionary, key: str) -> list[str]:
    """The words of an entry, without quotes and brackets."""
    tokens = entry if isinstance(entry := entries.get(key), list) else []
    return [token.strip('"') for token in tokens if isinstance(token, str) and token not in "()"]


def word(entries: Dictionary, key: str) -> str:
    return " ".join(words(entries, key))


def matches(path: Path, key: str, name: str) -> bool:
    """Whether a dictionary's key fits a name. A key in quotes is a regular expression."""
    if not key.startswith('"'):
        return key == name
    if "[:" in key:
        raise DataError(f"{path}: the pattern {key} has a POSIX class. Write it as a range, such as [0-9].")
    with reading(path, KIND):
        return re.fullmatch(key[1:-1], name) is not None


def _looked_up(macro: str, scopes: list[Dictionary]) -> Tokens | Dictionary | None:
    """A macro's value. A name is looked for outwards; a path may start at the top, or some levels up."""
    name = macro[1:].strip("{}")
    if name.startswith((":", "^", "!", "/")):
        name, scopes = name[1:], scopes[:1]
    while name.startswith(".."):
        name, scopes = name[3:] if name.startswith("../") else name[1:], scopes[:-1]
    for path in ([name], re.split(r"[./]", name.lstrip("."))):
        for scope in reversed(scopes):
            found: Tokens | Dictionary | None = scope
            for part in path:
                found = found.get(part) if isinstance(found, dict) else None
            if found is not None:
                return found
    return None
