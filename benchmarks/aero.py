"""Aero batches from memory: against both references, on a larger mesh, and in debug mode."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

import typedflow
from benchmarks.cases import CAR, LARGE, MODES, Size, config_for, random_case
from benchmarks.references import documented, draws_of, floor
from benchmarks.timing import Job, medians, report
from typedflow.aero import AeroConfig, AeroMultistagePipeline


def _numbered(cases: Sequence[dict[str, Any]], indices: Iterator[int] | None = None) -> list[dict[str, Any]]:
    return [
        {**case, "index": index} for case, index in zip(cases, indices or itertools.count(), strict=False)
    ]


def _values(batch: Mapping[str, Tensor]) -> list[int]:
    return sorted(tensor.numel() for tensor in batch.values())


def batches(config: AeroConfig, cases: Sequence[dict[str, Any]]) -> Job:
    """Each call has new indices, so that it draws other rows and finds none of them in the cache."""
    pipeline, indices = AeroMultistagePipeline(config), itertools.count()
    return lambda: pipeline(_numbered(cases, indices))


def against_references(size: Size) -> None:
    cases = [random_case(size.rows) for _ in range(size.batch)]
    arrays = [{key: value.numpy() for key, value in case.items()} for case in cases]
    for mode, features in itertools.product(MODES, (False, True)):
        config = config_for(size, mode, use_physics_features=features)
        draws, work = draws_of(config), f"{size.name}, {mode}{', physics features' * features}"
        floor_job = partial(floor, draws, arrays, np.random.default_rng(0))
        if _values(floor_job()) != _values(AeroMultistagePipeline(config)(_numbered(cases))):
            raise SystemExit(f"{work}: the floor makes another batch than the pipeline.")
        report(work, medians({"typedflow": batches(config, cases), "the floor": floor_job}))
    for mode in MODES:
        config = config_for(size, mode, use_physics_features=True, normalize=True)
        jobs: dict[str, Job] = {
            "typedflow": batches(config, cases),
            "the documented method": partial(documented, draws_of(config), cases),
        }
        report(f"{size.name}, {mode}, physics features, normalizing", medians(jobs, rounds=7))


def mesh_growth() -> None:
    config = config_for(LARGE, "points")
    for surface in 100_000, 1_000_000:
        smaller, larger = ([random_case((rows, 8 * rows))] for rows in (surface, 10 * surface))
        jobs = {"typedflow": batches(config, larger), "a tenth of the mesh": batches(config, smaller)}
        report(f"A mesh of {90 * surface:,} points", medians(jobs))


def debug_mode() -> None:
    cases = [random_case(CAR.rows) for _ in range(CAR.batch)]
    for mode, full in itertools.product(MODES, (False, True)):
        config = config_for(CAR, mode, use_physics_features=full, normalize=full)
        needed = [{key: case[key] for key in config.sample_fields() if key in case} for case in cases]
        unchecked = batches(config, needed)
        jobs = {"typedflow": typedflow.debug()(unchecked), "unchecked": unchecked}
        report(f"Debug mode, {mode}{', physics features, normalizing' * full}", medians(jobs))


def main() -> None:
    against_references(CAR)
    against_references(LARGE)
    mesh_growth()
    debug_mode()
