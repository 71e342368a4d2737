"""What debug mode refuses, each beside a twin that passes."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, Literal, TypedDict

import numpy as np
import pytest
import torch
from beartype.vale import Is
from jaxtyping import Float, Int64
from torch import Tensor

from tests.clouds import SURFACE, HasPosition, Paired, Radius, Sample, between, make_sample
from typedflow import (
    CheckError,
    DAGPipeline,
    Indexes,
    Input,
    MultiStagePipeline,
    Output,
    Patch,
    Pipeline,
    debug,
    source,
)
from typedflow.core.runtime.modes import Modes, current_modes, run_in_modes
from typedflow.stages import PointSampling, RenameKeys, SparseTensorOffsetCollator, SupernodeSampling

Points = Float[Tensor, "n 3"]


class HasP(TypedDict):
    p: Points


class Indexed(TypedDict):
    p: Points
    at: Annotated[Int64[Tensor, "k"], Indexes("n")]


class Ragged(TypedDict):
    p: Points
    like_p: list[Points]
    free: list[Float[Tensor, "m 3"]]


@dataclass
class Tune:
    notes: list[int]


@pytest.fixture(autouse=True)
def debugging():
    with debug():
        yield


def z(*shape):
    return torch.zeros(shape)


def holding(value, dtype=torch.float32):
    points = torch.zeros(4, 3, dtype=dtype)
    points[2, 1] = value
    return points


@pytest.mark.parametrize(
    ("hint", "good", "bad", "message"),
    [
        (HasP, {"p": z(4, 3)}, {}, '"p" is missing'),
        (HasP, {"p": z(4, 3), "more": 1}, {"p": "x"}, "str"),
        (HasP, {"p": z(4, 3)}, z(4, 2), "(needs|promises) HasP"),
        (HasP, {"p": z(4, 3)}, {"p": z(4, 2)}, '"4 2"'),
        (list[Points], [z(n, 3) for n in range(100)], [*[z(4, 3)] * 99, z(4, 2)], r"value\[99\]"),
        (Mapping[str, list[int]], {"a": [1, 2]}, {"a": [1, "2"]}, r'"a"\[1\]'),
        (dict[str, int], {"a": 1}, {1: 1}, "key 1"),
        (tuple[Points, Points], (z(4, 3), z(4, 3)), (z(4, 3), z(5, 3)), "rows do not line up"),
        (Paired, make_sample(), {**make_sample(), "surface_pressure": z(39, 1)}, "rows do not line up"),
        (
            Ragged,
            {"p": z(4, 3), "like_p": [z(4, 3)], "free": [z(1, 3), z(2, 3)]},
            {"p": z(4, 3), "like_p": [z(5, 3)], "free": []},
            "rows do not line up",
        ),
        (Points | None, None, z(4, 2), "shape"),
        (Literal["a", "b"], "a", "c", '"c"'),
        (Callable[[int], int], abs, 3, "type"),
        (Annotated[int, Is[lambda number: number > 0]], 1, 0, "beartype"),
        (Annotated[Points, Is[lambda points: bool(points.min() >= 0)]], holding(1), holding(-1), "beartype"),
        (Points, holding(1), holding(float("nan")), "NaN in row 2"),
        (Points, holding(1, torch.bfloat16), holding(float("inf"), torch.bfloat16), "infinity in row 2"),
        (dict, {"x": [np.ones(2)]}, {"x": [np.array([1, np.nan])]}, "NaN in row 1"),
        (float, 1, float("nan"), "nan"),
        (
            Indexed,
            {"p": z(4, 3), "at": torch.tensor([3])},
            {"p": z(4, 3), "at": torch.tensor([4])},
            "from 0 to 3",
        ),
        (
            Indexed,
            {"p": z(4, 3), "at": torch.tensor([0])},
            {"p": z(4, 3), "at": torch.tensor([-1])},
            "holds -1",
        ),
    ],
)
def test_inputs_and_outputs_are_checked_in_direct_calls(hint, good, bad, message):
    for stage_for in (
        (lambda value: between(hint, object, lambda _: 0)(value)),
        (lambda value: between(int, hint, lambda _: value)(0)),
    ):
        stage_for(good)
        with pytest.raises(CheckError, match=message):
            stage_for(bad)
        with debug(False):
            stage_for(bad)


def test_axes_are_bound_from_input_to_output():
    between(Points, Float[Tensor, "n 1"], lambda points: points[:, :1])(z(4, 3))
    between(Points, Float[Tensor, "n//2 3"], lambda points: points[:2])(z(4, 3))
    for gives in "n 3", "n-1 3":
        with pytest.raises(CheckError, match="Between promises"):
            between(Points, Float[Tensor, gives], lambda points: points[:2])(z(4, 3))


def test_a_stage_that_changes_rows_is_shown_its_input():
    with pytest.raises(CheckError, match=r'(?s)input\["p"\] +Float32\[Tensor, "4 3"\].*Resamples'):
        between(HasP, HasP, lambda cloud: {"p": cloud["p"][:2]})({"p": z(4, 3)})


def test_every_output_of_a_dag_node_is_checked():
    def dag(width):
        class Parts(Pipeline[Points, Float[Tensor, "m 3"]]):
            def transform(self, points):
                return [points[:1], points[1:, :width]]

        parts = Parts()
        return DAGPipeline({parts: Input(Points), Output("out"): parts})

    dag(3).transform(z(4, 3))
    with pytest.raises(CheckError, match=r"value\[1\]"):
        dag(2).transform(z(4, 3))


@pytest.mark.parametrize(
    ("value", "write", "where"),
    [
        (lambda: {"p": z(4, 3)}, lambda x: x["p"].add_(1), '"p"'),
        (lambda: {"p": z(4, 3)}, lambda x: x["p"].numpy().fill(1), '"p"'),
        (lambda: {"p": np.arange(4)}, lambda x: x["p"][::-1].sort(), '"p"'),
        (lambda: {"p": z(4, 3)}, lambda x: x.update(q=1), '"q"'),
        (lambda: {"p": z(4, 3)}, lambda x: x.update(p=z(4, 3)), '"p"'),
        (lambda: Tune([1]), lambda x: x.notes.append(2), "notes"),
    ],
)
def test_a_write_in_place_is_found(value, write, where):
    between(object, object)(value())
    with pytest.raises(CheckError, match=f"changed .*{where}.* in place"):
        between(object, object, write)(value())


def test_a_patch_must_return_the_key_it_promises_even_if_the_sample_has_it():
    class Lazy(Patch[HasPosition, HasPosition]):
        def apply(self, sample):
            return {}

    Radius()(make_sample())
    with pytest.raises(CheckError, match='promises "surface_position"'):
        Lazy()(make_sample())


def test_nan_is_reported_with_sample_key_and_row_even_if_it_is_not_drawn():
    pipeline, sample = MultiStagePipeline([PointSampling(SURFACE, 2)], input_type=Sample), make_sample(9)
    pipeline([sample])
    sample["volume_velocity"][17, 0] = float("nan")
    with pytest.raises(CheckError, match=r'index 9: .*"volume_velocity" holds NaN in row 17'):
        pipeline([sample])


def test_an_index_that_an_untyped_stage_spoils_is_found():
    def batch(shift):
        def spoil(sample):
            sample["supernode_idx"] += shift
            return sample

        collator = SparseTensorOffsetCollator("supernode_idx", "surface_position")
        return MultiStagePipeline([SupernodeSampling("surface_position", 4), spoil], [collator])(
            [make_sample()]
        )

    batch(0)
    with pytest.raises(CheckError, match="out of range"):
        batch(40)


def test_the_switch_nests():
    with debug(False):
        assert not current_modes().debug
    assert current_modes().debug


def test_a_job_has_the_modes_of_its_sender_in_its_own_thread_only():
    def here_and_in_another_thread():
        with ThreadPoolExecutor(1) as other:
            return current_modes(), other.submit(current_modes).result()

    sent = Modes(debug=False, profile=True)
    assert run_in_modes(sent, here_and_in_another_thread) == (sent, Modes(debug=True))


@pytest.mark.parametrize(("value", "code"), [("1", 1), ("0", 0)])
def test_the_environment_switches_it_on(value, code):
    script = "import typedflow\n@typedflow.stage\ndef f(x: list[int]) -> int: return 0\nf(['a'])"
    finished = subprocess.run(
        [sys.executable, "-c", script], env={**os.environ, "TYPEDFLOW_DEBUG": value}, capture_output=True
    )
    assert (finished.returncode, b"CheckError" in finished.stderr) == (code, bool(code))


@dataclass
class Outline:
    shape: list[int]


class Outlined(TypedDict):
    outline: Outline


def test_an_object_with_a_shape_of_its_own_is_no_array():
    with debug():
        renamed = (source(Outlined) >> RenameKeys({"outline": "new"}))({"outline": Outline([1, 2])})
    assert renamed == {"new": Outline([1, 2])}


@pytest.mark.parametrize("edit", [lambda x: x.double(), lambda x: x[1:], None])
def test_a_key_stage_is_held_to_the_keys_that_it_declares_no_effect_on(edit):
    class Meddling(RenameKeys):
        def __call__(self, sample):
            renamed = super().__call__(sample)
            if sample["meddle"]:
                normals = renamed.pop("surface_normals")
                renamed |= {"surface_normals": edit(normals)} if edit else {}
            return renamed

    stage = Meddling({"surface_pressure": "target"})
    with debug():
        assert "target" in stage({**make_sample(), "meddle": False})
        with pytest.raises(CheckError, match="surface_normals"):
            stage({**make_sample(), "meddle": True})
