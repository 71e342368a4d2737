import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.runners.capped import full_disk
from tests.runners.stages import Listing, Repeat, Spell, Text
from typedflow import (
    CheckError,
    ConfigError,
    DAGPipeline,
    Input,
    InvalidTransformOutputException,
    Output,
    Pipeline,
    RandomPartition,
    debug,
    stage,
)
from typedflow.runners import load_pipeline, read_tfrecord, run_pipeline, run_pipeline_serial
from typedflow.runners.executors import open_executor


def split_dag(marker=None, names=("eval", "train")):
    repeat, split = Repeat(marker), RandomPartition(Text, list(names), [0.3], seed=1)
    return DAGPipeline({repeat: Input(int), split: repeat, Output(): split})


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def never_read():
    raise AssertionError("an input was read")
    yield


class Declared(Pipeline):
    def __init__(self, output_type, result):
        super().__init__(int, output_type)
        self.result = result

    def transform(self, item):
        return self.result


@stage
def double(item: int) -> int:
    return 2 * item


@pytest.fixture(scope="module")
def processes():
    with open_executor(2) as pool:
        yield pool


@pytest.fixture
def threads():
    with ThreadPoolExecutor(4) as pool:
        yield pool


def test_any_kind_of_stage_loads():
    assert load_pipeline(Spell(), [1, 2]) == {"dataset": [Text("1"), Text("2")]}
    assert load_pipeline(double >> Spell(), iter([4])) == {"dataset": [Text("8")]}
    assert len(load_pipeline(double >> Repeat(), [1, 3])["dataset"]) == 2
    assert load_pipeline(split_dag(), []) == {"eval": [], "train": []}
    ports = Declared({"a": int, "b": str}, {"a": [1], "b": []})
    assert load_pipeline(ports, [0, 0]) == {"a": [1, 1], "b": []}


@pytest.mark.parametrize(
    ("output_type", "result"), [(str, "text"), (int, None), ({"a": int}, {"b": [1]}), ({"a": int}, [1])]
)
def test_a_result_of_the_wrong_form_is_refused(output_type, result):
    with pytest.raises(InvalidTransformOutputException, match="Declared"):
        load_pipeline(Declared(output_type, result), [0])


def test_a_result_of_the_wrong_class_is_not_written(tmp_path):
    with pytest.raises(InvalidTransformOutputException, match="Declared"):
        run_pipeline_serial(Declared(Text, [3]), [0], tmp_path)


def test_files_are_named_after_outputs_and_statistics_merge(tmp_path):
    statistics = run_pipeline_serial(split_dag(), range(30), str(tmp_path / "new/folder"), "base")
    counts = {each.name: each.count for each in statistics}
    assert (counts["DAGPipeline_Repeat_inputs"], counts["DAGPipeline_Repeat_texts"]) == (30, 30)
    for name in ("eval", "train"):
        records = list(read_tfrecord(tmp_path / f"new/folder/base_{name}.tfrecord"))
        assert len(records) == counts[f"DAGPipeline_RandomPartition_{name}_count"] > 0
    run_pipeline_serial(Spell(), [7], tmp_path)
    assert list(read_tfrecord(tmp_path / "dataset.tfrecord")) == [b"7"]


def test_a_seed_fixes_the_draws_and_equal_inputs_draw_apart():
    first, again, other = (load_pipeline(Repeat(), [1, 1], seed=seed)["dataset"] for seed in (5, 5, 6))
    assert first == again != other
    assert first[0] != first[1]


@pytest.mark.parametrize(
    ("where", "kill"),
    [
        ("threads", False),
        ("processes", False),
        ("dask_client", False),
        ("processes", True),
        ("dask_client", True),
    ],
)
def test_every_executor_writes_the_bytes_of_the_serial_run(where, kill, request, tmp_path):
    serial = run_pipeline_serial(split_dag(), range(40), tmp_path / "serial", seed=3)
    pipeline = split_dag(tmp_path / "died" if kill else None)
    executor = request.getfixturevalue(where)
    parallel = run_pipeline(pipeline, range(40), tmp_path / "parallel", executor=executor, seed=3)
    assert contents(tmp_path / "parallel") == contents(tmp_path / "serial")
    assert list(map(str, parallel)) == list(map(str, serial))
    assert (tmp_path / "died").exists() == kill


