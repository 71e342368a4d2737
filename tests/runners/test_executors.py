import itertools
import multiprocessing
import socket
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import pytest

from tests.runners import jobs
from typedflow import load_pipeline
from typedflow.runners.executors import IN_FLIGHT_PER_WORKER, open_executor, ordered_map
from typedflow.schema.errors import ConfigError, MissingExtraError, TypedflowError, TypedflowWarning
from typedflow.support.transport import with_warnings


@pytest.fixture
def executor(request):
    if request.param == "threads":
        opened = ThreadPoolExecutor(2)
    elif request.param == "own pool":
        opened = ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))
    elif request.param == "dask":
        opened = open_executor(scheduler=request.getfixturevalue("dask_client").scheduler.address)
    else:
        opened = open_executor(workers={"here": 0, "processes": 2}[request.param])
    with opened as executor:
        yield executor
        if request.param == "dask":
            # Killed workers restart from this process, and would fail under the next tests' patches of it.
            executor.wait_for_workers(2, timeout=120)


everywhere = pytest.mark.parametrize("executor", ["here", "threads", "processes", "dask"], indirect=True)


@everywhere
def test_results_come_in_order(executor):
    assert list(ordered_map(jobs.square, range(30), executor=executor)) == [n * n for n in range(30)]
    assert list(ordered_map(jobs.square, [], executor=executor)) == []


@pytest.mark.parametrize("executor", ["processes", "dask"], indirect=True)
def test_a_resident_function_stays_on_its_worker_and_any_other_comes_anew(executor):
    def counts(**options):
        return list(ordered_map(jobs.CountingCalls(), range(12), executor=executor, **options))

    assert counts() == [1] * 12
    for _ in range(2):
        kept = counts(resident=True)
        assert kept.count(1) in (1, 2)
        assert 6 <= max(kept) <= 12


def test_a_slow_item_keeps_its_place():
    def slow_first(number):
        time.sleep(0.05 * (number == 0))
        return number

    with ThreadPoolExecutor(4) as threads:
        assert list(ordered_map(slow_first, range(9), executor=threads)) == list(range(9))


@everywhere
def test_an_endless_input_is_read_only_a_little_ahead(executor):
    numbers = itertools.count()
    results = ordered_map(jobs.square, numbers, executor=executor)
    assert list(itertools.islice(results, 3)) == [0, 1, 4]
    results.close()
    assert next(numbers) <= 3 + 2 * IN_FLIGHT_PER_WORKER


@everywhere
def test_a_failing_item_is_named_and_keeps_its_class(executor):
    with pytest.raises(ZeroDivisionError) as caught:
        list(ordered_map(jobs.fail_on_three, range(9), executor=executor, describe="case {}".format))
    assert caught.value.__notes__ == ["While working on case 3."]


def test_an_exception_that_cannot_be_unpickled_keeps_its_class():
    with open_executor(1) as pool, pytest.raises(jobs.TwoPartError, match="left and right"):
        list(ordered_map(jobs.fail_unpicklably, [0], executor=pool))


@everywhere
def test_warnings_reach_the_caller(executor):
    with pytest.warns(TypedflowWarning) as caught:
        assert list(ordered_map(jobs.warn_of, range(3), executor=executor)) == [0, 1, 2]
    assert sorted(str(each.message) for each in caught) == [f"case {n} is odd" for n in range(3)]


def test_a_worker_shows_warnings_as_before_once_its_jobs_have_ended():
    before, both_run = warnings.showwarning, threading.Barrier(2)

    def job(number):
        both_run.wait()
        jobs.warn_of(number)
        both_run.wait()

    warnings.simplefilter("always")
    with ThreadPoolExecutor(2) as threads:
        replies = list(threads.map(with_warnings, [partial(job, 0), partial(job, 1)]))
    assert [each.warnings for each in replies] == [["case 0 is odd"], ["case 1 is odd"]]
    assert warnings.showwarning is before


@everywhere
def test_a_stop_iteration_is_an_error(executor):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(ordered_map(next, [iter([1]), iter([])], executor=executor))


def test_tensors_travel_as_copies_and_hold_no_files():
    torch, resource = pytest.importorskip("torch"), pytest.importorskip("resource")
    rows = [*torch.arange(4500.0).reshape(1500, 3), torch.ones(2, dtype=torch.bfloat16)]
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
    try:
        with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
            found = load_pipeline(jobs.doubled, rows, executor=pool)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    torch.testing.assert_close(found, load_pipeline(jobs.doubled, rows))
    assert not any(each.is_shared() for each in [*rows, *found["dataset"]])


def test_dask_does_not_read_items_as_tasks(dask_client):
    items = [(len, "abc"), (len, "abc"), {"key": [1]}]
    assert list(ordered_map(repr, items, executor=dask_client)) == [repr(item) for item in items]


@pytest.mark.parametrize("executor", ["processes", "own pool", "dask"], indirect=True)
def test_a_killed_worker_loses_and_duplicates_nothing(executor, tmp_path):
    job = partial(jobs.die_once_on_three, tmp_path / "died")
    assert list(ordered_map(job, range(25), executor=executor)) == list(range(25))
    assert (tmp_path / "died").exists()
    assert list(ordered_map(jobs.square, range(3), executor=executor)) == [0, 1, 4]


def test_a_worker_killed_while_it_sends_its_result(tmp_path):
    job = partial(jobs.die_while_sending_three, tmp_path / "died")
    with open_executor(2) as pool:
        assert list(ordered_map(job, range(12), executor=pool)) == list(range(12))
    assert (tmp_path / "died").exists()


@pytest.mark.parametrize("executor", ["processes", "dask"], indirect=True)
def test_an_item_that_always_kills_its_worker_is_named(executor):
    results = ordered_map(jobs.die_on_three, range(9), executor=executor, describe="case {}".format)
    assert list(itertools.islice(results, 3)) == [0, 1, 2]
    with pytest.raises(TypedflowError, match="given case 3 died"):
        next(results)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"workers": -1}, "0 or more"),
        ({"workers": 2, "scheduler": "tcp://127.0.0.1:1"}, "not both"),
        ({"scheduler": " "}, "address is empty"),
    ],
)
def test_wrong_arguments_are_refused(arguments, message):
    with pytest.raises(ConfigError, match=message), open_executor(**arguments):
        pass


def test_something_that_is_no_executor_is_refused():
    with pytest.raises(ConfigError, match="executor is a int"):
        list(ordered_map(jobs.square, [1], executor=4))


def test_a_scheduler_that_does_not_answer_is_named():
    import dask

    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "200ms"}):
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(ConfigError, match=address), open_executor(scheduler=address):
            pass


def test_a_scheduler_without_dask_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(MissingExtraError, match='"dask" extra'), open_executor(scheduler="unused"):
        pass


def test_workers_end_when_their_parent_is_killed():
    script = (
        "import os; from typedflow.runners.executors import open_executor\n"
        "with open_executor(1) as pool: print(pool.submit(abs, -1).result(), flush=True); os._exit(9)"
    )
    # The pipe stays open for as long as any worker lives.
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60, check=False)
    assert (done.returncode, done.stdout) == (9, b"1\n")
