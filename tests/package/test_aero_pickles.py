"""What each version stored of an aero project gives the batches that commit 217e2a6 gave."""

import gzip
import importlib
import json
import pickle
import sys
from dataclasses import replace

import pytest
import torch

from tests.package.pickled_aero import STORED, Counts, objects, results
from typedflow import debug
from typedflow.aero import AeroMultistagePipeline, open_dataset
from typedflow.aero.schemas import schema_records
from typedflow.specs.headers import GeneratedModule

pytestmark = pytest.mark.filterwarnings("error::typedflow.TypedflowWarning")
VERSION_3 = STORED.with_name("version_3")
EXPECTED = json.loads((STORED / "results.json").read_text())


def unpickled(folder=STORED):
    files = {file.name.partition(".")[0]: file for file in folder.glob("*.pickle.gz")}
    return {name: pickle.loads(gzip.decompress(file.read_bytes())) for name, file in files.items()}


def version_3():
    return unpickled(VERSION_3)


def pickled_again():
    return pickle.loads(pickle.dumps(unpickled()))


def assert_stored(batch, name):
    assert batch.keys() == EXPECTED[name].keys()
    for key, values in EXPECTED[name].items():
        # The last bit of a product of matrices depends on the processor.
        torch.testing.assert_close(torch.as_tensor(batch[key]), torch.tensor(values), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("make", [unpickled, version_3, pickled_again, objects])
def test_stored_pickles_and_statistics_give_the_stored_batches(make):
    found = results(make())
    assert found.keys() == EXPECTED.keys()
    for name, batch in found.items():
        assert_stored(batch, name)


@pytest.mark.parametrize("folder", [STORED, VERSION_3])
def test_the_stored_module_is_accepted_and_true(folder, monkeypatch):
    monkeypatch.delitem(sys.modules, "steps_schemas", raising=False)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    module = importlib.import_module("steps_schemas")
    config = objects()["config"]
    pipeline = AeroMultistagePipeline(config, module.Sample, module.Batch)
    with debug():
        assert_stored(pipeline(list(open_dataset(config, "train", module.Sample))), "steps")
    assert not pipeline.unverified_edges()


def test_the_stored_module_is_current_although_it_has_no_kinds(tmp_path):
    stored = STORED / "steps_schemas.py"
    module = GeneratedModule(stored, STORED / "steps.yaml", schema_records(STORED / "steps.yaml", [Counts]))
    assert "Kind(" in module.text()
    assert module.staleness() is None
    (tmp_path / "new.py").write_text(stored.read_text().replace(" = 2", " = 3"))
    assert "is stale" in replace(module, path=tmp_path / "new.py").staleness()
