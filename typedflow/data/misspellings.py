"""Telling an entry that misspells a case from one whose case is absent."""

import re
from collections import Counter
from collections.abc import Collection, Iterator

from typedflow.data.names import CaseNames, cleaned, without_suffix

_LETTERS = re.compile(r"[^\W\d_]+")
# Shorter words that differ in a letter, as in "wing_a" and "wing_b", tell cases apart.
_SHORTEST_MISTYPED = 3

# A name's letters and numbers, without letter case, separators, leading zeros and suffix.
_Spelling = tuple[str, tuple[str, ...]]


class Misspellings:
    """Finds those of `suspects`, which are among `cases`, that entries misspell."""

    def __init__(self, cases: CaseNames, suspects: Collection[str]) -> None:
        self._cases = cases
        self._stems = {without_suffix(name): name for name in suspects}
        self._paths: dict[_Spelling, str] = {}
        self._parts: dict[_Spelling, str] = {}
        self._near: dict[_Spelling, str] = {}
        self._letters = {self._spelling(form)[0] for name in cases.names for form in _forms(name)}
        for name in suspects:
            for path in _paths(name):
                self._paths.setdefault(self._spelling(path), name)
            for form in _forms(name):
                self._parts.setdefault(self._spelling(form), name)
                self._near |= dict.fromkeys(self._near_spellings(form), name)

    def among(self, absent: Collection[str], others_fit: bool) -> Iterator[tuple[str, str]]:
        """Each entry that plainly means a suspect, with that case. `others_fit` if its list found any."""
        uses = Counter(self._spelling(entry)[0] for entry in absent)
        for entry in absent:
            letters, parts = self._spelling(entry)[0], cleaned(entry).split("/")
            found = [
                *(self._stems.get(without_suffix(name)) for name in self._cases.holding(entry)),
                self._parts.get(self._spelling(entry)),
                *(self._paths.get(self._spelling("/".join(parts[at:]))) for at in range(1, len(parts))),
                *(self._stems.get(without_suffix(piece)) for piece in (*parts, *entry.split())),
            ]
            # Letters that a case has, or several entries of a sound list, name a family of cases.
            if letters not in self._letters and (uses[letters] == 1 or not others_fit):
                found += map(self._near.get, self._near_spellings(entry))
            if case := next(filter(None, found), None):
                yield entry, case

    def _spelling(self, name: str) -> _Spelling:
        return "".join(_words(name)), tuple(self._cases.numbers(without_suffix(cleaned(name))))

    def _near_spellings(self, name: str) -> Iterator[_Spelling]:
        """Two names that differ in one letter, or in the order of two, have one of these in common."""
        (letters, numbers), start = self._spelling(name), 0
        yield letters, numbers
        for word in _words(name):
            for at in range(start, start + len(word)) if len(word) >= _SHORTEST_MISTYPED else ():
                yield letters[:at] + letters[at + 1 :], numbers
            start += len(word)


def _words(name: str) -> list[str]:
    return _LETTERS.findall(without_suffix(cleaned(name)).lower())


def _paths(name: str) -> list[str]:
    """The case's folders from the top, and the case."""
    return [name[:at] for at, char in enumerate(f"{name}/") if char == "/"]


def _forms(name: str) -> set[str]:
    return {*_paths(name), *name.split("/")}
