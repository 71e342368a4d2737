"""Batches from a store, and timing them with nothing or everything in the page cache. Linux only."""

import itertools
import os
import resource
import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from benchmarks.cases import WIDTHS, Size, config_for
from benchmarks.timing import Job, medians, report
from typedflow.aero import AeroConfig, AeroMultistagePipeline, open_dataset

PLAIN = "a plain mapping"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    bytes_read: float


def _config(size: Size, store: Path, blocks: int) -> AeroConfig:
    return config_for(size, "points", use_physics_features=True, draw_blocks=blocks, dataset={"root": store})


def _batches(config: AeroConfig, read: Callable[[], dict[str, Any]], first_index: int) -> Job:
    # Each call has a new index, so that it draws other rows.
    pipeline, indices = AeroMultistagePipeline(config), itertools.count(first_index)
    return lambda: pipeline([read() | {"index": next(indices)}])


def from_store(size: Size, store: Path, blocks: int) -> Job:
    """Opens the case and makes a batch of it, in `blocks` runs or, for 0, by exact draws."""
    config = _config(size, store, blocks)
    dataset = open_dataset(config)
    return _batches(config, lambda: dataset[0], 0)


def from_plain_mapping(size: Size, store: Path) -> Job:
    """The same pipeline with exact draws, read in the order drawn and with no advice to the kernel."""

    def read() -> dict[str, Any]:
        return {
            key: torch.from_numpy(np.load(next(store.glob(f"run_0/*/{key}.npy")), mmap_mode="c"))
            for key in WIDTHS
        }

    return _batches(_config(size, store, 0), read, 10**6)


def payload_bytes(size: Size) -> int:
    return sum(4 * width * size.drawn[key.startswith("volume")] for key, width in WIDTHS.items())


def _files(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def _evict(folder: Path) -> None:
    for path in _files(folder):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def cold_cost(job: Job, folder: Path) -> Cost:
    """Of one call, after the files below `folder` have left the page cache."""

    def now() -> Cost:
        blocks = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
        return Cost(time.perf_counter(), time.process_time(), 512 * blocks)

    _evict(folder)
    before = now()
    job()
    cost = Cost(*(end - start for start, end in zip(before, now(), strict=True)))
    if not cost.bytes_read:
        raise SystemExit(f"{folder} is held in memory, so it has no cold cache. Set TMPDIR to a disk.")
    return cost


def median_costs(measures: Mapping[str, Callable[[], Cost]], rounds: int) -> dict[str, Cost]:
    # The first round pays for imports.
    results = [{name: measure() for name, measure in measures.items()} for _ in range(rounds + 1)][1:]
    return {
        name: Cost(*map(statistics.median, zip(*(each[name] for each in results), strict=True)))
        for name in measures
    }


def cold_medians(jobs: Mapping[str, Job], folder: Path, rounds: int) -> dict[str, Cost]:
    return median_costs({name: partial(cold_cost, job, folder) for name, job in jobs.items()}, rounds)


def warm_medians(jobs: Mapping[str, Job], folder: Path) -> dict[str, float]:
    """With every file read through once, since the way into the cache decides how pages are grouped."""
    _evict(folder)
    for path in _files(folder):
        with path.open("rb", buffering=0) as file:
            while file.read(1 << 20):
                pass
    return medians(jobs, slice_seconds=0.02)


def report_cold(work: str, costs: Mapping[str, Cost]) -> None:
    report(f"{work}, cold cache", {name: cost.seconds for name, cost in costs.items()})
    report(f"{work}, cold cache, CPU time", {name: cost.cpu_seconds for name, cost in costs.items()})
    print("    read: " + ", ".join(f"{name} {cost.bytes_read / 1e6:.1f} MB" for name, cost in costs.items()))
