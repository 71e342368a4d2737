"""Writing a new version of one case into a folder of its own. This is what workers do."""

import os
import secrets
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from torch import Tensor

from typedflow.core.runtime.randomness import stable_generator
from typedflow.data.layout import located
from typedflow.data.sources import Source, SourceCase
from typedflow.data.stamps import StampedValues, stamp_of
from typedflow.data.store.manifest import RECORD_NAME
from typedflow.data.store.record import CaseRecord, StoredCase, StoredField, StoredFile, file_name
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted
from typedflow.support.files import atomic_path, is_unicode, write_text

# The prefix of `atomic_path`, so that one sweep takes its leftovers too.
PARTIAL = ".partial-"
_CHUNK_ROWS = 1 << 16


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
        for key, inputs in source.inputs.items():
            if before.get(key) != inputs:
                changed |= {inputs.domain, before.get(key, inputs).domain}
        return changed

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
        orders = {domain: order for domain, order in old.orders.items() if domain not in domains}
        outdated = {**old.outdated, **{key: old.fields[key].file for key in others}}
        outdated = {key: name for key, name in outdated.items() if key not in {*inputs, *self.optional}}
        staged = self.root / f"{PARTIAL}{secrets.token_hex(6)}"
        staged.mkdir()
        for name in (*(each.file for each in (*fields.values(), *orders.values())), *outdated.values()):
            _share(earlier.folder / name, staged / Path(name).name)
        for domain in domains:
            order = None
            for key in (key for key in inputs if inputs[key].domain == domain):
                fresh = key in values.tensors
                array = values.tensors[key].numpy() if fresh else earlier.in_source_order(key)
                if order is None and domain is not None and self.wanted.shuffle_seed is not None:
                    order = _permutation(len(array), self.wanted.shuffle_seed, case, domain)
                    # No key's file has an "@".
                    orders[domain] = _write_npy(staged / f"order@{file_name(domain)}", order)
                fields[key] = StoredField(
                    **dict(_write_npy(staged / file_name(key), array, order)),
                    **StampedValues.of(array)._asdict(),
                    axes=("channel",) if domain is None else ("row", "channel"),
                    fingerprint=values.fingerprints.get(key) if fresh else old.fields[key].fingerprint,
                    inputs=inputs[key],
                    fluid_side=values.fluid_sides.get(key, "undeclared")
                    if fresh
                    else old.fields[key].fluid_side,
                )
                del array
        read = {inputs[key].domain for key in values.tensors}
        meshes = {domain: mesh for domain, mesh in old.meshes.items() if domain not in read}
        record = self.wanted.model_copy(
            update={
                "fields": {key: fields[key] for key in inputs},
                "orders": dict(sorted(orders.items())),
                "outdated": {key: file_name(key) for key in sorted(outdated)},
                "meshes": dict(sorted({**meshes, **values.meshes}.items())),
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
        if field.inputs.domain not in rewritten:
            return True

        def stamp_on_disk(key: str) -> str:
            return StampedValues.of(earlier.in_source_order(key)).stamp

        position = self.positions.get(field.inputs.domain or "", "")
        try:
            if field.stamp not in (None, stamp_on_disk(key)):
                return False
            if position not in fresh or position not in record.fields:
                return position not in fresh
            before = record.fields[position].stamp or stamp_on_disk(position)
        except (DataError, OSError, ValueError, IndexError):
            return False
        return before == StampedValues.of(fresh[position].numpy()).stamp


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


def _write_npy(path: Path, array: NDArray[Any], order: NDArray[Any] | None = None) -> StoredFile:
    """Written in chunks, a mapped source is never copied whole, and a full disk is reported as one."""
    dtype = array.dtype.newbyteorder("<").str
    array = array if order is None else np.ascontiguousarray(array)
    with atomic_path(path) as partial_file, partial_file.open("wb") as stream:
        npy.write_array_header_1_0(stream, {"descr": dtype, "fortran_order": False, "shape": array.shape})
        offset = stream.tell()
        for start in range(0, len(array), _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            rows = array[chunk] if order is None else array.take(order[chunk], 0, None, "clip")
            stream.write(rows.astype(dtype, order="C", copy=False).data)
    return StoredFile(file=path.name, dtype=dtype, shape=array.shape, offset=offset)
