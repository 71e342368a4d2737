import random
from collections import OrderedDict
from types import MappingProxyType

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

import typedflow
from tests.loader.things import (
    Cloud,
    Radius,
    as_lists,
    clouds,
    flat,
    indices,
    jitter,
    points_by_index,
    process_id,
    sampling,
)
from typedflow import Collator, ConfigError, Processor, RandomPartition, TypedflowError
from typedflow.loader import Loader
from typedflow.loader.packing import MAX_COPIED_BYTES

FORK = {"num_workers": 2, "multiprocessing_context": "fork"}
WORKERS = [{"num_workers": 1}, FORK, {**FORK, "persistent_workers": True, "prefetch_factor": 3}]


@pytest.mark.parametrize(
    ("drop_last", "expected"), [(False, [[0, 1], [2, 3], [4]]), (True, [[0, 1], [2, 3]])]
)
def test_batches_come_in_order(drop_last, expected):
    loader = Loader(clouds(5), sampling(), 2, drop_last=drop_last)
    assert indices(loader) == expected
    assert len(loader) == len(expected)


def test_an_empty_data_set_has_no_batches():
    assert list(Loader([], sampling(), shuffle=True)) == []


def test_points_are_equal_for_any_workers_and_differ_between_samples_and_epochs():
    def two_epochs(batch_size, workers):
        loader = Loader(clouds(8), sampling(), batch_size, True, workers)
        return [points_by_index(loader), points_by_index(loader)]

    epochs = two_epochs(2, 0)
    assert epochs == two_epochs(2, 1) == two_epochs(3, 2)
    assert len({str(points) for epoch in epochs for points in epoch.values()}) == 16


def three_epochs(seed, manual_seed, **options):
    torch.manual_seed(manual_seed)
    loader = Loader(clouds(), sampling(seed, jitter), 3, shuffle=True, **options)
    return [as_lists(loader) for _ in range(3)], torch.rand(()).item()


@pytest.mark.parametrize("options", WORKERS)
@pytest.mark.parametrize("seed", [7, None])
def test_workers_change_neither_the_batches_nor_the_callers_generator(seed, options):
    assert three_epochs(seed, 1, **options) == three_epochs(seed, 1)


def test_torchs_seed_decides_only_where_there_is_no_other():
    assert three_epochs(None, 1)[0] != three_epochs(None, 2)[0]
    assert three_epochs(7, 1)[0] == three_epochs(7, 2)[0]


def test_global_draws_differ_between_batches_and_leave_the_callers_generators_alone():
    def draws_after(action):
        torch.manual_seed(0), np.random.seed(0), random.seed(0)
        action()
        return jitter({})["noise"].tolist()

    loader, noise = Loader(clouds(4), sampling(0, jitter)), []
    assert draws_after(lambda: noise.extend(b["noise"] for b in [*loader, *loader])) == draws_after(list)
    assert len(torch.cat(noise).unique()) == 24


def test_the_loaders_seed_shuffles_and_serves_a_pipeline_that_has_none():
    def epoch(pipeline_seed, seed):
        return list(Loader(clouds(), sampling(pipeline_seed), 8, True, seed=seed))

    assert as_lists(epoch(3, None)) == as_lists(epoch(3, 3)) == as_lists(epoch(None, 3))
    assert indices(epoch(3, -4)) != indices(epoch(3, 3))
    assert points_by_index(epoch(3, -4)) == points_by_index(epoch(3, 3))


@pytest.mark.parametrize("options", [{}, WORKERS[-1]])
def test_epoch_5_is_the_same_in_turn_and_directly(options):
    loader = Loader(clouds(), sampling(), 2, True, **options)
    in_turn = [as_lists(loader) for _ in range(7)]
    assert len({str([batch["index"] for batch in epoch]) for epoch in in_turn}) == 7
    direct = Loader(clouds(), sampling(), 2, True, **options)
    for each in direct, loader:
        each.set_epoch(5)
        assert [as_lists(each), as_lists(each)] == in_turn[5:]


@pytest.mark.parametrize("options", [{}, WORKERS[-1]])
def test_a_pass_that_is_left_early_counts_as_an_epoch(options):
    loader = Loader(clouds(), sampling(), 2, **options)
    assert [next(iter(loader))["epoch"].tolist() for _ in range(2)] == [[0, 0], [1, 1]]
    loader.set_epoch(1)
    assert [(batch["index"][0], batch["epoch"][0], loader.epoch) for batch in loader] == [
        (index, 1, 1) for index in (0, 2, 4, 6)
    ]
    assert loader.epoch == 2


