"""Going through a data set, one whole case at a time."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

import torch
from torch import Tensor

from typedflow.aero.evaluation.in_time import HeldRows, InTime
from typedflow.aero.evaluation.ranks import from_each_rank, running_alone
from typedflow.aero.evaluation.report import Evaluation, ScoredCase
from typedflow.aero.evaluation.scoring import Comparison, ForceKeys, Scorer, dots_for_each, within_range
from typedflow.aero.evaluation.trajectories import Trajectory, trajectories_of
from typedflow.aero.pipeline import AeroMultistagePipeline
from typedflow.core.records import AnyRecord
from typedflow.data.dataset import FileDataset
from typedflow.data.own_dataset import OwnDataset, case_names
from typedflow.loader.cases import digest, labels_of_cases, owner_of
from typedflow.loader.ranks import place_in_group
from typedflow.schema.errors import ConfigError, DataError
from typedflow.schema.wording import listed, quoted
from typedflow.specs.fields import SampleField
from typedflow.support.files import user_path
from typedflow.support.numbers import whole_number
from typedflow.surrogate.pipeline import PlannedPipeline
from typedflow.surrogate.prediction import predict
from typedflow.surrogate.windows import STEPS

Batch = TypeVar("Batch")

_WINDOWS = 16


def evaluate(
    model: Callable[[Batch], Mapping[str, object] | Sequence[object]],
    pipeline: PlannedPipeline[Any, Batch],
    dataset: OwnDataset,
    chunk_size: int | None = None,
    *,
    steps: int | None = None,
    hold: HeldRows | Callable[[Any], HeldRows] | None = None,
    windows: int | Literal["all"] | None = None,
    weights: str | Sequence[str] | None = None,
    forces: ForceKeys | None = None,
    vtk_directory: str | os.PathLike[str] | None = None,
    device: torch.device | str | None = None,
    names: Mapping[str, str] | None = None,
    extrapolate: bool = True,
    world_size: Literal[1] | None = None,
) -> Evaluation:
    """The errors of `model` on every row of every case, in the data set's units.

    Under `time` a case is a trajectory. It is rolled out from its first window, beside persistence.

    Under `torch.distributed` all ranks call it. Each case is predicted once, and each gets the whole report.

    Args:
        model: As for `predict`, and so are `pipeline`, `chunk_size`, `device` and `names`.
        dataset: Cases with their targets. Its `case_name(index)` names them, or else their index does.
        steps: In time, the most steps of a rollout. By default it goes to the end of its case.
        hold: In time, the rows that take their true values at each step, such as an inlet's: a mask or row
            numbers, a dict of those by output, or a function that gives either for a window.
        windows: In time, from how many evenly spread windows of a case the error of one step is taken: 16
            by default, or "all".
        weights: The key by which a domain's rows count, such as their area; or one key for each of several.
        forces: The keys from which the force on each case is integrated, to be compared as well.
        vtk_directory: Where each case gets a folder, with its predicted and true values and their difference.
        extrapolate: A case far outside the training range counts, and the report names it. False refuses it.
        world_size: 1 evaluates every case in this process, and waits for no other rank.

    >>> import torch
    >>> from typedflow.aero import AeroConfig, AeroMultistagePipeline
    >>> specs = {"position_dim": 3, "surface_output_dims": {"pressure": 1}}
    >>> config = AeroConfig.model_validate({"data_specs": specs, "num_surface_points": 8})
    >>> def constant(batch):
    ...     return {"surface_pressure": torch.full((8, 1), 3.0)}
    >>> case = {"surface_position": torch.rand(20, 3), "surface_pressure": torch.full((20, 1), 4.0)}
    >>> evaluate(constant, AeroMultistagePipeline(config), [case]).rows
    [{'case': '0', 'key': 'surface_pressure', 'relative_l2': 0.25, 'mae': 1.0, 'rmse': 1.0, 'max_error': 1.0}]
    """
    if not isinstance(pipeline, PlannedPipeline):
        raise ConfigError(f"evaluate takes an AeroMultistagePipeline, not {type(pipeline).__name__}.")
    if isinstance(dataset, Mapping | str) or not all(
        hasattr(dataset, f"__{it}__") for it in ("len", "getitem")
    ):
        raise ConfigError(
            f"evaluate takes a data set or a list of cases, not a {type(dataset).__name__}. "
            'Give it open_dataset(config, "test"), say.'
        )
    if world_size not in (None, 1):
        raise ConfigError("world_size is 1, to evaluate alone, or left out, to take the process group's.")
    if not isinstance(weights, Iterable | None):
        raise ConfigError('weights names a key of the data spec, as in weights="surface_area".')
    rank, ranks = (0, 1) if world_size else place_in_group()
    weighted = [weights] if isinstance(weights, str) else list(weights or ())
    folder = None if vtk_directory is None else user_path(vtk_directory)

    if (time := pipeline._plan.time) is None and any(each is not None for each in (steps, hold, windows)):
        raise ConfigError('steps, hold and windows are for a config with a section "time". Leave them out.')

    def steady(scorer: Scorer, index: int, name: str, dots: int) -> ScoredCase:
        write, sample = _writer(dataset, index, name, folder), cast(AnyRecord, dataset[index])
        run = partial(predict, pipeline=pipeline, sample=sample, chunk_size=chunk_size)
        predicted, outside = within_range(
            lambda allowed: run(model, device=device, names=names, extrapolate=allowed), extrapolate
        )
        comparison = scorer.compare(name, sample, predicted, partial(run, extrapolate=True))
        scores = scorer.scores(name, comparison, _values(dataset, index, name, sample, scorer.needed), dots)
        if write:
            write(_for_paraview(comparison))
        return ScoredCase(name, scores, outside)

    def in_time(scorer: Scorer, case: Trajectory, dots: int) -> ScoredCase:
        assert isinstance(pipeline, AeroMultistagePipeline)
        count = None if steps is None else whole_number("steps", steps, 1)
        most: int | Literal["all"] = (
            "all"
            if windows == "all"
            else whole_number("windows", _WINDOWS if windows is None else windows, 1)
        )
        write = _writer(dataset, case.places[0], case.name, folder)
        keywords = {"chunk_size": chunk_size, "device": device, "names": names}
        rolling = InTime(model, pipeline, scorer, count, most, hold, extrapolate, keywords)
        return rolling.scored(case, dots, write and (lambda runs: write(_step_by_step(runs))))

    def own_share() -> tuple[str, dict[int, ScoredCase]]:
        scorer, share = Scorer(pipeline, weighted, forces), {}
        trajectories = trajectories_of(dataset, time, pipeline._plan.fields) if time else []
        cases = [each.name for each in trajectories] or case_names(dataset)
        dots = dots_for_each(len(cases))
        for index in range(rank, len(cases), ranks):
            with _noting(name := cases[index]):
                # A copy takes what it has read of its case with it when it goes.
                share[index] = (
                    in_time(scorer, copy(trajectories[index]), dots)
                    if time
                    else steady(scorer, index, name, dots)
                )
        return digest(labels_of_cases(dataset) or cases), share

    with running_alone(model, ranks):
        shares = from_each_rank(own_share, ranks)
    if other := [rank for rank, (cases, _) in enumerate(shares) if cases != shares[0][0]]:
        raise ConfigError(
            f"The data sets of ranks 0 and {other[0]} have other cases, or have them in another order, so "
            "some would count twice and others never. Give every rank the whole data set: evaluate shares "
            "it out. For a report of each rank's own cases, pass world_size=1."
        )
    scored = {index: case for _, share in shares for index, case in share.items()}
    return Evaluation([scored[index] for index in sorted(scored)], pipeline._plan.outputs, weighted)


@contextmanager
def _noting(case: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not isinstance(error, DataError):
            error.add_note(f"While evaluating case {quoted(case)}.")
        raise


def _writer(
    dataset: OwnDataset, index: int, name: str, folder: Path | None
) -> Callable[[object], object] | None:
    if folder is None:
        return None
    writer, place = owner_of(dataset, index, "write_vtk")
    if not hasattr(writer, "write_vtk"):
        raise ConfigError(
            f"vtk_directory needs the meshes, but a {type(writer).__name__} has no method "
            "`write_vtk(index, fields, directory)`. Add one, or evaluate the cases of `open_dataset`."
        )
    return lambda fields: writer.write_vtk(place, fields, folder / _below(name))


def _values(
    dataset: OwnDataset, index: int, name: str, sample: AnyRecord, fields: Mapping[str, SampleField]
) -> dict[str, object]:
    """A data set of files gives what the pipeline needs, and has the other keys of the data spec too."""
    values = {key: sample[key] for key in fields if key in sample}
    if absent := {key: field for key, field in fields.items() if key not in sample}:
        files, place = owner_of(dataset, index)
        if not isinstance(files, FileDataset) or not absent.keys() <= files._layout.fields.keys():
            raise DataError(f"case {quoted(name)} lacks {listed(absent)}. Let the data set give that.")
        more: AnyRecord = FileDataset(files._layout, [files.case_name(place)], absent)[0]
        values |= {key: more[key] for key in absent}
    return values


def _for_paraview(comparison: Comparison) -> dict[str, Tensor]:
    fields: dict[str, Tensor] = {}
    for key, predicted in comparison.predicted.items():
        true = comparison.true[key].detach().cpu().reshape(predicted.shape)
        fields |= {f"{key}_predicted": predicted, f"{key}_true": true, f"{key}_error": predicted - true}
    return fields


def _step_by_step(runs: Iterable[Comparison]) -> Iterator[dict[str, Tensor]]:
    for run in runs:
        fields = _for_paraview(run)
        for step in range(run.steps):
            yield {name: each.select(STEPS, step) for name, each in fields.items()}


def _below(name: str) -> Path:
    """A case's name as a path that stays inside a folder. A user's data set may name it by its full path."""
    path = Path(name)
    return Path(*("__" if part == ".." else part for part in path.parts[bool(path.anchor) :]))
