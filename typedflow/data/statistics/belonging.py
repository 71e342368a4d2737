"""Whether a config's statistics were measured on its data set."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np

from typedflow.data.config.axes import CASE
from typedflow.data.config.measured import FieldSummary, Measured, evenly
from typedflow.data.config.protocol import DataConfig
from typedflow.data.layout import Layout
from typedflow.data.names import CaseNames
from typedflow.data.sources import FileSource
from typedflow.data.splits import Splits
from typedflow.data.statistics.fingerprint import fingerprints
from typedflow.data.statistics.tally import Tallies, Tally, with_steps
from typedflow.data.store.manifest import read_manifest
from typedflow.data.tensors import check_finite_fields
from typedflow.data.trajectory import Trajectory
from typedflow.schema.errors import ConfigError, DataError, warn
from typedflow.schema.wording import counted, listed, quoted

# How many of the cases with another fingerprint are read, to see whether their values differ too.
_CASES_READ = 3
_BYTES_READ = 256 << 20
# A mean or a spread may change by this share of the spread. Saving a case as text changes it by less.
_TOLERANCE = 1e-3
# The cases of one file are summarized in this many groups, or in more if a group would take long to read.
_GROUPS = 32
_GROUP_CASES = 64
_GROUP_BYTES = 32 << 20


def summarize_cases(
    as_read: Mapping[str, Tallies], prints: Mapping[str, Mapping[str, str]], layout: Layout | None
) -> tuple[dict[str, dict[str, FieldSummary]], dict[str, list[int]]]:
    """The values of `Measured.cases` and `Measured.together`. Cases of one file are summarized in groups."""
    cases, together = {}, {}
    for _, members in groupby(
        as_read, lambda case: (_holder(layout, case) if layout else case, prints[case])
    ):
        of_file = list(members)
        fitting = _GROUP_BYTES // _size(as_read[of_file[0]])
        size = max(1, min(math.ceil(len(of_file) / _GROUPS), _GROUP_CASES, fitting))
        for start in range(0, len(of_file), size):
            first, *others = group = of_file[start : start + size]
            cases[first] = _summaries([as_read[case] for case in group], prints[first])
            if others:
                together[first] = [int(case.rpartition("/")[2]) for case in others]
    return cases, together


def _holder(layout: Layout, case: str) -> str:
    """The file or folder of a case along an axis "case", also once it is stored. Else the case itself."""
    stored = layout.store.case(case).record.fields.values() if layout.store else ()
    source_axes = (each.inputs.settings.get("axes") for each in stored)
    is_from_stack = any(isinstance(axes, list) and CASE in axes for axes in source_axes)
    return case.rpartition("/")[0] if is_from_stack else layout.holder(case)


def _summaries(cases: Sequence[Tallies], prints: Mapping[str, str]) -> dict[str, FieldSummary]:
    found = {}
    for key in set.intersection(*map(set, cases)):
        plain = [case[key].moments["plain"] for case in cases]
        numbers = np.array([(each.mean, each.std) for each in plain])
        # Unequal weights, so that channels or cases in another order give other sums.
        of_cases, of_channels = np.linspace(1, 2, len(cases)), np.linspace(1, 2, numbers.shape[-1])
        sums = np.average(numbers @ of_channels, axis=0, weights=of_cases)
        found[key] = FieldSummary(prints.get(key, ""), *(float(f"{each:.7g}") for each in sums))
    return {key: found[key] for key in cases[0] if key in found}


def _size(case: Tallies) -> int:
    return sum(4 * each.moments["plain"].count * each.of.width for each in case.values())


def check_statistics(
    config: DataConfig, layout: Layout, splits: Splits, targets: bool, held_out: bool
) -> None:
    """Refuse statistics that say what they were measured on, if this data set is something else.

    Fingerprints of the source files are compared first. Where they differ, a few cases are read.
    """
    measured = config.dataset_statistics.measured if config.dataset_statistics else None
    if measured is None or config.reuse_statistics:
        return
    meanings, cases = list(config._changes_since_measuring()), list[str]()
    # Cases that are only predicted are expected to be new.
    if targets:
        meanings += _other_values(layout, measured, splits["train"])
        cases += _other_cases(config, measured, splits)
    data = f"the data in {layout.root}"
    if held_out and cases and not meanings:
        # A model is evaluated with the statistics that it was trained with, whichever cases those came from.
        warn(
            f"{config.statistics_file or 'dataset_statistics'} was measured on other splits of {data}: "
            f"{'; '.join(cases)}. A model that was trained then may have seen cases that are held out now."
        )
    elif faults := [*meanings, *cases]:
        if config.normalize:
            raise ConfigError(foreign_statistics(config, data, faults))
        warn(foreign_statistics(config, data, faults))


def foreign_statistics(config: DataConfig, owner: str, faults: Iterable[str]) -> str:
    is_store = config.dataset is not None and read_manifest(config.dataset.root) is not None
    for_store = " For a store, do that in its source's config, and run `typedflow convert` again."
    return (
        f"{config.statistics_file or 'dataset_statistics'} does not belong to {owner}: {'; '.join(faults)}. "
        'Run `typedflow stats` again. To go on with those of a trained model, set "reuse_statistics: true".'
        f"{for_store * is_store}"
    )


def _other_cases(config: DataConfig, measured: Measured, splits: Splits) -> Iterator[str]:
    training, then = set(splits["train"]), dict.fromkeys(measured.names)
    for split, cases in splits.items():
        if split != "all" and (held_out := [case for case in cases if case in then and case not in training]):
            yield f"they include {listed(held_out)}, now in the split {quoted(split)}"
    names, patterns = CaseNames(list(then)), config.dataset.exclude if config.dataset else ()
    if excluded := [case for pattern in patterns for case in names.matching(pattern)]:
        yield f"they include {listed(excluded)}, now excluded"
    if returned := [case for case in measured.left_out if case in training]:
        yield f"{listed(returned)}, held out or excluded then, would be trained on"
    new = [case for case in splits["train"] if case not in then]
    # A few more cases of the same kind change the statistics little.
    if measured.names_every_case and 2 * len(new) > len(training):
        share = f"{len(new)} of its {counted(len(training), 'training case')}"
        yield f"they leave out {share}, such as {quoted(new[0])}"


def _other_values(layout: Layout, measured: Measured, training: list[str]) -> Iterator[str]:
    entries = [case for case in training if measured.cases.get(case)]
    suspects = {case: keys for case in entries if (keys := _changed_keys(layout, case, measured.cases[case]))}
    # A file that all cases share, such as a table, must not hide the one case that has changed.
    chosen = {
        case: suspects[case] for case in sorted(suspects, key=lambda case: -len(suspects[case]))[:_CASES_READ]
    }
    # Of a file that holds many cases, any may have changed.
    stacked = [case for case in suspects if layout.stacked or measured.group(case)[1:]]
    chosen |= {case: suspects[case] for case in evenly(stacked, _GROUPS)}
    bytes_read = 0
    for case, changed in chosen.items():
        if bytes_read > _BYTES_READ:
            return
        group = measured.group(case)
        try:
            tallies = [_as_read(layout, each, changed) for each in group]
        except DataError:
            continue  # Reading the sample will report it.
        bytes_read += sum(map(_size, tallies))
        now, then = _summaries(tallies, {}), measured.cases[case]
        if keys := [key for key in now if _differ(now[key], then[key], len(group))]:
            which = (
                f"some of the cases {quoted(case)} to {quoted(group[-1])}"
                if group[1:]
                else f"case {quoted(case)}"
            )
            yield f"{which} had other values for {listed(keys)}"
            return


def _as_read(layout: Layout, case: str, keys: list[str]) -> Tallies:
    source = FileSource(layout, needed={})
    tallies = {key: Tally(layout.fields[key], on_log_scale=False) for key in keys}
    check_finite_fields(case, first := source.steps(case, keys, range(1)))
    for key in keys:
        if not layout.varies(key):
            tallies[key].add(with_steps(first[key], layout.fields[key]))
    if any(map(layout.varies, keys)):
        for run in Trajectory(source, case, layout.fields, first).finite_runs(carry=0):
            for key, values in run.arrays.items():
                tallies[key].add(values)
    return tallies


def _changed_keys(layout: Layout, case: str, then: dict[str, FieldSummary]) -> list[str]:
    try:
        keys = [key for key in then if key in layout.fields and layout.find(case, key)]
        now = fingerprints(layout, case, keys) if keys else {}
        return [key for key in keys if now[key] != then[key].fingerprint]
    except (DataError, OSError):
        return []


def _differ(now: FieldSummary, then: FieldSummary, cases: int) -> bool:
    slack = _TOLERANCE * then.spread / math.sqrt(cases) + 1e-5 * abs(then.mean)
    return not all(math.isclose(new, old, abs_tol=slack) for new, old in zip(now[1:], then[1:], strict=True))
