"""Data sets whose items are windows in time."""

from collections import Counter

import numpy as np
import pytest
import torch
import yaml
from torch.utils.data import Subset

from typedflow import ConfigError, MultiStagePipeline
from typedflow.aero import AeroConfig, AeroMultistagePipeline, FileDataset, open_dataset
from typedflow.lightning import DataModule
from typedflow.loader import Loader

STEPS = {"a": 7, "b": 3, "held": 4}


@pytest.fixture
def file(tmp_path):
    for number, (case, steps) in enumerate(STEPS.items()):
        (tmp_path / case).mkdir()
        np.save(tmp_path / case / "u.npy", np.add.outer(100.0 * number + np.arange(steps), np.arange(8) / 8))
    fields = {"volume_u": {"file": "u.npy", "axes": "time x"}}
    config = {
        "data_specs": {"position_dim": 1, "volume_output_dims": {"u": 1}},
        "time": {},
        "grid": {"domain": "volume"},
        "dataset": {"root": ".", "splits": {"val": "held"}, "fields": fields},
    }
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    return tmp_path / "config.yaml"


def parts(file, **time):
    config = AeroConfig.model_validate({**AeroConfig.load(file)._as_given(), "time": time})
    return open_dataset(config, "train"), AeroMultistagePipeline(config)


def starts(batches):
    return [round(each) for batch in batches for each in batch["volume_u_history"][:, 0, 0, 0].tolist()]


def test_ranks_share_out_every_window_once(file):
    shards = [starts(Loader(*parts(file), 2, True, seed=0, rank=rank, world_size=2)) for rank in (0, 1)]
    assert sorted(shards[0] + shards[1]) == [0, 1, 2, 3, 4, 5, 100, 101]


def test_workers_and_resuming_change_no_noise(file):
    whole = list(Loader(*parts(file, noise=0.01), 2, True, seed=0))
    stopped, resumed = (Loader(*parts(file, noise=0.01), 2, True, workers, seed=0) for workers in (0, 2))
    next(iter(stopped))
    resumed.load_state_dict(stopped.state_dict())
    torch.testing.assert_close(list(resumed), whole[1:], rtol=0, atol=0)


def test_a_state_tells_other_windows_of_the_same_case(file):
    dataset, pipeline = parts(file)
    state = Loader(Subset(dataset, [0, 1]), pipeline).state_dict()
    Loader(Subset(dataset, [0, 1]), pipeline).load_state_dict(state)
    with pytest.raises(ConfigError, match="other cases"):
        Loader(Subset(dataset, [0, 2]), pipeline).load_state_dict(state)


def test_a_state_does_not_go_through_the_windows(file, monkeypatch):
    monkeypatch.setattr(FileDataset, "_steps_of", lambda *_: pytest.fail("looked at a window"))
    state = Loader(*parts(file)).state_dict()
    for case, steps in ("a", 6), ("b", 4):
        np.save(file.parent / case / "u.npy", np.zeros((steps, 8)))
    with pytest.raises(ConfigError, match="other cases"):
        Loader(*parts(file)).load_state_dict(state)


def test_weights_are_for_cases_or_for_windows(file):
    drawn = starts(Loader(*parts(file), seed=0, case_weights=[1, 3]))
    assert Counter(each // 100 for each in drawn) == {0: 2, 1: 6}
    assert starts(Loader(*parts(file), seed=0, case_weights=np.eye(8)[4])) == [4] * 8
    with pytest.raises(ConfigError, match="for 2 cases with 8 windows"):
        Loader(*parts(file), case_weights=[1, 1, 1])


def test_an_error_names_the_window(file):
    def refuse(sample):
        return 1 / (sample["index"] != 7) and sample

    with pytest.raises(ZeroDivisionError, match='That is case "b at steps 1 to 2"'):
        list(Loader(parts(file)[0], MultiStagePipeline([refuse]), 8))


def test_a_data_module_adds_noise_in_training_only(file):
    data = DataModule(parts(file, noise=0.01)[1], batch_size=8)
    [validation], [training] = data.val_dataloader(), data.train_dataloader()
    assert validation["volume_u_history"][:, 0, 0, 0].tolist() == [200, 201, 202]
    assert (training["volume_u_history"][:, 0, 0, 0] % 1 != 0).all()


def test_run_counts_windows_and_finds_every_bad_case_at_any_step(file, cli):
    assert "11 windows of 3 cases in 3 batches" in cli("run", file, "--batch-size", 4).out
    for case in "a", "held":
        values = np.load(file.parent / case / "u.npy")
        values[1, 5] = np.nan
        np.save(file.parent / case / "u.npy", values)
    said = cli("run", file).err
    assert '2 cases are bad: "a", "held"' in said
    assert "NaN in step 1, row 5" in said
