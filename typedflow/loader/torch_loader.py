"""Running a pass's tasks on torch's DataLoader, with workers or without."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from multiprocessing.context import BaseContext
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

from typedflow.core.runtime.call import stopped
from typedflow.core.runtime.modes import debug, run_in_modes
from typedflow.loader.batches import Batches, LoadedBatch
from typedflow.loader.packing import SharedBuffers, pack
from typedflow.loader.plan import BatchTask
from typedflow.support.generators import generators_kept
from typedflow.support.transport import Reply, attempt, exit_with_parent, received


@dataclass(frozen=True)
class WorkerOptions:
    num_workers: int
    persistent_workers: bool
    prefetch_factor: int
    multiprocessing_context: str | BaseContext | None
    worker_init_fn: Callable[[int], None] | None
    timeout: float


class TorchLoader:
    """Starts workers for each pass, or keeps persistent ones for as long as all of them are well."""

    def __init__(self, batches: Batches, options: WorkerOptions, pin_memory: bool) -> None:
        self._batches = batches
        self._options = options
        self._pin_memory = pin_memory
        self._kept: DataLoader[object] | None = None

    @property
    def batches(self) -> Batches:
        return self._batches

    @property
    def persistent(self) -> bool:
        return self._options.num_workers > 0 and self._options.persistent_workers

    def run(self, tasks: Iterator[BatchTask], seed: int) -> Generator[LoadedBatch, None, None]:
        """The batch of each task, in order. `seed` is for the `initial_seed` of workers that start."""
        loader = self._kept if self._kept is not None and _all_alive(self._kept) else self._new(seed)
        self._kept = loader if self.persistent else None
        assert isinstance(loader.sampler, _Tasks)
        loader.sampler.numbered = enumerate(tasks)
        replies = None
        try:
            replies = iter(loader)
            for reply in replies:
                yield received(reply)
        except Exception as error:
            self.batches.adopt(error)
            # These are what torch raises when a worker has died or has timed out.
            if isinstance(error, RuntimeError | OSError | EOFError):
                self._kept = None
            raise
        finally:
            # An error's traceback keeps this frame alive, and would keep the workers running with it.
            del loader, replies

    def _new(self, seed: int) -> DataLoader[object]:
        source: _InProcess | _InWorker = _InProcess(self._batches)
        options: dict[str, Any] = {}
        if self._options.num_workers:
            source = _InWorker(self._batches, self._options)
            options = {**vars(self._options), "worker_init_fn": source.prepare}
        return DataLoader(
            source,
            batch_size=None,
            sampler=_Tasks(),
            collate_fn=_as_it_is,
            pin_memory=self._pin_memory,
            # Without it, each pass would draw from the global generator and change the model's randomness.
            generator=torch.Generator().manual_seed(seed),
            **options,
        )


def _all_alive(loader: Any) -> bool:
    """torch has no public way to ask for its workers, and would wait for a dead one until the timeout."""
    return loader._iterator is None or all(worker.is_alive() for worker in loader._iterator._workers)


class _Tasks:
    """The DataLoader's sampler, which cannot be exchanged between passes and so is refilled."""

    numbered: Iterator[tuple[int, BatchTask]]

    def __iter__(self) -> Iterator[tuple[int, BatchTask]]:
        return self.numbered


class _InProcess(Dataset[object]):
    """What the DataLoader takes for a data set: its keys are numbered tasks, and its items whole batches."""

    def __init__(self, batches: Batches) -> None:
        self._batches = batches

    def __getitem__(self, numbered: tuple[int, BatchTask]) -> object:
        _, task = numbered
        with generators_kept():
            return run_in_modes(task.modes, self._batches.load, task)


class _InWorker(Dataset[object]):
    """The DataLoader's data set in a worker. Errors and warnings are sent back as part of the result."""

    def __init__(self, batches: Batches, options: WorkerOptions) -> None:
        self._batches = batches
        self._worker_init_fn = options.worker_init_fn
        self._slots = SharedBuffers(options.num_workers * options.prefetch_factor)
        self._prepared: Reply[None] | None = None

    @property
    def dataset(self) -> Any:
        """For a `worker_init_fn`, which reaches it through `get_worker_info().dataset`."""
        return self._batches.dataset

    @dataset.setter
    def dataset(self, dataset: Any) -> None:
        self._batches.dataset = dataset

    def prepare(self, worker_id: int) -> None:
        exit_with_parent()
        self._prepared = attempt(lambda: self._call_init(worker_id))

    def _call_init(self, worker_id: int) -> None:
        try:
            if self._worker_init_fn:
                self._worker_init_fn(worker_id)
        except StopIteration as error:
            raise stopped("worker_init_fn") from error

    def __getitem__(self, numbered: tuple[int, BatchTask]) -> object:
        number, task = numbered
        return self._slots.send(number, attempt(lambda: self._load(task)))

    def _load(self, task: BatchTask) -> object:
        received(self._prepared)
        with debug(task.modes.debug) as report:
            loaded = run_in_modes(task.modes, self._batches.load, task)
        return pack(loaded._replace(unverified=tuple(report.unverified)))


def _as_it_is(batch: Any) -> Any:
    return batch
