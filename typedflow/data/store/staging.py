"""Writing a new version of one case into a folder of its own. This is what workers do."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from typedflow.core.runtime.randomness import stable_generator
from typedflow.data.config.axes import ROW, TIME
from typedflow.data.layout import path_in_case
from typedflow.data.own_values import has_steps
from typedflow.data.sources import CaseValues, Source, SourceCase
from typedflow.data.stamps import StampedValues, stamp_of
from typedflow.data.store.manifest import RECORD_NAME
from typedflow.data.store.record import (
    SHAPE_AXES,
    CaseRecord,
    Inputs,
    StoredCase,
    StoredField,
    StoredFile,
    file_name,
)
from typedflow.data.store.writing import FieldWriter, writing
from typedflow.data.trajectory import Trajectory
from typedflow.data.windows import runs
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted
from typedflow.specs.fields import SampleField
from typedflow.support.files import atomic_path, is_unicode, write_text

# The prefix of `atomic_path`, so that one sweep takes its leftovers too.
PARTIAL = ".partial-"

# For each stored row, its number in the source.
Order = NDArray[np.integer[Any]]
# A key, and the next of its values.
KeyPart = tuple[str, NDArray[Any]]


class Staged(NamedTuple):
    case: StoredCase
    is_new: bool
    """Whether it has been written now, so that its folder is still to be moved to its place."""
    strays: list[str]
    """Keys of a user's own data set that are not stored."""


