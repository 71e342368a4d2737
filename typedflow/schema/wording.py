"""Phrases that every error message builds on."""

import difflib
import json
from collections.abc import Collection, Iterable

_MOST_LISTED = 20


def quoted(name: object) -> str:
    """A key or name in double quotes, on one line whatever it holds."""
    return json.dumps(name, ensure_ascii=False) if isinstance(name, str) else repr(name)


def listed(names: Iterable[object]) -> str:
    shown = [quoted(name) for name in names]
    if len(shown) > _MOST_LISTED:
        shown[_MOST_LISTED:] = [f"and {len(shown) - _MOST_LISTED} more"]
    return ", ".join(shown) or "none"


def counted(count: int, noun: str, plural_ending: str = "s") -> str:
    return f"{count} {noun}{plural_ending * (count != 1)}"


def nearest(name: object, candidates: Iterable[object]) -> str | None:
    """The candidate of which `name` is most likely a misspelling, if any is near."""
    found = difflib.get_close_matches(str(name), [str(each) for each in candidates], n=1, cutoff=0.7)
    return found[0] if found else None


def nearest_or_choices(name: object, choices: Collection[object]) -> str:
    """As `did_you_mean`; where no choice is near, a sentence that lists them."""
    return did_you_mean(name, choices) or (f" Choose from {listed(choices)}." if choices else "")


def did_you_mean(name: object, candidates: Iterable[object]) -> str:
    """A sentence, with a leading space, that suggests the nearest candidate; empty if none is near."""
    meant = nearest(name, candidates)
    return "" if meant is None else f" Did you mean {quoted(meant)}?"
