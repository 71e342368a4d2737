"""Exact draws from a store, against the same draws through a plain mapping."""

from benchmarks.cases import LARGE, store_of
from benchmarks.disk import PLAIN, cold_medians, from_plain_mapping, from_store, report_cold, warm_medians
from benchmarks.timing import report


def main() -> None:
    with store_of(LARGE, shuffle=False) as store:
        jobs = {"typedflow": from_store(LARGE, store, 0), PLAIN: from_plain_mapping(LARGE, store)}
        report_cold(f"Exact draws, {LARGE.name}", cold_medians(jobs, store, rounds=7))
        report(f"Exact draws, {LARGE.name}, warm cache", warm_medians(jobs, store))
