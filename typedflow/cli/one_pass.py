"""One pass over a data set, and its report."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import typedflow
from typedflow.aero import AeroConfig, AeroMultistagePipeline, FileDataset, open_dataset
from typedflow.cli.progress import with_progress
from typedflow.core.stage import trace_of
from typedflow.core.statistics import Statistic, Timing
from typedflow.data.statistics.moments import Moments
from typedflow.data.tensors import check_finite_fields
from typedflow.data.work import map_cases, refuse_bad_cases
from typedflow.inspection import Inspection
from typedflow.loader import Loader
from typedflow.loader.cases import item_name, window_counts
from typedflow.schema.errors import CheckError, DataError, TypedflowError
from typedflow.schema.marks import Normalized
from typedflow.schema.nodes import Array, Schema, fields_in
from typedflow.schema.wording import counted, listed, quoted
from typedflow.support.tables import columns

_CASES_WORTH_A_WORKER = 16


@dataclass(frozen=True)
class Report:
    """What one pass found. As text, it is what `typedflow run` prints."""

    # The dtype and the shape of each key of the first batch.
    layout: dict[str, tuple[str, list[int]]]
    stats: list[Statistic]
    cases: int
    batches: int
    seconds: float
    seconds_to_first_batch: float
    normalized: dict[str, Moments]
    # The number of windows under `time`, and otherwise 0.
    windows: int = 0

    def __str__(self) -> str:
        sections = {
            "First batch": self.layout_lines(),
            "Normalized": self._normalized_lines(),
            "Statistics": [line for each in self._counts() for line in str(each).splitlines()],
            "Profile": self._profile_lines(),
        }
        shown = ["\n  ".join([title, *lines]) for title, lines in sections.items() if lines]
        return "\n\n".join([*shown, self.speed()])

    def layout_lines(self) -> list[str]:
        return columns([(key, dtype, str(shape)) for key, (dtype, shape) in self.layout.items()], "<<<")

    def speed(self) -> str:
        cases, batches = counted(self.cases, "case"), counted(self.batches, "batch", "es")
        items = f"{counted(self.windows, 'window')} of {cases}" if self.windows else cases
        rate = f"{(self.windows or self.cases) / self.seconds:.1f} {'windows' if self.windows else 'cases'}/s"
        return (
            f"{items} in {batches}, {self.seconds:.2f} s: {rate}. "
            f"The first batch took {self.seconds_to_first_batch:.2f} s."
        )

    def _normalized_lines(self) -> list[str]:
        rows = [(key, f"{each.mean[0]:.3f}", f"{each.std[0]:.3f}") for key, each in self.normalized.items()]
        return columns([("key", "mean", "spread"), *rows], "<>>") if rows else []

    def _counts(self) -> list[Statistic]:
        return [each for each in self.stats if not isinstance(each, Timing)]

    def _profile_lines(self) -> list[str]:
        timings = [each for each in self.stats if isinstance(each, Timing)]
        if not timings:
            return []
        # The loader reports reading, then the pipeline as a whole, then its stages.
        total = sum(each.seconds for each in timings[:2])
        rows = [
            (
                "  " * (at >= 2) + each.name,
                f"{each.seconds * 1000:.2f}",
                f"{each.seconds / total:.1%}",
                str(each.items_in),
                str(each.items_out),
            )
            for at, each in enumerate(timings)
        ]
        return columns([("stage", "ms", "share", "in", "out"), *rows], "<>>>>")


@dataclass(frozen=True)
class _FiniteCases:
    """A data set that refuses NaN and infinity, also in the rows that this pass does not draw."""

    dataset: FileDataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Mapping[str, Any]:
        return self.dataset._checked_sample(index)

    def case_name(self, index: int) -> str | None:
        return item_name(self.dataset, index)


def _finite_batches(
    loader: Loader, dataset: FileDataset, show: Callable[[Inspection], None] | None
) -> Iterator[Mapping[str, Any]]:
    try:
        for batch in loader:
            key = next((key for key, value in batch.items() if not value.isfinite().all()), None)
            if key is not None:
                inspection = loader.inspect()
                cases = listed(str(item_name(dataset, index)) for index in loader.batch_indices)
                if show:
                    show(inspection)
                problem = f"The batch of {cases} has NaN or infinity in {quoted(key)}."
                raise DataError(" ".join([problem, *inspection.alarms]))
            yield batch
    except Exception as error:
        # An error that no stage has raised has no values to show.
        with suppress(TypedflowError):
            if show:
                show(typedflow.inspect(error))
        raise


@contextmanager
def _naming_every_bad_case(
    dataset: FileDataset, pipeline: AeroMultistagePipeline, workers: int
) -> Iterator[None]:
    """After a fault, try every case, so that the first bad one does not hide the others."""
    try:
        yield
    except (DataError, CheckError):
        indices = _items_by_case(dataset)
        workers = min(workers, len(indices) // _CASES_WORTH_A_WORKER)
        with map_cases(partial(_try_case, dataset, pipeline, indices), [*indices], workers, None) as results:
            tried = zip(
                with_progress(results, "Looking for other bad cases", len(indices)), indices, strict=True
            )
            faults = {case: fault for fault, case in tried if fault}
        if len(faults) > 1:
            refuse_bad_cases(faults)
        raise


def _items_by_case(dataset: FileDataset) -> dict[str, range]:
    if window_counts(dataset):
        return dataset.windows_by_case()
    return {dataset.case_name(index): range(index, index + 1) for index in range(len(dataset))}


def _try_case(
    dataset: FileDataset, pipeline: AeroMultistagePipeline, indices: dict[str, range], case: str
) -> None:
    for index in indices[case]:
        sample, name = dataset._checked_sample(index), str(item_name(dataset, index))
        try:
            batch = pipeline([sample])
        except Exception as error:
            raise DataError(f"case {quoted(name)}: {type(error).__name__}: {error}") from error
        # `check_finite_fields` would take a batch's three axes for rows, time steps and width.
        rows = {key: each.flatten(0, -2) if each.ndim > 2 else each for key, each in batch.items()}
        check_finite_fields(name, rows)


def run_pass(
    config: AeroConfig,
    *,
    split: str = "all",
    batch_size: int = 1,
    workers: int = 0,
    debug: bool = False,
    profile: bool = False,
    show: Callable[[Inspection], None] | None = None,
) -> Report:
    """Read every case or window once, in order, through the config's pipeline.

    `show` gets the values of the first batch, and of one that fails.
    """
    pipeline = AeroMultistagePipeline(config)
    scaled = _normalized_keys(trace_of(pipeline).edge.output) if config.normalize else []
    dataset = open_dataset(config, split)
    # A worker beyond the number of batches would only cost its start.
    workers = min(workers, -(-len(dataset) // batch_size))
    loader = Loader(
        _FiniteCases(dataset), pipeline, batch_size, num_workers=workers, allow_augmentations=True
    )
    # Without --debug, TYPEDFLOW_DEBUG still decides.
    checks = typedflow.debug() if debug else nullcontext()
    with _naming_every_bad_case(dataset, pipeline, workers), checks, typedflow.profile(profile):
        started = time.perf_counter()
        try:
            # The first batch forks the workers, which is safer before the progress bar has its thread.
            batches = _finite_batches(loader, dataset, show)
            batch = next(batches)
            seconds = first = time.perf_counter() - started
            if show:
                show(loader.inspect())
                # The time that this took is no part of the pass.
                started = time.perf_counter() - first
            layout, normalized = _layout(batch), _moments(batch, scaled)
            for batch in with_progress(batches, "Loading", len(loader) - 1):
                seconds = time.perf_counter() - started
                for key, moments in _moments(batch, scaled).items():
                    normalized[key] = normalized[key].merged(moments)
        except RuntimeError as error:
            # torch has no class of its own for a worker's death.
            if not str(error).startswith("DataLoader worker"):
                raise
            raise TypedflowError(
                f"{str(error).strip()}\nA case may need more memory than there is, or crash a library. "
                "Use fewer --workers, or none to see the cause."
            ) from error
    cases, windows = len(_items_by_case(dataset)), sum(window_counts(dataset).values())
    return Report(layout, loader.get_stats(), cases, len(loader), seconds, first, normalized, windows)


def _normalized_keys(batch: Schema) -> list[str]:
    """The keys that are normalized. Packed features count too, even if one of them has no statistics."""
    fields = fields_in(batch)
    arrays = {key: each for key, each in fields.items() if isinstance(each, Array)}
    return [key for key, each in arrays.items() if each.unit == Normalized() or each.columns]


def _moments(batch: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Moments]:
    """For each key, the moments of all its channels together."""
    return {key: Moments.of(batch[key].reshape(-1, 1).numpy()) for key in keys}


def _layout(batch: Mapping[str, Any]) -> dict[str, tuple[str, list[int]]]:
    return {key: (str(value.dtype).removeprefix("torch."), list(value.shape)) for key, value in batch.items()}
