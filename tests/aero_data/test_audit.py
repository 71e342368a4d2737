"""What an audit finds, and what it leaves alone, in made-up ellipsoids."""

import pickle

import numpy as np
import pytest
import torch

from tests.aero_data.bodies import FRICTION, POINTS, PRESSURE, Cases, bodies, body, rows, specs_of
from typedflow.aero import audit, measure
from typedflow.data.audit import sketch


def found(cases, **options):
    dataset = Cases(cases)
    return audit(dataset.config(**options), dataset=dataset).findings


def verdicts(cases, **options):
    return [(int(each.case), each.key, each.kind) for each in found(cases, **options)]


def changed(key, change):
    return lambda case: case | {key: change(case[key])}


def at_front(value, share):
    def change(case):
        front = case[POINTS][:, :1] < np.quantile(case[POINTS][:, 0], share)
        return case | {PRESSURE: np.where(front, value, case[PRESSURE])}

    return change


ASKEW = np.array([[0.7, 0.7, 0], [-0.7, 0.7, 0], [0, 0, 1]])
DEFECTS = [
    (at_front(np.nan, 0.01), PRESSURE, "non-finite", "5 of its 500 values are NaN"),
    (changed("drag", lambda each: each * np.inf), "drag", "non-finite", "It is infinite"),
    (changed(POINTS, lambda each: each * 1000), POINTS, "scale", "in millimetres, and the others in metres"),
    (changed(POINTS, lambda each: each / 1000), POINTS, "scale", "in metres, and the others in millimetres"),
    (changed(POINTS, lambda each: each * 39.37), POINTS, "scale", "in inches"),
    (changed(POINTS, lambda each: each + np.array([0, 0, 3])), POINTS, "offset", "from the others in z"),
    (changed(POINTS, lambda each: each[:, [0, 2, 1]]), POINTS, "axes", "y and z swapped"),
    (changed(POINTS, lambda each: each * [-1, 1, 1]), POINTS, "axes", "x reversed"),
    (changed(POINTS, lambda each: each @ ASKEW), POINTS, "axes", "askew in x and y"),
    (changed(POINTS, lambda each: np.vstack([[900, 0, 0], each[1:]])), POINTS, "blow-up", "astray"),
    (lambda case: rows(case, case[POINTS][:, 1] > 0), POINTS, "missing", "in y, and the others"),
    (changed(PRESSURE, lambda each: each / 1000), PRESSURE, "scale", "kPa among Pa"),
    (changed(PRESSURE, lambda each: each * 10), PRESSURE, "scale", 'usual for its "speed"'),
    (changed(PRESSURE, lambda each: each + 101325), PRESSURE, "offset", "absolute pressure, and the others"),
    (changed(PRESSURE, np.negative), PRESSURE, "sign", "sign flipped"),
    (changed(PRESSURE, np.ones_like), PRESSURE, "constant", "1 everywhere"),
    (changed(PRESSURE, lambda each: each[::-1]), PRESSURE, "mismatch", "in another order"),
    (at_front(1e6, 0.01), PRESSURE, "blow-up", "reaches 1,000,000"),
    (at_front(0, 0.3), PRESSURE, "missing", "30% of its rows"),
    (changed(FRICTION, lambda each: each[:, [1, 0, 2]]), FRICTION, "axes", "x and y swapped"),
    (changed(FRICTION, lambda each: each * [1, 1, 0]), FRICTION, "constant", "z is 0"),
    (changed(FRICTION, lambda each: each / 200 + [20, 0, 0]), FRICTION, "scale", "end early"),
    (
        changed("speed", lambda each: each * 3.6),
        "speed",
        "scale",
        "is as usual. Is it in km/h, and the others in m/s",
    ),
    (changed("drag", lambda each: each * 1000), "drag", "scale", "another unit"),
    (changed("drag", np.negative), "drag", "sign", "flipped"),
    (changed("drag", np.zeros_like), "drag", "missing", "never computed"),
]


