import math
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.loader.things import as_lists, clouds, flat, indices, sampling
from typedflow import ConfigError
from typedflow.loader import Loader

WEIGHTS = [5, 0, 1, 1, 0.5, 0.5]


def weighted(weights=WEIGHTS, **options):
    return Loader(
        clouds(6), sampling(), **{"batch_size": 2, "shuffle": True, **options}, case_weights=weights
    )


def draws(loader):
    return sorted(flat(zip(batch["index"], batch["position"], strict=True) for batch in as_lists(loader)))


@given(st.lists(st.integers(0, 9), min_size=1, max_size=12).filter(any), st.integers(0, 99), st.booleans())
def test_each_epoch_has_each_cases_share_rounded_up_or_down(weights, seed, shuffle):
    size = len(weights)
    seen = Counter(flat(Loader(range(size), list, 3, shuffle, seed=seed, case_weights=weights)))
    assert seen.total() == size
    for case, weight in enumerate(weights):
        share = weight * size / sum(weights)
        assert math.floor(share) <= seen[case] <= math.ceil(share)


def test_over_many_epochs_the_shares_are_those_of_the_weights():
    loader = Loader(range(6), list, 6, shuffle=True, seed=0, case_weights=WEIGHTS)
    epochs = [flat(loader) for _ in range(400)]
    assert np.bincount(flat(epochs)) / 2400 == pytest.approx(np.array(WEIGHTS) / 8, abs=0.015)
    assert np.mean([epoch[0] == 0 for epoch in epochs]) == pytest.approx(5 / 8, abs=0.08)


def test_a_case_that_comes_again_has_other_points():
    points = [str(points) for _, points in draws(weighted())]
    assert len(set(points)) == 6


def test_the_draws_depend_on_neither_batches_workers_nor_ranks():
    expected = draws(weighted())
    assert draws(weighted(batch_size=5, num_workers=1)) == expected
    assert sorted(flat(draws(weighted(rank=rank, world_size=3)) for rank in range(3))) == expected


def test_a_weighted_pass_resumes_but_not_under_other_weights():
    loader, resumed = weighted(), weighted(torch.tensor(WEIGHTS) * 2)
    batches = iter(loader)
    next(batches)
    resumed.load_state_dict(loader.state_dict())
    assert as_lists(resumed) == as_lists(batches) != []
    with pytest.raises(ConfigError, match="case_weights have changed"):
        weighted(WEIGHTS[::-1]).load_state_dict(loader.state_dict())


def test_weights_imply_shuffling_and_so_equal_steps():
    assert indices(weighted(shuffle=False)) == indices(weighted())
    assert {len(weighted(shuffle=False, batch_size=1, rank=rank, world_size=4)) for rank in range(4)} == {2}


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1] * 5, r"shape \[5\], for 6 cases"),
        ([1] * 5 + [-1], r"case_weights\[5\] is -1"),
        ([math.nan] * 6, r"case_weights\[0\] is nan"),
        ([0] * 6, "no weight above 0"),
        ({"run_1": 2}, "a dict, is no list of numbers"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(ConfigError, match=message):
        weighted(weights)


def test_a_data_set_that_grows_needs_new_weights():
    loader = weighted()
    loader.dataset.extend(clouds(1))
    with pytest.raises(ConfigError, match="now has 7 cases"):
        list(loader)
