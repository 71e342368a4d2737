import pytest

from typedflow.aero import AeroConfig


@pytest.fixture
def drafted(cli, tmp_path):
    def draft(folder, *flags):
        file = tmp_path / "project" / "config.yaml"
        file.parent.mkdir()
        for done in (cli("init", folder, "-o", file, *flags), cli("run", file, "--debug")):
            assert done.code == 0, done.err
        return AeroConfig.load(file), file.read_text()

    return draft
