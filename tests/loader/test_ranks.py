import os
from collections import Counter
from contextlib import chdir
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.data import Subset

from tests.docs.page import FENCE
from tests.loader.things import (
    Named,
    as_lists,
    clouds,
    flat,
    indices,
    on_two_ranks,
    points_by_index,
    process_group,
    sampling,
)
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
    found = shards(size, world, batch, shuffle=flag, fixed_sampling=flag, equal_steps=False)
    assert sorted(flat(flat(found))) == list(range(size))


@LAYOUTS
def test_equal_steps_must_be_stated_on_every_rank_just_where_the_steps_would_differ(size, world, batch, flag):
    options = {"shuffle": flag, "fixed_sampling": flag}
    stated = shards(size, world, batch, equal_steps=False, **options)
    if len(set(map(len, stated))) == 1:
        assert shards(size, world, batch, **options) == stated
        return
    for rank in range(world):
        with pytest.raises(ConfigError, match=r"equal_steps=True to train.*equal_steps=False to evaluate"):
            Loader(range(size), list, batch, rank=rank, world_size=world, **options)


@pytest.mark.parametrize(("equal_steps", "rest"), [(False, [[3]]), (True, [[3], [0]])])
def test_a_state_with_unequal_steps_resumes_under_either_remedy(equal_steps, rest):
    first = Loader(range(5), list, rank=0, world_size=2, equal_steps=False)
    next(iter(first))
    second = Loader(range(5), list, rank=1, world_size=2, equal_steps=equal_steps)
    second.load_state_dict(first.state_dict())
    assert list(second) == rest


def outcome(loader):
    try:
        return flat(loader)
    except ConfigError as error:
        return str(error)


class OnOwnDisk(list):
    def case_name(self, index):
        return f"node_{distributed.get_rank()}/run_{index}"


def comparisons(rank):
    def of(cases, **options):
        return outcome(Loader(cases, list, seed=0, **options))

    named = Named(range(8))
    found = {
        "order": of(Subset(named, [rank, 1 - rank]), shuffle=True),
        "cases": of(Subset(named, [rank, 2]), equal_steps=True),
        "unnamed": of(Subset(range(8), [rank, 2]), shuffle=True),
        "names": of(OnOwnDisk(range(4)), shuffle=True),
        "names allowed": of(OnOwnDisk(range(4)), shuffle=True, compare_case_names=False),
        "alone": of(Subset(named, [6, 7])) if rank == 0 else None,
        "two orders": [of(Subset(named, order)) for order in ([4, 5], [5, 4], [4, 5])],
    }
    # Rank 1 begins only when rank 0 has ended, so a rank that waited for the other would hang.
    for turn in range(2):
        if turn == rank:
            found["unshuffled"] = [of(Subset(named, [2 + rank, 3 - rank])) for _ in range(2)]
            found["unshuffled allowed"] = of(Subset(named, [2 + rank, 3 - rank]), compare_case_names=False)
        distributed.barrier()
    return found


def rates_of_the_manuals_accelerate_recipe(rank, folder):
    page = (Path(__file__).parents[2] / "docs" / "loading.md").read_text("utf-8")
    blocks, rates = [text for _, text in FENCE.findall(page)], []
    [recipe] = [text for text in blocks if "Accelerator(" in text]
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    os.environ.update(MASTER_ADDR="127.0.0.1", OMP_NUM_THREADS="1")
    names = {}
    with chdir(folder), register_optimizer_step_pre_hook(lambda o, *_: rates.append(o.param_groups[0]["lr"])):
        exec(blocks[0] + recipe, names)
    return names["accelerator"].num_processes, rates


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
    # Unseeded, with other global seeds on each rank, and built before the group is.
    torch.manual_seed(rank)
    training = Loader(clouds(7), sampling(None), 2, shuffle=True)
    uneven = Loader(range(5), list)
    with process_group(rank, store):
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

        found["validation"] = list(
            points_by_index(Loader(clouds(5), sampling(), 2, equal_steps=False)).items()
        )
        found["errors"] = errors_under_fsdp()
        found["weighted"] = flat(indices(Loader(clouds(4), sampling(None), case_weights=[2, 1, 0, 1])))
        found["uneven"], found["compared"] = outcome(uneven), comparisons(rank)
        if rank == 0:
            found["alone"] = flat(indices(Loader(clouds(5), sampling(None), 2, True, world_size=1)))
        try:
            list(Loader(clouds(), sampling(), shuffle=True, seed=rank))
        except ConfigError as error:
            found["refusal"] = str(error)
        if find_spec("accelerate"):
            found["accelerate"] = rates_of_the_manuals_accelerate_recipe(rank, store.parent)
        return found


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    return on_two_ranks(job, tmp_path_factory.mktemp("group") / "store")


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


def test_unequal_steps_are_refused_on_every_rank_of_a_group_that_starts_later(ranks):
    assert ranks[0]["uneven"] == ranks[1]["uneven"]
    assert "make 3 on rank 0 and 2 on rank 1" in ranks[0]["uneven"]


@pytest.mark.parametrize("difference", ["order", "cases", "unnamed", "names"])
def test_ranks_whose_cases_differ_are_all_refused(ranks, difference):
    for each in ranks:
        assert "ranks 0 and 1 have other cases" in each["compared"][difference]
        assert "compare_case_names=False" in each["compared"][difference]


def test_ranks_may_be_told_that_their_names_differ(ranks):
    assert sorted(flat(each["compared"]["names allowed"] for each in ranks)) == [0, 1, 2, 3]
    assert [each["compared"]["unshuffled allowed"] for each in ranks] == [[2], [2]]


def test_an_unshuffled_loader_waits_for_no_rank_and_refuses_another_order(ranks):
    first, second = (each["compared"] for each in ranks)
    assert (first["alone"], first["unshuffled"]) == ([6], [[2], [2]])
    assert ["in another order" in each for each in second["unshuffled"]] == [True, True]


def test_all_ranks_may_load_the_same_cases_in_several_orders(ranks):
    assert [each["compared"]["two orders"] for each in ranks] == [[[4], [5], [4]], [[5], [4], [5]]]


def test_the_manuals_accelerate_recipe_spreads_the_schedule_over_the_whole_run(ranks):
    pytest.importorskip("accelerate")
    assert [each["accelerate"] for each in ranks] == [(2, pytest.approx([0.1, 0.075, 0.05, 0.025]))] * 2
