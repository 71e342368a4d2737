"""Batches for CFD surrogate models: configs, data sets, the pipeline and prediction."""

from typedflow.aero.config import AeroConfig
from typedflow.aero.config.statistics import DatasetStatistics
from typedflow.aero.data.dataset import FileDataset, open_dataset
from typedflow.aero.data.getitem import GetitemDataset
from typedflow.aero.data.statistics.measure import measure
from typedflow.aero.data.store.convert import convert
from typedflow.aero.forces import force
from typedflow.aero.pipeline import AeroMultistagePipeline
from typedflow.aero.prediction import predict
from typedflow.aero.spheres import write_sphere_cases

__all__ = [
    "AeroConfig",
    "AeroMultistagePipeline",
    "DatasetStatistics",
    "FileDataset",
    "GetitemDataset",
    "convert",
    "force",
    "measure",
    "open_dataset",
    "predict",
    "write_sphere_cases",
]
