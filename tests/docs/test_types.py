"""Every python block of the manual passes mypy, with the plugin, and basedpyright.

A checker may object only where the page shows a mistake: in a block whose output is an exception,
or on a line for which a `console` block prints an error. Generated schemas come from the page's own
`$ typedflow generate` lines.
"""

import contextlib
import json
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from tests.docs.page import FENCE
from tests.docs.test_manual import WITH_CODE
from typedflow.cli import main

_RAISES = re.compile(r"^\w*(Error|Exception|Warning): ", re.MULTILINE)
_WRONG_PAGE = """\
```python
from jaxtyping import Float
from torch import Tensor
from typedflow import source

size: int = "wrong"
source(Float[Tensor, "n 2"]).expect(Float[Tensor, "n 3"])
```
```python
text: str = 1 + len(None)
```
```text output
TypeError: ...
```
"""


class Package:
    """The python of one page as a package, in which each line has the number that it has on the page."""

    def __init__(self, text, folder):
        self.folder, self.shown_wrong = folder, set()
        folder.mkdir()
        programs, starts = defaultdict(str), {}
        fences = list(FENCE.finditer(text))
        for fence, following in zip(fences, [*fences[1:], None], strict=True):
            kind, body = fence.groups()
            start, title = text.count("\n", 0, fence.start(2)), re.search(r'title="(.+)"', kind)
            if title:
                (folder / title[1]).parent.mkdir(parents=True, exist_ok=True)
                (folder / title[1]).write_text(body, encoding="utf-8")
                starts[title[1]] = start
            if kind.startswith("python"):
                # A page may write one file twice.
                name = (
                    "__init__.py" if not title else f"line_{start}.py" if title[1] in programs else title[1]
                )
                programs[name] += "\n" * (start - programs[name].count("\n")) + body
                if following and following[1] == "text output" and _RAISES.search(following[2]):
                    self.shown_wrong.update(range(start + 1, start + 1 + body.count("\n")))
            elif kind == "console":
                self._generate(body)
                for file, line in re.findall(r"^(\S+\.py):(\d+)(?::\d+)?: error", body, re.MULTILINE):
                    self.shown_wrong.add(starts.get(file, 0) + int(line))
        self._write({"__init__.py": "", **programs})

    def _generate(self, transcript):
        for line in re.findall(r"^\$ typedflow (generate .*)", transcript, re.MULTILINE):
            with contextlib.chdir(self.folder), contextlib.suppress(SystemExit):
                main(shlex.split(line))

    def _write(self, programs):
        """Pages use the same names for their modules, so each imports its own through its package."""
        generated = {each.name: each.read_text("utf-8") for each in self.folder.glob("*.py")}
        programs = generated | programs
        local = "|".join(Path(name).stem for name in programs)
        for name, text in programs.items():
            text = re.sub(
                rf"^(\s*)from ({local}) import", rf"\1from {self.folder.name}.\2 import", text, flags=re.M
            )
            text = re.sub(rf"^import ({local})$", rf"from {self.folder.name} import \1", text, flags=re.M)
            (self.folder / name).write_text(text, encoding="utf-8")


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    root = tmp_path_factory.mktemp("manual")
    (root / "mypy.ini").write_text(
        "[mypy]\nplugins = typedflow.mypy\ncheck_untyped_defs = True\ndisable_error_code = import-untyped\n"
    )
    texts = {page.name: page.read_text("utf-8") for page in WITH_CODE} | {"wrong.md": _WRONG_PAGE}
    return {name: Package(text, root / re.sub(r"\W", "_", name)) for name, text in texts.items()}


def output_of(root, *arguments):
    done = subprocess.run([sys.executable, "-m", *arguments], cwd=root, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stdout


def mypy_errors(root):
    for line in output_of(root, "mypy", "--output=json", ".").splitlines():
        if (error := json.loads(line))["severity"] == "error":
            yield root / error["file"], error["line"], error["message"]


def basedpyright_errors(root):
    report = json.loads(output_of(root, "basedpyright", "--pythonpath", sys.executable, "--outputjson", "."))
    for error in report["generalDiagnostics"]:
        if error["severity"] == "error":
            yield Path(error["file"]), error["range"]["start"]["line"] + 1, error["message"]


@pytest.fixture(scope="module", params=[mypy_errors, basedpyright_errors], ids=["mypy", "basedpyright"])
def errors(request, packages):
    """One run of each checker serves all pages."""
    found = list(request.param(packages["wrong.md"].folder.parent))
    return {
        name: [
            f"{name}:{line}: {message}"
            for file, line, message in found
            if file.is_relative_to(package.folder) and line not in package.shown_wrong
        ]
        for name, package in packages.items()
    }


@pytest.mark.parametrize("page", [page.name for page in WITH_CODE])
def test_the_code_of_a_page_is_accepted(errors, page):
    assert not errors[page], "\n".join(errors[page])


def test_a_wrong_page_fails_except_where_it_shows_the_mistake(errors, request):
    with_plugin = request.node.callspec.id == "mypy"
    assert [each.split(":")[1] for each in errors["wrong.md"]] == (["6", "7"] if with_plugin else ["6"])
