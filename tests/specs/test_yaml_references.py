"""References mean what they mean in OmegaConf, and so does a missing value."""

import json
import pickle

import pytest
import yaml
from pydantic import Field, PrivateAttr

from typedflow import ConfigError
from typedflow.specs import ModelDataSpecs
from typedflow.specs.base import ConfigModel
from typedflow.specs.yaml_file import read_mapping

omegaconf = pytest.importorskip("omegaconf")

AROUND = {
    "a": {"b": 1, "list": [7, {"x": "${..0}"}], "yes": True, "none": None, "small": 1e-5, "back": "${c.b}"},
    "c": "${a}",
    "d": "${c}",
    "name": "b",
    "kept": "\\${name}",
}
REFERENCES = r"""
    ${c.b}  ${d.list[1].x}  ${d.back}  ${a.${name}}  ${a[b]}  ${a.list.0}  ${.name}  ${c.list}  ${kept}
    x${a.yes}${a.none}${a.small}  {${name}}  ${name}}  $name}  ${name}${name}  \${a}  \\${name}
    \\\${name}  a\\b  \${a.${name}}  ${oc.env:SET}  ${oc.env:'SET'}  ${oc.env:SET,null}
    ${oc.env:UNSET,null}  ${oc.env:UNSET,NULL}  ${oc.env:UNSET,'null'}  x${oc.env:UNSET,null}
    ${oc.env:UNSET,''}  ${oc.env:UNSET,12}  ${oc.env:UNSET,010}  ${oc.env:UNSET,'a,b'}
    ${oc.env:UNSET,a\,b}  ${oc.env:UNSET,"it's"}  ${oc.env:UNSET,'a}b'}  ${oc.env:UNSET,"'a'"}
    ${oc.env:UNSET,C:\data}  ${oc.env:UNSET,${a.b}}  ${oc.env:UNSET,${a.none}}
    ${oc.env:UNSET,${oc.env:SET}/cars}  ${oc.env:UNSET,'${name}x'}
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("SET", "${name}")
    monkeypatch.delenv("UNSET", raising=False)

    def written(value):
        (tmp_path / "config.yaml").write_text(json.dumps({**AROUND, "value": value}))
        return read_mapping(tmp_path / "config.yaml")["value"]

    return written


def in_omegaconf(value):
    config = omegaconf.OmegaConf.create({**AROUND, "value": value})
    return omegaconf.OmegaConf.to_container(config, resolve=True)["value"]


@pytest.mark.parametrize("value", [*REFERENCES.split(), "${ name }", "${oc.env: UNSET , a b }"])
def test_a_reference_gives_what_omegaconf_gives(read, value):
    assert repr(read(value)) == repr(in_omegaconf(value))


@pytest.mark.parametrize(
    "value", ["${c.z}", "${name.b}", "${a.list[2]}", "${value.b}", "${a.${name}", "${oc.env:UNSET,${z}}"]
)
def test_what_omegaconf_refuses_is_refused(read, value):
    with pytest.raises(omegaconf.errors.OmegaConfBaseException):
        in_omegaconf(value)
    with pytest.raises(ConfigError, match="value: "):
        read(value)


def test_a_default_stays_as_it_is_written(read):
    assert (read("${oc.env:UNSET,1.10}"), in_omegaconf("${oc.env:UNSET,1.10}")) == ("1.10", "1.1")


class Cases(ConfigModel):
    cases: str = "*"
    held_out: tuple[str, ...] = ()


class Outer(ConfigModel):
    dataset: Cases


@pytest.mark.parametrize("form", ["file", "dict", "hydra"])
@pytest.mark.parametrize(
    ("dataset", "place"),
    [("???", "dataset"), ({"cases": "???"}, "dataset.cases"), ({"held_out": ["???"]}, "dataset.held_out.0")],
)
def test_a_missing_value_is_named(tmp_path, form, dataset, place):
    given = {"dataset": dataset}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(given))
    forms = {"file": tmp_path / "config.yaml", "dict": given, "hydra": omegaconf.OmegaConf.create(given)}
    with pytest.raises(ConfigError, match=f": {place}: a value is missing"):
        (Outer.load if form == "file" else Outer.model_validate)(forms[form])


def test_a_hydra_reference_that_leads_nowhere_is_named():
    with pytest.raises(ConfigError, match=r"dataset\.held_out\.0: .*'trainer\.case' not found"):
        Outer.model_validate(omegaconf.OmegaConf.create({"dataset": {"held_out": ["${trainer.case}"]}}))


def test_a_key_that_is_never_read_may_be_missing():
    given = {"position_dim": 3, "domains": {"surface": {}}, "use_physics_features": "???"}
    for each in given, omegaconf.OmegaConf.create(given):
        assert ModelDataSpecs.model_validate(each).position_dim == 3


class Grown(Cases):
    added: dict[str, int] = Field(default_factory=dict)
    _made: list[int] = PrivateAttr(default_factory=list)
    _kept: int = 3


def test_an_old_pickle_gets_the_defaults_of_later_fields():
    old = pickle.dumps(Cases(cases="car*")).replace(b"Cases", b"Grown")
    assert pickle.loads(old) == Grown(cases="car*")
