"""Batches for CFD surrogate models: configs, data sets, the pipeline and prediction."""

from typedflow.aero.config import AeroConfig
from typedflow.aero.evaluation import Evaluation, ForceKeys, evaluate
from typedflow.aero.forces import force
from typedflow.aero.handover.predictor import Prediction, Predictor
from typedflow.aero.pipeline import AeroMultistagePipeline
from typedflow.aero.pyg import to_pyg
from typedflow.aero.rolling.rollouts import rollout
from typedflow.aero.spheres import write_sphere_cases
from typedflow.data.audit.findings import Audit
from typedflow.data.audit.run import audit
from typedflow.data.config.statistics import DatasetStatistics
from typedflow.data.dataset import FileDataset, open_dataset
from typedflow.data.getitem import GetitemDataset
from typedflow.data.statistics.measure import measure
from typedflow.data.store.convert import convert
from typedflow.surrogate.prediction import predict

__all__ = [
    "AeroConfig",
    "AeroMultistagePipeline",
    "Audit",
    "DatasetStatistics",
    "Evaluation",
    "FileDataset",
    "ForceKeys",
    "GetitemDataset",
    "Prediction",
    "Predictor",
    "audit",
    "convert",
    "evaluate",
    "force",
    "measure",
    "open_dataset",
    "predict",
    "rollout",
    "to_pyg",
    "write_sphere_cases",
]
