"""The demo's files: cases, configs, statistics, schemas, and one right and two wrong programs."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from typedflow.aero.config import AeroConfig
from typedflow.aero.schemas import generate
from typedflow.aero.spheres import write_sphere_cases
from typedflow.data.statistics.measure import measure
from typedflow.schema.errors import ConfigError
from typedflow.support.files import atomic_path, write_text

CASES = 12
SCHEMAS_CONFIG, RAW_CONFIG, WAVES_CONFIG = "points.yaml", "raw.yaml", "waves.yaml"
IN_MILLIMETRES, HELD_OUT = "sphere_7", "sphere_12"

# The kind of model and the settings, by the config's name.
MODELS = {
    SCHEMAS_CONFIG: (
        "Point-based",
        "use_physics_features: true\nnum_surface_points: 256\nnum_volume_points: 1024",
    ),
    "upt.yaml": (
        "UPT",
        "num_surface_points: 256\nnum_supernodes: 32\nnum_surface_queries: 128\nnum_volume_queries: 512",
    ),
    "abupt.yaml": (
        "AB-UPT",
        "num_geometry_points: 256\nnum_geometry_supernodes: 32\n"
        "num_surface_anchor_points: 128\nnum_volume_anchor_points: 512",
    ),
    "graph.yaml": ("Graph network", "graph: {domain: surface, edges: {nearest: 6}}"),
}

_SPECS = """\
position_dim: 3
domains:
  surface:
    output_dims: {pressure: 1}
    feature_dim: {surface_normals: 3}
  volume:
    output_dims: {velocity: 3}
    feature_dim: {volume_sdf: 1, volume_normals: 3}
"""

_RAW = """\
# All cases as they are, for the audit.
data_specs: specs.yaml
dataset:
  root: cases
  cases: "sphere_*"
"""

_CONFIG = """\
# {model} batches from potential flow around spheres.
data_specs: specs.yaml
normalize: true
dataset_statistics: stats.yaml
unnormalized: [surface_normals, volume_normals]
{settings}
dataset:
  root: cases
  cases: "sphere_*"
  exclude: [{excluded}]
  splits: {{test: [{held_out}]}}
"""

_WAVES = """\
# Windows of waves that travel and fade, on a grid of one axis.
data_specs: {position_dim: 1, volume_output_dims: {height: 1}}
time: {history: 2}
grid: {domain: volume}
dataset:
  root: .
  splits: {test: [waves.npy/5]}
  fields:
    volume_height: {file: waves.npy, axes: case time x}
"""

_MYPY_INI = """\
[mypy]
plugins = typedflow.mypy
check_untyped_defs = True
"""

_PIPELINE = """\
pipeline = (
    source(Sample)
    >> PointSampling(items=({items}), num_points=256)
    >> Force()
)
"""

PIPELINES = {
    "right.py": _PIPELINE.format(items='"surface_pressure", "surface_normals"'),
    "wrong.py": _PIPELINE.format(items='"surface_pressure",'),
}

_FORCE = '-sample["surface_pressure"] * sample["surface_normals"]'
# Its edges are those of right.py, and its mistake is inside Force.
INSIDE = "inside.py"
WRONG_FORCE = '-sample["surface_pressure"].squeeze() * sample["surface_normals"]'

_PROGRAM = '''\
"""The pressure force at sampled points of a sphere. Check it with `typedflow check`, or run it."""

from pathlib import Path
from typing import TypedDict

from jaxtyping import Float32
from schemas import Sample
from torch import Tensor

from typedflow import Patch, source
from typedflow.aero import AeroConfig, open_dataset
from typedflow.stages import PointSampling


class Wall(TypedDict):
    surface_pressure: Float32[Tensor, "n 1"]
    surface_normals: Float32[Tensor, "n 3"]


class HasForce(TypedDict):
    surface_force: Float32[Tensor, "n 3"]


class Force(Patch[Wall, HasForce]):
    def apply(self, sample: Wall) -> HasForce:
        return {{"surface_force": {force}}}


{pipeline}
if __name__ == "__main__":
    config = AeroConfig.load(Path(__file__).parent / "{config}")
    print(pipeline(open_dataset(config, "train", Sample)[0])["surface_force"].shape)
'''


def write_project(folder: Path) -> None:
    """Add the files that `folder` lacks. If it holds other content under one of their names, add none."""
    with TemporaryDirectory() as name:
        fresh = Path(name)
        _write_files(fresh)
        files = {
            folder / file.relative_to(fresh): file.read_bytes()
            for file in sorted(fresh.rglob("*"))
            if file.is_file()
        }
    for file, content in files.items():
        if file.exists() and not (file.is_file() and file.read_bytes() == content):
            raise ConfigError(f"{file} differs from the demo's, and would be lost. Name another folder.")
    for file, content in files.items():
        if not file.exists():
            with atomic_path(file) as partial:
                partial.write_bytes(content)


def _write_files(folder: Path) -> None:
    write_sphere_cases(folder / "cases", CASES)
    positions = folder / "cases" / IN_MILLIMETRES / "surface_position.npy"
    np.save(positions, 1000 * np.load(positions))
    np.save(folder / "waves.npy", _waves())
    for name, text in {"specs.yaml": _SPECS, RAW_CONFIG: _RAW, WAVES_CONFIG: _WAVES}.items():
        write_text(folder / name, text)
    for name, (model, settings) in MODELS.items():
        text = _CONFIG.format(model=model, settings=settings, excluded=IN_MILLIMETRES, held_out=HELD_OUT)
        write_text(folder / name, text)
    config = folder / SCHEMAS_CONFIG
    measure(AeroConfig.load(config)).statistics.save(folder / "stats.yaml")
    generate(config, folder / "schemas.py")
    write_text(folder / "mypy.ini", _MYPY_INI)
    for name, pipeline in PIPELINES.items():
        write_text(folder / name, _PROGRAM.format(pipeline=pipeline, force=_FORCE, config=SCHEMAS_CONFIG))
    inside = _PROGRAM.format(pipeline=PIPELINES["right.py"], force=WRONG_FORCE, config=SCHEMAS_CONFIG)
    write_text(folder / INSIDE, inside)


def _waves() -> NDArray[np.float32]:
    """Six runs of 21 time steps at 32 points, each with another phase and height."""
    run, time, x = np.ogrid[:6, :21, : 2 * np.pi : 33j]
    heights = (1 + run / 5) * 0.98**time * np.sin(x[..., :-1] + run - 0.2 * time)
    return np.asarray(heights, np.float32)
