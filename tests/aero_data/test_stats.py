from functools import reduce

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.aero_data.cases import SPECS, config_file, contents, write_cases
from tests.aero_data.test_examples import CONFIGS
from typedflow.aero import AeroConfig, DatasetStatistics, open_dataset
from typedflow.data.statistics.moments import Moments

ROWS = arrays(
    np.float32,
    st.tuples(st.integers(1, 40), st.integers(1, 3)),
    elements=st.floats(width=32, allow_nan=False, allow_infinity=False),
)


def logarithm(values):
    return np.sign(values) * np.log1p(np.abs(values))


def merged_in_any_way(data, rows, logscale=False):
    cuts = sorted(data.draw(st.sets(st.integers(1, len(rows)))))
    parts = [Moments.of(part, logscale) for part in np.split(rows, cuts) if len(part)]
    while len(parts) > 1:
        first, second = (parts.pop(data.draw(st.integers(0, len(parts) - 1))) for _ in range(2))
        parts.append(first.merged(second))
    return parts[0]


@given(st.data(), ROWS, st.booleans())
def test_any_sharding_agrees_with_two_passes(data, rows, logscale):
    moments = merged_in_any_way(data, rows, logscale)
    exact = logarithm(rows.astype(float)) if logscale else rows.astype(float)
    tolerance = 1e-13 * np.abs(exact).max(axis=0)
    assert moments.count == len(rows)
    assert (np.abs(moments.mean - exact.mean(axis=0)) <= tolerance).all()
    assert (np.abs(moments.std - exact.std(axis=0)) <= tolerance).all()
    np.testing.assert_allclose(
        [moments.low, moments.high], [exact.min(axis=0), exact.max(axis=0)], rtol=1e-15
    )


@given(st.data(), ROWS, st.booleans())
def test_a_constant_channel_has_no_deviation_at_all(data, rows, logscale):
    rows[:, 0] = rows[0, 0]
    moments = merged_in_any_way(data, rows, logscale)
    assert (moments.std[0], moments.constant_channels[0]) == (0, 0)


def test_small_changes_of_a_large_pressure_in_uneven_shards(tmp_path, cli):
    pressure = np.tile(np.float32([101324.5, 101325.5]), 500)
    shards = np.split(pressure, [1, 4, 333, 990])
    assert reduce(Moments.merged, (Moments.of(shard[:, None]) for shard in shards)).std == pytest.approx(
        0.5, abs=1e-10
    )
    for number, shard in enumerate(shards):
        write_cases(tmp_path / "cases", [str(number)], {"surface_position": (len(shard), 3)})
        np.save(tmp_path / "cases" / str(number) / "surface_pressure.npy", shard)
    assert cli("stats", config_file(tmp_path, num_surface_points=1), "-o", tmp_path / "stats.yaml").code == 0
    mean, std = DatasetStatistics.load(tmp_path / "stats.yaml").moments("surface_pressure")
    assert (*mean, *std) == pytest.approx((101325, 0.5), abs=1e-10)


def test_the_file_has_noethers_keys_for_the_training_split_only(tmp_path, cli):
    shapes = {"surface_position": (6, 3), "surface_pressure": (6,), "speed": (2,)}
    shapes |= {"volume_position": (70_000, 3), "volume_velocity": (70_000, 3), "volume_sdf": (70_000,)}
    cases = write_cases(tmp_path / "cases", shapes=shapes)
    del cases["run_2"]
    (tmp_path / "cases" / "run_2" / "surface_pressure.npy").write_text("never read")
    specs = {**SPECS, "conditioning_dims": {"speed": 2}}
    file = config_file(
        tmp_path, {"splits": {"test": "run_2"}}, data_specs=specs, dataset_statistics="stats.yaml"
    )
    for _ in range(2):
        assert cli("stats", file, "-o", tmp_path / "stats.yaml").code == 0
    positions = np.concatenate([case[key] for case in cases.values() for key in case if "position" in key])
    expected = {"raw_pos_min": positions.min(axis=0), "raw_pos_max": positions.max(axis=0)}
    for key, width in {"surface_pressure": 1, "volume_velocity": 3, "volume_sdf": 1, "speed": 2}.items():
        rows = np.concatenate([case[key].reshape(-1, width) for case in cases.values()]).astype(float)
        for stem, values in ((key, rows), (f"{key}_logscale", logarithm(rows))):
            expected |= {f"{stem}_mean": values.mean(axis=0), f"{stem}_std": values.std(axis=0)}
    found = yaml.safe_load((tmp_path / "stats.yaml").read_text())
    assert list(found) == ["position_scaling", *expected, "measured"]
    for key, values in expected.items():
        assert found[key] == pytest.approx(values.tolist(), abs=1e-12)


@pytest.mark.parametrize(
    ("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e300, "too large for float32")]
)
def test_a_value_that_is_no_number_is_reported_with_case_key_and_row(tmp_path, cli, value, word):
    write_cases(tmp_path / "cases", shapes={"volume_position": (70_000, 3), "volume_velocity": (70_000, 3)})
    velocity = np.zeros((70_000, 3))
    velocity[69_999, 1] = value
    np.save(tmp_path / "cases" / "run_2" / "volume_velocity.npy", velocity)
    done = cli("stats", config_file(tmp_path, num_volume_points=1), "-o", tmp_path / "stats.yaml")
    assert done.code == 1
    assert all(
        part in done.err for part in ('case "run_2", key "volume_velocity"', word, "row 69999, column 1")
    )
    assert not (tmp_path / "stats.yaml").exists()


def test_a_field_that_only_some_cases_have_is_remarked_on(tmp_path, cli):
    write_cases(tmp_path / "cases")
    np.save(tmp_path / "cases" / "run_2" / "volume_sdf.npy", np.arange(9))
    assert (
        'Only 1 of the cases have "volume_sdf"'
        in cli("stats", config_file(tmp_path), "-o", tmp_path / "s.yaml").out
    )


def test_another_file_is_never_overwritten(tmp_path, cli):
    write_cases(tmp_path / "cases")
    file = config_file(tmp_path)
    before = contents(tmp_path)
    done = cli("stats", file, "-o", file)
    assert (done.code, "would be lost" in done.err, contents(tmp_path)) == (1, True, before)


def test_the_real_airfoil_is_constant_in_z(shared_data, tmp_path, cli):
    done = cli("stats", CONFIGS / "naca0012_points.yaml", "-o", tmp_path / "stats.yaml")
    assert "Channel 2 of the positions is constant" in done.out
    assert 'Channel 2 of "volume_velocity" is constant' in done.out
    statistics = DatasetStatistics.load(tmp_path / "stats.yaml")
    training = open_dataset(AeroConfig.load(CONFIGS / "naca0012_points.yaml"), "train")
    velocity = np.concatenate([sample["volume_velocity"] for sample in training]).astype(float)
    np.testing.assert_allclose(
        statistics.moments("volume_velocity"), [velocity.mean(0), velocity.std(0)], rtol=1e-11
    )
    assert statistics.moments("volume_sdf")[0][0] > 0