@pytest.mark.parametrize(("defect", "key", "kind", "words"), DEFECTS, ids=[each[-1] for each in DEFECTS])
def test_a_defect_gets_one_finding_with_its_cause(defect, key, kind, words):
    cases = bodies(20)
    cases[7] = defect(body(70, speed=30))
    [finding] = found(cases)
    assert (finding.case, finding.key, finding.kind) == ("7", key, kind)
    assert words in finding.message


@pytest.mark.parametrize("at", [2, 6, 10, 11, 13, 14, 16, 17])
def test_a_quarter_of_the_cases_may_share_a_defect(at):
    defect, key, kind, _ = DEFECTS[at]
    cases = [defect(case) if number < 5 else case for number, case in enumerate(bodies(20))]
    assert verdicts(cases) == [(number, key, kind) for number in range(5)]


def test_smooth_values_in_the_wrong_places_are_found():
    cases = bodies(12)
    cases[4][PRESSURE] = body(4, angle=50)[PRESSURE]
    assert verdicts(cases) == [(4, PRESSURE, "mismatch")]


def test_without_a_majority_it_finds_what_stats_refuses():
    cases = [body(0), DEFECTS[2][0](body(1))]
    assert verdicts(cases) == [(1, POINTS, "scale")]


def test_two_defects_of_one_case_are_both_found():
    cases = bodies(12)
    cases[3] = DEFECTS[2][0](DEFECTS[13][0](cases[3]))
    assert verdicts(cases) == [(3, POINTS, "scale"), (3, PRESSURE, "offset")]


def with_tail(seed):
    case = body(seed)
    return case | {PRESSURE: 50 * np.random.default_rng(seed).standard_t(2, case[PRESSURE].shape)}


def unconditioned(case):
    return {key: values for key, values in case.items() if key != "speed"}


SOUND = {
    "plain": body,
    "speeds over a decade": lambda seed: body(seed, speed=5 * 10 ** (seed * 0.618 % 1)),
    "unknown speeds": lambda seed: unconditioned(body(seed, speed=5 * 10 ** (seed * 0.618 % 1))),
    "one fast run": lambda seed: body(seed, speed=300 if seed == 1 else 10),
    "angles of both signs": lambda seed: body(seed, angle=(0, 10, -10, 5)[seed % 4]),
    "one negative angle": lambda seed: body(seed, angle=-20 if seed == 1 else 20),
    "meshes of any size": lambda seed: body(seed, count=(3000, 40, 600, 150)[seed % 4]),
    "two families": lambda seed: body(seed, radii=(0.8, 3, 0.2) if seed % 4 == 1 else (2, 1, 0.5)),
    "heavy tails": with_tail,
    "one mesh": lambda seed: body(0, speed=20 + seed),
    "one mesh, no conditioning": lambda seed: unconditioned(body(0, speed=20 + seed / 100)),
    "one result at any speed": lambda seed: body(0) | {"speed": np.array([20 + seed])},
}


@pytest.mark.parametrize("count", [3, 24])
@pytest.mark.parametrize("name", SOUND)
def test_a_sound_set_has_no_finding(name, count):
    assert found([SOUND[name](seed) for seed in range(count)], test=range(6, count, 5)) == []


def test_a_key_may_be_declared_uneven():
    cases = bodies(12)
    cases[3] = DEFECTS[11][0](cases[3])
    assert found(cases)
    assert not found(cases, uneven_scales=[PRESSURE])


def test_values_are_judged_after_the_transforms():
    cases = bodies(12)
    cases[3] = DEFECTS[5][0](cases[3])
    assert found(cases)
    assert not found(cases, transforms=[{"stage": "Center", "of": POINTS}])


COPIES = {
    "exact": lambda case: case,
    "reordered": lambda case: rows(case, np.random.default_rng(0).permutation(500)),
    "rounded": lambda case: {key: np.char.mod("%.5g", each).astype(float) for key, each in case.items()},
}


@pytest.mark.parametrize("count", [2, 20])
@pytest.mark.parametrize("name", COPIES)
def test_of_two_copies_the_held_out_one_is_named(name, count):
    cases = bodies(count)
    cases[0] = COPIES[name](cases[-1])
    [finding] = found(cases, test=[0])
    assert (finding.case, finding.kind) == ("0", "duplicate")
    assert f'equals "{count - 1}"' in finding.message
    assert 'That is in "train", and this in "test"' in finding.message


