"""What an audit finds, and what it leaves alone, in trajectories, grids and graphs."""

import json
import re

import numpy as np
import pytest
import pyvista as pv

from tests.aero_data.test_axes import config_of
from tests.aero_data.trajectories import LINE, ROWS, U, config_for, real_config, wave, write
from typedflow.aero import audit
from typedflow.data import windows

SOUND = {f"run_{seed}": wave(seed, 20) for seed in range(8)}
STEPS = np.arange(20)[:, None, None]


def verdicts(config):
    return [(each.case, each.key, each.kind, each.step) for each in audit(config).findings]


def replaced(u, steps, values):
    u = u.copy()
    u[steps] = values
    return u


def rising(u, start, rate):
    """One point runs away."""
    return u + (np.arange(ROWS) == 5)[:, None] * (start <= STEPS) * float(rate) ** (STEPS - start + 1)


DEFECTS = {
    "NaN": (
        lambda u: replaced(u, np.s_[13:, 2:5], np.nan),
        U,
        "non-finite",
        13,
        "At step 13 (time 1.3), 6 of",
    ),
    "a sudden blow-up": (lambda u: rising(u, 14, 30), U, "blow-up", 14, "blows up at step 14 (time 1.4)"),
    "one wild step": (lambda u: replaced(u, np.s_[6, 3], 1e5), U, "blow-up", 6, "reaches 100,000"),
    "padding": (lambda u: replaced(u, np.s_[15:], u[14]), U, "frozen", 15, "stops changing at step 15"),
    "a restart": (lambda u: replaced(u, 9, u[8]), U, "frozen", 9, "as in the step before at step 9"),
    "the first step twice": (lambda u: replaced(u, 1, u[0]), U, "frozen", 1, "as in the step before"),
    "one step for all": (lambda u: u[[3] * 20], U, "frozen", 0, "the same in all 20 steps"),
    "unwritten steps": (lambda u: replaced(u, np.s_[16:], 0), U, "missing", 16, "and the 3 steps after it"),
    "a crash": (lambda u: u[:2], None, "too-short", None, "has 2 steps, but a window spans 3"),
    "another unit": (lambda u: u * 1000, U, "scale", None, "another unit"),
    "a shuffled field": (lambda u: u[:, np.arange(ROWS) * 11 % ROWS], U, "mismatch", None, "another order"),
}


@pytest.mark.parametrize("run", [4, 100])
@pytest.mark.parametrize(("spoil", "key", "kind", "step", "words"), DEFECTS.values(), ids=DEFECTS)
def test_a_defect_of_a_trajectory_is_named_with_its_step(
    tmp_path, monkeypatch, run, spoil, key, kind, step, words
):
    monkeypatch.setattr(windows, "RUN_BYTES", run * 4 * ROWS * 8)
    write(tmp_path, SOUND | {"run_3": spoil(SOUND["run_3"])})
    found = audit(config_for(tmp_path, {"history": 2}))
    [finding] = found.findings
    assert (finding.case, finding.key, finding.kind, finding.step) == ("run_3", key, kind, step)
    assert words in finding.message
    assert (json.loads(found.to_json())["findings"][0].get("step"), found.exclude) == (step, ["run_3"])


def test_a_single_trajectory_shows_its_own_blow_up(tmp_path):
    write(tmp_path, {"a": rising(SOUND["run_0"], 12, 5)})
    assert verdicts(config_for(tmp_path)) == [("a", U, "blow-up", 12)]


@pytest.mark.parametrize(
    ("times", "step", "words"),
    [
        (np.delete(np.arange(23), [7, 8, 15]) / 10, 6, "It lacks 3 steps, the first after step 6 (time 0.6)"),
        (np.cumsum(replaced(np.full(20, 0.1), 5, 0.04)), 4, "a step of 0.04, among steps of 0.1"),
        (np.arange(20) / 5, None, "Its time step is 0.2, and the usual one 0.1"),
    ],
)
def test_other_time_steps_are_found_unless_they_are_declared(tmp_path, times, step, words):
    write(tmp_path, SOUND)
    write(tmp_path, {"run_0": SOUND["run_0"]}, t=lambda *_: times)
    [finding] = audit(config_for(tmp_path)).findings
    assert (finding.case, finding.kind, finding.step, words in finding.message) == (
        "run_0",
        "time-steps",
        step,
        True,
    )
    assert not verdicts(config_for(tmp_path, {"uneven_steps": True}))


