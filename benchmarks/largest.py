"""A case of DrivAerML's size, from a cold cache. It needs 13 GB of disk."""

from functools import partial

from benchmarks.cases import LARGE, LARGEST, store_of
from benchmarks.disk import (
    PLAIN,
    cold_cost,
    cold_medians,
    from_plain_mapping,
    from_store,
    median_costs,
    report_cold,
)


def main() -> None:
    with store_of(LARGE) as small, store_of(LARGEST) as store:
        measures = {
            "typedflow": partial(cold_cost, from_store(LARGEST, store, 32), store),
            LARGE.name: partial(cold_cost, from_store(LARGE, small, 32), small),
        }
        report_cold(f"Shuffled store, {LARGEST.name}", median_costs(measures, rounds=31))
        jobs = {"typedflow": from_store(LARGEST, store, 0), PLAIN: from_plain_mapping(LARGEST, store)}
        report_cold(f"Exact draws, {LARGEST.name}", cold_medians(jobs, store, rounds=3))
