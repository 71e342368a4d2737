from contextlib import ExitStack

import pytest

from tests.editors import language_server
from tests.lsp.editor import Buffer


@pytest.fixture(scope="session")
def mypy_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("editor-cache")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my project")
    # It ends mypy's search for a config.
    (folder / ".git").mkdir()
    return folder


@pytest.fixture(scope="module")
def client(project, mypy_cache):
    with ExitStack() as running:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("MYPY_CACHE_DIR", str(mypy_cache))
            patch.setenv("HOME", str(project))
            patch.delenv("XDG_CONFIG_HOME", raising=False)
            client = running.enter_context(language_server.typedflow(project))
        yield client


@pytest.fixture
def open_file(client, project):
    buffers = []

    def opened(name):
        buffers.append(Buffer(client, project / name))
        return buffers[-1]

    yield opened
    for buffer in buffers:
        buffer.close()


@pytest.fixture
def buffer(open_file):
    """A file that was never saved."""
    return open_file("prepare.py")
