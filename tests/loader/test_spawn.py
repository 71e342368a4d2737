"""Each spawned process imports torch, so each test here puts its workers to several uses."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch
from torch.utils.data import DataLoader

import typedflow
from tests.loader.things import Named, Radius, as_lists, clouds, jitter, sampling
from typedflow import CheckError, InvalidTransformOutputException
from typedflow.core.runtime.modes import Modes, current_modes
from typedflow.loader import Loader


def test_spawned_persistent_workers_follow_the_modes_the_seed_and_the_state():
    def build(**options):
        return Loader(Named(clouds()), sampling(None, Radius(width=2), jitter), 3, True, **options)

    def begin(loader):
        torch.manual_seed(1)
        with typedflow.debug(), pytest.raises(InvalidTransformOutputException) as raised:
            list(loader)
        with pytest.raises(InvalidTransformOutputException) as replayed:
            typedflow.replay(raised.value)
        assert (str(replayed.value), replayed.value.__notes__[0]) == (
            str(raised.value),
            raised.value.__notes__[0],
        )
        return str(raised.value), raised.value.__notes__

    here, spawned = build(), build(num_workers=2, multiprocessing_context="spawn", persistent_workers=True)
    # The workers start in debug mode, and must leave it and enter it again.
    assert begin(spawned) == begin(here)
    with typedflow.profile():
        assert as_lists(spawned) == as_lists(here)
    assert [each.name for each in spawned.get_stats()] == [each.name for each in here.get_stats()]
    assert "PointSampling" in [each.name for each in spawned.get_stats()]
    assert begin(spawned) == begin(here)

    batches = iter(here)
    next(batches)
    spawned.load_state_dict(here.state_dict())
    assert as_lists(spawned) == as_lists(batches)


def test_debug_mode_holds_under_a_plain_spawning_data_loader():
    good, bad = clouds(2)
    bad["position"][:] = torch.nan
    flat = {"position": torch.zeros(100, 2)}
    loader = DataLoader(
        [good, flat, bad], num_workers=1, collate_fn=sampling(0, Radius()), multiprocessing_context="spawn"
    )
    with typedflow.debug():
        batches = iter(loader)
        assert next(batches)["radius"].shape == (1, 4, 1)
        with pytest.raises(CheckError, match='"n 3"'):
            next(batches)
        with pytest.raises(CheckError, match="NaN"):
            next(batches)


def test_a_pipeline_is_pickled_alike_in_every_mode():
    pipeline = sampling(0, Radius())
    with typedflow.debug():
        pickled = pickle.dumps(pipeline)
    assert pickled == pickle.dumps(pipeline)


@pytest.mark.parametrize("method", sorted(set(multiprocessing.get_all_start_methods()) - {"fork"}))
def test_a_process_keeps_the_modes_under_which_it_started(method):
    def modes_of_a_new_process():
        with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
            return pool.submit(current_modes).result()

    assert modes_of_a_new_process() == Modes()
    with typedflow.debug(), typedflow.profile():
        assert modes_of_a_new_process() == Modes(debug=True, profile=True)
    assert modes_of_a_new_process() == Modes()
