"""The plain numbers that a user's step holds, such as a reference value that it has read from a file."""

from collections.abc import Iterator
from contextlib import suppress
from numbers import Real

from typedflow.core.stage import Stage, configuration
from typedflow.data.stamps import Stamp, stamp_of


def held_numbers(author: object) -> dict[str, Stamp]:
    """By attribute. They are rounded, as a last digit may differ between machines."""
    held = configuration(author) if hasattr(author, "__dict__") else {}
    digits = {key: [*_digits(value, {id(author)})] for key, value in held.items()}
    return {key: stamp_of(each) for key, each in digits.items() if each}


def _digits(value: object, seen: set[int]) -> Iterator[str]:
    """Containers may hold each other, so `seen` has the ids of those that were entered."""
    waiting = [value]
    while waiting:
        if isinstance(value := waiting.pop(), Real):
            with suppress(OverflowError):
                yield f"{float(value):.7g}"
        elif isinstance(value, Stage | dict | list | tuple) and id(value) not in seen:
            seen.add(id(value))
            members = configuration(value) if isinstance(value, Stage) else value
            waiting += members.values() if isinstance(members, dict) else members
