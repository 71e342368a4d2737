"""Each place of a data set draws its own points, whatever `index` its sample has."""

from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import ConcatDataset, Subset

import typedflow
from tests.aero_data.cases import config_of, write_cases
from tests.loader.things import Logged, clouds, flat, sampling
from typedflow.aero import AeroMultistagePipeline, open_dataset
from typedflow.loader import Loader


def numbered(*indices):
    return [{**sample, "index": index} for sample, index in zip(clouds(len(indices)), indices, strict=True)]


class Repeated:
    def __init__(self, cases):
        self.cases = cases

    def __len__(self):
        return 2 * len(self.cases)

    def __getitem__(self, place):
        return self.cases[place % len(self.cases)]


class RepeatedSubset(Subset):
    def __len__(self):
        return 2 * len(self.indices)

    def __getitem__(self, place):
        return self.dataset[self.indices[place % len(self.indices)]]

    __getitems__ = None


THREE = numbered(0, 1, 2)
REPEATING = {
    "concatenated": ConcatDataset([THREE, THREE]),
    "subset": Subset(THREE, [1, 1, 0, 1, -2, 2]),
    "subset of a subset": Subset(Subset(THREE, [2, 2, 0]), [0, 1, 1, 2, 2, 0]),
    "wrapped": Repeated(THREE),
    "wrapped by a subclass": RepeatedSubset(THREE, [2, 0, 1]),
    "named": Repeated(numbered("a", "b", "c")),
    "joined": ConcatDataset([numbered(0, 1), numbered(0, 1, 2, 3)]),
    "joined with unnumbered": ConcatDataset([clouds(3), THREE]),
    "subset of a wrapper": Subset(Repeated(THREE), [3, 0, 0, 4, 1, 3]),
}


def points_by_place(dataset, pipeline=None, **options):
    loader = Loader(dataset, pipeline or sampling(), **options)
    return dict(
        flat(zip(loader.batch_indices, map(str, batch["position"].tolist()), strict=True) for batch in loader)
    )


@pytest.mark.parametrize("dataset", REPEATING.values(), ids=REPEATING)
def test_each_place_has_its_own_points_for_any_batches_workers_and_ranks(dataset):
    points = points_by_place(dataset)
    assert len(set(points.values())) == 6
    assert points_by_place(dataset, batch_size=4, shuffle=True, num_workers=1) == points
    # Equal steps repeat two of the places.
    shards = [points_by_place(dataset, rank=rank, world_size=4, equal_steps=True) for rank in range(4)]
    assert set(flat(shard.items() for shard in shards)) == set(points.items())


@given(st.lists(st.integers(0, 4), min_size=5, max_size=5), st.lists(st.integers(-5, 4), max_size=8))
def test_no_indices_and_no_subset_make_two_places_draw_alike(indices, places):
    assert len(set(points_by_place(Subset(numbered(*indices), places)).values())) == len(places)


def test_weights_draw_anew_at_each_place_of_a_repeated_case():
    [batch] = Loader(Repeated(numbered(0, 1)), sampling(), 4, case_weights=[1, 0, 1, 0])
    assert len(batch["position"].unique(dim=0)) == 4


def test_an_index_that_is_known_to_be_unique_draws_as_in_a_direct_call():
    direct = list(map(str, sampling()(THREE)["position"].tolist()))
    for dataset, cases in [
        (clouds(3), [0, 1, 2]),
        (THREE, [0, 1, 2]),
        (Subset(clouds(3), [2, 2]), [0, 1]),
        (Subset(THREE, [-1, 0]), [2, 0]),
        (Subset(Subset(THREE, [2, 0, 1]), [2, 0]), [1, 2]),
        (ConcatDataset([numbered(0), numbered(1, 2)]), [0, 1, 2]),
        (THREE[::-1], [2, 1, 0]),
        (ConcatDataset([THREE[2:], THREE[:1]]), [2, 0]),
    ]:
        assert list(points_by_place(dataset).values()) == [direct[case] for case in cases]


def test_joined_data_sets_draw_anew_only_for_a_case_that_comes_again(tmp_path):
    write_cases(tmp_path)
    config = config_of(tmp_path, {"splits": {"test": "run_2"}}, num_volume_points=6, seed=0)
    pipeline, test = AeroMultistagePipeline(config), open_dataset(config, "test")
    joined = open_dataset(config, "train") + test + open_dataset(config, "test")
    *_, first, again = (batch["volume_position"] for batch in Loader(joined, pipeline))
    assert first.equal(pipeline([test[0]])["volume_position"])
    assert not first.equal(again)


def test_a_stage_that_drops_samples_leaves_the_others_their_points():
    @typedflow.stage
    def without_case_0(samples: list) -> list:
        return [sample for sample in samples if sample["index"]]

    def points(pipeline, batch_size):
        batches = Loader(Repeated(THREE), pipeline, batch_size, seed=0)
        return flat(batch["position"].tolist() for batch in batches)

    pipeline = without_case_0 >> sampling()
    assert points(pipeline, 6) == points(pipeline, 3)


def test_resuming_reads_no_earlier_place(tmp_path):
    def build(log):
        return Loader(Subset(Logged(tmp_path / log, numbered=True), [1, 1, 1]), sampling())

    loader, resumed = build("first"), build("second")
    batches = iter(loader)
    list(islice(batches, 2))
    resumed.load_state_dict(loader.state_dict())
    [expected], [batch] = batches, resumed
    assert batch["position"].equal(expected["position"])
    assert (tmp_path / "second").read_text() == "1\n"
