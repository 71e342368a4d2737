"""The contract of a stage that picks the rows of one point set, and the keys that follow."""

from dataclasses import dataclass, replace
from typing import ClassVar

from typedflow.schema import dtypes
from typedflow.schema.axes import Axis, Origin, extent_of, extent_of_some, filter_among
from typedflow.schema.contracts import assumed_shapes
from typedflow.schema.edges import Contract, Edge
from typedflow.schema.indices import with_read_indices, with_stale_indices
from typedflow.schema.messages import Mismatch
from typedflow.schema.nodes import ANY_RECORD, ANY_TENSOR, ANYTHING, Array, Record, Schema, fields_in
from typedflow.schema.records import as_record, require_sample
from typedflow.schema.uses import KeyUse
from typedflow.schema.wording import listed


@dataclass(frozen=True)
class Selects(Contract):
    needs: Schema
    resamples: frozenset[str] = frozenset()
    # What `rows` is declared to return.
    returns: Schema = ANYTHING

    edits: ClassVar[bool] = True

    @property
    def takes(self) -> Schema:
        return self.needs

    @property
    def assumes(self) -> Schema:
        return ANY_RECORD

    @property
    def leader(self) -> str:
        """A needed key whose rows are those that the stage picks."""
        needs = self.needs if isinstance(self.needs, Record) else ANY_RECORD
        arrays = {
            key: value.rows or Axis()
            for key, value in sorted(needs.fields.items(), reverse=True)
            if isinstance(value, Array) and key not in needs.optional
        }
        named = {rows.name: key for key, rows in arrays.items() if rows.name}
        leaders = {name: key for name, key in named.items() if name in (self.resamples or named)}
        # Without names, only a lone key can be meant.
        leaders = leaders if named else {key: key for key in arrays}
        if len(leaders) != 1:
            raise Mismatch(
                "rows",
                f"a Select picks the rows of one point set, but its keys name {listed(sorted(leaders))}",
                "one named first axis",
                [],
                'Name the rows, as in Float[Tensor, "n 3"]. Choose among several with the second base '
                'Resamples[Literal["n"]].',
            )
        return next(iter(leaders.values()))

    def apply(self, produced: Schema, edge: Edge) -> Schema:
        match = edge.require(produced, self.needs)
        record = as_record(produced, edge)
        require_sample(record)
        edge.note_unfed(record, self.needs, others_pass=True)
        if not isinstance(self.needs, Record):
            edge.unknown = f"{edge.target} does not declare its keys"
            return ANY_RECORD
        before = record.edited(assumed_shapes(self.needs, record, match, edge))
        before = with_read_indices(before, self.needs.fields)
        rows = self._rows_in(before)
        picked = self._picked(rows, edge)
        moved: dict[str, Schema] = {}
        for key, value in before.fields.items():
            if isinstance(value, Array) and value.shape:
                places = _places(value, rows)
                shape = [picked if at in (places or ()) else axis for at, axis in enumerate(value.shape)]
                if places is None and value.rows:
                    shape[0] = Axis()
                if tuple(shape) != value.shape:
                    moved[key] = value.changed(shape=tuple(shape))
        after = replace(before.edited(moved), optional=before.optional)
        return with_stale_indices(before, after, edge.path)

    def _picked(self, rows: Axis, edge: Edge) -> Axis:
        """A mask filters. Row numbers may be of any count, unless they are declared as many as the rows."""
        picked = replace(edge.new_axis("selected", Origin.DRAWN), extent=extent_of_some([rows]))
        if not isinstance(self.returns, Array) or not isinstance(self.needs, Record):
            return picked
        if self.returns.dtypes == dtypes.BOOL:
            return replace(picked, filtered_by=edge.path)
        declared = self._rows_in(self.needs)
        reorders = declared.name and self.returns.rows == declared and declared.name not in self.resamples
        return (
            replace(picked, filtered_by=filter_among([rows]), extent=extent_of([rows]))
            if reorders
            else picked
        )

    def use(self, record: Record) -> KeyUse:
        reads = tuple(fields_in(self.needs))
        return KeyUse(reads, picks=tuple(dict.fromkeys((*reads, *record.fields))))

    def followers(self, produced: Schema) -> dict[str, tuple[int, ...]]:
        """The axes of each key that are the picked rows, as far as the types tell. Many keys have none."""
        assert isinstance(self.needs, Record)
        found: dict[str, tuple[int, ...]] = {}
        for record in (self.needs, produced if isinstance(produced, Record) else ANY_RECORD):
            rows = self._rows_in(record)
            for key, value in record.fields.items():
                places = _places(value, rows) if isinstance(value, Array) else None
                if places is not None and not found.get(key):
                    found[key] = places
        return found

    def _rows_in(self, record: Record) -> Axis:
        leader = record.fields.get(self.leader)
        return (leader if isinstance(leader, Array) else ANY_TENSOR).rows or Axis()


def _places(array: Array, rows: Axis) -> tuple[int, ...] | None:
    """Which of an array's axes are `rows`; None if only its length can tell."""
    shape, first = array.shape or (), array.rows
    if any(axis.variadic for axis in shape[:-1]) or (first is None and array.shape != ()):
        return None
    if rows.name and (same := tuple(at for at, axis in enumerate(shape) if axis.identity == rows.identity)):
        return same
    if first is None or (not first.name and first.size is not None):
        return (0,) if first and not rows.name and first.size == rows.size else ()
    is_other = first.name and rows.name and Origin.LOOSE not in (first.origin, rows.origin)
    return () if is_other else None
