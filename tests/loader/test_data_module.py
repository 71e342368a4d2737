import json
import logging
import os
from pathlib import Path

import pytest
import torch
import yaml

from tests.loader.test_frameworks import Saving, lightning
from tests.loader.things import on_two_ranks, process_group
from typedflow import ConfigError
from typedflow.aero import (
    AeroConfig,
    AeroMultistagePipeline,
    Predictor,
    open_dataset,
    predict,
    write_sphere_cases,
)
from typedflow.lightning import DataModule
from typedflow.loader import Loader

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore:This DataLoader will create")

SETTINGS = {
    "data_specs": {"position_dim": 3, "surface_output_dims": {"pressure": 1}},
    "num_surface_points": 4,
    "normalize": True,
    "dataset_statistics": {
        "raw_pos_min": [-2],
        "raw_pos_max": [2],
        "surface_pressure_mean": [0],
        "surface_pressure_std": [1],
    },
    "augmentations": [{"stage": "RandomTranslation", "distance": 0.1}],
}
SPLITS = {"val": ["sphere_7", "sphere_8", "sphere_9"], "test": ["sphere_10"]}
OTHER = [
    {"dataset_statistics": {**SETTINGS["dataset_statistics"], "surface_pressure_std": [2]}},
    {"transforms": [{"stage": "Center"}]},
]
REFUSAL = "The model would get other values than before it was saved"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_sphere_cases(folder / "cases", 10, 30, 1)
    (folder / "a.yaml").write_text(
        yaml.safe_dump({**SETTINGS, "dataset": {"root": "cases", "splits": SPLITS}})
    )
    return folder / "a.yaml"


def changed(file, **keys):
    return AeroConfig.load(file).model_copy(update=keys)


def points(loader):
    return [case.tolist() for batch in loader for case in batch["surface_position"]]


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.seen, self.validated = torch.nn.Linear(3, 1), [], []
        torch.nn.init.zeros_(self.layer.weight), torch.nn.init.zeros_(self.layer.bias)

    def forward(self, surface_position: torch.Tensor):
        return {"surface_pressure": self.layer(surface_position / 1000)}

    def training_step(self, batch):
        self.seen.append(points([batch]))
        return (
            (self(batch["surface_position"])["surface_pressure"] - batch["surface_pressure_target"])
            .square()
            .mean()
        )

    def validation_step(self, batch):
        self.validated += points([batch])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.1)


def fit(data, checkpoint=None, **options):
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    quiet = dict.fromkeys(
        ["logger", "enable_progress_bar", "enable_model_summary", "enable_checkpointing"], False
    )
    model, trainer = Model(), lightning.Trainer(accelerator="cpu", num_sanity_val_steps=0, **quiet, **options)
    trainer.fit(model, data, ckpt_path=checkpoint)
    return model


def test_training_is_shuffled_and_augmented_and_evaluation_is_neither(file):
    data, config = DataModule(str(file), batch_size=2, seed=3), AeroConfig.load(file)
    wanted = Loader(open_dataset(config, "train"), AeroMultistagePipeline(config), 2, True, seed=3)
    assert points(data.train_dataloader()) == points(wanted)
    plain = AeroMultistagePipeline(changed(file, augmentations=[]))
    for split, loader in (("val", data.val_dataloader()), ("test", data.test_dataloader())):
        assert points(loader) == points(loader) == points(Loader(open_dataset(config, split), plain, seed=0))
    assert points(data.predict_dataloader()) == points(data.test_dataloader())


def test_a_config_may_be_a_dict(file):
    given = {**SETTINGS, "dataset": {"root": file.parent / "cases", "splits": SPLITS}}
    assert points(DataModule(given).val_dataloader()) == points(DataModule(file).val_dataloader())


def test_the_split_for_validation_is_named_or_has_a_usual_name_or_there_is_none(file):
    def with_splits(*names, **options):
        splits = {name: [f"sphere_{number}"] for number, name in enumerate(names, 1)}
        return DataModule(changed(file, dataset={"root": file.parent / "cases", "splits": splits}), **options)

    assert with_splits("test", "validation").val_dataloader().dataset.case_name(0) == "sphere_2"
    assert with_splits("val", "dev", val_split="dev").val_dataloader().dataset.case_name(0) == "sphere_2"
    assert fit(with_splits("test"), max_epochs=1).validated == []
    with pytest.raises(ConfigError, match="Name one as val_split"):
        with_splits("val", "valid").val_dataloader()
    with pytest.raises(ConfigError, match='no split "test"'):
        with_splits("val").test_dataloader()
    with pytest.raises(ConfigError, match='Did you mean "num_workers"'):
        with_splits(workers=2)


