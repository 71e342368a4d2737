import pytest

from tests.plugin import checking, edges, random_chains


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    folder = checking.make_project(tmp_path_factory.mktemp("plugin"), real_torch=True)
    (folder / "table.py").write_text(edges.program())
    (folder / "random_chains.py").write_text(random_chains.program())
    (folder / "wrong_list.py").write_text(
        "from typedflow import Collator\n"
        "class Total(Collator[int, int]):\n"
        "    def __call__(self, samples: list[str]) -> int:\n"
        "        return len(samples)\n"
    )
    return folder


@pytest.fixture(scope="session")
def findings(project):
    """The one run of mypy over the real torch, which takes most of these tests' time."""
    return checking.check(project, ".")
