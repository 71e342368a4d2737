"""`stats` refuses a case on another scale than the rest, and no honest spread of cases."""

import numpy as np
import pytest

from typedflow import DataError
from typedflow.aero import AeroConfig, measure

SPECS = {
    "position_dim": 3,
    "conditioning_dims": {"speed": 1},
    "surface_output_dims": {"pressure": 1},
    "volume_output_dims": {"velocity": 3},
}


def cases(count=8):
    rng = np.random.default_rng(0)
    widths = {"surface_position": 3, "surface_pressure": 1, "volume_position": 3, "volume_velocity": 3}
    return [
        {
            "speed": rng.uniform(20, 40, 1),
            **{key: rng.normal(size=(40, each)) for key, each in widths.items()},
        }
        for _ in range(count)
    ]


def changed(key, change, which=(2,), count=8):
    return [{**case, key: change(case[key])} if at in which else case for at, case in enumerate(cases(count))]


def measured(dataset, **keys):
    return measure(AeroConfig.model_validate({"data_specs": SPECS, **keys}), dataset=dataset).cases


@pytest.mark.parametrize(("count", "which"), [(8, (2,)), (8, (1, 2, 5)), (300, (2,))])
@pytest.mark.parametrize(
    ("key", "change", "words"),
    [
        ("surface_position", lambda x: x * 1000, "as large as"),
        ("volume_position", lambda x: x * 100, "as large as"),
        ("surface_position", lambda x: x / 1000, "as small as"),
        ("surface_position", lambda x: x + 5000, "as far out as"),
        ("surface_pressure", lambda p: p + 101325, "would set the scale of all"),
        ("volume_velocity", lambda u: u * 1000, "would set the scale of all"),
        ("speed", lambda u: u * 1000, "would set the scale of all"),
    ],
)
def test_the_odd_cases_are_named(count, which, key, change, words):
    dataset, names = changed(key, change, which, count), ", ".join(f'"{at}"' for at in which)
    with pytest.raises(DataError, match=f'^"{key}" of {names} is .*{words}.*dataset.exclude.*uneven_scales'):
        measured(dataset)


@pytest.mark.parametrize("key", ["surface_position", "surface_pressure"])
@pytest.mark.parametrize("section", ["uneven_scales", "unnormalized"])
def test_a_real_difference_is_declared(key, section):
    dataset = changed(key, lambda values: values * 1000, count=3)
    with pytest.raises(DataError, match=key):
        measured(dataset)
    assert measured(dataset, **{section: [key]}) == 3


def test_scales_are_judged_as_the_model_gets_them():
    assert measured(changed("surface_pressure", lambda p: p * 1000), logscale=["surface_pressure"]) == 8
    far = [
        {**case, "volume_position": case["surface_position"]}
        for case in changed("surface_position", lambda x: x + 5000)
    ]
    assert measured(far, transforms=["Center"]) == 8


@pytest.mark.parametrize("key", ["surface_pressure", "volume_position", "speed"])
def test_a_sweep_over_decades_is_no_mistake(key):
    dataset = [{**case, key: case[key] * 4**at} for at, case in enumerate(cases())]
    assert measured(dataset) == 8


@pytest.mark.parametrize("speeds", [(5, 10, 60), (1, 2, 5, 10, 50)])
def test_nor_is_the_pressure_at_a_few_speeds(speeds):
    [case] = cases(1)
    dataset = [{**case, "surface_pressure": case["surface_pressure"] * each**2} for each in speeds]
    assert measured(dataset) == len(speeds)


def test_nor_is_a_case_at_rest_or_a_flag_that_one_case_has():
    assert measured(changed("volume_velocity", lambda u: u * 0)) == 8
    assert measured([{**case, "speed": [float(at == 2)]} for at, case in enumerate(cases())]) == 8


def test_operating_points_in_clusters_pass_and_hide_no_other_unit():
    def at(*speeds):
        return [{**case, "speed": [speed]} for case, speed in zip(cases(), speeds, strict=True)]

    assert measured(at(29.9, 30, 30.1, 30.05, 29.95, 40, 40.1, 39.9)) == 8
    with pytest.raises(DataError, match='"speed" of "7"'):
        measured(at(30, 30, 30, 30, 30, 40, 50, 40000))
    bars = [{**case, "surface_pressure": case["surface_pressure"] + 1e5} for case in cases()]
    assert measured([{**bars[0], "surface_pressure": bars[0]["surface_pressure"] + 1e5}, *bars[1:]]) == 8
    with pytest.raises(DataError, match='"surface_pressure" of "0"'):
        measured([cases()[0], *bars[1:]])


def test_a_surface_far_larger_than_its_volume_is_refused_and_a_far_field_is_not():
    assert measured(changed("volume_position", lambda x: x * 1000, range(8))) == 8
    dataset = changed("surface_position", lambda x: x * 1000, range(8))
    with pytest.raises(DataError, match="times as large as the volume"):
        measured(dataset)
    assert measured(dataset, uneven_scales=["surface_position"]) == 8
