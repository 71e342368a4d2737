"""Measuring the statistics of a data set's training split."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

from torch import Tensor

from typedflow.data.associations import warn_of_odd_cases
from typedflow.data.cases import all_cases, find_cases
from typedflow.data.config.dataset import Association
from typedflow.data.config.measured import FieldSummary, Measured
from typedflow.data.config.protocol import DataConfig, dataset_section
from typedflow.data.config.statistics import DatasetStatistics, PositionScaling, moment_keys
from typedflow.data.copies import (
    Identity,
    identifying_keys,
    identity_of,
    recorded_identity,
    refuse_copies,
)
from typedflow.data.faults import naming
from typedflow.data.fingerprint import fingerprints
from typedflow.data.layout import Layout
from typedflow.data.names import natural_order
from typedflow.data.own_dataset import OwnDataset, case_names, own_splits, read_fields
from typedflow.data.reader import CaseReader
from typedflow.data.splits import Splits, cases_of, is_held_out
from typedflow.data.statistics.belonging import summary
from typedflow.data.statistics.moments import Moments
from typedflow.data.statistics.remarks import constant_channels, stretch
from typedflow.data.statistics.scales import refuse_odd_scales
from typedflow.data.store.reading import StoreView, stored_field
from typedflow.data.tensors import check_finite
from typedflow.data.work import Progress, map_cases, no_progress
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted
from typedflow.specs.fields import spec_fields

# By sample key, and whether on log scale.
_Totals = dict[tuple[str, bool], Moments]


@dataclass(frozen=True)
class Measurement:
    """What `measure` found: the `statistics`, the number of `cases`, and `remarks` for the user."""

    statistics: DatasetStatistics
    cases: int
    remarks: list[str]
    """Constant channels, fields that some cases lack, and how far scaling each axis stretches shapes."""


class _Case(NamedTuple):
    moments: _Totals
    summaries: dict[str, FieldSummary]
    associations: dict[str, Association]
    identity: Identity


def measure(
    config: DataConfig,
    *,
    workers: int = 0,
    scheduler: str | None = None,
    progress: Progress = no_progress,
    dataset: OwnDataset | None = None,
) -> Measurement:
    """The statistics of every field of the spec that the training cases have, after the config's transforms.

    It refuses a copy of a held-out case, and a case that would set the scale of all.

    Args:
        config: The data spec, the transforms, and the cases with their splits.
        workers: Local processes; 0 works in this one.
        scheduler: The address of a Dask scheduler to work on instead.
        progress: Wraps the results as they come, given a description and their number.
        dataset: Your own data set, in place of the config's files. All its cases are measured, but for
            those that the config's splits hold out.
    """
    names, splits, source = _source_of(config, dataset)
    cases, fields = cases_of(splits, "train"), spec_fields(config.data_specs)
    totals: _Totals = {}
    found: dict[str, _Case] = {}
    having = Counter[str]()
    held_out = [case for split in splits if is_held_out(split) for case in splits[split]]
    visited = list(dict.fromkeys([*cases, *held_out]))
    identities = {}
    # Merging in the cases' order makes the last bit independent of the workers.
    with map_cases(partial(_visit, source, frozenset(held_out)), visited, workers, scheduler) as results:
        for result, case in zip(progress(results, "Measuring", len(visited)), visited, strict=True):
            if not isinstance(result, _Case):
                identities[case] = result
                continue
            found[case], identities[case] = result, result.identity
            having.update({key for key, _ in result.moments})
            for name, moments in result.moments.items():
                totals[name] = totals[name].merged(moments) if name in totals else moments
    refuse_copies(config, splits, identities)
    refuse_odd_scales(config, {case: each.moments for case, each in found.items()})
    warn_of_odd_cases({case: each.associations for case, each in found.items()})
    positions = reduce(
        Moments.merged, (totals[key, log] for key, log in totals if fields[key].role == "position")
    )
    keys = [key for key, field in fields.items() if key in having and field.role != "position"]
    values = {"raw_pos_min": positions.low.tolist(), "raw_pos_max": positions.high.tolist()}
    for key in keys:
        for logscale in (False, True):
            mean_key, std_key = moment_keys(key, logscale)
            values |= {
                mean_key: totals[key, logscale].mean.tolist(),
                std_key: totals[key, logscale].std.tolist(),
            }
    summaries = {case: each.summaries for case, each in found.items()}
    left_out = natural_order(set(names).difference(splits["all"]).union(held_out))
    measured = Measured.of(summaries, config.describe_transforms(), config.data_specs.units, left_out)
    statistics = DatasetStatistics(**values, position_scaling=_scaling(config), measured=measured)
    statistics._scaling_is_open = config.position_scaling is None
    remarks = [
        *constant_channels("the positions", positions),
        *(remark for key in keys for remark in constant_channels(quoted(key), totals[key, False])),
        *(f"Only {having[key]} of the cases have {quoted(key)}." for key in keys if having[key] < len(cases)),
        *(stretch(positions) if statistics.scaling == "per_axis" else ()),
    ]
    return Measurement(statistics, len(cases), remarks)


def _scaling(config: DataConfig) -> PositionScaling:
    """A model that was trained with the config's statistics needs new ones to scale as those do."""
    earlier = config.dataset_statistics
    return config.position_scaling or (earlier.scaling if earlier else "isotropic")


