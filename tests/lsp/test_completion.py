import pytest

from tests.lsp.editor import CLOUD, PRELUDE

WITH_RADIUS = sorted([*CLOUD, "radius"])
OWN_STAGE = """
class Forget(KeyStage[Needs[Literal["after"]], Drops[Literal["keys"]]]):
    def __init__(self, label: str, keys: tuple[str, ...], after: str = "speed") -> None:
        self.keys, self.after = keys, after
    def __call__(self, sample: Any) -> Any: ...
"""
DAG = """
class Halves(TypedDict):
    left: list[Cloud]
    right: list[Cloud]
class Pair(TypedDict):
    one: Cloud
    other: Cloud
class Split(Fork[Cloud, Halves]):
    def transform(self, item: Cloud) -> Halves: ...
class Join(Processor[Pair, Cloud]):
    def __call__(self, item: Pair) -> Cloud: ...
split, join = Split(), Join()
"""
COLLATE = 'collate = MultiStagePipeline([source(Cloud) >> RenameKeys({"pressure": "target"})])\n'
BATCH = ["position", "speed", "target"]

OFFERED = {
    "a tuple": ('source(Cloud) >> PointSampling(("‸",), 64)', CLOUD),
    "not twice": ('source(Cloud) >> PointSampling(("position", "‸"), 64)', ["pressure", "speed"]),
    "a begun key": ("source(Cloud) >> PointSampling(['pr‸'], 64)", CLOUD),
    "a conversion": ('source(Cloud) >> PointSampling(frozenset({"‸"}), 64)', CLOUD),
    "a keyword": ('source(Cloud) >> PointSampling(("position",), 64, weights="‸")', CLOUD),
    "after a patch": ('source(Cloud) >> Radius() >> PointSampling(("‸",), 64)', WITH_RADIUS),
    "after a rename": (
        'source(Cloud) >> RenameKeys({"position": "x"}) >> MomentNormalization("‸", mean=0, std=1)',
        ["pressure", "speed", "x"],
    ),
    "a dict's keys": ('source(Cloud) >> RenameKeys({"‸": "x"})', CLOUD),
    "a dict without its colon": ('source(Cloud) >> RenameKeys({"‸"})', CLOUD),
    "a missing argument": ('source(Cloud) >> PointSampling(("‸"))', CLOUD),
    "a list of stages": (
        'MultiStagePipeline([Radius(), PointSampling(("‸",), 8)], input_type=Cloud)',
        WITH_RADIUS,
    ),
    "a collator": (
        'MultiStagePipeline([Radius()], [DefaultCollator(("‸",))], input_type=Cloud)',
        WITH_RADIUS,
    ),
    "a batch stage": (
        'MultiStagePipeline([], [DefaultCollator(("speed",))], [RenameKeys({"‸": "x"})], input_type=Cloud)',
        ["speed"],
    ),
    "before a mistake": (
        'MultiStagePipeline([Radius(), PointSampling(("‸",), 8), RenameKeys({"no": "x"})], input_type=Cloud)',
        WITH_RADIUS,
    ),
    "under a condition": (
        'source(Cloud) >> Radius() >> When(bool(cars), RenameKeys({"‸": "x"}))',
        WITH_RADIUS,
    ),
    "a stage in a variable": (
        'draw = PointSampling(("‸",), 8)\nsource(Cloud) >> Radius() >> draw',
        WITH_RADIUS,
    ),
    "keys in a variable": ('KEYS = ("‸",)\nsource(Cloud) >> Radius() >> PointSampling(KEYS, 8)', WITH_RADIUS),
    "a chain that gets its source later": (
        'tail = RenameKeys({"speed": "u"}) >> RenameKeys({"‸": "x"})\nsource(Cloud) >> tail',
        ["position", "pressure", "u"],
    ),
    "a stage that is not connected": ('source(Cloud) >> Radius()\nPointSampling(("‸",), 8)', WITH_RADIUS),
    "in a function": ('def make():\n    return source(Cloud) >> PointSampling(("‸",), 8)', CLOUD),
    "in a DAG": (
        'draw = PointSampling(("‸",), 8)\nDAGPipeline({draw: Input(Cloud), Output("drawn"): draw})',
        CLOUD,
    ),
    "a third party's stage": (OWN_STAGE + 'source(Cloud) >> Forget("x", ("‸",))', CLOUD),
    "its second effect": (OWN_STAGE + 'source(Cloud) >> Forget("x", (), after="‸")', CLOUD),
    "a parameter": (
        "@computed\ndef load(position: Tensor, pre‸) -> Tensor: ...\nsource(Cloud) >> Radius() >> load",
        ["pressure", "radius", "speed"],
    ),
    "a first parameter": ('@computed("x")\ndef load(‸) -> Tensor: ...\nsource(Cloud) >> load', CLOUD),
    "a batch": (COLLATE + 'collate(cars)["‸"]', BATCH),
    "a batch in a variable": (COLLATE + 'batch = collate(cars)\nbatch.get("‸")', BATCH),
    "a loader": (
        COLLATE + 'def train():\n    for batch in Loader(cars, collate):\n        batch["‸"]',
        BATCH,
    ),
    "a sample": ('(source(Cloud) >> Radius())(cars[0])["‸"]', WITH_RADIUS),
    "a model's result": (
        "class Net(nn.Module):\n    def forward(self, sample: Cloud) -> HasRadius: ...\nNet()(cars[0])['‸']",
        ["radius"],
    ),
    "a port": (DAG + 'DAGPipeline({split: Input(Cloud), Output("a"): split["‸"]})', ["left", "right"]),
    "a PipelineKey": (DAG + 'PipelineKey(split, "‸")', ["left", "right"]),
    "an input's name": (DAG + 'DAGPipeline({join: {"one": split["left"], "‸": split["right"]}})', ["other"]),
    "a DAG's outputs": (
        DAG + 'DAGPipeline({split: Input(Cloud), Output(): split}).transform(cars[0])["‸"]',
        ["left", "right"],
    ),
    "no comma after a new stage": (
        'MultiStagePipeline([\n    DropKeys(["‸"])\n    Radius(),\n], input_type=Cloud)',
        CLOUD,
    ),
    "nor its brackets": (
        'MultiStagePipeline([\n    DropKeys(["‸\n    Radius(),\n], input_type=Cloud)',
        CLOUD,
    ),
    "no comma after a new key": ('source(Cloud) >> DropKeys([\n    "‸"\n    "speed",\n])', CLOUD[:2]),
    "nor its value": ('source(Cloud) >> RenameKeys({\n    "‸"\n    "speed": "u",\n})', CLOUD),
    "no colon, and a docstring below": (COLLATE + 'if collate(cars)["‸"]\ndef f():\n    """Text."""', BATCH),
    "through tqdm": (
        COLLATE + 'from tqdm import tqdm\nfor batch in tqdm(Loader(cars, collate)):\n    batch["‸"]',
        BATCH,
    ),
    "through a DataLoader": (
        COLLATE
        + 'from torch.utils.data import *\nfor b in DataLoader(cars, collate_fn=collate):\n    b["‸"]',
        BATCH,
    ),
    "Magenta's name": (
        DAG + 'from typedflow.compat.magenta import pipeline\npipeline.Key(split, "‸")',
        ["left", "right"],
    ),
    "an open quote": ('source(Cloud) >> PointSampling(("‸', CLOUD),
    "an open quote and more code": (
        'x = source(Cloud) >> PointSampling(("‸\ny = 1\n\ndef f():\n    pass',
        CLOUD,
    ),
    "one quote in a whole line": (
        '(source(Cloud) >> PointSampling(("position", "‸), 8)).expect(Cloud)',
        CLOUD[1:],
    ),
    "an open quote in a long chain": (
        'x = (\n    source(Cloud)\n    >> Radius()\n    >> PointSampling(("‸\n    >> Radius()\n)',
        WITH_RADIUS,
    ),
    "an open subscript": (
        COLLATE + 'for batch in Loader(cars, collate):\n    print(batch["‸\n    break',
        BATCH,
    ),
    "an open condition": (COLLATE + 'if collate(cars)["‸\n    pass', BATCH),
    "an open signature": ("source(Cloud) >> Radius()\n@computed\ndef load(‸", WITH_RADIUS),
    "faults elsewhere": (
        'a = = 1\nsource(Cloud) >> PointSampling(("‸",), 8)\ndef f(:\n    b = (1,\nc = 2',
        CLOUD,
    ),
    "after wide characters": ('"😀é"; source(Cloud) >> PointSampling(("‸",), 8)', CLOUD),
}
NOT_OFFERED = {
    "a new key": 'source(Cloud) >> RenameKeys({"speed": "‸"})',
    "a target": 'source(Cloud) >> ConcatTensor(("position", "pressure"), "‸", dim=1)',
    "a name": 'source(Cloud) >> PointSampling(("position",), 8, name="‸")',
    "a third party's other argument": OWN_STAGE + 'source(Cloud) >> Forget("‸", ())',
    "a declared record": 'def f(cloud: Cloud):\n    cloud["‸"]',
    "a plain dict": '{"a": 1}["‸"]',
    "a plain function": "source(Cloud) >> Radius()\ndef load(‸): ...",
    "a comment": 'source(Cloud) >> Radius()  # PointSampling(("‸',
}


