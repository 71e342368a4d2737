"""Users' own data sets with trajectories, integers, a grid's shape and edges."""

import numpy as np
import pytest
import torch

from tests.aero_data.cases import fault
from typedflow.aero import AeroConfig, AeroMultistagePipeline, GetitemDataset, convert, measure, open_dataset
from typedflow.data import windows

pytestmark = pytest.mark.filterwarnings("error::typedflow.schema.errors.TypedflowWarning")
SPECS = {
    "position_dim": 2,
    "domains": {"volume": {"output_dims": {"u": 1}, "feature_dim": {"kind": 1}}},
    "conditioning_dims": {"angle": 1},
    "dtypes": {"kind": "int64"},
}
GRAPH, GRID = {"graph": {"domain": "volume"}}, {"grid": {"domain": "volume"}}
CHAIN = np.array([[0, 1, 2, 3, 4], [1, 2, 3, 4, 5]])


def config_of(**keys):
    return AeroConfig.model_validate({"data_specs": SPECS, "use_physics_features": True, "time": {}, **keys})


def case(steps=5, **changes):
    return {
        "volume_position": np.random.default_rng(steps).random((6, 2)),
        "volume_u": np.add.outer(np.arange(6.0), 10 * np.arange(steps) ** 2),
        "kind": np.arange(6) + 2**40,
        "angle": np.arange(steps)[:, None],
        **changes,
    }


def stored(store):
    return open_dataset(AeroConfig.load(store / "config.yaml"))


def test_trajectories_of_any_length_become_windows(tmp_path, monkeypatch):
    class Counting(list):
        def __getitem__(self, index):
            asked.append(index)
            return super().__getitem__(index)

    asked, config = [], config_of(**GRID)
    cases = Counting(case(steps, volume_shape=(2, 3), time_step=[0.5] * (steps - 1)) for steps in (5, 3))
    monkeypatch.setattr(windows, "RUN_BYTES", 1)
    convert(config, tmp_path, dataset=cases)
    assert asked == [0, 1]
    dataset = stored(tmp_path)
    assert (dataset.windows_by_case(), dataset.window(2).times) == (
        {"0": range(4), "1": range(4, 6)},
        (1, 1.5),
    )
    batch = AeroMultistagePipeline(config)([dataset[2]])
    assert batch["volume_u_target"].tolist() == [[[[[90, 91, 92], [93, 94, 95]]]]]
    assert (batch["angle"].tolist(), batch["kind"][0, 0, 1, 2].item()) == ([[2]], 2**40 + 5)
    cases[1] = case(4, volume_shape=(2, 3), time_step=[0.5] * 3)
    assert convert(config, tmp_path, dataset=cases).converted == ["1"]


def test_trajectories_are_measured_as_their_store_is(tmp_path):
    config, cases = config_of(time={"target": "delta"}), [case(5), case(3)]
    convert(config, tmp_path, dataset=cases)
    own = measure(config, dataset=cases).statistics.model_dump(exclude={"measured"})
    assert own["volume_u_delta_mean"] == pytest.approx([(160 + 40) / 6])
    again = measure(AeroConfig.load(tmp_path / "config.yaml")).statistics
    assert own == again.model_dump(exclude={"measured"})


def test_uneven_steps_are_not_lost_in_a_store(tmp_path):
    convert(config_of(), tmp_path, dataset=[case(3, time_step=[1, 2])])
    assert "uneven" in fault(lambda: stored(tmp_path))
    convert(config_of(time={"uneven_steps": True}), tmp_path, dataset=[case(3, time_step=[1, 2])])
    assert stored(tmp_path)[1]["time_step"].tolist() == [2]


def test_edges_join_the_same_points_in_a_shuffled_store(tmp_path):
    edges = np.hstack([CHAIN, CHAIN[::-1]])
    convert(config_of(**GRAPH), tmp_path, dataset=[case(volume_edge_index=edges)], shuffle=True)
    sample = stored(tmp_path)[0]
    assert sample["volume_edge_index"].tolist() != edges.tolist()
    joined = sample["kind"][sample["volume_edge_index"], 0] - 2**40
    assert sorted(joined.T.tolist()) == sorted(edges.T.tolist())
    with_no_graph = convert(config_of(), tmp_path, dataset=[case()])
    assert with_no_graph.converted == ["0"]
    kept = open_dataset(config_of(**GRAPH, dataset={"root": tmp_path}))[0]["volume_edge_index"]
    assert kept.tolist() == edges.tolist()


def test_a_class_may_give_windows_for_the_pipeline():
    class Windows:
        def __len__(self):
            return 1

    for key, value in case(2, angle=3, volume_edge_index=np.hstack([CHAIN, CHAIN[::-1]])).items():
        setattr(Windows, f"getitem_{key}", lambda self, index, value=value: value)
    config = config_of(**GRAPH)
    batch = AeroMultistagePipeline(config)([GetitemDataset.wrap(Windows(), config)[0]] * 2)
    assert batch["volume_u_target"].flatten().tolist() == [*range(10, 16)] * 2
    assert (batch["kind"].dtype, batch["volume_edge_index"].max()) == (torch.int64, 11)


@pytest.mark.parametrize(
    ("section", "changes", "words"),
    [
        ({}, {"volume_u": np.zeros((5, 6, 1))}, "has 5 rows"),
        ({}, {"volume_u": np.zeros(6)}, "a field in time is [rows, steps, 1]"),
        ({}, {"volume_u": np.zeros((6, 4))}, 'has 5 steps, but "volume_u" has 4'),
        ({}, {"volume_u": np.full((6, 5), np.nan)}, "NaN in step 0"),
        ({}, {"kind": np.full(6, 0.5)}, "no whole number"),
        ({}, {"time_step": np.ones(5)}, "5 steps have 4 between them"),
        ({}, {"time_step": np.zeros(4)}, "do not increase"),
        (GRID, {}, 'key "volume_shape": the sample has only'),
        (GRID, {"volume_shape": (2, 2)}, 'is [2, 2], but "volume_position" has 6 rows'),
        (GRAPH, {"volume_edge_index": CHAIN.T}, "Transpose it"),
        (GRAPH, {"volume_edge_index": CHAIN + 1}, "Count from 0"),
    ],
)
def test_a_case_of_another_form_is_refused(tmp_path, section, changes, words):
    assert words in str(convert(config_of(**section), tmp_path, dataset=[case(**changes)]).failed["0"])