@pytest.mark.parametrize(
    ("held_out", "kind", "words"),
    [
        (SOUND["run_2"], "duplicate", 'It equals "run_2". That is in "train"'),
        (SOUND["run_2"].round(4), "duplicate", "but for rounding"),
        (
            wave(2, 40)[12:],
            "overlap",
            'Its steps 0 to 7 are the steps 12 to 19 of "run_2". That is in "train"',
        ),
        (wave(2, 20) * (1 + 0.01 * np.maximum(STEPS - 9, 0)), "overlap", "steps 0 to 9 are the steps 0 to 9"),
    ],
)
def test_a_held_out_trajectory_that_shares_steps_is_found(tmp_path, held_out, kind, words):
    write(tmp_path, SOUND | {"held": held_out})
    [finding] = audit(config_for(tmp_path, test=["held"])).findings
    assert (finding.case, finding.kind, words in finding.message) == ("held", kind, True)


def still(seed):
    return wave(seed, 1)


FAMILIES = {
    "from rest to a steady state": lambda seed: still(seed) * (1 - np.exp(-STEPS * (0.3 + seed))),
    "dying away to nothing": lambda seed: wave(seed, 20, decay=0.1 * 2**seed),
    "a source that starts late": lambda seed: still(seed) * np.maximum(STEPS - seed, 0),
    "melting away": lambda seed: still(seed) * np.maximum(1 - STEPS / (11 + 3 * seed), 0),
    "an instability that levels off": lambda seed: (
        still(seed) / (1 + 1e7 * np.exp(-STEPS * (1.2 + seed / 9)))
    ),
    "one start for all": lambda seed: wave(0, 20) + still(seed + 1) * np.maximum(STEPS - 6, 0) / 100,
    "one initial state": lambda seed: wave(0, 20, decay=0.05 * (1 + seed)),
    "any length": lambda seed: wave(seed, 5 + 40 * (seed > 1)),
    "a constant channel": lambda seed: wave(seed, 20) * [1, 0],
}


@pytest.mark.parametrize("count", [1, 8])
@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_sound_trajectories_are_left_alone(tmp_path, family, count):
    write(tmp_path, {f"run_{seed}": family(seed) for seed in range(count)})
    assert not verdicts(config_for(tmp_path, test=["run_7"] if count > 1 else ()))


def test_inputs_that_vary_may_rest_and_transforms_see_a_window(tmp_path):
    write(
        tmp_path,
        SOUND,
        speed=lambda name, u: 1 + np.arange(20) // 5,
        force=lambda name, u: u * (STEPS % 7 < 3),
    )
    config = config_for(
        tmp_path,
        {"history": 2, "stride": 3},
        fields={
            "speed": {"array": "speed", "axes": "time"},
            "force": {"array": "force", "axes": "time row channel"},
        },
        specs={"conditioning_dims": {"speed": 1}, "volume_feature_dim": {"force": 2}},
        transforms=[{"stage": "Nondimensionalize", "items": [U], "by": "speed"}],
    )
    assert not verdicts(config)


def grids(root, shapes, make=None, **keys):
    for number, shape in enumerate(shapes):
        x, y = np.meshgrid(*(np.linspace(0, 1, size) for size in shape), indexing="ij")
        bump = np.sin(np.pi * x) * np.sin(np.pi * y) * (1 + x * (1 + number / 20))
        (root / f"run_{number}").mkdir()
        np.save(root / f"run_{number}/u.npy", make(number, x, y) if make else bump)
    section = {"splits": {"test": [f"run_{len(shapes) - back}" for back in (1, 2)]}}
    return config_of(root, {U: {"file": "u.npy", "axes": "x y"}}, 1, 2, section, **keys)


