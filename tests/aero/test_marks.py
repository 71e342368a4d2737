"""Units, normalization and columns, from a data spec to generated types."""

from typing import get_args, get_type_hints

import pytest

from tests.aero.making import generated
from tests.aero.stepping import MODES, SPECS, STATISTICS, STEPS, case
from typedflow import Columns, Normalized, TypeMismatchException, Unit, debug
from typedflow.aero import AeroConfig, AeroMultistagePipeline

UNITS = {"surface_pressure": "Pa", "surface_position": "m", "surface_area": "m2", "u_inf": "m/s", "cd": 1}


def settings(counts, **more):
    return {"data_specs": {**SPECS, "units": UNITS}, "use_physics_features": True, **counts, **STEPS, **more}


def marks(record, key):
    notes = get_args(get_type_hints(record, include_extras=True)[key])[1:]
    return [note for note in notes if isinstance(note, Unit | Normalized | Columns)]


@pytest.mark.parametrize(("mode", "role"), [("points", ""), ("upt", "_query"), ("ab-upt", "_anchor")])
@pytest.mark.parametrize("normalize", [False, True])
def test_the_generated_types_carry_the_marks(mode, role, normalize, tmp_path, monkeypatch):
    values = settings(MODES[mode], normalize=normalize, dataset_statistics="absent.yaml")
    module = generated(tmp_path, values, monkeypatch)
    assert marks(module.Sample, "surface_pressure") == [Unit("Pa")]
    expected = {
        "surface_pressure_target": [Normalized()] if normalize else [Unit("1")],
        f"surface{role}_position": [Normalized()] if normalize else [Unit("m")],
        "surface_area": [Unit("m2")],
        "center": [Unit("m")],
        # Only the statistics know whether it is normalized.
        "u_inf": [] if normalize else [Unit("m/s")],
        f"surface{role}_features": [Columns(f"surface{role}_normals")],
    }
    assert {key: marks(module.Batch, key) for key in expected} == expected
    config = AeroConfig.model_validate({**values, "dataset_statistics": STATISTICS})
    pipeline = AeroMultistagePipeline(config, module.Sample, module.Batch)
    with debug():
        assert pipeline.for_evaluation()([case()]).keys() == module.Batch.__annotations__.keys()


def test_physical_types_are_refused_by_a_pipeline_that_normalizes(tmp_path, monkeypatch):
    module = generated(tmp_path, settings(MODES["points"]), monkeypatch)
    config = AeroConfig.model_validate(
        settings(MODES["points"], normalize=True, dataset_statistics=STATISTICS)
    )
    with pytest.raises(TypeMismatchException, match="Normalized"):
        AeroMultistagePipeline(config, module.Sample, module.Batch)
