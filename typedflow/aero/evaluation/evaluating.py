"""Going through a data set, one whole case at a time."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, TypeVar

import torch

from typedflow.aero.evaluation.distributed import from_each_rank, running_alone
from typedflow.aero.evaluation.in_time import CasesInTime, HeldRows
from typedflow.aero.evaluation.report import Evaluation
from typedflow.aero.evaluation.scoring import ForceKeys, ScoredCase, Scorer, dots_for_each
from typedflow.aero.evaluation.steady import SteadyCases
from typedflow.aero.evaluation.task import EvaluationTask
from typedflow.aero.pipeline import AeroMultistagePipeline
from typedflow.data.own_dataset import OwnDataset
from typedflow.loader.cases import digest, labels_of_cases
from typedflow.loader.ranks import place_in_group
from typedflow.schema.errors import ConfigError, DataError
from typedflow.schema.wording import quoted
from typedflow.support.files import user_path
from typedflow.surrogate.pipeline import PlannedPipeline

Batch = TypeVar("Batch")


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

    def own_share() -> tuple[str, dict[int, ScoredCase]]:
        keywords = {"chunk_size": chunk_size, "device": device, "names": names}
        task = EvaluationTask(
            model, dataset, Scorer(pipeline, weighted, forces), folder, extrapolate, keywords
        )
        cases: SteadyCases | CasesInTime = (
            CasesInTime(task, pipeline, steps, windows, hold)
            if time and isinstance(pipeline, AeroMultistagePipeline)
            else SteadyCases(task, pipeline)
        )
        share, dots = {}, dots_for_each(len(cases.names))
        for index in range(rank, len(cases.names), ranks):
            with _noting(cases.names[index]):
                share[index] = cases.scored(index, dots)
        return digest(labels_of_cases(dataset) or cases.names), share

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
