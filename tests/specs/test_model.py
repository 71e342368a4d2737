import pickle

import pytest
from omegaconf import OmegaConf

from typedflow.schema.errors import ConfigError
from typedflow.specs import DomainSpec, ModelDataSpecs

NESTED = """
position_dim: 3
conditioning_dims: {}
use_physics_features: ${trainer.use_physics_features}
domains:
  surface: {output_dims: {pressure: 1, wall_shear_stress: 3}, feature_dim: {surface_sdf: 1}}
  volume: {output_dims: {velocity: 3}}
"""
FLAT = """
kind: some.Class
position_dim: "3"
conditioning_dims:
use_physics_features: ${trainer.use_physics_features}
volume_output_dims: {velocity: 3.0}
volume_feature_dim: null
surface_output_dims: {pressure: 1, wall_shear_stress: 3}
surface_feature_dim: {surface_sdf: 1}
"""
VALID = {"position_dim": 3, "domains": {"surface": {"output_dims": {"pressure": 1}}}}


def test_both_forms_give_one_spec(tmp_path):
    (tmp_path / "nested.yaml").write_text(NESTED)
    (tmp_path / "flat.yaml").write_text(FLAT)
    specs = ModelDataSpecs.load(tmp_path / "flat.yaml")
    assert specs == ModelDataSpecs.load(str(tmp_path / "nested.yaml"))
    assert list(specs.domains) == ["surface", "volume"]
    assert specs.position_key("volume") == "volume_position"
    assert list(specs.outputs("surface").items()) == [
        ("surface_pressure", 1),
        ("surface_wall_shear_stress", 3),
    ]
    assert (specs.features("surface"), specs.features("volume")) == ({"surface_sdf": 1}, {})


def test_a_mapping_from_hydra(tmp_path):
    (tmp_path / "nested.yaml").write_text(NESTED)
    assert ModelDataSpecs.model_validate(OmegaConf.create(FLAT)) == ModelDataSpecs.load(
        tmp_path / "nested.yaml"
    )
    with pytest.raises(ConfigError, match="nowhere"):
        ModelDataSpecs.model_validate(OmegaConf.create({**VALID, "position_dim": "${nowhere}"}))


def test_a_spec_is_frozen_and_survives_pickling_and_dumping():
    specs = ModelDataSpecs(position_dim=2, domains={"near wake": DomainSpec(output_dims={"u": 2})})
    assert pickle.loads(pickle.dumps(specs)) == specs == ModelDataSpecs.model_validate(specs.model_dump())
    with pytest.raises(ValueError, match="frozen"):
        specs.position_dim = 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"position_dims": 3}, 'unknown key "position_dims". Did you mean "position_dim"?'),
        ({"position_dim": 0}, "position_dim: expected greater than 0, got 0."),
        ({"position_dim": True}, "position_dim: expected a whole number, got true."),
        ({"position_dim": 2.5}, "position_dim: expected a whole number, got 2.5."),
        ({"position_dim": "${a}"}, 'position_dim: cannot resolve "${a}"'),
        ({"domains": {}}, '"domains" is empty'),
        ({"domains": {"a": 3}}, "domains.a: expected `key: value` entries, got 3."),
        ({"domains": {"a": {"feature_dims": {}}}}, 'domains.a: unknown key "feature_dims". Did you mean'),
        ({"domains": {"a": {"output_dims": {"p": "one"}}}}, "domains.a.output_dims.p: expected a whole"),
        ({"surface_output_dims": {"p": 1}}, 'cannot stand beside "domains"'),
        ({"domains": {"a": {"output_dims": {"position": 3}}}}, '"a_position" would be both'),
        ({"domains": {"a": {"output_dims": {"b_c": 1}}, "a_b": {"output_dims": {"c": 1}}}}, '"a_b_c" would'),
        ({"domains": {"a": {"feature_dim": {"n": 1}}, "b": {"feature_dim": {"n": 1}}}}, '"n" would be both'),
        ({"conditioning_dims": {"index": 1}}, '"index" would be both'),
        ({"conditioning_dims": {"epoch": 1}}, '"epoch" would be both'),
    ],
)
def test_faults_read_alike_from_a_mapping_and_from_the_constructor(change, message):
    for build in (ModelDataSpecs.model_validate, lambda mapping: ModelDataSpecs(**mapping)):
        assert build(VALID).position_dim == 3
        with pytest.raises(ConfigError) as raised:
            build({**VALID, **change})
        assert message in str(raised.value)


def test_a_fault_in_a_file_names_the_file(tmp_path):
    (tmp_path / "specs.yaml").write_text("surface_output_dims: {p: 1}")
    with pytest.raises(ConfigError, match=r'specs\.yaml: the key "position_dim" is missing'):
        ModelDataSpecs.load(tmp_path / "specs.yaml")


def test_an_unknown_domain():
    with pytest.raises(ConfigError, match='Did you mean "surface"'):
        ModelDataSpecs.model_validate(VALID).outputs("surfce")
