"""No pass ends early, hangs, loses a warning or leaves processes behind."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from collections import UserDict
from contextlib import suppress

import pytest
import torch
from torch.utils.data import DataLoader

from tests.loader.things import clouds, sampling
from typedflow.aero import GetitemDataset
from typedflow.loader import Loader
from typedflow.loader.packing import MAX_COPIED_BYTES, SLOT_BYTES
from typedflow.schema.errors import TypedflowError, TypedflowWarning, warn


def stop_at_two(index):
    return next(iter([] if index == 2 else [index]))


class Stopping(list):
    def __getitem__(self, index):
        return {"x": stop_at_two(index)}


class StoppingInBulk(list):
    def __getitems__(self, indices):
        return [{"x": stop_at_two(index)} for index in indices]


class Lazy(UserDict):
    def __getitem__(self, key):
        return stop_at_two(self.data[key])


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(
    ("dataset", "pipeline"),
    [
        (Stopping(range(5)), list),
        (StoppingInBulk(range(5)), list),
        ([Lazy(x=index) for index in range(5)], list),
        (range(5), lambda samples: stop_at_two(samples[0])),
    ],
)
def test_a_stop_iteration_is_an_error_that_names_its_place(dataset, pipeline, workers):
    with pytest.raises(TypedflowError, match="StopIteration") as raised:
        list(Loader(dataset, pipeline, num_workers=workers))
    assert " 2" in " ".join([str(raised.value), *getattr(raised.value, "__notes__", ())])


def test_a_stop_iteration_while_a_worker_is_prepared_is_an_error():
    with pytest.raises(TypedflowError, match="StopIteration"):
        list(Loader(clouds(), sampling(), num_workers=1, worker_init_fn=lambda _: stop_at_two(2)))


def test_a_stop_iteration_in_a_getitem_method_does_not_end_a_plain_data_loader():
    class Cases(GetitemDataset):
        def __len__(self):
            return 5

        def getitem_x(self, index):
            return stop_at_two(index)

    with pytest.raises(TypedflowError, match="StopIteration"):
        list(DataLoader(Cases()))


TRAINER = """
import os, signal, time, torch
from typedflow.loader import Loader

def collate(samples):
    if samples[0] == 3:
        time.sleep(600)
    return torch.zeros(2, 4096, 3)

batches = iter(Loader(range(100), collate, num_workers=2))
next(batches)
print("training", flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_workers_end_when_the_trainer_is_killed():
    with subprocess.Popen([sys.executable, "-c", TRAINER], stdout=-1, start_new_session=True) as trainer:
        try:
            # The pipe stays open for as long as any worker lives.
            assert trainer.communicate(timeout=120)[0] == b"training\n"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(trainer.pid, signal.SIGKILL)


def wide(samples):
    return os.getpid(), torch.full((2, 4096, 3), float(samples[0]))


def in_a_thread(function):
    """A hang fails the test, and only the main thread hears of a worker's death through a signal."""
    done = []

    def run():
        try:
            done.append(function())
        except RuntimeError as error:
            done.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(120)
    return done


@pytest.mark.parametrize("goes_on", [True, False])
def test_a_killed_worker_is_an_error_and_the_next_pass_works(goes_on):
    loader = Loader(range(12), wide, num_workers=2, persistent_workers=True, timeout=0 if goes_on else 600)
    batches = iter(loader)
    pid, _ = next(batches)
    [worker] = [each for each in multiprocessing.active_children() if each.pid == pid]
    # By now the worker has more to send than a pipe holds.
    time.sleep(0.3)
    handler = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        worker.kill()
        worker.join()
        if goes_on:
            [error] = in_a_thread(lambda: list(batches))
            assert "exited unexpectedly" in str(error)
        assert in_a_thread(lambda: [points[0, 0, 0].item() for _, points in loader]) == [list(range(12))]
        batches.close()
    finally:
        signal.signal(signal.SIGCHLD, handler)


@pytest.mark.parametrize("count", [1, SLOT_BYTES // MAX_COPIED_BYTES + 1], ids=["in a slot", "past a slot"])
def test_no_batch_overwrites_another_on_its_way(count):
    def filled(samples):
        time.sleep(0.02 * (samples[0] % 5 == 0))
        return [torch.full((MAX_COPIED_BYTES // 4,), float(samples[0])) for _ in range(count)]

    loader = Loader(range(14), filled, num_workers=2, persistent_workers=True)
    next(iter(loader))
    assert [torch.cat(batch).unique().tolist() for batch in list(loader)] == [[n] for n in range(14)]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_warning_reaches_the_training_loop_with_its_batch(workers):
    def doubtful(samples):
        if samples == [1]:
            warn("case 1 is odd")
        return samples

    batches = iter(Loader(range(3), doubtful, num_workers=workers))
    assert next(batches) == [0]
    with pytest.warns(TypedflowWarning, match="case 1 is odd") as caught:
        assert next(batches) == [1]
    assert [each.filename for each in caught] == [__file__]
