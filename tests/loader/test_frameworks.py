"""Under Lightning and Accelerate, every way of resuming gives the batches of an unbroken run."""

import logging
from functools import cache, partial

import pytest
import torch

from tests.loader.things import clouds, sampling
from typedflow import ConfigError
from typedflow.loader import Loader

lightning = pytest.importorskip("lightning.pytorch")
accelerate = pytest.importorskip("accelerate")
pytestmark = pytest.mark.filterwarnings("ignore:::(lightning|accelerate)")

STEPS = 3


def training(size=2 * STEPS, **options):
    return Loader(clouds(size), sampling(None), 2, **{"shuffle": True, "seed": 1, **options})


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


RELOADING = pytest.mark.parametrize(("reload", "kept"), [(0, False), (1, False), (1, True), (2, False)])
UNVALIDATED = {"limit_val_batches": 0}


@RELOADING
@pytest.mark.parametrize("limit", [STEPS, STEPS - 1])
@pytest.mark.parametrize("length", ["max_epochs", "max_steps"])
@pytest.mark.parametrize(
    ("hook", "options"),
    [
        ("on_train_epoch_end", {}),
        ("on_train_epoch_end", UNVALIDATED),
        ("on_train_batch_end", {}),
        ("on_train_batch_end", UNVALIDATED),
        ("on_before_backward", {}),
        ("on_validation_end", {}),
        ("on_validation_end", {"val_check_interval": 2}),
    ],
    ids=str,
)
def test_lightning_resumes_from_every_checkpoint(fit, tmp_path, hook, options, length, limit, reload, kept):
    options = {**options, "limit_train_batches": limit, "reload_dataloaders_every_n_epochs": reload}
    options[length] = 3 if length == "max_epochs" else 3 * limit
    saving, expected = Saving(hook, tmp_path), unbroken(3, limit)
    assert fit(callbacks=[saving], **options) == expected
    for checkpoint, seen in saving.saved[:4]:
        done = seen - (hook == "on_before_backward")
        assert fit(checkpoint, cache(training) if kept else training, **options) == expected[done:], done


@pytest.mark.parametrize("options", [{}, UNVALIDATED], ids=str)
def test_lightning_resumes_sixteen_steps_from_the_eighth(fit, tmp_path, options):
    loader, saving = partial(training, size=8), Saving("on_train_epoch_end", tmp_path)
    whole = fit(None, loader, max_steps=16, callbacks=[saving], **options)
    resumed = fit(saving.saved[1][0], loader, max_steps=16, **options)
    assert resumed == whole[8:]
    assert [epoch for epoch, _, _ in resumed] == [2] * 4 + [3] * 4


@RELOADING
@pytest.mark.parametrize("length", [{"max_epochs": 3}, {"max_steps": 3 * STEPS}], ids=str)
def test_lightning_resumes_with_the_seed_that_was_drawn(fit, tmp_path, length, reload, kept):
    def run(manual_seed, checkpoint=None, **more):
        torch.manual_seed(manual_seed)
        loader = (cache if kept else partial)(lambda: training(seed=None))
        return fit(checkpoint, loader, reload_dataloaders_every_n_epochs=reload, **length, **more)

    saving = Saving("on_train_epoch_end", tmp_path)
    whole = run(0, callbacks=[saving])
    assert run(1, saving.saved[0][0]) == whole[STEPS:] != run(1)[STEPS:]


def test_lightning_resumes_an_epochs_end_with_other_settings(fit, tmp_path):
    fit(then_save=tmp_path / "last.ckpt", max_epochs=1)
    resumed = fit(tmp_path / "last.ckpt", partial(training, size=4), max_epochs=2)
    assert [epoch for epoch, _, _ in resumed] == [1, 1]


@pytest.mark.parametrize(
    ("hook", "refused", "remedies"),
    [
        ("on_train_epoch_start", {"max_epochs": 3}, []),
        ("on_train_epoch_end", {"max_epochs": 3, "max_steps": 9}, [{"max_epochs": 3}]),
        ("on_train_epoch_end", {"max_epochs": 3, "max_steps": 99}, [{"max_epochs": 4, "max_steps": 9}]),
    ],
)
def test_lightning_is_refused_where_it_would_lose_an_epoch(fit, tmp_path, hook, refused, remedies):
    saving = Saving(hook, tmp_path)
    assert fit(callbacks=[saving], **refused) == unbroken(3)
    [checkpoint] = [path for path, done in saving.saved if done == STEPS]
    with pytest.raises(ConfigError, match="max_epochs=3 would end the run an epoch early"):
        fit(checkpoint, **refused)
    for remedy in {"max_steps": 9}, *remedies:
        assert fit(checkpoint, **remedy) == unbroken(3)[STEPS:]


@pytest.mark.parametrize("hook", ["on_train_batch_end", "on_validation_end"])
def test_lightning_resumes_under_both_limits_where_it_loses_no_epoch(fit, tmp_path, hook):
    saving, limits = Saving(hook, tmp_path), {"max_epochs": 3, "max_steps": 9}
    fit(callbacks=[saving], **limits)
    [checkpoint] = [path for path, done in saving.saved if done == STEPS]
    assert fit(checkpoint, **limits) == unbroken(3)[STEPS:]


@pytest.mark.parametrize("reload", [0, 1])
@pytest.mark.parametrize("options", [{}, UNVALIDATED], ids=str)
@pytest.mark.parametrize("stops", [(2,), (3,), (2, 4), (1, 3, 7), (4, 6), (3, 6, 9)], ids=str)
@pytest.mark.parametrize("saved", ["on_train_epoch_end", "on_train_batch_end", "afterwards"])
def test_lightning_goes_on_from_max_steps(fit, tmp_path, stops, saved, options, reload):
    options = {**options, "reload_dataloaders_every_n_epochs": reload, "then_save": tmp_path / "last.ckpt"}
    seen, checkpoint = [], None
    for steps in (*stops, 4 * STEPS):
        saving = Saving("on_train_end" if saved == "afterwards" else saved, tmp_path)
        seen += fit(checkpoint, max_steps=steps, callbacks=[saving], **options)
        checkpoint = tmp_path / "last.ckpt" if saved == "afterwards" else saving.saved[-1][0]
    assert seen == unbroken(4)


def test_lightning_with_reloading_goes_on_from_max_steps_if_the_loader_is_kept(fit, tmp_path):
    options = {"reload_dataloaders_every_n_epochs": 1}
    seen = fit(None, cache(training), tmp_path / "last.ckpt", max_steps=4, **options)
    assert seen + fit(tmp_path / "last.ckpt", cache(training), max_steps=12, **options) == unbroken(4)


def test_lightning_overfits_on_a_loader_with_fixed_sampling(fit):
    seen = fit(loader=lambda: training(fixed_sampling=True), overfit_batches=1, max_epochs=2)
    assert seen == unbroken(1)[:1] * 2


def test_lightning_is_refused_overfitting_only_on_cases_that_would_change(fit):
    with pytest.raises(ConfigError, match="Give the Loader fixed_sampling=True"):
        fit(overfit_batches=1, max_epochs=2)
    seen = fit(loader=partial(training, shuffle=False), overfit_batches=1, max_epochs=2)
    assert [cases for _, cases, _ in seen] == [[0, 1]] * 2
    assert fit(overfit_batches=STEPS, max_epochs=2) == unbroken(2)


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
