"""Under Lightning and Accelerate, every way of resuming gives the batches of an unbroken run."""

import logging
from functools import cache

import pytest
import torch

from tests.loader.things import clouds, sampling
from typedflow.loader import Loader

lightning = pytest.importorskip("lightning.pytorch")
accelerate = pytest.importorskip("accelerate")
pytestmark = pytest.mark.filterwarnings("ignore:::(lightning|accelerate)")

STEPS = 3


def training(**options):
    return Loader(clouds(6), sampling(None), 2, shuffle=True, **{"seed": 1, **options})


def plain(batch):
    return batch["epoch"][0].item(), batch["index"].tolist(), batch["position"][:, :, 0].tolist()


def unbroken(epochs, limit=STEPS):
    loader = training()
    return [plain(batch) for _ in range(epochs) for batch in list(loader)[:limit]]


class Model(lightning.LightningModule):
    def __init__(self, loader=training):
        super().__init__()
        self.weight, self.seen, self.loader = torch.nn.Parameter(torch.ones(1)), [], loader

    def training_step(self, batch):
        self.seen.append(plain(batch))
        return self.weight.sum()

    def validation_step(self, batch):
        pass

    def train_dataloader(self):
        return self.loader()

    def val_dataloader(self):
        return Loader(clouds(1), sampling(), fixed_sampling=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


class Saving(lightning.Callback):
    """Saves at each call of one hook, with the number of batches trained on by then."""

    def __init__(self, hook, folder):
        self.saved = []

        def save(trainer, model, *_):
            if not trainer.sanity_checking:
                self.saved.append((folder / f"{hook}_{len(self.saved)}.ckpt", len(model.seen)))
                trainer.save_checkpoint(self.saved[-1][0])

        setattr(self, hook, save)


@pytest.fixture
def fit(tmp_path, caplog):
    for name in "lightning.pytorch", "lightning.fabric":
        caplog.set_level(logging.ERROR, name)

    def run(checkpoint=None, loader=training, then_save=None, **options):
        quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary"], False)
        trainer = lightning.Trainer(
            accelerator="cpu", default_root_dir=tmp_path, enable_checkpointing=False, **quiet, **options
        )
        model = Model(loader)
        trainer.fit(model, ckpt_path=checkpoint)
        if then_save:
            trainer.save_checkpoint(then_save)
        return model.seen

    return run


@pytest.mark.parametrize("reload", [0, 1])
@pytest.mark.parametrize("length", [{"max_epochs": 3}, {"max_steps": 3 * STEPS}], ids=str)
@pytest.mark.parametrize(
    ("hook", "options"),
    [
        ("on_train_epoch_end", {}),
        ("on_train_batch_end", {}),
        ("on_validation_end", {}),
        ("on_validation_end", {"val_check_interval": 2}),
    ],
)
def test_lightning_resumes_from_every_checkpoint(fit, tmp_path, hook, options, length, reload):
    options = {**options, **length, "reload_dataloaders_every_n_epochs": reload}
    saving, expected = Saving(hook, tmp_path), unbroken(3)
    assert fit(callbacks=[saving], **options) == expected
    # Here Lightning skips a number in its count of epochs, which only the loader that it restored can know.
    skips = reload and hook == "on_train_epoch_end" and "max_steps" in length
    for checkpoint, done in saving.saved[:4]:
        assert fit(checkpoint, cache(training) if skips else training, **options) == expected[done:], done


@pytest.mark.parametrize("stops", [(2,), (3,), (2, 4), (1, 3, 7), (4, 6)], ids=str)
@pytest.mark.parametrize("saved", ["by a callback", "afterwards"])
def test_lightning_goes_on_from_max_steps(fit, tmp_path, stops, saved):
    seen, checkpoint = [], None
    for steps in (*stops, 4 * STEPS):
        saving = Saving("on_train_epoch_end", tmp_path)
        seen += fit(checkpoint, max_steps=steps, callbacks=[saving], then_save=tmp_path / "last.ckpt")
        checkpoint = saving.saved[-1][0] if saved == "by a callback" else tmp_path / "last.ckpt"
    assert seen == unbroken(4)


def test_lightning_with_reloading_goes_on_from_max_steps_if_the_loader_is_kept(fit, tmp_path):
    options = {"reload_dataloaders_every_n_epochs": 1}
    seen = fit(None, cache(training), tmp_path / "last.ckpt", max_steps=4, **options)
    assert seen + fit(tmp_path / "last.ckpt", cache(training), max_steps=12, **options) == unbroken(4)


def test_lightning_overfits_on_a_loader_with_fixed_sampling(fit):
    seen = fit(loader=lambda: training(fixed_sampling=True), overfit_batches=1, max_epochs=2)
    assert seen == unbroken(1)[:1] * 2


@pytest.mark.parametrize("length", [{"max_epochs": 3}, {"max_steps": 6}], ids=str)
def test_lightning_resumes_epochs_that_it_shortens(fit, tmp_path, length):
    saving, expected = Saving("on_train_epoch_end", tmp_path), unbroken(3, limit=2)
    assert fit(callbacks=[saving], limit_train_batches=2, **length) == expected
    assert fit(saving.saved[0][0], limit_train_batches=2, **length) == expected[2:]


@pytest.mark.parametrize("stop", [2, 3, 4])
def test_accelerate_resumes_a_registered_loader(tmp_path, stop):
    def run(resume):
        torch.manual_seed(resume)
        accelerator, loader, seen = accelerate.Accelerator(cpu=True), training(seed=None), []
        accelerator.register_for_checkpointing(loader)
        if resume:
            accelerator.load_state(tmp_path)
        for _ in range(loader.epoch, 3):
            for batch in loader:
                seen.append(plain(batch))
                if len(seen) == stop and not resume:
                    accelerator.save_state(tmp_path)
        return seen

    whole = run(resume=False)
    assert run(resume=True) == whole[stop:] != []
