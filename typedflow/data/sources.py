"""What `convert` and `measure` read whole cases from: a config's files, or a user's own data set."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import Tensor

from typedflow.data.cases import all_cases, find_cases
from typedflow.data.config.dataset import Association
from typedflow.data.config.protocol import DataConfig, dataset_section, required_keys
from typedflow.data.faults import naming
from typedflow.data.formats.protocol import Floats, FluidSide
from typedflow.data.isolation import read_safely
from typedflow.data.layout import Layout
from typedflow.data.own_dataset import OwnDataset, case_names, own_fields, own_splits, read_fields
from typedflow.data.own_values import has_steps, times_of
from typedflow.data.reader import CaseReader
from typedflow.data.splits import Splits
from typedflow.data.stamps import Stamp, StampedValues
from typedflow.data.statistics.fingerprint import fingerprints
from typedflow.data.store.record import Inputs, SourceFile, SourceMesh, stored_axes
from typedflow.data.tensors import check_finite_fields
from typedflow.schema.errors import DataError
from typedflow.specs.fields import TIME_STEP, SampleField

_POINTS_ON_FACES = 4096


class CaseValues(NamedTuple):
    tensors: Mapping[str, Tensor]
    meshes: Mapping[str, SourceMesh] = {}
    fingerprints: Mapping[str, str] = {}
    strays: Sequence[str] = ()
    """The keys of a user's own sample that the data spec lacks."""
    times: Mapping[str, float] = {}
    """By key, the time that "last" has stood for."""
    on_faces: Mapping[str, Floats] = {}
    """By the key of a surface's positions, points that lie evenly on it."""
    fluid_sides: Mapping[str, FluidSide] = {}

    @property
    def associations(self) -> dict[str, Association]:
        return {domain: mesh.at for domain, mesh in self.meshes.items()}


class SourceCase(NamedTuple):
    inputs: dict[str, Inputs]
    axes: dict[str, tuple[str, ...]]
    """The axes that each key has in a store."""
    times: Floats
    """Empty for a steady case."""
    read: Callable[[list[str]], CaseValues]
    """Takes all keys of some domains, and gives the first step of those that vary."""
    folder: Path | None = None
    """What the names of the input files are relative to."""
    strays: Sequence[str] = ()


@dataclass(frozen=True)
class FileSource:
    layout: Layout
    needed: dict[str, SampleField]

    def keys(self, case: str) -> list[str]:
        """The keys of the spec that the case has."""
        return self.layout.keys_to_keep(case, self.needed)

    def times(self, case: str) -> Floats:
        """The time of each of a trajectory's time steps."""
        return read_safely(_times, self.layout, case, self.keys(case))

    def steps(self, case: str, keys: list[str], steps: range) -> Mapping[str, Tensor]:
        """The values alone, with any NaN left in."""
        return read_safely(partial(_steps, steps), self.layout, case, keys)

    def read(self, case: str, keys: list[str] | None = None, steps: range | None = None) -> CaseValues:
        """By default, every key of the spec that the case has, at all steps."""
        keys = self.keys(case) if keys is None else keys
        return read_safely(partial(_values, steps=steps), self.layout, case, keys)

    def as_it_is(self, case: str, may_lack: Collection[str], steps: range | None = None) -> CaseValues:
        """As `read`, but with any NaN left in, and without those keys of `may_lack` that the case lacks."""
        return read_safely(partial(_as_it_is, may_lack, steps), self.layout, case, self.keys(case))

    def recorded_stamps(self, case: str, keys: list[str]) -> list[Stamp | None]:
        """A store's stamps of the keys. They are of the source's order, so shuffling hides no copy."""
        return [stored.stamp if (stored := self.layout.stored_field(case, key)) else None for key in keys]

    def survey(self, case: str) -> SourceCase:
        """Stamp a case's files. That comes before reading, so a change meanwhile is converted next time."""
        layout, keys = self.layout, self.keys(case)
        if (place := (layout.holder(case), *keys)) not in self._surveyed:
            self._surveyed.clear()
            self._surveyed[place] = read_safely(_inputs, layout, case, keys)
        axes = {key: stored_axes(layout.fields[key], layout.varies(key)) for key in keys}
        times = self.times(case) if any(map(layout.varies, keys)) else np.empty(0)
        first = partial(_values, to_store=True, steps=range(1) if len(times) else None)
        read = partial(read_safely, first, layout, case)
        return SourceCase(self._surveyed[place], axes, times, read, layout.root / case)

    @cached_property
    def _surveyed(self) -> dict[tuple[str, ...], dict[str, Inputs]]:
        """The latest survey, which holds for all the cases of one file."""
        return {}


def _times(layout: Layout, case: str, keys: list[str]) -> Floats:
    return CaseReader(layout, case, keys).times()


def _steps(steps: range, layout: Layout, case: str, keys: list[str]) -> dict[str, Tensor]:
    return CaseReader(layout, case, keys, steps).read(in_pass=True)


def _values(
    layout: Layout, case: str, keys: list[str], to_store: bool = False, steps: range | None = None
) -> CaseValues:
    reader = CaseReader(layout, case, keys, steps)
    check_finite_fields(case, tensors := reader.read(in_pass=True), steps)
    # Finding a side orients the whole wall again.
    sides = {key: reader.provenance.fluid_side(key) for key in keys} if to_store else {}
    return CaseValues(
        tensors, reader.provenance.source_meshes(), fingerprints(layout, case, keys), fluid_sides=sides
    )


