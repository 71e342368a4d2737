"""`pipeline.inverse` gives physical values in the augmented case's frame, or refuses."""

from ..reference.fields import describe
from ..reference.oracle import Oracle
from ..reference.scenario import PointSet
from .batches import is_short, usable_batch_size
from .comparing import assert_close, refused
from .tracing import Traced, columns_of, part_of, trace, values_of_case


def check_inverse(trial) -> None:
    oracle = trial.oracle
    if not is_short(oracle):
        loader = trial.make_loader(usable_batch_size(oracle))
        batch = next(iter(loader))
        _check(oracle, trial.pipeline, batch, list(loader.batch_indices), augmented=True)
    case = oracle.transformed[oracle.held_out]
    if oracle.scenario.augmentations and all(
        oracle.size_of(case, each) for each in oracle.scenario.point_sets
    ):
        pipeline = trial.pipeline.for_evaluation()
        _check(oracle, pipeline, pipeline([trial.open_held_out()[0]]), [oracle.held_out], augmented=False)


def _check(oracle: Oracle, pipeline, batch, numbers: list[int], *, augmented: bool) -> None:
    scenario, lost = oracle.scenario, oracle.lost_keys(augmented=augmented)
    if lost & set(scenario.outputs):
        with refused(f"no inverse restores {lost}"):
            pipeline.inverse(batch)
        return
    physical = pipeline.inverse(batch)
    # A model's outputs go by their own names, beside whatever else the batch has.
    outputs = {key.removesuffix("_target"): value for key, value in batch.items()}
    from_outputs = pipeline.inverse(outputs)
    for place, number in enumerate(numbers):
        traced = trace(oracle, batch, place, number, scenario.point_sets, augmented=augmented)
        _check_sample(oracle, physical, place, traced, augmented=augmented)
        for key in scenario.outputs:
            assert_close(
                from_outputs[key][place], part_of(physical, key, place), f"{key}, given as an output"
            )


def _check_sample(oracle: Oracle, physical, place: int, traced: Traced, *, augmented: bool) -> None:
    scenario, lost = oracle.scenario, oracle.lost_keys(augmented=augmented)
    expected = oracle.undo(traced.case, augmented=augmented)
    # What a step made has no earlier value to go back to.
    optional = lost | {key for step in scenario.transforms for key in step.makes}

    def check(key: str, names: list[str], points: PointSet | None = None) -> None:
        name = next((name for name in names if name in physical), None)
        if key in lost and points:
            assert name is None, f"inverse gives {name}, which it cannot restore"
        elif name is None:
            assert key in optional, f"inverse gives no {names[0]}"
        else:
            values = part_of(physical, name, place, points if describe(key).role == "position" else None)
            rows = traced.rows[points.name] if points else ...
            assert_close(values, expected[key][rows], f"{name} from inverse")

    # Of a case's value that an augmentation changed, the manual promises neither the old nor the new.
    for key in set(values_of_case(oracle).values()) - {
        key for step in scenario.augmentations for key in step.changes
    }:
        check(key, [key])
    for points in scenario.point_sets:
        is_alone = (
            sum(other.domain == points.domain and other.has_features for other in scenario.point_sets) == 1
        )
        for keys in columns_of(oracle, points).values():
            for key in keys:
                own_name = key.replace(points.domain, points.name, 1)
                if describe(key).role in ("output", "auxiliary"):
                    check(key, [key], points)
                else:
                    check(key, [own_name, key] if is_alone else [own_name], points)
