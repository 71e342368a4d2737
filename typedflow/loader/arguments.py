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
from typedflow.schema.errors import ConfigError
from typedflow.schema.nodes import Record
from typedflow.schema.wording import listed, quoted


def indexable(dataset: object) -> Sized:
    if isinstance(dataset, IterableDataset) or not (
        isinstance(dataset, Sized) and hasattr(dataset, "__getitem__")
    ):
        raise ConfigError(
            f"A Loader picks samples by index, which a {type(dataset).__name__} does not allow. "
            "Give it a list, or a data set with __len__ and __getitem__."
        )
    return dataset


def collating(pipeline: object) -> Processor[Any, Any]:
    stage = as_stage(pipeline)
    if not isinstance(stage, Processor) or isinstance(trace_of(stage).contract.takes, Record):
        raise ConfigError(
            f"{stage.name} does not turn a list of samples into one batch. "
            "Put it among the sample_processors of a MultiStagePipeline, and give the Loader that."
        )
    return stage


def weights_for(size: int, given: ArrayLike | None) -> tuple[float, ...] | None:
    if given is None:
        return None
    fix = "Give one number of 0 or more for each case, in the data set's order."
    try:
        weights = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise ConfigError(f"case_weights, a {type(given).__name__}, is no list of numbers. {fix}") from None
    if weights.shape != (size,):
        raise ConfigError(f"case_weights has the shape {list(weights.shape)}, for {size} cases. {fix}")
    for index in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0))):
        raise ConfigError(f"case_weights[{index}] is {weights[index]}. {fix}")
    if not weights.any():
        raise ConfigError("case_weights has no weight above 0, so no case could be drawn.")
    return tuple((weights / weights.max()).tolist())


def start_method(context: str | BaseContext | None) -> str | BaseContext | None:
    known = multiprocessing.get_all_start_methods()
    if not (context is None or isinstance(context, BaseContext) or context in known):
        raise ConfigError(f"multiprocessing_context is {quoted(context)}. Choose from {listed(known)}.")
    return context
