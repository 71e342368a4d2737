"""This process's place among the ranks of a distributed job."""

from collections.abc import Mapping
from typing import Any

from torch import distributed

from typedflow.schema.errors import ConfigError, warn
from typedflow.support.numbers import whole_number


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


def place_in_group() -> tuple[int, int]:
    """The rank and the world size in the default process group; 0 and 1 without one."""
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


def agree(settings: Mapping[str, object], seed: int) -> int:
    """Rank 0's seed, once every rank has shown the same settings. All ranks must call this."""
    offers: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(offers, (dict(settings), seed))
    first = offers[0][0]
    for rank, (other, _) in enumerate(offers):
        for name, value in first.items():
            if other.get(name) == value:
                continue
            # Names may differ for a good reason, such as a folder on each node's own disk.
            if name == "cases":
                warn(
                    f"The data sets of ranks 0 and {rank} name other cases, or have them in another order, "
                    "so their shards may overlap. Give every rank the same list of cases, sorted."
                )
            else:
                raise ConfigError(
                    f"The ranks' loaders differ in {name}: {value} on rank 0, {other.get(name)} on rank "
                    f"{rank}. Their shards would not fit together. Give every rank the same data set, "
                    "arguments and saved state; the loader itself gives each rank other samples."
                )
    return int(offers[0][1])
