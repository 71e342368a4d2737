import json
from itertools import islice
from pathlib import Path

import pytest
import torch
from torch.utils.data import ConcatDataset, Subset

from tests.loader.things import Logged, Named, as_lists, clouds, flat, indices, jitter, sampling
from typedflow import ConfigError
from typedflow.loader import Loader


def build(size=7, **options):
    return Loader(clouds(size), sampling(None, jitter), **{"batch_size": 2, "shuffle": True, **options})


def through_json(state):
    return json.loads(json.dumps(state))


@pytest.mark.parametrize("options", [{}, {"num_workers": 2, "persistent_workers": True}])
@pytest.mark.parametrize("seed", [5, None])
def test_a_state_from_any_step_resumes_at_the_next(seed, options):
    loader, states, batches = build(seed=seed, **options), [], []
    list(loader)
    for batch in loader:
        states.append(through_json(loader.state_dict()))
        batches += as_lists([batch])
    following = as_lists(loader)
    for consumed, state in enumerate(states, 1):
        resumed = build(seed=seed, **(options if consumed == 2 else {}))
        resumed.load_state_dict(state)
        assert resumed.state_dict() == state
        assert as_lists(resumed) == batches[consumed:]
        assert as_lists(resumed) == following


def test_a_state_from_between_passes_resumes_with_the_next_epoch():
    loader, resumed = build(), build()
    list(loader)
    resumed.load_state_dict(loader.state_dict())
    assert resumed.epoch == 1
    assert as_lists(resumed) == as_lists(loader) != []


def test_a_state_from_before_the_first_pass_resumes_from_the_start():
    loader, resumed = build(seed=1), build(seed=1)
    resumed.load_state_dict(loader.state_dict())
    assert as_lists(resumed) == as_lists(loader) != []


def test_a_resumed_pass_can_be_resumed_again():
    whole, state, batches = as_lists(build(seed=1)), build(seed=1).state_dict(), []
    for _ in whole:
        loader = build(seed=1)
        loader.load_state_dict(state)
        batches += as_lists(islice(loader, 1))
        state = loader.state_dict()
    assert batches == whole


@pytest.mark.parametrize("workers", [0, 2])
def test_earlier_samples_are_not_read(tmp_path, workers):
    loader = Loader(clouds(8), sampling(), 2, True, workers)
    earlier = flat(indices(islice(loader, 2)))
    resumed = Loader(Logged(tmp_path / "log"), sampling(), 2, True, workers)
    resumed.load_state_dict(loader.state_dict())
    list(resumed)
    assert sorted([*earlier, *map(int, (tmp_path / "log").read_text().split())]) == list(range(8))


@pytest.mark.parametrize(("epoch", "batches"), [(0, 1), (1, 4)])
def test_set_epoch_keeps_the_loaded_place_only_in_its_own_epoch(epoch, batches):
    loader, resumed = build(), build()
    list(islice(loader, 3))
    resumed.load_state_dict(loader.state_dict())
    resumed.set_epoch(epoch)
    assert len(list(resumed)) == batches


def test_a_state_fits_into_a_checkpoint_of_weights_only(tmp_path):
    loader = build()
    next(iter(loader))
    torch.save(loader.state_dict(), tmp_path / "checkpoint.pt")
    assert torch.load(tmp_path / "checkpoint.pt", weights_only=True) == loader.state_dict()


def test_a_stage_after_a_seeded_pipeline_changes_no_batch_and_a_stored_seed_still_counts():
    def loader(extend=lambda pipeline: pipeline >> dict, **options):
        return Loader(clouds(7), extend(sampling(3, jitter)), 2, shuffle=True, **options)

    assert as_lists(loader()) == as_lists(loader(lambda pipeline: pipeline))
    resumed = loader()
    resumed.load_state_dict({**resumed.state_dict(), "drawn_seed": 8})
    assert as_lists(resumed) == as_lists(loader(seed=8)) != as_lists(loader())


