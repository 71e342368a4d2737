"""This process's place among the ranks of a distributed job."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import distributed

from typedflow.loader.cases import digest
from typedflow.loader.plan import Plan
from typedflow.schema.errors import ConfigError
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


def rank_and_world_size() -> tuple[int, int]:
    """The rank and the world size in the default process group; 0 and 1 without one."""
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


def refuse_unequal_steps(plan: Plan) -> None:
    """Every rank comes to the same verdict by itself, so none waits for another."""
    last = plan.world_size - 1
    if plan.steps(0) != plan.steps(last):
        raise ConfigError(
            f"The ranks would take unequal steps: {plan.dataset_size} cases in batches of {plan.batch_size} "
            f"make {plan.steps(0)} on rank 0 and {plan.steps(last)} on rank {last}. Pass equal_steps=True to "
            "train, or wherever the ranks communicate in each step: it repeats a few cases. Pass "
            "equal_steps=False to evaluate each case once, and reduce after the loop."
        )


def agree(settings: Mapping[str, object], seed: int) -> int:
    """Rank 0's seed, once every rank has shown the same settings. All ranks must call this."""
    offers: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(offers, (dict(settings), seed))
    first = offers[0][0]
    for rank, (other, _) in enumerate(offers):
        for name, value in first.items():
            if other.get(name) == value:
                continue
            if name == "cases":
                raise _other_cases(0, rank)
            raise ConfigError(
                f"The ranks' loaders differ in {name}: {value} on rank 0, {other.get(name)} on rank "
                f"{rank}. Their shards would not fit together. Give every rank the same data set, "
                "arguments and saved state; the loader itself gives each rank other samples."
            )
    return int(offers[0][1])


def compare_order(labels: Sequence[str]) -> None:
    """Refuse an order of these cases other than that of the first rank to load them. It waits for no rank.

    A program may load the same cases in several orders, so each rank numbers the orders that it meets.
    """
    rank, order = distributed.get_rank(), digest(labels)
    cases = f"typedflow/{digest(sorted(labels))}"
    try:
        store = distributed.distributed_c10d._get_default_store()
        number = f"{cases}/rank {rank}/{order}"
        if not store.check([number]):
            store.set(number, str(store.add(f"{cases}/rank {rank}", 1)))
        first = store.compare_set(f"{cases}/{int(store.get(number))}", "", f"{rank} {order}")
    except distributed.DistError:
        # The store ends with the process of rank 0, which need not wait for this one.
        return
    first_rank, first_order = first.decode().split()
    if first_order != order:
        raise _other_cases(*sorted((int(first_rank), rank)))


def _other_cases(rank: int, other: int) -> ConfigError:
    return ConfigError(
        f"The data sets of ranks {rank} and {other} have other cases, or have them in another order, so some "
        "cases would come twice and others never. Give every rank the same list of cases, sorted, and split "
        "it with the same seed. If only the names differ, as with a folder on each node's own disk, pass "
        "compare_case_names=False. If each rank has its own share already, pass world_size=1."
    )
