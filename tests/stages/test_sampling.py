from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.clouds import SURFACE, Sample, make_sample
from typedflow import CheckError, ConfigError, TypeMismatchException, debug, source
from typedflow.stages import AnchorPointSampling, DropOutliers, PointSampling, SupernodeSampling

sizes = st.integers(1, 3000).flatmap(lambda rows: st.tuples(st.just(rows), st.integers(1, rows)))


def numbers(tensor, offset=0):
    return (tensor[:, 0] - offset).long().tolist()


@given(sizes, st.integers(0, 99))
def test_one_draw_without_replacement_serves_all_items(size, seed):
    rows, count = size
    sample = make_sample(surface=rows)
    drawn = PointSampling(SURFACE, count, seed)(sample)
    chosen = numbers(drawn["surface_position"])
    assert len(set(chosen)) == len(chosen) == count
    assert all(torch.equal(drawn[key], sample[key][chosen]) for key in SURFACE)
    assert drawn["surface_normals"] is sample["surface_normals"]


@pytest.mark.parametrize(("rows", "count"), [(8, 8), (8, 3), (400, 3), (6000, 500), (600, 500)])
def test_every_row_is_equally_likely_in_every_place(rows, count):
    stage, sample, trials = PointSampling(["x"], count, seed=0), {"x": torch.arange(rows)}, 1600
    draws = torch.stack([stage(sample)["x"] for _ in range(trials)])
    for place in (0, count - 1):
        eighths = torch.bincount(draws[:, place] * 8 // rows, minlength=8)
        # Chi-squared with 7 degrees of freedom exceeds 24.3 once in a thousand.
        assert ((eighths - trials / 8) ** 2 / (trials / 8)).sum() < 24.3


@pytest.mark.parametrize(
    "make", [lambda x: x.t().contiguous().t(), lambda x: x.bfloat16(), lambda x: x[:1].expand(40, 3)]
)
def test_any_layout_is_drawn_from(make):
    sample = make_sample()
    sample["odd"] = make(sample["surface_position"])
    drawn = PointSampling(["surface_position", "odd"], 7)(sample)
    assert torch.equal(drawn["odd"], sample["odd"][numbers(drawn["surface_position"])])
    assert drawn["odd"].is_contiguous()


def test_too_few_rows_are_an_error_unless_a_policy_says_otherwise():
    sample = make_sample(3, surface=4)
    with pytest.raises(
        CheckError, match=r'PointSampling, on the sample with index 3: 10 .*"surface_position" has 4'
    ):
        PointSampling(SURFACE, 10)(sample)
    assert sorted(numbers(PointSampling(SURFACE, 10, when_short="all")(sample)[SURFACE[0]])) == [0, 1, 2, 3]
    repeat = PointSampling(SURFACE, 10, when_short="repeat")
    assert sorted(Counter(numbers(repeat(sample)[SURFACE[0]])).values()) == [2, 2, 3, 3]
    assert [str(each) for each in repeat.get_stats()] == ["PointSampling_short_samples: 1"]
    assert numbers(PointSampling(SURFACE, "all")(sample)[SURFACE[0]]) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("stage", "sample", "message"),
    [
        (PointSampling(SURFACE, 1, when_short="repeat"), make_sample(surface=0), "no rows"),
        (PointSampling(SURFACE, "all"), make_sample(surface=0), "no rows"),
        (
            PointSampling(["surface_position", "volume_position"], 1),
            make_sample(),
            "has 40 rows, but .* has 90",
        ),
        (PointSampling(["surface_presure"], 1), make_sample(), 'Did you mean "surface_pressure"'),
        (PointSampling(["index"], 1), make_sample(), "must be a tensor"),
        (SupernodeSampling("surface_position", 41), make_sample(), "41 points"),
        (AnchorPointSampling(SURFACE, 41), make_sample(), "41 points"),
        (DropOutliers("surface_pressure", max_value=0), make_sample(), "none of the 40 rows"),
    ],
)
def test_bad_samples_are_refused_in_any_mode(stage, sample, message):
    with pytest.raises(CheckError, match=message):
        stage(sample)