@dataclass(frozen=True)
class Stager:
    """Brings cases up to date. A domain is written again, whole, if any of its fields has changed."""

    root: Path
    source: Source
    wanted: CaseRecord
    """Has what all records share: the source's id, the seed and the origin."""
    source_ids: tuple[str, ...]
    """The ids under which the store knows the source."""
    fields: dict[str, SampleField]
    folders: dict[str, str]
    """By case, the folder of the version that the store has now."""
    positions: dict[str, str]
    """The key of each domain's positions."""
    optional: frozenset[str]
    """Keys whose absence has a meaning, so that they go when their source does."""

    def __call__(self, case: str) -> Staged:
        if not is_unicode(case):
            raise DataError(f"case {case!a}: the name is not UTF-8. Rename it.")
        source = self.source.survey(case)
        current = StoredCase.read(self.root, case, self.folders[case]) if case in self.folders else None
        # A stopped run has left versions that the manifest does not point to yet.
        versions = [current] if current else []
        versions += StoredCase.versions(self.root, case, but=current.stamp if current else None)
        for version in versions:
            if not self._changed_domains(source, version):
                return Staged(version, False, [*source.strays])
        earlier = versions[0] if versions else StoredCase(self.root / case, CaseRecord(), None)
        return Staged(self._write(case, source, earlier), True, [*source.strays])

    def _changed_domains(self, source: SourceCase, version: StoredCase) -> set[str | None]:
        record, shared = version.record, {"source_id", "shuffle_seed", "origin"}
        before = {key: field.inputs for key, field in record.fields.items()}
        if version.stamp is None or any(
            getattr(record, each) != getattr(self.wanted, each) for each in shared
        ):
            return {inputs.domain for inputs in (*before.values(), *source.inputs.values())}
        changed = {before[key].domain for key in self.optional & (before.keys() - source.inputs.keys())}
        changed |= {domain for domain, order in record.orders.items() if not version.has_whole(order)}
        changed |= {each.inputs.domain for each in record.fields.values() if not version.has_whole(each)}
        changed |= self._shuffled_domains(source, record) ^ record.orders.keys()
        for key, inputs in source.inputs.items():
            field = record.fields.get(key)
            is_same = field and (field.inputs, field.axes) == (inputs, source.axes[key])
            if not is_same or (TIME in source.axes[key] and not np.array_equal(source.times, version.times)):
                changed |= {inputs.domain, before.get(key, inputs).domain}
        return changed

    def _shuffled_domains(self, source: SourceCase, old: CaseRecord) -> set[str]:
        """The domains to shuffle: all but grids, where the order of the rows gives their places."""
        if self.wanted.shuffle_seed is None:
            return set()
        given = {inputs.domain for inputs in source.inputs.values()}
        facts = [(source.inputs[key].domain, axes) for key, axes in source.axes.items()]
        facts += [
            (each.inputs.domain, each.axes) for each in old.fields.values() if each.inputs.domain not in given
        ]
        grids = {domain for domain, axes in facts if axes == SHAPE_AXES}
        return {domain for domain, _ in facts if domain is not None and domain not in grids}

    def _write(self, case: str, source: SourceCase, earlier: StoredCase) -> StoredCase:
        old, domains = earlier.record, self._changed_domains(source, earlier)
        self._require_free_names(case, source, old)
        values = source.read([key for key, inputs in source.inputs.items() if inputs.domain in domains])
        others = [key for key in old.fields if key not in source.inputs and key not in self.optional]
        kept = [key for key in others if self._still_fits(key, earlier, source, values.tensors, domains)]
        inputs = {**source.inputs, **{key: old.fields[key].inputs for key in kept}}
        fields = {key: old.fields[key] for key in inputs if inputs[key].domain not in domains}
        untouched = {field.inputs.domain for field in fields.values()}
        orders = {domain: order for domain, order in old.orders.items() if domain in untouched}
        outdated = {**old.outdated, **{key: old.fields[key].file for key in others}}
        outdated = {key: name for key, name in outdated.items() if key not in {*inputs, *self.optional}}
        staged = self.root / f"{PARTIAL}{secrets.token_hex(6)}"
        staged.mkdir()
        for name in (*(each.file for each in (*fields.values(), *orders.values())), *outdated.values()):
            _share(earlier.folder / name, staged / Path(name).name)
        axes = {key: source.axes[key] if key in source.axes else old.fields[key].axes for key in inputs}
        times = (source.times.tolist() or old.times) if any(TIME in each for each in axes.values()) else []
        rewritten = {key: each.domain for key, each in inputs.items() if each.domain in domains}
        rows = {
            domain: len(values.tensors[key]) if key in values.tensors else old.fields[key].rows
            for key, domain in rewritten.items()
            if ROW in axes[key]
        }
        permutations = self._permutations(case, self._shuffled_domains(source, old), rows)
        orders |= {domain: _written_order(staged, domain, order) for domain, order in permutations.items()}
        parts = self._parts(case, [*rewritten], values, earlier)
        shuffled = {key: permutations[domain] for key, domain in rewritten.items() if domain in permutations}
        writers = _written_fields(staged, {key: axes[key] for key in rewritten}, len(times), parts, shuffled)
        fields |= {key: _described(key, each, inputs[key], values, old) for key, each in writers.items()}
        read = {inputs[key].domain for key in values.tensors}
        meshes = {domain: mesh for domain, mesh in old.meshes.items() if domain not in read}
        record = self.wanted.model_copy(
            update={
                "fields": {key: fields[key] for key in inputs},
                "orders": dict(sorted(orders.items())),
                "outdated": {key: file_name(key) for key in sorted(outdated)},
                "meshes": dict(sorted({**meshes, **values.meshes}.items())),
                "times": times,
            }
        )
        write_text(staged / RECORD_NAME, text := record.model_dump_json(indent=1) + "\n")
        return StoredCase(staged, record, stamp_of(case, text))

    def _require_free_names(self, case: str, source: SourceCase, old: CaseRecord) -> None:
        old_names = [Path(name).name for name in old.file_names()]
        for name in {file_name(key) for key in source.inputs}.difference(old_names):
            if (path := self.root / case / name).exists() and old.fields:
                raise DataError(f"case {quoted(case)}: {path} is in the way, and not the store's. Move it.")

    def _permutations(self, case: str, domains: set[str], rows: Mapping[str | None, int]) -> dict[str, Order]:
        seed = self.wanted.shuffle_seed or 0
        return {
            domain: _permutation(rows[domain], seed, case, domain) for domain in domains if domain in rows
        }

    def _parts(self, case: str, keys: list[str], first: CaseValues, earlier: StoredCase) -> Iterator[KeyPart]:
        """Each key's values; a trajectory's in runs of steps, so that each source file is read once."""
        varying = {key: each for key, each in first.tensors.items() if has_steps(each, self.fields[key])}
        for key in keys:
            if key not in first.tensors:
                yield from ((key, part) for part in _stored_parts(earlier, key))
            elif key not in varying:
                yield key, first.tensors[key].numpy()
        for run in (
            Trajectory(self.source, case, self.fields, varying).finite_runs(carry=0) if varying else ()
        ):
            yield from (
                (key, each if self.fields[key].domain else each[0]) for key, each in run.arrays.items()
            )

    def _still_fits(
        self,
        key: str,
        earlier: StoredCase,
        source: SourceCase,
        fresh: Mapping[str, Tensor],
        rewritten: set[str | None],
    ) -> bool:
        """Whether a stored field that this config lacks is still of the case as it is now."""
        record, field = earlier.record, earlier.record.fields[key]
        if record.source_id not in self.source_ids or record.origin != self.wanted.origin:
            return False
        # A file that is gone has been archived, which leaves the store's copy as good as it was.
        paths = [
            (path_in_case(source.folder, each.file), each) for each in field.inputs.files if source.folder
        ]
        if any(path.exists() and each.has_changed(path) for path, each in paths):
            return False
        if field.varies and len(source.times) and not np.array_equal(source.times, earlier.times):
            return False
        if field.inputs.domain not in rewritten:
            return True
        if field.axes == SHAPE_AXES and field.inputs.domain in self._shuffled_domains(source, record):
            return False
        position = self.positions.get(field.inputs.domain or "", "")
        try:
            if field.stamp not in (None, StampedValues.of(_stored_parts(earlier, key)).stamp):
                return False
            if position not in fresh or position not in record.fields:
                return position not in fresh
            # The first step's positions stand for those of a mesh that moves.
            stamp = None if record.fields[position].varies else record.fields[position].stamp
            before = stamp or StampedValues.of(earlier.in_source_order(position, range(1))).stamp
        except (DataError, OSError, ValueError, IndexError):
            return False
        return before == StampedValues.of(fresh[position].numpy()).stamp


