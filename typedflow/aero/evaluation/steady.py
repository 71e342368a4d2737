"""Steady cases: one prediction of each, beside its true values."""

from functools import partial
from typing import Any, cast

import torch
from torch import Tensor

from typedflow.aero.evaluation.scoring import ScoredCase, within_range
from typedflow.aero.evaluation.task import EvaluationTask, for_paraview, lacking_keys
from typedflow.core.records import AnyRecord
from typedflow.data.dataset import FileDataset
from typedflow.data.faults import naming
from typedflow.data.own_dataset import case_names
from typedflow.data.tensors import as_field
from typedflow.loader.cases import owner_of
from typedflow.surrogate.pipeline import PlannedPipeline
from typedflow.surrogate.prediction import predict


class SteadyCases:
    def __init__(self, task: EvaluationTask, pipeline: PlannedPipeline[Any, Any]) -> None:
        self._task, self._pipeline = task, pipeline
        self.names = case_names(task.dataset)

    def scored(self, index: int, dots: int) -> ScoredCase:
        task, name = self._task, self.names[index]
        write, sample = task.writer(index, name), cast(AnyRecord, task.dataset[index])
        run = partial(predict, pipeline=self._pipeline, sample=sample, chunk_size=task.keywords["chunk_size"])
        predicted, outside = within_range(
            lambda allowed: run(task.model, extrapolate=allowed, **task.keywords), task.extrapolate
        )
        comparison = task.scorer.compare(name, sample, predicted, partial(run, extrapolate=True))
        scores = task.scorer.scores(name, comparison, self._needed(index, sample), dots)
        if write:
            write(for_paraview(comparison))
        return ScoredCase(name, scores, outside)

    def _needed(self, index: int, sample: AnyRecord) -> dict[str, Tensor]:
        """A data set of files gives what the pipeline needs, and has the other keys of the data spec too."""
        fields, name, values = self._task.scorer.needed, self.names[index], {}
        for key in (key for key in fields if key in sample):
            with naming(name, key):
                values[key] = torch.from_numpy(as_field(sample[key], fields[key], "the value"))
        files, place = owner_of(self._task.dataset, index)
        if isinstance(files, FileDataset) and (absent := [key for key in fields if key not in values]):
            values |= files._values_at(place, absent)
        if absent := [key for key in fields if key not in values]:
            raise lacking_keys(name, absent)
        return values
