"""Refusing what a loader cannot work with, before any data is read."""

import multiprocessing
from collections.abc import Sized
from multiprocessing.context import BaseContext
from typing import Any

from torch.utils.data import IterableDataset

from typedflow.core.adapters import as_stage
from typedflow.core.kinds import Processor
from typedflow.core.runtime.call import plain
from typedflow.schema.errors import ConfigError
from typedflow.schema.nodes import Record
from typedflow.schema.wording import listed, quoted


def whole_number(name: str, given: object, least: int | None = 0) -> int:
    value = plain(given)
    if isinstance(value, bool) or not isinstance(value, int):
        raise ConfigError(f"{name} must be a whole number, not {given!r}.")
    if least is not None and value < least:
        raise ConfigError(f"{name} must be {least} or more, not {value}.")
    return value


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
    if not isinstance(stage, Processor) or isinstance(stage._contract.takes, Record):
        raise ConfigError(
            f"{stage.name} does not turn a list of samples into one batch. "
            "Put it among the sample_processors of a MultiStagePipeline, and give the Loader that."
        )
    return stage


def given_place(rank: int | None, world_size: int | None) -> tuple[int, int] | None:
    if rank is None and world_size is None:
        return None
    if world_size is None or (rank is None and world_size != 1):
        raise ConfigError("Give both rank and world_size, or neither to take the process group's.")
    size = whole_number("world_size", world_size, 1)
    place = whole_number("rank", rank or 0)
    if place >= size:
        raise ConfigError(f"There is no rank {place} in a world of size {size}: ranks count from 0.")
    return place, size


def start_method(context: str | BaseContext | None) -> str | BaseContext | None:
    known = multiprocessing.get_all_start_methods()
    if not (context is None or isinstance(context, BaseContext) or context in known):
        raise ConfigError(f"multiprocessing_context is {quoted(context)}. Choose from {listed(known)}.")
    return context