def _written_order(folder: Path, domain: str, order: Order) -> StoredFile:
    # No key's file has an "@".
    with writing(folder / f"order@{file_name(domain)}", (ROW,)) as writer:
        writer.add(order)
    return writer.file


def _written_fields(
    folder: Path,
    axes: Mapping[str, tuple[str, ...]],
    steps: int,
    parts: Iterable[KeyPart],
    orders: Mapping[str, Order],
) -> dict[str, FieldWriter]:
    with ExitStack() as stack:
        writers = {
            key: stack.enter_context(writing(folder / file_name(key), axes[key], steps)) for key in axes
        }
        for key, part in parts:
            writers[key].add(part, orders.get(key))
    return writers


def _stored_parts(stored: StoredCase, key: str) -> Iterator[NDArray[Any]]:
    field = stored.record.fields[key]
    steps = runs(field.shape[0], field.size // field.shape[0]) if field.varies else [None]
    return map(partial(stored.in_source_order, key), steps)


def _described(
    key: str, writer: FieldWriter, inputs: Inputs, read: CaseValues, old: CaseRecord
) -> StoredField:
    is_fresh = key in read.tensors
    return StoredField(
        **dict(writer.file),
        **writer.stamper.result()._asdict(),
        axes=writer.axes,
        fingerprint=read.fingerprints.get(key) if is_fresh else old.fields[key].fingerprint,
        inputs=inputs,
        fluid_side=read.fluid_sides.get(key, "undeclared") if is_fresh else old.fields[key].fluid_side,
    )


def _share(file: Path, link: Path) -> None:
    """Two versions may have one file, since neither changes it."""
    try:
        os.link(file, link)
    except FileNotFoundError:
        pass
    except OSError:
        with atomic_path(link) as partial:
            shutil.copyfile(file, partial)


def _permutation(rows: int, seed: int, case: str, domain: str) -> Order:
    order = np.arange(rows, dtype="<u4" if rows <= 1 << 32 else "<i8")
    stable_generator(seed, case, domain, "shuffle").shuffle(order)
    return order
