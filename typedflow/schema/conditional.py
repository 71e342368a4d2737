"""The contract of a stage that runs only when a condition holds."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from typedflow.schema.axes import Axis, Origin, extent_of, filter_among
from typedflow.schema.composites import Sequential
from typedflow.schema.edges import Edge, Slot, connect
from typedflow.schema.errors import TypeMismatchException
from typedflow.schema.indices import stale_indices
from typedflow.schema.nodes import ANY_RECORD, ANYTHING, Array, Record, Schema, Union, Unknown, is_none, union
from typedflow.schema.wording import listed


@dataclass(frozen=True)
class Conditional(Sequential):
    """One stage, which is checked whether it runs or not. `holds` is None where that is not known yet."""

    holds: bool | None = None

    @property
    def takes(self) -> Schema:
        return super().takes if self.holds else ANYTHING

    @property
    def assumes(self) -> Schema:
        assumed = super().assumes
        # A record that skips the stage may have more keys than the stage asks for.
        return ANY_RECORD if isinstance(assumed, Record) and not self.holds else assumed

    def apply(self, produced: Schema, edge: Edge) -> Schema:
        (slot,) = self.slots
        inner = self._connected(produced, slot, edge)
        edge.inner.append(inner)
        before, after = inner.produced, inner.output
        output = after if self.holds else produced
        if self.holds is None:
            output = _Either(edge).of(produced, after)
        if not (isinstance(before, Record) and isinstance(after, Record) and isinstance(output, Record)):
            return output
        added = {key: schema for key, schema in after.fields.items() if key not in before.fields}
        # An open record may well have these keys without the stage.
        absent = () if output.open else added.keys() - output.fields.keys()
        gone = dict.fromkeys(absent, f"not added, as the condition of {edge.stage} is false")
        others = (before,) if self.holds else (*output.otherwise, after)
        return replace(
            output,
            conditional={**output.conditional, **added},
            gone={**output.gone, **gone},
            otherwise=() if self.holds is None else tuple(replace(each, otherwise=()) for each in others),
        )

    def _connected(self, produced: Schema, slot: Slot, edge: Edge) -> Edge:
        """Conditions go together, so a stage that may not run need fit only one record that they allow."""
        errors: list[TypeMismatchException] = []
        for record, reason in [(produced, "")] if self.holds else _possible(produced):
            try:
                inner = connect(record, edge.source, slot, edge.path)
            except TypeMismatchException as error:
                errors.append(error)
                continue
            if reason and self.holds is None:
                inner.unverified.append(f"only its condition can rule out that {reason}")
            return inner
        # A key that an earlier condition has left out is not what is wrong.
        raise next((error for error in errors if error.code != "typedflow-key"), errors[0])


def _possible(produced: Schema) -> Iterator[tuple[Schema, str]]:
    """What may reach a stage when its condition holds, each with the case that it leaves out."""
    yield produced, ""
    if not isinstance(produced, Record):
        if _without_none(produced) != produced:
            yield _without_none(produced), "the value is None"
        return
    yield from ((record, "an earlier condition is otherwise") for record in produced.otherwise)
    every = {key: _without_none(each) for key, each in {**produced.conditional, **produced.fields}.items()}
    if missing := [
        key for key in sorted(every) if key in produced.optional or every[key] != produced.fields.get(key)
    ]:
        yield produced.edited({key: every[key] for key in missing}), f"{listed(missing)} is missing"
    if present := sorted(produced.optional | (produced.conditional.keys() & produced.fields.keys())):
        yield produced.edited({}, dict.fromkeys(present, "left out")), f"{listed(present)} is there"


def _without_none(schema: Schema) -> Schema:
    return (
        union(each for each in schema.members if not is_none(each)) if isinstance(schema, Union) else schema
    )


@dataclass
class _Either:
    """What is true of an item both if it skipped the stage and if it went through it."""

    edge: Edge
    # Rows that are paired in both cases stay paired.
    axes: dict[tuple[Axis, Axis], Axis] = field(default_factory=dict)

    def of(self, skipped: Schema, applied: Schema) -> Schema:
        match skipped, applied:
            case _ if skipped == applied:
                return applied
            case (Unknown() as unknown, _) | (_, Unknown() as unknown):
                return unknown
            case Record(), Record():
                return self._record(skipped, applied)
            case Array(), Array() if skipped.cls == applied.cls:
                return self._array(skipped, applied)
        return ANYTHING if ANYTHING in (skipped, applied) else union([skipped, applied])

    def _record(self, skipped: Record, applied: Record) -> Record:
        fields: dict[str, Schema] = {}
        optional = set(skipped.optional | applied.optional)
        for key in {**skipped.fields, **applied.fields}:
            sides = [side for side in (skipped, applied) if key in side.fields]
            if len(sides) == 2:
                fields[key] = self.of(skipped.fields[key], applied.fields[key])
                continue
            other = applied if key in skipped.fields else skipped
            # A record whose keys are not all declared may well have this one, so nothing is known of it.
            if not other.open or key in other.gone:
                fields[key] = sides[0].fields[key]
                optional.add(key)
            elif key in stale_indices(sides[0]):
                fields[key] = sides[0].fields[key]
        gone = {key: fate for key, fate in skipped.gone.items() if key in applied.gone}
        is_open = skipped.open or applied.open
        kept = frozenset(optional & fields.keys())
        return replace(applied, fields=fields, optional=kept, open=is_open, gone=gone, name="", hint=None)

    def _array(self, skipped: Array, applied: Array) -> Schema:
        shape = None
        if skipped.shape is not None and applied.shape is not None:
            if [axis.variadic for axis in skipped.shape] != [axis.variadic for axis in applied.shape]:
                return union([skipped, applied])
            shape = tuple(map(self._axis, skipped.shape, applied.shape))
        dtypes = skipped.dtypes and applied.dtypes and skipped.dtypes | applied.dtypes
        stale = next((each.index for each in (applied, skipped) if each.index and each.index.outdated), None)
        index = applied.index if skipped.index == applied.index else stale
        columns = applied.columns if skipped.columns == applied.columns else None
        is_alike = skipped.is_delta == applied.is_delta
        unit = applied.unit if is_alike and skipped.unit == applied.unit else None
        mark = applied.delta_mark if skipped.delta_mark == applied.delta_mark else None
        return applied.changed(
            dtypes=dtypes, shape=shape, index=index, unit=unit, delta_mark=mark, columns=columns
        )

    def _axis(self, skipped: Axis, applied: Axis) -> Axis:
        if skipped == applied:
            return applied
        if (skipped, applied) not in self.axes:
            size = applied.size if applied.size == skipped.size else None
            is_new = applied.serial >= self.edge.serial and all(applied != other for _, other in self.axes)
            if not (applied.name and (is_new or applied.identity == skipped.identity)):
                name = applied.name or skipped.name
                unique = self.edge.new_axis(name and f"{name}_{len(self.axes)}", Origin.LOOSE)
                either = replace(unique, variadic=applied.variadic)
            else:
                either = applied
            self.axes[skipped, applied] = replace(
                either,
                size=size,
                filtered_by=filter_among((applied, skipped)),
                extent=extent_of((applied, skipped)),
            )
        return self.axes[skipped, applied]
