"""Whether a value has drawn rows.

Rows stay drawn through arithmetic, slices and `inverse`, so this follows a value further than `outputs.py`.
"""

from collections.abc import Mapping
from typing import NamedTuple

from mypy import nodes
from mypy.nodes import CallExpr, Expression, FuncItem, MemberExpr, RefExpr

from typedflow.mypy import names
from typedflow.mypy.site import Site
from typedflow.mypy.translate.arguments import value_of
from typedflow.mypy.translate.declarations import stage_type
from typedflow.mypy.translate.outputs import argument_of, assigned_to, is_changed, output_in
from typedflow.mypy.translate.to_schema import schema_of
from typedflow.schema.axes import BATCH, Axis, Origin
from typedflow.schema.messages import Path
from typedflow.schema.nodes import ANY_TENSOR, Array, Record, Schema, arrays_in, axes_in

# Methods of a tensor that keep its rows.
_SAME_ROWS = frozenset({"clone", "contiguous", "cpu", "cuda", "detach", "double", "float", "squeeze", "to"})
_SOME_DRAW = ANY_TENSOR.changed(shape=(Axis(variadic=True, origin=Origin.LOOSE, extent="drawn"),))


class DrawnValue(NamedTuple):
    source: str
    path: Path
    array: Array


class _Known(NamedTuple):
    """Some of a record's keys."""

    source: str
    fields: Mapping[str, Schema]
    # All its rows are drawn, whatever their key.
    is_all_drawn: bool

    def drawn(self, key: str) -> DrawnValue | None:
        array = self.fields.get(key, _SOME_DRAW if self.is_all_drawn else None)
        return (
            DrawnValue(self.source, (key,), array) if isinstance(array, Array) and _is_drawn(array) else None
        )


def drawn_in(value: Expression, wanted: Schema, function: FuncItem | None, site: Site) -> DrawnValue | None:
    """A part of the value that is certain to be drawn, where `wanted` asks for whole rows."""
    if not isinstance(wanted, Record):
        return _tensor(value, function, site)
    known = _record(value, function, site)
    keys = [
        key for key, each in wanted.fields.items() if any(axis.extent == "whole" for axis in axes_in(each))
    ]
    return next(filter(None, map(known.drawn, sorted(keys))), None) if known else None


def _tensor(value: Expression, function: FuncItem | None, site: Site) -> DrawnValue | None:
    match value:
        case nodes.NameExpr() if (assigned := assigned_to(value, function, site)) and assigned.value:
            return (
                None
                if is_changed(value, function, site)
                else _tensor(assigned.value, assigned.place.function, site)
            )
        case nodes.IndexExpr() if isinstance(key := value_of(value.index, site), str):
            known = _record(value.base, function, site)
            return known.drawn(key) if known else None
        case nodes.IndexExpr(index=nodes.IntExpr()) if found := _tensor(value.base, function, site):
            rows, shape = found.array.rows, found.array.shape or ()
            one = found.array.changed(shape=shape[1:] if rows else shape)
            return found._replace(array=one) if _is_drawn(one) else None
        case nodes.IndexExpr() if _only_slices(value.index):
            return _tensor(value.base, function, site)
        case CallExpr(callee=MemberExpr(expr=inner, name=name)) if name in _SAME_ROWS:
            return _tensor(inner, function, site)
        case nodes.UnaryExpr():
            return _tensor(value.expr, function, site)
        case nodes.OpExpr(op="+" | "-" | "*" | "/"):
            return _tensor(value.left, function, site) or _tensor(value.right, function, site)
    return None


def _only_slices(index: Expression) -> bool:
    """An index that is a tensor may spread drawn values over all rows."""
    parts = index.items if isinstance(index, nodes.TupleExpr) else [index]
    return all(isinstance(each, nodes.SliceExpr | nodes.EllipsisExpr) for each in parts)


def _record(value: Expression, function: FuncItem | None, site: Site) -> _Known | None:
    if (output := output_in(value, function, site)) and output.key is None:
        return _known(output.pipeline, output.record)
    match value:
        case nodes.NameExpr() if (assigned := assigned_to(value, function, site)) is not None:
            if is_changed(value, function, site):
                return None
            if assigned.value and (known := _record(assigned.value, assigned.place.function, site)):
                return known
        case CallExpr(callee=RefExpr(fullname=names.TO_DEVICE)) if batch := argument_of(value, 0, "batch"):
            return _record(batch, function, site)
        case CallExpr(callee=MemberExpr(expr=stage, name="inverse"), args=[batch]) if stage_type(
            site.type_of(stage)
        ):
            # It gives physical values, and other keys, but no other rows.
            if (known := _record(batch, function, site)) is None:
                return None
            fields = {
                key: each.changed(unit=None) for key, each in known.fields.items() if isinstance(each, Array)
            }
            return _Known(f"{known.source} -> inverse", fields, known.is_all_drawn)
        case nodes.DictExpr():
            return _displayed(value, function, site)
    # mypy keeps the type that it has inferred for a variable, whatever that is assigned later.
    is_inferred = getattr(getattr(value, "node", None), "is_inferred", True)
    declared = None if is_inferred and site.variables.is_reassigned(value) else schema_of(site.type_of(value))
    return _known(declared.name or "the record", declared) if isinstance(declared, Record) else None


def _known(source: str, record: Record) -> _Known:
    with_rows = list(filter(_may_have_rows, arrays_in(record)))
    return _Known(
        source, record.fields, not record.open and bool(with_rows) and all(map(_is_drawn, with_rows))
    )


def _displayed(display: nodes.DictExpr, function: FuncItem | None, site: Site) -> _Known | None:
    """As in `{**batch, **outputs}`. A model's outputs may be on any rows."""
    fields: dict[str, Schema] = {}
    source, is_all_drawn = "", True
    for written, value in display.items:
        key = written and value_of(written, site)
        if written is None and (known := _record(value, function, site)):
            fields, source = {**fields, **known.fields}, known.source
            is_all_drawn &= known.is_all_drawn
        elif isinstance(key, str) and (found := _tensor(value, function, site)):
            fields[key], source = found.array, found.source
        else:
            fields.pop(str(key), None)
            is_all_drawn = False
    return _Known(source, fields, is_all_drawn) if source else None


def _may_have_rows(array: Array) -> bool:
    """A value that each case has once has only the batch axis and a width."""
    axes = [axis for axis in array.shape or () if axis.name != BATCH.name]
    return array.shape is None or len(axes) > 1 or any(axis.name or axis.size is None for axis in axes)


def _is_drawn(array: Array) -> bool:
    return any(axis.extent == "drawn" for axis in array.shape or ())
