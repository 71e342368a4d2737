"""The entries of a DAG's dict, and the rules for their form."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias

from typedflow.schema.edges import INPUT, Slot
from typedflow.schema.errors import (
    InvalidDAGException,
    InvalidDictionaryOutput,
    UnknownPortError,
    WiringError,
)
from typedflow.schema.nodes import Schema
from typedflow.schema.wording import did_you_mean, listed, quoted


@dataclass(frozen=True)
class Entry:
    """`Input(...)`."""

    schema: Schema


@dataclass(frozen=True)
class Exit:
    """`Output(...)`."""

    name: str | None


@dataclass(frozen=True)
class Port:
    """`stage["name"]`."""

    slot: Slot
    key: str


@dataclass(frozen=True)
class Stray:
    """Something that has no place in a DAG."""

    description: str


Stream: TypeAlias = Slot | Port | Entry
Part: TypeAlias = Stream | Exit | Stray
Feed: TypeAlias = Stream | dict[str, Stream]


@dataclass(frozen=True)
class Wire:
    destination: Part
    dependency: Part | Mapping[str, Part]


@contextmanager
def blaming(position: int) -> Iterator[None]:
    """Mark an error with the position of the guilty entry."""
    try:
        yield
    except WiringError as error:
        error.wire = position
        raise


def name_of(part: Part | Mapping[str, Part]) -> str:
    match part:
        case Slot():
            return part.name
        case Port():
            return f"{part.slot.name}[{quoted(part.key)}]"
        case Entry():
            return INPUT
        case Exit():
            return "Output()" if part.name is None else f"Output({quoted(part.name)})"
        case Stray():
            return part.description
    return "{" + ", ".join(f"{quoted(key)}: {name_of(each)}" for key, each in part.items()) + "}"


def require_port(stage: str, ports: Sequence[str] | None, key: object) -> None:
    if ports is None:
        raise UnknownPortError(
            f"{stage} has no named outputs, so it has no {quoted(key)}. Use the stage itself."
        )
    if key not in ports:
        hint = did_you_mean(key, sorted(ports))
        raise UnknownPortError(
            f"{stage} has no output {quoted(key)}. Its outputs are {listed(sorted(ports))}.{hint}"
        )


def require_output_form(wire: Wire) -> None:
    dependency = wire.dependency
    if not isinstance(wire.destination, Exit) or isinstance(dependency, Stray | Exit):
        return
    where = f"{name_of(dependency)} -> {name_of(wire.destination)}"
    several = isinstance(dependency, Mapping) or _has_ports(dependency)
    if several and wire.destination.name is not None:
        raise InvalidDictionaryOutput(
            f"{where}: named streams bring their own names. Write Output() without one."
        )
    if not several and wire.destination.name is None:
        raise InvalidDictionaryOutput(f'{where}: a single stream needs a name. Write Output("name").')


def read_wire(wire: Wire) -> tuple[Slot | Exit, Feed]:
    """The destination and its streams; a stage with named outputs stands for all its ports."""
    destination, dependency = wire.destination, wire.dependency
    if not isinstance(destination, Slot | Exit):
        raise InvalidDAGException(
            f"{name_of(destination)} cannot be a destination. A key must be a stage or an Output."
        )

    def stream(part: Part) -> Stream:
        if isinstance(part, Slot | Port | Entry) and not _has_ports(part):
            return part
        fix = 'Pick one of its outputs, as in stage["name"].' if _has_ports(part) else _SOURCES
        raise InvalidDAGException(f"{name_of(part)} cannot feed {name_of(destination)}. {fix}")

    if isinstance(dependency, Mapping):
        if not dependency:
            raise InvalidDAGException(f"An empty dict cannot feed {name_of(destination)}. {_SOURCES}")
        return destination, {key: stream(part) for key, part in dependency.items()}
    if isinstance(dependency, Slot) and dependency.contract.ports is not None:
        return destination, {key: Port(dependency, key) for key in dependency.contract.ports}
    return destination, stream(dependency)


_SOURCES = 'A dependency is a stage, stage["name"], an Input, or a dict from strings to these.'


def _has_ports(part: Part) -> bool:
    return isinstance(part, Slot) and part.contract.ports is not None


def sources_of(feed: Feed) -> list[Stream]:
    return list(feed.values()) if isinstance(feed, dict) else [feed]


def slots_of(feed: Feed) -> list[Slot]:
    slots = (each.slot if isinstance(each, Port) else each for each in sources_of(feed))
    return list(dict.fromkeys(slot for slot in slots if isinstance(slot, Slot)))
