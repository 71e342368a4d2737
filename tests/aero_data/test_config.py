import pickle

import pytest
import yaml
from omegaconf import OmegaConf

from typedflow.aero import AeroConfig, DatasetStatistics
from typedflow.aero.config.counts import DomainCounts
from typedflow.schema.errors import ConfigError
from typedflow.specs.fields import SampleField

SPECS = {
    "position_dim": 3,
    "conditioning_dims": {"speed": 2},
    "domains": {
        "surface": {"output_dims": {"pressure": 1}, "feature_dim": {"surface_sdf": 1, "surface_normals": 3}},
        "volume": {"output_dims": {"velocity": 3}, "feature_dim": {"volume_sdf": 1}},
    },
}
WAKE = {"position_dim": 2, "domains": {"wake": {"output_dims": {"u": 2}}}}


def config(**keys):
    return AeroConfig.model_validate({"data_specs": SPECS, **keys})


@pytest.mark.parametrize(
    ("keys", "mode", "used", "fields"),
    [
        ({}, "points", "", "surface_position surface_pressure volume_position volume_velocity"),
        ({"num_volume_points": 4}, "points", "volume", "volume_position volume_velocity"),
        (
            {"num_surface_points": 4, "use_physics_features": True},
            "points",
            "surface",
            "surface_position surface_pressure surface_sdf surface_normals",
        ),
        (
            {"num_surface_points": 4, "num_supernodes": 4, "num_volume_queries": 2},
            "queries",
            "surface volume",
            "surface_position volume_position volume_velocity",
        ),
        (
            {"num_surface_points": 4, "sample_query_points": False},
            "queries",
            "surface",
            "surface_position surface_pressure",
        ),
        (
            {"num_volume_anchor_points": 4, "num_geometry_points": 4, "use_physics_features": True},
            "anchors",
            "volume",
            "surface_position volume_position volume_velocity volume_sdf",
        ),
    ],
)
def test_the_counts_decide_the_mode_and_the_fields(keys, mode, used, fields):
    found = config(**keys)
    assert (found.mode, found.used_domains) == (mode, tuple(used.split()))
    assert list(found.sample_fields()) == [*fields.split(), "speed"]


def test_fields_describe_themselves():
    fields = config(use_physics_features=True).sample_fields()
    assert fields["surface_sdf"] == SampleField("surface", 1, "feature", True)
    assert fields["volume_sdf"] == SampleField("volume", 1, "feature", False)
    assert fields["speed"] == SampleField(None, 2, "conditioning", False)


@pytest.mark.parametrize(
    ("written", "count"),
    [
        ("16384", 16384),
        ("16_384", 16384),
        (1e3, 1000),
        ("1e3", 1000),
        ("010", 10),
        (10**9, "all"),
        ("All", "all"),
    ],
)
def test_spellings_of_a_count(written, count):
    assert config(num_surface_points=written).num_surface_points == count


def test_queries_that_are_the_points():
    for queries in (0, 8):
        found = config(num_surface_points=8, num_surface_queries=queries, sample_query_points=False)
        assert found.counts("surface") == DomainCounts(8, 8, 0)


def test_a_domain_of_another_name():
    found = config(data_specs=WAKE, num_wake_points="8", num_wake_queries=10**9, num_surface_points=0)
    assert found.counts("wake") == DomainCounts(8, "all", 0)
    assert pickle.loads(pickle.dumps(found)) == found == AeroConfig.model_validate(found.model_dump())


