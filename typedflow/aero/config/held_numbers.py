"""The plain numbers that a user's step holds, such as a reference value that it has read from a file."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from numbers import Real
from types import SimpleNamespace

from pydantic import BaseModel

from typedflow.core.stage import Stage, configuration
from typedflow.data.stamps import Stamp, stamp_of


def held_numbers(author: object) -> dict[str, Stamp]:
    """For each attribute, a stamp of its numbers, rounded since a last digit may differ between machines."""
    held = configuration(author) if hasattr(author, "__dict__") else {}
    digits = {key: [*_digits(value, {id(author)})] for key, value in held.items()}
    return {key: stamp_of(each) for key, each in digits.items() if each}


def _digits(value: object, seen: set[int]) -> Iterator[str]:
    """Each number under its name. Containers may hold each other, so `seen` has those that were entered."""
    waiting = [("", value)]
    while waiting:
        name, value = waiting.pop()
        if isinstance(value, Real):
            with suppress(OverflowError):
                yield f"{name} {float(value):.7g}"
        elif id(value) not in seen:
            seen.add(id(value))
            waiting += _members(value)


def _members(value: object) -> list[tuple[str, object]]:
    is_record = is_dataclass(value) or isinstance(value, Stage | BaseModel | SimpleNamespace)
    if is_record and hasattr(value, "__dict__"):
        value = configuration(value)
    if isinstance(value, dict):
        # The text of any other kind of key may hold a memory address, which differs from run to run.
        named = ((str(key) if isinstance(key, str | Real) else "", each) for key, each in value.items())
        return sorted(named, key=lambda pair: pair[0])
    return [("", each) for each in value] if isinstance(value, list | tuple) else []