def test_fixed_sampling_repeats_epoch_0_in_every_pass_and_every_job():
    loader = Loader(clouds(), sampling(None, jitter), 2, True, fixed_sampling=True)
    first = as_lists(loader)
    loader.set_epoch(9)
    assert as_lists(loader) == first
    assert as_lists(Loader(clouds(), sampling(None, jitter), 2, True, fixed_sampling=True)) == first
    assert len({str(points) for points in points_by_index(loader).values()}) == 8


def test_under_a_plain_data_loader_a_seed_gives_the_points_of_epoch_0():
    samples = [{**sample, "index": index} for index, sample in enumerate(clouds())]
    plain = DataLoader(samples, 2, collate_fn=sampling())
    assert points_by_index(plain) == points_by_index(plain) == points_by_index(Loader(samples, sampling()))


def test_samples_are_labelled_on_copies():
    samples = [{"x": 1}, {"x": 2, "index": "own", "epoch": 99}, OrderedDict(x=3), MappingProxyType({"x": 4})]
    before = [dict(sample) for sample in samples]
    [batch] = Loader(samples, list, 4)
    assert [(each["index"], each["epoch"]) for each in batch] == [(0, 0), ("own", 0), (2, 0), (3, 0)]
    assert type(batch[2]) is OrderedDict
    assert samples == before


def test_a_collate_function_may_write_in_place():
    def collate(samples):
        return torch.stack([sample["position"].zero_() for sample in samples])

    samples = clouds(2)
    assert not next(iter(Loader(samples, collate, 2))).any()
    assert samples[0]["position"].any()


def test_samples_need_not_be_records():
    class Noisy(Collator[int, list[float]]):
        def __call__(self, samples):
            return [each + self.rng().random() for each in samples]

    def epochs(**options):
        loader = Loader(range(4), Noisy(), 2, seed=0, **options)
        return flat([*loader, *loader])

    assert [int(each) for each in epochs()] == [0, 1, 2, 3] * 2
    assert len({round(each % 1, 9) for each in epochs()}) == 8
    assert epochs(**FORK) == epochs()


def test_a_chain_is_a_pipeline_too():
    @typedflow.stage
    def shape(batch: dict) -> tuple:
        return batch["position"].shape

    chain = sampling() >> shape
    assert list(Loader(clouds(3), chain, 2)) == [(2, 4, 3), (1, 4, 3)]


def test_a_data_set_may_read_a_batch_at_once():
    class Bulk(list):
        def __getitems__(self, wanted):
            return [{"together": len(wanted)} for _ in wanted]

    assert [batch[0]["together"] for batch in Loader(Bulk(range(3)), list, 2)] == [2, 1]


@pytest.mark.parametrize("options", [{}, *WORKERS])
def test_statistics_are_those_of_the_batches_handed_out(options):
    loader = Loader(clouds(), sampling(0, Radius()), 3, **options)
    assert loader.get_stats() == []
    for _ in range(2):
        assert [loader.get_stats()[0].count for _ in loader] == [3, 6, 8]
    loader.get_stats()[0].increment()
    samples, sizes = loader.get_stats()
    assert (samples.name, samples.count, sizes.counters[0]) == ("MultiStagePipeline_Radius_samples", 8, 8)


@pytest.mark.parametrize("options", [{}, *WORKERS])
def test_profiling_holds_for_the_passes_in_its_block(options):
    loader = Loader(clouds(), sampling(), 3, **options)
    list(loader)
    with typedflow.profile():
        list(loader)
    assert [(each.name, each.items_in) for each in loader.get_stats() if each.seconds > 0] == [
        ("(reading)", 8),
        ("MultiStagePipeline", 3),
        ("PointSampling", 8),
        ("DefaultCollator", 3),
    ]
    list(loader)
    assert loader.get_stats() == []


def test_persistent_workers_are_kept_and_serve_one_pass_at_a_time():
    loader = Loader(clouds(), process_id, persistent_workers=True, **FORK)
    assert len({*loader, *loader}) == 2
    with pytest.raises(TypedflowError, match="second Loader"):
        list(zip(loader, loader, strict=True))


def test_other_loaders_serve_two_passes_at_once():
    loader = Loader(clouds(2), sampling())
    assert [(a["epoch"], b["epoch"]) for a, b in zip(loader, loader, strict=True)] == [(0, 1)] * 2