@pytest.mark.parametrize(
    "make",
    [
        lambda: PointSampling([], 1),
        lambda: PointSampling(SURFACE, 0),
        lambda: PointSampling(SURFACE, 1.5),
        lambda: PointSampling(SURFACE, 1, when_short="pad"),
        lambda: DropOutliers("p"),
        lambda: DropOutliers("p", min_value=2, max_value=1),
        lambda: DropOutliers("p", max_quantile=95),
    ],
)
def test_bad_arguments_are_refused(make):
    with pytest.raises(ConfigError):
        make()


@given(sizes)
def test_anchors_and_queries_share_out_the_rows(size):
    rows, count = size
    drawn = AnchorPointSampling(SURFACE, count, keep_queries=True, seed=0)(make_sample(surface=rows))
    anchors, queries = numbers(drawn["surface_anchor_position"]), numbers(drawn["surface_query_position"])
    assert (len(anchors), sorted(anchors + queries)) == (count, list(range(rows)))
    assert numbers(drawn["surface_anchor_pressure"], 2000) == anchors
    assert numbers(drawn["surface_query_pressure"], 2000) == queries


def test_anchor_keys_keep_underscores_in_domains_and_fields():
    sample = dict.fromkeys(["rear_wing_position", "rear_wing_wall_shear"], torch.zeros(2, 3))
    added = AnchorPointSampling(set(sample), 1)(sample).keys() - sample.keys()
    assert added == {"rear_wing_anchor_position", "rear_wing_anchor_wall_shear"}


@given(sizes)
def test_supernodes_are_distinct_rows(size):
    rows, count = size
    drawn = SupernodeSampling("surface_position", count, items_at_supernodes=["surface_pressure"], seed=0)(
        make_sample(surface=rows)
    )
    assert (drawn["supernode_idx"].dtype, len(drawn["supernode_idx"].unique())) == (torch.int64, count)
    assert numbers(drawn["supernode_surface_pressure"], 2000) == drawn["supernode_idx"].tolist()


@pytest.mark.parametrize(
    ("bounds", "kept"),
    [
        ({"min_value": 0.1, "max_value": 0.3}, [1, 2, 3]),
        ({"max_quantile": 0.5}, [0, 1, 2]),
        ({"min_quantile": 0.25, "max_value": 0.2}, [1, 2]),
    ],
)
def test_outlier_bounds_are_inclusive(bounds, kept):
    stage = DropOutliers("p", {"row"}, **bounds)
    assert (
        stage({"p": torch.tensor([0, 0.1, 0.2, 0.3, 0.4, torch.nan]), "row": torch.arange(6)})["row"].tolist()
        == kept
    )
    assert stage.get_stats()[0].count == 6 - len(kept)


def test_a_quantile_bounds_one_side_only():
    values = torch.arange(1000.0)
    values[-1] = torch.inf
    assert len(DropOutliers("p", min_quantile=0.01)({"p": values})["p"]) == 990
    assert len(DropOutliers("p", max_quantile=0.99)({"p": -values})["p"]) == 990
    assert len(DropOutliers("p", min_quantile=0.07, max_quantile=0.29)({"p": torch.arange(101)})["p"]) == 23


@pytest.mark.parametrize(
    "dtype",
    [torch.uint8, torch.int8, torch.int64, torch.float16, torch.bfloat16, torch.float32, torch.float64],
)
@pytest.mark.parametrize(
    ("least", "most", "kept"),
    [(-1, 300, [0, 1, 100]), (0.5, 1e40, [1, 100]), (-70000, 99.99, [0, 1]), (100, 100, [100])],
)
def test_bounds_mean_the_same_for_every_dtype(dtype, least, most, kept):
    stage = DropOutliers("p", min_value=least, max_value=most)
    assert stage({"p": torch.tensor([0, 1, 100], dtype=dtype)})["p"].tolist() == kept


def test_supernodes_follow_the_policy_for_too_few_rows():
    def drawn(policy):
        stage = SupernodeSampling("surface_position", 10, when_short=policy)
        with debug():
            return stage(make_sample(surface=4))["supernode_idx"].tolist()

    assert sorted(drawn("all")) == [0, 1, 2, 3]
    assert sorted(Counter(drawn("repeat")).values()) == [2, 2, 3, 3]
    with pytest.raises(CheckError, match="Ask for fewer"):
        drawn("error")


