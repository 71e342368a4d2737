"""The generated pages, and the site's check of links. `make test` builds the real site."""

import subprocess
import sys

import pytest

from manual.pages import GENERATED, ROOT


@pytest.mark.parametrize("name", GENERATED)
def test_a_generated_page_is_current(name):
    assert (ROOT / "docs" / name).read_text("utf-8") == GENERATED[name](), "run `make docs`"


@pytest.mark.parametrize("name", GENERATED)
def test_every_row_of_a_generated_page_is_described(name):
    assert [row for row in GENERATED[name]().splitlines() if row.endswith("|  |")] == []


@pytest.mark.parametrize(
    ("link", "complaint"),
    [
        ("../README.md#speed", None),
        ("../examples/flow.py", None),
        ("../README.md#sped", "#sped"),
        ("../READ.md", "READ.md"),
        ("../examples/flo.py", "flo.py"),
    ],
)
def test_a_broken_link_fails_the_build(link, complaint, tmp_path):
    files = {
        "mkdocs.yml": f"INHERIT: {ROOT / 'mkdocs.yml'}\nhooks: [{ROOT / 'manual/site.py'}]\n"
        "plugins: []\nnav: [README.md, docs/page.md]",
        "README.md": "# Home\n\n## Speed",
        "docs/page.md": f"[there]({link})",
        "examples/flow.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    build = [sys.executable, "-m", "mkdocs", "build", "--config-file", tmp_path / "mkdocs.yml"]
    done = subprocess.run(build, cwd=ROOT, capture_output=True, text=True)
    if complaint:
        assert done.returncode == 1
        assert complaint in done.stderr
    else:
        assert done.returncode == 0, done.stderr