def test_of_several_copies_the_first_stays():
    cases = bodies(8)
    cases += [copy(cases[2]) for copy in COPIES.values()]
    assert verdicts(cases) == [(number, None, "duplicate") for number in (8, 9, 10)]
    assert all('equals "2"' in each.message for each in found(cases))


def test_a_held_out_case_stays_in_place_of_a_copy_that_is_in_no_split():
    dataset = Cases([*bodies(8), body(0)])
    splits = {"train": list("1234567"), "test": ["8"]}
    config = dataset.config().model_copy(update={"dataset": {"root": "nowhere", "splits": splits}})
    assert audit(config, dataset=dataset).exclude == ["0"]


def test_a_training_case_that_was_run_again_is_no_test_case():
    cases = bodies(20)
    cases[0] = cases[5] | {key: cases[5][key] * 1.02 for key in (PRESSURE, FRICTION, "drag")}
    assert found(cases) == []
    [finding] = found(cases, test=[0])
    assert (finding.case, finding.kind) == ("0", "duplicate")
    assert 'the inputs of "5", with other results. That is in "train"' in finding.message


def test_a_copied_mesh_is_found_beside_its_own_conditioning():
    cases = bodies(20)
    cases[0] = cases[5] | {key: cases[5][key] * 1.1 for key in ("speed", "drag")}
    [finding] = found(cases, test=[0])
    assert (finding.case, finding.kind) == ("0", "duplicate")
    assert 'the fields of "5", whose other values differ. That is in "train"' in finding.message


def test_a_stretch_that_is_missing_is_found():
    cases = [body(seed, count=4000) for seed in range(12)]
    cases[3] = rows(cases[3], abs(cases[3][POINTS][:, 0]) > 0.45)
    [finding] = found(cases)
    assert (finding.case, finding.kind) == ("3", "missing")
    assert "of its length in x" in finding.message


def test_two_bodies_may_lie_at_any_distance():
    def pair(seed):
        case = body(seed, count=4000, radii=(0.5, 0.5, 0.5))
        case[POINTS][::2, 0] += (1.1, 1.2, 1.4, 1.7, 1.3, 2.2, 3)[seed % 7]
        return case

    assert found([pair(seed) for seed in range(21)]) == []


def yawed_box(seed, degrees):
    case, (cosine, sine) = body(seed, count=4000), (np.cos(np.radians(degrees)), np.sin(np.radians(degrees)))
    box = case[POINTS] / np.abs(case[POINTS] / [2, 1, 0.5]).max(axis=1, keepdims=True) * [1.5, 1, 1]
    return case | {POINTS: box @ np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])}


def test_the_corners_that_a_yawed_body_leaves_empty_are_no_holes():
    assert found([yawed_box(seed, 5 * (seed == 3)) for seed in range(20)]) == []


def test_a_copy_is_found_in_a_sweep_that_is_as_fine_as_its_noise():
    cases = [body(0, speed=20 + step / 1000, count=60) for step in range(60)]
    assert found(cases) == []
    cases.append(cases[9] | {PRESSURE: cases[9][PRESSURE] * (1 + 1e-6)})
    assert verdicts(cases) == [(60, None, "duplicate")]


def test_results_that_were_copied_to_other_points_are_found():
    cases = [body(0, speed=30, radii=(2 + at / 20, 1, 0.5)) for at in range(12)]
    assert found(cases) == []
    cases = [changed(PRESSURE, lambda each, at=at: each + at)(case) for at, case in enumerate(cases)]
    cases[8][PRESSURE] = cases[2][PRESSURE]
    assert verdicts(cases) == [(8, PRESSURE, "mismatch")]


def unsolved(case):
    return {POINTS: case[POINTS], "speed": case["speed"]}


def test_only_a_held_out_case_may_lack_its_targets():
    cases = bodies(8)
    cases[5] = unsolved(cases[5])
    assert found(cases, test=[5]) == []
    assert verdicts(cases) == [(5, PRESSURE, "unreadable")]


