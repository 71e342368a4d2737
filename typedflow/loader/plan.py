"""Which samples make which batch: a pure function of the settings, the seed, the epoch and the rank."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from typedflow.core.runtime.modes import Modes, current_modes
from typedflow.core.runtime.randomness import stable_generator
from typedflow.loader.cases import Occurrence


class BatchTask(NamedTuple):
    """All that a batch depends on, so that a worker needs no state of its own."""

    indices: list[int]
    # How often weights have drawn each of those cases before, in this epoch.
    repeats: list[int]
    occurrences: list[Occurrence]
    epoch: int
    seed: int
    # Unique across epochs and ranks. It seeds the draws for samples that have no `index` and `epoch` keys.
    position: int
    modes: Modes


@dataclass(frozen=True)
class Plan:
    """The settings that all ranks share. A step here is a training step, which takes one batch."""

    dataset_size: int
    batch_size: int
    shuffle: bool
    drop_last: bool
    fixed_sampling: bool
    equal_steps: bool
    world_size: int
    case_weights: tuple[float, ...] | None = None

    def steps(self, rank: int) -> int:
        full, rest = divmod(len(range(rank, self._dealt(), self.world_size)), self.batch_size)
        return full + (rest > 0 and not self.drop_last)

    def tasks(
        self, rank: int, seed: int, epoch: int, start: int, occurrences: Sequence[Occurrence]
    ) -> Iterator[BatchTask]:
        epoch = 0 if self.fixed_sampling else epoch
        indices, repeats = (
            np.resize(each, self._dealt())[rank :: self.world_size] for each in self._order(seed, epoch)
        )
        earlier_steps = epoch * self.steps(0)
        for step in range(start, self.steps(rank)):
            batch = slice(step * self.batch_size, (step + 1) * self.batch_size)
            position = (earlier_steps + step) * self.world_size + rank
            places = indices[batch].tolist()
            sources = [occurrences[at] if occurrences else Occurrence((at,)) for at in places]
            yield BatchTask(places, repeats[batch].tolist(), sources, epoch, seed, position, current_modes())

    def _order(self, seed: int, epoch: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The cases of an epoch, and for each of its places how often the same case was drawn before."""
        generator, places = stable_generator(seed, epoch, "order"), np.arange(self.dataset_size)
        order = generator.permutation(places) if self.shuffle else places
        if self.case_weights is None:
            return order, np.zeros_like(order)
        # Evenly spaced marks draw each case as often as its share says, rounded up or down.
        ends = np.cumsum(np.array(self.case_weights)[order])
        drawn = np.searchsorted(ends, (places + generator.random()) * ends[-1] / len(ends), side="right")
        mixed = generator.permutation(places)
        return order[drawn][mixed], (places - np.searchsorted(drawn, drawn))[mixed]

    def _dealt(self) -> int:
        """How many samples are dealt out to the ranks. Any beyond the data set's size are repeats."""
        if not self.equal_steps:
            return self.dataset_size
        each, rest = divmod(self.dataset_size, self.world_size)
        return (each + (rest > 0 and not self.drop_last)) * self.world_size
