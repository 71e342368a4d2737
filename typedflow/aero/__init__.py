"""Batches for CFD surrogate models: configs, data sets, the pipeline and prediction."""

from typedflow.aero.config import AeroConfig
from typedflow.aero.statistics import DatasetStatistics

__all__ = ["AeroConfig", "DatasetStatistics"]
