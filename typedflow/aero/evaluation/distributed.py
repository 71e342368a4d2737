"""Sharing the cases among the ranks, which meet only before the first and after the last."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from torch import distributed
from torch.nn import Module
from torch.nn.parallel import DistributedDataParallel

from typedflow.core.adapters import as_stage
from typedflow.loader.contents import parts_of
from typedflow.schema.errors import ConfigError
from typedflow.support.extras import unseen_by_mypy
from typedflow.support.transport import SentError, attempt, received

Result = TypeVar("Result")


def from_each_rank(job: Callable[[], Result], world_size: int) -> list[Result]:
    """The results in the order of the ranks. If the job fails on any rank, it fails on all."""
    if world_size == 1:
        return [job()]
    replies: list[Any] = [None] * world_size
    distributed.all_gather_object(replies, attempt(job))
    for rank, reply in enumerate(replies):
        if isinstance(reply.result, SentError):
            try:
                received(reply)
            except Exception as error:
                error.add_note(f"That was on rank {rank}.")
                raise
    return [received(reply) for reply in replies]


@contextmanager
def running_alone(model: Callable[..., object], world_size: int) -> Iterator[None]:
    """Keep a model's calls from waiting for other ranks, which have other numbers of cases and chunks."""
    holders = [part for _, part in parts_of(as_stage(model)) if isinstance(part, Module)]
    modules = list(dict.fromkeys(module for holder in holders for module in holder.modules()))
    if world_size > 1 and any(map(_is_sharded, modules)):
        raise ConfigError(
            "The model is sharded by FSDP, so each call waits for all ranks, and they cannot take different "
            "cases. Call evaluate on every rank with world_size=1: each then goes through all cases."
        )
    wrappers: list[Any] = [each for each in modules if isinstance(each, DistributedDataParallel)]
    flags = [each.require_forward_param_sync for each in wrappers]
    try:
        for wrapper in wrappers:
            # The first call would fetch rank 0's buffers, such as a batch norm's, but a rank may make none.
            if world_size > 1 and wrapper.will_sync_module_buffers():
                wrapper._sync_buffers()
            wrapper.require_forward_param_sync = False
        yield
    finally:
        for wrapper, flag in zip(wrappers, flags, strict=True):
            wrapper.require_forward_param_sync = flag


def _is_sharded(module: Module) -> bool:
    fsdp = unseen_by_mypy("torch.distributed.fsdp")
    return isinstance(module, fsdp.FSDPModule | fsdp.FullyShardedDataParallel)
