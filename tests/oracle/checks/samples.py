"""A sample has its files' values, in the order that `source_rows` gives."""

import numpy as np

from ..files import case_name
from ..reference.fields import describe, is_output, rows_of_labels
from .comparing import assert_close, to_numpy


def check_samples(trial) -> None:
    for number in trial.oracle.training:
        _check_sample(trial, trial.dataset, number, number)
    unsimulated = trial.open_held_out(targets=False)
    _check_sample(trial, unsimulated, 0, trial.oracle.held_out)
    assert not any(map(is_output, unsimulated[0])), "a sample without targets has outputs"


def _check_sample(trial, dataset, index: int, number: int) -> None:
    sample, source = dict(dataset[index]), trial.oracle.sources[number]
    assert sample.pop("index") == index
    assert dataset.case_name(index) == case_name(number)
    orders = {}
    for domain in {describe(key).domain for key in sample} - {None}:
        orders[domain] = order = np.asarray(dataset.source_rows(index, domain))
        assert np.array_equal(np.sort(order), source[f"{domain}_row"]), f"{domain} has not each row once"
        is_shuffled = not np.array_equal(order, source[f"{domain}_row"])
        assert is_shuffled == (trial.scenario.store == "shuffled"), f"{domain} has the wrong order"
    for key, values in sample.items():
        assert_close(values, source[key][orders.get(describe(key).domain, ...)], f"the sample's {key}")


def source_rows_of(sample, domain: str) -> np.ndarray:
    """Told by the sample's own labels, so that other checks do not rest on `source_rows`."""
    return rows_of_labels(to_numpy(sample[f"{domain}_label"]))
