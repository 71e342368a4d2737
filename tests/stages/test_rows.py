import gc

import numpy as np
import pytest
import torch

from typedflow.schema.errors import CheckError
from typedflow.stages import provenance
from typedflow.stages.provenance import Provenance, bounds, note_provenance, once, provenance_of
from typedflow.stages.rows import draw, gather, usable_blocks
from typedflow.support import mapped_rows


def noted(tensor, **known):
    note_provenance(tensor, Provenance(**{"shuffled": False, **known}))
    return tensor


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


def test_blocks_need_rows_that_are_known_to_be_shuffled():
    shuffled, unknown = noted(torch.zeros(4, 1), shuffled=True), torch.zeros(4, 1)
    record = {"shuffled": shuffled, "unknown": unknown, "ordered": noted(torch.zeros(4, 1))}
    assert usable_blocks(record, ["unknown", "shuffled"], 8) == 8
    assert usable_blocks(record, ["unknown"], 8) == usable_blocks(record, ["ordered"], 0) == 0
    with pytest.raises(CheckError, match='"ordered" is not shuffled'):
        usable_blocks(record, record, 8)
    shuffled.copy_(shuffled.sort(0).values)
    assert usable_blocks(record, ["shuffled"], 8) == 0


@pytest.mark.parametrize(
    "chosen",
    [
        [5, 199_999, 0, 5],
        np.arange(70, 300),
        np.r_[199_950:200_000, 0:50],
        np.arange(0, 200_000, 7)[::-1],
        [],
    ],
)
def test_gathering_from_mapped_fields_gives_the_rows_in_the_order_asked(chosen):
    chosen, whole = np.array(chosen, np.int64), torch.arange(600_000.0).reshape(-1, 3)
    record = {
        "mapped": noted(whole.clone(), mapped=True),
        "column-major": noted(whole.T.contiguous().T, mapped=True),
        "in memory": whole,
    }
    gathered = gather(record, record, chosen)
    assert list(gathered) == list(record)
    assert all(torch.equal(each, whole[chosen]) and each.is_contiguous() for each in gathered.values())


def test_the_pages_that_are_announced_are_those_of_the_rows(monkeypatch):
    announced, field = [], noted(torch.zeros(10**6, 3), mapped=True)
    monkeypatch.setattr(mapped_rows, "announce", lambda *ranges: announced.extend(zip(*ranges, strict=True)))
    gather({"x": field}, ["x"], np.array([900_000, 7]))
    for (address, size), row in zip(announced, [7, 900_000], strict=True):
        first = field[row].data_ptr()
        assert (address, address + size) == (first - first % mapped_rows.PAGE_BYTES, first + 12)


@pytest.fixture
def total():
    def total(tensor):
        total.calls += 1
        return float(tensor.sum())

    total.calls = 0
    return total


def test_work_is_done_once_for_a_tensor_or_a_file(total):
    tensor = torch.ones(9, 1)
    assert [once(total, tensor), once(total, tensor), total.calls] == [9, 9, 1]
    assert [once(total, noted(tensor.clone(), file="a")) for _ in range(3)] == [9] * 3
    assert total.calls == 2


def test_work_is_done_again_for_other_values(total):
    for value in range(20):
        tensor = torch.ones(9, 1)
        tensor[-1] = value
        assert once(total, tensor) == 8 + value
    tensor = noted(torch.ones(9, 1), file="b")
    assert once(total, tensor) == 9
    tensor.numpy()[:] *= 2
    assert once(total, tensor) == 18
    tensor[-1] = 0
    assert once(total, tensor) == 16


def test_results_take_bounded_memory(monkeypatch):
    monkeypatch.setattr(provenance, "REMEMBERED_BYTES", 100_000)
    tensors = [torch.zeros(10_000) for _ in range(3)]
    first = [once(torch.clone, each) for each in tensors]
    assert once(torch.clone, tensors[2]) is first[2]
    assert once(torch.clone, tensors[0]) is not first[0]


def test_recorded_bounds_hold_only_while_the_values_do():
    tensor = noted(torch.tensor([[1.0, 5], [2, 4]]), recorded=[[1, 5], [-1, -1], [9, 9]])
    assert np.array(bounds(tensor)).tolist() == [[-1, -1], [9, 9]]
    tensor.numpy()[:] += 1
    assert np.array(bounds(tensor)).tolist() == [[2, 5], [3, 6]]


def test_a_note_goes_with_its_tensor():
    tensor = noted(torch.zeros(1))
    key = id(tensor)
    assert provenance_of(tensor)
    del tensor
    gc.collect()
    assert key not in provenance._known
