import gzip
import inspect
import pickle
import sys
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import pytest
import torch

from typedflow import migrations
from typedflow.migrations import MOVED_CLASSES, MOVED_MODULES, Gone
from typedflow.stages import MomentNormalization


def named(path):
    module, _, name = path.rpartition(".")
    return pickle.loads(f"ctypedflow.{module}\n{name}\n.".encode())


@pytest.mark.parametrize("old", MOVED_MODULES)
def test_an_old_module_has_the_classes_of_its_successor(old):
    home = import_module(f"typedflow.{MOVED_MODULES[old]}")
    for name, value in inspect.getmembers(home, inspect.isclass):
        if value.__module__ == home.__name__ and f"{old}.{name}" not in MOVED_CLASSES:
            assert named(f"{old}.{name}") is value
    assert not hasattr(import_module(f"typedflow.{old}"), "never_there")


@pytest.mark.parametrize(("old", "new"), MOVED_CLASSES.items())
def test_an_old_class_is_found(old, new):
    assert named(old) is (named(new) if new else Gone)


def test_a_module_that_still_exists_serves_a_class_that_has_left_it(monkeypatch):
    monkeypatch.setitem(MOVED_CLASSES, "support.keywords.Left", "core.dag.Input")
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.delitem(sys.modules, "typedflow.support.keywords", raising=False)
    migrations.serve_old_modules()
    assert named("support.keywords.Left") is named("core.dag.Input")
    assert "def " in inspect.getsource(sys.modules["typedflow.support.keywords"])


@dataclass(frozen=True)
class Old:
    size: int


class OldPair(NamedTuple):
    first: int
    second: int


def test_the_state_of_a_class_that_is_gone_can_be_read(monkeypatch):
    stored = pickle.dumps((Old(3), OldPair(1, 2)))
    for name in ("Old", "OldPair"):
        monkeypatch.setitem(globals(), name, Gone)
    old, pair = pickle.loads(stored)
    assert (old.size, pair.arguments) == (3, (1, 2))


def test_a_pickle_holds_nothing_that_a_stage_works_out():
    stage = MomentNormalization("p", mean=1, std=2)
    stage({"p": torch.ones(2)})
    assert b"_Affine" not in pickle.dumps(stage)


@pytest.mark.parametrize("version", [1, 2])
def test_a_pickled_loader_goes_on_where_it_stood(version):
    """It was `Loader(range(8), list, 2, True, num_workers=1)`, one batch into its second epoch."""
    stored = Path(__file__).parent / "pickles" / "loaders" / f"version_{version}.pickle.gz"
    loader = pickle.loads(gzip.decompress(stored.read_bytes()))
    for each in pickle.loads(pickle.dumps(loader)), loader:
        each.load_state_dict(each.state_dict())
        assert [list(each), list(each)] == [[[5, 6], [4, 0], [2, 7]], [[6, 1], [0, 7], [3, 5], [2, 4]]]