def test_version_1_still_resumes_at_the_same_samples():
    state = json.loads(Path(__file__).with_name("state_version_1.json").read_text())
    loader = build()
    loader.load_state_dict(state)
    assert (loader.epoch, indices(loader)) == (3, [[1, 2], [5, 6], [4]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 8}, "dataset_size was 7 and is now 8"),
        ({"batch_size": 3}, "batch_size was 2 and is now 3"),
        ({"shuffle": False}, "shuffle was True and is now False"),
        ({"drop_last": True}, "drop_last was False"),
        ({"fixed_sampling": True}, "fixed_sampling was False"),
        ({"equal_steps": False}, "equal_steps was True"),
        ({"seed": 2}, "seed was 1 and is now 2"),
        ({"rank": 0, "world_size": 2}, "world_size was 1 and is now 2"),
    ],
)
def test_the_state_of_another_loader_is_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        build(**{"seed": 1, **options}).load_state_dict(build(seed=1).state_dict())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": None}, "not the state of a Loader"),
        ({"version": 3}, "has version 3"),
        ({"settings": []}, '"settings" cannot be'),
        ({"epoch": -1}, '"epoch" cannot be -1'),
        ({"batch": 5}, '"batch" cannot be 5'),
        ({"batch": True}, '"batch" cannot be True'),
        ({"drawn_seed": "1"}, '"drawn_seed" cannot be'),
    ],
)
def test_a_damaged_state_is_refused_and_changes_nothing(changes, message):
    loader = build()
    list(loader)
    state = loader.state_dict()
    with pytest.raises(ConfigError, match=message):
        loader.load_state_dict({**state, "epoch": 9, **changes})
    assert loader.state_dict() == state


@pytest.mark.parametrize("key", build().state_dict())
def test_every_key_of_a_state_is_needed(key):
    state = build().state_dict()
    del state[key]
    with pytest.raises(ConfigError):
        build().load_state_dict(state)


def named(*places, form=lambda cases: cases):
    return Loader(form(Subset(Named(clouds()), places)), sampling(), shuffle=True, case_weights=[1, 2, 3])


@pytest.mark.parametrize("form", [lambda cases: cases, lambda cases: ConcatDataset([[], cases])])
@pytest.mark.parametrize("places", [(0, 1, 3), (0, 2, 1)])
def test_a_state_from_other_cases_is_refused(places, form):
    state = named(0, 1, 2).state_dict()
    named(0, 1, 2, form=form).load_state_dict(state)
    with pytest.raises(ConfigError, match="other cases, or has them in another order"):
        named(*places, form=form).load_state_dict(state)


def test_a_state_from_cases_with_other_names_resumes_if_they_are_not_compared():
    loader = Loader(Subset(Named(range(4)), [0, 1]), list)
    next(iter(loader))
    renamed = Loader(Subset(Named(range(4)), [2, 3]), list, compare_case_names=False)
    renamed.load_state_dict(loader.state_dict())
    assert list(renamed) == [[3]]


def test_cases_without_names_are_taken_as_they_are():
    loader, unnamed = named(0, 1, 2), named(3, 4, 5, form=list)
    loader.set_epoch(2)
    unnamed.load_state_dict(loader.state_dict())
    loader.load_state_dict(unnamed.state_dict())
    assert (loader.epoch, unnamed.epoch) == (2, 2)


def test_version_1_resumes_a_data_set_that_names_its_cases_but_no_weighted_draw():
    state = json.loads(Path(__file__).with_name("state_version_1.json").read_text())
    loader = Loader(Named(clouds(7)), sampling(None), 2, shuffle=True)
    loader.load_state_dict(state)
    assert indices(loader) == [[1, 2], [5, 6], [4]]
    with pytest.raises(ConfigError, match="case_weights have changed"):
        build(case_weights=range(7)).load_state_dict(state)


def test_version_2_still_resumes_at_the_same_samples():
    state = json.loads(Path(__file__).with_name("state_version_2.json").read_text())
    loader = named(0, 1, 2)
    loader.load_state_dict(state)
    assert loader.state_dict() == state
    assert indices(loader) == [[2], [1]]


@pytest.mark.parametrize(("told", "batches"), [([0], 3), ([5], 3), ([0, 1], 4)])
def test_a_sampler_puts_a_loaded_state_first_unless_its_epoch_is_passed_over(told, batches):
    loader, resumed = build(), build()
    next(iter(loader))
    resumed.load_state_dict(loader.state_dict())
    for epoch in told:
        resumed.sampler.set_epoch(epoch)
    assert len(list(resumed)) == batches


def test_a_sampler_chooses_the_epoch_as_that_of_torch_does():
    loader = build(seed=1)
    epochs = [as_lists(loader) for _ in range(3)]
    for epoch in 2, 2, 0:
        loader.sampler.set_epoch(epoch)
        assert as_lists(loader) == epochs[epoch]
    with pytest.raises(TypeError, match="only takes set_epoch"):
        len(loader.sampler)
