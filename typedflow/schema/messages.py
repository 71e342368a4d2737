"""Schemas and mismatches as text."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple, TypeAlias

from typedflow.schema import dtypes
from typedflow.schema.axes import DRAWN_FROM, Axis, Origin, Shape, all_rows
from typedflow.schema.marks import Normalized
from typedflow.schema.nodes import (
    NDARRAY,
    TENSOR,
    TUPLE,
    Anything,
    Array,
    Class,
    Constant,
    IndexInto,
    Instance,
    Record,
    Schema,
    Tuple,
    Union,
    Unknown,
    Variable,
    alternatives,
)
from typedflow.schema.paths import stage_at
from typedflow.schema.wording import did_you_mean, listed, quoted


def show(schema: Schema) -> str:
    """A schema on one line, close to how it is annotated."""
    match schema:
        case Anything():
            return "Any"
        case Unknown():
            return "unknown"
        case Array() if schema.marks:
            return " ".join([show(schema.unmarked().changed(kind=None)), *map(repr, schema.marks)])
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
            items = [show(item) for item in schema.items]
            if schema.repeated is not None:
                items[schema.repeated] = f"*tuple[{items[schema.repeated]}, ...]"
            return f"tuple[{', '.join(items) or '()'}]"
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
        return f"{axis.origin.value} {axis.maker if axis.origin is Origin.JOINED else stage_at(axis.maker)}"
    return Origin.DECLARED.value if any(axis.name for axis in schema.shape or ()) else ""


Path: TypeAlias = tuple[object, ...]


class Side(str):
    """The head of a path that names a side of the stage, such as its input, and is no key."""


def show_path(path: Path) -> str:
    """Keys and positions from the edge's value down; `...` stands for every element of a container."""
    if not path:
        return "the value"
    first, *rest = path
    head = quoted(first) if isinstance(first, str) else f"value[{_subscript(first)}]"
    return (first if isinstance(first, Side) else head) + "".join(f"[{_subscript(each)}]" for each in rest)


def _subscript(key: object) -> str:
    return "*" if key is ... else quoted(key)


class Binding(NamedTuple):
    """The axes that a name stands for, and where they were first seen."""

    axes: Shape
    path: Path
    array: Array
    wanted: Axis = Axis()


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
        # The key that is at fault, and those of which it may be a misspelling.
        self.key = next((path[0] for path, _ in found if path and type(path[0]) is str), None)
        self.candidates: Sequence[str] = ()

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
    mismatch = Mismatch("key", f"the key {show_path((*path, key))} is missing", quoted(key), fix=fix)
    mismatch.key, mismatch.candidates = key, () if key in record.gone else sorted(record.fields)
    return mismatch


def left_out(stage: str, takes: Schema, gives: Schema, passes: bool) -> str:
    """What became of a key that a stage's declared output lacks."""
    fate = f"left out by {stage}, whose declared output is {show(gives)}"
    if passes:
        return fate
    names = ", ".join(
        show(each) if isinstance(each, Record) and each.name else "..." for each in (takes, gives)
    )
    return f"{fate}. To let other keys pass, declare it as Patch[{names}], which a chain of patches is too"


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
    fix = namesakes(member, wanted) or f"Filter out or convert {show(member)} first."
    return differs("type", "not every case fits", path, produced, wanted, fix)


def other_type(produced: Schema, wanted: Schema, path: Path) -> Mismatch:
    fix = ""
    if isinstance(produced, Instance) and produced.args == (wanted,):
        fix = "Let the producer be a Pipeline, whose list of outputs is passed on item by item."
    elif isinstance(produced, Array) and isinstance(wanted, Array) and wanted.cls.name == TENSOR.name:
        fix = "Convert it with torch.from_numpy." if produced.cls.name == NDARRAY.name else ""
    elif isinstance(produced, Array) and isinstance(wanted, Record) and wanted.fields:
        fix = f"That is a record: put the value in a dict, under {quoted(min(wanted.fields))}."
    return differs(
        "type", "the type does not fit", path, produced, wanted, fix or namesakes(produced, wanted)
    )


def namesakes(produced: Schema, wanted: Schema) -> str:
    """A sentence that tells two classes of one name apart; empty if there are none."""
    for have, want in product(_classes_in(produced), _classes_in(wanted)):
        if have.short_name == want.short_name and have.name != want.name:
            return f"Two classes are named {have.short_name}: {have.name} came, and {want.name} is wanted."
        if have.name == want.name and have.handle and want.handle and have.handle is not want.handle:
            return (
                f"{have.name} was defined twice, as when a module is reloaded or a notebook cell runs again."
            )
    return ""


