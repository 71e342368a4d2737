"""The same results cold, from the cache, in parallel and under the daemon, and after edits."""

import os
import re
import shutil

import pytest

from tests.plugin import checking

RECORDS = """\
from typing import Annotated, Final, TypedDict
from jaxtyping import Float
from torch import Tensor
from typedflow import Unit
Points = Float[Tensor, "n 3"]
KEY: Final = "pos"

class Cloud(TypedDict):
    pos: Points
    p: Float[Tensor, "n 1"]

PASCAL = Unit("Pa")
Length = Annotated[Float[Tensor, "n 1"], Unit("m")]
"""

STAGES = """\
from typing import Any, TypedDict
from jaxtyping import Float
from torch import Tensor
from typedflow import Pipeline, Processor, source, stage
from typedflow.stages import PointSampling, RenameKeys
from edited.records import Cloud, Points

class Load(Processor[str, Cloud]):
    def __call__(self, item: str) -> Any: ...

class Center(Processor[Float[Tensor, "n 3"], Tensor]):
    def __call__(self, item: Points) -> Any: ...

class Wanted(TypedDict):
    pos: Float[Tensor, "m 3"]
    p: Float[Tensor, "m 1"]

@stage
def positions(path: str) -> Points:
    raise NotImplementedError

rename = RenameKeys({"p": "target"})
sampled = source(Cloud) >> PointSampling(("pos", "p"), 8)

class Signed(Pipeline[Any, Any]):
    def __init__(self) -> None:
        super().__init__(bytes, int)
    def transform(self, item: Any) -> Any: ...

from typing import Annotated
from torch import nn
from typedflow import MultiStagePipeline, Unit
from edited.records import PASCAL

Pressure = Annotated[Float[Tensor, "n 1"], PASCAL]

@stage
def drag(pressure: Annotated[Tensor, Unit("Pa")]) -> float: return 0.0
@stage
def area(length: "Annotated[Tensor, Unit('m')]") -> float: return 0.0

class Resize(Processor[Tensor, Float[Tensor, "{self.size} 5"]]):
    def __init__(self, size: int = 16) -> None:
        self.size = size
    def __call__(self, item: Tensor) -> Any: ...

class Net(nn.Module):
    def forward(self, image: Float[Tensor, "b 16 5"]) -> Any: ...

class Images(TypedDict):
    image: Float[Tensor, "16 5"]

images = MultiStagePipeline(input_type=Images)
"""

USER = """\
from typedflow import DAGPipeline, Input, Output, source
from typedflow.stages import RenameKeys
from edited.records import KEY
from edited.stages import Center, Load, Signed, Wanted, positions, rename, sampled

KEYS = {KEY: "x"}
Load().expect(Wanted)

def by_class() -> object: return Load().expect(Wanted)
def by_function() -> object: return positions >> Center()
def by_literal() -> object: return source(Wanted) >> rename
def by_point_set() -> object: return sampled.expect(Wanted)
def by_constant() -> object: return source(Wanted) >> RenameKeys(KEYS)

center = Center()
dag = {center: positions, positions: Input(str), Output("out"): center}
def by_graph() -> object: return DAGPipeline(dag)
def by_constructor() -> object: return Signed().expect(int)

from jaxtyping import Float
from torch import Tensor
from edited.records import Length
from edited.stages import Net, Pressure, Resize, area, drag, images

def by_named_mark() -> object: return source(Pressure) >> drag
def by_mark() -> object: return source(Length) >> area
def by_size() -> object: return Resize().expect(Float[Tensor, "16 5"])
def by_model() -> object: return images >> Net()
def by_call(net: Net) -> object: return net(**images([]))
"""

# The file, its old and new text, and the errors that follow in modules which were not touched.
EDITS = [
    (
        "records",
        '"n 3"',
        '"n 2"',
        [("stages", 12, "signature"), *(("user", line, "shape") for line in (7, 9, 10, 12, 16))],
    ),
    ("records", 'p: Float[Tensor, "n 1"', 'p: Float[Tensor, "other 1"',
     [("stages", 23, "rows"), *(("user", line, "rows") for line in (7, 9))]),
    ("records", '= "pos"', '= "pose"', [("user", 13, "key")]),
    ("records", 'Unit("Pa")', 'Unit("kPa")', [("user", 25, "unit")]),
    ("records", 'Unit("m")', 'Unit("mm")', [("user", 26, "unit")]),
    ("stages", "Unit('m')", "Unit('km')", [("user", 26, "unit")]),
    ("stages", "int = 16", "int = 17", [("user", 27, "shape")]),
    ("stages", '"b 16 5"', '"b 16 6"', [("user", 28, "shape"), ("user", 29, "shape")]),
    ("stages", "bytes, int", "bytes, str", [("user", 18, "type")]),
    ("stages", '{"p":', '{"q":', [("user", 11, "key")]),
    ("stages", '("pos", "p")', '("pos",)', [("user", 12, "rows")]),
    ("stages", 'Processor[Float[Tensor, "n 3"]', 'Processor[Float[Tensor, "n 3 1"]',
     [("stages", 12, "signature"), ("user", 10, "shape"), ("user", 16, "shape")]),
]  # fmt: skip


