"""Normalizing that would give a model other values than its author expects is refused."""

import re

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from typedflow import ConfigError
from typedflow.aero import AeroConfig, AeroMultistagePipeline, measure, open_dataset, write_sphere_cases

pytestmark = pytest.mark.filterwarnings("error::typedflow.TypedflowWarning")
SPECS = {
    "position_dim": 3,
    "conditioning_dims": {"inflow": 3, "reynolds_number": 1},
    "kinds": {"inflow": "vector", "surface_friction": "vector"},
    "surface_output_dims": {"friction": 3},
}
ROTATION = {"stage": "RandomRotation", "axis": "z", "degrees": 180}
MIRROR = {"stage": "RandomMirror", "axis": "x"}


def cases(mean=(10, 0, 0), spread=(1, 0.1, 0.1)):
    rng = np.random.default_rng(0)
    return [
        {
            "surface_position": torch.tensor(rng.normal(size=(200, 3))).float(),
            "surface_friction": torch.tensor(rng.normal(mean, spread, (200, 3))).float(),
            "inflow": torch.tensor(rng.normal(size=3)).float(),
            "reynolds_number": torch.tensor([1e6 * (1 + at)]),
            "index": at,
        }
        for at in range(8)
    ]


def config_of(data=None, **keys):
    config = AeroConfig.model_validate({"data_specs": SPECS, "num_surface_points": "all", "seed": 0})
    statistics = measure(config, dataset=data or cases()).statistics
    return config.model_copy(update={"normalize": True, "dataset_statistics": statistics, **keys})


def targets(config, data, epochs=1):
    pipeline = AeroMultistagePipeline(config)
    batches = [pipeline([{**case, "epoch": epoch} for case in data]) for epoch in range(epochs)]
    return torch.cat([batch["surface_friction_target"] for batch in batches]).flatten(0, 1)


@pytest.mark.parametrize(
    ("mean", "spread", "steps"),
    [
        ((10, 0, 0), (1, 0.1, 0.1), [ROTATION]),
        ((10, 0, 0), (1, 0.1, 0.1), [{**ROTATION, "degrees": 10}]),
        ((10, 0, 0), (1, 0, 0), [{**ROTATION, "degrees": 90}]),
        ((10, 0, 0), (1, 1, 1), [MIRROR]),
        ((0, 0, 0), (1, 1, 0.01), [MIRROR, ROTATION, {**ROTATION, "axis": "x", "degrees": 30}]),
    ],
)
def test_a_turn_that_blows_a_channel_up_is_refused_with_the_rms_that_it_would_have(mean, spread, steps):
    data = cases(mean, spread)
    with pytest.raises(
        ConfigError, match=r'^"surface_friction" would be turned.*by_magnitude.*per_channel'
    ) as raised:
        AeroMultistagePipeline(config_of(data, augmentations=steps))
    said = float(re.search(r"about ([\d.]+)", str(raised.value))[1])
    found = targets(config_of(data, augmentations=steps, per_channel=["surface_friction"]), data, 60)
    assert found.square().mean(0).sqrt().max() == pytest.approx(said, rel=0.1)
    found = targets(config_of(data, augmentations=steps, by_magnitude=["surface_friction"]), data)
    assert found.square().sum(1).mean() == pytest.approx(1, rel=1e-4)


@pytest.mark.parametrize(
    "keys",
    [
        {"augmentations": [{**ROTATION, "axis": "x"}]},
        {"augmentations": [{**MIRROR, "axis": "y"}]},
        {"augmentations": [{**ROTATION, "degrees": 1}]},
        {"augmentations": [{**ROTATION, "kinds": {"surface_friction": "scalar"}}]},
    ],
)
def test_a_turn_that_does_not_is_let_through(keys):
    assert targets(config_of(**keys), cases(), 10).square().mean(0).sqrt().max() < 3


@pytest.mark.parametrize("step", [ROTATION, MIRROR])
def test_cases_far_from_the_origin_are_centred_before_they_are_turned(step):
    far = [{**case, "surface_position": case["surface_position"] + 100} for case in cases(spread=(9, 9, 9))]
    config = config_of(far, augmentations=[step])
    with pytest.raises(ConfigError, match=r"would move the cases by \d+ times their size.*Center"):
        AeroMultistagePipeline(config)
    kept = AeroMultistagePipeline(config.model_copy(update={"per_channel": ["surface_position"]}))
    assert kept(far)["surface_position"].abs().max() > 10_000
    centred = config.model_copy(update={"transforms": ["Center"]})
    centred = centred.model_copy(update={"dataset_statistics": measure(centred, dataset=far).statistics})
    assert AeroMultistagePipeline(centred)(far)["surface_position"].abs().max() < 1300


