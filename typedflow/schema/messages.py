"""Schemas and mismatches as text."""

from collections.abc import Sequence
from typing import TypeAlias

from typedflow.schema import dtypes
from typedflow.schema.axes import Origin
from typedflow.schema.nodes import (
    TUPLE,
    Anything,
    Array,
    Constant,
    Instance,
    Record,
    Schema,
    Tuple,
    Union,
    Unknown,
    Variable,
)
from typedflow.schema.wording import did_you_mean, listed, quoted


def show(schema: Schema) -> str:
    """A schema on one line, close to how it is annotated."""
    match schema:
        case Anything():
            return "Any"
        case Unknown():
            return "unknown"
        case Array(dtypes=None, shape=None):
            return schema.cls.short_name
        case Array():
            shape = "..." if schema.shape is None else " ".join(map(str, schema.shape))
            return f"{dtypes.name_of(schema.dtypes)}[{schema.cls.short_name}, {quoted(shape)}]"
        case Instance(args=()):
            return schema.cls.short_name
        case Instance():
            more = ", ..." if schema.cls.name == TUPLE.name else ""
            return f"{schema.cls.short_name}[{', '.join(map(show, schema.args))}{more}]"
        case Tuple():
            return f"tuple[{', '.join(map(show, schema.items)) or '()'}]"
        case Constant():
            return f"Literal[{quoted(schema.value)}]"
        case Union():
            return " | ".join(map(show, schema.members)) or "Never"
        case Variable():
            return schema.name
        case Record():
            return schema.name or "{" + ", ".join([*map(quoted, schema.fields), *["..."] * schema.open]) + "}"


def provenance(schema: Schema) -> str:
    """Where the rows of an array come from."""
    if not isinstance(schema, Array):
        return ""
    axis = next((axis for axis in schema.shape or () if axis.name and axis.maker), None)
    if axis is not None:
        return f"{axis.origin.value} {axis.maker}"
    return Origin.DECLARED.value if any(axis.name for axis in schema.shape or ()) else ""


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


class Mismatch(Exception):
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


def differs(
    code: str, headline: str, path: Path, produced: Schema, wanted: Schema, fix: str = ""
) -> Mismatch:
    return Mismatch(code, headline, show(wanted), [(path, produced)], fix)


def missing_key(path: Path, key: str, record: Record) -> Mismatch:
    if key in record.gone:
        fix = f"It was {record.gone[key]}."
    else:
        fix = f"The keys there are {listed(sorted(record.fields))}.{did_you_mean(key, sorted(record.fields))}"
    return Mismatch("key", f"the key {show_path((*path, key))} is missing", quoted(key), fix=fix)