def weighted_counts(weights, count, index=0):
    sample = {"x": torch.arange(len(weights)), "w": torch.as_tensor(weights), "index": index}
    return np.bincount(PointSampling(["x"], count, seed=0, weights="w")(sample)["x"], minlength=len(weights))


@given(st.sampled_from([1, 7, 500, 40_000, 200_003, 2_500_001]), st.floats(0.001, 1), st.integers(0, 99))
def test_a_row_comes_as_often_as_its_share_says_rounded_up_or_down(rows, part, seed):
    rng = np.random.default_rng(seed)
    weights = rng.lognormal(sigma=seed % 5, size=rows) * (rng.random(rows) < 0.7)
    weights[rng.integers(rows)] = 1
    count = max(1, int(min(np.count_nonzero(weights), 5000) * part))
    shares, found = count * weights / weights.sum(), weighted_counts(weights, count, seed)
    assert found.sum() == count
    assert (np.floor(shares - 1e-9) <= found).all()
    assert (found <= np.ceil(shares * (1 + 1e-9))).all()


@pytest.mark.parametrize("rows", [5, 100_003])
def test_the_rounding_is_right_on_average(rows):
    weights, heavy = np.zeros(rows), [0, 1, 2, rows - 1]
    weights[heavy] = [0.1, 0.25, 2.2, 0.45]
    mean = np.mean([weighted_counts(weights, 3, index)[heavy] for index in range(1000)], axis=0)
    # Four standard errors of a coin thrown 1000 times.
    assert mean == pytest.approx(weights[heavy], abs=0.064)


def test_rows_drawn_by_area_stand_for_equal_areas_on_a_graded_mesh():
    edges = np.geomspace(1e-6, 1, 8001)
    found = weighted_counts(np.diff(edges), 2000)
    assert np.average((edges[1:] + edges[:-1]) / 2, weights=found) == pytest.approx(0.5, abs=0.005)


@pytest.mark.parametrize(("rows", "columns"), [(1 << 17, 4), (1 << 17, 256), (1 << 23, 512)])
def test_equal_weights_do_not_pick_one_column_of_a_grid(rows, columns):
    found = weighted_counts(np.ones(rows), rows // columns).reshape(-1, columns).sum(axis=0)
    assert np.count_nonzero(found) > 0.7 * columns
    assert found.max() < found.mean() + 6 * found.mean() ** 0.5


def test_a_row_without_weight_counts_as_absent():
    def drawn(count, **options):
        sample = {"x": torch.arange(5), "w": torch.tensor([0.0, 3, 0, 1, 0])}
        return sorted(PointSampling(["x"], count, weights="w", **options)(sample)["x"].tolist())

    assert drawn(8, when_short="repeat") == [1] * 6 + [3] * 2
    assert drawn(8, when_short="all") == [1, 3]
    with pytest.raises(CheckError, match='"w" has 2 rows above zero'):
        drawn(3)


@pytest.mark.parametrize("weights", [[1, -1], [1, torch.nan], [1, torch.inf], [0, 0], [[1, 1], [1, 1]]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(CheckError, match="weights"):
        PointSampling(["x"], 1, weights="w")({"x": torch.arange(2), "w": torch.tensor(weights)})


def test_weights_must_be_on_the_rows_of_the_items():
    source(Sample) >> PointSampling(["surface_position"], 4, weights="surface_pressure")
    with pytest.raises(TypeMismatchException, match="different point sets"):
        source(Sample) >> PointSampling(["volume_position"], 4, weights="surface_pressure")


def test_a_large_case_is_drawn_by_the_weights_of_its_single_rows():
    rows, heavy = 100_003, {0: 1, 1: 2, 50_002: 3, 100_002: 4}
    weights = torch.zeros(rows)
    weights[list(heavy)] = torch.tensor([*heavy.values()]).float()
    stage, sample = PointSampling(["x"], 1, seed=0, weights="w"), {"x": torch.arange(rows), "w": weights}
    found = Counter(stage(sample)["x"].item() for _ in range(1000))
    assert found.keys() == heavy.keys()
    # Chi-squared with 3 degrees of freedom exceeds 16.3 once in a thousand.
    assert sum((found[row] - 100 * weight) ** 2 / (100 * weight) for row, weight in heavy.items()) < 16.3