def test_by_magnitude_keeps_directions_and_is_undone():
    data, config = cases(), config_of(by_magnitude=["surface_friction"])
    raw = torch.cat([case["surface_friction"] for case in data])
    assert_close(targets(config, data), raw / raw.square().sum(1).mean().sqrt())
    pipeline = AeroMultistagePipeline(config)
    assert_close(pipeline.inverse(pipeline(data))["surface_friction"].flatten(0, 1), raw)


@pytest.mark.parametrize("other", ["logscale", "unnormalized", "per_channel"])
def test_a_key_is_normalized_in_one_way(other):
    with pytest.raises(ConfigError, match='"inflow" is under both'):
        config_of(by_magnitude=["inflow"], **{other: ["inflow"]})


@pytest.mark.parametrize("section", ["logscale", "by_magnitude"])
def test_a_way_of_normalizing_needs_normalize(section):
    AeroMultistagePipeline(config_of(**{section: ["inflow"]}))
    with pytest.raises(ConfigError, match=f'"{section}" does nothing without "normalize: true"'):
        AeroMultistagePipeline(config_of(normalize=False, **{section: ["inflow"]}))


def with_moments_under(name, **keys):
    channels = config_of().dataset_statistics.channels
    renamed = {key.replace("reynolds_number", name): values for key, values in channels.items()}
    return config_of(dataset_statistics=renamed, **keys)


@pytest.mark.parametrize("name", ["reynold_number", "Reynolds_Number", "reynoldsnumber", "reynolds_num"])
def test_moments_under_a_misspelt_key_are_refused(name):
    with pytest.raises(ConfigError, match=f'"reynolds_number" would stay raw.*It has some for "{name}"'):
        AeroMultistagePipeline(with_moments_under(name))
    raw = AeroMultistagePipeline(with_moments_under(name, unnormalized=["reynolds_number"]))
    assert raw(cases()[:1])["reynolds_number"].item() == 1e6


def test_a_file_of_ones_own_may_leave_a_key_raw():
    assert AeroMultistagePipeline(with_moments_under("mach_number"))(cases()[:1])["reynolds_number"] == 1e6


def test_measured_statistics_may_not():
    specs = {**SPECS, "conditioning_dims": {**SPECS["conditioning_dims"], "altitude": 1}}
    with pytest.raises(ConfigError, match=r'"altitude" would stay raw.*measured without that key'):
        AeroMultistagePipeline(config_of(data_specs=specs))
    AeroMultistagePipeline(config_of(data_specs=specs, unnormalized=["altitude"]))


def test_a_normalized_surface_sdf_beside_raw_distances_is_refused(tmp_path):
    folders = write_sphere_cases(tmp_path, 2, 10, 10)
    domains = {name: {"feature_dim": {f"{name}_sdf": 1}} for name in ("surface", "volume")}
    keys = {"num_surface_points": 4, "num_volume_points": 4, "use_physics_features": True}
    config = AeroConfig.model_validate(
        {"data_specs": {"position_dim": 3, "domains": domains}, "dataset": {"root": tmp_path}, **keys}
    )
    case = open_dataset(config)[0]
    config = config.model_copy(update={"dataset_statistics": measure(config).statistics})
    [mean], [std] = config.dataset_statistics.moments("volume_sdf")

    def made(config, sample=None):
        batch = AeroMultistagePipeline(config)([sample or open_dataset(config)[0]])
        return batch["surface_features"].unique().item()

    with pytest.raises(ConfigError, match=r'"surface_sdf" would be made as -.*"unnormalized"'):
        open_dataset(config)
    assert made(config.model_copy(update={"unnormalized": ["surface_sdf"]})) == 0
    assert made(config.model_copy(update={"normalize": True})) == pytest.approx(-mean / std)
    assert made(config.model_copy(update={"reuse_statistics": True})) == pytest.approx(-mean / std)
    # A data set of one's own may have normalized its other values.
    assert made(config, case) == pytest.approx(-mean / std)
    for folder in folders:
        np.save(folder / "surface_sdf.npy", np.zeros(10))
    assert made(config) == 0
