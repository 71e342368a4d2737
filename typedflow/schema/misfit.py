"""A mismatch, with its path and reason, and its wording."""

from collections.abc import Sequence
from typing import TypeAlias

from typedflow.schema.display import provenance, show
from typedflow.schema.nodes import Record, Schema
from typedflow.schema.wording import did_you_mean, listed, quoted

Path: TypeAlias = tuple[object, ...]


def show_path(path: Path) -> str:
    """Keys and positions from the edge's value down; `...` stands for every element of a container."""
    if not path:
        return "the value"
    first, *rest = path
    head = quoted(first) if isinstance(first, str) else f"value[{_step(first)}]"
    return head + "".join(f"[{_step(step)}]" for step in rest)


def _step(step: object) -> str:
    return "*" if step is ... else quoted(step)


class Misfit(Exception):
    """Raised inside the rule. Whoever knows the stages turns it into a public error."""

    def __init__(
        self, code: str, headline: str, need: str, found: Sequence[tuple[Path, Schema]] = (), fix: str = ""
    ) -> None:
        super().__init__(headline)
        self.code = f"typedflow-{code}"
        self.headline = headline
        self.need = need
        self.found = found
        self.fix = fix

    def describe(self, where: str, subject: str) -> str:
        """The message; `subject` opens the sentence that `need` completes, as in "PressureLoss needs"."""
        width = max((len(show_path(path)) for path, _ in self.found), default=0)
        rows = [
            f"  {show_path(path):{width}}  {show(schema)}  {provenance(schema)}".rstrip()
            for path, schema in self.found
        ]
        return "\n".join([f"{where}: {self.headline}", *rows, f"{subject} {self.need}. {self.fix}".rstrip()])


def differs(code: str, headline: str, path: Path, produced: Schema, wanted: Schema, fix: str = "") -> Misfit:
    return Misfit(code, headline, show(wanted), [(path, produced)], fix)


def missing_key(path: Path, key: str, record: Record) -> Misfit:
    if key in record.gone:
        fix = f"It was {record.gone[key]}."
    else:
        fix = f"The keys there are {listed(sorted(record.fields))}.{did_you_mean(key, sorted(record.fields))}"
    return Misfit("key", f"the key {show_path((*path, key))} is missing", quoted(key), fix=fix)