def _classes_in(schema: Schema) -> list[Class]:
    return [each.cls for each in alternatives(schema) if isinstance(each, Instance | Array)]


def other_unit(produced: Array, wanted: Array, path: Path) -> Mismatch:
    if produced.unit == Normalized():
        before = stage_at(produced.marked_by) or "it is normalized"
        fix = f"Use it before {before}, or undo that with `inverse`."
        return differs("unit", "the values are normalized, not physical", path, produced, wanted, fix)
    if wanted.unit == Normalized():
        return differs(
            "unit", "the values are not normalized", path, produced, wanted, "Normalize them first."
        )
    fix = "Units are compared as text: convert the values, or give one unit one name."
    return differs("unit", "the unit does not fit", path, produced, wanted, fix)


def other_form(produced: Array, wanted: Array, path: Path) -> Mismatch:
    if produced.is_delta:
        fix = (
            "Get the states from `inverse`, or write `target: state` in the config. If changes are meant, "
            "add Delta() to the marks; a type without marks takes both."
        )
        return differs("delta", "a delta is taken for a state", path, produced, wanted, fix)
    fix = "Write `target: delta` in the config. If these are changes, mark them Delta() where they are made."
    return differs("delta", "a state is taken for a delta", path, produced, wanted, fix)


def mixed_forms(delta: str, state: str, record: Record) -> Mismatch:
    found = [((key,), record.fields[key]) for key in (delta, state)]
    fix = "Get the states from `inverse`, or write `target: state` in the config."
    return Mismatch("delta", "deltas and states are joined in time", "steps of one kind", found, fix)


def other_layout(produced: Array, wanted: Array, path: Path, moved: str) -> Mismatch:
    fix = f"{moved} stands in another place there. Permute the axes"
    if any(axis.keeps_name and not axis.is_time for axis in produced.shape or ()):
        fix += ", or change `layout` or `axes` under `grid` in the config"
    return differs("layout", "the axes are in another order", path, produced, wanted, f"{fix}.")


def drawn_rows(produced: Array, path: Path) -> Mismatch:
    fix = (
        "A sum over a draw is only a part of the total. Take the sample before its draw, what `predict` "
        'gives, or a count of "all".'
    )
    return Mismatch("rows", "the rows are drawn, not whole", "every row", [(path, produced)], fix)


def other_columns(produced: Array, wanted: Array, path: Path) -> Mismatch:
    have, want = (array.columns.keys if array.columns else () for array in (produced, wanted))
    headline = (
        "the columns are in another order" if sorted(have) == sorted(want) else "the columns do not fit"
    )
    return differs("columns", headline, path, produced, wanted, f"Join {listed(want)}, in that order.")


def other_channels(key: str, array: Array, channels: int, dim: int) -> Mismatch:
    where = "" if dim == -1 else f" on axis {dim}"
    need = f"{quoted(key)} to have {channels} channels{where}, as its statistics do"
    fix = "Give one value, or one for each channel."
    if dim == -1 and any(axis.size == channels for axis in array.shape or ()):
        fix += " `dim=` names the axis of the channels."
    return Mismatch("shape", "the statistics have another width", need, [((key,), array)], fix)


def normalized_twice(key: str, value: Schema, by: str) -> Mismatch:
    cause = "Its type says that it is normalized"
    if by:
        cause = f"{stage_at(by)} has normalized it. Keep one of the two"
    fix = f"{cause}. If a second time is meant, a built-in normalizer takes again=True."
    return Mismatch(
        "normalized", f"{quoted(key)} is normalized twice", "physical values", [((key,), value)], fix
    )


def other_rows(index: Binding, rows: Binding, drawn_from: str | None) -> Mismatch:
    indexed = f"the rows that {quoted(drawn_from)} had when it was drawn" if drawn_from else "other rows"
    need = f"{show_path(index.path)} to index {show_path(rows.path)}"
    found, fix = [(index.path, index.array), (rows.path, rows.array)], f"It indexes {indexed}."
    if all_rows(index.axes[0]).identity == rows.axes[0].identity:
        fix = _offsets_advice(str(index.path[-1]), index.array, str(rows.path[-1]))
    return Mismatch("index", "an index points to other rows", need, found, fix)


def without_offsets(key: str, indices: Schema, rows_of: str) -> Mismatch:
    need = f"values that mean the same in a batch, but {quoted(key)} points to the rows of {quoted(rows_of)}"
    fix = _offsets_advice(key, indices, rows_of)
    return Mismatch("index", "indices are joined without offsets", need, [((key,), indices)], fix)


