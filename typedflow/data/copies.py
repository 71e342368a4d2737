"""Recognizing a held-out case under another name, by its values."""

from collections.abc import Mapping

from torch import Tensor

from typedflow.data.config.protocol import DataConfig
from typedflow.data.sources import Source
from typedflow.data.splits import Splits, is_held_out
from typedflow.data.stamps import Stamp, StampedValues
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

Identity = tuple[Stamp | None, ...]
"""The stamps of a case's required keys; empty where they are not known."""

_SHOWN = 10


def identify(source: Source, case: str, keys: list[str], tensors: Mapping[str, Tensor] | None) -> Identity:
    """Without `tensors`, it reads the case, unless a store has recorded the stamps."""
    if all(recorded := source.recorded_stamps(case, keys)):
        return tuple(recorded)
    tensors = tensors or source.read(case, keys).tensors
    return tuple(StampedValues.of(tensors[key].numpy()).stamp for key in keys)


def refuse_copies(config: DataConfig, splits: Splits, identities: Mapping[str, Identity]) -> None:
    """Refuse cases of two splits that have the same values."""
    may_overlap = config.dataset is not None and config.dataset.overlapping_splits
    first: dict[Identity, tuple[str, str]] = {}
    copies = []
    for split in ("train", *sorted(filter(is_held_out, splits))):
        for case in splits[split]:
            if not (identity := identities.get(case)):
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