@pytest.mark.parametrize(("text", "keys"), OFFERED.values(), ids=OFFERED)
def test_keys_are_offered(buffer, text, keys):
    assert buffer.program(text).offered() == keys


@pytest.mark.parametrize("text", NOT_OFFERED.values(), ids=NOT_OFFERED)
def test_nothing_is_offered_where_no_key_is_wanted_or_the_python_server_knows_it(buffer, text):
    assert buffer.program(text).offered() == []


def test_an_item_shows_the_type_that_its_key_has_there(buffer):
    items = buffer.program(
        'source(Cloud) >> PointSampling(("position",), 8) >> RenameKeys({"‸": "x"})'
    ).items()
    assert {key: item["detail"] for key, item in items.items()} == {
        "position": 'Float[Tensor, "8 3"] Unit("m")',
        "pressure": 'Float[Tensor, "n 1"]',
        "speed": 'Float[Tensor, "1"]',
    }


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ('("pre‸s",), 8)', '("pressure",), 8)'),
        ('("😀", "‸"), 8)', '("😀", "pressure"), 8)'),
        ('("position", ‸), 8)', '("position", "pressure"), 8)'),
        ('("pre‸', '("pressure'),
    ],
)
def test_an_item_replaces_what_was_begun(buffer, typed, written):
    assert buffer.program(f"source(Cloud) >> PointSampling({typed}").accepting("pressure").endswith(written)


