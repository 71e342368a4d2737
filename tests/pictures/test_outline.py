import pickle
import textwrap
from typing import NotRequired, TypedDict

import pytest

from tests.pictures import pipelines
from tests.pictures.pipelines import Radius, Sample, Words
from typedflow import DAGPipeline, Input, MultiStagePipeline, Output, Pipeline, Processor, source
from typedflow.stages import DefaultCollator, PointSampling, RenameKeys


def block(text):
    return textwrap.dedent(text).strip("\n")


def test_a_chain_shows_what_each_stage_does_to_the_keys():
    assert str(pipelines.chain()) == block("""
        prepare
          input: Sample
              position  Float32[Tensor, "points 3"]
              pressure  Float32[Tensor, "points 1"]
          source: Sample
              (the same keys)
          PointSampling
            ~ position  Float32[Tensor, "64 3"]
            ~ pressure  Float32[Tensor, "64 1"]
          Radius
            + radius  Float32[Tensor, "64 1"]
              (2 other keys)
          RenameKeys
            - pressure
            + target    Float32[Tensor, "64 1"]
              (2 other keys)
          output
              position  Float32[Tensor, "64 3"]
              radius    Float32[Tensor, "64 1"]
              target    Float32[Tensor, "64 1"]
    """)


def test_a_dag_shows_what_feeds_each_stage():
    assert str(pipelines.nested()) == block("""
        DAGPipeline
          input: str
          labelling  <- input
            Words: str  <- input
            Sort  <- Words
              output "numbers": int
              output "names": str
            Label: str  <- {"name": Sort["names"], "number": Sort["numbers"]}
            output "labels": str  <- Label
            output "counts": int  <- Sort["numbers"]
          again  <- labelling["labels"]
            Words: str
            Sort
              output "numbers": int
              output "names": str
          output "numbers": int  <- again["numbers"]
          output "names": str  <- again["names"]
          output "counts": int  <- labelling["counts"]
    """)


def test_a_multi_stage_pipeline_shows_its_three_lists():
    lines = str(pipelines.batches()).splitlines()
    headings = [line.strip() for line in lines[1:] if not line.startswith("   ")]
    assert headings == [
        "input: Sequence[Sample]",
        "sample processors",
        "collators",
        "batch processors",
        "output",
    ]
    assert '      y          Float32[Tensor, "batch 64 1"]' in lines


def test_edited_lists_are_shown_as_they_are_now():
    pipeline = MultiStagePipeline([source(Sample)], [DefaultCollator()])
    assert "radius" not in str(pipeline)
    pipeline.sample_processors.append(Radius())
    assert "+ radius" in str(pipeline)


def test_a_pipeline_that_no_longer_builds_can_still_be_printed():
    pipeline = MultiStagePipeline([source(Sample)])
    pipeline.sample_processors.append(RenameKeys({"absent": "x"}))
    assert 'the key "absent" is missing' in repr(pipeline)
    assert "text/plain" in pipeline._repr_mimebundle_()


def test_unverified_edges_are_marked():
    assert "? unverified: jitter is untyped" in str(pipelines.untyped())
    assert "unverified" not in str(pipelines.batches())


def test_a_second_draw_of_the_same_size_is_a_change():
    twice = source(Sample) >> PointSampling(("position",), 8) >> PointSampling(("position",), 8)
    assert str(twice).count('~ position  Float32[Tensor, "8 3"]') == 2


def test_optional_and_odd_keys():
    odd = TypedDict("Odd", {"two\nlines": int, "maybe": NotRequired[str]})
    assert str(source(odd)).splitlines()[2:4] == ['      "two\\nlines"  int', "      maybe?        str"]


def test_a_patch_alone_shows_what_it_needs():
    assert 'input: HasPosition\n      position  Float[Tensor, "n 3"]' in str(Radius())


@pytest.mark.parametrize("make", [pipelines.chain, pipelines.batches, pipelines.nested])
def test_a_composite_shows_its_outline_at_the_prompt_and_after_pickling(make):
    assert repr(pickle.loads(pickle.dumps(make()))) == str(make())


def test_a_single_stage_is_brief_in_a_list():
    assert repr([Words(), Words(name="split")]) == '[<Words>, <Words "split">]'


def test_a_debugger_that_looks_at_an_unfinished_stage_changes_nothing():
    class Late(Pipeline):
        def __init__(self):
            repr(self)
            super().__init__(int, str)

        def transform(self, item):
            return [str(item)]

    assert str(Late()) == "Late\n  input: int\n  output: str"


def test_a_deep_dag_needs_no_recursion():
    class Same(Processor[int, int]):
        def __call__(self, item):
            return item

    stages = [Same(name=f"s{number}") for number in range(2000)]
    dag = DAGPipeline(dict(zip([*stages, Output("end")], [Input(int), *stages], strict=True)))
    assert "s1999: int  <- s1998" in str(dag)
    assert list(dag._repr_mimebundle_()) == ["text/plain"]
