"""Recognizing a held-out case under another name, by its values."""

from collections.abc import Mapping

from torch import Tensor

from typedflow.data.config.protocol import DataConfig
from typedflow.data.splits import Splits, is_held_out
from typedflow.data.store.manifest import digest
from typedflow.data.store.record import CaseRecord
from typedflow.data.store.sources import checksum
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted
from typedflow.stages.provenance import column_bounds

Identity = str | None
"""Equal for cases with the same values, and None where those are not known."""

_SHOWN = 10


def identifying_keys(config: DataConfig) -> list[str]:
    return [key for key, field in config.sample_fields().items() if not field.optional]


def identity_of(config: DataConfig, tensors: Mapping[str, Tensor]) -> Identity:
    # Among thousands of cases on one grid, two checksums alone might agree by chance.
    fields = [tensors[key] for key in identifying_keys(config)]
    return digest([(checksum(each), [bound.tolist() for bound in column_bounds(each)]) for each in fields])


def recorded_identity(config: DataConfig, record: CaseRecord) -> Identity:
    """The same from a store's record, which in version 1 has no checksums."""
    keys = identifying_keys(config)
    fields = [record.fields[key] for key in keys if key in record.fields]
    if len(fields) < len(keys) or any(each.checksum is None for each in fields):
        return None
    # A summary begins with the first stored row, which depends on the shuffle.
    return digest([(each.checksum, each.summary and each.summary[1:]) for each in fields])


def refuse_copies(config: DataConfig, splits: Splits, identities: Mapping[str, Identity]) -> None:
    """Refuse cases of two splits that have the same values."""
    may_overlap = config.dataset is not None and config.dataset.overlapping_splits
    first: dict[str, tuple[str, str]] = {}
    copies = []
    for split in ("train", *sorted(filter(is_held_out, splits))):
        for case in splits[split]:
            if (identity := identities.get(case)) is None:
                continue
            other_split, other = first.setdefault(identity, (split, case))
            if other_split != split and (other_split == "train" or not may_overlap):
                copies.append(
                    f"{quoted(other)} in {quoted(other_split)} equals {quoted(case)} in {quoted(split)}"
                )
    if copies:
        more = f"; and {len(copies) - _SHOWN} more" * (len(copies) > _SHOWN)
        raise DataError(
            f"A held-out case has a copy in another split: {'; '.join(copies[:_SHOWN])}{more}. "
            'Name one of each pair under "dataset.exclude", or put both in one split.'
        )
