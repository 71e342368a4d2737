"""Whether a config's statistics were measured on its data set."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from typedflow.data.config.measured import FieldSummary, Measured
from typedflow.data.config.protocol import DataConfig
from typedflow.data.isolation import read_safely
from typedflow.data.layout import Layout
from typedflow.data.names import CaseNames
from typedflow.data.reader import CaseReader
from typedflow.data.splits import Splits
from typedflow.data.statistics.fingerprint import fingerprints
from typedflow.data.statistics.moments import Moments
from typedflow.data.store.manifest import read_manifest
from typedflow.data.tensors import check_finite_fields
from typedflow.schema.errors import ConfigError, DataError, warn
from typedflow.schema.wording import counted, listed, quoted

# Of the cases whose files differ, so many are read to see whether their values do.
_CASES_READ = 3
_BYTES_READ = 256 << 20
# As a share of a field's spread. Saving a case again as text changes it by less.
_TOLERANCE = 1e-3


def summary(moments: Moments, fingerprint: str = "") -> FieldSummary:
    # Unequal weights, so that channels in another order give other sums.
    weights = np.linspace(1, 2, len(moments.mean))
    return FieldSummary(
        fingerprint, *(float(f"{each @ weights:.7g}") for each in (moments.mean, moments.std))
    )


def check_statistics(
    config: DataConfig, layout: Layout, splits: Splits, targets: bool, held_out: bool
) -> None:
    """Refuse statistics that say what they were measured on, if this data set is something else."""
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
    training = set(splits["train"])
    for split, cases in splits.items():
        if split != "all" and (
            held_out := [case for case in cases if case in measured.cases and case not in training]
        ):
            yield f"they include {listed(held_out)}, now in the split {quoted(split)}"
    names, patterns = CaseNames(list(measured.cases)), config.dataset.exclude if config.dataset else ()
    if excluded := [case for pattern in patterns for case in names.matching(pattern)]:
        yield f"they include {listed(excluded)}, now excluded"
    if returned := [case for case in measured.left_out if case in training]:
        yield f"{listed(returned)}, held out or excluded then, would be trained on"
    new = [case for case in splits["train"] if case not in measured.cases]
    # A few more cases of the same kind change the statistics little.
    if measured.names_every_case and 2 * len(new) > len(training):
        share = f"{len(new)} of its {counted(len(training), 'training case')}"
        yield f"they leave out {share}, such as {quoted(new[0])}"


def _other_values(layout: Layout, measured: Measured, training: list[str]) -> Iterator[str]:
    suspects = {case: _changed_keys(layout, case, measured.cases.get(case, {})) for case in training}
    bytes_read = 0
    # A file that all cases share, such as a table, must not hide the one case that has changed.
    for case in sorted(suspects, key=lambda case: -len(suspects[case]))[:_CASES_READ]:
        if not suspects[case] or bytes_read > _BYTES_READ:
            return
        try:
            now, size = read_safely(_summaries, layout, case, suspects[case])
        except DataError:
            continue  # Reading the sample will report it.
        bytes_read += size
        then = measured.cases[case]
        if keys := [key for key in now if _differ(now[key], then[key])]:
            yield f"case {quoted(case)} had other values for {listed(keys)}"
            return


def _summaries(layout: Layout, case: str, keys: list[str]) -> tuple[dict[str, FieldSummary], int]:
    """With the number of bytes that they were made of."""
    check_finite_fields(case, tensors := CaseReader(layout, case, keys).read(in_pass=True))
    summaries = {key: summary(Moments.of_field(tensor)) for key, tensor in tensors.items()}
    return summaries, sum(tensor.nbytes for tensor in tensors.values())


def _changed_keys(layout: Layout, case: str, then: dict[str, FieldSummary]) -> list[str]:
    try:
        keys = [key for key in then if key in layout.fields and layout.find(case, key)]
        now = fingerprints(layout, case, keys) if keys else {}
        return [key for key in keys if now[key] != then[key].fingerprint]
    except (DataError, OSError):
        return []


def _differ(now: FieldSummary, then: FieldSummary) -> bool:
    slack = _TOLERANCE * then.spread + 1e-5 * abs(then.mean)
    return not all(math.isclose(new, old, abs_tol=slack) for new, old in zip(now[1:], then[1:], strict=True))
