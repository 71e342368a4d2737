"""Refusing what a loader cannot work with, before any data is read."""

import multiprocessing
from collections.abc import Sized
from multiprocessing.context import BaseContext
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from torch.utils.data import IterableDataset

from typedflow.core.adapters import as_stage
from typedflow.core.kinds import Processor
from typedflow.core.stage import trace_of
from typedflow.loader.cases import window_counts
from typedflow.schema.errors import ConfigError
from typedflow.schema.nodes import Record
from typedflow.schema.wording import listed, quoted


def checked_dataset(dataset: object) -> Sized:
    if isinstance(dataset, IterableDataset) or not (
        isinstance(dataset, Sized) and hasattr(dataset, "__getitem__")
    ):
        raise ConfigError(
            f"A Loader picks samples by index, which a {type(dataset).__name__} does not allow. "
            "Give it a list, or a data set with __len__ and __getitem__."
        )
    return dataset


def checked_pipeline(pipeline: object) -> Processor[Any, Any]:
    stage = as_stage(pipeline)
    if not isinstance(stage, Processor) or isinstance(trace_of(stage).contract.takes, Record):
        raise ConfigError(
            f"{stage.name} does not turn a list of samples into one batch. "
            "Put it among the sample_processors of a MultiStagePipeline, and give the Loader that."
        )
    return stage


def checked_weights(dataset: Sized, given: ArrayLike | None) -> tuple[float, ...] | None:
    """One weight for each item. Under `time`, the windows of a case share that case's weight."""
    if given is None:
        return None
    size, counts = len(dataset), list(window_counts(dataset).values())
    fix = f"Give one number of 0 or more for each case{' or window' * bool(counts)}, in the data set's order."
    try:
        weights = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise ConfigError(f"case_weights, a {type(given).__name__}, is no list of numbers. {fix}") from None
    if weights.shape not in ((size,), (len(counts) or size,)):
        items = f"{len(counts)} cases with {size} windows" if counts else f"{size} cases"
        raise ConfigError(f"case_weights has the shape {list(weights.shape)}, for {items}. {fix}")
    for index in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0))):
        raise ConfigError(f"case_weights[{index}] is {weights[index]}. {fix}")
    if not weights.any():
        raise ConfigError("case_weights has no weight above 0, so no case could be drawn.")
    if len(weights) != size:
        weights = np.repeat(weights / counts, counts)
    return tuple((weights / weights.max()).tolist())


def checked_context(context: str | BaseContext | None) -> str | BaseContext | None:
    known = multiprocessing.get_all_start_methods()
    if not (context is None or isinstance(context, BaseContext) or context in known):
        raise ConfigError(f"multiprocessing_context is {quoted(context)}. Choose from {listed(known)}.")
    return context
