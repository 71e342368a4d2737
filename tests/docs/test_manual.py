import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.page import FENCE
from tests.pictures.test_formats import needs_dot
from typedflow import TypeMismatchException

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_CODE = [
    page for page in PAGES if re.search("^```(python|console)", page.read_text("utf-8"), re.MULTILINE)
]


def run(page, folder):
    command = [sys.executable, Path(__file__).with_name("page.py"), page]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, id=page.name, marks=[needs_dot] * (page.name == "guide.md")) for page in WITH_CODE],
)
def test_the_code_runs_and_prints_what_the_page_says(page, tmp_path):
    done = run(page, tmp_path)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("```python\nprint(1)\n```\n```text output\n1\n```", True),
        ("```python\nprint(1)\n```\n```text output\n2\n```", False),
        ("```python\n1 / 0\n```", False),
        ("```console\n$ typedflow nothing\nDone.\n```", False),
    ],
)
def test_a_wrong_page_fails(text, passes, tmp_path):
    (tmp_path / "page.md").write_text(text)
    assert (run("page.md", tmp_path).returncode == 0) == passes


def test_the_readme_s_program_gives_a_batch_and_then_its_mistake_fails_at_construction():
    (program,) = [text for kind, text in FENCE.findall(PAGES[0].read_text("utf-8")) if "prepare.py" in kind]
    names = {"__name__": __name__}
    with pytest.raises(TypeMismatchException, match="rows do not line up"):
        exec(program, names)
    assert [tensor.shape for tensor in names["batch"].values()] == [(2, 64, 3), (2, 64, 1)]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in prose(PAGES[0])] == []


def test_the_configs_leave_the_seed_to_the_loader():
    """Under torch's own DataLoader, a config's seed would repeat every epoch."""
    files = [*PAGES, *(ROOT / "examples/configs").glob("*.yaml")]
    assert [file.name for file in files if re.search("^seed:", file.read_text("utf-8"), re.MULTILINE)] == []
