"""The one notion of what a value holds: the members of mappings, lists, tuples and dataclasses."""

import copy
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

# The classes whose values have no members and cannot be changed.
SCALARS = frozenset({int, float, bool, str, bytes, type(None)})


def members_of(value: object) -> dict[Any, Any] | None:
    """By key, position or field. None for a value that is no container."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value)]
        return {name: getattr(value, name) for name in names if hasattr(value, name)}
    return None


def map_members(value: Any, change: Callable[[Any], Any]) -> Any:
    """A container of the same class with each member changed. Any other value is returned as it is."""
    if (members := members_of(value)) is None:
        return value
    changed, cls = {key: change(each) for key, each in members.items()}, type(value)
    if isinstance(value, list | tuple):
        return getattr(value, "_make", cls)(list(changed.values()))
    if isinstance(value, Mapping) and not isinstance(value, dict):
        return cls(changed)
    # Not through the constructor, which may convert its arguments or leave fields out.
    twin = copy.copy(value)
    if isinstance(twin, dict):
        twin.update(changed)
    else:
        for name, each in changed.items():
            object.__setattr__(twin, name, each)
    return twin


def map_nested(value: Any, applies: Callable[[Any], bool], change: Callable[[Any], Any]) -> Any:
    """A copy of nested containers, in which each value that `change` applies to is changed."""
    if applies(value):
        return change(value)
    return map_members(value, lambda member: map_nested(member, applies, change))
