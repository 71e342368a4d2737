"""How time and memory grow when a job is ten times its usual size. A ratio of 10 is linear.

Memory is the peak that tracemalloc sees: Python's and NumPy's, but not protobuf's or that of mapped files.
A config's includes the fixed 1 MiB buffer that it is read into.
"""

import shutil
import struct
import tempfile
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Float32

from benchmarks.timing import Job, medians
from typedflow import DAGPipeline, Input, Output, Pipeline, source
from typedflow.aero import AeroConfig, AeroMultistagePipeline, convert, measure, open_dataset
from typedflow.core.translate.from_schema import typed_dict
from typedflow.music.job import find_sources, melody_pipeline, write_melodies
from typedflow.runners import read_tfrecord, write_tfrecord

Maker = Callable[[int, Path], Job]

SPECS = {"position_dim": 3, "surface_output_dims": {"pressure": 1}}


def listed_cases(count: int, folder: Path) -> Job:
    names = "".join(f"    - run_{number}\n" for number in range(count))
    for number in range(count):
        (folder / f"run_{number}").mkdir()
    file = folder / "config.yaml"
    file.write_text(f"data_specs: {SPECS}\ndataset:\n  root: .\n  cases:\n{names}")
    return lambda: open_dataset(AeroConfig.load(file))


def aliases(count: int, folder: Path) -> Job:
    domains = "".join(f"    part{number}: *first\n" for number in range(count))
    first = "first: &first {output_dims: {pressure: 1, friction: '${data_specs.position_dim}'}}"
    file = folder / "config.yaml"
    file.write_text(f"data_specs:\n  position_dim: 3\n  domains:\n    {first}\n{domains}")
    return lambda: AeroConfig.load(file)


def nested_type(depth: int, folder: Path) -> Job:
    hint: Any = int
    for _ in range(depth):
        hint = typed_dict("Level", {"inner": hint, "position": Float32[torch.Tensor, "n 3"]})
    return lambda: source(hint) >> source(hint)


def wide_record(width: int, folder: Path) -> Job:
    hint = typed_dict("Wide", {f"field_{number}": Float32[torch.Tensor, "n 3"] for number in range(width)})
    return lambda: source(hint) >> source(hint)


def long_record(kilobytes: int, folder: Path) -> Job:
    record, file = bytes(1000 * kilobytes), folder / "one.tfrecord"

    def write_and_read() -> object:
        write_tfrecord(file, [record])
        return list(read_tfrecord(file))

    return write_and_read


class Span(Pipeline[int, int]):
    def transform(self, item: int) -> list[int]:
        return list(range(item))


class Same(Pipeline[int, int]):
    def transform(self, item: int) -> list[int]:
        return [item]


class Largest(Pipeline[Any, int]):
    def transform(self, item: dict[str, int]) -> list[int]:
        return [max(item.values())]


def product(combinations: int, folder: Path) -> Job:
    span, join = Span(), Largest({"left": int, "right": int}, int)
    hundred = source(int) >> (lambda _: 100) >> Span()
    wires: dict[object, object] = {span: Input(int), hundred: Input(int), Output("largest"): join}
    dag = DAGPipeline({**wires, join: {"left": span, "right": hundred}})
    return lambda: dag.transform(combinations // 100)


def diamonds(nodes: int) -> dict[object, object]:
    """Each diamond doubles the paths through the graph."""
    wires: dict[object, object] = {}
    last: object = Input(int)
    for number in range(nodes // 3):
        left, right = Same(name=f"left{number}"), Same(name=f"right{number}")
        join = Largest({"left": int, "right": int}, int, f"join{number}")
        wires |= {left: last, right: last, join: {"left": left, "right": right}}
        last = join
    return {**wires, Output("largest"): last}


def dag_building(nodes: int, folder: Path) -> Job:
    return lambda: DAGPipeline(diamonds(nodes))


def dag_running(nodes: int, folder: Path) -> Job:
    return partial(DAGPipeline(diamonds(nodes)).transform, 0)


def convert_and_stats(cases: int, rows: int, folder: Path) -> Job:
    rng = np.random.default_rng(0)
    for number in range(cases):
        (case := folder / "cases" / f"run_{number}").mkdir(parents=True)
        np.save(case / "surface_position.npy", rng.random((rows, 3), np.float32))
        np.save(case / "surface_pressure.npy", rng.random(rows, np.float32))
    config = AeroConfig.model_validate({"data_specs": SPECS, "dataset": {"root": folder / "cases"}})

    def both() -> object:
        shutil.rmtree(folder / "store", ignore_errors=True)
        return convert(config, folder / "store"), measure(config)

    return both


def steps(count: int, folder: Path) -> Job:
    transforms = [{"stage": "DuplicateKeys", "key_map": {}}, {"stage": "RandomTranslation", "distance": 1}]
    settings = {"data_specs": SPECS, "num_surface_points": 8, "transforms": transforms * (count // 2)}
    return lambda: AeroMultistagePipeline(AeroConfig.model_validate(settings))


def melodies(files: int, notes: int, folder: Path) -> Job:
    pitches = [60 + 2 * (number % 6) for number in range(notes)]
    # Quarter notes, with a rest of a bar after every eight bars.
    waits = [b"\0" if number % 32 else b"\x60" for number in range(notes)]
    events = (
        wait + bytes([0x90, key, 80, 24, 0x80, key, 0]) for wait, key in zip(waits, pitches, strict=True)
    )
    track = b"".join(events) + b"\0\xff\x2f\0"
    content = struct.pack(">4sIHHH4sI", b"MThd", 6, 0, 1, 24, b"MTrk", len(track)) + track
    for number in range(files):
        (folder / f"{number}.mid").write_bytes(content)
    return lambda: write_melodies(melody_pipeline(seed=0), find_sources(folder)[0], folder, complain=print)


JOBS: dict[str, tuple[int, Maker]] = {
    "cases listed in a config": (1000, listed_cases),
    "aliases and references in a config": (100, aliases),
    "levels of a type": (3, nested_type),
    "keys of a record": (100, wide_record),
    "kB in one TFRecord record": (1000, long_record),
    "combinations of a product": (10_000, product),
    "DAG nodes, building": (500, dag_building),
    "DAG nodes, running": (500, dag_running),
    "steps of a config, building": (30, steps),
    "cases to convert and measure": (10, lambda cases, folder: convert_and_stats(cases, 4000, folder)),
    "rows to convert and measure": (300_000, partial(convert_and_stats, 1)),
    "MIDI files": (20, lambda files, folder: melodies(files, 320, folder)),
    "notes in a MIDI file": (5000, partial(melodies, 1)),
}


def peak_bytes(job: Job) -> int:
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def main() -> None:
    for what, (size, make) in JOBS.items():
        with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
            jobs = {"usual": make(size, Path(small)), "tenfold": make(10 * size, Path(large))}
            times = medians(jobs, rounds=5)
            peaks = {name: peak_bytes(job) for name, job in jobs.items()}
        print(
            f"{size:,} to {10 * size:,} {what}: "
            f"{times['tenfold'] / times['usual']:.1f} times the time ({times['tenfold'] * 1e3:.1f} ms), "
            f"{peaks['tenfold'] / peaks['usual']:.1f} times the memory ({peaks['tenfold'] / 2**20:.2f} MiB)",
            flush=True,
        )
