"""A stage's declared output, in terms of the axes and types that its input really has."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from typedflow.schema.axes import BATCH, Axis, Origin, Shape, evaluate
from typedflow.schema.edges import Edge
from typedflow.schema.nodes import Array, IndexInto, Schema, Variable, map_children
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
            return self.match.variables.get(schema.name, schema.bound)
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
        if axis.name in self.resampled:
            origin = Origin.DRAWN
        elif axis.name in self.match.axes:
            return tuple(
                replace(
                    each,
                    size=axis.size if each.size is None else each.size,
                    broadcast=axis.broadcast or each.broadcast,
                )
                for each in self.match.axes[axis.name].axes
            )
        elif axis.is_formula:
            size = evaluate(axis.name, self.match.sizes())
            return (self.edge.new_axis(axis.name, Origin.LOOSE, size),)
        elif self.collates:
            if axis.name == BATCH.name and not axis.variadic and axis.size is None:
                return (BATCH,)
            origin = Origin.BATCHED
        else:
            # Only new rows are a new point set: two stages may well mean one width.
            origin = Origin.LOOSE if is_width or axis.name in self.taken else Origin.MADE
        made = self.edge.new_axis(axis.name, origin, axis.size)
        return (replace(made, variadic=axis.variadic, broadcast=axis.broadcast),)
