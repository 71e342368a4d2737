import runpy
import sys
from functools import partial

import pytest
import torch

from tests.conftest import ROOT
from typedflow import aero


@pytest.mark.usefixtures("shared_data")
def test_the_example_model_trains_as_well_from_a_shuffled_store(tmp_path, monkeypatch, request):
    monkeypatch.syspath_prepend(ROOT / "examples")
    request.addfinalizer(partial(sys.modules.pop, "surrogate_schemas", None))
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)
    errors, convert = {}, aero.convert
    for shuffle in False, True:
        monkeypatch.setattr(aero, "convert", partial(convert, shuffle=shuffle))
        train = runpy.run_path(str(ROOT / "examples" / "train_surrogate.py"))["main"]
        errors[shuffle], baseline, *_ = train(tmp_path / str(shuffle), epochs=100)
    assert aero.AeroConfig.load(tmp_path / "True" / "store" / "config.yaml").draw_blocks == 32
    assert errors[True] == pytest.approx(errors[False], rel=0.05)
    assert errors[True] < 0.8 * baseline
