"""Steps that differ by little: from each other in length, or by less than rounding or noise."""

import numpy as np
import pytest

from tests.aero_data.trajectories import LINE, U, config_for, wave, write
from typedflow import DataError, TypedflowWarning
from typedflow.aero import AeroMultistagePipeline, convert, measure, open_dataset

DELTA = {"target": "delta"}
STEPS = np.arange(50)[:, None, None]


def pressure(phases):
    return 101325 + 50 * np.sin(np.float64(6 * LINE) + phases + np.arange(2))


def test_deltas_that_float32_would_lose_are_refused(tmp_path):
    write(root := tmp_path / "data", {"a": (u := pressure(1e-4 * STEPS))})
    config = config_for(root, DELTA)
    assert "its deltas change" in str(convert(config, tmp_path / "store").failed["a"])
    for read in lambda: open_dataset(config)[3], lambda: measure(config):
        with pytest.raises(DataError, match=r'its deltas change by .* "offset"'):
            read()
    assert open_dataset(config_for(root))[3][U].shape == (len(LINE), 2, 2)
    gauge = {U: {"array": "u", "axes": "time row channel", "offset": -101325}}
    window = open_dataset(config_for(root, DELTA, fields=gauge))[3][U]
    np.testing.assert_allclose(window[:, 1] - window[:, 0], u[4] - u[3], atol=1e-5)


@pytest.mark.parametrize(("phases", "stride"), [(0.5**STEPS, 1), (1e-3 * STEPS, 30)])
def test_a_run_that_settles_or_a_long_stride_loses_nothing(tmp_path, phases, stride):
    write(tmp_path, {"a": (u := pressure(phases))})
    config = config_for(tmp_path, DELTA | {"stride": stride})
    np.testing.assert_array_equal(open_dataset(config)[15][U][:, 0], np.float32(u[15]))
    spread = measure(config).statistics.channels[f"{U}_delta_std"]
    assert spread == pytest.approx((u[stride:] - u[:-stride]).std((0, 1)), rel=1e-2)


def test_noise_that_drowns_the_deltas_gets_a_warning(tmp_path, recwarn):
    write(tmp_path, {"a": np.float32(pressure(1e-3 * STEPS) - 101325)})
    scaled = {"normalize": True, "dataset_statistics": measure(config_for(tmp_path)).statistics}
    for time in DELTA | {"noise": 0.001}, {"noise": 0.1}:
        AeroMultistagePipeline(config_for(tmp_path, time, **scaled))
    assert not recwarn
    with pytest.warns(TypedflowWarning, match=r'noise on "volume_u" is 1\d\d times the spread of its deltas'):
        AeroMultistagePipeline(config_for(tmp_path, DELTA | {"noise": 0.1}, **scaled))


def test_the_deltas_of_a_channel_that_never_changes_are_scaled_as_its_states(tmp_path):
    u = wave(0)
    u[..., 1] = 2e5 * LINE[:, 0]
    write(tmp_path, {"a": u})
    scaled = {"normalize": True, "dataset_statistics": measure(config_for(tmp_path)).statistics}
    config = config_for(tmp_path, DELTA | {"noise": 0.01}, seed=0, **scaled)
    spreads = AeroMultistagePipeline(config)([*open_dataset(config)])[f"{U}_target"].std((0, 1, 2))
    assert spreads.tolist() == pytest.approx([1, 0.01], rel=0.15)


def test_the_case_whose_steps_differ_from_most_is_blamed_also_if_it_is_the_first(tmp_path):
    write(tmp_path, dict.fromkeys("abc", wave(0)), t=lambda name, u: np.arange(len(u)) * (1 + (name == "a")))
    with pytest.raises(DataError, match='case "a": its time step is 2, but that of "c" is 1'):
        open_dataset(config_for(tmp_path))
