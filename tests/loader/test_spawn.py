"""Each spawned process imports torch, so each test here puts its workers to several uses."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import cloudpickle
import pytest
import torch
from torch.utils.data import DataLoader

import typedflow
from tests.loader.things import Named, Radius, as_lists, clouds, jitter, sampling
from typedflow import CheckError, InvalidTransformOutputException
from typedflow.loader import Loader


def test_spawned_persistent_workers_follow_the_modes_the_seed_and_the_state():
    def build(**options):
        return Loader(Named(clouds()), sampling(None, Radius(width=2), jitter), 3, True, **options)

    def begin(loader):
        torch.manual_seed(1)
        with typedflow.debug(), pytest.raises(InvalidTransformOutputException) as raised:
            list(loader)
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


def width_of_radius(pickled):
    return pickle.loads(pickled)(clouds(1))["radius"].shape[-1]


@pytest.fixture(scope="module")
def worker():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(int).result()
        yield pool


@pytest.mark.parametrize("pickler", [pickle, cloudpickle])
def test_debug_mode_travels_with_a_pipeline_into_a_worker_that_runs_already(worker, pickler):
    def run(width):
        return worker.submit(width_of_radius, pickler.dumps(sampling(0, Radius(width)))).result()

    with typedflow.debug():
        assert run(1) == 1
        with pytest.raises(InvalidTransformOutputException) as there:
            run(2)
        with pytest.raises(InvalidTransformOutputException) as here:
            sampling(0, Radius(2))(clouds(1))
    assert str(there.value) == str(here.value)
    assert run(2) == 2