def _as_it_is(
    may_lack: Collection[str], steps: range | None, layout: Layout, case: str, keys: list[str]
) -> CaseValues:
    reader = CaseReader(layout, case, keys, steps)
    try:
        tensors, on_faces = reader.read(in_pass=True), reader.provenance.on_faces(_POINTS_ON_FACES)
        return CaseValues(
            tensors,
            reader.provenance.source_meshes(),
            times=reader.provenance.last_times(),
            on_faces=on_faces,
        )
    except DataError as error:
        if error.key is None or error.key not in may_lack:
            raise
        with naming(case, error.key):
            is_absent = reader.provenance.lacks(error.key)
        if not is_absent:
            raise
        return _as_it_is(may_lack, steps, layout, case, [key for key in keys if key != error.key])


def _inputs(layout: Layout, case: str, keys: list[str]) -> dict[str, Inputs]:
    reader, inputs = CaseReader(layout, case, keys), {}
    stamped = cache(lambda path: SourceFile.of(path, layout.relative(case, path)))
    for key in keys:
        field, source = layout.fields[key], layout.source(key)
        settings = source.model_dump(mode="json", include={"array", "derive"}, exclude_none=True)
        settings |= {"width": field.width, "at": layout.declared_association(field.describes or field.domain)}
        with naming(case, key):
            # An unchanged case is not read again, and its store may hold an initial state.
            reader.provenance.require_solved(key)
            files = [stamped(path) for path in reader.provenance.files(key)]
            settings |= reader.provenance.revision(key) | reader.provenance.arrangement(key)
        if field.dtype != "float32":
            settings["dtype"] = field.dtype
        domain = field.describes or field.domain
        inputs[key] = Inputs(domain=domain, files=files, settings=settings | layout.settings(key))
    return inputs


@dataclass(frozen=True)
class OwnSource:
    config: DataConfig
    dataset: OwnDataset
    indices: dict[str, int]

    def keys(self, case: str) -> list[str]:
        return list(self.config.case_fields())

    def times(self, case: str) -> Floats:
        # A case that lacks an output may have others.
        return times_of(case, self._whole(case, self.keys(case)).tensors, self._fields)

    def steps(self, case: str, keys: list[str], steps: range) -> Mapping[str, Tensor]:
        tensors = self.as_it_is(case, self.keys(case), steps).tensors
        return {key: tensors[key] for key in keys}

    def read(self, case: str, keys: list[str] | None = None, steps: range | None = None) -> CaseValues:
        values = self.as_it_is(case, (), steps)
        check_finite_fields(case, values.tensors, steps)
        return values

    def as_it_is(self, case: str, may_lack: Collection[str], steps: range | None = None) -> CaseValues:
        values = self._whole(case, may_lack)
        part = slice(steps.start, steps.stop, steps.step) if steps else slice(None)
        tensors = {
            key: tensor[..., part, :] if has_steps(tensor, self._fields[key]) else tensor
            for key, tensor in values.tensors.items()
            if key != TIME_STEP or not self.config.time
        }
        return values._replace(tensors=tensors)

    def recorded_stamps(self, case: str, keys: list[str]) -> list[Stamp | None]:
        return [None] * len(keys)

    def survey(self, case: str) -> SourceCase:
        """With no files to look at, the case is read, and its values tell whether it has changed."""
        values, fields = self.read(case), self._fields
        placed = {None, *(fields[key].domain for key in values.tensors if fields[key].role == "position")}
        inputs = {
            key: Inputs(
                domain=domain,
                files=[],
                settings={"shape": list(tensor.shape), "values": StampedValues.of(tensor.numpy()).stamp},
            )
            for key, tensor in values.tensors.items()
            if (domain := fields[key].describes or fields[key].domain) in placed
        }
        if self.config.time and TIME_STEP in self._whole(case, ()).tensors:
            # The store then has the case's own times, and not counted steps.
            for key in (key for key in inputs if fields[key].is_target):
                inputs[key].settings[TIME_STEP] = True
        axes = {key: stored_axes(fields[key], has_steps(values.tensors[key], fields[key])) for key in inputs}
        strays = [*values.strays, *(key for key in values.tensors if key not in inputs)]
        times = self.times(case) if self.config.time else np.empty(0)
        first = self.as_it_is(case, (), range(1)).tensors if self.config.time else values.tensors
        return SourceCase(
            inputs, axes, times, lambda keys: CaseValues({key: first[key] for key in keys}), None, strays
        )

    def _whole(self, case: str, may_lack: Collection[str]) -> CaseValues:
        """A trajectory is gone through in runs of steps, for which the data set is asked only once."""
        known = self._latest.pop(case, None)
        self._latest.clear()
        if known is None or not known.tensors.keys() >= {*required_keys(self.config)}.difference(may_lack):
            tensors, strays = read_fields(self.dataset, self.indices[case], self.config, may_lack)
            known = CaseValues(tensors, strays=strays)
        if self.config.time:
            self._latest[case] = known
        return known

    @cached_property
    def _latest(self) -> dict[str, CaseValues]:
        return {}

    @cached_property
    def _fields(self) -> dict[str, SampleField]:
        return own_fields(self.config)


Source = FileSource | OwnSource


def open_source(config: DataConfig, dataset: OwnDataset | None) -> tuple[Source, Splits, list[str]]:
    """What reads the cases, their splits, and the names of all, the excluded ones too."""
    if dataset is None:
        splits = find_cases(section := dataset_section(config))
        layout = Layout.of(config, splits["train"])
        return FileSource(layout, config.sample_fields()), splits, all_cases(section)
    names = case_names(dataset)
    source = OwnSource(config, dataset, {name: index for index, name in enumerate(names)})
    return source, own_splits(config, dataset, names), names