@dataclass(frozen=True)
class _Files:
    config: DataConfig
    layout: Layout
    store: StoreView | None

    def measure(self, case: str) -> _Case:
        needed = self.config.sample_fields()
        keys = self.layout.keys_to_keep(case, needed)
        if record := self.store and self.store.record(case):
            keys = [key for key in keys if key in needed or key not in record.outdated]
            for key in keys:
                stored_field(record, self.layout, case, key)
        reader = CaseReader(self.layout, case, keys)
        tensors = reader.read(finite=True)
        if self.store:
            self.store.require_unchanged(case)
        return _Case(
            *_measured(self.config, case, tensors, fingerprints(self.layout, case, keys)),
            {domain: mesh.at for domain, mesh in reader.source_meshes().items()},
            self._recorded_identity(case) or identity_of(self.config, tensors),
        )

    def identify(self, case: str) -> Identity:
        reader = CaseReader(self.layout, case, identifying_keys(self.config))
        return self._recorded_identity(case) or identity_of(self.config, reader.read(finite=True))

    def _recorded_identity(self, case: str) -> Identity:
        """Two copies are shuffled differently, but their records are of the source's order."""
        record = self.store and self.store.record(case)
        return recorded_identity(self.config, record) if record else None


@dataclass(frozen=True)
class _Own:
    config: DataConfig
    dataset: OwnDataset
    places: Mapping[str, int]

    def measure(self, case: str) -> _Case:
        tensors = read_fields(self.dataset, self.places[case], self.config)
        return _Case(*_measured(self.config, case, tensors, {}), {}, identity_of(self.config, tensors))

    def identify(self, case: str) -> Identity:
        return identity_of(self.config, read_fields(self.dataset, self.places[case], self.config))


def _source_of(config: DataConfig, dataset: OwnDataset | None) -> tuple[list[str], Splits, _Files | _Own]:
    """The names of all cases, the excluded ones too, their splits, and what reads them."""
    if dataset is None:
        splits = find_cases(section := dataset_section(config))
        layout = Layout.of(config, splits["train"])
        return all_cases(section), splits, _Files(config, layout, StoreView.of(layout.root))
    names = case_names(dataset)
    places = {name: at for at, name in enumerate(names)}
    return names, own_splits(config, dataset, names), _Own(config, dataset, places)


def _visit(source: _Files | _Own, held_out: frozenset[str], case: str) -> _Case | Identity:
    if case not in held_out:
        return source.measure(case)
    try:
        return source.identify(case)
    except (DataError, OSError, LookupError):
        # It may lack its targets. A case that cannot be read is no copy of one that can.
        return None


def _measured(
    config: DataConfig, case: str, read: dict[str, Tensor], digests: Mapping[str, str]
) -> tuple[_Totals, dict[str, FieldSummary]]:
    fields = spec_fields(config.data_specs)
    as_read = {key: Moments.of_field(tensor) for key, tensor in read.items()}
    try:
        tensors = config._transformed(read)
    except Exception as error:
        error.add_note(f"The case is {quoted(case)}.")
        raise
    moments: _Totals = {}
    for key, tensor in tensors.items():
        if key not in fields or fields[key].role == "auxiliary":
            continue
        if tensor is not read.get(key):
            with naming(case, key):
                check_finite(tensor)
        moments[key, False] = as_read[key] if tensor is read.get(key) else Moments.of_field(tensor)
        if fields[key].role != "position":
            moments[key, True] = Moments.of_field(tensor, logscale=True)
    return moments, {key: summary(as_read[key], digests.get(key, "")) for key in read}
