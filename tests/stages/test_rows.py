import numpy as np
import pytest
import torch

from typedflow.stages.rows import bounds, draw, gather


@pytest.mark.parametrize(("total", "count"), [(1000, 64), (1000, 70), (1003, 999), (64, 64), (50, 5), (9, 9)])
def test_a_draw_in_blocks_has_distinct_rows(total, count):
    for seed in range(50):
        chosen = draw(np.random.default_rng(seed), total, count, 8)
        assert chosen.dtype == np.int64
        assert len(set(chosen.tolist()) & set(range(total))) == len(chosen) == count


def test_a_draw_in_blocks_is_that_many_runs():
    runs = [
        1 + np.count_nonzero(np.diff(draw(np.random.default_rng(seed), 10**6, 1000, 32)) % 10**6 != 1)
        for seed in range(20)
    ]
    assert max(runs) == 32


def test_every_row_is_equally_likely_in_blocks_also_at_the_ends():
    rng, total, count, draws = np.random.default_rng(0), 103, 22, 6000
    seen = np.bincount(np.concatenate([draw(rng, total, count, 4) for _ in range(draws)]), minlength=total)
    share = count / total
    assert np.abs(seen - draws * share).max() < 4 * (draws * share * (1 - share)) ** 0.5


def test_two_draws_in_32_blocks_overlap_about_as_exact_ones_do():
    rng, total, count = np.random.default_rng(0), 100_000, 1600
    shares = [
        len(np.intersect1d(draw(rng, total, count, 32), draw(rng, total, count, 32))) / count
        for _ in range(400)
    ]
    assert np.mean(shares) == pytest.approx(count / total, rel=0.15)
    assert np.quantile(shares, 0.99) < 0.08


@pytest.mark.parametrize("shape", [(1, 3), (256, 1), (1000,), (70_001, 3), (300, 2, 2)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64])
def test_bounds_are_those_of_each_column(shape, dtype):
    values = (torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 1000).to(dtype)
    columns = values.reshape(shape[0], -1)
    assert np.array(bounds({"x": values}, "x")).tolist() == [
        columns.amin(0).tolist(),
        columns.amax(0).tolist(),
    ]


def test_bounds_follow_any_write():
    record = {"x": torch.zeros(1000, 1)}
    assert bounds(record, "x")[1] == 0
    record["x"].numpy()[700] = 5
    assert bounds(record, "x")[1] == 5
    record["x"].numpy()[3] = np.nan
    assert np.isnan(bounds(record, "x")).all()


@pytest.mark.parametrize("rows", [np.array([5, 0, 5]), slice(2, 4)])
def test_rows_are_gathered_from_any_tensor(rows):
    whole = torch.arange(18.0).reshape(-1, 3)
    record = {
        "plain": whole,
        "column-major": whole.T.contiguous().T,
        "constant": whole[:1].expand(6, 3),
        "with a gradient": whole.clone().requires_grad_(),
    }
    assert all(torch.equal(each, record[key][rows]) for key, each in gather(record, record, rows).items())
