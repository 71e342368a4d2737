import multiprocessing
import os
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.utils.data import Subset

from tests.loader.things import Named, as_lists, clouds, flat, indices, points_by_index, sampling
from typedflow import ConfigError
from typedflow.loader import Loader

LAYOUTS = given(size=st.integers(0, 20), world=st.integers(1, 6), batch=st.integers(1, 4), flag=st.booleans())


def shards(size, world, batch, **options):
    loaders = [
        Loader(range(size), list, batch, seed=0, rank=rank, world_size=world, **options)
        for rank in range(world)
    ]
    found = [list(loader) for loader in loaders]
    assert list(map(len, found)) == list(map(len, loaders))
    return found


@LAYOUTS
def test_training_ranks_take_equal_steps_and_miss_nothing(size, world, batch, flag):
    found = shards(size, world, batch, **({"shuffle": True} if flag else {"equal_steps": True}))
    assert len({tuple(map(len, shard)) for shard in found}) == 1
    seen = Counter(flat(flat(found)))
    assert seen.keys() == set(range(size))
    assert seen.total() < size + world


@LAYOUTS
def test_with_drop_last_ranks_take_equal_full_steps_and_repeat_nothing(size, world, batch, flag):
    found = shards(size, world, batch, shuffle=flag, drop_last=True)
    assert [list(map(len, shard)) for shard in found] == [[batch] * (size // (world * batch))] * world
    assert set(Counter(flat(flat(found))).values()) <= {1}


@LAYOUTS
def test_evaluation_counts_every_case_once(size, world, batch, flag):
    found = shards(size, world, batch, shuffle=flag, fixed_sampling=flag)
    assert sorted(flat(flat(found))) == list(range(size))


def errors_under_fsdp():
    """The manual's evaluation. Each forward pass gathers the weights, and so waits for every rank."""
    model = torch.nn.Linear(3, 2, bias=False)
    torch.nn.init.ones_(model.weight)
    fully_shard(model, mesh=init_device_mesh("cpu", (2,)), reshard_after_forward=True)
    errors, loader = {}, Loader(clouds(5), sampling(), 2, fixed_sampling=True, equal_steps=True)
    with torch.no_grad():
        for batch in loader:
            each_case = model(batch["position"]).mean(dim=(1, 2))
            errors.update(zip(loader.batch_indices, each_case.tolist(), strict=True))
    parts = [None, None]
    distributed.all_gather_object(parts, errors)
    return {index: error for part in parts for index, error in part.items()}


def job(rank, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    # Unseeded, with other global seeds on each rank, and built before the group is.
    torch.manual_seed(rank)
    training = Loader(clouds(7), sampling(None), 2, shuffle=True)
    distributed.init_process_group("gloo", f"file://{store}", timedelta(seconds=120), world_size=2, rank=rank)
    try:
        found = {"epochs": [], "steps": len(training)}
        for _ in range(2):
            found["epochs"].append([])
            for batch in training:
                distributed.all_reduce(torch.ones(1))
                found["epochs"][-1].append(batch["index"].tolist())

        batches = iter(training)
        next(batches)
        state = [training.state_dict()]
        distributed.broadcast_object_list(state, src=0)
        resumed = Loader(clouds(7), sampling(None), 2, shuffle=True)
        resumed.load_state_dict(state[0])
        found["rest"], found["resumed"] = as_lists(batches), as_lists(resumed)

        found["validation"] = list(points_by_index(Loader(clouds(5), sampling(), 2)).items())
        found["errors"] = errors_under_fsdp()
        found["weighted"] = flat(indices(Loader(clouds(4), sampling(None), case_weights=[2, 1, 0, 1])))
        with warnings.catch_warnings(record=True) as caught:
            list(Loader(Subset(Named(clouds(2)), [rank, 1 - rank]), sampling(), shuffle=True))
        found["warnings"] = [str(each.message) for each in caught]
        if rank == 0:
            found["alone"] = flat(indices(Loader(clouds(5), sampling(None), 2, True, world_size=1)))
        try:
            list(Loader(clouds(), sampling(), shuffle=True, seed=rank))
        except ConfigError as error:
            found["refusal"] = str(error)
        return found
    finally:
        distributed.destroy_process_group()


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    """What two real processes saw. They meet through a file, and talk on the loopback interface."""
    store = tmp_path_factory.mktemp("group") / "store"
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(job, range(2), [store] * 2))


def test_unseeded_ranks_share_one_order_for_each_epoch(ranks):
    first, second = ranks
    assert first["steps"] == second["steps"] == 2
    for ours, theirs in zip(first["epochs"], second["epochs"], strict=True):
        assert list(map(len, ours)) == list(map(len, theirs)) == [2, 2]
        assert set(flat(ours + theirs)) == set(range(7))
    assert first["epochs"][0] != first["epochs"][1]


def test_the_state_of_rank_0_resumes_every_rank(ranks):
    assert [each["resumed"] for each in ranks] == [each["rest"] for each in ranks]
    assert ranks[0]["rest"] != ranks[1]["rest"]


def test_five_validation_cases_on_two_ranks_are_each_counted_once(ranks):
    together = sorted(ranks[0]["validation"] + ranks[1]["validation"])
    assert together == sorted(points_by_index(Loader(clouds(5), sampling())).items())


def test_one_rank_can_load_everything_by_itself(ranks):
    assert sorted(ranks[0]["alone"]) == list(range(5))


def test_ranks_with_different_seeds_are_all_told(ranks):
    assert all("differ in seed: 0 on rank 0, 1 on rank 1" in each["refusal"] for each in ranks)


def test_an_evaluation_under_fsdp_ends_and_counts_each_case_once(ranks):
    alone = points_by_index(Loader(clouds(5), sampling()))
    expected = {index: torch.tensor(points).sum(dim=1).mean().item() for index, points in alone.items()}
    assert ranks[0]["errors"] == ranks[1]["errors"] == expected


def test_unseeded_ranks_share_one_weighted_draw(ranks):
    assert sorted(ranks[0]["weighted"] + ranks[1]["weighted"]) == [0, 0, 1, 3]


def test_ranks_whose_cases_differ_are_warned(ranks):
    for each in ranks:
        [warning] = each["warnings"]
        assert "ranks 0 and 1 name other cases" in warning