def test_a_case_without_targets_is_judged_by_its_inputs():
    cases = bodies(8)
    cases += [unsolved(cases[1]), unsolved(DEFECTS[2][0](body(9)))]
    assert verdicts(cases, test=[8, 9]) == [(8, None, "duplicate"), (9, POINTS, "scale")]


def test_a_case_without_targets_on_the_one_mesh_is_no_copy():
    cases = [unconditioned(body(0, speed=20 + at)) for at in range(6)]
    assert found([*cases, {POINTS: cases[0][POINTS]}], test=[6]) == []


def test_a_step_that_reads_targets_takes_a_case_without_them():
    cases = bodies(8)
    cases[5] = unsolved(cases[5])
    step = {"stage": "Nondimensionalize", "items": [PRESSURE], "by": "speed", "power": 2}
    assert found(cases, test=[5], transforms=[step]) == []


def test_a_case_that_a_step_refuses_does_not_end_the_audit():
    cases = bodies(8)
    cases[2]["speed"], cases[5] = np.zeros(1), DEFECTS[2][0](cases[5])
    step = {"stage": "Nondimensionalize", "items": [PRESSURE], "by": "speed", "power": 2}
    assert verdicts(cases, transforms=[step]) == [(2, None, "unreadable"), (5, POINTS, "scale")]
    assert '"speed" is 0' in found(cases, transforms=[step])[0].message


@pytest.mark.parametrize(("count", "added", "kinds"), [(8000, 0, []), (500, 1, ["offset"])])
def test_a_finer_mesh_may_have_smaller_areas(count, added, kinds):
    cases = [body(seed, count=count if seed == 3 else 500) for seed in range(12)]
    for case in cases:
        case["surface_area"] = (10 + case[POINTS][:, :1]) / len(case[POINTS])
    cases[3]["surface_area"] += added
    specs = specs_of(cases[0]) | {"surface_feature_dim": {"surface_area": 1}}
    assert [each.kind for each in found(cases, data_specs=specs)] == kinds


def test_a_held_out_case_beyond_the_training_range_is_found_but_not_excluded():
    dataset = Cases([*bodies(20), body(20, speed=75), body(21, speed=42)])
    result = audit(dataset.config(test=[20, 21]), dataset=dataset)
    assert [(each.case, each.key, each.kind) for each in result.findings] == [("20", "speed", "out-of-range")]
    assert result.exclude == []
    assert audit(dataset.config(), dataset=dataset).findings == []


def test_an_own_data_set_is_read_once_and_may_fail_in_any_way():
    read = []

    class Failing(Cases):
        def __getitem__(self, index):
            read.append(index)
            if index == 2:
                raise EOFError("ran out of input")
            return super().__getitem__(index)

    dataset = Failing(bodies(5))
    [finding] = audit(dataset.config(), dataset=dataset).findings
    assert (finding.case, finding.kind, finding.message) == ("2", "unreadable", "EOFError: ran out of input")
    assert read == [0, 1, 2, 3, 4]


def test_stats_accepts_what_is_left():
    dataset = Cases([*bodies(12), body(0), *(DEFECTS[at][0](body(20 + at)) for at in (0, 2, 13))])
    excluded = audit(dataset.config(test=[12]), dataset=dataset).exclude
    assert excluded == ["12", "13", "14", "15"]
    assert measure(dataset.config(exclude=excluded), dataset=dataset).cases == 12


def test_a_sketch_is_as_small_for_many_rows_and_covers_them_all():
    def of(count):
        case = body(0, count=count)
        tensors = {key: torch.tensor(each, dtype=torch.float32) for key, each in case.items()}
        return case, sketch.sketch(tensors, Cases([case]).config().sample_fields())

    (_, small), (case, large) = of(300), of(70_000)
    assert len(pickle.dumps(large)) < 1.02 * len(pickle.dumps(small))
    along = case[POINTS][:, 0]
    slope = np.cov(case[PRESSURE][:, 0], along, bias=True)[0, 1] / along.std()
    assert large[PRESSURE].slopes[0, 0] == pytest.approx(slope, rel=1e-6)
