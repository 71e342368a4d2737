"""The loader: its epochs, its passes and its place in them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from multiprocessing.context import BaseContext
from typing import Any, Generic, NoReturn, Protocol

import torch
from numpy.typing import ArrayLike
from torch.utils.data import Dataset, SequentialSampler
from typing_extensions import TypeVar

from typedflow.core.runtime.call import leading_stage
from typedflow.core.runtime.meanings import remember_meanings
from typedflow.core.runtime.modes import current_modes, report_unverified
from typedflow.core.runtime.randomness import stable_generator
from typedflow.core.statistics import Statistic, merge_statistics
from typedflow.inspection import Inspection
from typedflow.loader.arguments import checked_context, checked_dataset, checked_pipeline, checked_weights
from typedflow.loader.batches import Batches
from typedflow.loader.cases import Occurrence, digest, digest_of_cases, labels_of_cases, occurrences_of
from typedflow.loader.contents import (
    refuse_augmented_evaluation,
    refuse_training_in_workers,
    stages_with_state,
)
from typedflow.loader.lightning import FitLoop
from typedflow.loader.plan import Plan
from typedflow.loader.ranks import (
    agree,
    compare_order,
    given_place,
    rank_and_world_size,
    refuse_unequal_steps,
)
from typedflow.loader.state import Epochs, Stateful, drawn_seed_in, load_stages, make_state, read_state
from typedflow.loader.torch_loader import TorchLoader, WorkerOptions
from typedflow.migrations import restore
from typedflow.schema.errors import ConfigError, TypedflowError
from typedflow.support.numbers import as_whole_number, whole_number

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

    Under `torch.distributed` each rank gets its own share. `state_dict` and `load_state_dict` resume a run
    at its next batch.

    A sample that is a mapping reaches the pipeline as a shallow copy, with the key `epoch` and, unless it
    has one, its place in the data set as `index`. Where one `index` comes at several places, as in a
    `Subset` with repeats, each place gets its own points. The global generators of torch, NumPy and `random`
    are seeded for each batch, so data sets and untyped stages that use them repeat too. Without workers,
    their states are restored afterwards.

    An error ends the pass. One from a worker keeps its class, notes and the attributes that pickle, and has
    the worker's traceback as its cause; a class defined inside a function arrives as its nearest base.
    Workers exit when their parent is killed. Tensors of up to 256 KiB leave a worker as copies, through
    1 MiB of shared memory for each batch that can be under way.

    Args:
        dataset: Anything with `__len__` and `__getitem__`. Its `case_name(index)` names cases in errors.
        pipeline: Turns a list of samples into one batch. A plain collate function is an untyped stage, and
            gets copies of whole samples; for large meshes, annotate it and add `@stage`.
        batch_size: The samples in each batch, on each rank.
        shuffle: Whether each epoch has an order of its own.
        num_workers: The processes that make batches; with 0 they are made here.
        seed: Fixes the order, and the draws of stages without a seed. It defaults to the pipeline's. With
            neither, it is 0 under `fixed_sampling`, and else drawn from torch's global generator at the
            first pass.
        drop_last: Whether to leave out a last batch that is not full.
        fixed_sampling: Every pass gives the batches of epoch 0, for validation.
        equal_steps: Whether all ranks get the same number of batches, for which a few samples are repeated
            or, with `drop_last`, left out. It defaults to True with `drop_last`, or with `shuffle` and no
            `fixed_sampling`. Otherwise it must be stated if the ranks' numbers would differ.
        rank: This process's shard, in place of the process group's. Ranks that are given by hand exchange
            nothing, so shuffling then needs a `seed`.
        world_size: The number of shards, in place of the process group's.
        pin_memory: As in torch's `DataLoader`.
        persistent_workers: As in torch. This and the next four are ignored without workers.
        prefetch_factor: As in torch.
        multiprocessing_context: As in torch.
        worker_init_fn: As in torch, but your data set is `get_worker_info().dataset.dataset`.
        timeout: As in torch.
        case_weights: A number for each case, in the data set's order. An epoch keeps its length, and each
            case comes as often as its share says, rounded up or down at random. It implies `shuffle`. Under
            `time`, a case's windows share its weight, or each window has its own.
        allow_augmentations: Whether a pipeline may augment held-out cases, or under `fixed_sampling`.
        compare_case_names: Whether other ranks and a saved state must have the same cases in the same order.
            Cases are known by the data set's `case_name`, and between ranks also by a `Subset`'s indices.

    >>> list(Loader(range(5), sum, batch_size=2))
    [1, 5, 4]
    """

    # What `Plan.tasks` needs to order the batch that was handed out last again.
    _latest: tuple[Plan, int, int, int, int] | None = None
    # Looked for once in each pass, as a state may be taken at every step.
    _stateful: list[Stateful] | None = None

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
        case_weights: ArrayLike | None = None,
        allow_augmentations: bool = False,
        compare_case_names: bool = True,
    ) -> None:
        self._dataset = checked_dataset(dataset)
        self._pipeline = checked_pipeline(pipeline)
        # Users of torch's WeightedRandomSampler leave `shuffle` out, and still expect a random order.
        shuffle = shuffle or case_weights is not None
        self._steps_stated = equal_steps is not None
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
            case_weights=checked_weights(self._dataset, case_weights),
        )
        seed = self._pipeline.seed if seed is None else seed
        # Fixed samples must stay the same when a job is started again.
        self._seed = (
            (0 if fixed_sampling else None) if seed is None else whole_number("seed", seed, least=None)
        )
        self._given_place = given_place(rank, world_size)
        shared_by_hand = self._given_place is not None and self._given_place[1] > 1
        if shared_by_hand and shuffle and self._seed is None:
            raise ConfigError("Ranks given by hand must all shuffle alike. Give each the same seed=.")

        if num_workers and timeout < 0:
            raise ConfigError(f"timeout must be 0 or more seconds, not {timeout}.")
        options = WorkerOptions(
            whole_number("num_workers", num_workers),
            persistent_workers,
            2 if prefetch_factor is None else whole_number("prefetch_factor", prefetch_factor, 1),
            checked_context(multiprocessing_context),
            worker_init_fn,
            timeout,
        )
        self._has_workers = options.num_workers > 0
        self._allow_augmentations = allow_augmentations
        self._compare_case_names = compare_case_names
        self._refuse_wrong_batches()
        self._torch_loader = TorchLoader(Batches(dataset, self._pipeline), options, pin_memory)
        self._epochs = Epochs()
        self.sampler = self.batch_sampler = _Sampler(self._follow_trainer, self.batch_size)
        self._digests: dict[str, object] | None = None
        self._occurrences: list[Occurrence] = []
        self._agreed = False
        self._passes = 0
        self._indices: list[int] = []
        self._stats: list[Statistic] = []

    __setstate__ = restore

    @property
    def dataset(self) -> Any:
        """The data set, as it was given."""
        return self._dataset

    @property
    def batch_size(self) -> int:
        """The samples in each full batch, on each rank."""
        return self._plan_alone.batch_size

    @property
    def epoch(self) -> int:
        """The epoch of the pass under way; once that has run to its end, of the next."""
        return self._epochs.cursor.epoch

    @property
    def batch_indices(self) -> list[int]:
        """The places in the data set of the cases in the batch that was handed out last."""
        return list(self._indices)

    def __len__(self) -> int:
        """The batches that this rank gets in a whole epoch."""
        return self._plan().steps(self._place()[0])

    def __iter__(self) -> Iterator[Batch]:
        self._refuse_wrong_batches()
        if self._epochs.cursor.taken:
            self._epochs.choose(self.epoch + 1)
        self._digests = self._stateful = None
        cursor, plan, rank = self._epochs.cursor, self._plan(), self._place()[0]
        seed = self._settled_seed(plan)
        cursor.taken = True
        this_pass = self._passes = self._passes + 1
        self._stats = []
        if len(self._occurrences) != plan.dataset_size:
            self._occurrences = occurrences_of(self._dataset)
        tasks = plan.tasks(rank, seed, cursor.epoch, cursor.batch, self._occurrences)
        workers_seed = int(stable_generator(seed, cursor.epoch, rank, "workers").integers(_SEEDS))
        with closing(self._torch_loader.run(tasks, workers_seed)) as batches:
            for batch, indices, stats, unverified in batches:
                report_unverified(unverified)
                if current_modes().debug:
                    remember_meanings(batch, self._pipeline._edge.output)
                self._latest = plan, rank, seed, cursor.epoch, cursor.batch
                cursor.batch += 1
                self._indices = indices
                if stats and this_pass == self._passes:
                    self._stats = merge_statistics([*self._stats, *stats])
                yield batch
                if this_pass != self._passes and self._torch_loader.persistent:
                    raise TypedflowError(
                        "A newer pass has taken over this loader's persistent workers. "
                        "Use a second Loader for two passes at once."
                    )
        if self._epochs.cursor is cursor:
            self._epochs.choose(cursor.epoch + 1)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. A state just loaded for that epoch keeps its place in it.

        Trainers may call `loader.sampler.set_epoch` instead. There a state just loaded wins over any epoch.
        """
        self._epochs.choose(whole_number("epoch", epoch))

    def get_stats(self) -> list[Statistic]:
        """The statistics of the batches that the latest pass has handed out on this rank, merged.

        Under `typedflow.profile()`, the timing named "(reading)" is the time spent in the data set.
        """
        return merge_statistics(self._stats)

    def inspect(self) -> Inspection:
        """Make the batch that was handed out last again, here, and give the values on every edge."""
        if self._latest is None:
            raise TypedflowError("This Loader has handed out no batch yet, so there is none to inspect.")
        plan, rank, seed, epoch, batch = self._latest
        task = next(plan.tasks(rank, seed, epoch, batch, self._occurrences))
        return Inspection._of(partial(self._torch_loader.batches.restart, task))

    def state_dict(self) -> dict[str, Any]:
        """The place of the next batch not yet handed out, as plain data. Rank 0's serves every rank.

        It includes the state of each stage that has `state_dict` and `load_state_dict`, but of no model.
        """
        if self._stateful is None:
            self._stateful = stages_with_state(self._pipeline)
        return make_state(self._epochs.cursor, self._epochs.drawn_seed, self._settings(), self._stateful)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on where `state` was taken, without reading any earlier sample.

        Raises:
            ConfigError: The state is of a loader with other cases, another world size or other arguments
                than those for workers, or of an aero pipeline with other statistics or steps. Without
                `drop_last`, `equal_steps` may have been turned on.
        """
        cursor, drawn_seed = read_state(state, self._settings(), self._plan().steps(0))
        load_stages(state, stages_with_state(self._pipeline))
        self._epochs.restore(cursor)
        if drawn_seed is not None:
            self._epochs.drawn_seed = drawn_seed
        if loop := FitLoop.calling(self.sampler):
            # Lightning may replace this loader before its first pass.
            loop.exchange(self._epochs)

    def _refuse_wrong_batches(self) -> None:
        """Runs again before each pass, as a process group may start later, or a model be unfrozen."""
        if not self._steps_stated:
            refuse_unequal_steps(self._plan())
        if not self._allow_augmentations:
            refuse_augmented_evaluation(self._pipeline, self._dataset, self._plan_alone.fixed_sampling)
        if self._has_workers:
            refuse_training_in_workers(self._pipeline)

    def _follow_trainer(self, epoch: int) -> None:
        if loop := FitLoop.calling(self.sampler):
            plan = self._plan()
            if plan.shuffle and not plan.fixed_sampling:
                loop.refuse_overfitting(len(self))
            loop.refuse_losing_an_epoch()
            if not loop.has_had_a_loader():
                load_stages(loop.unused_state(), stages_with_state(self._pipeline))
            self._epochs.take_over(loop.exchange(self._epochs))
            if self._epochs.drawn_seed is None:
                self._epochs.drawn_seed = drawn_seed_in(loop.unused_state())
            if interruption := loop.interruption():
                self._epochs.align(interruption, plan.steps(0))
        self._epochs.follow(epoch)

    def _place(self) -> tuple[int, int]:
        # Asked anew each time, as a loader may be built before the process group is.
        return self._given_place or rank_and_world_size()

    def _plan(self) -> Plan:
        size, weights = len(self._dataset), self._plan_alone.case_weights
        if weights is not None and len(weights) != size:
            raise ConfigError(f"The data set now has {size} cases, and case_weights {len(weights)}.")
        return replace(self._plan_alone, dataset_size=size, world_size=self._place()[1])

    def _settings(self) -> dict[str, object]:
        plan = self._plan()
        # Once for each pass, as a state may be taken at every step.
        if self._digests is None:
            weights = plan.case_weights and digest(plan.case_weights)
            cases = digest_of_cases(self._dataset) if self._compare_case_names else None
            self._digests = {"case_weights": weights, "cases": cases}
        return {**vars(plan), "seed": self._seed, **self._digests}

    def _settled_seed(self, plan: Plan) -> int:
        seed = self._epochs.drawn_seed if self._seed is None else self._seed
        if seed is None:
            # A stage after a seeded pipeline must not change its batches. A stored seed is never negative.
            first = as_whole_number(leading_stage(self._pipeline).seed)
            seed = first if first is not None and first >= 0 else int(torch.randint(_SEEDS, (), device="cpu"))
        if plan.world_size > 1 and self._given_place is None and not self._agreed:
            labels = labels_of_cases(self._dataset) if self._compare_case_names else []
            if plan.shuffle or plan.equal_steps:
                start = {"epoch": self.epoch, "batch": self._epochs.cursor.batch} if plan.equal_steps else {}
                seed = agree({**self._settings(), "cases": digest(labels), **start}, seed)
            elif labels:
                # Unshuffled evaluation may run on one rank only, and so never waits for another.
                compare_order(labels)
            self._agreed = True
        if self._seed is None:
            self._epochs.drawn_seed = seed
        return seed


class _Sampler(SequentialSampler):
    """What trainers look for on a loader. Lightning's `overfit_batches` tries to replace any other class."""

    def __init__(self, set_epoch: Callable[[int], None], batch_size: int) -> None:
        self.set_epoch = set_epoch
        self.batch_size = batch_size

    def __iter__(self) -> NoReturn:
        raise TypeError("A Loader's sampler only takes set_epoch. The Loader chooses its cases by itself.")

    __len__ = __iter__

    def __bool__(self) -> bool:
        return True
