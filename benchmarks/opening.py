"""Opening small cases, against the pipeline's own time for them."""

from functools import partial

from benchmarks.aero import batches
from benchmarks.cases import CAR, config_for, store_of
from benchmarks.timing import Job, medians, report
from typedflow.aero import open_dataset


def main() -> None:
    with store_of(CAR, shuffle=False) as store:
        for full in False, True:
            config = config_for(
                CAR, "points", use_physics_features=full, normalize=full, dataset={"root": store}
            )
            dataset = open_dataset(config)
            jobs: dict[str, Job] = {
                "typedflow": partial(list, dataset),
                "the pipeline": batches(config, list(dataset)),
            }
            report(
                f"Opening four cases of {CAR.name}{', physics features, normalizing' * full}", medians(jobs)
            )
