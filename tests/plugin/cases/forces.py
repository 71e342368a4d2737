"""`force` on the generated types of a config that draws, and of one whose count is `all`."""

from collections.abc import Callable

import drawn_schemas as drawn
import whole_schemas as whole
from torch import Tensor
from typedflow import to_device
from typedflow.aero import AeroConfig, AeroMultistagePipeline, force, open_dataset, predict
from typedflow.loader import Loader

config = AeroConfig.load("config.yaml")
pipeline = AeroMultistagePipeline(config, drawn.Sample, drawn.Batch)
every_row = AeroMultistagePipeline(config, whole.Sample, whole.Batch)
dataset = open_dataset(config, "test", drawn.Sample)
Model = Callable[[drawn.Batch], dict[str, Tensor]]


def from_a_loader() -> None:
    for b in Loader(dataset, pipeline):
        force(b["surface_pressure_target"], b["surface_normals"], b["surface_area"])  # static: typedflow-rows


def from_a_loader_twin() -> None:
    for b in Loader(dataset, every_row):
        force(b["surface_pressure_target"], b["surface_normals"], b["surface_area"])


def in_a_step(model: Model, b: drawn.Batch) -> None:
    pressure = model(b)["surface_pressure"]
    force(pressure, b["surface_normals"], b["surface_area"])  # static: typedflow-rows, Batch -> force


def in_a_step_twin(pressure: Tensor, b: whole.Batch) -> None:
    force(pressure, b["surface_normals"], b["surface_area"])


def moved_and_cut(p: Tensor, normals: Tensor, b: drawn.Batch) -> None:
    b = to_device(b, "cpu")
    area = b["surface_area"][0].double()
    force(p, normals, 2 * area[:, :1])  # static: typedflow-rows, are drawn


def moved_and_cut_twin(p: Tensor, normals: Tensor, b: drawn.Batch, nearest: Tensor) -> None:
    force(b["surface_pressure_target"][0][nearest], normals, p * b["surface_area"][0][0])
    area = b["surface_area"]
    area = p
    force(p, normals, area)


def undone(b: drawn.Batch, other: Tensor, outputs: dict[str, Tensor]) -> None:
    physical = pipeline.inverse(b)
    force(physical["surface_pressure"], other, other)  # static: typedflow-rows, inverse -> force
    with_outputs = pipeline.inverse({**b, **outputs})
    force(other, other, with_outputs["surface_area"])  # static: typedflow-rows, inverse -> force
    pressure = pipeline.inverse({"surface_pressure": b["surface_pressure_target"]})["surface_pressure"]
    force(pressure, other, other)  # static: typedflow-rows, inverse -> force


def undone_twin(b: whole.Batch, some: drawn.Batch, case: drawn.Sample) -> None:
    physical = every_row.inverse(b)
    force(physical["surface_pressure"], physical["surface_normals"], physical["surface_area"])
    replaced = pipeline.inverse(some)
    replaced["surface_pressure"] = case["surface_pressure"]
    force(replaced["surface_pressure"], case["surface_normals"], case["surface_area"])


def whole_cases_twin(model: Model) -> None:
    case = dataset[0]
    force(case["surface_pressure"], case["surface_normals"], case["surface_area"])
    force(predict(model, pipeline, case)["surface_pressure"], case["surface_normals"], case["surface_area"])
