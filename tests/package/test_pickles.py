import json
import pickle
from pathlib import Path

import pytest

from tests.package.pickled import DATA, objects, results

STORED = Path(__file__).parent / "pickles" / "version_1"


def unpickled():
    return {file.stem: pickle.loads(file.read_bytes()) for file in STORED.glob("*.pickle")}


@pytest.mark.parametrize("make", [unpickled, objects])
def test_stored_pickles_and_new_objects_give_the_stored_draws(make, monkeypatch):
    monkeypatch.chdir(DATA)
    assert results(make()) == json.loads((STORED / "results.json").read_text())


def test_stored_pickles_print_and_pickle_again(monkeypatch):
    monkeypatch.chdir(DATA)
    old, new = unpickled(), objects()
    for name in ("chain", "batches", "dag"):
        assert str(old[name]) == str(new[name])
    # It keeps the stages that it was stored with.
    assert str(old["aero"]).partition("  output")[2] == str(new["aero"]).partition("  output")[2] != ""
    assert results(pickle.loads(pickle.dumps(old))) == results(new)
