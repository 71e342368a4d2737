"""The state of one call: what belongs to it rather than to the stages, which threads may share."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from typedflow.schema.errors import CheckError

if TYPE_CHECKING:
    import numpy as np

    from typedflow.core.modes import Modes
    from typedflow.core.nodes import Node
    from typedflow.core.statistics import Timing

Failure = TypeVar("Failure", bound=BaseException)

# A stage at work, its item, and that item's place in the stream that feeds the stage.
Frame: TypeAlias = "tuple[Node, Any, int]"
# What entered the pipeline, its position, and the origin of the batch if it is one of its samples.
Origin: TypeAlias = "tuple[Any, int, Origin | None]"


@dataclass
class Scratch:
    """What only some calls need."""

    root_key: int | None = None
    generators: dict[int, tuple[Frame, np.random.Generator]] = field(default_factory=dict)
    direct_calls: dict[tuple[int, Node], tuple[Frame, int]] = field(default_factory=dict)
    finite: dict[int, tuple[object, int | None]] = field(default_factory=dict)
    timings: dict[str, Timing] = field(default_factory=dict)


class Call:
    __slots__ = ("frames", "modes", "origin", "spare")

    def __init__(self) -> None:
        self.frames: list[Frame] = []
        self.origin: Origin = NO_ORIGIN
        self.modes: Modes | None = None
        self.spare: Scratch | None = None

    @property
    def scratch(self) -> Scratch:
        if self.spare is None:
            self.spare = Scratch()
        return self.spare

    @property
    def debug(self) -> bool:
        return self.modes is not None and self.modes.debug

    def named_frames(self) -> list[Frame]:
        """The frames that make up the stage's path, which starts inside the outermost stage."""
        return self.frames[1:] or self.frames

    def path(self) -> str:
        return "/".join(node.name for node, _, _ in self.named_frames())

    def indices(self) -> tuple[object, ...]:
        """The `index` of the sample at work, or those of a batch."""
        return indices_of(self.origin[0]) or (indices_of(self.frames[-1][1]) if self.frames else ())

    def where(self) -> str:
        """The stage and the item, for a message."""
        indices = self.indices()
        _, position, batch = self.origin
        if len(indices) == 1:
            return f"{self.path()}, on the sample with index {indices[0]}"
        if indices:
            return f"{self.path()}, on the samples with indices {', '.join(map(str, indices))}"
        return f"{self.path()}, on " + (f"sample {position} of the batch" if batch else f"item {position}")

    def located(self, error: Failure) -> Failure:
        """Mark an error whose message says where it arose. `sample_indices` lets a loader name the cases."""
        with suppress(AttributeError):
            error.sample_indices = self.indices()  # type: ignore[attr-defined]
        return error

    def annotate(self, error: Exception) -> None:
        if not hasattr(error, "sample_indices"):
            with suppress(AttributeError):
                self.located(error).add_note(f"In {self.where()}.")


NO_ORIGIN: Origin = (None, 0, None)


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.call = Call()


per_thread = _PerThread()


def plain(value: object) -> object:
    """A Python number for a NumPy scalar or a one-element tensor, which print and compare differently."""
    if type(value) is int or not hasattr(value, "item"):
        return value
    return value.item() if all(size == 1 for size in getattr(value, "shape", ())) else value


def samples_in(item: object) -> Sequence[Mapping[Any, object]]:
    """The item if it is a record, its elements if it is a batch of them, and otherwise nothing."""
    if type(item) is dict or isinstance(item, Mapping):
        return (item,)
    return item if isinstance(item, list | tuple) and all(isinstance(each, Mapping) for each in item) else ()


def indices_of(item: object) -> tuple[object, ...]:
    if type(item) is dict and type(index := item.get("index")) is int:
        return (index,)
    indices = tuple([plain(sample.get("index")) for sample in samples_in(item)])
    return indices if all(isinstance(index, int | str) for index in indices) else ()


def failure(problem: str) -> CheckError:
    """The error for a value that the stage at work cannot handle."""
    call = per_thread.call
    return call.located(CheckError(f"{call.where()}: {problem}" if call.frames else problem))
