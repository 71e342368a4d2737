"""Running a pipeline over a data set, into memory or into TFRecord files."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from types import UnionType
from typing import Annotated, Any, NamedTuple, TypeVar, Union, get_args, get_origin

from typedflow.core.adapters import as_stage
from typedflow.core.runtime.call import Watcher
from typedflow.core.runtime.incidents import CallMaker, incident_of
from typedflow.core.runtime.invoke import run_item
from typedflow.core.runtime.modes import Modes
from typedflow.core.stage import Stage
from typedflow.core.statistics import Statistic, merge_statistics
from typedflow.runners.datasets import dataset_paths, writing_datasets
from typedflow.runners.executors import ordered_map
from typedflow.runners.inputs import AnyPath
from typedflow.runners.tfrecord import framed
from typedflow.runners.workers import Client
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import quoted
from typedflow.support.files import user_path
from typedflow.support.keywords import also_named

In = TypeVar("In")

_log = logging.getLogger("typedflow")


class Processed(NamedTuple):
    """What one input gave: its outputs by name, and the statistics of that call."""

    outputs: Mapping[str, list[Any]]
    statistics: list[Statistic]


@also_named("input_iterator", "inputs")
def load_pipeline(
    pipeline: Stage[In, object],
    inputs: Iterable[In],
    *,
    executor: Executor | Client | None = None,
    seed: int | None = None,
) -> dict[str, list[Any]]:
    """Run a pipeline over `inputs`, and return a list for each output name.

    Args:
        pipeline: Any stage. One without named outputs has the single output "dataset".
        inputs: The items, which are read as they are needed. Magenta's `input_iterator=` works too.
        executor: A `concurrent.futures.Executor` or a Dask client; by default the work is done here.
        seed: For the stages that have none of their own.

    >>> load_pipeline(str.upper, ["wing", "hull"])
    {'dataset': ['WING', 'HULL']}
    """
    pipeline = as_stage(pipeline)
    loaded: dict[str, list[Any]] = {name: [] for name in pipeline.output_type_as_dict}

    def keep(outputs: Mapping[str, list[Any]]) -> None:
        for name, items in outputs.items():
            loaded[name].extend(items)

    _run(process, pipeline, seed, inputs, executor, keep)
    return loaded


@also_named("input_iterator", "inputs")
def run_pipeline(
    pipeline: Stage[In, object],
    inputs: Iterable[In],
    output_dir: AnyPath,
    output_file_base: str | None = None,
    *,
    executor: Executor | Client | None = None,
    seed: int | None = None,
) -> list[Statistic]:
    """Write each output to `[<base>_]<name>.tfrecord`, and return the merged statistics.

    Records keep the order of their inputs on any executor. The files appear only if the whole run succeeds.
    They replace only TFRecord files, and none that the inputs are being read from. The statistics are also
    logged, to the `typedflow` logger at level INFO.

    Each input is one task, so workers pay off when an input takes some milliseconds or more. Tensors travel
    as copies. If a worker's death breaks a `ProcessPoolExecutor`, a new one with the same settings takes
    over, and an input is blamed once it has killed three workers by itself.

    Args:
        pipeline: A stage whose declared output types have `SerializeToString`.
        inputs: The items, which are read as they are needed. Magenta's `input_iterator=` works too.
        output_dir: The folder, which is made if it is missing.
        output_file_base: The start of each file's name.
        executor: A `concurrent.futures.Executor` or a Dask client; by default the work is done here.
        seed: For the stages that have none of their own.
    """
    pipeline = as_stage(pipeline)
    for name, output_type in pipeline.output_type_as_dict.items():
        if not _is_serializable(output_type):
            kind = output_type.__name__ if isinstance(output_type, type) else output_type
            raise ConfigError(
                f"The output {quoted(name)} of {pipeline.name} is {kind}, which has no "
                "SerializeToString. End with a stage that makes protocol buffers, or use load_pipeline."
            )
    paths = dataset_paths(pipeline.output_type_as_dict, user_path(output_dir), output_file_base)
    with writing_datasets(paths) as append:
        return _run(process_to_records, pipeline, seed, inputs, executor, append)


@also_named("input_iterator", "inputs")
def run_pipeline_serial(
    pipeline: Stage[In, object],
    inputs: Iterable[In],
    output_dir: AnyPath,
    output_file_base: str | None = None,
    *,
    seed: int | None = None,
) -> list[Statistic]:
    """Magenta's name for `run_pipeline` without an executor.

    `pipeline`, `inputs`, `output_dir`, `output_file_base` and `seed` mean the same as there.
    """
    return run_pipeline(pipeline, inputs, output_dir, output_file_base, seed=seed)


def _run(
    job: Callable[[Stage[In, object], int | None, tuple[int, In]], Processed],
    pipeline: Stage[In, object],
    seed: int | None,
    inputs: Iterable[In],
    executor: Executor | Client | None,
    keep: Callable[[Mapping[str, list[Any]]], None],
) -> list[Statistic]:
    merged: list[Statistic] = []
    results = ordered_map(
        partial(job, pipeline, seed),
        enumerate(inputs),
        executor=executor,
        describe=lambda at: f"input {at[0]}",
        on_error=partial(_adopt, pipeline) if executor else None,
    )
    with closing(results):
        for outputs, statistics in results:
            keep(outputs)
            merged = merge_statistics([*merged, *statistics])
    for statistic in merged:
        _log.info("%s", statistic)
    return merged


def _adopt(pipeline: Stage[In, object], error: Exception, placed: tuple[int, In]) -> None:
    """Let an error from a worker be replayed with the pipeline and the input that are here."""
    if (incident := incident_of(error)) and incident.job == placed[0]:
        incident.adopt(pipeline, CallMaker(partial(_restart, pipeline, incident.scene.root_key, placed)))


def _restart(
    pipeline: Stage[In, object], seed: int | None, placed: tuple[int, In], watcher: Watcher | None
) -> object:
    return run_item(pipeline, placed[1], position=placed[0], seed=seed, modes=Modes(), watcher=watcher)


def process(pipeline: Stage[In, object], seed: int | None, placed: tuple[int, In]) -> Processed:
    """Run one input, given with its position."""
    position, item = placed
    try:
        result = run_item(pipeline, item, position=position, seed=seed)
    except Exception as error:
        if (incident := incident_of(error)) and incident.is_within(pipeline):
            incident.job = position
        raise
    outputs = result if pipeline.has_ports else dict.fromkeys(pipeline.output_type_as_dict, result)
    return Processed(outputs, merge_statistics(pipeline.get_stats()))


def process_to_records(pipeline: Stage[In, object], seed: int | None, placed: tuple[int, In]) -> Processed:
    """As `process`, with each output as a framed record, so that workers do the serializing."""
    outputs, statistics = process(pipeline, seed, placed)
    records = {name: [framed(_serialized(item)) for item in items] for name, items in outputs.items()}
    return Processed(records, statistics)


def _serialized(message: Any) -> bytes:
    # Protobuf orders a map's entries differently in each process, unless it is told not to.
    options = {"deterministic": True} if hasattr(message, "DESCRIPTOR") else {}
    record: bytes = message.SerializeToString(**options)
    return record


def _is_serializable(annotation: object) -> bool:
    if get_origin(annotation) in (Union, UnionType):
        return all(map(_is_serializable, get_args(annotation)))
    if get_origin(annotation) is Annotated:
        return _is_serializable(get_args(annotation)[0])
    return hasattr(annotation, "SerializeToString")