@pytest.mark.parametrize(
    ("shape", "words"), [((12, 20), "A batch needs one shape"), ((24, 16), "axes in another order")]
)
def test_a_grid_of_another_shape_is_found(tmp_path, shape, words):
    [finding] = audit(grids(tmp_path, [shape, *[(16, 24)] * 11], grid={"domain": "volume"})).findings
    assert (finding.case, finding.key, finding.kind) == ("run_0", "volume_shape", "shape")
    assert f"is {shape[0]} by {shape[1]}, and the usual one 16 by 24" in finding.message
    assert words in finding.message


@pytest.mark.parametrize("grid", [{"domain": "volume"}, None])
@pytest.mark.parametrize("side", [8, 96])
def test_a_held_out_split_may_have_another_resolution(tmp_path, side, grid):
    assert not verdicts(grids(tmp_path, [(32, 32)] * 30 + [(side, side)] * 2, grid=grid))


def test_a_wave_further_on_is_no_copy_but_a_rounded_one_is(tmp_path):
    def shifted(number, x, y):
        u = np.sin(2 * np.pi * 15 / 16 * (x + y) + number % 11)
        return u.round(4) if number == 11 else u

    config = grids(tmp_path, [(16, 16)] * 12, shifted, grid={"domain": "volume"})
    assert verdicts(config) == [("run_11", None, "duplicate", None)]


def test_a_shorter_line_is_no_body_with_a_part_missing(tmp_path):
    write(tmp_path, SOUND, x=lambda name, u: LINE * (0.5 if name == "run_1" else 1))
    assert not verdicts(config_for(tmp_path))


def graphs(root, edges):
    plane = pv.Plane(i_resolution=9, j_resolution=9)
    for number in range(4):
        points = np.vstack([plane.points, *[[0.7, 0.1, 0]] * (number == 2)])
        mesh = pv.PolyData(points, plane.faces)
        mesh["u"] = np.sin(points[:, 0] * (2 + number / 4))
        mesh.save(root / f"run_{number}.vtp")
    graph = {"domain": "volume", "edges": edges}
    return config_of(root, {U: {"array": "u"}}, 1, 3, {"files": "*.vtp"}, graph=graph)


@pytest.mark.parametrize("edges", ["mesh", {"radius": 0.15}])
def test_a_row_without_an_edge_is_found(tmp_path, edges):
    [finding] = audit(graphs(tmp_path, edges)).findings
    assert (finding.case, finding.kind) == ("run_2.vtp", "isolated")
    assert finding.message.startswith("Row 100 has no edge.")


def test_a_radius_that_joins_nothing_is_found_and_neighbours_always_join(tmp_path):
    assert [each[2] for each in verdicts(graphs(tmp_path, {"radius": 0.01}))] == ["isolated"] * 4
    assert not verdicts(graphs(tmp_path, {"nearest": 3}))


def pictures(config, page):
    found = audit(config, report=page)
    assert page.read_text().count("data:image/jpeg") == len(found.suspects)
    return len(found.suspects)


def test_the_page_draws_trajectories(tmp_path):
    spoilt = ("NaN", "a sudden blow-up", "padding", "a crash")
    cases = {name: DEFECTS[name][0](wave(20 + at, 20)) for at, name in enumerate(spoilt)}
    write(tmp_path / "cases", SOUND | cases | {"held": wave(2, 40)[12:]})
    assert (
        pictures(config_for(tmp_path / "cases", {"history": 2}, ["held"]), page := tmp_path / "page.html")
        == 5
    )
    assert re.search(r"\(time\).*steps.*a crash: 2.*longest time step", page.read_text(), re.DOTALL)


def test_the_page_draws_grids_and_graphs(tmp_path):
    for name in ("grids", "graphs"):
        (tmp_path / name).mkdir()
    config = grids(tmp_path / "grids", [(300, 9), *[(16, 24)] * 7], grid={"domain": "volume"})
    assert pictures(config, tmp_path / "grids.html") == 1
    assert pictures(graphs(tmp_path / "graphs", "mesh"), tmp_path / "graphs.html") == 1


@pytest.mark.parametrize("name", ["darcy", "burgers", "airfoils", "cavity", "pitching"])
def test_the_real_sets_are_sound(shared_data, name):
    graph = {"graph": {"domain": "volume"}} if name in ("cavity", "pitching") else {}
    assert not verdicts(real_config(shared_data, name, **graph))
