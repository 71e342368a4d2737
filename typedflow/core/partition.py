"""Splitting a stream at random."""

import bisect
import itertools
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from typing_extensions import TypeForm

from typedflow.core.kinds import Fork
from typedflow.core.statistics import Counter
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import listed

Item = TypeVar("Item")


class RandomPartition(Fork[Item, dict[str, list[Item]]], Generic[Item]):
    """Sends each item to one of its outputs. The last has no probability of its own: it gets the rest.

    Args:
        type_: The annotation of one item.
        partition_names: The names of the outputs.
        partition_probabilities: The chance of each output but the last.
        seed: With one, an item's output depends on its index or position only.
        name: The stage's name.

    >>> RandomPartition(str, ["eval", "train"], [0.0]).transform("car")
    {'eval': [], 'train': ['car']}
    """

    _passes_through = True

    def __init__(
        self,
        type_: TypeForm[Item],
        partition_names: Sequence[str],
        partition_probabilities: Sequence[float],
        seed: int | None = None,
        *,
        name: str | None = None,
    ) -> None:
        names, probabilities = tuple(partition_names), tuple(partition_probabilities)
        if isinstance(partition_names, str) or len(set(names)) != len(names):
            raise ConfigError(f"RandomPartition needs a list of distinct names, not {partition_names!r}.")
        if len(probabilities) != len(names) - 1:
            raise ConfigError(
                f"RandomPartition needs one probability fewer than it has names ({listed(names)}), "
                f"as the last gets the rest, but it got {len(probabilities)}."
            )
        if not all(each >= 0 for each in probabilities) or sum(probabilities) > 1 + 1e-9:
            raise ConfigError(
                f"The probabilities {list(probabilities)} must be at least 0, and at most 1 together."
            )
        super().__init__(type_, dict.fromkeys(names, type_), name)
        self.partition_names = names
        self.partition_probabilities = probabilities
        self.seed = seed
        # Assign a function that returns numbers in [0, 1) to replace the draw.
        self.rand_func: Callable[[], float] | None = None

    def transform(self, item: Item, /) -> dict[str, list[Item]]:
        """A list for each name: one holds the item, and the others are empty."""
        drawn = self.rng().random() if self.rand_func is None else self.rand_func()
        bounds = list(itertools.accumulate(self.partition_probabilities))
        chosen = self.partition_names[bisect.bisect_right(bounds, drawn)]
        self._set_stats(Counter(f"{name}_count", int(name == chosen)) for name in self.partition_names)
        return {name: [item] if name == chosen else [] for name in self.partition_names}
