"""`Select`: which keys follow the rows that it picks."""

import pickle
from typing import Annotated, Literal, TypedDict

import numpy as np
import pytest
import torch
from jaxtyping import Float, Int64
from torch import Tensor

from tests.clouds import consumer
from typedflow import (
    CheckError,
    Indexes,
    InvalidTypeSignatureError,
    MultiStagePipeline,
    Resamples,
    Select,
    TypeMismatchException,
    VerificationError,
    When,
    debug,
    source,
    verify,
)
from typedflow.stages import PointSampling


class Wall(TypedDict):
    wall: Float[Tensor, "n 3"]


class Air(TypedDict):
    air: Float[Tensor, "m 3"]


class Both(Wall, Air):
    pass


class Case(Both):
    label: Int64[np.ndarray, "n"]
    history: Float[Tensor, "time n"]
    pairs: Float[Tensor, "n n"]
    wind: Float[Tensor, "3"]


def case():
    """Every axis has three entries, so that no length tells which is which."""
    table = torch.arange(9.0).reshape(3, 3)
    tables = {key: table.clone() for key in ("wall", "air", "history", "pairs")}
    return {**tables, "label": np.array([7, 8, 9]), "wind": torch.arange(3.0)}


class Picks(Select[Wall]):
    def __init__(self, returned=(2, 0)):
        self.returned = returned

    def rows(self, sample):
        return self.returned


@pytest.mark.parametrize(
    ("returned", "rows"),
    [
        (torch.tensor([2, 0]), [2, 0]),
        (np.array([1, 1, 0, 2], np.uint16), [1, 1, 0, 2]),
        ([2], [2]),
        ([], []),
        (torch.tensor([True, False, True]), [0, 2]),
        (np.array([[False], [True], [True]]), [1, 2]),
    ],
)
@pytest.mark.parametrize("checked", [False, True])
def test_the_keys_on_the_point_set_follow_and_no_others(returned, rows, checked):
    given = case()
    with debug(checked):
        picked = (source(Case) >> Picks(returned))(given)
    assert picked["wall"].tolist() == given["wall"][rows].tolist()
    assert picked["label"].tolist() == given["label"][rows].tolist()
    assert isinstance(picked["label"], np.ndarray)
    assert picked["history"].tolist() == given["history"][:, rows].tolist()
    assert picked["pairs"].tolist() == given["pairs"][rows][:, rows].tolist()
    assert picked["air"] is given["air"]
    assert picked["wind"] is given["wind"]


@pytest.mark.parametrize(
    "run",
    [
        lambda inner: (source(Case) >> inner.named("inner"))(case()),
        lambda inner: (source(Case) >> When(bool, inner))(case()),
        lambda inner: pickle.loads(pickle.dumps(source(Case) >> inner))(case()),
        lambda inner: {
            key: each[0] for key, each in MultiStagePipeline([inner], input_type=Case)([case()]).items()
        },
    ],
)
def test_the_outermost_declaration_decides_at_any_depth(run):
    picked = run(Picks((2, 1, 0)) >> Picks((1, 0, 2)))
    assert picked["label"].tolist() == [8, 9, 7]
    assert torch.equal(picked["air"], case()["air"])


def test_an_undeclared_key_follows_if_it_has_as_many_rows():
    picked = Picks()({"wall": case()["wall"], "label": np.arange(3), "other": torch.arange(4), "name": "car"})
    assert (picked["label"].tolist(), picked["other"].tolist(), picked["name"]) == (
        [2, 0],
        [0, 1, 2, 3],
        "car",
    )


def test_the_picked_rows_are_a_new_point_set():
    column = Float[Tensor, "k 3"]
    drawn = source(Case) >> PointSampling(["wall"], 2)
    assert not (
        source(Case) >> Picks() >> consumer(wall=column, pairs=Float[Tensor, "k k"])
    ).unverified_edges()
    with pytest.raises(TypeMismatchException, match="drawn by Picks"):
        source(Case) >> Picks() >> consumer(wall=column, air=column)
    # After the draw, the other keys are no longer on the rows of the wall.
    assert (drawn >> Picks((1,)))(case())["label"].tolist() == [7, 8, 9]


def test_an_index_into_the_picked_rows_goes_stale():
    class Pointing(Both):
        corner: Annotated[Int64[Tensor, "k"], Indexes("n")]

    class PointingElsewhere(Both):
        corner: Annotated[Int64[Tensor, "k"], Indexes("m")]

    reader = consumer(corner=Int64[Tensor, "k"])
    source(PointingElsewhere) >> Picks() >> reader
    with pytest.raises(TypeMismatchException, match='"corner" to be valid, but Picks has resampled'):
        source(Pointing) >> Picks() >> reader


def test_of_two_point_sets_one_must_be_named():
    class Near(Select[Both]):
        def rows(self, sample):
            return sample["air"][:, 0] > sample["wall"][0, 0]

    class AirNear(Near, Resamples[Literal["m"]]):
        pass

    with pytest.raises(TypeMismatchException, match=r'(?s)name "m", "n".*Resamples'):
        source(Case) >> Near()
    picked = (source(Case) >> AirNear())(case())
    assert (len(picked["air"]), len(picked["wall"])) == (2, 3)


def test_a_select_must_declare_its_keys():
    class Silent(Select):
        def rows(self, sample):
            return []

    class Annotating(Select):
        def rows(self, sample: Wall):
            return [1]

    assert len(Annotating()(case())["wall"]) == 1
    with pytest.raises(InvalidTypeSignatureError, match=r"write Select\[Needs\]"):
        source(Case) >> Silent()


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ([0, 3], "0 to 3, but the rows are 0 to 2"),
        ([-1], "-1 to -1"),
        (torch.tensor([0.0]), "float32"),
        (torch.tensor([True, False]), "one entry for each of the 3 rows"),
        (torch.ones(3, 3, dtype=torch.bool), r"shape \[3, 3\]"),
        (torch.tensor([0, 1, 1], dtype=torch.uint8), "Give bool or int64"),
        (None, "row numbers, or a mask"),
    ],
)
def test_wrong_rows_are_explained(returned, message):
    with pytest.raises(CheckError, match=f"Picks, .*{message}"):
        Picks(returned)(case())


def test_verify_runs_it():
    class Sorts(Select[Wall]):
        def rows(self, sample):
            return sample["wall"][:, 0].argsort()

    class Unsorted(Select[Wall]):
        def rows(self, sample):
            return sample["wall"][:, 0]

    assert not verify(source(Case) >> Sorts()).unverified
    with pytest.raises(VerificationError, match="Unsorted"):
        verify(source(Case) >> Unsorted())


def test_verify_leaves_a_draw_enough_rows_after_a_crop():
    class EveryEighth(Select[Wall]):
        def rows(self, sample):
            return range(0, len(sample["wall"]), 8)

    assert not verify(source(Wall) >> EveryEighth() >> PointSampling(["wall"], 32)).unverified
