"""Finding cases by pattern, by name and by number."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cached_property

# Such as ".vtp" and ".cas.h5", but not the ".5" of "aoa_2.5".
_SUFFIXES = re.compile(r"(\.[A-Za-z][A-Za-z0-9]{0,5})+$")
# The dash of "aoa_-2" is a sign, and that of "run-2" is not.
_NUMBER = re.compile(r"(?:(?<![A-Za-z0-9])-)?[0-9]+(?:\.[0-9]+)?")
_WORD_WITH_NUMBER = re.compile(r"[A-Za-z]+[0-9]+(?:\.[0-9]+)?")


class CaseNames:
    """The names of a data set's cases."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._below: dict[str, list[str]] = {}
        for name in names:
            parts = name.split("/")
            for depth in range(len(parts)):
                self._below.setdefault("/".join(parts[: depth + 1]), []).append(name)

    def matching(self, pattern: str) -> list[str]:
        """A pattern also takes in the cases below a folder that it matches, and a file without its suffix."""
        if pattern in self._below:
            return self._below[pattern]
        depth = pattern.count("/")
        paths = [each for each in self._below if each.count("/") == depth]
        found = [each for each in paths if fnmatchcase(each, pattern)]
        found = found or [each for each in paths if fnmatchcase(_SUFFIXES.sub("", each), pattern)]
        return [name for path in found for name in self._below[path]]

    def named(self, key: str) -> list[str]:
        """The cases that a key in a table or a list may mean: by name, or else by the number in it."""
        key = key.strip().replace("\\", "/").removeprefix("./").rstrip("/")
        by_name, by_number = self._keys
        for names in by_name:
            if key in names:
                return names[key]
        return by_number.get(_plain(key), []) if _NUMBER.fullmatch(key) else []

    @cached_property
    def _keys(self) -> tuple[list[dict[str, list[str]]], dict[str, list[str]]]:
        by_name: list[dict[str, list[str]]] = [{}, {}, {}]
        by_number: dict[str, list[str]] = {}
        stems = {name: _SUFFIXES.sub("", name) for name in self.names}
        # A word that all cases share, such as "naca0012", is part of their common name.
        words = [set(_WORD_WITH_NUMBER.findall(stem)) for stem in stems.values()]
        common = set.intersection(*words) if words else set()
        for name, stem in stems.items():
            *folders, last = stem.split("/")
            parts = {
                name.rpartition("/")[2],
                last,
                *(each for each in folders if not _NUMBER.fullmatch(each)),
            }
            for names, forms in zip(by_name, ({name}, {stem}, parts), strict=True):
                for form in forms:
                    names.setdefault(form, []).append(name)
            own = _WORD_WITH_NUMBER.sub(lambda word: "_" if word[0] in common else word[0], stem)
            numbers = set(map(_plain, _NUMBER.findall(own) or _NUMBER.findall(stem)))
            if len(numbers) == 1:
                by_number.setdefault(numbers.pop(), []).append(name)
        return by_name, by_number


def natural_order(names: Iterable[str]) -> list[str]:
    def key(name: str) -> tuple[list[str | int], str]:
        return [int(part) if at % 2 else part for at, part in enumerate(re.split("([0-9]+)", name))], name

    return sorted(names, key=key)


def _plain(number: str) -> str:
    """One spelling for 7, 007 and a spreadsheet's 7.0."""
    whole, _, decimals = number.partition(".")
    return f"{'-' * whole.startswith('-')}{whole.lstrip('-0')}.{decimals.rstrip('0')}"
