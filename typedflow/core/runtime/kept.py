"""An input as an error keeps it. Code may skip many items by `except`, so the work on each is bounded."""

from typing import Any, NamedTuple, Self

from typedflow.core.runtime.leaves import Key, containers_beyond, leaves_of, with_leaves
from typedflow.core.translate.values import is_array, is_tensor

MOST_MEMBERS = 4096


class KeptInput(NamedTuple):
    # The same leaves in new containers, as a caller may fill the same dict for its next call.
    item: Any
    leaves: dict[Key, list[Any]]
    # False if some container was too large to open, and so is the caller's own.
    is_whole: bool

    @classmethod
    def of(cls, item: object) -> Self:
        unopened = containers_beyond(item, MOST_MEMBERS)
        twin = with_leaves(item, lambda leaf: leaf, dict(unopened))
        return cls(twin, leaves_of(twin, unopened), not unopened)

    @property
    def arrays(self) -> list[Any]:
        leaves = (leaf for under_key in self.leaves.values() for leaf in under_key)
        return [leaf for leaf in leaves if hasattr(leaf, "shape") and is_array(leaf)]

    @property
    def tensors(self) -> list[Any]:
        return [each for each in self.arrays if is_tensor(each)]
