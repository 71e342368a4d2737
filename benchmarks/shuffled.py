"""Draws in blocks from a shuffled store, against exact draws through a plain mapping."""

from benchmarks.cases import LARGE, store_of
from benchmarks.disk import (
    PLAIN,
    cold_medians,
    from_plain_mapping,
    from_store,
    payload_bytes,
    report_cold,
    warm_medians,
)
from benchmarks.timing import report


def main() -> None:
    with store_of(LARGE) as store:
        jobs = {"typedflow": from_store(LARGE, store, 32), PLAIN: from_plain_mapping(LARGE, store)}
        work, costs = f"Shuffled store, {LARGE.name}", cold_medians(jobs, store, rounds=7)
        report_cold(work, costs)
        print(f"    {costs['typedflow'].bytes_read / payload_bytes(LARGE):.2f} times the batch's payload")
        report(f"{work}, warm cache", warm_medians(jobs, store))
