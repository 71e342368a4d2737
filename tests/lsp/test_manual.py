"""The README's example and the guide, in an editor and with no generated module."""

import re

import pytest

from tests.conftest import ROOT
from tests.editors import language_server
from tests.lsp.editor import Buffer

README, GUIDE = ((ROOT / each).read_text(encoding="utf-8") for each in ("README.md", "docs/guide.md"))
EXAMPLE = re.search(r'title="prepare.py"\n(.*?)```', README, re.DOTALL)[1]
CONFIG = re.search(r'title="spheres.yaml"\n(.*?)```', GUIDE, re.DOTALL)[1]
NETWORK, CHECKED, *LATER = re.findall(r"```python.*?\n(.*?)```", GUIDE.partition("## Train")[2], re.DOTALL)
MODEL = NETWORK + CHECKED.replace("from network import Surrogate\n", "")
TRAINING = "".join(LATER[:2])
SAMPLE = ["epoch", "index", "surface_area", "surface_position", "surface_pressure", "u_inf"]


def at(text, word):
    assert word.replace("‸", "") in text
    return text.replace(word.replace("‸", ""), word, 1)


def test_the_readme(buffer):
    assert buffer.type(EXAMPLE + 'batch["‸').offered() == ["position", "pressure"]
    assert buffer.items()["pressure"]["detail"] == 'Float[Tensor, "batch 64 1"]'
    assert buffer.type(at(EXAMPLE, '(("‸position",)')).offered() == ["position", "pressure"]
    assert buffer.codes() == ["typedflow-rows"]
    assert buffer.hints()[2] == (
        "batch = MultiStagePipeline([right])",
        "position [batch 64 3]  pressure [batch 64 1]",
    )
    for word in (
        "‸right =",
        "‸source(",
        "‸>>",
        "‸PointSampling(",
        "‸expect",
        "‸batch =",
        "([‸car",
    ):
        assert '"position": Float[Tensor, "' in buffer.type(at(EXAMPLE, word)).hover(), word


@pytest.fixture
def guide(project):
    (project / "store").mkdir(exist_ok=True)
    (project / "store" / "config.yaml").write_text(CONFIG)
    (project / "model.py").write_text(MODEL)
    assert not (project / "schemas.py").exists()


@pytest.mark.usefixtures("guide")
def test_the_guides_model(open_file):
    buffer = open_file("model.py").type(at(MODEL, "pipeline ‸>> model"))
    assert '"surface_pressure_target": Float32[Tensor, "batch 1024 1"] Normalized()' in buffer.hover()
    assert buffer.problems() == []
    assert "surface_pressure_target [batch 1024 1]" in buffer.hints()[0][1]
    assert buffer.type(MODEL.replace("cases n 3", "cases n 2")).codes() == ["typedflow-shape"]


@pytest.mark.usefixtures("guide")
@pytest.mark.parametrize(
    ("word", "key", "detail"),
    [
        ('batch["‸surface_pressure_target"]', "surface_area", 'Float32[Tensor, "batch 1024 1"]'),
        ('model(batch)["‸', "surface_pressure", 'Float[Tensor, "cases n 1"]'),
        ('case["‸', "u_inf", 'Float32[Tensor, "1"]'),
        ('pipeline, case)["‸', "surface_pressure", 'Float32[Tensor, "surface 1"] Unit("m2/s2")'),
    ],
)
def test_the_guides_training(open_file, word, key, detail):
    buffer = open_file("train.py").type(at(TRAINING, word))
    assert buffer.items()[key]["detail"] == detail
    assert buffer.problems() == []


@pytest.mark.usefixtures("guide")
def test_the_code_follows_its_config(open_file, project):
    buffer = open_file("train.py").type(text := at(TRAINING, 'batch["‸surface_area"]'))
    assert '"batch 1024 1"' in buffer.hover()
    (project / "store" / "config.yaml").write_text(CONFIG.replace("points: 1024", "points: 512"))
    assert '"batch 512 1"' in buffer.type(text).hover()
    (project / "store" / "config.yaml").write_text(CONFIG + "no: such: key")
    assert buffer.type(text).hover() is None
    assert open_file("model.py").type(MODEL).problems()[0][::2] == (
        "config",
        "store/config.yaml: not verified: it has a fault, so its keys are not known",
    )


