"""Small data sets on disk."""

import json

import numpy as np
import pytest
import yaml

from typedflow.aero import AeroConfig
from typedflow.schema.errors import DataError

SPECS = {
    "position_dim": 3,
    "domains": {
        "surface": {"output_dims": {"pressure": 1}, "feature_dim": {"surface_sdf": 1}},
        "volume": {"output_dims": {"velocity": 3}, "feature_dim": {"volume_sdf": 1}},
    },
}
SHAPES = {
    "surface_position": (6, 3),
    "surface_pressure": (6,),
    "volume_position": (9, 3),
    "volume_velocity": (9, 3),
}


def write_cases(root, names=("run_1", "run_2", "run_10"), shapes=SHAPES):
    rng, cases = np.random.default_rng(0), {}
    for name in names:
        (root / name).mkdir(parents=True)
        cases[name] = {key: rng.normal(size=shape).astype(np.float32) for key, shape in shapes.items()}
        for key, array in cases[name].items():
            np.save(root / name / f"{key}.npy", array)
    return cases


def config_of(root, dataset=None, **keys):
    return AeroConfig.model_validate(
        {"data_specs": SPECS, "dataset": {"root": root, **(dataset or {})}, **keys}
    )


def config_file(folder, dataset=None, **keys):
    """A config for the cases in `folder/cases`."""
    path = folder / "config.yaml"
    mapping = {"data_specs": SPECS, "dataset": {"root": "cases", **(dataset or {})}, **keys}
    path.write_text(yaml.safe_dump(mapping, sort_keys=False))
    return path


def surface_config(root, file, outputs, position_dim=3, **sources):
    """One domain whose positions are in `file`; each output's source adds to `file` too."""
    specs = {"position_dim": position_dim, "surface_output_dims": outputs}
    fields = {
        f"surface_{name}": {"file": file, **source} for name, source in {"position": {}, **sources}.items()
    }
    return config_of(root, {"fields": fields}, data_specs=specs)


def mesh_case(root, mesh, file, case="a", **options):
    (root / case).mkdir(parents=True, exist_ok=True)
    mesh.save(root / case / file, **options)
    return root / case / file


def stored_folder(store, case):
    """Where the files of a case's current version are."""
    return store / case / json.loads((store / "manifest.json").read_text())["cases"][case][0]


def fault(action):
    with pytest.raises(DataError) as raised:
        action()
    return str(raised.value)


def contents(folder):
    """Every file and folder, hidden ones included."""
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def same(tensor, array):
    array = np.asarray(array, np.float32)
    return tensor.numpy().dtype == np.float32 and np.array_equal(tensor, array.reshape(len(array), -1))
