"""Windows of a grid in time, against The Well's own `WellDataset` on the same file.

Both sides make a batch of the same values: the history, the target, the grid's points and one scalar.
"""

import tempfile
import time
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate

from benchmarks.growth import peak_bytes
from benchmarks.timing import Job, medians, report
from typedflow.aero import AeroConfig, AeroMultistagePipeline, convert, open_dataset
from typedflow.support.extras import unseen_by_mypy

PEER = "The Well's WellDataset"
HISTORY, BATCH = 4, 8
# As in its data set turbulent_radiative_layer_2D.
GRID, STEPS, CASES = (128, 384), 101, 8
FIELDS = {"t0_fields/density": 1, "t0_fields/pressure": 1, "t1_fields/velocity": 2}
KEYS = [f"volume_{Path(name).name}" for name in FIELDS]


def write_well_file(folder: Path, cases: int, steps: int, grid: tuple[int, int]) -> Path:
    """Random values in The Well's format."""
    folder.mkdir()
    rng, axes = np.random.default_rng(0), {"time": steps, "x": grid[0], "y": grid[1]}
    with unseen_by_mypy("h5py").File(path := folder / "layer.hdf5", "w") as file:

        def add(name: str, values: Any, **attributes: object) -> None:
            file.create_dataset(name, data=values).attrs.update(attributes)

        file.attrs.update(dataset_name="layer", grid_type="cartesian", n_spatial_dims=2, n_trajectories=cases)
        for axis, kind in ("x", "PERIODIC"), ("y", "OPEN"):
            add(f"boundary_conditions/{axis}/mask", np.arange(axes[axis]) % (axes[axis] - 1) == 0)
            file[f"boundary_conditions/{axis}"].attrs.update(associated_dims=[axis], bc_type=kind)
        file.create_group("dimensions").attrs["spatial_dims"] = ["x", "y"]
        for name, size in axes.items():
            add(f"dimensions/{name}", np.arange(size, dtype=np.float32) / 8, sample_varying=False)
        add("scalars/tcool", np.float32(0.03), sample_varying=False, time_varying=False)
        varying = {"sample_varying": True, "time_varying": True, "dim_varying": [True, True]}
        for name, width in FIELDS.items():
            add(name, rng.random((cases, *axes.values(), *[width] * (width > 1)), np.float32), **varying)
        for group in ("scalars", "t0_fields", "t1_fields", "t2_fields"):
            members = file.require_group(group)
            members.attrs["field_names"] = list(members)
    return path


def config_for(path: Path, layout: str = "channels_last") -> AeroConfig:
    outputs = {Path(name).name: width for name, width in FIELDS.items()}
    sources: dict[str, object] = {
        key: {"array": name, "axes": "case time x y" + " channel" * (width > 1), "times": "dimensions/time"}
        for key, (name, width) in zip(KEYS, FIELDS.items(), strict=True)
    }
    sources["volume_position"] = {"array": ["dimensions/x", "dimensions/y"], "axes": "x y"}
    sources["tcool"] = {"array": "scalars/tcool"}
    specs = {"position_dim": 2, "domains": {"volume": {"output_dims": outputs}}}
    return AeroConfig.model_validate(
        {
            "data_specs": {**specs, "conditioning_dims": {"tcool": 1}},
            "time": {"history": HISTORY},
            "grid": {"domain": "volume", "layout": layout},
            "dataset": {"root": path.parent, "files": path.name, "fields": sources},
        }
    )


def stored(config: AeroConfig, folder: Path) -> AeroConfig:
    convert(config, folder)
    return AeroConfig.load(folder / "config.yaml")


def batches(dataset: Any, collate: Any, size: int = BATCH) -> Job:
    """Each call makes the next batch of one shuffled order."""
    order = np.random.default_rng(0).permutation(len(dataset))[: len(dataset) // size * size]
    indices = cycle(order.reshape(-1, size).tolist())
    return lambda: collate([dataset[index] for index in next(indices)])


def ours(config: AeroConfig, size: int = BATCH) -> Job:
    return batches(open_dataset(config), AeroMultistagePipeline(config), size)


def require_equal(batch: Any, theirs: Any) -> None:
    def joined(part: str) -> Tensor:
        return torch.cat([batch[f"{key}_{part}"] for key in KEYS], -1)

    pairs = {
        "input_fields": joined("history"),
        "output_fields": joined("target"),
        "space_grid": batch["volume_position"],
        "constant_scalars": batch["tcool"],
    }
    if differing := [name for name, values in pairs.items() if not torch.equal(values, theirs[name])]:
        raise SystemExit(f"{PEER} gives other values as {', '.join(differing)}.")


def floor(store: Path) -> Job:
    """The store's files, mapped once, and one copy into the batch."""
    cases = [
        {file.stem: np.load(file, mmap_mode="r") for file in record.parent.glob("*.npy")}
        for record in sorted(store.rglob("case.json"))
    ]
    windows = [(case, start) for case in cases for start in range(STEPS - HISTORY)]

    def collate(chosen: list[tuple[dict[str, Any], int]]) -> object:
        steady = [np.stack([case[key] for case, _ in chosen]) for key in ("volume_position", "tcool")]
        return steady + [
            np.stack([case[key][start + first : start + stop] for case, start in chosen])
            for key in KEYS
            for first, stop in ((0, HISTORY), (HISTORY, HISTORY + 1))
        ]

    return batches(windows, collate)


def against_the_well(folder: Path) -> None:
    path = write_well_file(folder / "well", CASES, STEPS, GRID)
    dataset = unseen_by_mypy("the_well.data").WellDataset(str(path.parent), n_steps_input=HISTORY)
    config = config_for(path)
    configs = {"a store": stored(config, folder / "store"), "the HDF5 file": config}
    for each in configs.values():
        require_equal(ours(each)(), batches(dataset, default_collate)())
    first = config_for(path, "channels_first").grid
    configs["a store, channels first"] = configs["a store"].model_copy(update={"grid": first})
    jobs = {name: ours(each) for name, each in configs.items()}
    others = {PEER: batches(dataset, default_collate), "the floor": floor(folder / "store")}
    times = medians(jobs | others, clock=time.process_time)
    for name in jobs:
        work = f"{BATCH} windows of {HISTORY} + 1 steps at {GRID[0]} by {GRID[1]}, from {name}"
        report(work, {"typedflow": times[name], **{other: times[other] for other in others}})


def against_a_short_run(folder: Path) -> None:
    jobs: dict[str, dict[int, Job]] = {"a store": {}, "the HDF5 file": {}}
    for steps in 100, 10_000:
        config = config_for(write_well_file(folder / f"well_{steps}", 1, steps, (64, 128)))
        jobs["the HDF5 file"][steps] = ours(config, 1)
        jobs["a store"][steps] = ours(stored(config, folder / f"store_{steps}"), 1)
    for name, by_steps in jobs.items():
        times = medians({str(steps): job for steps, job in by_steps.items()}, clock=time.process_time)
        short, long = map(peak_bytes, by_steps.values())
        print(
            f"A window from 10,000 steps over one from 100, from {name}: "
            f"{times['10000'] / times['100']:.2f} times the time ({times['10000'] * 1e3:.2f} ms), "
            f"{long / short:.2f} times the memory ({long / 2**20:.2f} MiB)",
            flush=True,
        )


def main() -> None:
    for compare in against_the_well, against_a_short_run:
        with tempfile.TemporaryDirectory() as folder:
            compare(Path(folder))
