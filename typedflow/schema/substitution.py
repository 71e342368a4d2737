"""A stage's declared output, in terms of the axes and types that its input really has."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import repeat

from typedflow.schema import dtypes
from typedflow.schema.axes import BATCH, Axis, Origin, Shape, extent_of_some, filter_among
from typedflow.schema.edges import Edge
from typedflow.schema.formulas import evaluate, expand
from typedflow.schema.marks import Unit
from typedflow.schema.nodes import (
    ANY_TENSOR,
    Anything,
    Array,
    IndexInto,
    Instance,
    Record,
    Schema,
    Tuple,
    Variable,
    map_arrays,
    map_children,
)
from typedflow.schema.shapes import Match


@dataclass(frozen=True)
class Substitution:
    edge: Edge
    match: Match
    # The axis names of the stage's input.
    taken: Collection[str]
    resampled: Collection[str] = ()
    collates: bool = False

    def __call__(self, schema: Schema) -> Schema:
        if isinstance(schema, Variable):
            return _marked_as(self.match.variables.get(schema.name, schema.bound), schema.bound)
        if not isinstance(schema, Array):
            return map_children(schema, self)
        if schema.shape is None:
            return schema
        last = len(schema.shape) - 1
        shape = tuple(
            each for at, axis in enumerate(schema.shape) for each in self._axes(axis, is_width=0 < at == last)
        )
        indexed = self._axes(schema.index.axis) if schema.index else ()
        return schema.changed(
            shape=shape if sum(axis.variadic for axis in shape) < 2 else None,
            index=IndexInto(indexed[0]) if len(indexed) == 1 else None,
            hint=schema.hint,
        )

    def _axes(self, axis: Axis, is_width: bool = False) -> Shape:
        if not axis.name:
            return (axis,)
        extent = axis.extent
        if axis.name in self.resampled:
            origin, came = Origin.DRAWN, self.match.axes.get(axis.name)
            extent = extent or extent_of_some(came.axes if came else ())
        elif (name := self.match.name_for(axis)) in self.match.axes:
            return tuple(
                replace(
                    each,
                    size=axis.size if each.size is None else each.size,
                    broadcast=axis.broadcast or each.broadcast,
                    extent=extent or each.extent,
                )
                for each in self.match.axes[name].axes
            )
        elif axis.is_formula:
            size = evaluate(axis.name, self.match.sizes())
            terms = expand(axis.name, lambda name: self._axes(Axis(name))) or {}
            made = self.edge.new_axis(axis.name, Origin.LOOSE, size)
            parts = (each for bound in self.match.axes.values() for each in bound.axes)
            made = replace(made, filtered_by=filter_among(each for each in parts if each.identity in terms))
            return (made if axis.broadcast else replace(made, terms=tuple(terms.items())),)
        elif self.collates:
            if axis.name == BATCH.name and not axis.variadic and axis.size is None:
                return (BATCH,)
            origin = Origin.BATCHED
        else:
            # Only new rows are a new point set: two stages may well mean one width.
            origin = Origin.LOOSE if is_width or axis.name in self.taken else Origin.MADE
        made = self.edge.new_axis(axis.name, origin, axis.size)
        made = replace(made, extent=extent, keeps_name=axis.keeps_name)
        return (replace(made, variadic=axis.variadic, broadcast=axis.broadcast),)


def _marked_as(value: Schema, bound: Schema) -> Schema:
    """A generic stage can change the values that its bound shows it, so those keep the bound's marks only."""
    match value, bound:
        case _, Anything():
            return value
        case Record(), Record():
            fields = {
                key: _marked_as(each, bound.fields.get(key, Anything())) for key, each in value.fields.items()
            }
            return replace(value, fields=fields)
    like = bound if isinstance(bound, Array) else ANY_TENSOR
    return map_arrays(
        value, lambda array: replace(array, unit=like.unit, delta_mark=like.delta_mark, columns=like.columns)
    )


def inherit(output: Schema, wants: Schema, produced: Schema, passes: bool = False) -> Schema:
    """The output with the dtypes that came in, wherever it names the class that the input does.

    Marks are inherited only if the stage `passes` its values on, since any other may have changed them.
    """
    match output, wants, produced:
        case Array(), Array(), Array():
            if (
                output.dtypes
                and output.dtypes == wants.dtypes
                and dtypes.within(produced.dtypes, output.dtypes)
            ):
                output = replace(output, dtypes=produced.dtypes)
            # What a key is stays the same, whatever its values become.
            if produced.kind and not output.kind and (output.shape or ())[-1:] == (wants.shape or ())[-1:]:
                output = replace(output, kind=produced.kind)
            if passes and produced.unit not in (None, Unit()):
                output = replace(output, unit=produced.unit, marked_by=produced.marked_by)
            if passes:
                output = replace(
                    output,
                    unit=output.unit or produced.unit,
                    delta_mark=produced.delta_mark if output.delta_mark is None else output.delta_mark,
                    columns=output.columns or produced.columns,
                )
        case Record(ports=True), _, _:
            return map_children(output, lambda stream: inherit(stream, wants, produced, passes))
        case Record(), Record(), Record():
            shared = [key for key in output.fields if key in wants.fields and key in produced.fields]
            fields = {
                key: inherit(output.fields[key], wants.fields[key], produced.fields[key], passes)
                for key in shared
            }
            return replace(output, fields={**output.fields, **fields})
        case Instance(args=ours), Instance(args=wanted), Instance(args=came) if (
            len(ours) == len(wanted) == len(came)
        ):
            return replace(output, args=tuple(map(inherit, ours, wanted, came, repeat(passes))))
        case Tuple(items=ours), Tuple(items=wanted), Tuple(items=came) if (
            len(ours) == len(wanted) == len(came)
        ):
            return replace(output, items=tuple(map(inherit, ours, wanted, came, repeat(passes))))
    return output