def fields(**sources):
    return {"dataset": {"root": ".", "fields": sources}}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"normalise": True}, 'unknown key "normalise". Did you mean "normalize"?'),
        ({"num_surface_point": 1}, 'Did you mean "num_surface_points"?'),
        ({"data_specs": WAKE, "num_wake_querys": 1}, 'Did you mean "num_wake_queries"?'),
        ({"num_surface_points": -1}, "num_surface_points: expected a whole number"),
        ({"num_surface_points": True}, "num_surface_points: expected a whole number"),
        ({"num_surface_points": "16,384"}, 'got "16,384"'),
        ({"num_surface_points": 16.384}, "got 16.384"),
        ({"when_short": "repaet"}, 'Did you mean "repeat"?'),
        ({"normalize": None}, "normalize: expected true or false, got nothing."),
        ({"use_physics_features": "${trainer.use_physics_features}"}, "cannot resolve"),
        ({"num_surface_anchor_points": 1, "num_volume_points": 1}, "take the place of points and queries"),
        ({"num_surface_anchor_points": 1, "num_volume_queries": 1}, "take the place of points and queries"),
        ({"num_supernodes": 1, "num_volume_points": 4}, '"num_surface_points" (0)'),
        ({"num_supernodes": 5, "num_surface_points": 4}, '"num_surface_points" (4)'),
        ({"num_geometry_supernodes": 1, "num_volume_anchor_points": 1}, '"num_geometry_points" (0)'),
        ({"num_geometry_points": 4}, "anchor models only"),
        ({"data_specs": WAKE, "num_volume_points": 4}, 'the data spec has only "wake"'),
        ({"data_specs": WAKE, "num_geometry_points": 4, "num_wake_anchor_points": 1}, 'named "surface"'),
        (
            {"sample_query_points": False, "num_surface_points": 4, "num_surface_queries": 3},
            "the input points",
        ),
        ({"logscale": ["velocity"]}, 'logscale: "velocity" is no output'),
        ({"data_specs": "absent.yaml"}, "absent.yaml: cannot be read"),
        ({"dataset": {"cases": "*"}}, 'dataset: the key "root" is missing'),
        ({"dataset": {"root": ".", "cases": "../*"}}, 'does not lie below "root"'),
        ({"dataset": {"root": ".", "splits": {"test": [0.5]}}}, "in quotes"),
        (fields(surface_presure="p.npy"), 'Did you mean "surface_pressure"?'),
        (fields(surface_pressure={"file": "a.vtp", "at": "cells"}), 'Did you mean "cell"?'),
        (fields(volume_sdf={"file": "a.vtp", "derive": "normals"}), "gives width 3"),
        (fields(volume_sdf={"file": "a.vtp", "derive": "sdf", "array": "d"}), "Keep one"),
        (fields(volume_position={"file": "a.vtp", "derive": "normals"}), "only outputs and features"),
        (
            fields(
                volume_position={"file": "a.vtu", "at": "cell"}, volume_sdf={"file": "a.vtu", "at": "point"}
            ),
            'differ in "at"',
        ),
        ({"when_short": "REPEAT"}, 'Did you mean "repeat"?'),
        ({"dataset_statistics": {"p_mena": [1]}}, 'Did you mean "p_mean"?'),
        ({"dataset_statistics": {"p_std": [-1]}}, "negative"),
        ({"dataset_statistics": {"p_std": []}}, "got none"),
        ({"dataset_statistics": {"p_mean": [float("nan")]}}, "p_mean.0: expected a finite number"),
        ({"dataset_statistics": {"raw_pos_min": 1, "raw_pos_max": 0}}, "Swap them"),
    ],
)
def test_faults(keys, message):
    for build in (config, lambda **keys: AeroConfig(**{"data_specs": SPECS, **keys})):
        with pytest.raises(ConfigError) as raised:
            build(**keys)
        assert message in str(raised.value)


def test_a_changed_copy_is_checked():
    original = config(num_surface_points=4, dataset_statistics="later.yaml", kind="some.Class")
    copy = original.model_copy(update={"num_supernodes": 4})
    assert (copy.num_supernodes, copy.statistics_file) == (4, original.statistics_file)
    with pytest.raises(ConfigError, match="cannot be more"):
        original.model_copy(update={"num_supernodes": 5})


def test_paths_are_relative_to_the_file_and_statistics_may_come_later(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    folder = tmp_path / "mes données"
    (folder / "specs").mkdir(parents=True)
    (folder / "specs" / "car.yaml").write_text(yaml.safe_dump(SPECS))
    file = folder / "car.yaml"
    file.write_text("data_specs: specs\\car.yaml\ndataset_statistics: stats.yaml\ndataset: {root: ~/cases}")
    before = AeroConfig.load(file)
    assert (before.dataset_statistics, before.statistics_file) == (None, folder / "stats.yaml")
    assert before.dataset.root == tmp_path / "cases"
    (folder / "stats.yaml").write_text(
        "p_mean: [1e-5, '2']\np_std: [1, 0]\nraw_pos_min: -4\nraw_pos_max: [6]"
    )
    statistics = pickle.loads(pickle.dumps(AeroConfig.load(file))).dataset_statistics
    assert statistics.moments("p") == ((1e-5, 2.0), (1.0, 0.0))
    assert statistics.moments("p", logscale=True) is None
    assert statistics.position_bounds() == ((-4.0,), (6.0,))


def test_a_mapping_from_hydra():
    keys = {"data_specs": SPECS, "logscale": ["speed"], "dataset_statistics": {"p_mean": [1]}}
    keys |= {"dataset": {"root": ".", "splits": {"test": ["a"]}, "fields": {"speed": {"file": "s.npy"}}}}
    assert AeroConfig.model_validate(OmegaConf.create(keys)) == config(**keys)


def test_a_spec_given_in_place_of_a_config():
    with pytest.raises(ConfigError, match="this is a data spec"):
        AeroConfig.model_validate(SPECS)


def test_statistics_of_a_later_version_are_refused(tmp_path):
    (tmp_path / "stats.yaml").write_text("# typedflow statistics, version 3\np_mean: [0]")
    with pytest.raises(ConfigError, match="version 3"):
        DatasetStatistics.load(tmp_path / "stats.yaml")
