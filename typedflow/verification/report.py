"""What `verify` returns and raises."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from typedflow.schema.errors import CheckError
from typedflow.support.tracebacks import Line


class Remark(str):
    """One entry of a report: the text `file:line: reason`, with its parts as attributes.

    `file` and `line` are None for a built-in stage.
    """

    reason: str
    file: Path | None
    line: int | None

    @classmethod
    def at(cls, line: Line | None, reason: str) -> Self:
        remark = cls(f"{line}: {reason}" if line else reason)
        remark.reason = reason
        remark.file, remark.line = line or (None, None)
        return remark


class VerificationError(CheckError):
    """`verify` has found a fault in the code of a stage.

    Its `__cause__` is the error that showed the fault, if there is one that `replay` can raise again.
    """

    @property
    def remark(self) -> Remark:
        """The message, with its parts as the attributes `file`, `line` and `reason`."""
        remark: Remark = self.args[0]
        return remark


@dataclass
class VerificationReport:
    """What `verify` returns if it finds no fault.

    Each entry of the two lists is a string `file:line: reason`, which also has those three parts as
    attributes. `typedflow check --run --strict` fails on any entry.

    Attributes:
        unverified: What could not be judged, and why: a crash that other sizes or values may cure, an input
            that cannot be made, or a missing file or GPU.
        warnings: What is probably a mistake, though right code may do the same.
        sizes: The size that each axis of the input had, whether stated or guessed.
    """

    unverified: list[Remark] = field(default_factory=list)
    warnings: list[Remark] = field(default_factory=list)
    sizes: dict[str, int] = field(default_factory=dict)

    def __str__(self) -> str:
        lines = [
            *(f"unverified: {each}" for each in self.unverified),
            *(f"warning: {each}" for each in self.warnings),
        ]
        return "\n".join(lines) or "No fault, and nothing unverified."
