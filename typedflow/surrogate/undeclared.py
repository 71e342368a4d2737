"""Trying the stages that declare nothing on a made-up case, so that `inverse` can refuse what they change."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from typedflow.core.runtime.call import Call, Node
from typedflow.core.runtime.invoke import run_item
from typedflow.core.runtime.modes import Modes
from typedflow.core.selection import ShortensAxes
from typedflow.core.stage import Stage
from typedflow.schema.nodes import ANY_RECORD
from typedflow.schema.uses import KeyUse
from typedflow.specs.grid import Grid
from typedflow.support.lattices import made_up_points
from typedflow.surrogate.guard import keeps_values, made_up_values
from typedflow.surrogate.plan import BatchPlan

_LEAST_ROWS = 1000
_LEAST_SIDE = 8


def leaves_changes_open(use: KeyUse) -> bool:
    """Whether a contract leaves open which values the stage changes. New rows may have new values."""
    return not use.exact or not set(use.picks).isdisjoint(use.changes)


class ObservedChanges(NamedTuple):
    changes: dict[str, tuple[str, ...]]
    """For each stage that declares nothing, by its path, the keys whose values it changed."""
    error: Exception | None
    """The exception that ended the run, if the made-up case did not reach every stage."""


def observe_changes(pipeline: Stage[Any, Any], plan: BatchPlan) -> ObservedChanges:
    changes: dict[str, tuple[str, ...]] = {}

    def watch(call: Call, node: Node, item: Any, run: Callable[[], Any]) -> Any:
        result, contract = run(), node.stage._contract
        if not contract.composite and leaves_changes_open(contract.use(ANY_RECORD)):
            before, after = (each[0] if isinstance(each, list) else each for each in (item, result))
            is_part = isinstance(item, list)
            changes[call.path()] = tuple(
                key
                for key, value in before.items()
                if isinstance(value, Tensor) and (key in after or (key in plan.output_keys and not is_part))
                if not _passes(key, value, after)
            )
        return result

    # Room for a step that crops.
    rows = max(_LEAST_ROWS, *(8 * each.count for each in plan.sets if each.count != "all"), 0)
    case = {}
    for seed, key in enumerate(plan.steps.given):
        field = plan.fields[key]
        shape = field.row_shape if field.domain is None else (rows, *field.row_shape)
        case[key] = made_up_values(shape, fractions=not field.is_target, seed=seed)
        if field.dtype == "int64":
            case[key] = (3 * case[key]).long()
        if field.role == "edges":
            case[key] = torch.tensor([[0, 1], [1, 0]])
        if field.role == "position":
            # On both sides of the origin, near and far, so that a crop leaves some.
            case[key] = torch.sinh(12 * case[key] - 6)
    if grid := plan.steps.grid:
        case |= _made_up_grid(grid, case, plan)
    try:
        run_item(pipeline, [{**case, "index": 0}], position=0, seed=0, modes=Modes(), watcher=watch)
    except Exception as error:
        return ObservedChanges(changes, error)
    return ObservedChanges(changes, None)


def _made_up_grid(grid: Grid, case: Mapping[str, Tensor], plan: BatchPlan) -> dict[str, Tensor]:
    """Evenly spaced points, with room for the config's crops and strides."""
    sizes = [_LEAST_SIDE] * len(grid.axes)
    for step in reversed(plan.placement.steps):
        if isinstance(step.stage, ShortensAxes):
            sizes = list(map(step.stage.size_before, grid.axes, sizes))
    rows, points = math.prod(sizes), case[grid.position_key]
    values = {
        key: each[torch.arange(rows) % len(each)]
        for key, each in case.items()
        if plan.fields[key].domain == grid.domain
    }
    positions = points.new_tensor(made_up_points(grid.axes, sizes, points.shape[1]))
    return {**values, grid.position_key: positions, grid.shape_key: torch.tensor(sizes)}


def _passes(key: str, value: Tensor, after: Mapping[str, Any]) -> bool:
    """Whether a key's values are still there after a stage. A key that is gone may have been renamed."""
    if key in after:
        return keeps_values(after[key], value)
    return any(keeps_values(each, value) and each.numel() for each in after.values())
