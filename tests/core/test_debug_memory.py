"""Debug mode remembers verdicts and scans. That saves work, and lets no fault through."""

from typing import Annotated, Any, Literal, TypedDict

import pytest
import torch
from beartype.vale import Is
from jaxtyping import Float, Int
from torch import Tensor

from tests.aero.stepping import case, pipeline_for
from typedflow import CheckError, Indexes, MultiStagePipeline, Processor, debug, source, stage
from typedflow.core.runtime import debug as checks
from typedflow.core.runtime import snapshots
from typedflow.stages import DuplicateKeys, MomentNormalization
from typedflow.surrogate.missing import Missing


class Cloud(TypedDict):
    position: Float[Tensor, "n 3"]


class Picks(Cloud):
    picks: Annotated[Int[Tensor, "k"], Indexes("n")]


class Named(Cloud):
    kind: Literal["wing"]


class Positive(TypedDict):
    position: Annotated[Float[Tensor, "n 3"], Is[lambda tensor: bool((tensor > 0).all())]]


class Gives(Processor[Any, Any]):
    """Its result is whatever its `result` is at the time."""

    result = None

    def __call__(self, item):
        return self.result


def cloud(rows=4, **more):
    return {"position": torch.ones(rows, 3), **more}


@pytest.fixture(autouse=True)
def debugging():
    with debug():
        yield


def calls_of(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given, **named: (calls.append(0), function(*given, **named))[1])
    return calls


def test_a_layout_is_checked_once_and_a_tensor_is_scanned_once(monkeypatch):
    steps = [DuplicateKeys({"position": "copy"}), MomentNormalization("copy", 0, 1)]
    pipeline = MultiStagePipeline(steps, input_type=Cloud)
    pipeline([cloud()])
    fits, sums = calls_of(monkeypatch, checks, "check_value"), calls_of(monkeypatch, snapshots, "_checksum")
    scans, taken = calls_of(monkeypatch, snapshots, "_nonfinite"), calls_of(monkeypatch, checks, "Snapshot")
    pipeline([cloud()])
    assert (len(fits), len(sums)) == (0, 0)
    # The position, the normalized copy and their two stacks; the second stage's input is the first's result.
    assert (len(scans), len(taken)) == (4, 6)


@pytest.mark.parametrize(
    ("declared", "good", "bad"),
    [
        (Cloud, cloud(), {"position": torch.ones(4, 2)}),
        (Cloud, cloud(), {"position": torch.ones(4, 3, dtype=torch.int32)}),
        (Cloud, cloud(), {"place": torch.ones(4, 3)}),
        (Cloud, cloud(), {"position": torch.full((4, 3), torch.nan)}),
        (Cloud, cloud(time=1.0), cloud(time=torch.inf)),
        (list[Cloud], [cloud()], [{"position": torch.ones(4, 2)}]),
        (Picks, cloud(picks=torch.tensor([3])), cloud(picks=torch.tensor([4]))),
        (Named, cloud(kind="wing"), cloud(kind="hull")),
        (Positive, cloud(), {"position": -torch.ones(4, 3)}),
    ],
)
def test_a_fault_is_found_after_a_sound_value_has_passed(declared, good, bad):
    takes, gives = Gives(declared, int), Gives(list[int], declared)
    takes.result, gives.result = 0, good
    takes(good), gives([])
    gives.result = bad
    with pytest.raises(CheckError):
        takes(bad)
    with pytest.raises(CheckError, match="in its output"):
        gives([])


def test_an_output_is_held_to_the_axes_of_its_own_input():
    same_rows = Gives(Cloud, Cloud)
    same_rows.result = cloud(4)
    same_rows(cloud(4))
    with pytest.raises(CheckError, match="in its output"):
        same_rows(cloud(5))


def test_what_cannot_be_checked_is_reported_in_every_call():
    unknown = Gives(Float[Tensor, "m+1 3"], int)
    unknown.result = 0
    listed = Gives(list[Float[Tensor, "m+1 3"]], int)
    listed.result = 0
    for _ in range(2):
        with debug() as report:
            unknown(torch.ones(4, 3)), listed([torch.ones(4, 3)])
        assert len(report.unverified) == 2


def test_a_result_that_the_caller_has_changed_is_checked_again():
    first, second = source(Cloud), source(Cloud) >> source(Cloud)

    @stage
    def outer(item: Cloud) -> Cloud:
        result = first(dict(item))
        result["position"] = torch.ones(4, 2)
        return second(result)

    with pytest.raises(CheckError, match="source needs"):
        outer(cloud())


def test_a_subclass_does_not_inherit_the_claim_to_write_through_torch_only():
    class Writes(DuplicateKeys):
        def __call__(self, sample):
            sample["position"].numpy()[0] = 7
            return super().__call__(sample)

    with pytest.raises(CheckError, match='changed "position" in place'):
        Writes({"position": "copy"})(cloud())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_values_whose_squares_overflow_are_finite(dtype):
    source(Cloud)({"position": torch.full((4, 3), torch.finfo(dtype).max, dtype=dtype)})


def test_a_missing_value_has_its_shape_checked_and_its_values_left_unread():
    @stage
    def passes(item: Positive) -> Positive:
        return {"position": item["position"] * 2}

    passes({"position": Missing.blank((4, 3), "position")})
    source(Picks)(cloud(picks=Missing.of(torch.tensor([9]), "picks")))
    with pytest.raises(CheckError, match="shape"):
        passes({"position": Missing.blank((4, 2), "position")})


def test_an_aero_pipeline_is_checked_once_too(monkeypatch):
    pipeline = pipeline_for()
    results = calls_of(monkeypatch, checks, "_check_result")
    pipeline([case(0)])
    first = len(results)
    pipeline([case(1)])
    assert len(results) == first > 0
