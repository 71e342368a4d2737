import subprocess
import sys

from tests.conftest import ROOT

# mypy reports an unused ignore, so each ignored line must fail and every other line must pass.
PROGRAM = """
from collections.abc import Sequence
from typing import Any, TypedDict, assert_type

from torch.utils.data import Dataset

from typedflow import Collator, Processor
from typedflow.loader import Loader

class Sample(TypedDict):
    x: int

class Other(TypedDict):
    y: int

class Batch(TypedDict):
    xs: list[int]

def collate(samples: list[Sample]) -> Batch:
    raise NotImplementedError

def use(
    dataset: Dataset[Sample],
    listed: list[Sample],
    untyped: Dataset[dict[str, Any]],
    other: Dataset[Other],
    collator: Collator[Sample, Batch],
    processor: Processor[Sequence[Sample], Batch],
) -> None:
    assert_type(Loader(dataset, collator), Loader[Batch])
    assert_type(Loader(listed, processor), Loader[Batch])
    assert_type(Loader(dataset, collate), Loader[Batch])
    assert_type(Loader(untyped, collator), Loader[Batch])
    Loader(other, collator)  # type: ignore
    for batch in Loader(dataset, collator, batch_size=2):
        assert_type(batch["xs"], list[int])
        batch["xz"]  # type: ignore[typeddict-item]
"""


def test_mypy_knows_the_batch_without_the_plugin(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    # Following torch would take most of a minute, and one class of it is all that matters here.
    data = tmp_path / "torch" / "utils" / "data"
    data.mkdir(parents=True)
    for package in data.parents[1], data.parent:
        (package / "__init__.pyi").touch()
    (data / "__init__.pyi").write_text(
        "from typing import Generic, TypeVar\n"
        "T = TypeVar('T', covariant=True)\n"
        "class Dataset(Generic[T]):\n"
        "    def __getitem__(self, index: int) -> T: ...\n"
    )
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nstrict = True\nfollow_imports = silent\nno_site_packages = True\nmypy_path = {ROOT}\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "program.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