@pytest.mark.usefixtures("guide")
@pytest.mark.parametrize(
    ("record", "key", "detail"),
    [
        ("next(iter(Loader(windows, steps)))", "volume_u_target", '"batch 1 horizon=1 x y"] Delta()'),
        ("predict(print, steps, windows[0])", "volume_u", '"volume time=1 1"]'),
        ("rollout(print, steps, windows[0], 9)", "volume_u", '"volume time 1"]'),
        ("open_dataset(flow, targets=False)[0]", "volume_u", '"volume time 1"]'),
    ],
)
def test_a_grid_in_time(open_file, project, record, key, detail):
    (project / "flow.yaml").write_text(
        "data_specs: {position_dim: 2, volume_output_dims: {u: 1}}\n"
        "time: {target: delta}\ngrid: {domain: volume}"
    )
    text = (
        "from typedflow.aero import AeroConfig, AeroMultistagePipeline, open_dataset, predict, rollout\n"
        "from typedflow.loader import Loader\n"
        'flow = AeroConfig.load("flow.yaml")\n'
        "windows = open_dataset(flow)\n"
        "steps = AeroMultistagePipeline(flow)\n"
        f'{record}["‸"]'
    )
    assert open_file("flow.py").type(text).items()[key]["detail"] == f"Float32[Tensor, {detail}"


@pytest.mark.usefixtures("guide")
def test_generated_types_take_nothing_away(buffer):
    declared = MODEL.replace("(config)", "(config, batch=Inputs)")
    text = f'{declared}from typedflow.aero import predict\npredict(model, pipeline, {{}})["‸"]'
    assert buffer.type(text).offered() == ["surface_pressure"]


@pytest.mark.usefixtures("guide")
@pytest.mark.parametrize(
    ("config", "is_known"),
    [
        ('config = AeroConfig.load(Path(__file__).parent / "store" / "config.yaml")', True),
        ('FILE = Path("store") / "config.yaml"\nconfig = AeroConfig.load(path=FILE)', True),
        ("from model import config", True),
        (
            "import os\n"
            'config = AeroConfig.load(os.path.join(os.path.dirname(__file__), "store/config.yaml"))',
            True,
        ),
        (
            "class A:\n    def __init__(self) -> None:\n"
            '        self.kept = AeroConfig.load("store/config.yaml")\nconfig = A().kept',
            True,
        ),
        ("config = AeroConfig.load(input())", False),
        ('config = AeroConfig.load("store/config.yaml").model_copy(update={})', False),
        ("from model import config as first\nconfig = first.model_copy(update={})", False),
        (
            'config = AeroConfig.load("store/config.yaml")\nif input():\n    config = AeroConfig.load("b")',
            False,
        ),
    ],
)
def test_a_config_counts_only_where_it_is_certain(buffer, config, is_known):
    imports = "from pathlib import Path\nfrom typedflow.aero import AeroConfig, open_dataset\n"
    assert buffer.type(f'{imports}{config}\nopen_dataset(config)[0]["‸"]').offered() == SAMPLE * is_known


STEPS = """
from jaxtyping import Float32
from torch import Tensor
from typedflow import computed

open("ran", "w")
"""
HEIGHT = """
@computed
def height(surface_position: Float32[Tensor, "n 3"]) -> Float32[Tensor, "1"]: ...
"""


TALL = 'from typedflow.aero import *\nAeroMultistagePipeline(AeroConfig.load("tall.yaml"))([])["‸"]'


@pytest.fixture
def own_steps(project):
    (project / "pyproject.toml").write_text('[tool.typedflow]\nstages = ["steps"]\ncheck = ["tall.yaml"]')
    (project / "steps.py").write_text("from heights import height")
    (project / "heights.py").write_text(STEPS + HEIGHT)
    (project / "tall.yaml").write_text(config := CONFIG.replace("{stage: Center}", "{stage: height}"))
    yield config
    (project / "pyproject.toml").unlink()
    assert not (project / "ran").exists()


@pytest.mark.usefixtures("own_steps")
def test_a_projects_own_steps_count_without_being_imported(buffer, open_file, project):
    assert buffer.type(TALL).items()["height"]["detail"] == 'Float32[Tensor, "batch 1"]'
    (project / "heights.py").write_text(STEPS + HEIGHT.replace('"1"', '"2"'))
    assert buffer.type(TALL).items()["height"]["detail"] == 'Float32[Tensor, "batch 2"]'
    assert open_file("steps.py").type(STEPS + "@computed\ndef wide(‸").offered() == SAMPLE


def test_steps_that_cannot_be_read_are_no_finding_in_a_config(own_steps, open_file, project):
    config, misspelt = open_file("tall.yaml"), own_steps.replace("height", "hieght")
    assert config.type(misspelt).codes() == ["typedflow-config"]
    (project / "heights.py").write_text("def (")
    assert config.type(own_steps).codes() == []
    (project / "heights.py").write_text(STEPS + HEIGHT)
    assert config.type(misspelt).codes() == ["typedflow-config"]


def test_a_folder_inside_the_project_has_the_projects_steps(own_steps, project, mypy_cache, monkeypatch):
    monkeypatch.setenv("MYPY_CACHE_DIR", str(mypy_cache))
    (folder := project / "configs").mkdir()
    with language_server.typedflow(folder) as client:
        assert Buffer(client, folder / "tall.yaml").type(own_steps).codes() == []
