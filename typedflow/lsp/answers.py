"""What the server has to say of a text, as plain data that passes between processes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple


class Position(NamedTuple):
    """Both count from 0, and the column counts characters."""

    line: int
    column: int


class Span(NamedTuple):
    start: Position
    end: Position

    def holds(self, position: Position) -> bool:
        return self.start <= position <= self.end


# Where a problem of the whole file is shown.
FILE_START = Span(Position(0, 0), Position(0, 0))


class Completion(NamedTuple):
    label: str
    # Its type, on one line.
    detail: str
    # Markdown.
    about: str = ""
    kind: Literal["key", "setting", "step", "value"] = "key"
    # What is written, if that is not the label.
    text: str | None = None


class Completable(NamedTuple):
    """A piece of text that one of the completions would replace."""

    span: Span
    completions: tuple[Completion, ...]


class Hover(NamedTuple):
    span: Span
    markdown: str


class Hint(NamedTuple):
    position: Position
    label: str
    markdown: str


class Fix(NamedTuple):
    span: Span
    text: str
    # The name that it puts there.
    meant: str


class Problem(NamedTuple):
    span: Span
    code: str
    message: str
    severity: Literal["error", "warning"] = "error"
    fixes: tuple[Fix, ...] = ()


@dataclass
class Reading:
    """All that is known of one text."""

    problems: list[Problem] = field(default_factory=list)
    completables: list[Completable] = field(default_factory=list)
    hovers: list[Hover] = field(default_factory=list)
    hints: list[Hint] = field(default_factory=list)
    # The other Python files that it was read with.
    imported: frozenset[Path] = frozenset()

    def completable_at(self, position: Position) -> Completable | None:
        return next((each for each in self.completables if each.span.holds(position)), None)

    def hover_at(self, position: Position) -> Hover | None:
        """The innermost. A position stands for the character behind it."""
        over = [each for each in self.hovers if each.span.holds(position) and position != each.span.end]
        return max(over, key=lambda each: each.span.start, default=None)
