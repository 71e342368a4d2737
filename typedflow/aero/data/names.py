"""Finding cases by pattern, by name and by number."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import zip_longest

# Such as ".vtp" and ".cas.h5", but not the ".5" of "aoa_2.5".
_SUFFIXES = re.compile(r"(\.[A-Za-z][A-Za-z0-9]{0,5})+$")
# The dash of "aoa_-2" is a sign, and that of "run-2" is not.
_NUMBER = re.compile(r"(?:(?<![A-Za-z0-9])-)?[0-9]+(?:\.[0-9]+)?")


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
        by_name: list[dict[str, list[str]]] = [{}, {}, {}, {}]
        by_number: dict[str, list[str]] = {}
        numbers = {name: [*map(_plain, _NUMBER.findall(_stem(name)))] for name in self.names}
        # A number that all cases share, as in "naca0012_7", is part of their common name.
        shared = [len(set(column)) == 1 for column in zip(*numbers.values(), strict=False)]
        for name, found in numbers.items():
            forms = name, _SUFFIXES.sub("", name), name.rpartition("/")[2], _stem(name)
            for names, form in zip(by_name, forms, strict=True):
                names.setdefault(form, []).append(name)
            own = [each for each, common in zip_longest(found, shared) if not common] or found[-1:]
            if len(own) == 1:
                by_number.setdefault(own[0], []).append(name)
        return by_name, by_number


def natural_order(names: Iterable[str]) -> list[str]:
    def key(name: str) -> tuple[list[str | int], str]:
        return [int(part) if at % 2 else part for at, part in enumerate(re.split("([0-9]+)", name))], name

    return sorted(names, key=key)


def _stem(name: str) -> str:
    """The last part of the name that has a number, for cases such as "run_1/boundary.vtp"."""
    parts = _SUFFIXES.sub("", name).split("/")
    return next((part for part in reversed(parts) if _NUMBER.search(part)), parts[-1])


def _plain(number: str) -> str:
    """One spelling for 7, 007 and a spreadsheet's 7.0."""
    whole, _, decimals = number.partition(".")
    return f"{'-' * whole.startswith('-')}{whole.lstrip('-0')}.{decimals.rstrip('0')}"
