import pickle
from typing import TypedDict

import numpy as np
import pytest
import torch

from tests.aero_data.cases import SPECS, fault, same
from typedflow.aero import AeroConfig, GetitemDataset, measure
from typedflow.schema.errors import ConfigError

SURFACE = AeroConfig(data_specs=SPECS, num_surface_points=2, use_physics_features=True)


class Positions(TypedDict):
    index: int
    surface_position: torch.Tensor


class Surface(Positions):
    surface_pressure: torch.Tensor


class Existing:
    """A user's class that knows nothing of typedflow."""

    pressure = np.arange(4.0)

    def __len__(self):
        return 2

    def getitem_surface_position(self, index):
        return torch.full((4, 3), float(index))

    def getitem_surface_pressure(self, index):
        return self.pressure

    def getitem_volume_position(self, index):
        raise OSError("the volume was read")


class Untyped(Existing, GetitemDataset):
    pass


class Typed(Existing, GetitemDataset[Positions]):
    def __init__(self):
        self.note = "never calls its base"


@pytest.mark.parametrize("dataset", [Untyped(SURFACE), GetitemDataset.wrap(Existing(), SURFACE)])
def test_a_config_chooses_the_methods_and_conforms_their_results(dataset):
    sample = pickle.loads(pickle.dumps(dataset))[1]
    assert list(sample) == ["surface_position", "surface_pressure", "index"]
    assert same(sample["surface_pressure"], [0, 1, 2, 3])
    assert same(sample["surface_position"], np.ones((4, 3)))


@pytest.mark.parametrize(
    "dataset",
    [
        Typed(),
        Untyped(sample=Positions),
        Untyped(SURFACE, targets=False),
        GetitemDataset.wrap(Existing(), sample=Positions),
    ],
)
def test_other_ways_to_choose(dataset):
    assert [list(sample) for sample in dataset] == [["surface_position", "index"]] * 2


def test_untold_it_calls_every_method_and_an_error_keeps_its_class():
    with pytest.raises(OSError, match="the volume was read") as raised:
        Untyped()[1]
    assert raised.value.__notes__ == ['In getitem_volume_position, for case "1".']


def test_a_missing_method_is_refused_before_any_read():
    with pytest.raises(ConfigError, match='Existing has no method "getitem_volume_velocity"'):
        GetitemDataset.wrap(Existing(), AeroConfig(data_specs=SPECS))


@pytest.mark.filterwarnings("error")
def test_results_are_checked():
    source = Existing()
    dataset = GetitemDataset.wrap(source, SURFACE)
    source.pressure = np.frombuffer(np.arange(4, dtype=np.float32).tobytes(), np.float32)
    assert same(dataset[0]["surface_pressure"], [0, 1, 2, 3])
    source.pressure = np.arange(4, dtype=np.float32)[::-1]
    assert same(dataset[0]["surface_pressure"], [3, 2, 1, 0])
    source.pressure = np.zeros(3)
    assert 'case "1", key "surface_pressure": has 3 rows' in fault(lambda: dataset[1])
    source.pressure = np.zeros((4, 2))
    assert "getitem_surface_pressure has shape [4, 2]" in fault(lambda: dataset[1])


def test_the_real_cars(shared_data):
    cars = torch.load(shared_data / "cfd" / "shapenet_car" / "mini_car.pt", weights_only=True)

    class Cars(GetitemDataset):
        def __len__(self):
            return len(cars)

        def getitem_surface_position(self, index):
            return cars[index]["vertices"]

        def getitem_surface_pressure(self, index):
            return cars[index]["press"][0]

    for sample, car in zip(Cars(SURFACE), cars, strict=True):
        assert sample["surface_position"].data_ptr() == car["vertices"].data_ptr()
        assert torch.equal(sample["surface_pressure"], car["press"].T)


class Hooked:
    """Opens each case once, for all its keys."""

    def __init__(self):
        self.closed = []

    def __len__(self):
        return 2

    def pre_getitem(self, idx):
        self.current = idx
        return {"file": f"case_{idx}.h5", "scale": 10}

    def getitem_plain(self, idx):
        return 1 / self.current

    def getitem_named(self, idx, file):
        return file

    def getitem_all(self, idx, **shared):
        return sorted(shared)

    def post_getitem(self, idx, shared):
        self.closed.append(shared["file"])


def test_the_hooks_of_a_wrapped_data_set_run_around_each_case():
    source = Hooked()
    dataset = GetitemDataset.wrap(source)
    assert dataset[1] == {"index": 1, "plain": 1, "named": "case_1.h5", "all": ["file", "scale"]}
    with pytest.raises(ZeroDivisionError):
        dataset[0]
    assert source.closed == ["case_1.h5", "case_0.h5"]


def test_a_hook_may_return_nothing():
    class Stateful(Existing):
        def pre_getitem(self, index):
            self.pressure = np.full(4, index)

    assert GetitemDataset.wrap(Stateful(), SURFACE)[1]["surface_pressure"].tolist() == [[1.0]] * 4


def test_runs_of_rows_are_refused_as_nothing_says_that_they_are_shuffled():
    with pytest.raises(ConfigError, match="draw_blocks"):
        GetitemDataset.wrap(Existing(), SURFACE.model_copy(update={"draw_blocks": 4}))


@pytest.mark.parametrize("read", ["getitem", "measure"])
def test_positions_that_float32_would_merge_are_refused_unless_they_come_as_float32(read):
    def points(dtype):
        source = Existing()
        source.getitem_surface_position = lambda _: (np.eye(4, 3) / 10 + 5e6).astype(dtype)
        if read == "getitem":
            return GetitemDataset.wrap(source, SURFACE)[0]
        return measure(SURFACE, dataset=GetitemDataset.wrap(source, sample=Surface))

    assert "return float32" in fault(lambda: points(np.float64))
    assert points(np.float32)
