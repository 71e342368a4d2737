"""The scripts in examples/. tests/music/test_stages.py runs the two DAGs."""

import runpy
import shutil
import sys

import pytest
import pyvista
import torch

from tests.conftest import ROOT
from typedflow.aero.schemas import schema_records
from typedflow.specs.headers import GeneratedModule, generated_from

EXAMPLES = ROOT / "examples"
SCHEMAS = ["surrogate_schemas", "upt_schemas"]


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    yield lambda name, run_name=None: runpy.run_path(str(EXAMPLES / name), run_name=run_name)
    for name in SCHEMAS:
        sys.modules.pop(name, None)


@pytest.fixture
def one_thread():
    """On a busy machine, torch's threads spend a small model's time waiting for each other."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.mark.usefixtures("one_thread")
@pytest.mark.parametrize("data", ["real", "spheres"])
def test_the_surrogate_beats_the_training_mean(data, script, request, tmp_path, capsys):
    example = script("train_surrogate.py")
    config = example["CONFIG"]
    if data == "real":
        request.getfixturevalue("shared_data")
    else:
        # From there, the config's path to the real files leads nowhere.
        (tmp_path / "a/b/c").mkdir(parents=True)
        config = tmp_path / "a/b/c" / config.name
        shutil.copy(example["CONFIG"], config)
    error, baseline = example["main"](tmp_path, config, epochs=100)
    assert error < 0.8 * baseline
    assert {"real": "run_5", "spheres": "sphere_6"}[data] in capsys.readouterr().out
    (result,) = (tmp_path / "results").rglob("*.vt?")
    mesh = pyvista.read(result)
    errors, predicted, true = (mesh[f"surface_pressure_{each}"] for each in ("error", "predicted", "true"))
    assert (errors == predicted - true).all()
    assert (errors**2).mean() ** 0.5 == pytest.approx(error, rel=1e-4)


@pytest.mark.usefixtures("one_thread")
def test_the_graph_network_beats_persistence_on_held_out_plates(script, tmp_path, capsys):
    error, persistence = script("graph_rollout.py")["main"](tmp_path, epochs=3)
    assert error < 0.5 * persistence
    assert [line[:8] for line in capsys.readouterr().out.splitlines()] == ["plate_10", "plate_11", "plate_12"]


@pytest.mark.usefixtures("one_thread")
def test_the_time_stepper_beats_persistence(script, shared_data, tmp_path):
    file = shared_data / "formats/burgers_times/burgers_test_16.pt"
    torch.save({"y": torch.load(file)["y"][:100].clone()}, tmp_path / file.name)
    error, persistence = script("burgers_stepper.py")["main"](tmp_path, epochs=1)
    assert error < 0.5 * persistence


def test_upt_by_hand_gives_batches(script, capsys):
    script("upt_by_hand.py", "__main__")
    assert capsys.readouterr().out == "torch.Size([256, 3]) torch.Size([2, 64, 1])\n" * 3


def test_the_generated_schemas_are_current():
    modules = sorted(EXAMPLES.glob("*_schemas.py"))
    assert [each.stem for each in modules] == SCHEMAS
    for module in modules:
        config = generated_from(module)
        assert GeneratedModule(module, config, schema_records(config)).staleness() is None


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("image_pipeline.py", "logits: (2, 10)\n"),
        ("token_pipeline.py", "labels: [[5, 6, 7, 2], [8, 2, 0, 0]]\n"),
    ],
)
def test_the_image_and_token_pipelines_feed_their_models(name, start, script, capsys):
    script(name, "__main__")
    assert capsys.readouterr().out.startswith(start)
