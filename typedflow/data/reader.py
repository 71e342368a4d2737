"""Reading the fields of one case."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from typedflow.data.associations import warn_of_odd_cases
from typedflow.data.config.axes import TIME
from typedflow.data.config.dataset import EvenlySpaced
from typedflow.data.faults import naming
from typedflow.data.fields import Field
from typedflow.data.formats.protocol import Floats
from typedflow.data.key_values import KeyValues
from typedflow.data.layout import Layout
from typedflow.data.open_files import OpenFiles
from typedflow.data.places import check_same_places
from typedflow.data.precision import check_rounding, lost_share_of_deltas, rounded_deltas
from typedflow.data.provenance import Provenance
from typedflow.data.store.reading import open_field
from typedflow.data.store.record import StoredCase
from typedflow.data.tensors import as_field, check_rows
from typedflow.data.timelines import shown_time
from typedflow.schema.errors import DataError


class CaseReader:
    """Reads `keys` of a case. Values keep their file's precision until they become a sample's.

    A key that varies in time comes as `[rows, steps, width]`, at `steps`, or at all if that is None. Given
    the step that is the `present`, those that are no outputs come at that step alone, as `[rows, width]`.
    """

    def __init__(
        self,
        layout: Layout,
        case: str,
        keys: Sequence[str] = (),
        steps: range | None = None,
        present: int | None = None,
    ) -> None:
        self._layout = layout
        self._case = case
        self._keys = keys
        self._steps, self._present = steps, present
        self._first_step = steps[0] if steps else 0

    # `fields` sets both afresh, so these defaults serve only the other methods.
    @cached_property
    def _files(self) -> OpenFiles:
        return OpenFiles(self._layout, self._case, self._keys, step=self._first_step)

    @cached_property
    def _values(self) -> KeyValues:
        return KeyValues(self._files)

    @property
    def provenance(self) -> Provenance:
        """Where the values come from, as the files that this reader has open tell it."""
        return Provenance(self._files, self._values)

    def fields(self, stored: StoredCase | None = None, in_pass: bool = False) -> dict[str, Field]:
        """The fields. Those that their files hold just as a sample needs them stay unread.

        Args:
            stored: The case's place in a store, whose word is then taken for what the files hold.
            in_pass: Whether all values of all cases are gone through, so that checksums cost little more.
        """
        keys = self._with_positions()
        self._files = OpenFiles(self._layout, self._case, keys, in_pass, self._first_step)
        self._values = KeyValues(self._files)
        fields, graphs, stepwise = {}, {}, []
        # The shape of a grid without positions is known from its other keys.
        for key in sorted(keys, key=self._comes_last) if self._layout.has_axes else keys:
            with naming(self._case, key):
                if field := stored and self._stored_field(stored, key):
                    fields[key] = field
                elif self._layout.fields[key].role == "edges":
                    graphs[key] = self._values.edges(key)
                    fields[key] = Field(graphs[key].edges, None)
                elif not self._layout.varies(key):
                    fields[key] = self._field(key, self._values.read(key))
                elif TIME in self._layout.source(key).axes:
                    steps = self.steps_of(key)
                    fields[key] = self._field(key, self._values.read(key, steps), steps)
                else:
                    stepwise.append(key)
        fields |= self._step_by_step(stepwise) if stepwise else {}
        fields = {key: fields[key] for key in keys}
        if stored is not None and stored.record.orders:
            for field in fields.values():
                field.shuffled = field.point_set in stored.record.orders
        check_rows(self._case, fields, self._layout.fields)
        for key, graph in graphs.items():
            with naming(self._case, key):
                graph.require_rows(fields, self._layout.fields[key].describes or "")
        for domain in self._values.row_meshes:
            self._values.check_places(domain)
            # A pass compares all cases at its end.
            if not in_pass:
                at = self._values.association(domain)
                first, usual = self._layout.memos.first_associations.setdefault(domain, (self._case, at))
                warn_of_odd_cases({first: {domain: usual}, self._case: {domain: at}})
        return fields if keys is self._keys else {key: fields[key] for key in self._keys}

    def opened(self) -> dict[str, Field]:
        """The fields for a sample. Of a store, they outlast a conversion that goes on meanwhile."""
        store = self._layout.store
        return store.read(self._case, self.fields) if store else self.fields()

    def times(self) -> Floats:
        """The time of each of the case's time steps."""
        return self._files.times()

    def steps_of(self, key: str) -> range:
        """The time steps at which a key that varies is read."""
        if self._present is not None and not self._layout.fields[key].is_target:
            return range(self._present, self._present + 1)
        return range(len(self.times())) if self._steps is None else self._steps

    def read(self, in_pass: bool = False) -> dict[str, Tensor]:
        """The values for one pass, which may lie in their files and so need not fit in memory."""
        stored = self._layout.store.case(self._case) if self._layout.store else None
        return {key: each.for_pass() for key, each in self.fields(stored, in_pass).items()}

    def _stored_field(self, stored: StoredCase, key: str) -> Field | None:
        """A key that a store declares with the spec's domain and width. Its file is opened, and no more."""
        layout, wanted = self._layout, self._layout.fields[key]
        entry = stored.record.fields.get(layout.stored_keys.get(key, ""))
        if entry is None or not entry.serves(wanted):
            if wanted.describes:
                raise layout.not_stored(self._case, key)
            return None
        if not stored.record.times:
            return open_field(stored, entry, None, layout.mmap)
        if entry.varies != layout.varies(key):
            raise DataError("it has steps in other cases, but not in this one. Give it steps in all.")
        present = None if wanted.is_target else self._present
        steps = (self.steps_of(key) if present is None else present) if entry.varies else None
        return open_field(stored, entry, steps, layout.mmap)

    def _comes_last(self, key: str) -> bool:
        return isinstance(self._layout.source(key), EvenlySpaced) or self._layout.fields[key].is_structure

    def _with_positions(self) -> Sequence[str]:
        """The keys, and the positions with whose rows each step's own mesh or file must agree."""
        layout, keys = self._layout, self._keys
        if layout.store:
            return keys
        domains = [
            layout.fields[key].domain
            for key in keys
            if layout.varies(key) and layout.source(key).opens_each_step
        ]
        positions = (layout.specs.position_key(domain) for domain in dict.fromkeys(domains) if domain)
        lacking = [key for key in positions if key not in keys and layout.has(self._case, key)]
        return [*lacking, *keys] if lacking else keys

    def _step_by_step(self, keys: list[str]) -> dict[str, Field]:
        """The keys whose steps are files or meshes. Only one step's are open at a time."""
        layout, steady = self._layout, self._values.row_meshes
        parts = {key: list[NDArray[Any]]() for key in keys}
        wanted = {key: self.steps_of(key) for key in keys}
        first_places: dict[str, tuple[int, Floats]] = {}
        # A pass reads a trajectory in parts, and each part must have the rows of the first time step.
        with_first = self._present is None
        for step in sorted({*(step for steps in wanted.values() for step in steps), *[0] * with_first}):
            self._values.go_to(step, steady)
            for key in (key for key in keys if step in wanted[key] or (with_first and not step)):
                with naming(self._case, key):
                    values = self._at_step(key, step)
                    if parts[key] and len(values) != len(parts[key][0]):
                        raise other_rows(len(values), step, len(parts[key][0]), wanted[key][0])
                    parts[key] += [values] * (step in wanted[key])
            for domain, meshes in self._values.row_meshes.items():
                self._values.check_places(domain)
                if layout.varies(key := layout.specs.position_key(domain)):
                    places = next(reversed(meshes)).positions(self._values.association(domain))
                    first, before = first_places.setdefault(domain, (step, places))
                    with naming(self._case, key):
                        if len(places) != len(before):
                            raise other_rows(len(places), step, len(before), first)
                        check_same_places(before, places, f"the steps {first} and {step}", domain, [domain])
        self._values.go_to(self._first_step, steady)
        fields = {}
        for key in keys:
            with naming(self._case, key):
                fields[key] = self._field(key, np.concatenate(parts.pop(key)), wanted[key])
        return fields

    def _at_step(self, key: str, step: int) -> NDArray[Any]:
        try:
            values = self._values.read(key)
        except DataError as error:
            times = self.times()
            end = {len(times) - 1: "until", 0: "since"}.get(step)
            fix = f' If only this step is at fault, "{end}" leaves it out.' if end and len(times) > 1 else ""
            raise DataError(f"at the time {shown_time(times[step])}: {error}{fix}") from error.__cause__
        self._files.require_on_time(key)
        return values

    def _field(self, key: str, values: NDArray[Any], steps: range | None = None) -> Field:
        field, source = self._layout.fields[key], self._layout.source(key)
        if steps is None:
            converted = as_field(values, field, self._values.label(key))
        else:
            if field.domain is None and TIME not in source.axes:
                values = values.reshape(-1, field.width)
            converted = as_field(values, field.in_rows(), self._values.label(key))
            if field.domain is not None:
                converted = converted.reshape(len(steps), -1, field.width).swapaxes(0, 1)
            if self._present is not None and not field.is_target:
                converted = converted[..., 0, :]
        # What is derived has no reference value, and on an even mesh differs by rounding alone.
        if key not in self._layout.allow_rounding and not source.derive and field.dtype == "float32":
            self._check_rounding(key, values, steps)
            if steps and field.is_target and field.domain and (stride := self._layout.delta_stride):
                self._check_deltas(key, values.reshape(len(steps), -1, field.width), stride)
        if key in self._values.mapped and np.may_share_memory(self._values.mapped[key][0], converted):
            _, file, entry = self._values.mapped[key]
            return Field(converted, field.domain, file, f"{entry}{converted.shape}" if steps else entry)
        return Field(converted, field.domain)

    def _check_rounding(self, key: str, values: NDArray[Any], steps: range | None) -> None:
        try:
            check_rounding(values, key, self._layout.fields[key])
        except DataError:
            if steps is None:
                raise
            # A flow may start nearly at rest, so its range is that of the whole trajectory.
            for step in self._witnesses(key, 0):
                with suppress(DataError):
                    check_rounding(
                        np.concatenate([values, self._unrounded(key, step)]), key, self._layout.fields[key]
                    )
                    return
            raise

    def _check_deltas(self, key: str, by_step: NDArray[Any], stride: int) -> None:
        if not (share := lost_share_of_deltas([by_step])):
            return
        # A flow may settle, so its deltas are those of the whole trajectory.
        for step in self._witnesses(key, stride):
            pair = np.concatenate([self._unrounded(key, each) for each in (step, step + stride)])
            if not lost_share_of_deltas([by_step, pair.reshape(2, *by_step.shape[1:])]):
                return
        raise rounded_deltas(key, share)

    def _witnesses(self, key: str, stride: int) -> Iterator[int]:
        """Time steps at which a field may span more than in this window. The last one to do so is first."""
        known, place = self._layout.memos.witnesses, (self._case, key, stride)
        count = len(self.times()) - stride
        likely = [known.get(place, 0), count // 2, count - 1]
        for step in dict.fromkeys([*likely, *range(count)]):
            if 0 <= step < count:
                known[place] = step
                yield step

    def _unrounded(self, key: str, step: int) -> NDArray[Any]:
        return CaseReader(self._layout, self._case, [key], range(step, step + 1))._values.read(key)


def other_rows(rows: int, step: int, expected: int, first: int) -> DataError:
    return DataError(
        f"has {rows:,} rows at step {step}, but {expected:,} at step {first}. A row's history needs the same "
        "points at each step, so map the results onto one mesh."
    )
