"""Schemas and mismatches as text."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from typedflow.schema import dtypes
from typedflow.schema.axes import Axis, Origin, Shape
from typedflow.schema.nodes import (
    NDARRAY,
    TENSOR,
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


class Binding(NamedTuple):
    """The axes that a name stands for, and where they were first seen."""

    axes: Shape
    path: Path
    array: Array
    broadcast: bool = False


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


def optional_key(path: Path, key: str) -> Mismatch:
    fix = "It is declared NotRequired: give it a default first."
    return Mismatch("key", f"the key {show_path((*path, key))} may be missing", quoted(key), fix=fix)


def taken_key(key: str, record: Record) -> Mismatch:
    if key not in record.fields:
        return Mismatch("key", f"two values go to {quoted(key)}", "a key of its own for each")
    found, fix = [((key,), record.fields[key])], "Choose another key, or rename that one first."
    return Mismatch("key", f"the key {quoted(key)} already exists", f"{quoted(key)} to be free", found, fix)


def after_collator() -> Mismatch:
    fix = "Move it before the collators, among the sample processors."
    return Mismatch("order", "a sample stage comes after the collator", "one sample, not a batch", fix=fix)


def several_streams(produced: Record, wanted: Schema, path: Path) -> Mismatch:
    fix = f"Pick one stream, as in stage[{quoted(min(produced.fields, default='name'))}]."
    return differs("port", "named outputs meet a single input", path, produced, wanted, fix)


def unused_stream(name: str, wanted: Record) -> Mismatch:
    need, fix = f"exactly {listed(sorted(wanted.fields))}", did_you_mean(name, sorted(wanted.fields))
    return Mismatch("port", f"nothing takes the stream {quoted(name)}", need, fix=fix.strip())


def unfit_case(member: Schema, produced: Union, wanted: Schema, path: Path) -> Mismatch:
    fix = f"Filter out or convert {show(member)} first."
    return differs("type", "not every case fits", path, produced, wanted, fix)


def other_type(produced: Schema, wanted: Schema, path: Path) -> Mismatch:
    fix = ""
    if isinstance(produced, Instance) and produced.args == (wanted,):
        fix = "Let the producer be a Pipeline, whose list of outputs is passed on item by item."
    elif isinstance(produced, Array) and isinstance(wanted, Array) and wanted.cls.name == TENSOR.name:
        fix = "Convert it with torch.from_numpy." if produced.cls.name == NDARRAY.name else ""
    return differs("type", "the type does not fit", path, produced, wanted, fix)


def other_rows(index: Binding, rows: Binding, drawn_from: str | None) -> Mismatch:
    indexed = f"the rows that {quoted(drawn_from)} had when it was drawn" if drawn_from else "other rows"
    need = f"{show_path(index.path)} to index {show_path(rows.path)}"
    found = [(index.path, index.array), (rows.path, rows.array)]
    return Mismatch("index", "an index points to other rows", need, found, f"It indexes {indexed}.")


def stale_index(key: str, resampled: str, record: Record) -> Mismatch:
    need = f"to resample {quoted(resampled)}, whose rows {quoted(key)} points to"
    found = [((each,), record.fields[each]) for each in (key, resampled)]
    fix = "Resample first, and draw the indices afterwards."
    return Mismatch("index", "an index goes stale", need, found, fix)


def apart(earlier: Binding, found: Binding, want: Axis) -> Mismatch:
    sides = sorted((earlier, found), key=lambda side: not _drawn_by(side))
    name = quoted(want.name)
    if earlier.path == found.path:
        return Mismatch("shape", "two axes differ", f"both to be {name}", [(found.path, found.array)])
    if joined := [side for side in sides if any(axis.origin is Origin.JOINED for axis in side.axes)]:
        fix = f"{show_path(joined[0].path)} was joined along its rows; `dim=1` joins columns."
    elif all(map(_drawn_by, sides)):
        fix = "Each draw picks its own rows: draw both in one stage."
    elif drawer := _drawn_by(sides[0]):
        fix = f"Add {show_path(sides[1].path)} to the items of {drawer}."
    elif any(axis.name for side in sides for axis in side.axes):
        fix = "They belong to different point sets."
    else:
        fix = ""
    rows = [(side.path, side.array) for side in sides]
    return Mismatch("rows", "rows do not line up", f"both on one axis {name}", rows, fix)


def _drawn_by(side: Binding) -> str:
    return next((axis.maker for axis in side.axes if axis.origin is Origin.DRAWN), "")
