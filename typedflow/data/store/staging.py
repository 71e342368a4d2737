"""Writing the new files of one case into a folder of their own. This is what workers do."""

import secrets
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.lib import format as npy
from numpy.typing import NDArray
from torch import Tensor

from typedflow.core.runtime.randomness import stable_generator
from typedflow.data.formats.arrays import read_npy
from typedflow.data.layout import located
from typedflow.data.store.manifest import RECORD_NAME, pending_folder, write_json
from typedflow.data.store.record import (
    CaseRecord,
    StoredField,
    field_name,
    in_source_order,
    order_name,
    read_record,
)
from typedflow.data.store.sources import DatasetSource, FileSource, SourceCase, checksum, is_unicode
from typedflow.data.tensors import row_chunks
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted
from typedflow.stages.provenance import column_bounds
from typedflow.support.files import atomic_path

# The prefix of `atomic_path`, so that one sweep takes its leftovers too.
PARTIAL = ".partial-"
_CHUNK_ROWS = 1 << 16


class Staged(NamedTuple):
    record: CaseRecord
    folder: Path | None
    """Has the files that differ from the store's: new ones, those of a stopped run, or None."""


@dataclass(frozen=True)
class Stager:
    """Brings cases up to date. A domain is written again, whole, if any of its fields has changed."""

    root: Path
    source: FileSource | DatasetSource
    source_ids: tuple[str, ...]
    """The id of the source, and any other under which the store knows it."""
    shuffle_seed: int | None
    positions: dict[str, str]
    """The key of each domain's positions."""
    optional: frozenset[str]
    """Keys whose absence has a meaning, so that they go when their source does."""

    def __call__(self, case: str) -> Staged | DataError:
        try:
            if not is_unicode(case):
                raise DataError(f"case {case!a}: the name is not UTF-8. Rename it.")
            source, folder, pending = (
                self.source.case(case),
                self.root / case,
                pending_folder(self.root, case),
            )
            for staged in None, pending:
                record = read_record(staged or folder)
                if record and not self._changed_domains(source, record, [staged or folder, folder]):
                    return Staged(record, staged)
            return self._write(case, source)
        except DataError as error:
            # A new error, as this one's traceback would keep the case in memory.
            return DataError(str(error))

    def _changed_domains(
        self, source: SourceCase, record: CaseRecord, folders: list[Path]
    ) -> set[str | None]:
        stamps = {key: field.stamp for key, field in record.fields.items()}
        if (
            record.source_id != self.source_ids[0]
            or record.shuffle_seed != self.shuffle_seed
            or record.origin != source.origin
        ):
            return {stamp.domain for stamp in (*stamps.values(), *source.stamps.values())}

        def size(name: str) -> int | None:
            return next((path.stat().st_size for each in folders if (path := each / name).is_file()), None)

        changed = {stamps[key].domain for key in self.optional & (stamps.keys() - source.stamps.keys())}
        for key, stamp in source.stamps.items():
            if stamps.get(key) != stamp or size(field_name(key)) != record.fields[key].bytes:
                changed |= {stamp.domain, stamps.get(key, stamp).domain}
            elif stamp.domain and self.shuffle_seed is not None and not size(order_name(stamp.domain)):
                changed.add(stamp.domain)
        return changed

    def _write(self, case: str, source: SourceCase) -> Staged:
        folder = self.root / case
        known = read_record(folder)
        earlier = known or CaseRecord(fields={}, meshes={})
        domains = self._changed_domains(source, earlier, [folder])
        for name in {field_name(key) for key in source.stamps} - earlier.file_names() if known else ():
            if (folder / name).exists():
                raise DataError(
                    f"case {quoted(case)}: {folder / name} is in the way, and not the store's. Move it."
                )
        values = source.read([key for key, stamp in source.stamps.items() if stamp.domain in domains])
        others = [key for key in earlier.fields if key not in source.stamps and key not in self.optional]
        kept = [key for key in others if self._still_fits(key, earlier, folder, source, values.tensors)]
        stamps = {**source.stamps, **{key: earlier.fields[key].stamp for key in kept}}
        fields = {key: earlier.fields[key] for key in stamps if stamps[key].domain not in domains}
        staged = self.root / f"{PARTIAL}{secrets.token_hex(6)}"
        for domain in domains:
            order = None
            for key in (key for key in stamps if stamps[key].domain == domain):
                fresh = key in values.tensors
                tensor = values.tensors[key] if fresh else _stored(folder, earlier, key)
                if order is None and domain is not None and self.shuffle_seed is not None:
                    order = _permutation(len(tensor), self.shuffle_seed, case, domain)
                    _write_npy(staged / order_name(domain), order.shape, order.dtype.str, [order])
                first = tensor[0 if order is None else int(order[0])]
                fields[key] = StoredField(
                    stamp=stamps[key],
                    bytes=_write_npy(staged / field_name(key), tensor.shape, "<f4", _chunks(tensor, order)),
                    checksum=checksum(tensor),
                    fingerprint=values.fingerprints.get(key) if fresh else earlier.fields[key].fingerprint,
                    summary=[each.tolist() for each in (first, *column_bounds(tensor))] if domain else None,
                )
                del tensor, first
        read = {stamps[key].domain for key in values.tensors}
        meshes = {domain: mesh for domain, mesh in earlier.meshes.items() if domain not in read}
        record = CaseRecord(
            source_id=self.source_ids[0],
            shuffle_seed=self.shuffle_seed,
            origin=source.origin,
            fields={key: fields[key] for key in stamps},
            outdated=sorted({*earlier.outdated, *others} - stamps.keys() - self.optional),
            meshes=dict(sorted({**meshes, **values.meshes}.items())),
        )
        write_json(staged / RECORD_NAME, record)
        return Staged(record, staged)

    def _still_fits(
        self, key: str, earlier: CaseRecord, folder: Path, source: SourceCase, fresh: Mapping[str, Tensor]
    ) -> bool:
        """Whether a stored field that this config lacks is still of the case as it is now."""
        if earlier.source_id not in self.source_ids or earlier.origin != source.origin:
            return False
        stamp = earlier.fields[key].stamp
        # A file that is gone has been archived, which leaves the store's copy as good as it was.
        for file in stamp.files:
            if (
                source.folder
                and (path := located(source.folder, file.file)).exists()
                and file.has_changed(path)
            ):
                return False
        position = self.positions.get(stamp.domain or "", "")
        try:
            read_npy(folder / field_name(key), mmap=True)
            earlier.order(folder, stamp.domain)
            if position not in fresh or position not in earlier.fields:
                return position not in fresh
            before = earlier.fields[position].checksum or checksum(_stored(folder, earlier, position))
        except (DataError, OSError):
            return False
        return before == checksum(fresh[position])