class Project:
    def __init__(self, folder):
        self.folder = checking.make_project(folder, real_torch=False)
        self.texts = {"__init__": "", "records": RECORDS, "stages": STAGES, "user": USER}
        self._clock = 0
        (folder / "edited").mkdir()
        for name, text in self.texts.items():
            self.write(f"edited/{name}.py", text)

    def write(self, name, text):
        # mypy tells an edit by its size and its time in whole seconds.
        self._clock += 10
        (self.folder / name).write_text(text)
        os.utime(self.folder / name, (self._clock, self._clock))

    def touch_all_but_the_library(self):
        for path in (self.folder / "cases").glob("[a-z]*.py"):
            if path.stem != "library":
                self.write(f"cases/{path.name}", path.read_text() + "# touched\n")


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("modes"))


@pytest.fixture(scope="module")
def cold(small):
    return checking.check(small.folder, ".")


@pytest.fixture(scope="module")
def daemon(small, cold):
    def check():
        return checking.check(small.folder, "check", ".", module="mypy.dmypy")

    started = checking.run(
        "mypy.dmypy", "start", "--timeout", "300", "--", "--follow-imports=normal", cwd=small.folder
    )
    assert started.returncode == 0, started.stderr
    yield check
    checking.run("mypy.dmypy", "stop", cwd=small.folder)


@pytest.fixture(params=["cache", "daemon"])
def recheck(request, small, cold):
    return (
        request.getfixturevalue("daemon")
        if request.param == "daemon"
        else lambda: checking.check(small.folder, ".")
    )


def test_the_stand_in_for_torch_changes_nothing(cold, findings):
    assert cold == [
        each
        for each in findings
        if each.file.startswith("cases/") and not re.search(checking.SLOW_CASES, each.file)
    ]


def test_checking_again_gives_the_same(small, cold, recheck):
    assert recheck() == cold
    small.touch_all_but_the_library()
    assert recheck() == cold


# mypy gives its workers 3 seconds to start, by a compiled constant. On this clock that is 5 minutes.
PATIENT_MYPY = """\
import time
from mypy.__main__ import console_entry

clock, start = time.time, time.time()
time.time = lambda: start + (clock() - start) / 100
console_entry()
"""


def test_parallel_workers_give_the_same(small, cold):
    if "--num-workers" not in checking.run("mypy", "--help", cwd=small.folder).stdout:
        pytest.skip("this mypy has no parallel workers")
    small.write("patient_mypy.py", PATIENT_MYPY)
    try:
        arguments = ("cases", "edited", "--num-workers=2", "--cache-dir=.parallel")
        assert checking.check(small.folder, *arguments, module="patient_mypy") == cold
    finally:
        (small.folder / "patient_mypy.py").unlink()


@pytest.mark.parametrize(("name", "old", "new", "expected"), EDITS, ids=[edit[2] for edit in EDITS])
def test_an_edit_reaches_the_modules_that_it_breaks(name, old, new, expected, small, cold, recheck):
    assert recheck() == cold
    small.write(f"edited/{name}.py", small.texts[name].replace(old, new))
    try:
        new_findings = [each for each in recheck() if each not in cold]
    finally:
        small.write(f"edited/{name}.py", small.texts[name])
    assert [(each.file, each.line, each.code) for each in new_findings] == [
        (f"edited/{module}.py", line, f"typedflow-{code}") for module, line, code in expected
    ]


BROKEN = """\
from typedflow import DAGPipeline, Processor, source
from typedflow.stages import RenameKeys
from cases.library import Area, Center, Legacy, Sample

source(Sample) >> Legacy()
Center() >> Area()  # type: ignore[typedflow-shape]
source() >> RenameKeys(3) >> 3
DAGPipeline().expect()
class Half(Processor[int]): ...
Center() >> Area()
"""


def test_broken_programs_ignores_and_the_default_codes(small, cold):
    config = (small.folder / "mypy.ini").read_text()
    small.write("default.ini", config.replace(f"enable_error_code = {checking.UNVERIFIED}\n", ""))
    small.write("broken.py", BROKEN)
    try:
        found = checking.check(small.folder, "broken.py", "--config-file=default.ini", "--cache-dir=.default")
    finally:
        (small.folder / "broken.py").unlink()
    assert {each.line for each in found} == {7, 8, 9, 10}
    assert [(each.line, each.code) for each in found if "typedflow" in each.code] == [(10, "typedflow-shape")]


FAULTY_PLUGIN = """\
from typedflow.mypy import plugin
from typedflow.mypy.features import chains

def fail(*arguments):
    raise ZeroDivisionError

chains.link = fail
"""


def test_plain_mypy_reports_a_crash_of_the_plugin(small, cold):
    config = (
        (small.folder / "mypy.ini").read_text().replace(f"enable_error_code = {checking.UNVERIFIED}\n", "")
    )
    small.write("faulty.ini", config.replace("typedflow.mypy", "faulty/plugin.py"))
    (small.folder / "faulty").mkdir()
    small.write("faulty/plugin.py", FAULTY_PLUGIN)
    try:
        found = checking.check(
            small.folder, "edited/stages.py", "--config-file=faulty.ini", "--cache-dir=.faulty"
        )
    finally:
        shutil.rmtree(small.folder / "faulty")
    assert [(each.line, each.code) for each in found] == [(23, "typedflow-crash")]
    assert "ZeroDivisionError" in found[0].message
