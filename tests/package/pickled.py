"""The objects whose pickles are stored beside this file, and what each is run on.

pickles/version_1 was made by commit 0d08170, from `objects()` and `results()`. Never write it again.
"""

from pathlib import Path
from typing import Annotated, TypedDict

import torch
from jaxtyping import Float, Int
from torch import Tensor

import typedflow as tf
from typedflow import stages
from typedflow.aero import AeroConfig, AeroMultistagePipeline, open_dataset

# The pickles hold paths relative to this folder.
DATA = Path(__file__).parent.parent / "aero_data" / "version_1"


class Cloud(TypedDict):
    position: Float[Tensor, "n 3"]
    pressure: Float[Tensor, "n 1"]


class HasRadius(TypedDict):
    radius: Float[Tensor, "n 1"]


class Coarse(TypedDict):
    position: Float[Tensor, "n 3"]
    supernode_idx: Annotated[Int[Tensor, "s"], tf.Indexes("n")]


class Radius(tf.Patch[Cloud, HasRadius]):
    def apply(self, sample):
        return {"radius": sample["position"].abs().sum(dim=1, keepdim=True)}


@tf.stage
def highest(cloud: Cloud) -> float:
    return float(cloud["pressure"].max())


def untouched(sample):
    return sample


def objects():
    chain = (
        tf.source(Cloud)
        >> stages.DropOutliers("pressure", ("position",), max_value=17.0)
        >> stages.PointSampling(("position", "pressure"), 6, seed=1)
        >> Radius()
        >> stages.MomentNormalization("pressure", [2.0], [4.0])
        >> stages.PositionNormalization(("position",), [0.0], [64.0])
        >> stages.DefaultTensor("sdf", 1, matching_item_key="position")
        >> stages.ConcatTensor(("radius", "sdf"), "features", dim=1)
        >> stages.DuplicateKeys({"radius": "copy"})
        >> stages.ReplaceKey("sdf", ("distance",))
        >> stages.SupernodeSampling("position", 2, seed=2)
        >> stages.RenameKeys({"pressure": "target"})
    )
    batches = tf.MultiStagePipeline(
        # Under the name that seeds once took from its stages, a chain keeps its draws.
        [chain.named("source >> ... >> RenameKeys")],
        [
            stages.ConcatSparseTensorCollator(("position",), True),
            stages.SparseTensorOffsetCollator("supernode_idx", "position"),
            stages.DefaultCollator(("target",)),
        ],
        [
            stages.BatchMomentNormalization("target", [1.0], [2.0], again=True),
            stages.BatchRenameKeys({"target": "y"}),
        ],
    )
    anchors = stages.AnchorPointSampling(("surface_position",), 3, keep_queries=True, seed=3)
    split = tf.RandomPartition(Cloud, ["a", "b"], [1.0])
    dag = tf.DAGPipeline({split: tf.Input(Cloud), highest: split["a"], tf.Output("highest"): highest})
    given = {
        "data_specs": {"position_dim": 3, "surface_output_dims": {"pressure": 1}},
        "dataset_statistics": DATA / "stats.yaml",
        "normalize": True,
        "seed": 4,
        "num_surface_points": 3,
        "num_surface_queries": 2,
        "num_supernodes": 2,
        "dataset": {
            "root": DATA / "cases",
            "splits": {"test": "run_1"},
            "fields": {
                "surface_position": "body.vtk",
                "surface_pressure": {"file": "body.vtk", "array": "p"},
            },
        },
    }
    config = AeroConfig.model_validate(given)
    return {
        "chain": chain,
        "declared": (chain >> untouched).expect(Coarse),
        "batches": batches,
        "anchors": anchors,
        "dag": dag,
        "aero": AeroMultistagePipeline(config),
        "config": config,
        "dataset": open_dataset(config, "all"),
    }


def results(made):
    cloud = {
        "position": torch.arange(60.0).reshape(20, 3),
        "pressure": torch.arange(20.0).reshape(20, 1),
        "index": 0,
    }
    case = made["dataset"][0]
    records = {
        "chain": made["chain"](cloud),
        "declared": made["declared"](cloud),
        "batches": made["batches"]([cloud, {**cloud, "index": 1}]),
        "anchors": made["anchors"]({"surface_position": cloud["position"], "index": 0}),
        "dag": made["dag"].transform(cloud),
        "aero": made["aero"]([case]),
        "config": AeroMultistagePipeline(made["config"])([open_dataset(made["config"], "test")[0]]),
        "dataset": case,
    }
    return {
        name: {key: torch.as_tensor(value).tolist() for key, value in record.items()}
        for name, record in records.items()
    }
