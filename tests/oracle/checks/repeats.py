"""A seed's batches do not depend on workers, resuming, debug mode, or who has looked at a sample."""

import json
import pickle

import torch

import typedflow
from typedflow.aero import AeroMultistagePipeline, open_dataset

from .batches import is_short, usable_batch_size


def _look_at_one_value(sample):
    keys = [key for key in sample if key.endswith("_position")]
    sample[keys[0]].sum()
    return sample


def _look_at_all_values(sample):
    list(sample.values())
    return sample


_HANDLINGS = {
    "looking at one value": _look_at_one_value,
    "looking at all values": _look_at_all_values,
    "{**sample}": lambda sample: {**sample},
    "sample.copy()": lambda sample: sample.copy(),
    "pickling the samples": lambda sample: pickle.loads(pickle.dumps(sample)),
}


def check_batches_repeat(trial) -> None:
    scenario = trial.scenario
    if is_short(trial.oracle):
        return
    size = usable_batch_size(trial.oracle)
    loader = trial.make_loader(size)
    first_epoch, second_epoch = list(loader), list(loader)

    def expect_first_epoch(cause: str, **changes) -> None:
        _assert_equal(list(trial.make_loader(size, **changes)), first_epoch, cause)

    for cause, handle in _HANDLINGS.items():
        expect_first_epoch(cause, dataset=[handle(trial.dataset[number]) for number in trial.oracle.training])
    held = [trial.dataset[number] for number in trial.oracle.training]
    expect_first_epoch("holding the samples", dataset=held)
    expect_first_epoch("using the samples twice", dataset=held)
    dataset, pipeline = pickle.loads(pickle.dumps((trial.dataset, trial.pipeline)))
    expect_first_epoch("pickling the data set and the pipeline", dataset=dataset, pipeline=pipeline)
    with typedflow.debug(not scenario.debug):
        expect_first_epoch("debug mode")
    if scenario.store == "plain":
        source = trial.source_config
        expect_first_epoch(
            "a store", dataset=open_dataset(source, "train"), pipeline=AeroMultistagePipeline(source)
        )

    stopped, resumed = (
        trial.make_loader(size, workers=scenario.workers),
        trial.make_loader(size, workers=scenario.workers),
    )
    batches = [next(iter(stopped))]
    resumed.load_state_dict(json.loads(json.dumps(stopped.state_dict())))
    batches += [*resumed, *resumed]
    _assert_equal(batches, first_epoch + second_epoch, f"resuming with {scenario.workers} workers")


def _assert_equal(batches: list, expected: list, cause: str) -> None:
    assert list(map(list, batches)) == list(map(list, expected)), f"{cause} changes the batches' keys"
    for batch, other in zip(batches, expected, strict=True):
        for key in batch:
            assert torch.equal(batch[key], other[key]), f"{cause} changes {key}"
