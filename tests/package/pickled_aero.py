"""The aero objects whose pickles are stored beside this file, and the batches that each gives.

pickles/version_2 was made by commit 217e2a6: the pickles from `objects()`, results.json from `results()`, and
stats.yaml and steps_schemas.py by the commands. Never write it again. The pickles make paths by `in_stored`.
pickles/version_3 has the same objects and module in the next version, and reads the same cases.
"""

from pathlib import Path
from typing import TypedDict

import torch
from jaxtyping import Float
from torch import Tensor

import typedflow as tf
from typedflow.aero import AeroConfig, AeroMultistagePipeline, open_dataset, predict
from typedflow.loader import Loader

STORED = Path(__file__).parent / "pickles" / "version_2"
OUTPUTS = ("surface_pressure", "volume_velocity", "cd")


class Drag(TypedDict):
    cd: Float[Tensor, "1"]


class Counts(tf.Patch[Drag, Drag], tf.RowWise):
    def __init__(self, factor: float) -> None:
        super().__init__()
        self.factor = factor

    def apply(self, sample):
        return {"cd": sample["cd"] * self.factor}

    def inverse(self, record):
        return {**record, "cd": record["cd"] / self.factor}


def in_stored(name):
    return STORED / name


def objects():
    config = AeroConfig.load(STORED / "steps.yaml", stages=[Counts])
    anchored = {
        **dict.fromkeys(("num_surface_points", "num_supernodes"), 0),
        **dict.fromkeys(("num_surface_queries", "num_volume_queries"), 0),
        **dict.fromkeys(("num_surface_anchor_points", "num_volume_anchor_points"), 2),
        "num_geometry_points": 4,
        "num_geometry_supernodes": 2,
        "position_scaling": "isotropic",
    }
    return {
        "steps": AeroMultistagePipeline(config),
        "anchors": AeroMultistagePipeline(config.model_copy(update=anchored)),
        "config": config,
        "statistics": config.dataset_statistics,
        "dataset": open_dataset(config, "train"),
    }


def oracle(batch):
    return {key: batch[f"{key}_target"] for key in OUTPUTS}


def results(made):
    dataset, config = made["dataset"], made["config"]
    cases = list(dataset)
    inline = config.model_copy(update={"dataset_statistics": made["statistics"]})
    loader = Loader(dataset, made["steps"], batch_size=2, shuffle=True)
    loader.set_epoch(3)
    records = {
        "steps": made["steps"](cases),
        "evaluation": made["steps"].for_evaluation()(cases),
        "inverse": made["steps"].inverse(made["steps"](cases)),
        "predicted": predict(oracle, made["steps"], cases[0]),
        "loader": next(iter(loader)),
        "anchors": made["anchors"](cases),
        "config": AeroMultistagePipeline(config)([open_dataset(config, "test")[0]]),
        "statistics": AeroMultistagePipeline(inline)(cases),
        "dataset": cases[1],
    }
    return {
        name: {key: torch.as_tensor(value).tolist() for key, value in record.items()}
        for name, record in records.items()
    }
