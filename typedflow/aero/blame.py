"""From a fault in a config's pipeline back to the keys of the config."""

from collections.abc import Sequence

from typedflow.aero.config import AeroConfig
from typedflow.data.config.statistics import delta_stem, moment_keys
from typedflow.schema.errors import Blame
from typedflow.schema.wording import nearest
from typedflow.stages import MomentNormalization, PositionNormalization
from typedflow.surrogate.plan import BatchPlan

_STATISTICS = "dataset_statistics"


def blame_for_stage(plan: BatchPlan, stages: Sequence[object], known: Blame) -> Blame:
    """The config's key behind a fault of the last of `stages`. `known` may name the key that does not fit."""
    by_stage = {id(step.stage): step for step in plan.placement.steps}
    ran = [by_stage[id(each)] for each in stages if id(each) in by_stage]
    key, last = known.word, stages[-1]
    if id(last) in by_stage:
        # The sample has only the keys that are needed, so the one that was meant may not be on the edge.
        keys = plan.steps.keys.domains
        meant = known.nearest or (nearest(key, keys) if key and key not in keys else None)
        return Blame(ran[-1].place, key, meant)
    if key and (guilty := [each for each in ran if key in (*each.use.drops, *each.use.picks)]):
        return Blame(guilty[-1].place, key)
    if isinstance(last, MomentNormalization):
        features = {in_set: name for each in plan.sets for name, in_set in each.feature_keys.items()}
        deltas = {key: delta_stem(key) for key in plan.outputs if plan.time and plan.time.target == "delta"}
        stem = (features | plan.histories | deltas).get(last.item, last.item)
        return Blame((_STATISTICS, moment_keys(stem, last.logscale)[0]))
    if isinstance(last, PositionNormalization):
        return Blame((_STATISTICS, "raw_pos_min"))
    # The pipeline's own stages fit each other, so a step has changed what they get.
    guilty = [each for each in ran if key and each.use.may_change([key])] or ran
    return Blame(guilty[-1].place, key) if guilty else Blame()


def in_statistics_file(config: AeroConfig, blame: Blame) -> Blame:
    """A key of the statistics is written in their own file, if the config names one."""
    if config.statistics_file and blame.keys[:1] == (_STATISTICS,) and blame.keys[1:]:
        return blame._replace(keys=blame.keys[1:], file=config.statistics_file, named_under=(_STATISTICS,))
    return blame
