"""`predict` with a model that does next to nothing, against a loop of slices."""

import itertools
from collections.abc import Mapping
from functools import partial

import torch
from torch import Tensor

from benchmarks.cases import LARGE, config_for, random_case
from benchmarks.timing import Job, medians, report
from typedflow.aero import AeroMultistagePipeline, predict

_CHUNK = 16_384
_ROWS = (250_000, 2_000_000)


def _model(batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {
        "surface_pressure": batch["surface_query_position"][..., :1] * 2,
        "volume_velocity": batch["volume_query_position"] * 2,
    }


def _slices(case: Mapping[str, Tensor], normalize: bool) -> dict[str, Tensor]:
    """The least that gives the same result: no inputs are drawn, and nothing is checked."""
    surface, volume = case["surface_position"], case["volume_position"]
    results = {
        "surface_pressure": torch.empty(len(surface), 1),
        "volume_velocity": torch.empty(len(volume), 3),
    }
    for start in range(0, len(volume), _CHUNK):
        rows = slice(start, start + _CHUNK)
        batch = {"surface_query_position": surface[None, rows], "volume_query_position": volume[None, rows]}
        outputs = _model({key: value * 1000 for key, value in batch.items()} if normalize else batch)
        for key, value in outputs.items():
            results[key][rows] = value[0] * 0.4 + 0.4 if normalize else value[0]
    return results


def main() -> None:
    whole = random_case(_ROWS)
    cases = {
        "with targets": whole,
        "without targets": {key: whole[key] for key in whole if "position" in key},
    }
    for mode, normalize, (name, case) in itertools.product(("UPT", "AB-UPT"), (False, True), cases.items()):
        pipeline = AeroMultistagePipeline(config_for(LARGE, mode, normalize=normalize))
        torch.testing.assert_close(predict(_model, pipeline, case, _CHUNK), _slices(case, normalize))
        jobs: dict[str, Job] = {
            "typedflow": partial(predict, _model, pipeline, case, _CHUNK),
            "a loop of slices": partial(_slices, case, normalize),
        }
        work = f"predict on {sum(_ROWS):,} rows, {mode}, {name}{', normalizing' * normalize}"
        report(work, medians(jobs, rounds=9))
