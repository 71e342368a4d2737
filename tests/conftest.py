import os
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

from typedflow.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"

# The reasons for which a test may skip in CI, since nothing that could be installed would make it run.
_EXCUSES = [
    "needs a GPU",
    "needs Linux",
    "other systems read runs through the mapping",
    "needs a file system that takes any bytes",
    "this system reserves memory",
    "this system cannot read without waiting",
    # Another part of `make test` runs each of these.
    r"needs? Python 3\.\d+",
    "this mypy has no parallel workers",
    *([] if find_spec("torch") else ["could not import 'torch'"]),
    *([] if SHARED.exists() else [r"\.\./shared"]),
]


def _fail_a_skip_in_ci(report):
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not any(re.search(excuse, reason) for excuse in _EXCUSES):
            report.outcome = "failed"
            report.longrepr = f"{reason}. In CI that is a failure: install what is missing in .ci/run."
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_a_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_a_skip_in_ci((yield))


@pytest.fixture(scope="session")
def shared_data():
    """Real files, which have their own licences and so lie beside the project."""
    folder = SHARED / "data"
    if not folder.is_dir():
        pytest.skip("the real data files in ../shared/data are absent")
    return folder


@dataclass
class Finished:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return Finished(stopped.value.code, *capsys.readouterr())

    return run
