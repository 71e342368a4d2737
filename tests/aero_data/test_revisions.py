"""A reader that has been corrected gives other values for files that have not changed."""

import numpy as np
import pytest

from tests.aero_data.cases import config_of, write_cases
from typedflow import ConfigError
from typedflow.aero import AeroConfig, convert, measure, open_dataset
from typedflow.data.formats.entries import NpzReader


@pytest.fixture
def config(tmp_path):
    write_cases(tmp_path / "cases", ["a"])
    np.savez(tmp_path / "cases/a/flow.npz", p=np.arange(6.0))
    return config_of(tmp_path / "cases", {"fields": {"surface_pressure": {"file": "flow.npz", "array": "p"}}})


def correct_the_reader(monkeypatch, shift):
    earlier = NpzReader.array
    monkeypatch.setattr(NpzReader, "array", lambda *arguments: earlier(*arguments) + shift)
    monkeypatch.setattr(NpzReader, "revision", NpzReader.revision + 1)


def test_its_cases_are_converted_again(config, tmp_path, monkeypatch):
    convert(config, store := tmp_path / "store")
    correct_the_reader(monkeypatch, 10)
    assert (convert(config, store).converted, convert(config, store).unchanged) == (["a"], ["a"])
    assert open_dataset(AeroConfig.load(store / "config.yaml"))[0]["surface_pressure"].min() == 10


def test_statistics_are_refused_only_if_the_values_differ(config, monkeypatch):
    config = config.model_copy(update={"dataset_statistics": measure(config).statistics, "normalize": True})
    correct_the_reader(monkeypatch, 0)
    assert len(open_dataset(config)) == 1
    correct_the_reader(monkeypatch, 10)
    with pytest.raises(ConfigError, match='other values for "surface_pressure"'):
        open_dataset(config)
