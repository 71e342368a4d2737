"""What a data set tells of its cases without reading them, seen through `Subset` and `ConcatDataset`."""

import hashlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeGuard

from torch.utils.data import ConcatDataset, Subset

from typedflow.core.runtime.call import indices_of


class Occurrence(NamedTuple):
    """The `index` that a place's sample should have, and how many earlier places have the same case."""

    expected: tuple[object, ...]
    earlier: int = 0


class Windowed:
    """A data set whose items may be windows in time, so that many have the name of one case."""

    def _steps_of(self, index: int) -> range | None:
        """The time steps of a window; None where the items are whole cases."""

    def _window_counts(self) -> dict[str, int]:
        """By case, in the items' order. Empty where the items are whole cases."""
        return {}


def window_counts(dataset: object) -> dict[str, int]:
    return dataset._window_counts() if isinstance(dataset, Windowed) else {}


def item_name(dataset: Any, index: int) -> str | None:
    """The name of an item's case. For a window it has the time steps too: "run_1 at steps 3 to 7"."""
    name, (owner, place) = case_name(dataset, index), owner_of(dataset, index, "case_name")
    steps = owner._steps_of(place) if isinstance(owner, Windowed) else None
    return f"{name} at steps {steps[0]} to {steps[-1]}" if steps else name


def case_name(dataset: Any, index: int) -> str | None:
    owner, place = owner_of(dataset, index, "case_name")
    return str(owner.case_name(place)) if hasattr(owner, "case_name") else None


def has_held_out_cases(dataset: Any) -> bool:
    if hasattr(dataset, "held_out") or not _is_view(dataset):
        return getattr(dataset, "held_out", None) is True
    parts = [dataset.dataset] if isinstance(dataset, Subset) else dataset.datasets
    # A view may leave out the held-out part of what it is made of.
    owners = (owner_of(dataset, at, "held_out")[0] for at in range(len(dataset)))
    return any(map(has_held_out_cases, parts)) and any(map(has_held_out_cases, owners))


def digest_of_cases(dataset: Any) -> str | None:
    """A digest of the names in their order, or None if no case has one."""
    if not (hasattr(dataset, "case_name") or _is_view(dataset)):
        return None
    names: Sequence[str | None] = _window_labels(dataset) or [
        item_name(dataset, index) for index in range(len(dataset))
    ]
    return digest(names) if any(names) else None


def labels_of_cases(dataset: Any) -> list[str]:
    """Each case's name, or else the place that a view takes it from. Empty if the data set tells neither."""
    if not (hasattr(dataset, "case_name") or _is_view(dataset)):
        return []
    return _window_labels(dataset) or [
        item_name(dataset, at) or str(owner_of(dataset, at, "case_name")[1]) for at in range(len(dataset))
    ]


def _window_labels(dataset: object) -> list[str]:
    """One label for each trajectory, as naming each of what may be millions of windows would be slow."""
    return [f"{case}: {count} windows" for case, count in window_counts(dataset).items()]


def occurrences_of(dataset: Any) -> list[Occurrence]:
    """One for each item of a view or a list of samples. Empty for other data sets, which must be read."""
    if not (_is_view(dataset) or _is_list_of_samples(dataset)):
        return []
    occurrences, seen = [], Counter[object]()
    for at in range(len(dataset)):
        owner, place = owner_of(dataset, at)
        # A sample without an index gets its place in the outermost data set.
        expected = (indices_of(owner[place]) or (at,)) if _is_list_of_samples(owner) else (place,)
        case = expected, case_name(dataset, at)
        occurrences.append(Occurrence(expected, seen[case]))
        seen[case] += 1
    return occurrences


def digest(values: object) -> str:
    return hashlib.blake2b(ascii(values).encode(), digest_size=8).hexdigest()


def owner_of(dataset: Any, index: int, attribute: str = "") -> tuple[Any, int]:
    """The outermost data set that has the attribute, or else the innermost, and the case's place in it."""
    while _is_view(dataset) and not hasattr(dataset, attribute):
        if isinstance(dataset, Subset):
            dataset, index = dataset.dataset, int(dataset.indices[index])
            index += len(dataset) if index < 0 else 0
        else:
            ends, index = dataset.cumulative_sizes, index % len(dataset)
            part = bisect_right(ends, index)
            dataset, index = dataset.datasets[part], index - (ends[part - 1] if part else 0)
    return dataset, index


def _is_list_of_samples(dataset: Any) -> bool:
    """Looking at the samples of a plain list reads nothing."""
    return type(dataset) in (list, tuple) and any(isinstance(each, Mapping) for each in dataset[:1])


def _is_view(dataset: object) -> TypeGuard[Any]:
    """Whether it is a `Subset` or a `ConcatDataset` that can be seen through."""
    # A subclass with another length maps its places in a way of its own.
    if isinstance(dataset, Subset):
        return len(dataset) == len(dataset.indices)
    return isinstance(dataset, ConcatDataset) and len(dataset) == dataset.cumulative_sizes[-1]
