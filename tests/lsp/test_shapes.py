"""Hovers and hints."""

import pytest

CHAIN = """
prepare = (
    source(Cloud)
    >> Radius()
    >> PointSampling(("position", "pressure", "radius"), 64)
    >> MomentNormalization("pressure", mean=0, std=2)
    >> RenameKeys({"pressure": "target"})
    >> ConcatTensor(("position", "radius"), "inputs", dim=1)
)
batch = MultiStagePipeline([prepare])(cars)
radius = batch["radius"]
"""


def hover_on(buffer, word, text=CHAIN):
    assert word.replace("‸", "") in text
    return buffer.program(text.replace(word.replace("‸", ""), word, 1)).hover().split("\n")[1:-1]


def test_a_key_tells_its_type_its_point_set_and_its_makers(buffer):
    assert hover_on(buffer, '["‸radius"]') == [
        '"radius": Float[Tensor, "batch 64 1"]',
        '# point set of 64 rows, drawn by PointSampling, shared with "inputs", "position", "target"',
        "# made by Radius, then changed by PointSampling, DefaultCollator",
    ]


@pytest.mark.parametrize(
    ("word", "first_line"),
    [
        ('(("‸position", "pressure"', '"position": Float[Tensor, "n 3"] Unit("m")'),
        ('{"pre‸ssure"', '"pressure": Float[Tensor, "64 1"] Normalized()'),
        ('"‸inputs"', '"inputs": Float[Tensor, "64 4"] Columns("position", "radius")'),
    ],
)
def test_a_key_has_the_type_of_the_place_where_it_is_named(buffer, word, first_line):
    assert hover_on(buffer, word)[0] == first_line


def test_an_operator_shows_the_record_on_its_edge(buffer):
    assert hover_on(buffer, "‸>> Moment") == [
        "# PointSampling >> MomentNormalization",
        '"position": Float[Tensor, "64 3"] Unit("m")  # rows drawn by PointSampling',
        '"pressure": Float[Tensor, "64 1"]  # rows drawn by PointSampling',
        '"radius": Float[Tensor, "64 1"]  # rows drawn by PointSampling',
        '"speed": Float[Tensor, "1"]',
    ]


def test_a_stage_shows_what_it_takes_and_gives(buffer):
    lines = hover_on(buffer, "Rename‸Keys")
    takes, gives = lines[: lines.index("# gives")], lines[lines.index("# gives") :]
    assert [line.partition(":")[0] for line in takes] == [
        "# takes",
        '"position"',
        '"pressure"',
        '"radius"',
        '"speed"',
    ]
    assert '"target": Float[Tensor, "64 1"] Normalized()  # rows drawn by PointSampling' in gives


@pytest.mark.parametrize("word", ["‸batch = ", "= ‸batch[", "‸prepare = ", "[‸prepare]", "‸MultiStage"])
def test_variables_show_their_records(buffer, word):
    assert any(line.startswith('"inputs": Float[Tensor, "') for line in hover_on(buffer, word))


def test_each_use_of_one_stage_shows_its_own_record(buffer):
    text = (
        'rename = RenameKeys({"speed": "u"})\nsource(Cloud) >> rename\nsource(Cloud) >> Radius() >> rename\n'
    )
    assert not any("radius" in line for line in hover_on(buffer, "Cloud) >> ‸rename", text))
    assert any("radius" in line for line in hover_on(buffer, "() >> ‸rename", text))


@pytest.mark.parametrize("text", ["x = 1 ‸>> 2", "‸cars", "# ‸source(Cloud)", "pr‸int(source(Cloud))"])
def test_other_code_has_no_hover(buffer, text):
    assert buffer.program(text).hover() is None


def test_hints_say_what_each_stage_changes(buffer):
    assert [label for _, label in buffer.program(CHAIN).hints()[:6]] == [
        "position [n 3]  pressure [n 1]  speed [1]",
        "+radius [n 1]",
        "position [64 3]  pressure, radius [64 1]",
        "pressure Normalized()",
        "+target [64 1]  -pressure",
        "+inputs [64 4]",
    ]
    assert buffer.hints()[1][0] == ">> Radius()"


def test_hints_stand_in_lists_and_stop_at_what_is_unknown(buffer):
    text = """
    MultiStagePipeline(
        [Radius(), lambda sample: sample, RenameKeys({"a": "b"})],
        input_type=Cloud,
    )
    """
    assert buffer.program(text).hints()[0] == ("[Radius()", "+radius [n 1]")
    assert not any("position" in label for _, label in buffer.hints())


def test_a_batch_that_the_code_has_changed_says_so(buffer):
    text = 'batch = MultiStagePipeline([source(Cloud)])(cars)\n%s\nbatch["‸position"]'
    assert "may have changed" not in buffer.program(text % "").hover()
    assert "may have changed" in buffer.program(text % 'batch["position"] = batch["position"][0]').hover()


def test_a_pipeline_has_its_hint_where_it_is_made_and_not_where_it_is_used(buffer):
    text = """
    collate = MultiStagePipeline([], input_type=Cloud)
    for batch in Loader(cars, collate):
        print(batch, collate(cars)["speed"])
    """
    assert [label for _, label in buffer.program(text).hints()] == [
        "position [batch n 3]  pressure [batch n 1]  speed [batch 1]"
    ]


def test_a_key_that_may_be_missing_is_marked(buffer):
    assert buffer.program("source(Cloud) >> When(bool(cars), Radius())").hints()[-1][1] == "+radius? [n 1]"
