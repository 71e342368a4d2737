"""The demo's files: cases, configs, statistics, schemas, and one right and two wrong programs."""

from pathlib import Path
from tempfile import TemporaryDirectory

from typedflow.aero.config import AeroConfig
from typedflow.aero.schemas import generate
from typedflow.aero.spheres import write_sphere_cases
from typedflow.data.statistics.measure import measure
from typedflow.schema.errors import ConfigError
from typedflow.support.files import atomic_path, write_text

CASES = 4
SCHEMAS_CONFIG = "points.yaml"

# The kind of model and the settings, by the config's name.
MODELS: dict[str, tuple[str, dict[str, object]]] = {
    "points.yaml": (
        "Point-based",
        {"use_physics_features": True, "num_surface_points": 256, "num_volume_points": 1024},
    ),
    "upt.yaml": (
        "UPT",
        {
            "num_surface_points": 256,
            "num_supernodes": 32,
            "num_surface_queries": 128,
            "num_volume_queries": 512,
        },
    ),
    "abupt.yaml": (
        "AB-UPT",
        {
            "num_geometry_points": 256,
            "num_geometry_supernodes": 32,
            "num_surface_anchor_points": 128,
            "num_volume_anchor_points": 512,
        },
    ),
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
    print(pipeline(open_dataset(config, sample=Sample)[0])["surface_force"].shape)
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
    write_text(folder / "specs.yaml", _SPECS)
    for name, (model, settings) in MODELS.items():
        lines = "\n".join(f"{key}: {value}" for key, value in settings.items())
        write_text(folder / name, _CONFIG.format(model=model, settings=lines))
    config = folder / SCHEMAS_CONFIG
    measure(AeroConfig.load(config)).statistics.save(folder / "stats.yaml")
    generate(config, folder / "schemas.py")
    write_text(folder / "mypy.ini", _MYPY_INI)
    for name, pipeline in PIPELINES.items():
        write_text(folder / name, _PROGRAM.format(pipeline=pipeline, force=_FORCE, config=SCHEMAS_CONFIG))
    inside = _PROGRAM.format(pipeline=PIPELINES["right.py"], force=WRONG_FORCE, config=SCHEMAS_CONFIG)
    write_text(folder / INSIDE, inside)