def _offsets_advice(key: str, indices: Schema, rows_of: str) -> str:
    shape = indices.shape or () if isinstance(indices, Array) else ()
    sizes = [axis.size for axis in shape if axis.origin is not Origin.BATCHED]
    dim = ", dim=1" if len(sizes) == 2 and sizes[0] == 2 else ""
    return (
        "Each sample counts its rows from 0. "
        f"Collate it with SparseTensorOffsetCollator({quoted(key)}, {quoted(rows_of)}{dim})."
    )


def mixed_indices(first: str, second: str, record: Record) -> Mismatch:
    found = [((key,), record.fields[key]) for key in (first, second)]
    fix = "Each counts its own rows from 0. Join the point sets first, and draw the indices afterwards."
    return Mismatch("index", "indices are joined without offsets", "both to index one point set", found, fix)


def unequal_rows(path: Path, array: Array, filtered_by: str, is_first_axis: bool, stacks: bool) -> Mismatch:
    need = f"one size in every sample, but {stage_at(filtered_by)} keeps as many rows as the values allow"
    fix = "Draw a fixed number with PointSampling after the filter"
    if stacks and is_first_axis:
        fix += ", or collate with PadCollator or ConcatSparseTensorCollator"
    if stacks:
        fix += ". For batches of one, or if it keeps equally many, DefaultCollator takes equal_rows=True"
    return Mismatch("rows", "filtered rows are stacked", need, [(path, array)], f"{fix}.")


def edges_as_rows(key: str, edges: Array, rows_of: str | None = None) -> Mismatch:
    """`rows_of` is given where only the shape says that they are edges."""
    points = rows_of or (edges.index and edges.index.key)
    shown = quoted(points) if points else "..."
    fix = f"Collate edges with SparseTensorOffsetCollator({quoted(key)}, {shown}, dim=1)."
    if rows_of:
        fix += " If the first axis is meant, give dim=-2."
    return Mismatch(
        "shape", "edges are joined along their first axis", "rows to join", [((key,), edges)], fix
    )


def stale_index(key: str, resampled: str, record: Record) -> Mismatch:
    need = f"to resample {quoted(resampled)}, whose rows {quoted(key)} points to"
    found = [((each,), record.fields[each]) for each in (key, resampled)]
    fix = "Resample first, and draw the indices afterwards."
    return Mismatch("index", "an index goes stale", need, found, fix)


def staleness(index: IndexInto) -> str:
    stage, resampled = index.outdated or ("", "")
    return f"{stage_at(stage)} has resampled the rows of {quoted(resampled)} that it points to"


def stale_index_read(key: str, value: Schema, index: IndexInto) -> Mismatch:
    fix = (
        "Resample first, and make the indices afterwards. "
        f"If nothing needs it any more, drop it with DropKeys([{quoted(key)}])."
    )
    need = f"{quoted(key)} to be valid, but {staleness(index)}"
    return Mismatch("index", "an index is stale", need, [((key,), value)], fix)


def apart(earlier: Binding, found: Binding) -> Mismatch:
    sides = sorted((earlier, found), key=lambda side: not _drawn_by(side))
    name = quoted(found.wanted.name)
    if earlier.path == found.path:
        return Mismatch("shape", "two axes differ", f"both to be {name}", [(found.path, found.array)])
    headline, need, fix = "rows do not line up", f"both on one axis {name}", ""
    if joined := [side for side in sides if any(axis.origin is Origin.JOINED for axis in side.axes)]:
        fix = f"{show_path(joined[0].path)} was joined along its rows; `dim=1` joins columns."
    elif all(map(_drawn_by, sides)):
        fix = "Each draw picks its own rows: draw both in one stage."
    elif drawer := _drawn_by(sides[0]):
        fix = f"Add {show_path(sides[1].path)} to the items of {drawer}."
    elif found.wanted == DRAWN_FROM:
        fix = "They belong to different point sets." if _are_named(sides) else ""
    else:
        first, second = (quoted(" ".join(map(str, side.axes))) for side in sides)
        fix = f"They have the axes {first} and {second} there." if _are_named(sides) else ""
        if not any(map(_is_table, sides)):
            headline = "axes do not line up"
    return Mismatch("rows", headline, need, [(side.path, side.array) for side in sides], fix)


def _are_named(sides: Sequence[Binding]) -> bool:
    return any(axis.name for side in sides for axis in side.axes)


def _is_table(side: Binding) -> bool:
    """Whether the axis is the rows of a matrix of fixed width, as opposed to an image's or a sequence's."""
    shape = side.array.shape or ()
    return len(shape) == 2 and side.axes == shape[:1] and shape[1].size is not None


def _drawn_by(side: Binding) -> str:
    return next((stage_at(axis.maker) for axis in side.axes if axis.origin is Origin.DRAWN), "")
