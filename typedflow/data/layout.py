"""Which file of a case holds each key."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar
from urllib.parse import unquote

import numpy as np
from pydantic import JsonValue

from typedflow.data.cases import all_cases
from typedflow.data.completing import UNLISTED, completed, left_to_do
from typedflow.data.config.dataset import Association, DatasetConfig, FieldSource, declared_grid_axes
from typedflow.data.config.protocol import DataConfig, dataset_section
from typedflow.data.config.rescaling import UNCHANGED, Rescaling, mesh_rescaling
from typedflow.data.faults import naming
from typedflow.data.formats import KEY_SUFFIXES, reader_for, stem
from typedflow.data.formats.protocol import Reader, ReadOptions
from typedflow.data.memos import FileSeries, Memos
from typedflow.data.patterns import files_in_time, files_named, of_case
from typedflow.data.stacked import is_stacked, with_root_files
from typedflow.data.store.reading import OpenStore
from typedflow.data.store.record import StoredCase, StoredField
from typedflow.data.timelines import step_at
from typedflow.schema.errors import DataError, TypedflowError
from typedflow.schema.wording import did_you_mean, listed, quoted
from typedflow.specs.fields import SampleField, shape_key, spec_fields
from typedflow.specs.model import ModelDataSpecs
from typedflow.support.files import path_from

Answer = TypeVar("Answer")

_EXAMPLE_CASES = 3
_STORE_IT = "Run `typedflow convert` with a config that has this field."


def path_in_case(case: Path, name: str) -> Path:
    """The file that `Layout.relative` gave a name. A link is not followed, as its name tells its format."""
    return case / name if case.is_dir() else Path(os.path.normpath(case / name))


@dataclass(frozen=True)
class Layout:
    """All that is needed to read any case. It travels to the workers."""

    root: Path
    specs: ModelDataSpecs
    fields: dict[str, SampleField]
    sources: dict[str, FieldSource]
    examples: tuple[str, ...]
    """The first few training cases. They stand for all, as in showing whether rows are points or cells."""
    case_files: bool = False
    """Whether each case is a file, not a folder."""
    mmap: bool = True
    origin: tuple[float, ...] | None = None
    """What is still to be subtracted from the positions in the files."""
    tabled_cases: tuple[str, ...] = ()
    """Every case, if there are tables, whose keys must tell them apart."""
    section: DatasetConfig | None = None
    """The config's `dataset`, whose patterns say which new files would be taken for sources."""
    # These decide whether a case is refused and change no value, so they are no `settings`.
    allow_rounding: tuple[str, ...] = ()
    allow_other_places: tuple[str, ...] = ()
    trust_pt_files: bool = False
    delta_stride: int | None = None
    """Where the targets are deltas, how many steps apart their states lie."""
    store: OpenStore | None = None
    stacked: bool = False
    """Whether the cases lie along an axis of arrays, so that a name ends in an index."""

    @classmethod
    def of(cls, config: DataConfig, training_cases: list[str]) -> Self:
        fields = config.case_fields()
        layout = cls.of_section(dataset_section(config), config.data_specs, training_cases, fields)
        if layout.store and config.time is None:
            layout.store.require_steady(map(layout._stored_key, fields))
        if config.time and config.time.target == "delta":
            return replace(layout, delta_stride=config.time.stride)
        return layout

    @classmethod
    def of_section(
        cls,
        dataset: DatasetConfig,
        specs: ModelDataSpecs,
        training_cases: list[str],
        fields: dict[str, SampleField] | None = None,
    ) -> Self:
        fields, store = fields or spec_fields(specs), OpenStore.of(dataset.root)
        dataset = left_to_do(dataset, store) if store else with_root_files(dataset)
        has_tables = any(source.table for source in dataset.fields.values())
        layout = cls(
            dataset.root,
            specs,
            fields,
            completed(dataset.fields, fields, bool(dataset.files)),
            tuple(training_cases[:_EXAMPLE_CASES]),
            case_files=bool(dataset.files),
            mmap=dataset.mmap,
            origin=dataset.origin,
            tabled_cases=tuple(all_cases(dataset)) if has_tables else (),
            store=store,
            stacked=not store and is_stacked(dataset),
            section=dataset,
            allow_rounding=dataset.allow_rounding,
            allow_other_places=dataset.allow_other_places,
            trust_pt_files=dataset.trust_pt_files,
        )
        # Edges that the cases have in a file of their own take the place of a mesh's.
        for key in (
            key for key, field in fields.items() if field.role == "edges" and key not in dataset.fields
        ):
            unlisted = replace(
                layout, sources={name: each for name, each in layout.sources.items() if name != key}
            )
            if not store and any(unlisted.has(case, key) for case in layout.examples):
                return unlisted
        return layout

    @property
    def total_origin(self) -> tuple[float, ...] | None:
        """The point of the source's files that samples have as their origin."""
        return self.origin or (self.store.manifest.origin if self.store else None)

    def total_rescaling(self, key: str) -> Rescaling:
        """What leads from the source's files to a key of samples, before the origin is subtracted."""
        done = self.store.manifest.fields.get(key) if self.store and key not in self.sources else None
        if not isinstance(done, dict):
            return Rescaling.of(self.source(key))
        return Rescaling.of(FieldSource.model_validate({name: done.get(name) for name in Rescaling._fields}))

    @cached_property
    def stored_keys(self) -> dict[str, str]:
        """The keys that are read just as they lie in a store, each with its name in the cases' records."""
        return {
            key: self._stored_key(key)
            for key, field in self.fields.items()
            if (field.describes or self.source(key).portable().keys() <= {"file", "at"})
            and not (self.origin and field.role == "position")
        }

    def stored_field(self, case: str, key: str) -> StoredField | None:
        """What a store has recorded of one of the `stored_keys`."""
        return self.store.case(case).record.fields.get(self.stored_keys.get(key, "")) if self.store else None

    def stored_trajectory(self, case: str, key: str) -> StoredField | None:
        """The stored field that a key is read from, if that varies in time."""
        stored = self.store.case(case).record.fields.get(self._stored_key(key)) if self.store else None
        return stored if stored and stored.varies else None

    def ask_examples(self, ask: Callable[[str], Answer]) -> Iterator[Answer]:
        """`ask(case)` for each of the `examples` that can be read. A bad file fails only its own case."""
        for case in self.examples:
            with suppress(TypedflowError, OSError):
                yield ask(case)

    def source(self, key: str) -> FieldSource:
        return self.sources.get(key, UNLISTED)

    def varies(self, key: str) -> bool:
        """Whether a key has a value for each time step. Patches and edges are those of the first."""
        return key in self._varying

    @cached_property
    def _varying(self) -> frozenset[str]:
        return frozenset(filter(self._has_steps, self.fields))

    def _has_steps(self, key: str) -> bool:
        source, field = self.source(key), self.fields[key]
        if field.is_structure or source.derive == "block":
            return False
        follows = source.derive and field.domain and self._has_steps(self.specs.position_key(field.domain))
        is_stored = self.store and not source.table and self._stored_key(key) in self.store.manifest.varying
        return source.varies or bool(follows or is_stored)

    def grid_axes(self, domain: str | None) -> tuple[str, ...]:
        """The axes of the grid that a domain's arrays lie on; none for plain rows."""
        return self._grid_axes.get(domain or "", ())

    @cached_property
    def _grid_axes(self) -> dict[str, tuple[str, ...]]:
        return {each: declared_grid_axes(self.sources, self.fields, each) for each in self.specs.domains}

    def is_on_grid(self, key: str) -> bool:
        """Whether a key has or describes the rows of the config's `grid`."""
        domain = self.fields[key].domain or self.fields[key].describes
        shape = self.fields.get(shape_key(domain)) if domain else None
        return shape is not None and shape.role == "shape"

    def holder(self, case: str) -> str:
        """The name of the folder or the file that holds a case."""
        return case.rpartition("/")[0] if self.stacked else case

    def number(self, case: str) -> int | None:
        """A case's index along the axis "case"."""
        return int(case.rpartition("/")[2]) if self.stacked else None

    def settings(self, key: str) -> dict[str, JsonValue]:
        """What a key's values depend on, besides its files, one `array`, `at` and `derive`."""
        source, field = self.source(key), self.fields[key]
        plain = {"file", "table", "at", "derive", *(["array"] if len(source.arrays) < 2 else [])}
        settings = source.model_dump(mode="json", exclude_defaults=True, exclude=plain)
        if self.origin and field.role == "position":
            settings["origin"] = list(self.origin)
        if source.axes and len(grid := self.grid_axes(field.domain or field.describes)) > 1:
            settings["grid"] = list(grid)
        if source.derive and field.domain is not None:
            position_key = self.specs.position_key(field.domain)
            if of_positions := self.settings(position_key):
                settings["positions"] = of_positions
            if (placed := mesh_rescaling(key, self.sources, self.fields)) != UNCHANGED:
                settings["mesh"] = [list(each) for each in placed]
        return settings

    def sources_on(self, domain: str | None) -> dict[str, FieldSource]:
        return {key: source for key, source in self.sources.items() if self.fields[key].domain == domain}

    def declared_association(self, domain: str | None) -> Association | None:
        return next((source.at for source in self.sources_on(domain).values() if source.at), None)

    def folder(self, case: str) -> Path:
        """Where the names of a case's files are looked up."""
        place = self.root / self.holder(case)
        return place.parent if self.case_files else place

    def series(self, case: str, key: str) -> FileSeries:
        known, place = self.memos.series, (self.holder(case), self.source(key).file or "")
        if place not in known or not known[place].paths:
            found = files_in_time(self.folder(case), of_case(place[1], self._stem(case)))
            known[place] = FileSeries(np.array([*found], np.float64), [*found.values()])
        return known[place]

    def find(self, case: str, key: str) -> Path | None:
        """The file that holds a key, if the case has it."""
        if self.store and not self.source(key).table:
            return self._find_in_store(self.store.case(case), case, key)
        known = self.memos.files.get((case, key))
        if known and os.path.lexists(known):
            return known
        if found := self._candidates(case, key):
            self.memos.files[case, key] = self._only(case, found)
        return found[0] if found else None

    def file(self, case: str, key: str) -> Path:
        path = self.find(case, key)
        if path is None:
            raise self._no_file(case, key)
        if not path.exists():
            raise _broken_link(path) if path.is_symlink() else DataError(f"{path} is missing. Copy it again.")
        return path

    def not_stored(self, case: str, key: str) -> DataError:
        assert self.store
        record, field = self.store.case(case).record, self.fields[key]
        if (name := self._stored_key(key)) in record.outdated:
            return DataError(f"its file is of an earlier version of the case. {_STORE_IT}")
        if field.describes:
            section = "grid" if field.role == "shape" else "graph"
            fault = "another number of axes" if name in record.fields else f"no {field.role}"
            return DataError(
                f"{self.root} has {fault} for {quoted(field.describes)}. Run `typedflow convert` with a "
                f"config that has this {quoted(section)} section."
            )
        named = f" from {quoted(file)}" if (file := self.source(key).file) else ""
        return DataError(f"{self.root} has no such field{named}, only {listed(record.fields)}. {_STORE_IT}")

    def open(self, path: Path, options: ReadOptions) -> Reader:
        return reader_for(path)(path, options)

    def relative(self, case: str, path: Path) -> str:
        """A name for `path` that holds when the data set moves: `path_in_case` finds it again."""
        base = self.root / case
        if self.stacked:
            return Path(os.path.relpath(path, base)).as_posix()
        if path.is_relative_to(base):
            return _below(base, path)
        if not (self.case_files or any(path == source.table for source in self.sources.values())):
            return path.as_posix()
        return path_from(base.resolve() if base.is_dir() else base, path)

    def has(self, case: str, key: str) -> bool:
        # What a case's one file holds would show only on reading it.
        if self.case_files and key not in self.sources:
            return False
        with naming(case, key):
            return self.find(case, key) is not None

    def keys_to_read(self, case: str, wanted: dict[str, SampleField]) -> list[str]:
        """The wanted keys, less the optional ones that neither the config lists nor the case has."""
        return [
            key
            for key, field in wanted.items()
            if not field.optional or key in self.sources or self.has(case, key)
            if field.role != "time_step"
        ]

    def keys_to_keep(self, case: str, needed: dict[str, SampleField]) -> list[str]:
        """The needed keys, and every other key of the spec that the case has a file for."""
        required = self.keys_to_read(case, needed)
        found = [key for key in self.fields if key in required or self.has(case, key)]
        placed = {None, *(self.fields[key].domain for key in found if self.fields[key].role == "position")}
        return [key for key in found if self.fields[key].domain in placed]

    @cached_property
    def has_axes(self) -> bool:
        return any(source.axes for source in self.sources.values())

    @cached_property
    def memos(self) -> Memos:
        return Memos()

    def __getstate__(self) -> dict[str, object]:
        """Without the memos, which grow with the cases."""
        return {name: value for name, value in vars(self).items() if name in self.__dataclass_fields__}

    def _stored_key(self, key: str) -> str:
        file = None if self.fields[key].describes else self.source(key).file
        return unquote(file.removesuffix(".npy")) if file else key

    def _find_in_store(self, stored: StoredCase, case: str, key: str) -> Path | None:
        """One of the store's files, or else one that a user has put into the case's folder."""
        record, name, domain = stored.record, self._stored_key(key), self.fields[key].domain
        field = record.fields.get(name)
        found = [stored.folder / field.file] if field else self._candidates(case, key)
        if name in record.outdated or not found:
            return None
        is_apart = domain and not (field and field.inputs.domain == domain)
        if record.shuffle_seed is not None and is_apart and domain not in record.unshuffled_domains():
            raise DataError(
                f"the rows of {quoted(domain)} are shuffled, but its file was not shuffled with them. "
                + _STORE_IT
            )
        return self._only(case, found)

    def _only(self, case: str, found: list[Path]) -> Path:
        if len(found) > 1:
            folder = self.folder(case)
            raise DataError(
                f"{folder}: it could be any of {listed(sorted(_below(folder, path) for path in found))}. "
                'Name one "file" under "dataset.fields".'
            )
        return found[0]

    def _candidates(self, case: str, key: str) -> list[Path]:
        source = self.source(key)
        folder = self.folder(case) if self.case_files or self.stacked else f"{self.root}/{case}"
        if source.is_series:
            if not (series := self.series(case, key)).paths:
                return []
            time, label = source.one_time, f"{folder}/{source.file}"
            return [series.paths[0 if time is None else step_at(series.times, time, label)]]
        if source.file:
            return files_named(folder, source.file, self._stem(case))
        # Each sample looks for its optional keys, and pathlib would take longer than the look itself.
        paths = [os.path.join(folder, name) for name in self._file_names(case, key)]  # noqa: PTH118
        return [Path(path) for path in paths if os.path.lexists(path)]

    def _file_names(self, case: str, key: str) -> list[str]:
        source = self.source(key)
        if source.table:
            return [str(source.table)]
        if source.file:
            return [source.file.replace("{case}", self._stem(case))]
        return (
            [Path(self.holder(case)).name] if self.case_files else [key + suffix for suffix in KEY_SUFFIXES]
        )

    def _stem(self, case: str) -> str:
        holder = Path(self.holder(case))
        return stem(holder) if self.case_files else holder.name

    def _no_file(self, case: str, key: str) -> DataError:
        if table := self.source(key).table:
            return DataError(
                f'{table}: there is no such file. Correct "table", which is relative to the config.'
            )
        if self.store:
            return self.not_stored(case, key)
        folder, names = self.folder(case), self._file_names(case, key)
        if folder.is_symlink() and not folder.exists():
            return _broken_link(folder)
        # The choices are those of the deepest folder of the name that exists.
        inner = next((each for each in (folder / names[0]).parents if each.is_dir()), folder)
        shown = inner if inner.is_relative_to(folder) else folder
        present = sorted(_below(folder, path) for path in shown.iterdir() if not path.name.startswith("."))
        if self.fields[key].role == "edges" and key not in self.sources:
            return DataError(
                f"{folder} has no file {quoted(names[0])}, and the positions are of no mesh. Add the file, "
                'or write "edges: {nearest: 8}" under "graph".'
            )
        if not present:
            return DataError(f'{shown} is empty. Add the files, or name the case under "dataset.exclude".')
        return DataError(
            f"{folder} has no file {' or '.join(map(quoted, names))}, only {listed(present)}."
            f'{did_you_mean(names[0], present)} Add the file, or name its "file" under "dataset.fields".'
        )


def _below(folder: Path, path: Path) -> str:
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()


def _broken_link(path: Path) -> DataError:
    return DataError(f"{path} is a link to {path.readlink()}, which does not exist. Fetch the data.")
