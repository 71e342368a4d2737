"""Which samples make which batch: a pure function of the settings, the seed, the epoch and the rank."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from typedflow.core.runtime.modes import Modes, current_modes
from typedflow.core.runtime.randomness import stable_generator


class Task(NamedTuple):
    """All that a batch depends on, so that a worker needs no state of its own."""

    indices: list[int]
    epoch: int
    seed: int
    # Unique across epochs and ranks: it identifies samples that are no records, and so carry neither.
    position: int
    modes: Modes


@dataclass(frozen=True)
class Plan:
    """What all ranks share."""

    dataset_size: int
    batch_size: int
    shuffle: bool
    drop_last: bool
    fixed_sampling: bool
    equal_steps: bool
    world_size: int

    def steps(self, rank: int) -> int:
        full, rest = divmod(len(range(rank, self._dealt(), self.world_size)), self.batch_size)
        return full + (rest > 0 and not self.drop_last)

    def tasks(self, rank: int, seed: int, epoch: int, start: int) -> Iterator[Task]:
        epoch = 0 if self.fixed_sampling else epoch
        order = np.arange(self.dataset_size)
        if self.shuffle:
            stable_generator(seed, epoch, "order").shuffle(order)
        shard = np.resize(order, self._dealt())[rank :: self.world_size]
        earlier_steps = epoch * self.steps(0)
        for step in range(start, self.steps(rank)):
            indices = shard[step * self.batch_size : (step + 1) * self.batch_size].tolist()
            position = (earlier_steps + step) * self.world_size + rank
            yield Task(indices, epoch, seed, position, current_modes())

    def _dealt(self) -> int:
        """How many samples are dealt out to the ranks. Any beyond the data set's size are repeats."""
        if not self.equal_steps:
            return self.dataset_size
        each, rest = divmod(self.dataset_size, self.world_size)
        return (each + (rest > 0 and not self.drop_last)) * self.world_size
