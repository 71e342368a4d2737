"""The names of a data set's cases, where it has `case_name(index)`."""

import hashlib
from bisect import bisect_right
from typing import Any

from torch.utils.data import ConcatDataset, Subset


def case_name(dataset: Any, index: int) -> str | None:
    if hasattr(dataset, "case_name"):
        return str(dataset.case_name(index))
    if isinstance(dataset, Subset):
        return case_name(dataset.dataset, int(dataset.indices[index]))
    if isinstance(dataset, ConcatDataset):
        part = bisect_right(dataset.cumulative_sizes, index)
        return case_name(dataset.datasets[part], index - (dataset.cumulative_sizes[part - 1] if part else 0))
    return None


def digest_of_cases(dataset: Any) -> str | None:
    """A digest of the names in their order, or None if no case has one."""
    if not (hasattr(dataset, "case_name") or isinstance(dataset, Subset | ConcatDataset)):
        return None
    names = [case_name(dataset, index) for index in range(len(dataset))]
    return digest(names) if any(names) else None


def digest(values: object) -> str:
    return hashlib.blake2b(ascii(values).encode(), digest_size=8).hexdigest()
