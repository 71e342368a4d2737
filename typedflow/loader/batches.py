"""Reading and collating one batch, in this process or in a worker."""

import copy
import time
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from typedflow.core.runtime.call import Watcher, indices_of, stopped
from typedflow.core.runtime.incidents import CallMaker, incident_of
from typedflow.core.runtime.invoke import run_item
from typedflow.core.runtime.modes import Modes, run_in_modes
from typedflow.core.runtime.randomness import stable_generator
from typedflow.core.stage import Stage
from typedflow.core.statistics import Statistic, Timing
from typedflow.loader.cases import Occurrence, item_name
from typedflow.loader.plan import BatchTask
from typedflow.schema.errors import DataError
from typedflow.schema.wording import listed, quoted
from typedflow.support.generators import generator_states, generators_kept, seed_generators

READING = "(reading)"


class LoadedBatch(NamedTuple):
    """A named tuple, because torch looks inside those for tensors to pin."""

    batch: Any
    indices: list[int]
    stats: list[Statistic]
    # What debug mode could not check in a worker.
    unverified: tuple[str, ...] = ()


class _FailedBatch(NamedTuple):
    """What an error carries out of a worker, so that its batch can be replayed."""

    task: BatchTask
    # Whether the failed stage is part of the pipeline, and not one that the data set calls.
    in_pipeline: bool
    # Whether anything in the batch has drawn from the global generators.
    has_drawn: bool


class Batches:
    """Makes the batch of a task, from a data set and a pipeline."""

    def __init__(self, dataset: Any, pipeline: Stage[Any, Any]) -> None:
        self.dataset = dataset
        self._pipeline = pipeline

    def load(self, task: BatchTask, watcher: Watcher | None = None) -> LoadedBatch:
        try:
            return self._load(task, watcher)
        except StopIteration as error:
            raise stopped(f"The data set, on {_described(task.indices)}") from error
        except Exception as error:
            if incident := incident_of(error):
                left = generator_states()
                _seed_for(task)
                incident.job = _FailedBatch(
                    task, incident.is_within(self._pipeline), left != generator_states()
                )
            raise

    def restart(self, task: BatchTask, watcher: Watcher | None) -> object:
        """Make a batch again, in this process."""
        with generators_kept():
            return run_in_modes(Modes() if watcher else task.modes, self.load, task, watcher).batch

    def adopt(self, error: Exception) -> None:
        """Let an error from a batch be replayed with this data set and this pipeline."""
        incident = incident_of(error)
        if incident is None or not isinstance(job := incident.job, _FailedBatch):
            return
        restart, scene = partial(self.restart, job.task), incident.scene
        if job.in_pipeline:
            incident.adopt(self._pipeline, CallMaker(restart, sets_generators=job.has_drawn))
        elif job.has_drawn or scene.stages.get() is None or scene.given.get() is None:
            incident.origin = CallMaker(restart, is_watched=False)

    def _load(self, task: BatchTask, watcher: Watcher | None) -> LoadedBatch:
        _seed_for(task)
        started = time.perf_counter()
        read = self._read(task)
        samples = [_labelled(each, at, task.epoch) for at, each in zip(task.indices, read, strict=True)]
        repeats = list(map(_repeat_mark, read, task.occurrences, task.repeats))
        reading = Timing(READING, time.perf_counter() - started, len(samples), len(samples))
        try:
            [batch] = run_item(
                self._pipeline,
                samples,
                position=task.position,
                seed=task.seed,
                repeats=repeats if any(repeats) else (),
                watcher=watcher,
                epoch=task.epoch,
            )
        except Exception as error:
            self._name_cases(error, task.indices, samples)
            raise
        stats = self._pipeline.get_stats()
        return LoadedBatch(batch, task.indices, [reading, *stats] if task.modes.profile else stats)

    def _read(self, task: BatchTask) -> list[object]:
        indices = task.indices
        read_many = getattr(self.dataset, "__getitems__", None)
        asked, samples = indices, []
        try:
            if read_many:
                return list(read_many(indices))
            for index in indices:
                asked = [index]
                samples.append(self.dataset[index])
        except Exception as error:
            # A DataError names its case already.
            if not isinstance(error, DataError):
                cases = [item_name(self.dataset, index) or index for index in asked]
                when = f"That was in epoch {task.epoch}, with seed {task.seed}."
                error.add_note(f"While reading {_described(cases)} of the data set. {when}")
            raise
        return samples

    def _name_cases(self, error: Exception, indices: list[int], samples: list[object]) -> None:
        # A sample's own `index` need not be its place in this data set.
        blamed = set(getattr(error, "sample_indices", ()))
        places = [at for at, each in zip(indices, samples, strict=True) if blamed & set(indices_of(each))]
        names: list[object] = [name for at in places if (name := item_name(self.dataset, at))]
        if not indices_of(samples):
            # Samples that are no records have no index, so the error tells only their place in the batch.
            error.add_note(
                f"The batch has {_described([item_name(self.dataset, at) or at for at in indices])}."
            )
        if names:
            error.add_note(f"{'That is' if len(names) == 1 else 'Those are'} {_described(names)}.")


def _seed_for(task: BatchTask) -> None:
    # Data sets and untyped stages draw from these, which torch seeds by worker rather than by batch.
    generator = stable_generator(task.seed, task.epoch, task.position, "global")
    seed_generators(*generator.integers(2**32, size=3).tolist())


def _labelled(sample: object, index: int, epoch: int) -> object:
    if not isinstance(sample, Mapping):
        return sample
    labelled = copy.copy(sample) if isinstance(sample, dict) else dict(sample)
    labelled.setdefault("index", index)
    labelled["epoch"] = epoch
    return labelled


def _repeat_mark(sample: object, occurrence: Occurrence, drawn_before: int) -> object:
    """What tells this sample from others of the epoch with the same `index`; 0 if that is enough.

    Only reading every sample could show that an unexpected `index` is unique.
    """
    own = indices_of(sample) if isinstance(sample, Mapping) else ()
    if not own or (own == occurrence.expected and not occurrence.earlier):
        return drawn_before
    return (drawn_before, *occurrence.expected, occurrence.earlier)


def _described(names: list[Any]) -> str:
    return f"case {quoted(names[0])}" if len(names) == 1 else f"cases {listed(names)}"
