"""Converting cases to a store of memory-mappable .npy files."""

import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from numpy.lib import format as npy
from torch import Tensor

from typedflow.aero.config import AeroConfig
from typedflow.aero.data.cases import dataset_section, find_cases
from typedflow.aero.data.faults import naming
from typedflow.aero.data.layout import Layout, file_name
from typedflow.aero.data.reader import CaseReader
from typedflow.aero.data.store.folder import Store, staging_folder
from typedflow.aero.data.store.manifest import RECORD_NAME, CaseRecord, FieldStamp, read_record, write_json
from typedflow.aero.data.tensors import row_chunks
from typedflow.aero.data.work import Progress, map_cases, no_progress
from typedflow.schema.errors import DataError
from typedflow.specs.fields import SampleField
from typedflow.support.files import atomic_path, user_path


@dataclass
class Conversion:
    """What became of each case."""

    converted: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    failed: dict[str, DataError] = field(default_factory=dict)


def convert(
    config: AeroConfig,
    directory: str | os.PathLike[str],
    *,
    workers: int = 0,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> Conversion:
    """Bring the store in `directory` up to date. A bad case is left out, and the others go on."""
    folder = user_path(directory).resolve()
    splits = find_cases(dataset_section(config))
    cases, store, conversion = splits[None], Store(folder, config), Conversion()
    stage = partial(_stage_case, Layout.of(config, splits["train"]), config.sample_fields(), folder)
    with store.opened(cases), map_cases(stage, cases, workers, scheduler) as results:
        for result, case in zip(progress(results, "Converting", len(cases)), cases, strict=True):
            if result is None:
                conversion.unchanged.append(case)
            elif isinstance(result, DataError):
                conversion.failed[case] = result
            else:
                store.put(case, result)
                conversion.converted.append(case)
        store.finish([case for case in cases if case not in conversion.failed])
    return conversion


def _stage_case(
    layout: Layout, needed: dict[str, SampleField], store: Path, case: str
) -> Path | DataError | None:
    """A staging folder with the case, or what is wrong with it, or None if the store has it already."""
    try:
        keys = layout.keys_to_keep(case, needed)
        reader = CaseReader(layout, case, keys)
        # Stamped before reading, a source that changes meanwhile is converted again next time.
        stamps = {key: _stamp(layout, case, key) for key in keys}
        if _is_current(store / case, stamps):
            return None
        tensors = reader.read(finite=True)
        domains = [domain for domain in layout.specs.domains if layout.specs.position_key(domain) in keys]
        meshes = {domain: mesh for domain in domains if (mesh := reader.source_mesh(domain))}
    except DataError as error:
        # A new error, as this one's traceback would keep the case in memory.
        return DataError(str(error))
    staged = staging_folder(store)
    sizes = {key: _write_npy(staged / file_name(key, ".npy"), tensor) for key, tensor in tensors.items()}
    write_json(staged / RECORD_NAME, CaseRecord(sources=stamps, meshes=meshes, stored_bytes=sizes))
    return staged


def _stamp(layout: Layout, case: str, key: str) -> FieldStamp:
    with naming(case, key):
        path = layout.file(case, key)
        status = path.stat()
    spec, source = layout.fields[key], layout.sources.get(key)
    return FieldStamp(
        file=layout.relative(case, path),
        bytes=status.st_size,
        modified_ns=status.st_mtime_ns,
        array=source.array if source else None,
        derive=source.derive if source else None,
        at=layout.declared_association(spec.domain),
        domain=spec.domain,
        width=spec.width,
    )


def _is_current(folder: Path, stamps: dict[str, FieldStamp]) -> bool:
    record = read_record(folder)
    if record is None or record.sources != stamps:
        return False
    files = {key: folder / file_name(key, ".npy") for key in stamps}
    return record.stored_bytes == {key: path.stat().st_size for key, path in files.items() if path.is_file()}


def _write_npy(path: Path, tensor: Tensor) -> int:
    # Written in chunks, a mapped source is never copied whole, and a full disk is reported as one.
    with atomic_path(path) as partial_file, partial_file.open("wb") as stream:
        npy.write_array_header_1_0(
            stream, {"descr": "<f4", "fortran_order": False, "shape": tuple(tensor.shape)}
        )
        for rows in row_chunks(tensor):
            stream.write(rows.astype("<f4", copy=False).tobytes())
        return stream.tell()
