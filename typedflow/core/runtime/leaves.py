"""The arrays and numbers in a value, by key, without reading what is still in its file."""

from collections import UserDict, deque
from collections.abc import Callable, Container, Iterator
from typing import Any, TypeAlias

from typedflow.core.runtime.lazy import LazyRecord, peek
from typedflow.schema.nodes import MAX_NESTING
from typedflow.schema.wording import quoted
from typedflow.support.nested import SCALARS, map_members, members_of

# The way to a leaf through records and tuples. The elements of a list, such as a batch's samples, share one.
Key: TypeAlias = tuple[object, ...]

# A longer tuple is data, like a list.
_MOST_FIELDS = 8


def leaves_of(value: object, unopened: Container[int] = ()) -> dict[Key, list[Any]]:
    """The leaves under each key. A container whose id is in `unopened` counts as a leaf."""
    leaves: dict[Key, list[Any]] = {}
    for key, found in _walk(value, (), (), unopened):
        leaves.setdefault(key, []).extend(found)
    return leaves


def containers_beyond(value: object, most_members: int) -> dict[int, Any]:
    """By id, the containers to leave unopened so that a walk meets no more members. Outer ones come first."""
    unopened: dict[int, Any] = {}
    waiting = deque([value])
    while waiting:
        each = waiting.popleft()
        if isinstance(each, list | tuple | dict | UserDict) and len(each) > most_members:
            unopened[id(each)] = each
        elif type(each) not in SCALARS and (members := _members(each)):
            most_members -= len(members)
            if most_members < 0:
                unopened[id(each)] = each
            else:
                waiting += members.values()
    return unopened


def _walk(
    value: Any, key: Key, around: tuple[int, ...], unopened: Container[int]
) -> Iterator[tuple[Key, list[Any]]]:
    is_flat = (
        type(value) in SCALARS or id(value) in around or id(value) in unopened or len(around) >= MAX_NESTING
    )
    if not is_flat and _is_list_of_scalars(value):
        yield key, value
        return
    if is_flat or not (members := _members(value)):
        yield key, [value]
        return
    around = (*around, id(value))
    names = getattr(value, "_fields", None) if isinstance(value, tuple) else None
    shares_key = isinstance(value, list) or (isinstance(value, tuple) and len(value) > _MOST_FIELDS)
    for name, member in zip(names or members, members.values(), strict=True):
        yield from _walk(member, key if shares_key and not names else (*key, name), around, unopened)


def _is_list_of_scalars(value: object) -> bool:
    """Such a list, of tokens for example, may be too long to visit element by element."""
    return type(value) is list and bool(value) and SCALARS.issuperset(map(type, value))


def _members(value: Any) -> dict[Any, Any] | None:
    if type(value) is LazyRecord:
        return {key: peek(value, key) for key in value}
    # Any other mapping may read a file on each access.
    return (
        None if hasattr(type(value), "keys") and not isinstance(value, dict | UserDict) else members_of(value)
    )


def with_leaves(value: Any, change: Callable[[Any], Any], done: dict[int, Any] | None = None) -> Any:
    """New containers around the changed leaves. What stands at two places is changed once."""
    done = {} if done is None else done
    if type(value) in SCALARS:
        return value
    if id(value) in done:
        return done[id(value)]
    # A container that holds itself keeps the original there.
    done[id(value)] = value
    if _is_list_of_scalars(value):
        twin = value.copy()
    elif (members := _members(value)) is None:
        twin = change(value)
    elif type(value) is LazyRecord:
        twin = LazyRecord({key: with_leaves(each, change, done) for key, each in members.items()})
    else:
        twin = map_members(value, lambda each: with_leaves(each, change, done))
    done[id(value)] = twin
    return twin


def dotted(key: Key) -> str:
    return ".".join(map(str, key))


def show_key(key: Key) -> str:
    """A key as a message names it."""
    return quoted(dotted(key)) if key else "the value"