@pytest.mark.filterwarnings("ignore:Sparse invariant checks")
def test_tensors_of_every_kind_leave_a_worker_unchanged():
    def kinds(samples):
        grid = torch.arange(12.0).reshape(3, 4)
        return {
            "large": torch.ones(MAX_COPIED_BYTES // 4 + 1),
            "small": grid,
            "strided": grid.T[::2],
            "expanded": grid[0].expand(2, 4),
            "scalar": torch.tensor(True),
            "empty": torch.zeros(0, 3),
            "bfloat16": grid.bfloat16(),
            "sparse": grid.to_sparse(),
            "learnt": grid.clone().requires_grad_(),
        }

    [batch] = Loader([0], kinds, num_workers=1)
    torch.testing.assert_close(batch, kinds([]), rtol=0, atol=0)
    assert batch["learnt"].requires_grad
    assert batch["large"].is_shared()
    assert not batch["small"].is_shared()


def test_worker_options_do_no_harm_without_workers():
    loader = Loader(clouds(2), sampling(), **{**WORKERS[-1], "num_workers": 0, "timeout": 5})
    assert indices(loader) == [[0], [1]]


def test_a_worker_can_be_prepared_and_has_a_seed_for_its_rank_and_epoch():
    def prepare(worker):
        get_worker_info().dataset.dataset[:] = [torch.initial_seed()] * 2

    loaders = [
        Loader([0, 0], max, num_workers=1, worker_init_fn=prepare, seed=0, rank=rank, world_size=2)
        for rank in range(2)
    ]
    assert len({seed for loader in loaders for seed in [*loader, *loader]}) == 4


def test_torch_finds_the_tensors_to_pin(monkeypatch):
    """A stand-in for the accelerator, to follow the batch through torch's own pinning code."""
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: None)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor, *_: "pinned")
    loader = Loader(clouds(2), sampling(0, Radius()), 2, pin_memory=True)
    assert set(next(iter(loader)).values()) == {"pinned"}
    assert loader.get_stats()[0].count == 2


@pytest.mark.skipif(not torch.cuda.is_available(), reason="pinned memory needs a GPU")
@pytest.mark.parametrize("workers", [0, 2])
def test_batches_are_pinned(workers):
    loader = Loader(clouds(), sampling(), 2, num_workers=workers, pin_memory=True)
    assert [batch["position"].is_pinned() for batch in loader] == [True] * 4


class Stream(IterableDataset):
    def __iter__(self):
        yield {}

    def __len__(self):
        return 1


class OneSample(Processor[Cloud, int]):
    def __call__(self, sample):
        return 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dataset": iter([])}, "__len__ and __getitem__"),
        ({"dataset": Stream()}, "picks samples by index"),
        ({"pipeline": None}, "neither a stage nor a callable"),
        ({"pipeline": OneSample()}, "among the sample_processors"),
        ({"pipeline": Radius()}, "among the sample_processors"),
        ({"pipeline": RandomPartition(int, ["a", "b"], [0.5])}, "into one batch"),
        ({"batch_size": 0}, "batch_size must be 1 or more, not 0"),
        ({"batch_size": 2.0}, "batch_size must be a whole number"),
        ({"num_workers": -1}, "num_workers must be 0 or more"),
        ({"seed": "1"}, "seed must be a whole number"),
        ({"prefetch_factor": 0}, "prefetch_factor must be 1 or more"),
        ({"multiprocessing_context": "thread"}, 'Choose from .*"spawn"'),
        ({"rank": 1}, "both rank and world_size"),
        ({"world_size": 2}, "both rank and world_size"),
        ({"rank": 2, "world_size": 2}, "no rank 2"),
        ({"rank": 0, "world_size": 2, "shuffle": True}, "the same seed="),
    ],
)
def test_bad_arguments_are_refused_at_once(arguments, message):
    with pytest.raises(ConfigError, match=message):
        Loader(**{"dataset": clouds(), "pipeline": sampling(None), **arguments})


def test_an_epoch_is_a_whole_number_of_any_class():
    loader = Loader(clouds(), sampling())
    for epoch in np.int64(3), torch.tensor(3):
        loader.set_epoch(epoch)
        assert type(loader.epoch) is int
    with pytest.raises(ConfigError, match="epoch must be 0 or more"):
        loader.set_epoch(-1)


@pytest.mark.parametrize("workers", [0, 1])
def test_the_loader_knows_the_cases_of_the_batch_in_hand(workers):
    loader = Loader(range(5), list, 2, shuffle=True, num_workers=workers)
    assert [batch == loader.batch_indices for batch in loader] == [True] * 3
