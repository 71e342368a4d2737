"""Batches for CFD surrogate models: configs, data sets, the pipeline and prediction."""

from typedflow.aero.config import AeroConfig
from typedflow.aero.data.dataset import FileDataset, open_dataset
from typedflow.aero.data.getitem import GetitemDataset
from typedflow.aero.pipeline import AeroMultistagePipeline
from typedflow.aero.prediction import predict
from typedflow.aero.statistics import DatasetStatistics

__all__ = [
    "AeroConfig",
    "AeroMultistagePipeline",
    "DatasetStatistics",
    "FileDataset",
    "GetitemDataset",
    "open_dataset",
    "predict",
]
