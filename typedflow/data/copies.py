"""Recognizing a held-out case under another name, by its values."""

from collections.abc import Mapping

from torch import Tensor

from typedflow.data.config.protocol import DataConfig
from typedflow.data.overlaps import Digests, overlaps
from typedflow.data.sources import Source
from typedflow.data.splits import Splits, held_out_cases, is_held_out
from typedflow.data.stamps import Stamp, StampedValues
from typedflow.data.windows import span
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
    first: dict[Identity, tuple[str, str]] = {}
    copies = []
    for split in ("train", *sorted(filter(is_held_out, splits))):
        for case in splits[split]:
            if not (identity := identities.get(case)):
                continue
            other_split, other = first.setdefault(identity, (split, case))
            if other_split != split and (other_split == "train" or not may_overlap(config)):
                copies.append(
                    f"{quoted(other)} in {quoted(other_split)} equals {quoted(case)} in {quoted(split)}"
                )
    _refuse("A held-out case has a copy in another split", copies)


def refuse_pieces(
    config: DataConfig, splits: Splits, trajectories: Mapping[str, Digests], steady: Mapping[str, Identity]
) -> None:
    """Refuse pieces of one run that share a window across splits. `steady` is of the keys without steps."""
    split_of = held_out_cases(splits)
    pieces = [
        f"the steps {each.steps[0]} to {each.steps[-1]} of {quoted(each.case)} in "
        f"{quoted(split_of[each.case])} are the steps {each.other_steps[0]} to {each.other_steps[-1]} of "
        f"{quoted(each.other)} in {quoted(split_of.get(each.other, 'train'))}"
        for each in overlaps(trajectories, splits, may_overlap(config))
        if config.time and len(each.steps) >= span(config.time)
        if each.is_piece and steady[each.case] == steady[each.other]
    ]
    _refuse("A held-out trajectory overlaps one of another split", pieces)


def may_overlap(config: DataConfig) -> bool:
    """Whether two held-out splits may share cases."""
    return config.dataset is not None and config.dataset.overlapping_splits


def _refuse(fault: str, pairs: list[str]) -> None:
    if pairs:
        more = f"; and {len(pairs) - _SHOWN} more" * (len(pairs) > _SHOWN)
        raise DataError(
            f"{fault}: {'; '.join(pairs[:_SHOWN])}{more}. "
            'Name one of each pair under "dataset.exclude", or put both in one split.'
        )
