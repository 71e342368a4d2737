"""Which steps need the whole case, and which can wait until the rows are drawn."""

from collections.abc import Collection, Sequence

from typedflow.aero.steps.transforming import ConfigStep
from typedflow.core.chain import is_row_wise
from typedflow.core.translate.declarations import resampled_axes
from typedflow.stages.frames import Center


def placed(
    steps: Sequence[ConfigStep], known: Collection[str], weights: Collection[str]
) -> tuple[list[ConfigStep], int]:
    """The steps, and how many run before the draws. A `Center` after those is its row-wise half.

    The domain of each `known` key is known, and the draws read the `weights`.
    """
    cut = 0
    for at, step in enumerate(steps):
        if type(step.stage) is not Center:
            cut = cut if _can_wait(step, known, weights) else at + 1
        elif any(earlier.use.may_write([step.stage.of]) for earlier in steps[cut:at]):
            cut = at
    waiting = [
        step._replace(stage=step.stage._on_rows()) if type(step.stage) is Center else step
        for step in steps[cut:]
    ]
    return [*steps[:cut], *waiting], cut


def _can_wait(step: ConfigStep, known: Collection[str], weights: Collection[str]) -> bool:
    if not is_row_wise(step.stage) or resampled_axes(step.stage) or step.use.may_write(weights):
        return False
    # Of any other key, nobody knows whether it has to be drawn too.
    return all(key in known for key in step.use.reads)
