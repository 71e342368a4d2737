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
from typedflow.loader.ranks import rank_and_world_size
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
    """Predict every row of every case, and compare that with the true values in the data set's units.

    It holds one case in memory at a time. Under `time` a case is a trajectory: it is rolled out from its
    first window, and single time steps are taken from true histories. A rollout is scored as it comes, so its
    memory does not grow with its length. Each time step is scored at the rows that the transforms keep in it.

    Under `torch.distributed` every rank calls it with the whole data set. Each case is predicted on one rank,
    and every rank gets the whole report. An error on any rank is raised on all, once each has been through
    its share. A model in `DistributedDataParallel` is taken as it is, with rank 0's buffers.

    Args:
        model: As for `predict`.
        pipeline: The one that the model was trained with.
        dataset: Anything with `__len__` and `__getitem__` whose cases have their targets. Its
            `case_name(index)` names them, or else their index does. In time, an item of your own data set is
            a whole trajectory, with outputs `[rows, steps, width]`, or a window. Windows with one `case_name`
            are one case, which is rolled out for its first window's horizon only.
        chunk_size: As for `predict`.
        steps: In time, the most time steps of a rollout. By default it goes to the end of its case.
        hold: In time, the rows that take their true values at each time step, such as an inlet's: a mask or
            row numbers, a dict of those by output, or a function of the window, such as `lambda window:
            window["node_type"][:, 0] == 1`. They are held under persistence too, and still count in the
            errors.
        windows: In time, from how many evenly spread windows of a case a single time step is taken: 16 by
            default, or "all". Of a longer horizon, the first time step counts.
        weights: A key of width 1 by which its domain's rows count, such as their area; or one such key for
            each of several domains. It must be in the data spec, but need not be in the batch.
        forces: The keys from which the force on each case is integrated, to be compared as well. Like the
            weights, they follow a mesh that moves.
        vtk_directory: Where each case gets a folder for ParaView, through the data set's `write_vtk`, with
            `<key>_predicted`, `<key>_true` and `<key>_error`, which is the first less the second. In time it
            holds a series.
        device: As for `predict`.
        names: As for `predict`.
        extrapolate: Whether a case far outside the training range counts like any other. The report then
            names it. `False` refuses it.
        world_size: 1 evaluates every case in this process, and waits for no other rank. A model that
            communicates in each call, as under FSDP, needs it on every rank.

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
    rank, ranks = (0, 1) if world_size else rank_and_world_size()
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
