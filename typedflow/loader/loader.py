"""The loader: its epochs, its passes and its place in them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, replace
from functools import partial
from multiprocessing.context import BaseContext
from typing import Any, Generic, Protocol

import torch
from torch.utils.data import DataLoader, Dataset
from typing_extensions import TypeVar

from typedflow.core.runtime.randomness import stable_generator
from typedflow.core.statistics import Statistic, merge_statistics
from typedflow.loader.arguments import collating, indexable, start_method
from typedflow.loader.batches import Batches, WorkerBatches
from typedflow.loader.plan import Plan, Task
from typedflow.loader.ranks import agree, given_place, place_in_group
from typedflow.loader.state import Cursor, restored, stored
from typedflow.schema.errors import ConfigError, TypedflowError
from typedflow.support.numbers import whole_number
from typedflow.support.transport import received

Sample = TypeVar("Sample")
Item = TypeVar("Item", covariant=True)
Batch = TypeVar("Batch", covariant=True, default=Any)

# The largest range of integers that every reader of JSON keeps exact.
_SEEDS = 2**53


class Indexed(Protocol[Item]):
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Item: ...


class Loader(Generic[Batch]):
    """Batches that depend on the seed and the epoch, never on the workers. Each pass is a new epoch.

    `seed` defaults to the pipeline's, and else is drawn from torch's global generator at the first pass.
    `fixed_sampling` gives the batches of epoch 0 in every pass, for validation.

    Under `torch.distributed` each rank gets its own share; `rank` and `world_size` override the group's.
    With `equal_steps`, the default when shuffling for training, a few samples are repeated (or, with
    `drop_last`, left out) so that all ranks take the same steps. Without it, every sample comes once.

    The remaining arguments are those of torch's `DataLoader`.
    """

    def __init__(
        self,
        dataset: Dataset[Sample | dict[str, Any]] | Indexed[Sample | dict[str, Any]],
        pipeline: Callable[[list[Sample]], Batch],
        batch_size: int = 1,
        shuffle: bool = False,
        num_workers: int = 0,
        *,
        seed: int | None = None,
        drop_last: bool = False,
        fixed_sampling: bool = False,
        equal_steps: bool | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        pin_memory: bool = False,
        persistent_workers: bool = False,
        prefetch_factor: int | None = None,
        multiprocessing_context: str | BaseContext | None = None,
        worker_init_fn: Callable[[int], None] | None = None,
        timeout: float = 0,
    ) -> None:
        self._dataset = indexable(dataset)
        self._pipeline = collating(pipeline)
        if equal_steps is None:
            equal_steps = drop_last or (shuffle and not fixed_sampling)
        self._plan_alone = Plan(
            dataset_size=len(self._dataset),
            batch_size=whole_number("batch_size", batch_size, 1),
            shuffle=bool(shuffle),
            drop_last=bool(drop_last),
            fixed_sampling=bool(fixed_sampling),
            equal_steps=bool(equal_steps),
            world_size=1,
        )
        seed = self._pipeline.seed if seed is None else seed
        # Fixed samples must stay the same when a job is started again.
        self._seed = (
            (0 if fixed_sampling else None) if seed is None else whole_number("seed", seed, least=None)
        )
        self._given_place = given_place(rank, world_size)
        if self._given_place and self._given_place[1] > 1 and shuffle and self._seed is None:
            raise ConfigError("Ranks given by hand must all shuffle alike. Give each the same seed=.")

        self._tasks = _Tasks()
        # Its own, or each pass would draw from the global one and so change the model's randomness.
        self._worker_seeds = torch.Generator()
        options: dict[str, Any] = {
            "num_workers": whole_number("num_workers", num_workers),
            "persistent_workers": persistent_workers,
            "prefetch_factor": None
            if prefetch_factor is None
            else whole_number("prefetch_factor", prefetch_factor, 1),
            "multiprocessing_context": start_method(multiprocessing_context),
            "worker_init_fn": worker_init_fn,
            "timeout": timeout,
        }
        self._torch_loader: DataLoader[object] = DataLoader(
            (WorkerBatches if num_workers else Batches)(dataset, self._pipeline),
            batch_size=None,
            sampler=self._tasks,
            collate_fn=_as_it_is,
            pin_memory=pin_memory,
            generator=self._worker_seeds,
            # Left out without workers, so that turning those off needs no other change.
            **(options if num_workers else {}),
        )
        self._cursor = Cursor()
        self._drawn_seed: int | None = None
        self._agreed = False
        self._passes = 0
        self._stats: list[Statistic] = []

    @property
    def dataset(self) -> Any:
        return self._dataset

    @property
    def batch_size(self) -> int:
        return self._plan_alone.batch_size

    @property
    def epoch(self) -> int:
        """The epoch of the pass under way; once that has run to its end, of the next."""
        return self._cursor.epoch

    def __len__(self) -> int:
        """The batches that this rank gets in a whole epoch."""
        return self._plan().steps(self._place()[0])

    def __iter__(self) -> Iterator[Batch]:
        cursor = self._begin_pass()
        this_pass = self._passes
        batches = iter(self._torch_loader)
        try:
            for sent in batches:
                loaded = received(sent)
                cursor.batch += 1
                if loaded.stats and this_pass == self._passes:
                    self._stats = merge_statistics([*self._stats, *loaded.stats])
                yield loaded.batch
                if this_pass != self._passes and self._torch_loader.persistent_workers:
                    raise TypedflowError(
                        "A newer pass has taken over this loader's persistent workers. "
                        "Use a second Loader for two passes at once."
                    )
        finally:
            # An error's traceback keeps this frame alive, and would keep the workers running with it.
            del batches
        if self._cursor is cursor:
            self._cursor = Cursor(cursor.epoch + 1)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. A state just loaded for that epoch keeps its place in it."""
        epoch = whole_number("epoch", epoch)
        if self._cursor.taken or self._cursor.epoch != epoch:
            self._cursor = Cursor(epoch)

    def get_stats(self) -> list[Statistic]:
        """The statistics of the batches that the latest pass has handed out, merged from all workers."""
        return merge_statistics(self._stats)

    def state_dict(self) -> dict[str, Any]:
        """The place of the next batch not yet handed out, as plain data. Rank 0's serves every rank."""
        return stored(self._cursor, self._drawn_seed, self._settings())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on where `state` was taken. Earlier samples are not read."""
        self._cursor, drawn_seed = restored(state, self._settings(), self._plan().steps(0))
        if drawn_seed is not None:
            self._drawn_seed = drawn_seed

    def _place(self) -> tuple[int, int]:
        # Asked anew each time, as a loader may be built before the process group is.
        return self._given_place or place_in_group()

    def _plan(self) -> Plan:
        return replace(self._plan_alone, dataset_size=len(self._dataset), world_size=self._place()[1])

    def _settings(self) -> dict[str, object]:
        return {**asdict(self._plan()), "seed": self._seed}

    def _begin_pass(self) -> Cursor:
        if self._cursor.taken:
            self._cursor = Cursor(self._cursor.epoch + 1)
        cursor, plan, rank = self._cursor, self._plan(), self._place()[0]
        seed = self._settled_seed(plan)
        cursor.taken = True
        self._passes += 1
        self._stats = []
        self._worker_seeds.manual_seed(
            int(stable_generator(seed, cursor.epoch, rank, "workers").integers(_SEEDS))
        )
        self._tasks.make = partial(plan.tasks, rank, seed, cursor.epoch, cursor.batch)
        return cursor

    def _settled_seed(self, plan: Plan) -> int:
        seed = self._drawn_seed if self._seed is None else self._seed
        if seed is None:
            seed = int(torch.randint(_SEEDS, (), device="cpu"))
        in_group = plan.world_size > 1 and self._given_place is None
        # Unshuffled evaluation needs no agreement, and so never waits for another rank.
        if in_group and (plan.shuffle or plan.equal_steps) and not self._agreed:
            start = {"epoch": self._cursor.epoch, "batch": self._cursor.batch} if plan.equal_steps else {}
            seed = agree({**self._settings(), **start}, seed)
            self._agreed = True
        if self._seed is None:
            self._drawn_seed = seed
        return seed


class _Tasks:
    """The DataLoader's sampler, which cannot be exchanged between passes and so is refilled."""

    make: Callable[[], Iterator[Task]]

    def __iter__(self) -> Iterator[Task]:
        return self.make()


def _as_it_is(loaded: Any) -> Any:
    return loaded
