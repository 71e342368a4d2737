"""Going through a data set, one whole case at a time."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor

from typedflow.aero.evaluation.ranks import from_each_rank, running_alone
from typedflow.aero.evaluation.report import Evaluation, ScoredCase
from typedflow.aero.evaluation.scoring import Comparison, ForceKeys, Scorer, dots_for_each
from typedflow.core.records import AnyRecord
from typedflow.data.dataset import FileDataset
from typedflow.data.own_dataset import OwnDataset, case_names
from typedflow.loader.cases import digest, labels_of_cases, owner_of
from typedflow.loader.ranks import place_in_group
from typedflow.schema.errors import ConfigError, DataError, ExtrapolationError
from typedflow.schema.wording import listed, quoted
from typedflow.specs.fields import SampleField
from typedflow.support.files import user_path
from typedflow.surrogate.pipeline import PlannedPipeline
from typedflow.surrogate.prediction import predict

Batch = TypeVar("Batch")


def evaluate(
    model: Callable[[Batch], Mapping[str, object] | Sequence[object]],
    pipeline: PlannedPipeline[Any, Batch],
    dataset: OwnDataset,
    chunk_size: int | None = None,
    *,
    weights: str | Sequence[str] | None = None,
    forces: ForceKeys | None = None,
    vtk_directory: str | os.PathLike[str] | None = None,
    device: torch.device | str | None = None,
    names: Mapping[str, str] | None = None,
    extrapolate: bool = True,
    world_size: Literal[1] | None = None,
) -> Evaluation:
    """The errors of `model` on every row of every case, in the data set's units.

    Under `torch.distributed` all ranks call it. Each case is predicted once, and each gets the whole report.

    Args:
        model: As for `predict`, and so are `pipeline`, `chunk_size`, `device` and `names`.
        dataset: Cases with their targets. Its `case_name(index)` names them, or else their index does.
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

    def compared(scorer: Scorer, name: str, sample: AnyRecord) -> tuple[Comparison, str | None]:
        """With what lies outside the training range, if anything does."""
        run = partial(predict, pipeline=pipeline, sample=sample, chunk_size=chunk_size)
        try:
            predicted, outside = run(model, device=device, names=names), None
        except ExtrapolationError as error:
            if not extrapolate:
                raise
            predicted, outside = run(model, device=device, names=names, extrapolate=True), str(error)
        return scorer.compare(name, sample, predicted, partial(run, extrapolate=True)), outside

    def own_share() -> tuple[str, dict[int, ScoredCase]]:
        cases = case_names(dataset)
        scorer = Scorer(pipeline, weighted, forces, dots_for_each(len(cases)))
        return digest(labels_of_cases(dataset) or cases), {
            index: _scored(dataset, index, cases[index], compared, scorer, folder)
            for index in range(rank, len(cases), ranks)
        }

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


def _scored(
    dataset: OwnDataset,
    index: int,
    name: str,
    compared: Callable[[Scorer, str, AnyRecord], tuple[Comparison, str | None]],
    scorer: Scorer,
    folder: Path | None,
) -> ScoredCase:
    writer, place = owner_of(dataset, index, "write_vtk")
    if folder is not None and not hasattr(writer, "write_vtk"):
        raise ConfigError(
            f"vtk_directory needs the meshes, but a {type(writer).__name__} has no method "
            "`write_vtk(index, fields, directory)`. Add one, or evaluate the cases of `open_dataset`."
        )
    try:
        sample: Any = dataset[index]
        comparison, outside = compared(scorer, name, sample)
        scores = scorer.scores(name, comparison, _values(dataset, index, name, sample, scorer.needed))
        if folder is not None:
            writer.write_vtk(place, _for_paraview(comparison), folder / _below(name))
    except Exception as error:
        if not isinstance(error, DataError):
            error.add_note(f"While evaluating case {quoted(name)}.")
        raise
    return ScoredCase(name, scores, outside)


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


def _below(name: str) -> Path:
    """A case's name as a path that stays inside a folder. A user's data set may name it by its full path."""
    path = Path(name)
    return Path(*("__" if part == ".." else part for part in path.parts[bool(path.anchor) :]))
