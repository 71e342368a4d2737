"""The functions that `predict` and `evaluate` take as a model."""

from typing import NamedTuple, TypedDict

import drawn_schemas as drawn
from torch import Tensor
from typedflow.aero import AeroConfig, AeroMultistagePipeline, evaluate, open_dataset, predict

config = AeroConfig.load("config.yaml")
pipeline = AeroMultistagePipeline(config, drawn.Sample, drawn.Batch)
dataset = open_dataset(config, "test", drawn.Sample)


class Outputs(NamedTuple):
    surface_pressure: Tensor


class OtherBatch(TypedDict):
    volume_position: Tensor


def of_a_batch(batch: drawn.Batch) -> tuple[dict[str, Tensor], Tensor]:
    return {"surface_pressure": batch["speed"]}, batch["speed"]


def of_another_batch(batch: OtherBatch) -> dict[str, Tensor]:
    return {"surface_pressure": batch["volume_position"]}


def of_one_key(surface_position: Tensor) -> dict[str, Tensor]:
    return {"surface_pressure": surface_position}


def of_keywords(*, surface_position: Tensor, speed: Tensor | None = None) -> Outputs:
    return Outputs(surface_position)


def of_any_keywords(**batch: Tensor) -> dict[str, Tensor]:
    return batch


def without_outputs(surface_position: Tensor, speed: Tensor) -> Tensor:
    return speed * surface_position


def taking_what_is_not_there() -> None:
    predict(of_another_batch, pipeline, dataset[0])  # static: arg-type
    evaluate(of_another_batch, pipeline, dataset)  # static: arg-type


def giving_no_outputs() -> None:
    predict(without_outputs, pipeline, dataset[0])  # static: arg-type


def twin() -> None:
    predict(of_a_batch, pipeline, dataset[0])
    predict(lambda batch: {"surface_pressure": batch["speed"]}, pipeline, dataset[0])
    predict(lambda surface_position, speed: {"surface_pressure": speed}, pipeline, dataset[0])
    predict(of_one_key, pipeline, dataset[0])
    predict(pipeline=pipeline, sample=dataset[0], model=of_keywords)
    evaluate(of_keywords, pipeline, dataset)
    evaluate(of_any_keywords, pipeline, dataset)