def _stored(folder: Path, record: CaseRecord, key: str) -> Tensor:
    """A stored field in the source's order."""
    order = record.order(folder, record.fields[key].stamp.domain)
    return torch.from_numpy(in_source_order(read_npy(folder / field_name(key), mmap=True), order))


def _permutation(rows: int, seed: int, case: str, domain: str) -> NDArray[Any]:
    order = np.arange(rows, dtype="<u4" if rows <= 1 << 32 else "<i8")
    stable_generator(seed, case, domain, "shuffle").shuffle(order)
    return order


def _chunks(tensor: Tensor, order: NDArray[Any] | None) -> Iterator[NDArray[Any]]:
    if order is None:
        return row_chunks(tensor)
    array = np.ascontiguousarray(tensor.numpy())
    starts = range(0, len(order), _CHUNK_ROWS)
    return (array.take(order[start : start + _CHUNK_ROWS], 0, None, "clip") for start in starts)


def _write_npy(path: Path, shape: tuple[int, ...], dtype: str, chunks: Iterable[NDArray[Any]]) -> int:
    # Written in chunks, a mapped source is never copied whole, and a full disk is reported as one.
    with atomic_path(path) as partial_file, partial_file.open("wb") as stream:
        npy.write_array_header_1_0(stream, {"descr": dtype, "fortran_order": False, "shape": tuple(shape)})
        for rows in chunks:
            stream.write(rows.astype(dtype, order="C", copy=False).data)
        return stream.tell()
