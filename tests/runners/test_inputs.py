import os

import pytest

from typedflow.runners import file_iterator
from typedflow.schema.errors import DataError


@pytest.fixture
def folder(tmp_path):
    names = ["b.mid", "a.MID", "c.txt", "pyramid", "sub dir/é.mid", "z.mid"]
    litter = [".DS_Store", "._b.mid", "Thumbs.db", "__MACOSX/b.mid", ".git/d.mid", "$RECYCLE.BIN/e.mid"]
    for name in names + litter:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(name.encode())
    return tmp_path


def names(*arguments, **options):
    return [data.decode() for data in file_iterator(*arguments, **options)]


def test_files_come_sorted_and_without_litter(folder):
    assert names(folder) == ["a.MID", "b.mid", "c.txt", "pyramid", "sub dir/é.mid", "z.mid"]


@pytest.mark.parametrize("extension", ["mid", ".mid", "MID"])
def test_an_extension_needs_no_dot_and_has_no_case(folder, extension):
    assert names(str(folder), extension) == ["a.MID", "b.mid", "sub dir/é.mid", "z.mid"]
    assert names(folder, extension, recurse=False) == ["a.MID", "b.mid", "z.mid"]


def test_the_home_folder(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    assert names("~/sub dir") == ["sub dir/é.mid"]


def test_a_loop_of_links_and_a_pipe_do_not_hang(folder):
    before = names(folder)
    (folder / "sub dir/up").symlink_to(folder)
    os.mkfifo(folder / "pipe")
    assert names(folder) == before


def test_a_broken_link_is_reported(folder):
    (folder / "gone.mid").symlink_to(folder / "nowhere")
    with pytest.raises(DataError, match=r"gone\.mid"):
        names(folder, "mid")


def test_wrong_arguments_are_refused_at_the_call(folder):
    with pytest.raises(DataError, match="does not exist"):
        file_iterator(folder / "missing")
    with pytest.raises(DataError, match="is not a folder"):
        file_iterator(folder / "b.mid")
    with pytest.raises(ValueError, match="extension is empty"):
        file_iterator(folder, "")
