"""A property that a stage does not have."""

from typing import NamedTuple, Self

from typedflow.schema.wording import quoted
from typedflow.support.tracebacks import Line
from typedflow.verification.failures import StageFailure
from typedflow.verification.intents import Intent
from typedflow.verification.places import Place
from typedflow.verification.report import Remark


class Breach(NamedTuple):
    """It is a fault if the stage's own types rule it out, and a warning if right code may do the same."""

    place: Place
    intent: Intent
    # What it does, as a sentence that follows the stage's name; and the likely fix.
    text: str
    is_fault: bool = False
    line: Line | None = None
    details: str = ""
    cause: Exception | None = None

    @classmethod
    def of(cls, failure: StageFailure, text: str, is_fault: bool = False) -> Self:
        """The breach of a stage that has passed on its usual input, and fails on another."""
        return cls(
            failure.place, "limited_input", text, is_fault, failure.line, str(failure), failure.replayable
        )

    @property
    def is_meant(self) -> bool:
        return self.place.intends(self.intent)

    @property
    def remark(self) -> Remark:
        reason = f"{self.place.name} {self.text} If it is meant, mark it with intends({quoted(self.intent)})."
        return Remark.at(self.line or self.place.line, f"{reason}\n{self.details}".rstrip())
