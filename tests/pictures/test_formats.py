import json
import re
import shutil
from typing import TypedDict
from xml.etree import ElementTree

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.pictures import pipelines
from tests.pictures.pipelines import Sample, Sort, jitter
from typedflow import DAGPipeline, Input, MultiStagePipeline, Output, RandomPartition, When, source
from typedflow.core.stage import trace_of
from typedflow.pictures.diagram import Box, diagram_of
from typedflow.pictures.dot import as_dot, as_image
from typedflow.pictures.labels import printable
from typedflow.pictures.mermaid import as_mermaid
from typedflow.stages import DefaultCollator, MomentNormalization

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz's dot program is not installed")

AWKWARD = [
    'say "hi"',
    "two\nlines\r",
    "back\\slash \\N \\G \\",
    "<b>bold</b> &amp; <script>x</script>",
    "end",
    "subgraph",
    "direction TB",
    "`**bold**` _it_ $$x$$",
    "fa:fa-car %%{init}%% #35;",
    '"]) --> n0 ]]> a|b',
    "Größe\u2028\x00\ud800\uffff",
]


def drawn(stage):
    return diagram_of(trace_of(stage))


def arrows(stage):
    return [(each.tail.name, each.head.name, each.ports, each.label.title) for each in drawn(stage).arrows]


def tree(cluster):
    return [each.name if isinstance(each, Box) else {each.name: tree(each)} for each in cluster.members]


def named_all_over(name):
    """The name as a stage, a cluster, a port, an output, a key and a class, and in a warning."""
    record = TypedDict("Record", {name: int})
    split = RandomPartition(record, [name, "rest"], [0.5], name="split")
    inner = (source(record, name=name) >> jitter).named(name)
    return DAGPipeline({split: Input(record), inner: split[name], Output(name): inner}, name)


def test_ports_are_labelled():
    assert arrows(pipelines.dag()) == [
        ("input", "Words", "", "str"),
        ("Words", "Sort", "", "str"),
        ("Sort", "Label", "names as name", "str"),
        ("Sort", "Label", "numbers as number", "int"),
        ("Label", "labels", "", "str"),
        ("Sort", "counts", "numbers", "int"),
    ]
    assert arrows(Sort())[1:] == [("Sort", "numbers", "", "int"), ("Sort", "names", "", "str")]


def test_nested_composites_are_clusters():
    inner = ["input", "Words", "Sort", "Label", "labels", "counts"]
    assert tree(drawn(pipelines.nested()).root) == [
        *["input", {"labelling": inner}, {"again": ["Words", "Sort"]}],
        *["numbers", "names", "counts"],
    ]


def test_collators_stand_side_by_side():
    assert [arrow[:2] for arrow in arrows(pipelines.batches())][-6:] == [
        ("RenameKeys", "samples"),
        ("samples", "DefaultCollator"),
        ("samples", "ConcatSparseTensorCollator"),
        ("DefaultCollator", "RenameKeys"),
        ("ConcatSparseTensorCollator", "RenameKeys"),
        ("RenameKeys", "output"),
    ]


def test_the_last_arrow_has_every_key():
    label = drawn(pipelines.chain()).arrows[-1].label
    assert [row.key for row in label.rows] == ["position", "radius", "target"]


def test_only_unverified_arrows_are_marked():
    diagram = drawn(pipelines.untyped())
    assert [arrow.head.name for arrow in diagram.arrows if arrow.warning] == ["jitter", "Radius"]
    assert as_dot(diagram).count("dashed") == as_mermaid(diagram).count("-.->") == 2
    verified = drawn(pipelines.batches())
    assert "unverified" not in as_dot(verified) + as_mermaid(verified)


def test_a_doubt_about_the_input_of_a_composite_is_drawn():
    batches = MultiStagePipeline([], [DefaultCollator()], input_type=Sample)
    (_, _, into, _) = drawn(source(list[Sample]) >> jitter >> batches).arrows
    assert into.head.name == "DefaultCollator"
    assert "jitter is untyped" in " ".join(into.warning)


@needs_dot
def test_graphviz_reads_the_same_graph():
    diagram = drawn(pipelines.nested())
    read = json.loads(as_image(diagram, "json0"))
    names = [each["name"] for each in read["objects"]]
    assert sorted((names[each["tail"]], names[each["head"]]) for each in read["edges"]) == sorted(
        (arrow.tail.id, arrow.head.id) for arrow in diagram.arrows
    )
    assert sum(name.startswith("cluster") for name in names) == 2


def svg_texts(stage):
    return texts_in(as_image(drawn(stage), "svg"))


def texts_in(svg):
    drawing = ElementTree.fromstring(svg)
    tags = {element.tag.rpartition("}")[2] for element in drawing.iter()}
    assert tags <= {"svg", "g", "title", "polygon", "path", "ellipse", "text"}
    return [squeezed(element.text or "") for element in drawing.iter() if element.tag.endswith("text")]


def squeezed(text):
    return " ".join(text.split())


@needs_dot
def test_the_svg_has_the_types():
    assert {"+ radius", 'Float32[Tensor, "batch 64 1"]', "prepare"} <= set(svg_texts(pipelines.batches()))


def with_awkward_examples(test):
    for name in AWKWARD:
        test = example(name)(test)
    return given(st.text("\\\"'<>&;#[]{}|%`*_:- \nNab", min_size=1, max_size=8).filter(str.strip))(test)


@needs_dot
@settings(max_examples=20)
@with_awkward_examples
def test_names_stay_text_in_dot_and_svg(name):
    # The cluster, the stage in it, the port and the output.
    assert svg_texts(named_all_over(name)).count(squeezed(printable(name))) >= 4


@with_awkward_examples
def test_names_stay_text_in_mermaid(name):
    text, plain = (as_mermaid(drawn(named_all_over(each))) for each in (name, "x"))
    quoted = re.compile(r'"([^"\n]*)"')
    assert quoted.sub("", text) == quoted.sub("", plain)
    labels = quoted.findall(text.partition("classDef")[0])
    lines = [line for label in labels for line in re.sub("</?[bi]>", "", label).split("<br>")]
    assert not re.search(r"[<>&`*$%\\|]|direction |\b_|fa:", "".join(lines))
    decoded = [re.sub(r"#(\d+);", lambda code: chr(int(code[1])), line) for line in lines]
    assert decoded.count(printable(name)) >= 4


@needs_dot
def test_a_notebook_shows_the_same_svg():
    stage = pipelines.batches()
    svg = as_image(drawn(stage), "svg").decode()
    assert stage._repr_mimebundle_(include=None, exclude=None) == {
        "text/plain": str(stage),
        "image/svg+xml": svg,
    }


def test_without_graphviz_a_notebook_gets_mermaid_and_text(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    stage = pipelines.batches()
    mermaid = as_mermaid(drawn(stage))
    assert stage._repr_mimebundle_() == {"text/plain": str(stage), "text/vnd.mermaid": mermaid}


@pytest.mark.parametrize(
    ("condition", "title", "feeder"), [(True, "When", "Radius"), (False, "When (skipped)", "source")]
)
def test_items_pass_a_skipped_stage_by(condition, title, feeder):
    chain = source(Sample) >> When(condition, pipelines.Radius())
    assert f"  {title}" in str(chain).splitlines()
    assert [arrow.tail.name for arrow in drawn(chain).arrows if arrow.head.name == "output"] == [feeder]


def test_marks_are_drawn():
    chain = source(Sample) >> MomentNormalization("position", 0, 1)
    assert "Normalized()" in as_dot(drawn(chain))
    assert "Normalized#40;#41;" in as_mermaid(drawn(chain))