def test_a_key_is_written_as_text_whatever_it_holds(buffer):
    odd = 'Odd = TypedDict("Odd", {"it\'s \\"a\\"\\n```": int})\nsource(Odd) >> RenameKeys({%s: "x"})'
    for quotes in ('"‸"', "'‸'"):
        written = buffer.program(odd % quotes).accepting('it\'s "a"\n```')
        assert buffer.type(written).problems() == []


def test_windows_line_ends_and_form_feeds_move_nothing(buffer):
    buffer.program('\f\n# \u2028\nsource(Cloud) >> PointSampling(("‸",), 8)')
    crlf = buffer.text.replace('(("', '(("‸').replace("\n", "\r\n")
    assert buffer.type(crlf).accepting("speed") == crlf.replace("‸", "speed")


def test_after_an_untyped_stage_no_type_is_claimed(buffer):
    buffer.program('source(Cloud) >> (lambda sample: sample) >> DropKeys(["‸speed"])')
    assert (buffer.items()["speed"]["detail"], buffer.hover()) == ("a key of another edge", None)


def test_a_byte_order_mark_moves_nothing(open_file):
    config = open_file("marked.yaml").type("\ufeffnormal‸ise: true\ndata_specs: {}")
    assert config.fixes() == {'Change to "normalize"': "\ufeffnormalize: true\ndata_specs: {}"}
    assert open_file("marked.py").type(f'\ufeff{PRELUDE}source(Cloud) >> DropKeys(["‸"])').offered() == CLOUD
