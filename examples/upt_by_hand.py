"""The UPT pipeline of configs/naca0012_upt.yaml, written as typed stages.

With the plugin, mypy proves that it turns the generated `Sample` into the generated `Batch`.
Change a count, drop a key or mix two draws, and mypy points at the line.
"""

import tempfile
from pathlib import Path

from upt_schemas import AfterDefaults, AfterSampling, AfterTargets, Batch, Sample

from typedflow import MultiStagePipeline, source
from typedflow.aero import AeroConfig, open_dataset, write_sphere_cases
from typedflow.loader import Loader
from typedflow.stages import (
    ConcatSparseTensorCollator,
    ConcatTensor,
    DefaultCollator,
    DefaultTensor,
    DuplicateKeys,
    PointSampling,
    RenameKeys,
    SparseTensorOffsetCollator,
    SupernodeSampling,
)

defaults = (source(Sample) >> DefaultTensor("surface_sdf", 1, matching_item_key="surface_position")).expect(
    AfterDefaults
)

sampling = (
    source(AfterDefaults)
    >> DuplicateKeys(
        {
            "surface_position": "surface_query_position",
            "surface_sdf": "surface_query_sdf",
            "surface_normals": "surface_query_normals",
            "volume_position": "volume_query_position",
            "volume_sdf": "volume_query_sdf",
            "volume_normals": "volume_query_normals",
        }
    )
    >> PointSampling(("surface_position", "surface_sdf", "surface_normals"), 128)
    >> PointSampling(("volume_position", "volume_sdf", "volume_normals"), 1024)
    >> PointSampling(
        ("surface_query_position", "surface_query_sdf", "surface_query_normals", "surface_pressure"), 64
    )
    >> PointSampling(
        ("volume_query_position", "volume_query_sdf", "volume_query_normals", "volume_velocity"), 512
    )
    >> SupernodeSampling("surface_position", 32, "surface_position_supernode_idx")
).expect(AfterSampling)

targets = (
    source(AfterSampling)
    >> ConcatTensor(("surface_sdf", "surface_normals"), "surface_features", dim=1)
    >> ConcatTensor(("surface_query_sdf", "surface_query_normals"), "surface_query_features", dim=1)
    >> ConcatTensor(("volume_sdf", "volume_normals"), "volume_features", dim=1)
    >> ConcatTensor(("volume_query_sdf", "volume_query_normals"), "volume_query_features", dim=1)
    >> RenameKeys(
        {"surface_pressure": "surface_pressure_target", "volume_velocity": "volume_velocity_target"}
    )
).expect(AfterTargets)

pipeline = MultiStagePipeline(
    sample_processors=[defaults, sampling, targets],
    collators=[
        ConcatSparseTensorCollator(("surface_position",), True, "surface_position_batch_idx"),
        SparseTensorOffsetCollator("surface_position_supernode_idx", "surface_position"),
        DefaultCollator(
            (
                "volume_position",
                "surface_query_position",
                "volume_query_position",
                "surface_features",
                "surface_query_features",
                "volume_features",
                "volume_query_features",
                "surface_pressure_target",
                "volume_velocity_target",
            )
        ),
    ],
    input_type=Sample,
).expect(Batch)


def main() -> None:
    config = AeroConfig.load(Path(__file__).parent / "configs" / "naca0012_upt.yaml")
    with tempfile.TemporaryDirectory() as folder:
        write_sphere_cases(folder)
        spheres = config.model_copy(update={"dataset": {"root": folder, "cases": "sphere_*"}})
        for batch in Loader(open_dataset(spheres, sample=Sample), pipeline, batch_size=2, seed=0):
            print(batch["surface_position"].shape, batch["surface_pressure_target"].shape)


if __name__ == "__main__":
    main()
