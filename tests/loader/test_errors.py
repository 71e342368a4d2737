import copyreg
import errno
import multiprocessing
import pickle
import threading
import traceback
from collections.abc import Iterable

import pytest
from torch.utils.data import DataLoader, Subset

import typedflow
from tests.loader.things import Named, Radius, clouds, sampling
from typedflow import CheckError, MultiStagePipeline, TypeMismatchException
from typedflow.loader import Loader
from typedflow.support.transport import SentError

IN_EXPLODE = "In explode, on the sample with index 3, in epoch 0, with seed 5."


class TwoArguments(Exception):
    def __init__(self, solver, step):
        super().__init__(f"{solver} diverged at step {step}")
        self.step = step


class Formats(Exception):
    def __init__(self, step):
        super().__init__(f"diverged at step {step}")


def holding_a_lock():
    error = ValueError("locked")
    error.lock = threading.Lock()
    return error


def raised_by(dataset, pipeline, **options):
    try:
        list(Loader(dataset, pipeline, **{"batch_size": 2, "timeout": 60, "seed": 5, **options}))
    except Exception as error:
        return error
    pytest.fail("nothing was raised")


def public(error):
    return {name: value for name, value in vars(error).items() if not name.startswith("_typedflow")}


def raising(make):
    def explode(sample):
        if sample["index"] == 3:
            raise make()
        return sample

    return MultiStagePipeline([explode])


@pytest.mark.parametrize(
    "make",
    [
        lambda: KeyError("pressure"),
        lambda: FileNotFoundError(errno.ENOENT, "No such file", "mesh.vtu"),
        lambda: TypeMismatchException("no fit", "typedflow-shape"),
        lambda: TwoArguments("SU2", 7),
        lambda: Formats(7),
        lambda: UnicodeDecodeError("utf-8", b"\xff", 0, 1, "invalid start byte"),
        lambda: ValueError(threading.Lock),
        holding_a_lock,
    ],
)
def test_an_error_arrives_from_a_worker_as_it_is_raised_without_one(make):
    here, there = (raised_by(Named(clouds(4)), raising(make), num_workers=n) for n in (0, 1))
    assert (type(there), str(there)) == (type(here), str(here)) == (type(make()), str(make()))
    assert there.__notes__ == [IN_EXPLODE, 'That is case "run_4".']
    assert public(there) == {name: value for name, value in public(here).items() if name != "lock"}
    with pytest.raises(type(here)) as replayed:
        typedflow.replay(there)
    assert str(replayed.value) == str(here)
    assert "in explode" in "".join(traceback.format_exception(there))


def test_an_error_of_a_local_class_arrives_as_its_base():
    class Local(ArithmeticError):
        pass

    error = raised_by(clouds(4), raising(lambda: Local("diverged")), num_workers=1)
    assert (type(error), str(error)) == (ArithmeticError, "Local: diverged")
    assert error.__notes__ == [IN_EXPLODE]


def test_an_error_stops_the_workers_and_leaves_the_state_at_its_batch():
    before = set(multiprocessing.active_children())
    loader = Loader(clouds(), raising(KeyError), num_workers=2)
    with pytest.raises(KeyError) as held:
        list(loader)
    assert held.tb is not None
    assert set(multiprocessing.active_children()) <= before
    assert loader.state_dict()["batch"] == 3


def test_cases_are_named_by_their_place_whatever_their_index():
    samples = Named({**sample, "index": 3 - at} for at, sample in enumerate(clouds(4)))
    for dataset in samples, Subset(samples, [2, 0]):
        assert raised_by(dataset, raising(KeyError)).__notes__[-1] == 'That is case "run_1".'


def test_an_error_about_a_batch_names_all_its_cases():
    samples = Named(clouds(4))
    samples[3]["position"] = samples[3]["position"][:5]
    error = raised_by(samples, MultiStagePipeline(), num_workers=1)
    assert error.__notes__ == ["In epoch 0, with seed 5.", 'Those are cases "run_3", "run_4".']


@pytest.mark.parametrize(("base", "case"), [(Named, '"run_2"'), (list, "1")])
def test_an_error_in_the_data_set_names_the_case(base, case):
    class Broken(base):
        def __getitem__(self, index):
            return {"x": 1 / (index - 1)}

    error = raised_by(Broken(range(2)), list, num_workers=1)
    assert type(error) is ZeroDivisionError
    assert error.__notes__ == [
        f"While reading case {case} of the data set. That was in epoch 0, with seed 5."
    ]


def test_a_batch_that_cannot_leave_its_worker_is_an_error_and_no_hang():
    error = raised_by(clouds(2), lambda samples: threading.Lock(), num_workers=1)
    assert type(error) is TypeError
    assert "num_workers=0" in error.__notes__[0]


@pytest.mark.parametrize("options", [{}, {"num_workers": 1}, {"num_workers": 2, "persistent_workers": True}])
def test_debug_mode_holds_for_the_passes_in_its_block(options):
    loader = Loader(clouds(4), sampling(0, Radius(width=2)), 2, **options)
    assert len(list(loader)) == 2
    with typedflow.debug():
        assert len(list(Loader(clouds(4), sampling(0, Radius()), 2, **options))) == 2
        with pytest.raises(CheckError, match="radius"):
            list(loader)
    assert len(list(loader)) == 2


def test_debug_mode_reaches_the_stages_that_a_data_set_calls_in_a_persistent_worker():
    class Prepared(list):
        def __getitem__(self, index):
            return Radius(width=2)(super().__getitem__(index))

    loader = Loader(Prepared(clouds(1)), len, num_workers=1, persistent_workers=True)
    assert list(loader) == [1]
    with typedflow.debug(), pytest.raises(CheckError, match="radius"):
        list(loader)


def test_debug_mode_holds_under_a_plain_forking_data_loader():
    def batches(width):
        return list(DataLoader(clouds(2), 2, num_workers=1, collate_fn=sampling(0, Radius(width))))

    assert len(batches(2)) == 1
    with typedflow.debug():
        assert len(batches(1)) == 1
        with pytest.raises(CheckError, match="radius"):
            batches(2)


@pytest.mark.parametrize("workers", [0, 1])
def test_what_debug_mode_cannot_check_is_reported_from_workers_too(workers):
    @typedflow.stage
    def lazily(samples: list[int]) -> Iterable[int]:
        return reversed(samples)

    with typedflow.debug() as report:
        list(Loader(range(2), lazily, num_workers=workers))
    [unverified] = report.unverified
    assert unverified.startswith("lazily, in its output")


def test_an_error_arrives_whole_where_pickle_skips_its_constructor(monkeypatch):
    # Importing Dask's `distributed` registers such a way for every exception.
    monkeypatch.setitem(
        copyreg.dispatch_table, UnicodeDecodeError, lambda each: (type(each).__new__, (type(each),))
    )
    error = UnicodeDecodeError("utf-8", b"\xff", 0, 1, "invalid start byte")
    twin = pickle.loads(SentError.of(error).pickled)
    assert (type(twin), str(twin)) == (UnicodeDecodeError, str(error))
