import pytest

from tests.handover.bodies import write_cases


@pytest.fixture
def project(tmp_path):
    write_cases(tmp_path / "project")
    return tmp_path / "project"
