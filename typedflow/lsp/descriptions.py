"""Keys and records in words: for hovers, for hints and for the items of a completion."""

from collections.abc import Iterable, Sequence

from typedflow.pictures.labels import Change, printable
from typedflow.schema import dtypes
from typedflow.schema.axes import BATCH, Axis, Origin
from typedflow.schema.messages import provenance, show
from typedflow.schema.nodes import Anything, Array, Instance, Record, Schema, Unknown
from typedflow.schema.wording import listed, quoted

_LONGEST_HINT = 200


def as_code(lines: Iterable[str]) -> str:
    """Markdown in which keys and names stay text."""
    text = "\n".join(map(printable, lines))
    fence = "```" + "`" * text.count("`")
    return f"{fence}python\n{text}\n{fence}"


def item_of(schema: Schema) -> Schema:
    """The sample, where a collator takes a sequence of them."""
    holds_records = isinstance(schema, Instance) and [type(each) for each in schema.args] == [Record]
    return schema.args[0] if holds_records and isinstance(schema, Instance) else schema


def key_lines(key: str, record: Record, makers: Sequence[str] = ()) -> list[str]:
    """`makers` says where the value comes from, and then names the stages that have changed it."""
    value = record.fields[key]
    lines = [f"{quoted(key)}: {show(value)}"]
    if key in record.optional:
        lines.append("# may be missing")
    if rows := _point_set(value):
        others = [each for each in sorted(record.fields) if each != key and _is_on(record.fields[each], rows)]
        shared = f", shared with {listed(others)}" if others else ""
        size = "" if rows.size is None else f" of {rows.size} rows"
        name = "" if size else f" {quoted(rows.name)}"
        lines.append(f"# point set{name}{size}, {_origin(rows)}{shared}")
    if isinstance(value, Array) and (kept := [axis.name for axis in value.shape or () if axis.keeps_name]):
        lines.append(f"# named axes: {', '.join(kept)}")
    if isinstance(value, Array) and value.index:
        lines.append(f"# indexes the rows of {quoted(value.index.key or value.index.axis.name)}")
    if makers:
        first, *later = makers
        lines.append(f"# {first}" + (f", then changed by {', '.join(later)}" if later else ""))
    return lines


def _point_set(value: Schema) -> Axis | None:
    shape = value.shape if isinstance(value, Array) else None
    named = (axis for axis in shape or () if axis.name.isidentifier() and not axis.variadic)
    return next((axis for axis in named if axis.name != BATCH.name and not axis.keeps_name), None)


def _origin(rows: Axis) -> str:
    # A maker is a path, and the composites on it are in plain sight in an editor.
    maker = rows.maker if rows.origin is Origin.JOINED else rows.maker.rpartition("/")[2]
    return f"{rows.origin.value} {maker}".rstrip()


def _is_on(value: Schema, rows: Axis) -> bool:
    return isinstance(value, Array) and any(axis.identity == rows.identity for axis in value.shape or ())


def record_lines(schema: Schema) -> list[str]:
    record = item_of(schema)
    if not isinstance(record, Record):
        return [f"unknown  # {schema.reason}" if isinstance(schema, Unknown) else show(schema)]
    lines = []
    for key, value in sorted(record.fields.items()):
        rows = _point_set(value)
        remarks = filter(
            None, ["may be missing" * (key in record.optional), f"rows {_origin(rows)}" if rows else ""]
        )
        lines.append(f"{quoted(key)}: {show(value)}  # {', '.join(remarks)}".removesuffix("  # "))
    return lines + ["...  # keys that nothing declares"] * record.open


def change_label(before: Schema | None, after: Schema) -> str:
    """What a stage adds, drops or reshapes; empty if there is nothing to tell. None lists all of `after`."""
    if isinstance(after, Anything | Unknown) or after == before:
        return ""
    if not isinstance(after, Record):
        return _shortened([show(after)])
    earlier = before.fields if isinstance(before, Record) else {}
    added = Change.ADDED if earlier else Change.NONE
    keys_by_news: dict[tuple[Change, str], list[str]] = {}
    for key, value in sorted(after.fields.items()):
        if key not in earlier:
            # Of a whole record, what it may lack is the least of interest.
            if earlier or key not in after.optional:
                keys_by_news.setdefault((added, _brief(value)), []).append(
                    key + "?" * (key in after.optional)
                )
        elif value != earlier[key]:
            keys_by_news.setdefault((Change.NONE, _difference(earlier[key], value)), []).append(key)
    parts = [f"{mark.value}{', '.join(keys)} {news}" for (mark, news), keys in keys_by_news.items() if news]
    dropped = [
        key for key in sorted(earlier) if key not in after.fields and (not after.open or key in after.gone)
    ]
    return _shortened(parts + [f"{Change.REMOVED.value}{', '.join(dropped)}"] * bool(dropped))


def _brief(value: Schema) -> str:
    if isinstance(value, Array) and value.shape is not None:
        return f"[{' '.join(map(str, value.shape))}]"
    return show(value)


def _difference(old: Schema, new: Schema) -> str:
    if not (isinstance(old, Array) and isinstance(new, Array)):
        return _brief(new)
    dtype = dtypes.name_of(new.dtypes) if new.dtypes != old.dtypes else ""
    shape = _brief(new) if _brief(new) != _brief(old) or provenance(new) != provenance(old) else ""
    return " ".join(
        filter(None, [dtype + shape, *(repr(each) for each in new.marks if each not in old.marks)])
    )


def _shortened(parts: list[str]) -> str:
    label = printable("  ".join(parts))
    return label if len(label) <= _LONGEST_HINT else f"{label[: _LONGEST_HINT - 1]}…"
