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
from typedflow.data.faults import naming
from typedflow.data.layout import located
from typedflow.data.reader import other_rows
from typedflow.data.sources import Source, SourceCase, Values
from typedflow.data.stamps import Stamp, Stamper, stamp_of
from typedflow.data.store.manifest import RECORD_NAME
from typedflow.data.store.record import SHAPE_AXES, CaseRecord, Inputs, StoredCase, StoredField, file_name
from typedflow.data.store.writing import FieldWriter, writing
from typedflow.data.tensors import check_finite_fields
from typedflow.data.windows import runs
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted
from typedflow.support.files import atomic_path, is_unicode, write_text

# The prefix of `atomic_path`, so that one sweep takes its leftovers too.
PARTIAL = ".partial-"


class Staged(NamedTuple):
    case: StoredCase
    is_new: bool
    """Whether it has been written now, so that its folder is still to be moved to its place."""
    strays: list[str]


@dataclass(frozen=True)
class Stager:
    """Brings cases up to date. A domain is written again, whole, if any of its fields has changed."""

    root: Path
    source: Source
    wanted: CaseRecord
    """Has what all records share: the source's id, the seed and the origin."""
    source_ids: tuple[str, ...]
    """Those under which the store knows the source."""
    folders: dict[str, str]
    """Of the cases that the store has."""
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
        """All but grids, whose rows have their places by their order."""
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
        old_names = [Path(name).name for name in old.file_names()]
        for name in {file_name(key) for key in source.inputs}.difference(old_names):
            if (path := self.root / case / name).exists() and old.fields:
                raise DataError(f"case {quoted(case)}: {path} is in the way, and not the store's. Move it.")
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
        in_time = any(TIME in each for each in axes.values())
        times = (source.times.tolist() or old.times) if in_time else []
        rewritten = [key for key in inputs if inputs[key].domain in domains]
        permutations: dict[str | None, NDArray[Any]] = {}
        rows = {
            inputs[key].domain: len(values.tensors[key]) if key in values.tensors else old.fields[key].rows
            for key in rewritten
            if ROW in axes[key]
        }
        for domain in self._shuffled_domains(source, old) & rows.keys():
            permutations[domain] = _permutation(rows[domain], self.wanted.shuffle_seed or 0, case, domain)
            # No key's file has an "@".
            with writing(staged / f"order@{file_name(domain)}", (ROW,)) as writer:
                writer.add(permutations[domain])
            orders[domain] = writer.file
        with ExitStack() as stack:
            writers = {
                key: stack.enter_context(writing(staged / file_name(key), axes[key], len(times)))
                for key in rewritten
            }
            for key, part in _parts(self.source, case, rewritten, source, values, earlier):
                writers[key].add(part, permutations.get(inputs[key].domain))
        for key, writer in writers.items():
            fields[key] = _described(key, writer, inputs[key], values, old)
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
        paths = [(located(source.folder, each.file), each) for each in field.inputs.files if source.folder]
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
            if field.stamp not in (None, _stamp_of_parts(_stored_parts(earlier, key))):
                return False
            if position not in fresh or position not in record.fields:
                return position not in fresh
            # The first step's positions stand for those of a mesh that moves.
            stamp = None if record.fields[position].varies else record.fields[position].stamp
            before = stamp or _stamp_of_parts([earlier.in_source_order(position, range(1))])
        except (DataError, OSError, ValueError, IndexError):
            return False
        return before == _stamp_of_parts([fresh[position].numpy()])


def _parts(
    whole: Source, case: str, keys: list[str], source: SourceCase, first: Values, earlier: StoredCase
) -> Iterator[tuple[str, NDArray[Any]]]:
    """Each key's values; a trajectory's in runs of steps, so that each of the source's files is read once."""
    for key in keys:
        parts = [first.tensors[key].numpy()] if key in first.tensors else _stored_parts(earlier, key)
        yield from ((key, part) for part in parts)
    if varying := [key for key in first.tensors if TIME in source.axes[key]]:
        for run in runs(len(source.times) - 1, sum(first.tensors[key].nbytes for key in varying)):
            steps = range(run.start + 1, run.stop + 1)
            check_finite_fields(case, tensors := dict(whole.steps(case, varying, steps)), steps)
            for key in varying:
                if (rows := len(tensors[key])) != len(first.tensors[key]) and ROW in source.axes[key]:
                    with naming(case, key):
                        raise other_rows(rows, run.start + 1, len(first.tensors[key]), 0)
                yield key, tensors.pop(key).numpy()


def _stored_parts(stored: StoredCase, key: str) -> Iterator[NDArray[Any]]:
    field = stored.record.fields[key]
    steps = runs(field.shape[0], field.size // field.shape[0]) if field.varies else [None]
    return map(partial(stored.in_source_order, key), steps)


def _stamp_of_parts(parts: Iterable[NDArray[Any]]) -> Stamp:
    stamper = Stamper()
    for part in parts:
        stamper.add(part)
    return stamper.result().stamp


def _described(key: str, writer: FieldWriter, inputs: Inputs, read: Values, old: CaseRecord) -> StoredField:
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


def _permutation(rows: int, seed: int, case: str, domain: str) -> NDArray[Any]:
    order = np.arange(rows, dtype="<u4" if rows <= 1 << 32 else "<i8")
    stable_generator(seed, case, domain, "shuffle").shuffle(order)
    return order
