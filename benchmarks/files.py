"""The large case from memory-mapped files: warm and cold cache, and private memory. Linux only."""

import itertools
import os
import re
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import torch

from benchmarks.cases import LARGE, config_for, random_case
from benchmarks.disk import cold_medians, report_cold
from benchmarks.references import documented, draws_of
from benchmarks.timing import Job, medians, report
from typedflow.aero import AeroMultistagePipeline, open_dataset


def _write(folder: Path, suffix: str) -> None:
    folder.mkdir()
    for key, tensor in random_case(LARGE.rows).items():
        if suffix == ".pt":
            torch.save(tensor, folder / f"{key}.pt")
        else:
            np.save(folder / f"{key}.npy", tensor.numpy())
    os.sync()


def _load_whole(file: Path) -> object:
    return torch.load(file, weights_only=True) if file.suffix == ".pt" else torch.from_numpy(np.load(file))


def _private_mib() -> float:
    found = re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) / 1024


def measure(suffix: str, root: Path) -> None:
    folder = root / "case"
    _write(folder, suffix)
    config = config_for(LARGE, "points", normalize=True, use_physics_features=True, dataset={"root": root})
    dataset, pipeline, indices = open_dataset(config), AeroMultistagePipeline(config), itertools.count()

    def mapped() -> object:
        sample = dataset[0]
        return sample, pipeline([sample | {"index": next(indices)}])

    def whole() -> object:
        return documented(draws_of(config), [{file.stem: _load_whole(file) for file in folder.iterdir()}])

    before = _private_mib()
    tracemalloc.start()
    held = [mapped() for _ in range(2)]
    grown, peak = _private_mib() - before, tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    del held
    jobs: dict[str, Job] = {"typedflow": mapped, "whole files and the documented method": whole}
    report(f"9M points from {suffix} files, warm cache", medians(jobs, rounds=7, slice_seconds=0.1))
    print(f"    private memory: {grown:.1f} MiB more with two cases open; allocations peak at {peak:.1f} MiB")
    report_cold(f"9M points from {suffix} files", cold_medians(jobs, root, rounds=3))


def main() -> None:
    for suffix in ".npy", ".pt":
        with tempfile.TemporaryDirectory() as root:
            measure(suffix, Path(root))