@pytest.mark.parametrize(
    ("hook", "workers"), [("on_train_batch_end", 0), ("on_train_epoch_end", 0), ("on_train_batch_end", 2)]
)
def test_an_unseeded_run_resumes_with_the_batches_and_the_weights_of_an_unbroken_one(
    file, tmp_path, hook, workers
):
    saving = Saving(hook, tmp_path)
    unbroken = fit(DataModule(file, 2, num_workers=workers), callbacks=[saving], max_epochs=2)
    assert len(unbroken.seen) == 6
    for checkpoint, done in saving.saved[: 1 if workers else -1]:
        resumed = fit(DataModule(file, 2, num_workers=workers), checkpoint, max_epochs=2)
        assert resumed.seen == unbroken.seen[done:]
        assert torch.equal(resumed.layer.weight, unbroken.layer.weight)


@pytest.mark.parametrize("weights_only", [False, True])
def test_every_checkpoint_is_enough_for_a_predictor(file, tmp_path, weights_only):
    data = DataModule(AeroMultistagePipeline(AeroConfig.load(file)), 2)
    model = fit(data, max_steps=1)
    model.trainer.save_checkpoint(tmp_path / "a.ckpt", weights_only)
    checkpoint = torch.load(tmp_path / "a.ckpt", weights_only=True)
    assert checkpoint["DataModule"] == data.pipeline.state_dict()
    (loaded := Model()).load_state_dict(checkpoint["state_dict"])
    case = data.test_dataloader().dataset[0]
    found = Predictor(loaded, checkpoint["DataModule"]).predict(surface=case["surface_position"])
    assert found["surface_pressure"].any()
    assert torch.equal(found["surface_pressure"], predict(model, data.pipeline, case)["surface_pressure"])


def bare_loader(config, batch_size):
    return Loader(open_dataset(config, "train"), AeroMultistagePipeline(config), batch_size, True)


@pytest.mark.parametrize("hook", ["on_train_batch_end", "on_train_epoch_end"])
@pytest.mark.parametrize("data", [DataModule, bare_loader])
def test_resuming_with_other_statistics_or_steps_is_refused(file, tmp_path, hook, data):
    fit(data(changed(file), 2), callbacks=[saving := Saving(hook, tmp_path)], max_epochs=1)
    for keys in OTHER:
        with pytest.raises(ConfigError, match=REFUSAL):
            fit(data(changed(file, **keys), 2), saving.saved[0][0], max_epochs=2)
    assert fit(data(changed(file, num_surface_points=5), 2), saving.saved[0][0], max_epochs=2).seen


@pytest.mark.parametrize("wrap", [lambda it: it, lambda it: it >> dict, lambda it: lambda cases: it(cases)])
def test_a_stored_state_of_a_loader_resumes_only_with_the_same_values(wrap):
    def loader(**keys):
        pipeline = AeroMultistagePipeline(AeroConfig.model_validate({**SETTINGS, **keys}))
        return Loader([{}] * 3, wrap(pipeline), shuffle=True, seed=0)

    state = json.loads(Path(__file__).with_name("state_version_2_with_stages.json").read_text())
    (same := loader()).load_state_dict(state)
    assert same.epoch == 4
    for keys in OTHER:
        for each in (state, same.state_dict()):
            with pytest.raises(ConfigError, match=REFUSAL):
                (other := loader(**keys)).load_state_dict(each)
            assert other.epoch == 0
        other.load_state_dict({key: value for key, value in state.items() if key != "stages"})
    with pytest.raises(ConfigError, match="a loader with another pipeline"):
        Loader([{}] * 3, list, shuffle=True, seed=0).load_state_dict(state)


def job(rank, file, folder):
    os.environ.update(LOCAL_RANK=str(rank), MASTER_ADDR="127.0.0.1")
    with process_group(rank, folder / "store"):
        torch.manual_seed(rank)
        options = {"max_epochs": 2, "devices": 2, "strategy": "ddp"}
        unbroken = fit(
            DataModule(file), callbacks=[saving := Saving("on_train_batch_end", folder)], **options
        )
        resumed = fit(DataModule(file), saving.saved[1][0], **options)
        with pytest.raises(ConfigError, match="has 1 case, but Lightning needs one for each of the 2 ranks"):
            DataModule(file).test_dataloader()
        assert len(DataModule(file, equal_steps=True).test_dataloader()) == 1
        return unbroken.seen, resumed.seen, unbroken.validated


def test_two_ranks_resume_exactly_and_validate_each_case_once(file, tmp_path):
    ranks = on_two_ranks(job, file, tmp_path)
    cases = points(DataModule(file).val_dataloader())
    for rank, (seen, resumed, validated) in enumerate(ranks):
        assert (len(seen), resumed) == (6, seen[2:])
        assert validated == cases[rank::2] * 2