@pytest.mark.parametrize("where", ["threads", "processes", "dask_client"])
def test_debug_mode_reaches_the_workers(where, request):
    executor = request.getfixturevalue(where)
    with debug(), pytest.raises(CheckError, match="Listing"):
        load_pipeline(Listing(), [1], executor=executor)
    assert load_pipeline(Listing(), [1], executor=executor) == {"dataset": [[1, "stray"]]}


@pytest.mark.parametrize("output_type", [int, Text | None, {"good": Text, "bad": str}])
def test_an_output_that_cannot_be_serialized_is_refused_before_any_work(output_type, tmp_path):
    with pytest.raises(ConfigError, match="SerializeToString"):
        run_pipeline_serial(Declared(output_type, []), never_read(), tmp_path / "out")
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("name", ["../escape", "{folder}/escape", "a/b", "..\\escape", "nul\0"])
def test_a_name_cannot_lead_outside_the_folder(name, tmp_path):
    name = name.format(folder=tmp_path)
    with pytest.raises(ConfigError, match="file name"):
        run_pipeline_serial(Declared({name: Text}, {}), never_read(), tmp_path / "out")
    with pytest.raises(ConfigError, match="file name"):
        run_pipeline_serial(Spell(), never_read(), tmp_path / "out", name)
    assert contents(tmp_path) == {}


def test_a_class_in_place_of_a_pipeline_is_explained(tmp_path):
    with pytest.raises(ConfigError, match=r"as in Spell\(\)"):
        load_pipeline(Spell, never_read())
    with pytest.raises(ConfigError, match=r"as in Spell\(\)"):
        run_pipeline_serial(Spell, never_read(), tmp_path)
    assert load_pipeline(abs, [-1]) == {"dataset": [1]}


def test_places_that_cannot_take_the_files(tmp_path):
    with pytest.raises(ConfigError, match="letter case"):
        run_pipeline_serial(split_dag(names=("a", "A")), never_read(), tmp_path)
    (tmp_path / "eval.tfrecord").mkdir()
    with pytest.raises(ConfigError, match="is a folder"):
        run_pipeline_serial(split_dag(), never_read(), tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(ConfigError, match="is a file"):
        run_pipeline_serial(split_dag(), never_read(), tmp_path / "file")


class TestEarlierFilesSurvive:
    @pytest.fixture(autouse=True)
    def _earlier_run(self, tmp_path):
        run_pipeline_serial(split_dag(), range(10), tmp_path)
        self.before = contents(tmp_path)

    def test_a_failing_input_which_is_named(self, tmp_path, processes):
        for executor in (None, processes):
            with pytest.raises(ArithmeticError) as caught:
                run_pipeline(split_dag(), [1, 2, -1, 4], tmp_path, executor=executor)
            assert "input 2" in "".join(caught.value.__notes__)
            assert contents(tmp_path) == self.before

    def test_ctrl_c(self, tmp_path):
        def interrupted():
            yield from range(5)
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            run_pipeline_serial(split_dag(), interrupted(), tmp_path)
        assert contents(tmp_path) == self.before

    @pytest.mark.parametrize("inputs", [60, 20_000], ids=["at the last flush", "midway"])
    def test_a_disk_that_takes_no_more(self, tmp_path, inputs):
        with full_disk(1200), pytest.raises(OSError, match=r"train\.tfrecord"):
            run_pipeline_serial(split_dag(), range(inputs), tmp_path)
        assert contents(tmp_path) == self.before

    def test_a_full_disk_that_shows_only_on_syncing_the_last_file(self, tmp_path, monkeypatch):
        synced = []

        def sync(descriptor):
            synced.append(descriptor)
            if len(synced) == 2:
                raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(os, "fsync", sync)
        with pytest.raises(OSError, match="No space"):
            run_pipeline_serial(split_dag(), range(20), tmp_path)
        assert contents(tmp_path) == self.before


def test_importing_the_runners_loads_nothing_heavy():
    heavy = {"torch", "numpy", "distributed", "google.protobuf"}
    script = f"import sys, typedflow.runners; print({heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
