"""Numbers: what counts as a whole one in an argument or a config, and how fine float32 is."""

from contextlib import suppress
from typing import SupportsFloat

from typedflow.schema.errors import ConfigError

# The gap between 1 and the next float32.
FLOAT32_EPSILON = 2.0**-23


def plain(value: object) -> object:
    """A Python number for a NumPy scalar or a one-element tensor, which print and compare differently."""
    if type(value) is int or not hasattr(value, "item"):
        return value
    return value.item() if all(size == 1 for size in getattr(value, "shape", ())) else value


def as_whole_number(given: object, *, written: bool = False) -> int | None:
    """An integer of any class as an int, and else None. In a config, `written` takes 1e6 and "16" too."""
    value = plain(given)
    if isinstance(value, int):
        return None if isinstance(value, bool) else int(value)
    if written and isinstance(value, str):
        with suppress(ValueError):
            return int(value)
    if written and isinstance(value, str | SupportsFloat):
        with suppress(ValueError, TypeError):
            return int(number) if (number := float(value)).is_integer() else None
    return None


def whole_number(name: str, given: object, least: int | None = 0) -> int:
    """The argument `name` as an int, or a ConfigError."""
    value = as_whole_number(given)
    if value is None:
        raise ConfigError(f"{name} must be a whole number, not {given!r}.")
    if least is not None and value < least:
        raise ConfigError(f"{name} must be {least} or more, not {value}.")
    return value
