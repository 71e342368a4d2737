"""What commit 217e2a6 stored of an aero project gives the batches that it gave then."""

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
EXPECTED = json.loads((STORED / "results.json").read_text())


def unpickled():
    files = {file.name.partition(".")[0]: file for file in STORED.glob("*.pickle.gz")}
    return {name: pickle.loads(gzip.decompress(file.read_bytes())) for name, file in files.items()}


def pickled_again():
    return pickle.loads(pickle.dumps(unpickled()))


def assert_stored(batch, name):
    assert batch.keys() == EXPECTED[name].keys()
    for key, values in EXPECTED[name].items():
        # The last bit of a product of matrices depends on the processor.
        torch.testing.assert_close(torch.as_tensor(batch[key]), torch.tensor(values), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("make", [unpickled, pickled_again, objects])
def test_stored_pickles_and_statistics_give_the_stored_batches(make):
    found = results(make())
    assert found.keys() == EXPECTED.keys()
    for name, batch in found.items():
        assert_stored(batch, name)


def test_the_stored_module_is_accepted_and_true(monkeypatch):
    monkeypatch.syspath_prepend(STORED)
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
