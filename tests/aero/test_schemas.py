import pickle
import shutil
from pathlib import Path
from typing import TypedDict, get_type_hints

import pytest
from torch import Tensor

from tests.aero.making import MODES, POINTS, SPECS, UPT, case, config_for, generated, settings
from typedflow import CheckError, TypeMismatchException, debug, source
from typedflow.aero import AeroConfig, AeroMultistagePipeline
from typedflow.core.translate.to_schema import schema_of
from typedflow.specs import ModelDataSpecs, sample_type

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize("physics", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_the_generated_types_are_true_of_the_values(mode, physics, tmp_path, monkeypatch):
    values = settings(MODES[mode], use_physics_features=physics)
    module = generated(tmp_path, values, monkeypatch)
    pipeline = AeroMultistagePipeline(AeroConfig.model_validate(values), module.Sample, module.Batch)
    record, stages = case(), pipeline.sample_processors
    filled = int(physics)
    drawn = filled + len(pipeline._plan.sampling())
    with debug():
        assert pipeline.expect(module.Batch)([record, record]).keys() == module.Batch.__annotations__.keys()
        for phase, declared in [
            (stages[:filled], module.AfterDefaults),
            (stages[filled:drawn], module.AfterSampling),
            (stages[drawn:], module.AfterTargets),
        ]:
            for stage in phase:
                record = stage(record)
            source(declared)(record)
    assert not pipeline.unverified_edges()


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ({}, {"num_surface_points": 13}),
        ({}, {"num_surface_points": "all"}),
        ({}, {"use_physics_features": True}),
        ({"use_physics_features": True}, {}),
        ({}, UPT),
        ({}, {"data_specs": {**SPECS, "position_dim": 2}}),
    ],
)
def test_types_of_another_config_are_refused_at_build(then, now, tmp_path, monkeypatch):
    module = generated(tmp_path, settings(POINTS | then), monkeypatch)
    AeroMultistagePipeline(config_for(POINTS | then), module.Sample, module.Batch)
    with pytest.raises(TypeMismatchException, match="run `typedflow generate` again"):
        AeroMultistagePipeline(config_for(POINTS | now), module.Sample, module.Batch)


def test_a_vague_sample_type_does_not_weaken_the_entry_check():
    vague = TypedDict("Vague", dict.fromkeys(["surface_position", "surface_pressure", "design"], Tensor))
    pipeline = AeroMultistagePipeline(config_for({"num_surface_points": 4}), vague)
    pipeline([case()])
    with pytest.raises(CheckError, match="shape"):
        pipeline([{**case(), "surface_pressure": case()["surface_normals"]}])


def test_check_fails_only_when_the_module_is_stale(cli, tmp_path, monkeypatch):
    config, module = tmp_path / "config.yaml", tmp_path / "made_schemas.py"
    generated(tmp_path, settings(POINTS), monkeypatch)
    module.write_bytes(module.read_text().replace('"surface 3"', "'surface 3'").replace("\n", "\r\n").encode())
    assert cli("generate", config, "-o", module, "--check").code == 0
    config.write_text(config.read_text().replace("num_volume_points: 20", "num_volume_points: 21"))
    stale = cli("generate", config, "-o", module, "--check")
    assert (stale.code, "21" in module.read_text()) == (1, False)
    assert 'stale in "AfterSampling", "AfterTargets", "Batch"' in stale.err
    assert cli("generate", config, "-o", module).code == cli("generate", config, "-o", module, "--check").code == 0
    assert cli("generate", config, "-o", tmp_path / "absent.py", "--check").code == 1


def test_a_file_that_was_not_generated_is_not_overwritten(cli, tmp_path, monkeypatch):
    generated(tmp_path, settings(POINTS), monkeypatch)
    (tmp_path / "train.py").write_text("my_work = 1\n")
    assert cli("generate", tmp_path / "config.yaml", "-o", tmp_path / "train.py").code == 1
    assert (tmp_path / "train.py").read_text() == "my_work = 1\n"


def test_a_data_spec_gives_the_same_sample_as_the_run_time(tmp_path, monkeypatch):
    derived = pickle.loads(pickle.dumps(sample_type(ModelDataSpecs.model_validate(SPECS))))
    assert schema_of(generated(tmp_path, SPECS, monkeypatch).Sample) == schema_of(derived)


@pytest.mark.parametrize("name", ["class", "int", "Tensor", "__x", 'a"b', "a\nimport os", "a\\", "ﬁ", "𝜌", "p (Pa)", "batch", "_"])
def test_names_stay_text(name, tmp_path, monkeypatch):
    specs = {"position_dim": 3, "conditioning_dims": {name: 2}, "domains": {name: {"output_dims": {name: 1}}}}
    values = {"data_specs": specs, f"num_{name}_points": 4}
    folder = tmp_path / 'it\'s "here"'
    folder.mkdir()
    module = generated(folder, values, monkeypatch)
    assert get_type_hints(module.Batch).keys() == {f"{name}_position", f"{name}_{name}_target", name}
    AeroMultistagePipeline(AeroConfig.model_validate(values), module.Sample, module.Batch)


def test_a_module_of_version_1_is_still_accepted(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.syspath_prepend(tmp_path)
    from version_1_schemas import Batch, Sample

    pipeline = AeroMultistagePipeline(AeroConfig.load(tmp_path / "version_1.yaml"), Sample, Batch)
    assert pipeline([case()]).keys() == Batch.__annotations__.keys()
