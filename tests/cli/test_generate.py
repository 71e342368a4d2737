"""`typedflow generate` for pipelines that are written in Python, and its marks."""

import shutil
from pathlib import Path

import pytest

from tests.cli.test_check import write
from tests.conftest import ROOT
from typedflow import debug, example, source
from typedflow.cli.importing import imported_module

JOB = """\
import enum
from pathlib import Path
from typing import Annotated, Literal, NotRequired, TypedDict
import numpy as np
from jaxtyping import Float32
from torch import Tensor
from typedflow import *
from typedflow.stages import *

class Cloud(TypedDict):
    position: Float32[Tensor, "n 3"]
    pressure: Annotated[Float32[Tensor, "n 1"], Unit("Pa")]

@computed
def radius(position: Float32[Tensor, "n 3"]) -> Float32[Tensor, "n 1"]:
    return position.norm(dim=1, keepdim=True)

"""
CHAIN = 'source(Cloud) >> PointSampling(("position", "pressure"), 64) >> radius'


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.dont_write_bytecode", True)


@pytest.fixture
def generate(cli):
    def run(program, target="job.py:pipeline"):
        write("job.py", JOB + program)
        done = cli("generate", target, "-o", "schemas.py")
        assert done.code == 0, done.err
        assert cli("generate", target, "-o", "schemas.py", "--check").code == 0
        with imported_module(Path("schemas.py"), Path.cwd()) as module:
            return module

    return run


def classes(module):
    return [name for name, each in vars(module).items() if getattr(each, "__module__", "") == "schemas"]


@pytest.mark.parametrize("target", ["job.py:pipeline", "job:pipeline"])
def test_a_chain_gives_its_input_each_step_and_its_result(generate, target):
    schemas = generate(f"pipeline = {CHAIN}", target)
    assert classes(schemas) == ["Sample", "AfterPointSampling", "Result"]
    assert list(schemas.Result.__annotations__) == ["position", "pressure", "radius"]
    assert (
        'pressure: Annotated[Float32[Tensor, "drawn_points=64 1"], Unit("Pa"), Drawn("drawn_points")]'
        in Path("schemas.py").read_text()
    )
    assert f'from "{target}"' in Path("schemas.py").read_text()


def test_batches_dags_and_models(generate):
    batches = f'MultiStagePipeline([{CHAIN}, MomentNormalization("radius", 0, 1)])'
    assert classes(generate(f"pipeline = {batches}"))[-1] == "Batch"
    assert (
        '"batch drawn_points=64 1"], Normalized(), Drawn("drawn_points")]' in Path("schemas.py").read_text()
    )
    model = "import torch\nclass Net(torch.nn.Module):\n    def forward(self, radius: Tensor) -> Cloud: ...\n"
    assert classes(generate(f"{model}pipeline = {batches} >> Net()"))[-2:] == ["Batch", "Result"]
    dag = generate('pipeline = DAGPipeline({radius: Input(Cloud), Output("my clouds"): radius})')
    assert list(example(dag.Result)["my clouds"][0]) == ["position", "pressure", "radius"]


def test_the_pipeline_may_expect_the_type_that_is_generated_from_it(generate, cli):
    program = "from schemas import Result\npipeline = ({}).expect(Result)"
    generate(program.format(CHAIN))
    assert cli("check", "job.py:pipeline", "--strict").code == 0
    renamed = program.format(CHAIN + ' >> RenameKeys({"radius": "r"})')
    write("job.py", JOB + renamed)
    assert "is stale" in cli("generate", "job.py:pipeline", "-o", "schemas.py", "--check").err
    assert list(generate(renamed).Result.__annotations__) == ["position", "pressure", "r"]
    assert cli("check", "job.py:pipeline", "--strict").code == 0


def test_values_of_every_kind_keep_their_types(generate):
    program = """
class Inner(TypedDict):
    array: Float32[np.ndarray, "m"]
    bare: Tensor
class Mixed(TypedDict):
    list: list[Inner]
    pair: tuple[int, str | None]
    many: tuple[float, ...]
    split: Literal["a\\"b", 3]
    table: NotRequired[dict[str, bytes]]
    file: Path | None
pipeline = source(Mixed)
"""
    schemas = generate(program)
    with imported_module(Path("job.py"), Path.cwd()) as job, debug():
        source(schemas.Result)(example(job.Mixed))
        assert not (source(schemas.Sample) >> source(job.Mixed) >> source(schemas.Result)).unverified_edges()


def test_a_class_of_the_pipeline_s_own_module_makes_no_import_circle(generate, cli):
    program = """
from schemas import Result
class Kind(enum.Enum):
    CAR = 1
pipeline = source(TypedDict("Case", {"kind": Kind})).expect(Result)
"""
    generate(program)
    assert 'kind: "job.Kind"' in Path("schemas.py").read_text()
    assert cli("graph", "job.py:pipeline").code == 0


def test_names_and_keys_stay_text(generate):
    text = '"""\n1/0 # \\ é'
    schemas = generate(
        f"pipeline = source(Cloud) >> RenameKeys({{'pressure': {text!r}}}, name={text!r}) >> radius"
    )
    assert text in schemas.Result.__annotations__


@pytest.mark.parametrize(
    ("target", "output", "message"),
    [
        ("job.py", "schemas.py", "Name one, as in job.py:pipeline"),
        ("job.py:plain", "schemas.py", "has known keys"),
        ("job.py:pipeline", "job.py", "was not generated, and would be lost"),
    ],
)
def test_what_cannot_be_generated(cli, target, output, message):
    write("job.py", text := f"{JOB}pipeline = {CHAIN}\nplain = source(int)")
    done = cli("generate", target, "-o", output)
    assert done.code == 1
    assert message in done.err
    assert (Path("job.py").read_text(), Path("schemas.py").exists()) == (text, False)


def test_a_module_of_version_1_is_replaced_by_one_with_marks(cli):
    for name in ("version_1.yaml", "version_1_schemas.py"):
        shutil.copy(ROOT / "tests/aero/stored" / name, name)
    command = ("generate", "version_1.yaml", "-o", "version_1_schemas.py")
    assert "is stale" in cli(*command, "--check").err
    assert cli(*command).code == 0
    assert "Columns(" in Path("version_1_schemas.py").read_text()
    assert cli(*command, "--check").code == 0


def test_another_module_of_the_same_name_is_imported_as_it_is(generate, cli):
    generate(f"pipeline = {CHAIN}")
    write("next.py", "import typedflow\nfrom schemas import Result\npipeline = typedflow.source(Result)")
    assert cli("generate", "next.py:pipeline", "-o", "other/schemas.py").code == 0
    assert "radius: Annotated[Float32" in Path("other/schemas.py").read_text()
