"""Finding cases by pattern, by name and by number."""

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property

# Such as ".vtp" and ".cas.h5", but not the ".5" of "aoa_2.5".
_SUFFIXES = re.compile(r"(\.[A-Za-z][A-Za-z0-9]{0,5})+$")
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
# The word before a number, what stands between the two, and the digits.
_NUMBER_IN_NAME = re.compile(r"([A-Za-z]*)([^A-Za-z0-9/]*)([0-9]+(?:\.[0-9]+)?)")
_BARE_DASH = re.compile("[A-Za-z]-[0-9]")
_WORD_WITH_NUMBER = re.compile(r"[A-Za-z]+[0-9]+(?:\.[0-9]+)?")


class CaseNames:
    """The names of a data set's cases, and the `keys` of the table or the lists that refer to them."""

    def __init__(self, names: Sequence[str], keys: Iterable[str] = ()) -> None:
        self.names = names
        self._has_negative_keys = any(_number_of(key).startswith("-") for key in keys)
        self._below: dict[str, list[str]] = {}
        for name in names:
            parts = name.split("/")
            for depth in range(len(parts)):
                self._below.setdefault("/".join(parts[: depth + 1]), []).append(name)

    def matching(self, pattern: str) -> list[str]:
        """A pattern also takes in the cases below a folder that it matches, and a file without its suffix."""
        if pattern in self._below:
            return self._below[pattern]
        found = self._by_stem.get(pattern, [])
        if not set(pattern).isdisjoint("*?["):
            paths = [each for each in self._below if each.count("/") == pattern.count("/")]
            found = [each for each in paths if fnmatchcase(each, pattern)] or found
            found = found or [each for each in paths if fnmatchcase(without_suffix(each), pattern)]
        return [name for path in found for name in self._below[path]]

    def named(self, key: str) -> list[str]:
        """The cases that a key in a table may mean: by name, or else by the one number in it."""
        for names in self._by_name:
            if found := names.get(cleaned(key)):
                return found
        holders = self._by_number.get(_number_of(key), {})
        return [name for name, is_only_number in holders.items() if is_only_number]

    def readings(self, entry: str) -> list[str]:
        """The cases and folders that an entry of a list may mean. A folder ends in a slash."""
        key, number = cleaned(entry), _number_of(entry)
        whole, stems, _ = self._by_name
        if found := whole.get(key) or stems.get(key):
            return found
        if key in self._below and (not number or entry.rstrip().endswith(("/", "\\"))):
            return [f"{key}/"]
        if not number:
            paths = self._by_last_part.get(key, [])
            return [path if path in whole else f"{path}/" for path in paths]
        holders = self._by_number.get(number, {})
        found = [each for name in holders for each in self._numbered_parts(name, number)]
        if len(found) == 1 and found[0] in whole and found != self.named(entry):
            return []
        return list(dict.fromkeys(found))

    def below(self, path: str) -> list[str]:
        """The cases of one of the `readings`."""
        return self._below[path[:-1]] if path.endswith("/") else [path]

    def may_lack_sign(self, key: str, case: str) -> bool:
        """Whether a key such as 4 fits a case such as "aoa-4" only if the dash is no minus sign."""
        number = _number_of(key)
        holders = [self._by_number.get(each, {}) for each in (number, f"-{number}")]
        return self._has_negative_keys and all(case in each for each in holders)

    def holding(self, key: str) -> list[str]:
        """The cases that have a key's number among others, or after a dash that was taken for a sign."""
        number = _number_of(key)
        signed = {} if self._has_negative_keys else self._by_number.get(f"-{number}", {})
        return [*self._by_number.get(number, {}), *filter(_BARE_DASH.search, signed)]

    def numbers(self, text: str, negative_in_doubt: bool = False) -> Iterator[str]:
        """The dash of "aoa_-4" is a sign. So is that of "aoa-4" beside "aoa4", but not beside "aoa--4"."""
        for found in _NUMBER_IN_NAME.finditer(text):
            word, gap, digits = found.groups()
            is_negative = gap.endswith("-")
            if gap == "-" and text[: found.start(2)][-1:].isalnum():
                gaps = self._gaps.get(word, set()) if word else set()
                is_sign = any(not each.endswith("-") for each in gaps) and "-" in gaps
                is_negative = "--" not in gaps and (is_sign or negative_in_doubt)
            yield _plain("-" * is_negative + digits)

    def _own_numbers(self, path: str, negative_in_doubt: bool) -> set[str]:
        """Those that are no part of the name that all cases share."""
        common = self._common_words
        own = _WORD_WITH_NUMBER.sub(lambda word: "x" if word[0] in common else word[0], without_suffix(path))
        return set(self.numbers(own, negative_in_doubt))

    def _numbered_parts(self, name: str, number: str) -> list[str]:
        """What a number in a case's path may stand for: a folder that has it, the case itself, or both."""

        def has_only_it(path: str) -> bool:
            return any({number} == self._own_numbers(path, sign) for sign in (False, self._has_negative_keys))

        folders = (name[:at] for at, char in enumerate(name) if char == "/")
        if (folder := next(filter(has_only_it, folders), None)) is None:
            return [name]
        is_ambiguous = has_only_it(name.rpartition("/")[2]) and self._below[folder] != [name]
        return [f"{folder}/", *[name] * is_ambiguous]

    @cached_property
    def _gaps(self) -> dict[str, set[str]]:
        """What the names put between each word and the number after it."""
        gaps: dict[str, set[str]] = {}
        for name in self.names:
            for word, gap, _ in _NUMBER_IN_NAME.findall(name):
                gaps.setdefault(word, set()).add(gap)
        return gaps

    @cached_property
    def _common_words(self) -> set[str]:
        """A word that all cases share, such as "naca0012", is part of their common name."""
        words = [set(_WORD_WITH_NUMBER.findall(without_suffix(name))) for name in self.names]
        return set.intersection(*words) if words else set()

    @cached_property
    def _by_name(self) -> list[dict[str, list[str]]]:
        """The cases by their whole names, by those without a suffix, and by the parts of their paths."""
        by_name: list[dict[str, list[str]]] = [{}, {}, {}]
        for name in self.names:
            stem = without_suffix(name)
            *folders, last = stem.split("/")
            parts = {name.rpartition("/")[2], last, *(each for each in folders if not _number_of(each))}
            for names, forms in zip(by_name, ({name}, {stem}, parts), strict=True):
                for form in forms:
                    names.setdefault(form, []).append(name)
        return by_name

    @cached_property
    def _by_number(self) -> dict[str, dict[str, bool]]:
        """The cases that have each number, and whether it is their only one."""
        by_number: dict[str, dict[str, bool]] = {}
        for name in self.names:
            for negative_in_doubt in {False, self._has_negative_keys}:
                numbers = self._own_numbers(name, negative_in_doubt)
                numbers = numbers or set(self.numbers(without_suffix(name), negative_in_doubt))
                for number in numbers:
                    by_number.setdefault(number, {})[name] = len(numbers) == 1
        return by_number

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for path in self._below:
            paths.setdefault(without_suffix(path), []).append(path)
        return paths

    @cached_property
    def _by_last_part(self) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for path in self._below:
            last = path.rpartition("/")[2]
            for form in {last, without_suffix(last)}:
                paths.setdefault(form, []).append(path)
        return paths


def natural_order(names: Iterable[str]) -> list[str]:
    def key(name: str) -> tuple[list[str | int], str]:
        return [int(part) if at % 2 else part for at, part in enumerate(re.split("([0-9]+)", name))], name

    return sorted(names, key=key)


def top_folder(name: str) -> str:
    return name.partition("/")[0]


def without_suffix(name: str) -> str:
    return _SUFFIXES.sub("", name)


def cleaned(key: str) -> str:
    return key.strip().replace("\\", "/").removeprefix("./").rstrip("/")


def _number_of(key: str) -> str:
    """Empty for a key that is no number."""
    key = cleaned(key).replace("\N{MINUS SIGN}", "-")
    return _plain(key) if _NUMBER.fullmatch(key) else ""


def _plain(number: str) -> str:
    """One spelling for 7, 007 and a spreadsheet's 7.0."""
    whole, _, decimals = number.partition(".")
    digits = f"{whole.lstrip('-0')}.{decimals.rstrip('0')}"
    return f"-{digits}" if whole.startswith("-") and digits != "." else digits
