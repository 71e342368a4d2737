"""`typedflow schema`: it takes what the loader takes, and no misspelt key."""

import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from tests.cli.faulty_configs import BASE, FAULTS, FLAT, marked_place
from tests.conftest import ROOT
from typedflow.aero.config.json_schema import config_schema
from typedflow.aero.config.pipeline import config_or_spec, read_document
from typedflow.specs.yaml_values import parse_document

STEPS = """\
from typing import Literal
from typedflow import KeyStage, computed
from typedflow.effects import Copies

class Twin(KeyStage[Copies[Literal["pairs"]]]):
    '''Copies keys.

    Args:
        pairs: From old keys
            to new ones.
    '''
    def __init__(self, pairs: dict[str, str], times: "int" = 1, odd: complex = 1j):
        self.pairs = pairs
    def __call__(self, sample):
        return sample

@computed
def double(speed: float) -> float:
    return 2 * speed
"""


@pytest.fixture(scope="module")
def validator():
    Draft202012Validator.check_schema(config_schema())
    return Draft202012Validator(config_schema())


def test_every_config_of_the_examples_and_the_manual(validator):
    texts = [each.read_text() for each in (ROOT / "examples").rglob("*.yaml")]
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        texts += re.findall(r"^```yaml[^\n]*\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    documents = [each for each in map(parse_document, texts) if {"data_specs", "position_dim"} & each.keys()]
    assert len(documents) > 12
    for document in documents:
        # Only the manual's own steps may be unknown.
        names = re.findall(r'"stage": "(\w+)"', json.dumps(document))
        own = [type(name, (), {}) for name in names if f'"{name}"' not in json.dumps(validator.schema)]
        Draft202012Validator(config_schema(own)).validate(document)


@pytest.mark.parametrize(
    "text",
    [
        FLAT + "kind: other.Spec\nuse_physics_features: true\nunits: {surface_p: 1}\nconditioning_dims:",
        "data_specs: {position_dim: '3', domains: {wall: {output_dims: }}}\nnum_wall_points: ALL\nkind: a.B",
        BASE + "logscale: speed\nunnormalized:\nnormalize: 'no'\nnum_volume_points: 1e3\nnum_supernodes:",
        BASE + "seed: ${num_surface_points}\nwhen_short: ${oc.env:NO_SUCH_NAME,all}",
        BASE + "transforms: Center\naugmentations: {stage: RandomRotation, axis: z, degrees: '5', name: a}",
        BASE + "transforms: [Center, {stage: Nondimensionalize, items: surface_area, by: speed}]",
        BASE + "augmentations: [{stage: RandomTranslation, distance: [1, 2, 3], kinds: {speed: scalar}}]",
        BASE + "time: {noise: {volume_velocity: 1e-2}}\ngraph: {domain: volume, edges: {radius: 0.1}}",
        BASE + "time: {noise: 0.1}\ngraph: {domain: surface, edges: mesh}\ngrid: {domain: volume, axes: r z}",
        BASE + "dataset: {root: a, fields: {speed: {file: a.npy, axes: [case], time: last}}}",
        BASE + "dataset_statistics: {raw_pos_min: 0, speed_mean: [1], _zero: 0, unused: , kind: a.B}",
        BASE + "dataset_statistics: later.yaml\ndataset: {root: a, fields: {speed: a.npy}, splits: }",
        BASE + "dataset: {root: a, files: '*.vtp', fields: {speed: , surface_area: {block: 0, columns: 1}}}",
        BASE + "dataset: {root: a, splits: {a: run_1, b: [x], c: {file: a.txt}, d: {fraction: 0.1}}}",
    ],
)
def test_the_shorthands_of_the_loader(validator, text):
    config_or_spec(read_document(Path("car.yaml"), text), Path("car.yaml"))
    validator.validate(parse_document(text))


@pytest.mark.parametrize(
    "text",
    [
        *(
            marked_place(FAULTS[name][0])[0]
            for name in ("setting", "count", "nested setting", "missing setting", "value", "choice", "width")
        ),
        *(
            marked_place(FAULTS[name][0])[0]
            for name in ("step", "lone step", "no stage", "argument", "missing argument", "argument's choice")
        ),
        FLAT + "untis: {}",
        "position_dim: 3",
        BASE + "time: {target: detla}",
        BASE + "graph: {domain: volume, edges: {nearst: 3}}",
        BASE + "grid: {layout: channels_last}",
        BASE + "transforms: [RandomMirror]",
        BASE + "dataset_statistics: {speed_maen: 1}",
        BASE + "dataset: {root: a, splits: {test: {fration: 0.1}}}",
        BASE + "dataset: {root: a, fields: {speed: {fiel: a}}}",
    ],
)
def test_mistakes_do_not_validate(validator, text):
    assert not validator.is_valid(parse_document(text))


def test_every_setting_is_described():
    models = config_schema()["$defs"].values()
    settings = [(key, each) for model in models for key, each in model.get("properties", {}).items() if each]
    assert len(settings) > 50
    assert [key for key, each in settings if not each.get("description")] == []


def test_the_command_has_the_users_steps_and_replaces_only_its_own_file(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my_steps.py").write_text(STEPS)
    config = parse_document(BASE + "transforms: [double, {stage: Twin, pairs: {speed: u}, times: 2}]")
    assert not Draft202012Validator(json.loads(cli("schema").out)).is_valid(config)
    for _ in range(2):
        assert cli("schema", "--stages", "my_steps", "-o", "out/schema.json").code == 0
    text = Path("out/schema.json").read_text()
    assert "From old keys to new ones." in text
    assert Draft202012Validator(json.loads(text)).is_valid(config)
    config["transforms"][1]["times"] = "twice"
    assert not Draft202012Validator(json.loads(text)).is_valid(config)
    assert cli("schema", "-o", "my_steps.py").code == 1
    assert Path("my_steps.py").read_text() == STEPS
