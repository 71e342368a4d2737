import numpy as np
import pytest

from tests.aero_data.cases import config_file, write_cases


def test_the_picture_is_the_same_before_the_statistics_exist(cli, tmp_path):
    write_cases(tmp_path / "cases")
    for name, keys in {"plain": {}, "early": {"normalize": True, "dataset_statistics": "stats.yaml"}}.items():
        file = config_file(tmp_path, num_surface_points=4, seed=0, **keys)
        assert cli("preview", file, "-o", tmp_path / f"{name}.png").code == 0
    assert (tmp_path / "early.png").read_bytes() == (tmp_path / "plain.png").read_bytes()


@pytest.mark.parametrize("key", ["surface_position", "surface_pressure"])
def test_nan_is_reported_and_not_left_out_of_the_picture(cli, tmp_path, key):
    values = write_cases(tmp_path / "cases")["run_2"][key]
    values[3] = np.nan
    np.save(tmp_path / "cases" / "run_2" / f"{key}.npy", values)
    done = cli("preview", config_file(tmp_path, num_surface_points=4), "-o", tmp_path / "batch.png")
    assert (done.code, (tmp_path / "batch.png").exists()) == (1, False)
    assert f'case "run_2", key "{key}": NaN in row 3' in done.err
